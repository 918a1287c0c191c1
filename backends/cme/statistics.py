"""SFABC's question to a relaxation: how near can linear statistics of the law come to a target?"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from crnlang.arrays import Floats, Ints

Norm = Literal["max", "sum"]


@dataclass(frozen=True)
class Statistics:
    """`probabilities @ features`, scaled to units of the tolerance.

    For each query in turn, `features` has a row for each outcome and then one for all others. A
    distance is the norm within each block of statistics, and then the largest over blocks.
    """

    features: Floats  # (row, statistic)
    blocks: Ints  # Where each block starts, and then the end. No query feeds two blocks.
    norm: Norm

    @property
    def block_count(self) -> int:
        return len(self.blocks) - 1

    def block_distances(self, gaps: Floats) -> Floats:
        """(..., statistic) to (..., block)."""
        combine = np.maximum if self.norm == "max" else np.add
        return combine.reduceat(np.abs(gaps), self.blocks[:-1], axis=-1)


@dataclass(frozen=True)
class Targets:
    """Resampled statistics. Particle i meets `pool[firsts[i] : firsts[i] + count]`."""

    pool: Floats
    firsts: Ints
    count: int


@dataclass(frozen=True)
class Nearest:
    distances: Floats  # (particle, block, target); NaN for invalid rates, or an unsolved problem.
    statistics: Floats  # (particle, statistic), of the solution for the first target, at mass 1.


@dataclass(frozen=True)
class Refinement:
    """How fine a relaxation is."""

    error: float  # The mass that a converged truncation may lose.
    # Rows of constants that fit the data, by which the caps of hidden species are chosen.
    typical: Callable[[], Floats]
    mesh: float | None = None
    rho: tuple[float, ...] = ()


class Relaxation(Protocol):
    """For given rates, a convex set that holds the true law."""

    def nearest(self, constants: Floats, targets: Targets, ceiling: float, workers: int) -> Nearest:
        """The least distances. One above `ceiling` may be replaced by any value above it."""
