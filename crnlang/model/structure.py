"""What follows from a network's shape: its stoichiometry, its graph, and its dependence on time."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import sympy

from crnlang.arrays import Ints
from crnlang.errors import OptionError
from crnlang.model import expressions as ex
from crnlang.model.algebra import Algebra, is_held
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import TIME, Expr
from crnlang.model.literals import ExpressionError, Value, as_expression, is_number
from crnlang.model.network import Model, TimedEvent

if TYPE_CHECKING:
    import networkx as nx

_COMPARISONS = (ex.Less, ex.LessOrEqual, ex.Equal)


def stoichiometry(model: Model) -> Ints:
    """The net change of each species (rows) in each reaction (columns)."""
    rows = {name: row for row, name in enumerate(model.species_names)}
    matrix = np.zeros((len(rows), len(model.reactions)), dtype=np.int64)
    for column, reaction in enumerate(model.reactions):
        for name, count in reaction.change.items():
            matrix[rows[name], column] = count
    return matrix


def reaction_graph(model: Model) -> "nx.DiGraph[str | int]":
    """Species, by name, and reactions, by position. Edges carry a `role` and a `count`.

    A "reactant" or a "modifier", which only the rate names, points to its reaction, and the
    reaction points to each "product".
    """
    import networkx as nx

    graph: nx.DiGraph[str | int] = nx.DiGraph()
    graph.add_nodes_from(model.species_names)
    graph.add_nodes_from(range(len(model.reactions)))
    for number, reaction in enumerate(model.reactions):
        for name in sorted(ex.names_in(reaction.rate)):
            if name in graph:
                graph.add_edge(name, number, role="modifier", count=0)
        for term in reaction.reactants:
            graph.add_edge(term.species, number, role="reactant", count=term.count)
        for term in reaction.products:
            graph.add_edge(number, term.species, role="product", count=term.count)
    return graph


def dynamic_expressions(model: Model) -> Iterator[Expr]:
    """Every expression that is evaluated during a run."""
    yield from (reaction.rate for reaction in model.reactions)
    for event in model.events:
        yield event.time if isinstance(event, TimedEvent) else event.condition
        yield from (assignment.value for assignment in event.assignments)
    for observable in model.observables:
        yield from observable.expressions


def depends_on_time(model: Model) -> bool:
    """Whether the rules themselves change: by a timed event, division, or `t`."""
    scheduled = model.division or any(isinstance(event, TimedEvent) for event in model.events)
    return bool(scheduled) or any(TIME.name in ex.names_in(e) for e in dynamic_expressions(model))


def is_stationary(model: Model) -> bool:
    """Whether what is observed has the same law at every time."""
    return model.steady_start and not model.events and not depends_on_time(model)


def switch_times(expressions: Iterable[Expr]) -> tuple[Expr, ...]:
    """When the expressions may jump: the times of `piecewise`, and of comparisons linear in `t`.

    They are in no order, and hold whatever the comparisons hold beside `t`.
    """
    times: dict[Expr, None] = {}
    for expression in expressions:
        for node in sympy.preorder_traversal(expression):
            if isinstance(node, ex.Steps):
                times.update(dict.fromkeys(node.times))
            elif isinstance(node, _COMPARISONS) and (time := crossing_time(*node.args)) is not None:
                times[time] = None
    return tuple(times)


def check_switch_order(model: Model) -> None:
    """The parser checks this by the file's values, which `--set` may since have changed."""
    values = {p.name: p.value for p in model.parameters if p.value is not None and not p.prior}
    values |= {i.name: i.value for i in model.inputs if i.value is not None and i.fixed}
    for steps in set().union(*(e.atoms(ex.Steps) for e in dynamic_expressions(model))):
        known = [time for time in steps.times if ex.names_in(time) <= values.keys()]
        times = [float(evaluate(time, values)) for time in known]
        if any(earlier > later for earlier, later in pairwise(times)):
            listed = ", ".join(f"{time:g}" for time in times)
            raise OptionError(f"the times of a `piecewise` must increase, but become {listed}")


def crossing_time(left: Expr, right: Expr) -> Expr | None:
    """The time at which the two are equal, if their difference is linear in `t`."""
    gap = left - right
    timed = (node for node in gap.atoms(sympy.Function) if TIME in node.free_symbols)
    if TIME not in gap.free_symbols or not all(map(is_held, timed)):
        return None
    algebra = Algebra()
    try:
        slope = algebra.substitute(gap.diff(TIME), {})
        if slope == 0 or TIME in as_expression(slope).free_symbols:
            return None
        return as_expression(algebra.divide([-1, algebra.substitute(gap, {TIME: 0})], [slope]))
    except ExpressionError:
        return None


def before_start(expression: Expr) -> Expr:
    """The limit as `t` rises to 0, which is what holds before a steady start; NaN if infinite."""
    if TIME not in expression.free_symbols:
        return expression
    try:
        return as_expression(_Limit().value(expression))
    except ExpressionError:
        return sympy.nan


class _Limit(Algebra):
    def value(self, node: Expr) -> Value:
        return self.substitute(self._smooth(node), {TIME: 0})

    def _smooth(self, node: Expr) -> Value:
        """`node` just before 0, with each jump in time decided."""
        if TIME not in node.free_symbols or not node.args:
            return self.take(node)
        if isinstance(node, ex.Steps):
            return self._smooth(node.as_conditions())
        if type(node) is sympy.Abs:
            return self._smooth(ex.If(ex.Less(node.args[0], 0), -node.args[0], node.args[0]))
        if isinstance(node, ex.If) and is_number(holds := self._smooth(node.args[0])):
            return self._smooth(node.args[1 if holds else 2])  # The other may be undefined at 0.
        arguments = [self._smooth(argument) for argument in node.args]
        if isinstance(node, _COMPARISONS):
            gap = self.add(arguments[0], self.negate(arguments[1]))
            return self._tested(type(node), gap)
        if type(node) in (sympy.floor, sympy.ceiling):
            sign = 1 if type(node) is sympy.floor else -1  # ceil(x) is -floor(-x).
            inner = self.multiply(sign, arguments[0])
            level = self.substitute(inner, {TIME: 0})
            from_below = self._tested(ex.Less, self.add(inner, self.negate(level)))
            lower = self.add(self.apply(sympy.ceiling, level), -1)
            return self.multiply(
                sign, self.apply(ex.If, from_below, lower, self.apply(sympy.floor, level))
            )
        return self.rebuild(node, arguments)

    def _tested(self, test: type, gap: Value, orders: int = 3) -> Value:
        """Compare `gap` with 0. Where it is 0 at the start, its slope says where it came from."""
        level = self.substitute(gap, {TIME: 0})
        plain = self.apply(test, level, 0)
        if is_number(gap) or TIME not in gap.free_symbols or not orders:
            return plain
        tied = self._tested(test, self.negate(self._smooth(gap.diff(TIME))), orders - 1)
        if not is_number(level) and is_number(tied) and test is not ex.Equal:
            return self.apply(ex.LessOrEqual if tied else ex.Less, level, 0)
        return self.apply(ex.If, self.apply(ex.Equal, level, 0), tied, plain)
