"""Solve a model's rate equations for a batch of parameter sets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from crnlang.arrays import Bools, Floats, Ints
from crnlang.backends.lanes import LANES
from crnlang.backends.ode.cycles import settle_cycles
from crnlang.backends.ode.equations import Equations
from crnlang.backends.ode.failures import NO_CYCLE, NO_STEADY_START, PAST_PERIOD, explain
from crnlang.backends.ode.program import Batch, Program
from crnlang.backends.ode.run import DONE, UNSETTLED
from crnlang.backends.threads import map_threads, slices
from crnlang.errors import CrnlangError
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import Expr, names_in
from crnlang.model.network import Definition, Model

_FOREVER = 1e30
_JUST_BEFORE_ZERO = -1e-300
_MAX_RESCALINGS = 3
_RETRY_STEPS = 1_000_000
_ROWS_PER_CALL = 4096  # An interrupt is seen between calls.
_LEAST_SHARED = 512  # Rows times species; for less, starting threads costs more than it saves.


@dataclass(frozen=True)
class Accuracy:
    """A step may err by `relative * (amount + floor * the species' largest amount)`."""

    relative: float
    floor: float
    max_steps: int


TIGHT = Accuracy(1e-8, 1e-6, 10_000_000)
FITTING = Accuracy(1e-6, 1e-6, 200_000)
LOOSE = Accuracy(1e-3, 1e-3, 1_000)


@dataclass(frozen=True)
class Solution:
    model: Model
    constants: Floats
    accuracy: Accuracy
    amounts: Floats  # (row, time, species); NaN in a failed row.
    scores: Floats  # (row, 2): the values of the solver's `scores`.
    statuses: Ints
    last_times: Floats
    last_amounts: Floats

    @property
    def failed(self) -> Bools:
        return np.not_equal(self.statuses, DONE)

    def error(self, row: int) -> CrnlangError:
        """Why a failed row failed, naming the reaction or event at fault."""
        values = dict(zip(self.model.constant_names, self.constants[row], strict=True))
        values |= zip(self.model.species_names, self.last_amounts[row], strict=True)
        values["t"] = self.last_times[row]
        return explain(self.model, int(self.statuses[row]), values, self.accuracy.max_steps)


class _Table:
    """Expressions of the constants, evaluated together. Most are plain numbers."""

    def __init__(self, expressions: Sequence[Expr], names: Mapping[str, int]) -> None:
        self._numbers = np.array([_number(e) if e.is_number else 0 for e in expressions])
        self._formulas = [
            (i, e, {name: names[name] for name in names_in(e)})
            for i, e in enumerate(expressions)
            if not e.is_number
        ]

    def __call__(self, constants: Floats) -> Floats:
        table = np.empty((len(constants), len(self._numbers)))
        table[:] = self._numbers
        for i, formula, columns in self._formulas:
            table[:, i] = evaluate(formula, {n: constants[:, j] for n, j in columns.items()})
        return table


@lru_cache(maxsize=4096)
def _number(expression: Expr) -> float:
    return float(evaluate(expression, {}))


@dataclass(frozen=True)
class _Kinetics:
    """A model, compared by what its kernels depend on, so that new values share one program."""

    key: object
    model: Model = field(compare=False)


@lru_cache(maxsize=64)
def _lowered(kinetics: _Kinetics, scores: tuple[Definition, ...]) -> tuple[Equations, Program]:
    equations = Equations(kinetics.model, scores)
    return equations, Program(equations)


class OdeSolver:
    """Each row's result depends on its own constants alone. Nothing compiles before it is used."""

    def __init__(self, model: Model, scores: tuple[Definition, ...] = ()) -> None:
        """`scores` are at most two expressions of `initial`, `final` and `peak`."""
        self.model = model
        key = model.species_names, model.constant_names, model.reactions, model.events
        self._equations, self._program = _lowered(_Kinetics(key, model), scores)
        names = {name: column for column, name in enumerate(model.constant_names)}
        self._initial = _Table([species.initial for species in model.species], names)
        self._derived = _Table([*self._equations.derived], names)
        self._stops = _Table([*self._equations.stops], names)
        self._periods = _Table([model.division.period] if model.division else [], names)

    def solve(
        self, constants: Floats, times: Floats, accuracy: Accuracy = TIGHT, workers: int = 1
    ) -> Solution:
        """The amounts at `times`, which ascend from 0 or later: (time,), or (row, time)."""
        times = np.atleast_2d(np.asarray(times, dtype=np.float64))
        ends = times[:, -1] if times.size else np.zeros(1)
        return self._solve(constants, times, ends, accuracy, workers)

    def summarise(
        self, constants: Floats, end: float | None, accuracy: Accuracy = TIGHT, workers: int = 1
    ) -> Solution:
        """Run to `end` or, without one, until nothing changes; in a cycle, to the division."""
        ends = None if end is None else np.array([end], dtype=np.float64)
        if ends is None and self.model.division:
            ends = self._periods(constants)[:, 0]
        return self._solve(constants, np.empty((1, 0)), ends, accuracy, workers)

    def _solve(
        self,
        constants: Floats,
        times: Floats,
        ends: Floats | None,
        accuracy: Accuracy,
        workers: int,
    ) -> Solution:
        batch = self._new_batch(constants, times)
        batch.ends[:] = _FOREVER if ends is None else ends
        rows, size = batch.x.shape
        shares = workers if workers > 1 and rows * size >= _LEAST_SHARED else 1
        parts = slices(rows, min(_ROWS_PER_CALL, max(LANES, -(-rows // shares))))

        def work(part: slice) -> None:
            self._start_and_run(batch.take(part), accuracy, settle=ends is None)

        map_threads(work, parts, workers)
        batch.paths[batch.statuses != DONE] = np.nan
        outcome = (batch.paths, batch.scores, batch.statuses, batch.ends, batch.x)
        return Solution(self.model, constants, accuracy, *outcome)

    def _new_batch(self, constants: Floats, times: Floats) -> Batch:
        rows, x, derived = len(constants), self._initial(constants), self._derived(constants)
        k = np.zeros((rows, self._program.width))
        k[:, : constants.shape[1]] = constants
        k[:, k.shape[1] - derived.shape[1] :] = derived
        return Batch(
            x=x,
            k=k,
            scales=_guess_scales(x),
            largest=np.zeros_like(x),
            stops=np.sort(_capped(self._stops(constants))),
            paths=np.empty((rows, times.shape[1], x.shape[1])),
            scores=np.zeros((rows, 2)),
            ends=np.empty(rows),
            statuses=np.zeros(rows, dtype=np.int64),
            times=_capped(times),
        )

    def _start_and_run(self, batch: Batch, accuracy: Accuracy, settle: bool) -> None:
        if self.model.division:
            self._start_cycle(batch, accuracy)
        elif self.model.steady_start:
            self._start_steady(batch, accuracy)
        if not batch.statuses.any():
            self._integrate(batch, accuracy, settle)
            return
        rows = np.flatnonzero(batch.statuses == DONE)
        started = batch.take(rows)
        self._integrate(started, accuracy, settle)
        batch.put(rows, started)

    def _start_steady(self, batch: Batch, accuracy: Accuracy) -> None:
        before = _unrecorded(batch, np.full(len(batch.x), _FOREVER))
        before = replace(before, stops=np.full((len(batch.x), 1), np.inf))
        self._integrate(before, accuracy, settle=True, frozen=True)
        failed = batch.statuses != DONE
        batch.statuses[batch.statuses == UNSETTLED] = NO_STEADY_START
        batch.ends[failed] = _JUST_BEFORE_ZERO
        np.copyto(batch.scales, batch.largest, where=batch.largest > 0)
        batch.x[np.abs(batch.x) < accuracy.relative * accuracy.floor * batch.scales] = 0

    def _start_cycle(self, batch: Batch, accuracy: Accuracy) -> None:
        assert self.model.division
        periods = self._periods(batch.k)[:, 0]
        batch.statuses[~((batch.ends <= periods) & (periods > 0))] = PAST_PERIOD
        if not self.model.steady_start:
            return
        kept = [0.5 if n in self.model.division.species else 1.0 for n in self.model.species_names]
        whole = _unrecorded(batch, periods)

        def cycle(rows: Ints, newborn: Floats) -> Floats:
            part = replace(whole.take(rows), x=newborn.copy(), scales=_guess_scales(newborn))
            self._integrate(part, accuracy)
            failed = (part.statuses != DONE) & (batch.statuses[rows] == DONE)
            batch.statuses[rows[failed]] = part.statuses[failed]
            batch.x[rows[failed]], batch.ends[rows[failed]] = part.x[failed], part.ends[failed]
            return np.where(part.statuses[:, None] == DONE, part.x * kept, np.nan)

        rows = np.flatnonzero(batch.statuses == DONE)
        newborn, settled = settle_cycles(cycle, rows, batch.x[rows], accuracy.relative)
        sound = batch.statuses[rows] == DONE
        batch.x[rows[sound]] = newborn[sound]
        batch.statuses[rows[sound & ~settled]] = NO_CYCLE
        batch.scales[:] = _guess_scales(batch.x)

    def _integrate(
        self, batch: Batch, accuracy: Accuracy, settle: bool = False, frozen: bool = False
    ) -> None:
        """Solve in place; and again, more finely, where a species stayed far below its scale."""
        request = {
            "relative": accuracy.relative,
            "floor": accuracy.floor,
            "max_steps": accuracy.max_steps,
            "settle": settle,
            "timed": self._equations.timed,
            "pace": 1.0,
        }
        if frozen:
            request |= {
                "origin": _JUST_BEFORE_ZERO,
                "pace": 0,
                "timed": 0,
                "summaries": 0,
                "peaks": 0,
            }
        x, ends = batch.x.copy(), batch.ends.copy()
        batch.largest[:] = 0
        self._program.run(batch, request)
        for _ in range(_MAX_RESCALINGS):
            coarse = (batch.largest < accuracy.floor * batch.scales) & (batch.largest > 1e-200)
            if not coarse.any():
                return
            np.copyto(batch.scales, batch.largest, where=coarse)
            rows = np.flatnonzero(coarse.any(axis=1))
            again = batch.take(rows)
            again.x[:], again.ends[:], again.largest[:] = x[rows], ends[rows], 0
            self._program.run(again, request | {"max_steps": min(accuracy.max_steps, _RETRY_STEPS)})
            # A species that is only rounding noise cannot be followed to a relative accuracy.
            better = np.flatnonzero(again.statuses == DONE)
            batch.put(rows[better], again.take(better))


def _guess_scales(x: Floats) -> Floats:
    """Each species' own amount or, for one that is absent, the row's smallest."""
    sizes = np.abs(x)
    present = sizes > 1e-200
    smallest = sizes.min(axis=1, where=present, initial=np.inf, keepdims=True)
    return np.where(present, sizes, np.where(smallest < np.inf, smallest, 1.0))


def _capped(table: Floats) -> Floats:
    """With a last column of infinity, which the kernels never read past."""
    capped = np.full((len(table), table.shape[1] + 1), np.inf)
    capped[:, :-1] = table
    return capped


def _unrecorded(batch: Batch, ends: Floats) -> Batch:
    """The same rows in the same memory, with other ends and no outputs."""
    return replace(batch, ends=ends, paths=batch.paths[:, :0], times=np.full((1, 1), np.inf))
