"""Priors for a term that may be absent: the published `lasso`, and the spike and slab `sparse`."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crnlang.arrays import Floats
from crnlang.model.priors import require

SIZE_RANGE = 200  # The larger bound's size over the least size that counts as a link.


@dataclass(frozen=True)
class LinkPrior(ABC):
    """Bounds that hold zero."""

    low: float
    high: float

    def __post_init__(self) -> None:
        require(math.isfinite(self.high - self.low), "needs finite bounds")
        require(self.low < self.high, "needs its low bound below its high bound")
        require(self.low <= 0 <= self.high, "marks a term that may be 0, so its bounds must hold 0")

    @property
    def support(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def threshold(self) -> float:
        """The least size that counts as a link."""
        return max(-self.low, self.high) / SIZE_RANGE

    @property
    def spike_edge(self) -> float:
        """Smaller sizes belong to the spike at zero, and the others to the slab."""
        return self.threshold

    @abstractmethod
    def log_density(self, values: Floats) -> Floats: ...

    @abstractmethod
    def quantile(self, probabilities: Floats) -> Floats: ...

    @abstractmethod
    def mass_within(self, sizes: Floats) -> Floats:
        """The probability of a size above 0 and up to `sizes`, on a side that reaches that far."""


@dataclass(frozen=True)
class Sparse(LinkPrior):
    """Exactly zero, or else log-uniform in size from `smallest`, with either sign that fits."""

    present: float = 0.25
    smallest: float | None = None  # Once built, never None; `threshold` is the same number.

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 < self.present < 1, "needs `present` strictly between 0 and 1")
        require(self.threshold > 0, "needs `smallest` above zero")
        require(self.threshold < max(-self.low, self.high), "needs `smallest` inside its bounds")
        object.__setattr__(self, "smallest", self.threshold)

    @property
    def threshold(self) -> float:
        return super().threshold if self.smallest is None else self.smallest

    @property
    def log_widths(self) -> tuple[float, float]:
        """The slab's length on the log scale, below zero and above it."""
        below, above = (math.log(max(size / self.threshold, 1)) for size in (-self.low, self.high))
        return below, above

    def mass_within(self, sizes: Floats) -> Floats:
        return self.present * np.log(np.maximum(sizes / self.threshold, 1)) / sum(self.log_widths)

    def log_density(self, values: Floats) -> Floats:
        """At zero, the log of the point mass."""
        sizes = np.abs(values)
        slab = np.log(self.present / sum(self.log_widths) / np.maximum(sizes, self.threshold))
        spike = np.where(sizes == 0, math.log1p(-self.present), -np.inf)
        return np.where(sizes >= self.threshold, slab, spike)

    def quantile(self, probabilities: Floats) -> Floats:
        below, above = self.log_widths
        density = self.present / (below + above)
        down = below - probabilities / density
        up = above - (1 - probabilities) / density
        sizes = self.threshold * np.exp(np.maximum(down, up))
        return np.where(down > 0, -sizes, np.where(up > 0, sizes, 0.0))


@dataclass(frozen=True)
class Lasso(LinkPrior):
    """Laplace with a rate that is flat up to `max_rate`, and integrated out; cut at the bounds.

    With `u = max_rate |x|`, the density is proportional to `(1 - (1 + u) exp(-u)) / x^2`.
    """

    max_rate: float = 1e5

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 < self.max_rate < math.inf, "needs `max_rate` above zero")

    @property
    def spike_edge(self) -> float:
        return min(self.threshold, 100 / self.max_rate)  # The second holds 99% of the mass.

    def mass_within(self, sizes: Floats) -> Floats:
        return _lasso_mass(self.max_rate * sizes) / self._total

    def log_density(self, values: Floats) -> Floats:
        return np.log(_lasso_density(self.max_rate * np.abs(values)) * self.max_rate / self._total)

    def quantile(self, probabilities: Floats) -> Floats:
        masses = (probabilities - self.mass_within(np.array(-self.low))) * self._total
        wanted = np.minimum(np.abs(masses), 1 - 1e-16)
        # The mass is concave, so Newton's method climbs to the root from this lower bound.
        scaled = np.maximum(2 * wanted, 1 / (1 - wanted) - 1)
        for _ in range(6):
            slope = _lasso_density(scaled)
            scaled = scaled + np.where(scaled < 40, (wanted - _lasso_mass(scaled)) / slope, 0)
            scaled = np.where(scaled < 40, scaled, 1 / (1 - wanted))
        values: Floats = np.clip(np.sign(masses) * scaled / self.max_rate, self.low, self.high)
        return values

    @cached_property
    def _total(self) -> float:
        return float(_lasso_mass(self.max_rate * np.array([-self.low, self.high])).sum())


_SERIES_BELOW = 1e-4  # Where the closed forms start to cancel.


def _lasso_density(scaled: Floats) -> Floats:
    safe = np.maximum(scaled, _SERIES_BELOW)
    closed = (-np.expm1(-safe) - safe * np.exp(-safe)) / safe**2
    return np.where(scaled < _SERIES_BELOW, 1 / 2 - scaled / 3, closed)


def _lasso_mass(scaled: Floats) -> Floats:
    safe = np.maximum(scaled, _SERIES_BELOW)
    return np.where(scaled < _SERIES_BELOW, scaled / 2 - scaled**2 / 6, 1 + np.expm1(-safe) / safe)
