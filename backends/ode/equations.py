"""A model as the solver needs it: fluxes between stops, the stops, and what to watch for."""

from collections.abc import Iterable, Sequence

import sympy

from crnlang.errors import UnsupportedError
from crnlang.model import expressions as ex
from crnlang.model.expressions import TIME, Expr, names_in, symbol
from crnlang.model.network import Definition, Model, TimedEvent, TriggeredEvent
from crnlang.model.structure import crossing_time

# The time as switches see it: one value from the middle of each stretch between stops, so that
# a step which ends at a stop never reads the far side of it.
CLOCK = symbol("#clock")
_COMPARISONS = (ex.Less, ex.LessOrEqual, ex.Equal)
_KINDS = (ex.Initial, ex.Final, ex.Peak)


class Equations:
    """Expressions of the species, `t`, and the symbols in `slots`."""

    def __init__(self, model: Model, scores: Sequence[Definition] = ()) -> None:
        self.model = model
        self._species = set(model.species_names)
        summaries = (summary for score in scores for summary in _found(score.value, _KINDS))
        arguments = list(dict.fromkeys(summary.args[0] for summary in summaries))
        self._summaries = {
            kind(argument): symbol(f"#{kind.__name__}{j}")
            for kind in _KINDS
            for j, argument in enumerate(arguments)
        }
        self._constants = set(model.constant_names)
        self.derived: dict[Expr, Expr] = {}  # Constant expressions, and the symbol of each.
        self.stops: dict[Expr, None] = {}  # An ordered set, as is the next.
        self.gaps: dict[Expr, None] = {}
        self.fluxes = [self._between_stops(r.flux) for r in model.reactions]
        self.conditions = [self._condition(event) for event in model.events]
        self.watched = [self._between_stops(argument) for argument in arguments]
        self.scores = [score.value.xreplace(self._summaries) for score in scores]
        self.has_peaks = any(score.value.has(ex.Peak) for score in scores)
        smooth = (gap for gap in self.gaps if self._root(gap) is None)
        self.timed = any(e.has(TIME) for e in (*self.fluxes, *self.watched, *smooth))

    @property
    def slots(self) -> list[str]:
        """The names in a row of `k`: constants, the clock, summaries, then derived constants."""
        summaries = (slot.name for slot in self._summaries.values())
        derived = (slot.name for slot in self.derived.values())
        return [*self.model.constant_names, CLOCK.name, *summaries, *derived]

    def keep(self, constant: Expr) -> Expr:
        """The symbol of a slot that holds `constant`."""
        return self.derived.setdefault(constant, symbol(f"#{len(self.derived)}"))

    def _between_stops(self, expression: Expr) -> Expr:
        """With its switches reading the clock, and its costly constant parts computed once."""
        if expression.has(TIME):
            expression = self._clocked(expression)
        costly = (
            node
            for node in _found(expression, (sympy.Pow, sympy.exp, sympy.log, ex.Hill))
            if names_in(node) <= self._constants and not (node.is_Pow and node.exp.is_Integer)
        )
        return expression.xreplace({node: self.keep(node) for node in costly})

    def _clocked(self, node: Expr) -> Expr:
        if not node.args or not node.has(TIME):
            return node
        if isinstance(node, ex.Steps):
            self.stops.update(dict.fromkeys(node.times))
            return ex.Steps(CLOCK, *map(self._clocked, node.args[1:]))
        if isinstance(node, _COMPARISONS) and self._stop_at_root(node.args[1] - node.args[0]):
            return sympy.S(node).xreplace({TIME: CLOCK})
        if not names_in(node) & self._species:
            self._watch_switch(node)
        return node.func(*map(self._clocked, node.args))

    def _watch_switch(self, node: Expr) -> None:
        """Stop wherever `node` jumps, so that a brief periodic pulse is never stepped over."""
        if isinstance(node, _COMPARISONS):
            self.gaps[node.args[1] - node.args[0]] = None
        elif isinstance(node, sympy.floor | sympy.ceiling):
            half = sympy.floor(node / 2, evaluate=False)
            self.gaps[node - 2 * half - sympy.S.Half] = None  # Odd or even.

    def _root(self, gap: Expr) -> Expr | None:
        """When `gap` is zero, if it is a straight line in time."""
        if not names_in(gap) - {"t"} <= self._constants:
            return None
        return crossing_time(gap, sympy.S.Zero)

    def _stop_at_root(self, gap: Expr) -> bool:
        root = self._root(gap)
        if root is not None:
            self.stops[root] = None
        return root is not None

    def _condition(self, event: TimedEvent | TriggeredEvent) -> Expr:
        if isinstance(event, TimedEvent):
            self.stops[event.time] = None
            return ex.Equal(CLOCK, self.keep(event.time))
        self._refuse_exact_hits(event)
        self._clocked(event.condition)  # For its stops.
        for node in _found(event.condition, _COMPARISONS):
            self._watch_switch(node)
        if not isinstance(event.condition, ex.Test):
            self.gaps[event.condition] = None
        return event.condition

    def _refuse_exact_hits(self, event: TriggeredEvent) -> None:
        flowing = {name for reaction in self.model.reactions for name in reaction.change}
        for test in _found(event.condition, (ex.Equal,)):
            steps = test.atoms(sympy.floor, sympy.ceiling, ex.Test) - {test}
            if names_in(test.xreplace(dict.fromkeys(steps, CLOCK))) & flowing:
                message = "under `ode` an amount changes continuously, and passes any exact value"
                cure = "compare with `>=` or `<=`, or use `--engine ssa`"
                raise UnsupportedError(message, event.span, cure)


def _found(expression: Expr, kinds: tuple[type, ...]) -> Iterable[Expr]:
    """The parts of these kinds, in an order that is the same in every process."""
    return sorted(expression.atoms(*kinds), key=sympy.default_sort_key)
