"""`--relaxation tight`: SFABC's test without a general LP solver."""

from collections.abc import Sequence

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.cme.cone import Cone
from crnlang.backends.cme.hull import hull_distances, point_distances
from crnlang.backends.cme.protocols import Laws, Query
from crnlang.backends.cme.statistics import Nearest, Statistics, Targets
from crnlang.backends.threads import map_threads, slices


class RayRelaxation:
    """The steady-state LP for one query, reduced to its rays. The distances are the LP's."""

    def __init__(self, cone: Cone, statistics: Statistics) -> None:
        self._cone, self._statistics = cone, statistics

    def nearest(self, constants: Floats, targets: Targets, ceiling: float, workers: int) -> Nearest:
        features, summed = self._statistics.features, self._statistics.norm == "sum"
        distances = np.empty((len(constants), targets.count))
        nearest = np.zeros((len(constants), features.shape[1]))

        def solve(batch: slice) -> None:
            rays = np.ascontiguousarray(self._cone.rays(constants[batch], features))
            valid = np.isfinite(rays).all(axis=(1, 2))
            rays[~valid] = 0.0
            own, weights = distances[batch], np.full(rays.shape[:2], 1e-12)
            hull_distances(rays, targets.pool, targets.firsts[batch], summed, ceiling, own, weights)
            nearest[batch] = np.einsum("pr,prs->ps", weights / weights.sum(axis=1)[:, None], rays)
            own[~valid] = np.nan

        batches = slices(len(constants), min(512, self._cone.truncation.batch_size))
        map_threads(solve, batches, workers)
        return Nearest(distances[:, None], nearest)


class ConvergedRelaxation:
    """The limit of a large truncation and a fine mesh, where only the true law is left.

    Mass that a truncation loses is never handed back to the histogram: the truncation grows until
    that mass is below `error`, and a particle whose law cannot be found is rejected.
    """

    def __init__(
        self, laws: Laws, queries: Sequence[Query], statistics: Statistics, error: float
    ) -> None:
        self._laws, self._statistics, self._error = laws, statistics, error
        # All other outcomes have 1 minus the listed ones' probability, so they fold into an offset.
        sizes = [len(query.outcomes) for query in queries]
        others = np.cumsum(sizes) + np.arange(len(sizes))
        listed = np.delete(statistics.features, others, axis=0)
        self._features = listed - np.repeat(statistics.features[others], sizes, axis=0)
        self._offset = statistics.features[others].sum(axis=0)

    def points(self, constants: Floats, workers: int) -> Floats:
        """(particle, statistic), of each one's law."""
        laws = self._laws.probabilities(constants, self._error, workers)
        return np.asarray(laws @ self._features + self._offset)

    def nearest(self, constants: Floats, targets: Targets, ceiling: float, workers: int) -> Nearest:
        points, statistics = self.points(constants, workers), self._statistics
        distances = np.zeros((len(points), statistics.block_count, targets.count))
        pool, summed = targets.pool.T.copy(), statistics.norm == "sum"
        point_distances(points, pool, targets.firsts, statistics.blocks, summed, distances)
        distances[np.isnan(points).any(axis=1)] = np.nan
        return Nearest(distances, points)
