"""Points at which to evaluate a generating function, and weights that turn it into probabilities.

An FFT needs several points for each count up to the largest, N. But a Poisson mixture is smooth on
the scale of sqrt(N), and about 4 sqrt(N) points suffice. Weights are fitted so that a sum of
exp(y (z - 1)) equals the Poisson probability for every mean y >= 0; it then holds for any mixture
of means, however far beyond N they lie. So nothing is truncated and nothing aliases.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crnlang.arrays import Floats, Ints
from crnlang.backends.lanes import LANES

MAX_COUNT = 20_000
MAX_WEIGHTS = 20_000_000
_DAMPING = 7.0  # Points lie at radius exp(-7 / N): nearer to 1 needs more, further needs precision.
_MEANS_SPACING = 0.12  # In sqrt(y), where a Poisson probability is a bump of width 0.5.
_CHUNK = 1024

Complexes = NDArray[np.complex128]


class Inversion(NamedTuple):
    """Points form a grid. It is summed along the first axis, and then along all the others."""

    outcomes: Floats  # (outcome, axis)
    points: Floats  # (block, axis, 2, lane): z - 1, the first axis fastest; then z = 1 as padding.
    first_weights: Floats  # (point on the first axis, 2, count on that axis)
    first_counts: Ints  # (outcome,): an index into those counts.
    other_weights: Floats  # (point on the other axes, 2, outcome)
    misfit: float  # The largest error of a probability, were the generating function exact.
    gains: Floats  # (outcome,): the factor by which errors in that function may grow.


def weights_needed(outcomes: Ints) -> int:
    others = math.prod(2 * _point_count(int(top)) for top in np.sort(outcomes.max(0))[:-1])
    first = _point_count(int(outcomes.max()))
    return 2 * others * (len(outcomes) + first * len(outcomes.T))


def plan_inversion(outcomes: Ints) -> Inversion:
    """For (outcome, axis) counts, the axis with the largest one first."""
    counts, first_counts = np.unique(outcomes[:, 0], return_inverse=True)
    points, first_weights, misfit = _fit_axis(counts)
    grid = points[:, None]
    other_weights = np.ones((1, len(outcomes)), dtype=np.complex128)
    for column in outcomes.T[1:]:
        counts, places = np.unique(column, return_inverse=True)
        points, weights, axis_misfit = _fit_axis(counts)
        # Conjugate points may be left out along one axis only.
        points, weights = np.r_[points, points.conj()], np.r_[weights, weights.conj()] / 2
        grid = np.c_[np.tile(grid, (len(points), 1)), np.repeat(points, len(grid))]
        other_weights = (weights[:, None, places] * other_weights).reshape(-1, len(outcomes))
        misfit += axis_misfit
    padded = np.pad(grid, ((0, LANES - len(grid) % LANES), (0, 0)))
    return Inversion(
        outcomes.astype(np.float64, order="C"),
        _split(padded.reshape(-1, LANES, grid.shape[1]).transpose(0, 2, 1)),
        _split(first_weights),
        first_counts,
        _split(other_weights),
        misfit,
        np.abs(first_weights).sum(0)[first_counts] * np.abs(other_weights).sum(0),
    )


def _split(numbers: Complexes) -> Floats:
    return np.ascontiguousarray(np.stack([numbers.real, numbers.imag], axis=-2))


def _point_count(top: int) -> int:
    return math.ceil(4.1 * math.sqrt(top + 2))


def _fit_axis(counts: Ints) -> tuple[Complexes, Complexes, float]:
    """Points in the upper half plane, (point, count) weights, and the largest error of the fit."""
    points, means, left, right = _basis(_point_count(int(counts[-1])))
    parts, misfit = [], 0.0
    for start in range(0, len(counts), _CHUNK):
        targets = _poisson(counts[start : start + _CHUNK], means)
        projection = left.T @ targets
        misfit = max(misfit, float(np.abs(left @ projection - targets).max()))
        parts.append(right @ projection)
    real, imaginary = np.split(np.hstack(parts), 2)
    return points, real + 1j * imaginary, misfit


@lru_cache(maxsize=32)
def _basis(size: int) -> tuple[Complexes, Floats, Floats, Floats]:
    """Points, means to fit at, and the two factors of the pseudo-inverse."""
    reach = (size / 4.1) ** 2
    # High frequencies die out at small means, so they can be further apart.
    even = np.tan((np.arange(size) + 0.5) * np.pi / (2 * size))
    points = np.expm1(-_DAMPING / reach + 2j * np.arctan(even / math.sqrt(1 + reach / 5)))
    roots = np.arange(0, math.sqrt(reach + 36 / -points.real.max()), _MEANS_SPACING)
    means = np.r_[np.linspace(0, 4, 60), roots[roots > 4]] ** 2
    waves = np.exp(means[:, None] * points)
    left, sizes, right = np.linalg.svd(np.c_[waves.real, -waves.imag], full_matrices=False)
    kept = sizes > 1e-15 * sizes[0]
    return points, means, left[:, kept], right[kept].T / sizes[kept]


def _poisson(counts: Ints, means: Floats) -> Floats:
    """(mean, count), written around the mode so that large counts lose no digits."""
    positive = np.maximum(counts, 1)
    at_mode = np.array([n * math.log(max(n, 1)) - n - math.lgamma(n + 1) for n in counts.tolist()])
    excess = means[:, None] - counts
    with np.errstate(divide="ignore"):
        logs: Floats = at_mode + counts * np.log1p(excess / positive) - excess
    return np.exp(logs)
