"""What a distance is to ABC and to SFABC: the protocols that `--distance` plugs into."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.cme.protocols import Query
from crnlang.backends.cme.statistics import Norm, Statistics
from crnlang.backends.threads import slices
from crnlang.inference.conditions import Conditions

Features = Callable[[Floats], Floats]  # (cell, observable) to (cell, feature)


class Distance(Protocol):
    """Registered in `crnlang.distances`, and built with no arguments.

    Two samples are compared by the `norm` of the difference of their mean features. Each time
    point is compared on its own, and the largest distance counts.
    """

    @property
    def norm(self) -> Norm: ...

    def features(self, seen: Floats, counts: Floats) -> Features:
        """Features scaled for this data: its distinct rows, and how often each occurs."""


@dataclass(frozen=True)
class Resampling:
    """One block's statistics under a Dirichlet resampling of the data: `draw @ features`."""

    concentrations: Floats
    features: Floats
    jitter: Floats | None = None  # (n, statistic): normal noise, where the data has no spread.

    @property
    def mean(self) -> Floats:
        return np.asarray(self.concentrations / self.concentrations.sum() @ self.features)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        result = np.empty((count, self.features.shape[1]))
        for batch in slices(count, max(1, 2**20 // len(self.features))):
            result[batch] = rng.dirichlet(self.concentrations, len(result[batch])) @ self.features
        if self.jitter is not None:
            result += rng.standard_normal((count, len(self.jitter))) @ self.jitter
        return result


@dataclass(frozen=True)
class Comparison:
    """How SFABC compares a model's law with the data."""

    queries: list[Query]
    statistics: Statistics
    resamplings: list[Resampling]  # One for each block.
    volume_weights: bool = False
    local: bool = False  # Whether the statistics were learnt near the pilot, and suit only there.

    @staticmethod
    def by_query(
        queries: list[Query], features: Sequence[Floats], norm: Norm, published: bool
    ) -> "Comparison":
        """A block for each query, given features for its outcomes and, last, for all others.

        The published method adds one to every count, which its volume weights then account for.
        """
        from scipy.linalg import block_diag

        resamplings = []
        for query, own in zip(queries, features, strict=True):
            concentrations = np.append(query.tally, 0.0) + published
            resamplings.append(
                Resampling(concentrations[concentrations > 0], own[concentrations > 0])
            )
        blocks = np.cumsum([0, *(own.shape[1] for own in features)])
        return Comparison(
            queries, Statistics(block_diag(*features), blocks, norm), resamplings, published
        )


class Pilot(Protocol):
    def laws(self, queries: list[Query]) -> tuple[Floats, Floats]:
        """(particle, outcome) for particles near each model's posterior, and their weights."""


@runtime_checkable
class LawDistance(Protocol):
    """A distance with a form of its own for SFABC. Any other is applied to the histogram."""

    def compare_laws(self, conditions: Conditions, pilot: Pilot) -> Comparison: ...


def compare_laws(
    distance: Distance | LawDistance, conditions: Conditions, pilot: Pilot
) -> Comparison:
    if isinstance(distance, LawDistance):
        return distance.compare_laws(conditions, pilot)
    features = []
    for seen, boxed in zip(conditions.binned.queries, conditions.boxed, strict=True):
        outcomes = np.vstack([boxed.outcomes, boxed.outcomes[-1] + 1])
        own = distance.features(seen.outcomes, seen.tally)(outcomes)
        features.append(with_total(own, seen.tally.sum()))
    return Comparison.by_query(conditions.boxed, features, distance.norm, published=False)


def with_total(features: Floats, cells: float) -> Floats:
    """Add the number of cells that the law accounts for, so that the zero vector is no solution."""
    return np.column_stack([features, np.full(len(features), cells)])
