"""From SBML's events to the IR's, so that those of one instant run as SBML specifies.

Most need nothing. Where timed events read what others write, they read copies. Where the order can
matter in any other way, the IR's events keep SBML's queue, in species that no reaction changes.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import sympy

from crnlang.errors import UnsupportedError
from crnlang.model import expressions as ex
from crnlang.model.algebra import Algebra
from crnlang.model.expressions import symbol
from crnlang.model.literals import Value, as_expression, is_number
from crnlang.model.network import Definition, Species, TimedEvent, TriggeredEvent
from crnlang.sbml.interference import Event, Interference, reads_too_late

Scheduled = TimedEvent | TriggeredEvent


class Scheduler:
    def __init__(self, algebra: Algebra, variables: set[str], unused: Callable[[str], str]) -> None:
        """`unused` turns a name into one that nothing else has."""
        self.helpers: list[Species] = []
        self._algebra = algebra
        self._variables = variables
        self._unused = unused

    def schedule(self, events: Sequence[Event]) -> list[Scheduled]:
        events = by_priority(self._merged(events))
        interference = Interference(events, self._variables)
        _refuse_random_order(interference)
        late_readers = set()
        for first, second in interference.simultaneous():
            too_late = reads_too_late(first, second)
            if interference.is_entangled(first, second) or (too_late and not second.timed):
                return list(self._queued(events))
            if too_late:
                late_readers.add(second)
        written = set[str]().union(*(event.written for event in events))
        copying: list[Scheduled] = []
        changing: list[Scheduled] = []
        for event in events:
            copies, changes = self._copied(event, written if event in late_readers else set())
            copying += self.plain(replace(event, changes=copies))
            changing += self.plain(replace(event, changes=changes))
        return copying + changing

    def plain(self, event: Event) -> Iterator[Scheduled]:
        """The event by itself."""
        if not event.changes:
            return
        if event.timed:
            yield TimedEvent(event.condition.args[0], event.changes, span=event.span)
            return
        algebra = self._algebra
        holds = algebra.substitute(event.condition, {ex.TIME: 0}) if event.at_start else 0
        if not is_number(holds) or holds:  # `when` does not fire for being true at the start.
            guarded = (
                _set(c.name, algebra.apply(ex.If, holds, algebra.take(c.value), symbol(c.name)), c)
                for c in event.changes
            )
            yield TimedEvent(sympy.S.Zero, tuple(guarded), span=event.span)
        if not event.condition.is_Number:
            yield TriggeredEvent(event.condition, event.changes, span=event.span)

    def _merged(self, events: Sequence[Event]) -> list[Event]:
        """Those of one trigger as one event, where at most one of them can set off another."""
        interference = Interference(events, self._variables)
        groups: dict[object, list[Event]] = defaultdict(list)
        for event in events:
            free = event.reads_when_triggered and math.isnan(event.priority)
            groups[(event.condition, event.timed, event.at_start) if free else event].append(event)
        merged = []
        for group in groups.values():
            quiet = [event for event in group if not interference.set_off_by(event)]
            last = [event for event in group if event not in quiet]
            if len(last) > 1 or len({event.persistent for event in group}) > 1:
                merged += group
            else:
                changes = {c.name: c for event in quiet + last for c in event.changes}
                merged.append(replace(group[0], changes=tuple(changes.values())))
        return merged

    def _queued(self, events: Sequence[Event]) -> Iterator[Scheduled]:
        """A trigger only joins the queue. Between passes over the triggers, its head runs."""
        algebra, running = self._algebra, self._helper("running_event", events[0])
        claims, runs, earlier = [], [], set[str]()
        written = set[str]().union(*(event.written for event in events))
        for rank, event in zip(range(len(events), 0, -1), events, strict=True):
            due = self._helper(f"{event.name}_due", event)
            copies, changes = self._copied(event, written if event.reads_when_triggered else set())
            if event.persistent and not earlier.isdisjoint(event.watched):
                copies = tuple(self._kept_while(due, copy) for copy in copies)
            joins = _set(due.name, algebra.add(due, 1), event)
            yield from self.plain(replace(event, changes=(*copies, joins)))
            if not (event.persistent or event.timed or event.condition.is_Number):
                lapsed = algebra.apply(ex.Not, event.condition)
                yield TriggeredEvent(lapsed, (_set(due.name, 0, event),), span=event.span)
            leaves = _set(due.name, algebra.add(due, -1), event), _set(running.name, 0, event)
            its_turn = algebra.compare(running, "==", rank)
            runs.append(TriggeredEvent(its_turn, (*changes, *leaves), span=event.span))
            claims.append(algebra.multiply(rank, algebra.compare(due, ">", 0)))
            earlier |= event.written
        head = algebra.combine(ex.Max, claims)
        idle = algebra.apply(
            ex.And, algebra.compare(running, "==", 0), algebra.compare(head, ">", 0)
        )
        yield TriggeredEvent(idle, (_set(running.name, head, events[0]),), span=events[0].span)
        yield from runs

    def _copied(
        self, event: Event, names: set[str]
    ) -> tuple[tuple[Definition, ...], tuple[Definition, ...]]:
        """Assignments that copy those of `names` which it reads, and its own from the copies."""
        copies = {
            symbol(name): self._helper(f"{name}_at_{event.name}", event)
            for name in sorted(names & event.read)
        }
        if not copies:
            return (), event.changes
        return (
            tuple(_set(copy.name, original, event) for original, copy in copies.items()),
            tuple(
                _set(c.name, self._algebra.substitute(c.value, copies), c) for c in event.changes
            ),
        )

    def _kept_while(self, due: ex.Expr, copy: Definition) -> Definition:
        """An event in the queue twice has room for one set of values. A second stops the run."""
        algebra = self._algebra
        same = algebra.compare(copy.value, "==", symbol(copy.name))
        fits = algebra.apply(ex.Or, algebra.apply(ex.Not, due), same)
        return _set(copy.name, algebra.only_where(fits, copy.value), copy)

    def _helper(self, name: str, event: Event) -> ex.Expr:
        self.helpers.append(Species(self._unused(name), sympy.S.Zero, span=event.span))
        return symbol(self.helpers[-1].name)


def by_priority(events: Sequence[Event]) -> list[Event]:
    """SBML leaves the order of the others open, so they keep the file's."""
    return sorted(events, key=lambda e: math.inf if math.isnan(e.priority) else -e.priority)


def _refuse_random_order(interference: Interference) -> None:
    for first, second in interference.related():
        if first.priority == second.priority and not interference.commute(first, second):
            raise UnsupportedError(
                f"crnlang does not support events of equal priority, such as `{first.name}` and "
                f"`{second.name}`, which SBML runs in random order",
                second.span,
                "give them different priorities",
            )


def _set(name: str, value: Value, source: Event | Definition) -> Definition:
    return Definition(name, as_expression(value), span=source.span)
