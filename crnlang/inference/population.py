"""One generation's particles, with importance weights at any level."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from crnlang.arrays import Floats
from crnlang.inference.proposals import Proposal
from crnlang.streams import Stream

_LOWEST_LEVEL = 1e-9
_LEVEL_PRECISION = 1.02


class Target(Protocol):
    """The data's part of a posterior, sharpened as a level falls: a tolerance or a temperature."""

    def score(self, particles: Floats, stream: Stream, ceiling: float, workers: int) -> Floats:
        """(particle, n): all that the weights need, for levels up to `ceiling`.

        NaN in the first column marks a failure, which is rejected and counted.
        """

    def log_weights(self, scores: Floats, level: float) -> Floats:
        """(particle,). It must not rise as the level falls."""


def normalised(log_weights: Floats) -> Floats:
    """Weights that sum to 1, or all zero where there are none."""
    top = log_weights.max(initial=-np.inf)
    if top == -np.inf:
        return np.zeros(len(log_weights))
    weights = np.exp(log_weights - top)
    return np.asarray(weights / float(weights.sum()))


def clipped(log_weights: Floats, count: int) -> Floats:
    """The weights with the largest `count` made equal (Koblents and Míguez 2015).

    A few huge weights make a population look too small to learn from. Clipping biases it towards
    its proposal, which is harmless where it only shapes the next proposal.
    """
    if not count or np.count_nonzero(log_weights > -np.inf) <= 2 * count:
        return log_weights
    return np.asarray(np.minimum(log_weights, np.partition(log_weights, -count)[-count]))


def effective_size(log_weights: Floats) -> float:
    weights = normalised(log_weights)
    squares = float(weights @ weights)
    return 1 / squares if squares else 0.0


@dataclass
class Population:
    """Draws from several proposals, weighed as draws from their mixture (Cornuet et al. 2012).

    A particle that an early proposal made look important is thus discounted once a later one
    covers its region.
    """

    target: Target
    points: Floats  # In sampling coordinates.
    scores: Floats = field(default_factory=lambda: np.empty((0, 0)))
    drawn: int = 0  # Including those that were rejected and dropped.
    _log_priors: Floats = field(default_factory=lambda: np.empty(0))
    _proposals: list[Proposal] = field(default_factory=list)
    _counts: list[int] = field(default_factory=list)
    _log_densities: Floats = field(default_factory=lambda: np.empty((0, 0)))  # (proposal, particle)
    _log_ratios: Floats = field(default_factory=lambda: np.empty(0))

    def add(
        self, proposal: Proposal, drawn: int, points: Floats, log_priors: Floats, scores: Floats
    ) -> None:
        """Take in the survivors of `drawn` draws from `proposal`."""
        if not self._proposals or proposal is not self._proposals[-1]:
            self._proposals.append(proposal)
            self._counts.append(0)
            earlier = proposal.log_density(self.points) if len(self.points) else np.empty(0)
            self._log_densities = np.vstack([self._log_densities, earlier])
        self._counts[-1] += drawn
        self.drawn += drawn
        densities = np.array([each.log_density(points) for each in self._proposals])
        self._log_densities = np.hstack([self._log_densities, densities])
        self.scores = np.concatenate([self.scores, scores]) if len(self.points) else scores
        self.points = np.concatenate([self.points, points])
        self._log_priors = np.concatenate([self._log_priors, log_priors])
        masses = self._log_densities + np.log(self._counts)[:, None]
        self._log_ratios = self._log_priors - np.logaddexp.reduce(masses, axis=0)

    def drop_above(self, level: float) -> None:
        kept = self.log_weights(level) > -np.inf
        if not kept.all():
            self.points, self.scores = self.points[kept], self.scores[kept]
            self._log_priors, self._log_ratios = self._log_priors[kept], self._log_ratios[kept]
            self._log_densities = self._log_densities[:, kept]

    def log_weights(self, level: float) -> Floats:
        """Their sum estimates the prior mean of the target's weight: the evidence, at best."""
        if not len(self.points):
            return np.empty(0)
        return self._log_ratios + self.target.log_weights(self.scores, level)

    def ess(self, level: float, clip: int = 0) -> float:
        return effective_size(clipped(self.log_weights(level), clip))

    def level_for(self, ess: float, low: float, high: float, clip: int) -> float:
        """About the lowest level from `low` to `high` that keeps this ESS; else `high`."""
        if low >= high or self.ess(low, clip) >= ess:
            return low
        low = max(low, _LOWEST_LEVEL)
        while high > low * _LEVEL_PRECISION:
            # Most steps are short, so the search starts near the top.
            middle = max(float(np.sqrt(low * high)), high / 16 if high < 1e6 else 0.0)
            low, high = (low, middle) if self.ess(middle, clip) >= ess else (middle, high)
        return high
