"""The volume V of an acceptance region, by which the published SFABC divides each weight.

V is the chance that a histogram drawn uniformly from the simplex lies within the tolerance of a
law's statistics. Plain draws never come near, so they are tilted towards the data and weighed back.
"""

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.cme.hull import point_distances
from crnlang.backends.cme.statistics import Norm
from crnlang.backends.threads import slices
from crnlang.inference.comparison import Resampling
from crnlang.inference.population import normalised

_TILT_ROUNDS, _TILT_DRAWS = 8, 4000
_POOL_VALUES = 4_000_000
_KEPT = 20_000  # Of the draws that are near enough to the data to be in any region.
_CENTRAL_HITS = 400
_LEAST_HITS = 10


def log_volumes(
    centres: Floats, resampling: Resampling, norm: Norm, tolerance: float, rng: np.random.Generator
) -> tuple[Floats, int]:
    """log V around each row of `centres`, and for how many it is only an upper bound.

    With very many cells, even tilted draws miss the region. It is then widened for all centres
    alike, which scales every V by one factor where the density is log-linear, as it is over a
    region that small.
    """
    features, middle = resampling.features, resampling.mean

    def distance_to_data(statistics: Floats) -> Floats:
        gaps = np.abs(statistics - middle)
        return np.asarray(gaps.max(axis=1) if norm == "max" else gaps.sum(axis=1))

    def draw(means: Floats, count: int) -> tuple[Floats, Floats, Floats]:
        """Scaled exponentials, normalised; their log weights; and their distances to the data."""
        shares = rng.standard_exponential((count, len(means))) * means
        shares /= shares.sum(axis=1, keepdims=True)
        log_weights = len(means) * np.log(shares @ (1 / means)) + np.log(means).sum()
        return shares, log_weights, distance_to_data(shares @ features)

    means = np.sqrt(resampling.concentrations)
    for _ in range(_TILT_ROUNDS):  # The cross-entropy method (Rubinstein 1997).
        shares, log_weights, distances = draw(means, _TILT_DRAWS)
        near = distances <= max(tolerance, np.quantile(distances, 0.1))
        means = np.sqrt(means / means.sum() * (normalised(log_weights[near]) @ shares[near]))
    count = max(_KEPT, _POOL_VALUES // len(means))
    shares, log_weights, distances = draw(means, count)
    radius = max(tolerance, np.partition(distances, _CENTRAL_HITS)[_CENTRAL_HITS])
    nearest = np.flatnonzero(distances <= radius + distance_to_data(centres).max())
    if len(nearest) > _KEPT:
        nearest, count = nearest[:_KEPT], int(nearest[_KEPT])
    pool, top = (shares[nearest] @ features).T.copy(), log_weights[nearest].max()
    weights = np.exp(log_weights[nearest] - top)

    result, bounded = np.empty(len(centres)), 0
    for batch in slices(len(centres), 128):
        own = np.ascontiguousarray(centres[batch])
        gaps = np.zeros((len(own), 1, len(weights)))
        firsts, blocks = np.zeros(len(own), dtype=np.int64), np.array([0, own.shape[1]])
        point_distances(own, pool, firsts, blocks, norm == "sum", gaps)
        hits = gaps[:, 0] <= radius
        for sparse in np.flatnonzero(hits.sum(axis=1) < _LEAST_HITS):
            hits[sparse, np.argpartition(gaps[sparse, 0], _LEAST_HITS)[:_LEAST_HITS]] = True
            bounded += 1
        result[batch] = np.log(hits @ weights) + top - np.log(count)
    return result, bounded
