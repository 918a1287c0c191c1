"""The law of noisy measurements, as a mixture over the counts behind them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
import sympy

from crnlang.arrays import Bools, Floats
from crnlang.backends.cme.densities import LOG_DENSITIES, binomial, exactly
from crnlang.backends.cme.outcomes import box
from crnlang.backends.cme.propensities import columns_of
from crnlang.backends.cme.protocols import Laws, Meter, Query, no_solution
from crnlang.backends.lanes import LANES
from crnlang.backends.threads import slices
from crnlang.errors import CrnlangError, UnsupportedError
from crnlang.model.constants import with_inputs
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import Expr, names_in, symbol
from crnlang.model.network import Model, Observable

_COUNT = symbol("#count")  # No model can declare this name.
MAX_BOX = 200_000
_MOST_LEVELS = 14
_BATCH_VALUES = 1 << 21


@dataclass(frozen=True)
class _Channel:
    """One observable: the count behind it, and its law given that count."""

    count: Expr
    log_density: Callable[..., Floats]
    arguments: tuple[Expr, ...]  # Of `_COUNT` and constants.


def _channel(model: Model, observable: Observable) -> _Channel:
    named = {name for expression in observable.expressions for name in names_in(expression)}
    species = [symbol(name) for name in model.species_names if name in named]
    arguments = observable.expressions
    if species:
        first, *others = species
        arguments = tuple(a.xreplace({first: _COUNT - sum(others)}) for a in arguments)
        arguments = tuple(sympy.expand_mul(a) if others else a for a in arguments)
        if any(argument.has(*others) for argument in arguments if others):
            raise UnsupportedError(
                f"the master equation needs `{observable.name}` to measure one species or one sum",
                observable.span,
                help="use `--method abc`",
            )
    log_density = LOG_DENSITIES[observable.noise.name] if observable.noise else exactly
    return _Channel(sympy.Add(*species), log_density, arguments)


class NoisyLaws:
    """Asks for the law of the counts on a box, which doubles until nothing outside it matters."""

    def __init__(
        self,
        model: Model,
        queries: Sequence[Query],
        compile_exact: Callable[[Model, Sequence[Query]], Laws],
    ) -> None:
        self._model, self._queries, self._compile = model, queries, compile_exact
        names = {name for query in queries for name in query.observables}
        self._channels = {o.name: _channel(model, o) for o in model.measured if o.name in names}
        counts = (Observable(name, channel.count) for name, channel in self._channels.items())
        self._counts_model = replace(model, observables=tuple(counts))
        self._first_tops = dict.fromkeys(names, 16)
        for query in queries:
            for name, top in zip(query.observables, query.outcomes.max(axis=0), strict=True):
                if self._channels[name].log_density in (binomial, exactly):
                    self._first_tops[name] = max(self._first_tops[name], int(top) + 2)
        self._compiled: dict[int, Laws | UnsupportedError] = {0: self._compile_level(0)}

    def probabilities(
        self, constants: Floats, error: float, workers: int = 1, meter: Meter | None = None
    ) -> Floats:
        width = sum(len(query.outcomes) for query in self._queries)
        result = np.full((len(constants), width), np.nan)
        pending, level = np.arange(len(constants)), self._first_level(constants)
        while len(pending) and not isinstance(laws := self._laws_at(level), UnsupportedError):
            done = np.ones(len(pending), dtype=bool)
            for batch in slices(len(pending), max(LANES, _BATCH_VALUES // self._ends(level)[-1])):
                rows = constants[pending[batch]]
                counts = laws.probabilities(rows, error, workers, meter)
                result[pending[batch]], done[batch] = self._mix_all(level, rows, counts, error)
            pending, level = pending[~done], level + 1
        result[pending] = np.nan
        return result

    def explain_failure(self, constants: Floats, error: float) -> CrnlangError:
        level = self._first_level(constants)
        while not isinstance(laws := self._laws_at(level), UnsupportedError):
            law = laws.probabilities(constants, error)
            if np.isnan(law).any():
                return laws.explain_failure(constants, error)
            if law.sum() > len(self._queries) - error:
                return no_solution()
            level += 1
        return laws

    def _first_level(self, constants: Floats) -> int:
        """The first whose box holds the likeliest count behind each value, for some particle."""
        levels = np.zeros(len(constants), dtype=np.int64)
        for query in self._queries:
            values = self._values(query, constants)
            for name, column in zip(query.observables, query.outcomes.T, strict=True):
                counts = self._first_tops[name] * 2.0 ** np.arange(_MOST_LEVELS)
                logs = self._emission(name, values, counts, column.max(keepdims=True))[..., 0]
                # Noise that only ever nears its peak says nothing of the count.
                levels = np.maximum(levels, logs.argmax(axis=1) % (_MOST_LEVELS - 1))
        return int(levels.min(initial=_MOST_LEVELS))

    def _shape(self, query: Query, level: int) -> list[int]:
        return [(self._first_tops[name] << level) + 1 for name in query.observables]

    def _ends(self, level: int) -> list[int]:
        """Where each query's box ends among the counts' probabilities."""
        return list(accumulate(math.prod(self._shape(query, level)) for query in self._queries))

    def _compile_level(self, level: int) -> Laws:
        shapes = [self._shape(query, level) for query in self._queries]
        if (size := max(float(np.prod(shape, dtype=float)) for shape in shapes)) > MAX_BOX:
            message = f"the master equation is too large: about {size:,.0f} states behind the noise"
            raise UnsupportedError(message, help="use `--method abc`")
        boxes = (box(np.array(shape) - 1.0) for shape in shapes)
        queries = [
            replace(q, outcomes=b, counts=None) for q, b in zip(self._queries, boxes, strict=True)
        ]
        return self._compile(self._counts_model, queries)

    def _laws_at(self, level: int) -> Laws | UnsupportedError:
        if level not in self._compiled:
            try:
                self._compiled[level] = self._compile_level(level)
            except UnsupportedError as refusal:
                self._compiled[level] = refusal
        return self._compiled[level]

    def _values(self, query: Query, constants: Floats) -> dict[str, Floats]:
        columns = columns_of(self._model, with_inputs(self._model, constants, query.inputs))
        return {name: c[..., None] for name, c in columns.items()} | {"t": np.array(query.time)}

    def _mix_all(
        self, level: int, constants: Floats, counts: Floats, error: float
    ) -> tuple[Floats, Bools]:
        """A few particles at a time, since mixing holds far more than their laws."""
        held = max(self._values_held(query, level) for query in self._queries)
        laws, mixed, done = np.split(counts, self._ends(level)[:-1], axis=1), [], []
        for batch in slices(len(constants), max(1, _BATCH_VALUES // held)):
            pairs = zip(self._queries, laws, strict=True)
            parts = [self._mix(q, level, constants[batch], law[batch], error) for q, law in pairs]
            mixed.append(np.hstack([own for own, _ in parts]))
            done.append(np.all([complete for _, complete in parts], axis=0))
        return np.vstack(mixed), np.concatenate(done)

    def _mix(
        self, query: Query, level: int, constants: Floats, law: Floats, error: float
    ) -> tuple[Floats, Bools]:
        """The query's probabilities, and whether the box was large enough for each particle."""
        values, shape = self._values(query, constants), self._shape(query, level)
        mixed, edge, picks = law.reshape(-1, *shape), np.zeros((1, 1)), []
        for name, size, column in zip(query.observables, shape, query.outcomes.T, strict=True):
            seen, places = np.unique(column, return_inverse=True)
            emission = self._emission(name, values, np.arange(float(size)), seen)
            # The first axis of counts becomes the last axis, of values seen.
            by_count = np.moveaxis(mixed, 1, -1).reshape(len(law), -1, size)
            mixed = (by_count @ np.exp(emission)).reshape(len(law), *mixed.shape[2:], len(seen))
            # Past its peak, a density at the box's edge bounds what any larger count can add.
            falling = emission[:, -1] <= emission[:, -2]
            edge = edge + np.where(falling, np.exp(emission[:, -1]), np.inf)[:, places]
            picks.append(places)
        result = mixed.reshape(len(law), -1)[:, np.ravel_multi_index(picks, mixed.shape[1:])]
        outside = 1 - law.sum(axis=1)
        return result, ~((outside > error) & (edge > error * result).any(axis=1))

    def _values_held(self, query: Query, level: int) -> int:
        """The most numbers that mixing one particle holds at once."""
        shape, distinct = self._shape(query, level), [len(set(seen)) for seen in query.outcomes.T]
        return max(math.prod(map(max, shape, distinct)), max(shape) * max(distinct))

    def _emission(
        self, name: str, values: Mapping[str, Floats], counts: Floats, seen: Floats
    ) -> Floats:
        """(particle or 1, count, value seen): the log density."""
        channel = self._channels[name]
        known = {**values, _COUNT.name: counts[None, :, None]}
        with np.errstate(all="ignore"):
            logs = channel.log_density(seen, *(evaluate(a, known) for a in channel.arguments))
        return logs + np.zeros((1, len(counts), 1))
