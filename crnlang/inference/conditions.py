"""Rows as histograms, one for each time and setting of the inputs, so that cells cost nothing."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce

import numpy as np
import sympy

from crnlang.arrays import Floats, Ints
from crnlang.backends.cme.outcomes import box, is_count, known_values, match_rows
from crnlang.backends.cme.protocols import Query
from crnlang.backends.rows import label_rows
from crnlang.errors import UnsupportedError
from crnlang.inference.nodes import Nodes, choose_nodes, exact_nodes
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import Steps, Test, names_in
from crnlang.model.network import Model, TimedEvent
from crnlang.model.structure import dynamic_expressions, is_stationary, switch_times
from crnlang.observations import Observations

MAX_CONDITIONS = 2000
MAX_BOX = 500_000
_TIME_DENSITY, _INPUT_DENSITY = 20, 7


class Conditions:
    """Rows share a condition if they share a time, inputs, and which observables they have."""

    def __init__(self, models: tuple[Model, ...], data: Observations) -> None:
        self._models, self._data = models, data
        self._nodes: dict[str, Nodes] = {
            name: _input_nodes(models, name, column) for name, column in data.inputs.items()
        }
        if data.times is not None and not all(map(is_stationary, models)):
            self._nodes["t"] = _time_nodes(models, data.times)
        self._outcome_of, firsts = label_rows(data.values.T)
        self._outcomes = data.values[firsts]

    @cached_property
    def binned(self) -> "Binned":
        """Each row under its nearest nodes."""
        places = [nodes.nearest for nodes in self._nodes.values()]
        return Binned(*self._histograms(places, self._outcome_of, None))

    @cached_property
    def interpolated(self) -> list[Query]:
        """Each row spread over its nodes, so that `counts @ log(p)` is the log-likelihood."""
        if all(len(nodes.weights) == 1 for nodes in self._nodes.values()):
            return self.binned.queries
        every = list(self._nodes.values())
        corners = list(itertools.product(*(range(len(nodes.weights)) for nodes in every)))
        picks = list(zip(every, np.array(corners).T, strict=True))
        places = [nodes.neighbours[pick].ravel() for nodes, pick in picks]
        weights = reduce(np.multiply, [nodes.weights[pick].ravel() for nodes, pick in picks])
        return self._histograms(places, np.tile(self._outcome_of, len(corners)), weights)[0]

    @cached_property
    def boxed(self) -> list[Query]:
        """The binned histograms over every count up to a little past the largest seen."""
        for model in self._models:
            for observable in model.measured:
                if observable.name in self._data.names and not is_count(model, observable):
                    message = f"`{observable.name}` is not a count, so it has no histogram"
                    raise UnsupportedError(message, observable.span, help="use `--method abc`")
        return [_fill_box(query) for query in self.binned.queries]

    def _histograms(
        self, places: list[Ints], outcome_of: Ints, weights: Floats | None
    ) -> tuple[list[Query], Ints]:
        """The queries, and the column of each row among their outcomes."""
        gaps = [np.isnan(column).astype(np.int64) for column in self._outcomes.T]
        cell_of, firsts = label_rows([*places, outcome_of])
        counts = np.bincount(cell_of, weights).astype(np.float64)
        outcomes = outcome_of[firsts]
        keys = [*(place[firsts] for place in places), *(gap[outcomes] for gap in gaps)]
        condition_of, examples = label_rows(keys)
        if len(examples) > MAX_CONDITIONS:
            raise UnsupportedError(
                f"the data has {len(examples):,} settings of time and inputs, and the master "
                f"equation is solved for at most {MAX_CONDITIONS:,}",
                self._data.source,
                help="round them with `--column`, or use `--method abc`",
            )
        queries = []
        for condition, example in enumerate(examples):
            named = zip(self._nodes.items(), keys, strict=False)
            setting = {name: float(nodes.values[key[example]]) for (name, nodes), key in named}
            own = condition_of == condition
            present = np.flatnonzero(~np.isnan(self._outcomes[outcomes[example]]))
            names = tuple(self._data.names[column] for column in present)
            seen = self._outcomes[outcomes[own]][:, present]
            queries.append(Query(setting.pop("t", 0.0), setting, names, seen, counts[own]))
        return queries, np.argsort(np.argsort(condition_of, kind="stable"))[cell_of]


@dataclass(frozen=True)
class Binned:
    queries: list[Query]
    columns: Ints  # (row,): its place among the queries' outcomes, end to end.

    def query_of(self, rows: Ints) -> Ints:
        ends = np.cumsum([len(query.outcomes) for query in self.queries])
        return np.searchsorted(ends, self.columns[rows], side="right")


@lru_cache(maxsize=4)
def conditions_of(models: tuple[Model, ...], data: Observations) -> Conditions:
    """Cached, because a method's `check` and `fit` both ask."""
    return Conditions(models, data)


def for_model(model: Model, queries: list[Query]) -> list[Query]:
    """The queries without the inputs that only a rival model has."""
    own = model.constant_names
    return [replace(q, inputs={k: v for k, v in q.inputs.items() if k in own}) for q in queries]


def _fill_box(query: Query) -> Query:
    tops = np.floor(1.25 * query.outcomes.max(axis=0)) + 3
    if (size := float(np.prod(tops + 1))) > MAX_BOX:
        message = f"the master equation is too large: about {size:,.0f} outcomes"
        raise UnsupportedError(message, help="use `--method abc`")
    outcomes = box(tops)
    counts = np.bincount(match_rows(query.outcomes, outcomes), query.counts, len(outcomes))
    return replace(query, outcomes=outcomes, counts=counts.astype(np.float64))


def _input_nodes(models: tuple[Model, ...], name: str, column: Floats) -> Nodes:
    for model in models:
        expressions = list(dynamic_expressions(model))
        abrupt = [a for e in expressions for a in e.atoms(Test, sympy.floor, sympy.ceiling)]
        abrupt += [time for e in expressions for steps in e.atoms(Steps) for time in steps.times]
        abrupt += [event.time for event in model.events if isinstance(event, TimedEvent)]
        abrupt += [species.initial for species in model.species]
        if any(name in names_in(expression) for expression in abrupt):
            return exact_nodes(column)
    return choose_nodes(column, np.empty(0), _INPUT_DENSITY)


def _time_nodes(models: tuple[Model, ...], times: Floats) -> Nodes:
    breaks = []
    for model in models:
        known = known_values(model, {})
        known = {
            name: known[name]
            for name in known.keys() - {i.name for i in model.inputs if not i.fixed}
        }
        events = [event.time for event in model.events if isinstance(event, TimedEvent)]
        if any(names_in(time) - known.keys() for time in events):
            return exact_nodes(times)  # The law jumps at a time that is not known.
        # A switch of rates at an unknown time is only a kink, which interpolation survives.
        switches = [*events, *switch_times(dynamic_expressions(model))]
        breaks += [float(evaluate(s, known)) for s in switches if names_in(s) <= known.keys()]
    # A settled cell cycle has molecules at every age, unless an event removes them.
    settled = all(m.division and m.steady_start and not m.events for m in models)
    return choose_nodes(times, np.array(breaks), _TIME_DENSITY, singular=not settled)
