"""Rows that were measured under like conditions, for comparing predictions with data."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.observations import Observations

_MOST_LEVELS = 12  # A condition with more distinct values is cut into bins.
_BINS = 6


@dataclass(frozen=True)
class Stratum:
    label: str
    level: float  # The condition's mean in these rows.
    rows: Ints


def varying_conditions(data: Observations) -> Iterator[tuple[str, Floats]]:
    """Time, then the inputs, where they differ between rows."""
    timed = [] if data.times is None else [("time", data.times)]
    for name, column in (*timed, *data.inputs.items()):
        if np.ptp(column) > 0:
            yield name, column


def strata(name: str, column: Floats) -> list[Stratum]:
    levels, codes = np.unique(column, return_inverse=True)
    if len(levels) > _MOST_LEVELS:
        codes = np.searchsorted(np.quantile(column, np.arange(1, _BINS) / _BINS), column)
    return [_stratum(name, column, np.flatnonzero(codes == code)) for code in np.unique(codes)]


def _stratum(name: str, column: Floats, rows: Ints) -> Stratum:
    low, high = column[rows].min(), column[rows].max()
    label = f"{name} {low:g}" if low == high else f"{name} {low:.3g} to {high:.3g}"
    return Stratum(label, float(column[rows].mean()), rows)
