"""Carry a batch of laws along a timeline, on one truncated state space."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from crnlang.arrays import Bools, Floats, Ints
from crnlang.backends.cme.propensities import columns_of
from crnlang.backends.cme.protocols import Meter, Query
from crnlang.backends.cme.transient.fixed_point import fixed_point
from crnlang.backends.cme.transient.refinement import HIGH_ORDER, MIDPOINT, Attempt, Goal, refine
from crnlang.backends.cme.transient.space import EventMap, Space
from crnlang.backends.cme.transient.stepper import Batch, Stepper
from crnlang.backends.cme.transient.timeline import SMOOTH_STEPS, Pieces, Timeline
from crnlang.model.expressions import TIME

_IMPLICIT_STEPS = 2  # For each piece, on the coarsest mesh.


class Propagator:
    """A jump past a cap does not happen, but is counted: that count bounds the error it makes."""

    def __init__(
        self, space: Space, queries: Sequence[Query], readouts: Sequence[sparse.csr_array]
    ) -> None:
        self.space = space
        self._timeline = Timeline(space.model)
        self._times = [float(query.time) for query in queries]
        self._goal, self._readouts = Goal(queries), readouts
        model, self._stepper = space.model, Stepper(space, self._goal.tails)
        self._cyclic = model.steady_start and model.division is not None
        self._before = space.before_start() if model.steady_start and not self._cyclic else None

    def solve(self, constants: Floats, error: float, meter: Meter) -> tuple[Floats, Floats]:
        """(particle, outcome) probabilities, and (particle, species) attempts to pass the caps."""
        timeline, last = self._timeline, max(self._times)
        pieces = timeline.cut(constants, last, self._times)
        invalid = np.isnan(pieces.edges[:, 0])
        pieces.edges[invalid] = 0
        starts, start_attempts = self._start(constants, error, meter)
        attempts = np.zeros_like(start_attempts)
        starts[invalid] = np.nan

        def at_level(level: int, rows: Ints, wanted: Bools) -> Attempt:
            exact = np.full(len(rows), not timeline.smooth)
            batch = Batch(constants[rows], starts[rows], start_attempts[rows], exact, meter)
            if self._cyclic:
                starts[rows] = batch.laws[:] = self._cycle_start(batch, level, error)
            found = self._observe(batch, pieces.take(rows), level)
            attempts[rows] = batch.attempts
            # A truncation that is plainly too small is not worth a finer mesh.
            final = batch.exact | np.isnan(found).any(axis=1)
            final |= (level > 0) & (batch.attempts.max(axis=1, initial=0) > 0.1)
            with np.errstate(divide="ignore"):
                return Attempt(np.log(np.abs(found)), final)

        convergence = MIDPOINT if timeline.smooth else HIGH_ORDER
        found = refine(
            at_level, self._first_level(constants, pieces), self._goal, error, convergence
        )
        return found, attempts

    def _first_level(self, constants: Floats, pieces: Pieces) -> Ints:
        model = self.space.model
        typical = dict(
            zip(model.species_names, self.space.states.mean(axis=0).tolist(), strict=True)
        )
        rates = [
            r.rate.xreplace({s: typical[s.name] for s in r.rate.free_symbols if s.name in typical})
            for r in self._timeline.smooth_reactions
        ]
        return self._timeline.first_level(rates, constants, pieces)

    def _start(self, constants: Floats, error: float, meter: Meter) -> tuple[Floats, Floats]:
        laws = np.zeros((len(constants), len(self.space)))
        if self._before is None:
            laws[:, 0] = 1
            return laws, np.zeros((len(constants), len(self.space.caps)))
        truncation, places = self._before
        meter.spend(truncation.operations * len(constants))
        laws[:, places], beyond = truncation.long_run(
            self.space.model, constants, truncation.every_state, self._goal.outcome_error(error)
        )
        return laws, np.nan_to_num(beyond)

    def _cycle_start(self, guess: Batch, level: int, error: float) -> Floats:
        constants, exact = guess.constants, guess.exact
        pieces = self._timeline.cut(constants, 0)
        pieces.edges[np.isnan(pieces.edges)] = 0

        def one_cycle(rows: Ints, laws: Floats) -> Floats:
            attempts = np.zeros((len(rows), len(self.space.caps)))
            batch = Batch(constants[rows], laws.copy(), attempts, exact[rows], guess.meter)
            self._follow(batch, pieces.take(rows), level, lambda marks: None)
            exact[rows] = batch.exact
            daughters = batch.laws.T
            for halving in self.space.division:
                daughters = halving @ daughters
            return daughters.T

        return fixed_point(one_cycle, guess.laws, error)

    def _observe(self, batch: Batch, pieces: Pieces, level: int) -> Floats:
        readouts, first_stop = self._readouts, len(self.space.events)
        found = np.full((len(batch.laws), self._goal.sizes.sum()), np.nan)
        columns = np.split(found, self._goal.starts[1:], axis=1)

        def read(query: int, rows: Ints) -> None:
            columns[query][rows] = (readouts[query] @ batch.laws[rows].T)[:-1].T

        def on_marks(marks: Ints) -> None:
            for mark in np.unique(marks[marks >= first_stop]):
                read(mark - first_stop, np.flatnonzero(marks == mark))

        for query in np.flatnonzero(np.array(self._times) < 0).tolist():
            read(query, np.arange(len(found)))
        self._follow(batch, pieces, level, on_marks)
        found[np.isnan(batch.laws).any(axis=1)] = np.nan
        return found

    def _follow(
        self, batch: Batch, pieces: Pieces, level: int, on_marks: Callable[[Ints], None]
    ) -> None:
        smooth = self._timeline.smooth
        times = pieces.midpoints(SMOOTH_STEPS << level if smooth else 1)
        lengths = np.diff(pieces.edges) / times.shape[2]
        columns = columns_of(self.space.model, batch.constants)
        for piece, marks in enumerate(pieces.marks.T):
            for index, event in enumerate(self.space.events):
                _fire(event, batch, np.flatnonzero(marks == index))
            on_marks(marks)
            for middles in times[:, piece].T if lengths[:, piece].any() else ():
                values = columns | {TIME.name: middles[:, None]}
                rates = self.space.propensities.coefficients(values, len(middles))
                rates[lengths[:, piece] == 0] = 0
                steps = 1 if smooth else _IMPLICIT_STEPS << level
                self._stepper.advance(batch, rates * lengths[:, piece, None], steps)


def _fire(event: EventMap, batch: Batch, rows: Ints) -> None:
    if not rows.size:
        return
    laws = batch.laws[rows]
    batch.attempts[rows] += np.abs(laws) @ event.overflows
    laws[laws[:, event.invalid].any(axis=1)] = np.nan
    batch.laws[rows] = (event.matrix @ laws.T).T + laws * (event.targets < 0)
