"""The coordinates in which samplers move, and the joint prior in them.

A positive parameter moves on a log scale, where the ridges of reaction networks (a fixed ratio or
product of rates) are straight. Bounds stay as walls: bending them away would bend the ridges.
"""

from collections.abc import Sequence

import numpy as np

from crnlang.arrays import Floats
from crnlang.model.network import Model
from crnlang.model.priors import Prior, build_prior


class Coordinates:
    def __init__(self, priors: Sequence[Prior]) -> None:
        self._priors = priors
        self._low, self._high = np.array([prior.support for prior in priors], dtype=float).T
        probes = np.array([prior.quantile(np.array([0.25, 0.75, 1 - 1e-4])) for prior in priors]).T
        # A density with a pole at its upper bound, as beta(a, b < 1) has, needs that wall removed.
        self._logit = (self._low == 0) & (probes[2] > self._high * (1 - 1e-5))
        self._log = (self._low >= 0) & ~self._logit
        quartiles = self.from_values(probes[:2])
        self.spread: Floats = np.nan_to_num(quartiles[1] - quartiles[0], posinf=1e3)

    @staticmethod
    def of(model: Model) -> "Coordinates":
        return Coordinates([build_prior(p.prior) for p in model.fitted if p.prior])

    def __len__(self) -> int:
        return len(self._priors)

    def from_values(self, values: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            points = np.where(self._log | self._logit, np.log(values), values)
            points[:, self._logit] -= np.log(self._high[self._logit] - values[:, self._logit])
        return points

    def to_values(self, points: Floats) -> Floats:
        with np.errstate(over="ignore"):
            values = np.where(self._log, np.exp(points), points)
            if self._logit.any():
                odds_against = np.exp(-points[:, self._logit])
                values[:, self._logit] = self._high[self._logit] / (1 + odds_against)
        return values

    def log_stretch(self, points: Floats) -> Floats:
        """The log of the volume of values for each unit volume of coordinates."""
        stretch = points @ self._log.astype(float)
        if self._logit.any():
            odds = points[:, self._logit]
            slopes = -np.logaddexp(0, odds) - np.logaddexp(0, -odds)
            stretch += (slopes + np.log(self._high[self._logit])).sum(axis=1)
        return np.asarray(stretch)

    # With these two, the prior is itself a `Proposal`.
    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        uniform = rng.random((len(self), count))
        columns = [prior.quantile(own) for prior, own in zip(self._priors, uniform, strict=True)]
        return self.from_values(np.column_stack(columns))

    def log_density(self, points: Floats) -> Floats:
        values = self.to_values(points)
        inside = ((values > self._low) & (values < self._high)).all(axis=1)
        columns = zip(self._priors, values[inside].T, strict=True)
        result = np.full(len(points), -np.inf)
        result[inside] = sum(prior.log_density(column) for prior, column in columns)
        result[inside] += self.log_stretch(points[inside])
        return result
