"""Halve a time mesh until the probabilities settle, and extrapolate to no mesh at all."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from crnlang.arrays import Bools, Floats, Ints

MAX_HALVINGS = 11
_DEEP = 4.0  # Below a probability of exp(-4), the error is relative to its logarithm.


class Convergence(NamedTuple):
    """As shares of the change that the last halving made."""

    correction: float  # What further halvings would add: 1 / (2^order - 1).
    doubt: float  # The most that may be wrong after adding it.


# Where stiffness sets in, the error constant shifts, and extrapolation gains only a factor of 4.
SECOND_ORDER = Convergence(1 / 3, 1 / 12)
# A fast species lags half a step behind a rate that is held constant over the step.
MIDPOINT = Convergence(1 / 3, 1 / 2)
HIGH_ORDER = Convergence(0.0, 1 / 16)


class Attempt(NamedTuple):
    logs: Floats  # (row, outcome): log probabilities.
    final: Bools  # (row,): a finer mesh would change nothing.


def refine(
    solve: Callable[[int, Ints, Bools], Attempt],
    first_level: Ints,
    sizes: Ints,
    error: float,
    convergence: Convergence,
) -> Floats:
    """(particle, outcome) probabilities. `sizes` counts the outcomes of each query.

    `solve` takes the number of halvings, some rows, and which queries each of them still needs.
    """
    shape = (len(first_level), int(sizes.sum()))
    starts = np.cumsum(sizes) - sizes
    previous, best = np.full(shape, np.nan), np.full(shape, np.nan)
    unsettled = np.ones((shape[0], len(sizes)), dtype=np.bool_)
    for level in range(int(first_level.max()) + MAX_HALVINGS + 1):
        age = level - first_level
        rows = np.flatnonzero(unsettled.any(1) & (age >= 0) & (age <= MAX_HALVINGS))
        if not rows.size:
            continue
        logs, final = solve(level, rows, unsettled[rows])
        with np.errstate(invalid="ignore"):
            change = logs - previous[rows]
            change[~np.isfinite(change)] = 0
            # Richardson's extrapolation, in logarithms so that it stays positive.
            estimate = logs + convergence.correction * change
            doubt = convergence.doubt * np.abs(change)
            if convergence.correction and age[rows].max() > 1:
                twice = np.where(age[rows, None] > 1, np.abs(estimate - best[rows]) / 2, np.inf)
                doubt = np.fmin(doubt, twice)
            rough = doubt > error * np.maximum(1, logs / -_DEEP)
        asked = np.repeat(unsettled[rows], sizes, axis=1)
        previous[rows], best[rows] = logs, np.where(asked, estimate, best[rows])
        still = np.logical_or.reduceat(rough, starts, axis=1) | (age[rows, None] == 0)
        unsettled[rows] &= still & ~final[:, None]
    return np.exp(np.minimum(best, 0))
