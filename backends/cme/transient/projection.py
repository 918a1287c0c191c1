"""The laws of any network, on a truncation that grows for each particle as far as it needs."""

from collections.abc import Sequence

import numpy as np

from crnlang.arrays import Bools, Floats
from crnlang.backends.cme.outcomes import known_values
from crnlang.backends.cme.protocols import HOPELESS, Query
from crnlang.backends.cme.states import MAX_STATES
from crnlang.backends.cme.steady import initial_state
from crnlang.backends.cme.transient.propagation import Propagator
from crnlang.backends.cme.transient.refinement import Goal
from crnlang.backends.cme.transient.space import Space, largest_outcomes
from crnlang.backends.lanes import LANES
from crnlang.backends.threads import map_threads, slices
from crnlang.errors import UnsupportedError
from crnlang.model.network import Model

MAX_FITTED_STATES = 20_000  # At the first truncation, for a likelihood: some 20 ms a particle.
_SMALL_SPACE = 2_000  # Up to here a truncation grows for any particle, however unpromising.
_LEAST_CAP = 12
_LEAST_RESOLVED = 1e-20  # Rarer outcomes do not make a truncation grow.
_BATCH_STATES = 1 << 17

Caps = tuple[int, ...]


class ProjectionLaws:
    """For a reduced model, and queries that share their inputs."""

    def __init__(self, model: Model, queries: Sequence[Query]) -> None:
        self._model, self._queries = model, queries
        self._goal = Goal(queries)
        largest = largest_outcomes(model, queries)
        self._observed = largest >= 0
        start = initial_state(model, model.species_names, known_values(model, queries[0].inputs))
        # Conserved species can gather all that the start holds; their caps then never bind.
        least = np.maximum(1.5 * largest, sum(start)) + _LEAST_CAP
        self._first_caps = tuple(int(min(cap, 2**40)) for cap in least)
        limit = MAX_STATES if self._goal.counts is None else MAX_FITTED_STATES
        first = Propagator(Space(model, queries, self._first_caps, limit), queries)
        self._propagators: dict[Caps, Propagator | None] = {self._first_caps: first}

    def probabilities(self, constants: Floats, error: float, workers: int = 1) -> Floats:
        count = len(constants)
        found, states = np.empty((count, self._goal.sizes.sum())), np.zeros(count)
        caps = np.tile(np.array(self._first_caps, dtype=np.int64), (count, 1))
        attempts, pending = np.zeros(caps.shape), np.arange(count)
        while len(pending):
            distinct, which = np.unique(caps[pending], axis=0, return_inverse=True)
            for index, shared in enumerate(distinct.tolist()):
                rows = pending[which.ravel() == index]
                if propagator := self._propagator(tuple(shared)):
                    solved = _solve(propagator, constants[rows], error, workers)
                    (found[rows], attempts[rows]), states[rows] = solved, len(propagator.space)
                else:
                    found[rows] = np.nan
            rarest = np.maximum(found.min(axis=1, where=found > 0, initial=1), _LEAST_RESOLVED)
            allowed = (
                self._goal.outcome_error(error) * rarest[:, None] if self._goal.tails else error
            )
            overflowing = (attempts > allowed) & ~np.isnan(found[:, :1])
            rough = overflowing.any(axis=1)
            rough &= ~self._ruled_out(found, attempts.sum(axis=1), rough)
            beyond = rough & (states > _SMALL_SPACE) & self._lies_beyond(found, attempts)
            found[beyond] = np.nan
            pending = np.flatnonzero(rough & ~beyond)
            # Until the worst leak is stopped, the others say little.
            worst = attempts[pending] >= 1e-3 * attempts[pending].max(
                axis=1, keepdims=True, initial=0
            )
            caps[pending] *= 1 + (overflowing[pending] & worst)
        return found

    def _propagator(self, caps: Caps) -> Propagator | None:
        if caps not in self._propagators:
            try:
                space = Space(self._model, self._queries, caps)
                self._propagators[caps] = Propagator(space, self._queries)
            except UnsupportedError:
                self._propagators[caps] = None
        return self._propagators[caps]

    def _ruled_out(self, found: Floats, lost: Floats, rough: Bools) -> Bools:
        """Whether the likelihood is hopeless even if all lost mass returned to every outcome."""
        if self._goal.counts is None:
            return np.zeros_like(rough)
        lowest = np.log(np.maximum(found - lost[:, None], 1e-300)) @ self._goal.counts
        highest = np.log(found + lost[:, None] + 1e-300) @ self._goal.counts
        return highest < np.nanmax(lowest, initial=-np.inf) - HOPELESS

    def _lies_beyond(self, found: Floats, attempts: Floats) -> Bools:
        """Whether the law presses on a cap above the outcomes, and at some time leaves them bare.

        A cap holds the law nearer to the outcomes than it is, so a larger one would not fill them.
        """
        pressing = attempts[:, self._observed].sum(axis=1) > 1
        bare = np.add.reduceat(found, self._goal.starts, axis=1).min(axis=1) < 1e-6
        if self._goal.counts is not None:
            scores = np.log(np.maximum(found, 1e-300)) @ self._goal.counts
            bare |= scores < np.nanmax(scores[~pressing], initial=-np.inf) - HOPELESS
        return pressing & bare


def _solve(
    propagator: Propagator, constants: Floats, error: float, workers: int
) -> tuple[Floats, Floats]:
    size = LANES * min(max(1, _BATCH_STATES // (LANES * len(propagator.space))), 32)
    batches = slices(len(constants), size)
    parts = map_threads(lambda batch: propagator.solve(constants[batch], error), batches, workers)
    return np.vstack([part[0] for part in parts]), np.vstack([part[1] for part in parts])
