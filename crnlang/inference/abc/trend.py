"""Pay for ABC's kernel with the simulations' own noise.

A kernel adds its variance to that of the summaries, so it must be narrow, and then few simulations
land within it. Drawing each simulation towards a fitted trend takes variance out beforehand. A wide
kernel puts back just as much, and the posterior is no wider for it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.inference.coordinates import Coordinates
from crnlang.inference.distances import exponents, monomials

# Variances, where a summary's own noise is 1.
_LEAST_KEPT = 0.15
_MOST_ADDED = 0.27  # Where part of what is taken out is the trend's error, and not noise.
_LEAST_ROWS = 80  # Sums over fewer are not normal, and their spread depends on the parameters.
_MOST_LEVERAGE = 0.5
_MOST_DEGREE = 5
_POINTS_PER_TERM = 10


@dataclass(frozen=True)
class Polynomials:
    """The monomials of standardised coordinates, the constant first."""

    centre: Floats
    spread: Floats
    powers: Ints

    @staticmethod
    def around(points: Floats, degree: int) -> "Polynomials":
        powers = np.pad(exponents(points.shape[1], degree), ((1, 0), (0, 0)))
        return Polynomials(points.mean(axis=0), points.std(axis=0) + 1e-300, powers)

    def __call__(self, points: Floats) -> Floats:
        return monomials((points - self.centre) / self.spread, self.powers)


@dataclass(frozen=True)
class Trend:
    """One model's mean offsets from the data, and the scatter of simulations around them."""

    space: Coordinates
    terms: Polynomials
    coefficients: Floats  # (term, direction)
    doubt: Floats  # (term, term): the coefficients' covariance, for a noise of 1.
    variances: Floats  # Along each of `axes`.
    axes: Floats
    misfit: float  # The nearest that the mean comes to the data.

    @staticmethod
    def fit(space: Coordinates, particles: Floats, offsets: Floats) -> "Trend":
        """From (replicate, particle, direction), of the degree that best predicts one left out."""
        sound = np.isfinite(offsets).all(axis=2)
        points, offsets = space.from_values(particles)[np.nonzero(sound)[1]], offsets[sound]
        trends: list[Trend] = []
        for degree in range(1, _MOST_DEGREE + 1):
            if trends and _POINTS_PER_TERM * math.comb(len(space) + degree, degree) > len(points):
                break
            terms = Polynomials.around(points, degree)
            design = terms(points)
            inverse = np.linalg.pinv(design)
            leverage = np.minimum(np.einsum("pt,tp->p", design, inverse), 0.99)
            expected = design @ (inverse @ offsets)
            misses = (offsets - expected) / (1 - leverage[:, None])
            variances, axes = np.linalg.eigh(misses.T @ misses / len(points))
            misfit = float(np.linalg.norm(expected, axis=1).min())
            fitted = inverse @ offsets, inverse @ inverse.T
            trends.append(Trend(space, terms, *fitted, variances + 1e-12, axes, misfit))
        return min(trends, key=lambda trend: float(trend.variances.sum()))

    def squares(self, particles: Floats, offsets: Floats, traded: float) -> Floats:
        """The squared lengths of `offsets`, once their scatter has `traded` less variance."""
        terms = self.terms(self.space.from_values(particles))
        expected = terms @ self.coefficients
        kept = np.sqrt(np.maximum(1 - traded / self.variances, 0))
        calmed = expected + (offsets - expected) @ (self.axes * kept) @ self.axes.T
        # A polynomial goes astray away from its points, so there a simulation stands as it is.
        # Its wider scatter must not be what brings it near data that the model fits badly.
        known = ((terms @ self.doubt) * terms).sum(axis=1) < _MOST_LEVERAGE
        plain = (offsets**2).sum(axis=1) + traded / (1 + traded) * self.misfit**2
        return np.asarray(np.where(known, (calmed**2).sum(axis=1), plain))


def tradable_variance(trends: Sequence[Trend], rows: int) -> float:
    """What all models can give up. They must share a kernel, for their weights to compare."""
    if not trends or rows < _LEAST_ROWS:
        return 0.0
    # Far from the data, the scatter that is kept would decide the weights by luck.
    kept = 1 / max(1 / _LEAST_KEPT, min(trend.misfit for trend in trends) ** 2)
    error_share = 1 - 1 / max(float(trend.variances.max()) for trend in trends)
    return _MOST_ADDED / max(error_share, _MOST_ADDED / (1 - kept))
