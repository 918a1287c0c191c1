"""The distance from a point to the convex hull of a few others: a tiny LP, solved in Numba."""

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.jit import kernel

_FEASIBLE = 1e-9
_LEAST_PIVOT = 1e-11


@kernel
def point_distances(
    points: Floats, pool: Floats, firsts: Ints, blocks: Ints, summed: bool, out: Floats
) -> None:
    """`out[particle, block, n]`: from its point to `pool[:, firsts[particle] + n]`.

    `pool` is (statistic, target) and `out` is zero, so that the loop over targets vectorises.
    """
    for particle in range(len(points)):
        for block in range(len(blocks) - 1):
            own = out[particle, block]
            for statistic in range(blocks[block], blocks[block + 1]):
                value, targets = points[particle, statistic], pool[statistic, firsts[particle] :]
                for n in range(len(own)):
                    gap = abs(targets[n] - value)
                    own[n] = own[n] + gap if summed else (own[n] if own[n] > gap else gap)


@kernel
def hull_distances(
    corners: Floats,
    pool: Floats,
    firsts: Ints,
    summed: bool,
    ceiling: float,
    out: Floats,
    weights: Floats,
) -> None:
    """`out[particle, n]`: from the hull of the origin and its corners to `pool[first + n]`.

    Distances above `ceiling` are cut short. `weights` gets the first target's solution.
    """
    particles, count, size = corners.shape
    slacks = size if summed else 1
    tableau = np.empty((2 * size + 2, count + slacks + 1))
    labels = np.empty(sum(tableau.shape), dtype=np.int64)
    for particle in range(particles):
        own, first = corners[particle], pool[firsts[particle]]
        for n in range(out.shape[1]):
            target = pool[firsts[particle] + n]
            # The triangle inequality spares a far particle all but its first solve.
            least = out[particle, 0] - _distance(first, target, summed)
            if n > 0 and least > ceiling:
                out[particle, n] = least
                continue
            _set_up(own, target, tableau, labels)
            out[particle, n] = _dual_simplex(tableau, labels, ceiling if n else np.inf)
            for row in range(len(tableau) - 1 if n == 0 else 0):
                if labels[row] < count:
                    weights[particle, labels[row]] = tableau[row, -1]


@kernel
def _distance(a: Floats, b: Floats, summed: bool) -> float:
    total = 0.0
    for index in range(len(a)):
        gap = abs(a[index] - b[index])
        total = total + gap if summed else max(total, gap)
    return total


@kernel
def _set_up(corners: Floats, target: Floats, tableau: Floats, labels: Ints) -> None:
    """Minimise the slacks subject to `|weights @ corners - target| <= slack`, `sum(weights) <= 1`.

    A row says that a variable, which must not be negative, is `row[:-1] @ others + row[-1]`; the
    last row is the objective. `labels` names the rows' variables and then the columns'.
    """
    count, size = corners.shape
    rows, columns = tableau.shape
    for row in range(rows):
        labels[row] = columns + row
        for column in range(columns):
            tableau[row, column] = 0.0
    for column in range(columns):
        labels[rows + column] = column
        # Distinct tiny costs on the weights break ties, on which the method could cycle.
        tableau[-1, column] = 1e-10 * (1 + column / columns) if column < count else 1.0
    for statistic in range(size):
        for row, sign in ((statistic, 1.0), (size + statistic, -1.0)):
            for corner in range(count):
                tableau[row, corner] = sign * corners[corner, statistic]
            tableau[row, min(count + statistic, columns - 2)] = 1.0
            tableau[row, -1] = -sign * target[statistic]
    for corner in range(count):
        tableau[-2, corner] = -1.0
    tableau[-2, -1], tableau[-1, -1] = 1.0, 0.0


@kernel
def _dual_simplex(tableau: Floats, labels: Ints, ceiling: float) -> float:
    """The least objective, or NaN. It only rises, so the search can stop at the ceiling."""
    rows, columns = tableau.shape
    for _ in range(20 * (rows + columns)):
        leaving, worst = -1, -_FEASIBLE
        for row in range(rows - 1):
            if tableau[row, -1] < worst:
                leaving, worst = row, tableau[row, -1]
        if leaving < 0 or tableau[-1, -1] > ceiling:
            return float(tableau[-1, -1])
        entering, cheapest = -1, np.inf
        for column in range(columns - 1):
            slope = tableau[leaving, column]
            if slope > _LEAST_PIVOT and tableau[-1, column] < cheapest * slope:
                entering, cheapest = column, tableau[-1, column] / slope
        if entering < 0:
            break
        inverse = 1 / tableau[leaving, entering]
        tableau[leaving, entering] = -1.0
        for column in range(columns):
            tableau[leaving, column] *= -inverse
        for row in range(rows):
            if row != leaving:
                share, tableau[row, entering] = tableau[row, entering], 0.0
                for column in range(columns):
                    tableau[row, column] += share * tableau[leaving, column]
        labels[leaving], labels[rows + entering] = labels[rows + entering], labels[leaving]
    return np.nan
