"""Straighten curved ridges, which a mixture can follow only with a component for every bend.

A coordinate that is nearly a quadratic function of others is replaced by what is left of it. That
shear keeps volumes, so a density carries over unchanged.
"""

from dataclasses import dataclass

import numpy as np

from crnlang.arrays import Floats, Ints

_LEAST_GAIN = 1.3  # In the variance left over, against a straight fit.
_POINTS_FOR_EACH_TERM = 4


@dataclass(frozen=True)
class Bends:
    centre: Floats
    scale: Floats
    # Each is (coordinate, pairs of others, coefficients); none reads a coordinate bent before it.
    shears: tuple[tuple[int, Ints, Floats], ...]

    def straighten(self, points: Floats) -> Floats:
        return self._apply(points, self.shears, -1.0)

    def bend(self, points: Floats) -> Floats:
        return self._apply(points, self.shears[::-1], 1.0)

    def _apply(
        self, points: Floats, shears: tuple[tuple[int, Ints, Floats], ...], sign: float
    ) -> Floats:
        standard = _with_ones((points - self.centre) / self.scale)
        for axis, pairs, coefficients in shears:
            standard[:, axis] += sign * (_products(standard, pairs) @ coefficients)
        return standard[:, :-1] * self.scale + self.centre


def find_bends(points: Floats, weights: Floats) -> Bends:
    """Greedily, the coordinates that the remaining ones predict much better with a curve."""
    size, ess = points.shape[1], 1 / float(weights @ weights)
    centre = weights @ points
    scale = np.sqrt(weights @ (points - centre) ** 2) + 1e-300
    pairs = np.column_stack(np.triu_indices(size + 1))  # Index `size` is the constant 1.
    if ess < _POINTS_FOR_EACH_TERM * len(pairs):
        pairs = pairs[(pairs[:, 0] == pairs[:, 1]) | (pairs[:, 1] == size)]
    terms = _products(_with_ones((points - centre) / scale), pairs)
    gram = (terms.T * weights) @ terms + 1e-10 * np.eye(len(pairs))
    straight = pairs[:, 1] == size

    def regress(axis: int, used: Ints) -> tuple[float, Floats]:
        """The variance left, as cross-validation would find it, and the coefficients."""
        own = np.flatnonzero(straight)[axis]
        coefficients = np.linalg.solve(gram[np.ix_(used, used)], gram[used, own])
        left = max(gram[own, own] - gram[own, used] @ coefficients, 1e-12)
        return left / max(1 - len(used) / ess, 1e-3) ** 2, coefficients

    shears: list[tuple[int, Ints, Floats]] = []
    free = list(range(size))
    while len(free) > 1:
        candidates = []
        for axis in free:
            allowed = np.isin(pairs, [*set(free) - {axis}, size]).all(axis=1)
            curved, coefficients = regress(axis, np.flatnonzero(allowed))
            gain = regress(axis, np.flatnonzero(allowed & straight))[0] / curved
            candidates.append((gain, (axis, pairs[allowed], coefficients)))
        gain, shear = max(candidates, key=lambda candidate: candidate[0])
        if gain < _LEAST_GAIN:
            break
        shears.append(shear)
        free.remove(shear[0])
    return Bends(centre, scale, tuple(shears))


def _with_ones(points: Floats) -> Floats:
    return np.column_stack([points, np.ones(len(points))])


def _products(columns: Floats, pairs: Ints) -> Floats:
    return columns[:, pairs[:, 0]] * columns[:, pairs[:, 1]]
