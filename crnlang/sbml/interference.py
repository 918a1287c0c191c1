"""Whether SBML's events, fired at one instant, would give what the IR's give.

The IR runs the events that are due in order, each reading what the last one left, and only then
looks at the conditions again. SBML looks after every event, and may read values when triggered.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from crnlang.errors import Span
from crnlang.model import expressions as ex
from crnlang.model.expressions import Expr, names_in
from crnlang.model.network import Definition


@dataclass(frozen=True, eq=False)
class Event:
    """An undelayed SBML event."""

    name: str
    condition: Expr
    changes: tuple[Definition, ...]
    span: Span | None
    timed: bool = False  # The condition is `t >= c`, and turns true at `c`.
    at_start: bool = False  # It is not timed, and fires at 0 if its condition holds then.
    persistent: bool = True
    reads_when_triggered: bool = False
    priority: float = math.nan  # Without one, it is neither before nor after any other.

    @cached_property
    def watched(self) -> set[str]:
        return names_in(self.condition)

    @cached_property
    def read(self) -> set[str]:
        return set[str]().union(*(names_in(change.value) for change in self.changes))

    @cached_property
    def written(self) -> set[str]:
        return {change.name for change in self.changes}

    @cached_property
    def threshold(self) -> tuple[Expr, Expr] | None:
        """The lesser and the greater side of a condition that is one inequality."""
        is_inequality = isinstance(self.condition, ex.Less | ex.LessOrEqual)
        return self.condition.args if is_inequality else None

    @cached_property
    def moment(self) -> float | None:
        """The only time at which it can fire, where no parameter's value can move that."""
        if self.threshold and self.threshold[1] == ex.TIME and self.threshold[0].is_Number:
            return max(float(self.threshold[0]), 0.0)
        return None


class Interference:
    def __init__(self, events: Sequence[Event], variables: set[str]) -> None:
        """`events` are in the order in which they run. `variables` are what can change."""
        self._events = events
        self._variables = variables
        self._watchers: dict[str, list[Event]] = defaultdict(list)
        self._users: dict[str, dict[float | None, list[Event]]] = defaultdict(dict)  # By moment.
        for event in events:
            for name in event.watched:
                self._watchers[name].append(event)
            for name in event.watched | event.read | event.written:
                self._users[name].setdefault(event.moment, []).append(event)

    def related(self) -> Iterator[tuple[Event, Event]]:
        """Each pair whose order could matter, in that order. The others need not be looked at."""
        position = {event: number for number, event in enumerate(self._events)}
        for event in self._events:
            for other in sorted(self._reached(event) - {event}, key=position.__getitem__):
                yield (event, other) if position[event] < position[other] else (other, event)

    def simultaneous(self) -> Iterator[tuple[Event, Event]]:
        """Those of the related pairs that may be triggered together."""
        return (pair for pair in self.related() if self._may_coincide(*pair))

    def is_entangled(self, first: Event, second: Event) -> bool:
        """Whether the conditions must be looked at between the two."""
        if first.timed != second.timed or first.at_start or second.at_start:
            # These are not all run in one pass, nor are their conditions read at once.
            ranked = first.priority > second.priority and bool(first.written & second.written)
            return ranked or self._affects(first, second) or self._affects(second, first)
        cancels = not second.persistent and not first.written.isdisjoint(second.watched)
        return cancels or self._interrupts(first, second)

    def commute(self, first: Event, second: Event) -> bool:
        """Whether either order gives the same, even if another event brings them together."""
        affected = self._affects(first, second) or self._affects(second, first)
        return not affected and first.written.isdisjoint(second.written)

    def set_off_by(self, event: Event) -> set[Event]:
        return {other for name in event.written for other in self._watchers.get(name, ())}

    def _reached(self, event: Event) -> set[Event]:
        following = self.set_off_by(event)
        if any(not math.isnan(other.priority) for other in following - {event}):
            moments = (event.moment, None)
            return {e for e in self._events if event.moment is None or e.moment in moments}
        reached: set[Event] = set()
        for name in event.written.union(*(other.watched | other.read for other in following)):
            users = self._users[name] if name in self._variables else {}
            for moment in users if event.moment is None else (event.moment, None):
                reached.update(users.get(moment, ()))
        return reached

    def _affects(self, first: Event, second: Event) -> bool:
        seen = not first.written.isdisjoint(second.read | second.watched)
        return seen or self._interrupts(first, second)

    def _interrupts(self, first: Event, second: Event) -> bool:
        """Whether `first` may set off an event that must not wait for `second`."""
        for third in self.set_off_by(first):
            if not second.written.isdisjoint(third.watched):
                return True
            waits = third.priority >= second.priority or reads_too_late(second, third)
            if waits and third not in (first, second):
                return True
        return False

    def _may_coincide(self, a: Event, b: Event) -> bool:
        for timed, other in ((a, b), (b, a)):
            if timed.timed and "t" not in other.watched:
                return other.at_start and not timed.moment
        return (a.at_start and b.at_start) or not (self._opposed(a, b) or self._opposed(b, a))

    def _opposed(self, rising: Event, falling: Event) -> bool:
        """Whether they are `x > a` and `x < b`, which no one change of `x` turns both true."""
        if not (rising.threshold and falling.threshold):
            return False
        (low, x), (y, high) = rising.threshold, falling.threshold
        bounds = names_in(low) | names_in(high)
        return x == y and "t" not in bounds and self._variables.isdisjoint(bounds)


def reads_too_late(first: Event, second: Event) -> bool:
    return second.reads_when_triggered and not first.written.isdisjoint(second.read)
