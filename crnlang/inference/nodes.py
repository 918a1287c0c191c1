"""Stand a few values in for a column that differs in every cell, such as a capture or an age."""

from dataclasses import dataclass

import numpy as np

from crnlang.arrays import Floats, Ints

_MOST_EXACT = 24  # So few distinct values are simply used as they are.
_ORDER = 4  # Cubic interpolation.


@dataclass(frozen=True)
class Nodes:
    """A smooth function of the column is `sum(weights * f(values[neighbours]))` in each row."""

    values: Floats
    nearest: Ints  # (row,)
    neighbours: Ints  # (n, row)
    weights: Floats  # (n, row); some are negative.


def exact_nodes(column: Floats) -> Nodes:
    values, places = np.unique(column, return_inverse=True)
    return Nodes(values, places, places[None], np.ones((1, len(column))))


def choose_nodes(column: Floats, breaks: Floats, density: int) -> Nodes:
    """Nodes for a function that is smooth between `breaks`: about `density` over the column."""
    if len(np.unique(column[:1000])) <= _MOST_EXACT and len(np.unique(column)) <= _MOST_EXACT:
        return exact_nodes(column)
    # Zero stands alone, since a log probability may be infinite there.
    pieces = np.searchsorted(np.union1d(breaks, [0.0, 5e-324]), column, side="right")
    values: list[float] = []
    nearest = np.empty(len(column), dtype=np.int64)
    neighbours = np.empty((_ORDER, len(column)), dtype=np.int64)
    weights = np.zeros((_ORDER, len(column)))
    for piece in np.flatnonzero(np.bincount(pieces)):
        rows = np.flatnonzero(pieces == piece)
        own = _smooth_nodes(column[rows], density * np.ptp(column[rows]) / np.ptp(column))
        nearest[rows], neighbours[:, rows] = own.nearest + len(values), own.neighbours + len(values)
        weights[: len(own.weights), rows] = own.weights
        values.extend(own.values)
    return Nodes(np.array(values), nearest, neighbours, weights)


def _smooth_nodes(column: Floats, linear_steps: float) -> Nodes:
    """Nodes spaced evenly on a scale that is logarithmic near zero, where log probabilities are."""
    low, high = column.min(), column.max()
    if low == high:
        return exact_nodes(column)

    def scale(x: Floats) -> Floats:
        return max(linear_steps, 1) * (x - low) / (high - low) + (
            2 * np.log(x / low) if low > 0 else 0
        )

    length = float(scale(np.array(high)))
    count = max(_ORDER, int(length) + 2)
    if len(np.unique(column[:1000])) <= count and len(np.unique(column)) <= count:
        return exact_nodes(column)
    fine = np.geomspace(low, high, 4000) if low > 0 else np.linspace(low, high, 2)
    values = np.interp(np.linspace(0, length, count), scale(fine), fine)
    position = scale(column) * ((count - 1) / length)
    first = (position.astype(np.int64) - 1).clip(0, count - _ORDER)
    a, b, c, d = position - first - np.arange(_ORDER)[:, None]
    weights = np.array([-b * c * d / 6, a * c * d / 2, -a * b * d / 2, a * b * c / 6])
    return Nodes(
        values, np.rint(position).astype(np.int64), first + np.arange(_ORDER)[:, None], weights
    )
