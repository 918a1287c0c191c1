"""The numbers of summary.csv, and the way that numbers and names are put into words."""

import math
from collections.abc import Sequence

import numpy as np

from crnlang.arrays import Floats

STATISTICS = ("mean", "sd", "q2.5", "q50", "q97.5", "ess")
MEAN, SD, LOW, MEDIAN, HIGH, ESS = range(len(STATISTICS))
_LEVELS = np.array([0.025, 0.5, 0.975])
_NAMES_LISTED = 6


def summarise(draws: Floats, ess: Floats) -> Floats:
    """(name, statistic) of equally weighted draws. A column that holds NaN gives NaN."""
    if not len(draws):
        return np.empty((0, len(STATISTICS)))
    ordered = np.array(draws.T, dtype=np.float64, order="C")
    ordered.sort()
    with np.errstate(all="ignore"):
        mean = ordered.mean(axis=1)
        sd = np.sqrt(((ordered - mean[:, None]) ** 2).sum(axis=1) / (len(draws) - 1))
        quantiles = _sorted_quantiles(ordered)
    quantiles[np.isnan(ordered[:, -1])] = np.nan
    return np.column_stack([mean, sd, quantiles, ess])


def _sorted_quantiles(ordered: Floats) -> Floats:
    """As `np.quantile`, at a tenth of its overhead, which thousands of genes would feel."""
    place = _LEVELS * (ordered.shape[1] - 1)
    below, above = ordered[:, np.floor(place).astype(int)], ordered[:, np.ceil(place).astype(int)]
    return np.where(below == above, below, below + (above - below) * (place % 1))


def number(value: float, digits: int = 3) -> str:
    """A few significant digits, with an exponent only for the very large and the very small."""
    if value == 0 or not math.isfinite(value):
        return f"{value + 0:g}"
    scientific = f"{value:.{digits - 1}e}"
    power = int(scientific.partition("e")[2])
    return f"{value:.{max(0, digits - 1 - power)}f}" if -4 < power < 6 else scientific


def digits_for(statistics: Floats) -> int:
    """Enough significant digits to tell the ends of a row's interval apart."""
    mean, sd = abs(statistics[MEAN]), statistics[SD]
    if not (0 < sd < mean < math.inf):
        return 3
    return int(np.clip(math.floor(math.log10(mean / sd)) + 2, 3, 10))


def listed(names: Sequence[str]) -> str:
    """`a`, `a and b`, `a, b and c`; a long list is cut short."""
    if len(names) > _NAMES_LISTED:
        names = [*names[: _NAMES_LISTED - 1], f"{len(names) - _NAMES_LISTED + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
