"""The published steady-state relaxation: the equations that a truncation holds in full.

A boundary state can be entered from outside, so it has no equation. Given the boundary's
probabilities, the equations fix the interior's, and these are then never negative. So the
solutions are a cone with one ray for each boundary state, which is the same set as the LP's.
"""

from functools import cached_property

import numpy as np

from crnlang.arrays import Bools, Floats, Ints
from crnlang.backends.cme.elimination import Entries, Fill, Pattern, entries
from crnlang.backends.cme.gth import into_lanes, out_of_lanes, ray_sums, room_for
from crnlang.backends.cme.outcomes import largest_counts
from crnlang.backends.cme.propensities import columns_of
from crnlang.backends.cme.steady import SteadyLaws
from crnlang.backends.cme.truncation import ranks_of
from crnlang.backends.lanes import LANES
from crnlang.model.constants import with_inputs


class Cone:
    def __init__(self, laws: SteadyLaws, hidden_caps: Ints) -> None:
        """Observed species are cut at twice their largest outcome, as published."""
        self._laws = laws
        least = np.maximum(sum(laws.start), 2 * laws.chain.reach)
        caps = np.maximum(2 * largest_counts(laws.model, laws.chain.species, laws.queries), least)
        caps = np.where(laws.observed, caps, hidden_caps).astype(np.int64)
        self.truncation = laws.truncation(tuple(caps.tolist()))
        self.space = space = self.truncation.space
        self.boundary = space.boundary()
        if not self.boundary.any():
            # A finite chain's equations are dependent. Dropping one, at the state where the
            # search ended, leaves the stationary law as the only ray.
            self.boundary[-1] = True
        columns = laws.outcome_columns(space.states)
        # (query, state): each state's row of `Statistics.features`, counted from its query's first.
        self.feature_rows = [
            np.where(places < 0, len(query.outcomes), places)
            for query, places in zip(laws.queries, columns, strict=True)
        ]

    def coefficients(self, constants: Floats) -> Floats:
        """(particle, slot). A row with a rate that is not finite is NaN; a negative rate is 0."""
        constants = with_inputs(self._laws.model, constants, self._laws.inputs)
        columns = columns_of(self._laws.model, constants)
        result = self.truncation.propensities.coefficients(columns, len(constants))
        result[~np.isfinite(result).all(axis=1)] = np.nan
        return np.maximum(result, 0.0)

    def rays(self, constants: Floats, features: Floats) -> Floats:
        """(particle, ray, statistic) for the first query, with each ray scaled to total 1."""
        by_state = np.column_stack([features[self.feature_rows[0]], np.ones(len(self.space))])
        interior, rates, pattern, inflows = self._system
        groups = into_lanes(self.coefficients(constants))
        out = np.empty((len(groups), self.boundary.sum(), by_state.shape[1], LANES))
        ray_sums(
            rates, pattern, inflows, by_state[interior].T.copy(), room_for(pattern), groups, out
        )
        sums = out_of_lanes(out, len(constants)) + by_state[self.boundary]
        return np.asarray(sums[..., :-1] / sums[..., -1:])

    @cached_property
    def _system(self) -> tuple[Ints, Entries, Pattern, Entries]:
        """The interior in order of elimination, its rates and their pattern, and its inflows."""
        space, propensities = self.space, self.truncation.propensities
        order = ranks_of(self.truncation.ranks)
        interior = order[~self.boundary[order]]
        size = len(interior)
        # The boundary, and whatever lies past the caps (index -1), are the column that leaves.
        places = np.full(len(space) + 1, size)
        places[interior] = np.arange(size)
        rows, columns = places[space.sources], places[space.targets]
        ray_of = np.cumsum(self.boundary) - 1

        def matrix(height: int, own_rows: Ints, chosen: Bools) -> Entries:
            slots, factors = propensities.slots[chosen], propensities.factors[chosen]
            return entries(height, own_rows[chosen], columns[chosen], slots, factors)

        within = (rows < size) & (columns < size)
        pattern = Fill(size, rows[within], columns[within]).pattern()
        entering = (rows == size) & (columns < size)
        inflows = matrix(len(space) - size, ray_of[space.sources], entering)
        return interior, matrix(size, rows, rows < size), pattern, inflows
