"""Halve a time mesh until the probabilities settle, and extrapolate to no mesh at all."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from crnlang.arrays import Bools, Floats, Ints
from crnlang.backends.cme.protocols import HOPELESS, Query

MAX_HALVINGS = 11
_DEEP = 4.0  # Below a probability of exp(-4), the error is relative to its logarithm.
_COARSE_SHARE = 0.05  # Of a log-likelihood: the most that the coarsest mesh gets wrong.
_LEAST_LOG = -745.0


class Convergence(NamedTuple):
    """As shares of the change that the last halving made."""

    correction: float  # What further halvings would add: 1 / (2^order - 1).
    doubt: float  # The most that may be wrong after adding it.
    robust: bool  # Whether even the coarsest mesh is roughly right in the far tails.


# Where stiffness sets in, the error constant shifts, and extrapolation gains only a factor of 4.
SECOND_ORDER = Convergence(1 / 3, 1 / 12, robust=True)
# A fast species lags half a step behind a rate that is held constant over the step.
MIDPOINT = Convergence(1 / 3, 1 / 2, robust=False)
HIGH_ORDER = Convergence(0.0, 1 / 16, robust=False)


class Attempt(NamedTuple):
    logs: Floats  # (row, outcome): log probabilities.
    final: Bools  # (row,): a finer mesh would change nothing.


class Goal:
    """What must be accurate: a likelihood, each probability, or only the bulk of each law."""

    def __init__(self, queries: Sequence[Query]) -> None:
        self.sizes: Ints = np.array([len(query.outcomes) for query in queries])
        self.starts: Ints = np.cumsum(self.sizes) - self.sizes
        self.tails = any(query.tails for query in queries)
        counts = [query.counts for query in queries if query.counts is not None]
        self.counts = np.concatenate(counts) if self.tails and len(counts) == len(queries) else None
        self.each_outcome = self.tails and self.counts is None

    def outcome_error(self, error: float) -> float:
        """What one outcome may be off by. In a likelihood, such errors mostly cancel."""
        if self.counts is None:
            return error
        return max(error, min(0.03, error * math.sqrt(np.abs(self.counts).sum()) / 3))

    def scores(self, logs: Floats) -> Floats:
        assert self.counts is not None
        return np.maximum(logs, _LEAST_LOG) @ self.counts

    def hopeless(self, logs: Floats) -> Bools:
        """Whether each row is so far below the best that no finer mesh can save it."""
        if self.counts is None:
            return np.zeros(len(logs), dtype=np.bool_)
        scores = self.scores(logs)
        best = np.nanmax(scores, initial=-np.inf)
        return best - scores > HOPELESS + _COARSE_SHARE * np.abs(scores)

    def rough(self, logs: Floats, doubt: Floats, error: float) -> Bools:
        """(row, query), given the likely error of each log probability, with its sign."""

        def by_query(terms: Floats | Bools) -> Floats:
            return np.add.reduceat(terms, self.starts, axis=1, dtype=np.float64)

        if self.counts is not None:
            scores = self.scores(logs)
            gaps = np.maximum(np.nanmax(scores, initial=-np.inf) - scores - HOPELESS / 4, 0)
            nats = error * np.abs(self.counts).sum() + 0.01 * gaps
            bias, spread = by_query(doubt * self.counts), by_query(doubt**2 * np.abs(self.counts))
            worst: Floats = np.maximum(bias**2, spread) * len(self.sizes) / nats[:, None] ** 2
            return worst > 1
        if self.each_outcome:
            return by_query(np.abs(doubt) > error * np.maximum(1, logs / -_DEEP)) > 0
        return by_query(np.minimum(np.abs(doubt), 1) * np.exp(np.minimum(logs, 0))) > 2 * error


def refine(
    solve: Callable[[int, Ints, Bools], Attempt],
    first_level: Ints,
    goal: Goal,
    error: float,
    convergence: Convergence,
) -> Floats:
    """(particle, outcome) probabilities.

    `solve` takes the number of halvings, some rows, and which queries each of them still needs.
    """
    previous, best = np.full((2, len(first_level), goal.sizes.sum()), np.nan)
    unsettled = np.ones((len(first_level), len(goal.sizes)), dtype=np.bool_)
    # Errors of two orders can cancel between two meshes, in some outcomes, but not among three.
    least = 2 if convergence.correction and goal.each_outcome else 1
    for level in range(int(first_level.max()) + MAX_HALVINGS + 1):
        ages = level - first_level
        rows = np.flatnonzero(unsettled.any(1) & (ages >= 0) & (ages <= MAX_HALVINGS))
        if not rows.size:
            continue
        logs, final = solve(level, rows, unsettled[rows])
        age, doubts = ages[rows, None], np.zeros_like(best)
        estimate, doubts[rows] = _extrapolate(logs, previous[rows], best[rows], age, convergence)
        asked = np.repeat(unsettled[rows], goal.sizes, axis=1)
        previous[rows], best[rows] = logs, np.where(asked, estimate, best[rows])
        if convergence.robust:
            final = final | goal.hopeless(best)[rows]
        unsettled[rows] &= (goal.rough(best, doubts, error)[rows] | (age < least)) & ~final[:, None]
    probabilities: Floats = np.exp(np.minimum(best, 0))
    return probabilities


def _extrapolate(
    fine: Floats, coarse: Floats, last: Floats, age: Ints, convergence: Convergence
) -> tuple[Floats, Floats]:
    """Richardson's estimate, in logarithms so that it stays positive, and its likely error."""
    with np.errstate(invalid="ignore"):
        change = fine - coarse
        change[~np.isfinite(change)] = 0
        # A change by a large factor is not yet the leading term of anything.
        estimate = fine + convergence.correction * np.where(
            np.abs(change) < 1 - fine / 20, change, 0
        )
        doubt = convergence.doubt * change
        if convergence.correction and age.max() > 1:
            # Two estimates show the error itself, also where a sudden switch spoils the order.
            again = estimate - last
            doubt = np.where((age > 1) & np.isfinite(again), again, doubt)
    return estimate, doubt
