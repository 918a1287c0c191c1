"""The laws of any network, on a truncation that grows for each particle as far as it needs."""

from collections.abc import Sequence

import numpy as np

from crnlang.arrays import Bools, Floats, Ints
from crnlang.backends.cme.outcomes import largest_counts
from crnlang.backends.cme.protocols import HOPELESS, Meter, Query, no_solution
from crnlang.backends.cme.states import MAX_STATES
from crnlang.backends.cme.transient.propagation import Propagator
from crnlang.backends.cme.transient.refinement import Goal
from crnlang.backends.cme.transient.space import Space, start_of
from crnlang.backends.cme.truncation import Caps
from crnlang.backends.lanes import LANES
from crnlang.backends.threads import map_threads, slices
from crnlang.errors import CrnlangError, UnsupportedError
from crnlang.model.network import Model

MAX_FITTED_STATES = 20_000  # At the first truncation, for a likelihood: some 20 ms a particle.
_SMALL_SPACE = 2_000  # Up to here a truncation grows for any particle, however unpromising.
_LEAST_CAP = 12
_LEAST_RESOLVED = 1e-20  # Rarer outcomes do not make a truncation grow.
_BARE = 1e-6
_BATCH_STATES = 1 << 17


def first_caps(model: Model, queries: Sequence[Query]) -> Caps:
    # Conserved species can gather all that the start holds; their caps then never bind.
    least = np.maximum(
        1.5 * largest_counts(model, model.species_names, queries), sum(start_of(model, queries))
    )
    return tuple(int(min(cap, 2**40)) + _LEAST_CAP for cap in least)


class ProjectionLaws:
    """For a reduced model, and queries that share their inputs."""

    def __init__(self, model: Model, queries: Sequence[Query]) -> None:
        self._model, self._queries, self._goal = model, queries, Goal(queries)
        self._observed = largest_counts(model, model.species_names, queries) >= 0
        self._first_caps = first_caps(model, queries)
        limit = MAX_STATES if queries[0].counts is None else MAX_FITTED_STATES
        first = self._build(self._first_caps, limit)
        self._propagators: dict[Caps, Propagator | None] = {self._first_caps: first}

    def probabilities(
        self, constants: Floats, error: float, workers: int = 1, meter: Meter | None = None
    ) -> Floats:
        return self.solve(constants, error, workers, meter)[0]

    def solve(
        self, constants: Floats, error: float, workers: int = 1, meter: Meter | None = None
    ) -> tuple[Floats, Ints]:
        """The probabilities, and the caps at which each particle's were found."""
        count = len(constants)
        found, states = np.empty((count, self._goal.sizes.sum())), np.zeros(count)
        caps = np.tile(np.array(self._first_caps, dtype=np.int64), (count, 1))
        attempts, pending = np.zeros(caps.shape), np.arange(count)
        while len(pending):
            distinct, which = np.unique(caps[pending], axis=0, return_inverse=True)
            for index, shared in enumerate(distinct.tolist()):
                rows = pending[which.ravel() == index]
                if propagator := self._propagator(tuple(shared)):
                    solved = _solve(propagator, constants[rows], error, workers, meter or Meter())
                    (found[rows], attempts[rows]), states[rows] = solved, len(propagator.space)
                else:
                    found[rows] = np.nan
            overflowing = self._overflowing(found, attempts, error)
            rough = overflowing.any(axis=1) & ~self._ruled_out(found, attempts.sum(axis=1))
            beyond = rough & (states > _SMALL_SPACE) & self._lies_beyond(found, attempts)
            # Where only the bulk matters, outcomes that are all bare are right as they are.
            found[beyond & (self._goal.tails | (found.sum(axis=1) > _BARE))] = np.nan
            pending = np.flatnonzero(rough & ~beyond)
            caps[pending] *= 1 + overflowing[pending]
        return found, caps

    def explain_failure(self, constants: Floats, error: float) -> CrnlangError:
        try:
            self._build(tuple(self.solve(constants, error)[1][0].tolist()), MAX_STATES)
        except UnsupportedError as refusal:
            return refusal
        return no_solution()

    def _overflowing(self, found: Floats, attempts: Floats, error: float) -> Bools:
        """(particle, species): the caps to raise next."""
        allowed = np.full((len(found), 1), self._goal.outcome_error(error))
        if self._goal.tails:
            rarest = found.min(axis=1, where=found > 0, initial=1, keepdims=True)
            allowed *= np.maximum(rarest, _LEAST_RESOLVED)
        # Until the worst leak is stopped, far smaller ones say little.
        worst = attempts.max(axis=1, keepdims=True, initial=0)
        leaking: Bools = attempts > np.maximum(allowed, 1e-3 * worst)
        return leaking & ~np.isnan(found[:, :1])

    def _build(self, caps: Caps, limit: int) -> Propagator:
        space = Space(self._model, self._queries[0].inputs, caps, limit)
        return Propagator(space, self._queries, space.readouts(self._queries))

    def _propagator(self, caps: Caps) -> Propagator | None:
        if caps not in self._propagators:
            try:
                self._propagators[caps] = self._build(caps, MAX_STATES)
            except UnsupportedError:
                self._propagators[caps] = None
        return self._propagators[caps]

    def _ruled_out(self, found: Floats, lost: Floats) -> Bools:
        """Whether the likelihood is hopeless even if all lost mass returned to every outcome."""
        if self._goal.counts is None:
            return np.zeros(len(found), dtype=np.bool_)
        lowest = np.log(np.maximum(found - lost[:, None], 1e-300)) @ self._goal.counts
        highest = np.log(found + lost[:, None] + 1e-300) @ self._goal.counts
        return highest < np.nanmax(lowest, initial=-np.inf) - HOPELESS

    def _lies_beyond(self, found: Floats, attempts: Floats) -> Bools:
        """Whether the law presses on a cap above the outcomes, and at some time leaves them bare.

        A cap holds the law nearer to the outcomes than it is, so a larger one would not fill them.
        """
        pressing: Bools = attempts[:, self._observed].sum(axis=1) > 1
        bare: Bools = np.add.reduceat(found, self._goal.starts, axis=1).min(axis=1) < _BARE
        if self._goal.counts is not None:
            scores = np.log(np.maximum(found, 1e-300)) @ self._goal.counts
            bare |= scores < np.nanmax(scores[~pressing], initial=-np.inf) - HOPELESS
        return pressing & bare


def _solve(
    propagator: Propagator, constants: Floats, error: float, workers: int, meter: Meter
) -> tuple[Floats, Floats]:
    size = LANES * min(max(1, _BATCH_STATES // (LANES * len(propagator.space))), 32)
    batches = slices(len(constants), size)
    parts = map_threads(
        lambda batch: propagator.solve(constants[batch], error, meter), batches, workers
    )
    return np.vstack([part[0] for part in parts]), np.vstack([part[1] for part in parts])
