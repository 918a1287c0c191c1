"""Stand a few values in for a column that differs in every cell, such as a capture or an age."""

from dataclasses import dataclass

import numpy as np

from crnlang.arrays import Floats, Ints

_MOST_EXACT = 24  # So few distinct values are simply used as they are.
_LOG_DENSITY = 2.5  # Nodes for each factor of e.
_ORDER = 4  # Cubic interpolation.
_LAGRANGE = np.linalg.inv(np.vander(np.arange(_ORDER))).T  # From powers to the weights of nodes.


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


def choose_nodes(column: Floats, breaks: Floats, density: int, singular: bool = True) -> Nodes:
    """Nodes for a function that is smooth between `breaks`: about `density` over the column.

    If `singular`, it may be infinite at zero and at each break, as the log probability of a count
    is where production starts; those values then stand alone, and nodes crowd in after them.
    """
    if _at_most(_MOST_EXACT, column):
        return exact_nodes(column)
    breaks = np.union1d(breaks, [-np.inf, 0.0])
    starts = np.union1d(breaks, np.nextafter(breaks[1:], np.inf)) if singular else breaks
    pieces = np.searchsorted(starts, column, side="right") - 1

    def nodes_of(piece: int, own: Floats) -> Nodes:
        origin = np.nextafter(starts[piece], -np.inf) if singular and piece else None
        return _smooth_nodes(own, max(density * np.ptp(own) / np.ptp(column), 1), origin)

    if pieces.min() == pieces.max():
        return nodes_of(int(pieces[0]), column)
    values: list[float] = []
    nearest = np.empty(len(column), dtype=np.int64)
    neighbours = np.empty((_ORDER, len(column)), dtype=np.int64)
    weights = np.zeros((_ORDER, len(column)))
    for piece in np.flatnonzero(np.bincount(pieces)).tolist():
        rows = np.flatnonzero(pieces == piece)
        own = nodes_of(piece, column[rows])
        nearest[rows], neighbours[:, rows] = own.nearest + len(values), own.neighbours + len(values)
        weights[: len(own.weights), rows] = own.weights
        values.extend(own.values)
    return Nodes(np.array(values), nearest, neighbours, weights)


def _at_most(count: int, column: Floats) -> bool:
    """Whether the column has so few distinct values. Its head usually settles that."""
    return len(np.unique(column[:1000])) <= count and len(np.unique(column)) <= count


def _smooth_nodes(column: Floats, linear_steps: float, origin: float | None) -> Nodes:
    """Nodes spaced evenly on a scale that turns logarithmic near the origin."""
    low, high = column.min(), column.max()
    if low == high:
        return exact_nodes(column)

    def scale(x: Floats) -> Floats:
        near = 0.0 if origin is None else _LOG_DENSITY * np.log((x - origin) / (low - origin))
        return np.asarray(linear_steps * (x - low) / (high - low) + near)

    length = float(scale(np.array(high)))
    count = max(_ORDER, int(length) + 2)
    if _at_most(count, column):
        return exact_nodes(column)
    fine = np.linspace(low, high, 2)
    if origin is not None:
        fine = origin + np.geomspace(low - origin, high - origin, 4000)
    values = np.interp(np.linspace(0, length, count), scale(fine), fine)
    position = scale(column) * ((count - 1) / length)
    first = (position.astype(np.int64) - 1).clip(0, count - _ORDER)
    weights = _LAGRANGE @ np.vander(position - first, _ORDER).T
    return Nodes(
        values, np.rint(position).astype(np.int64), first + np.arange(_ORDER)[:, None], weights
    )
