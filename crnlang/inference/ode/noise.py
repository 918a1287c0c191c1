"""The probability of one observable's data under each noise law.

Replicates are reduced to sufficient statistics, so that the cost follows the conditions.
"""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy import special

from crnlang.arrays import Floats, Ints
from crnlang.backends.cme.densities import binomial


class Noise(Protocol):
    """Built from the values that are present, and the condition of each."""

    conditions: Ints  # Where `log_likelihood` takes its arguments.

    def log_likelihood(self, *arguments: Floats) -> Floats:
        """The terms of the sum, along the last axis; NaN where the arguments are invalid."""

    def residuals(self, *arguments: Floats) -> Floats:
        """One for each value, from arguments at each value's condition; roughly N(0, 1)."""


def _pooled(values: Floats, conditions: Ints) -> tuple[Ints, Ints, Ints, Floats]:
    """The distinct conditions, each value's place among them, and their counts and means."""
    distinct, places, counts = np.unique(conditions, return_inverse=True, return_counts=True)
    return distinct, places, counts, np.bincount(places, values) / counts


class NormalNoise:
    def __init__(self, values: Floats, conditions: Ints) -> None:
        self._values = values
        self.conditions, places, self._counts, self._means = _pooled(values, conditions)
        self._variances = np.bincount(places, (values - self._means[places]) ** 2) / self._counts
        self._constants = -self._counts * math.log(2 * math.pi) / 2

    def log_likelihood(self, *arguments: Floats) -> Floats:
        mean, sd = arguments
        squares = (mean - self._means) ** 2 + self._variances
        return self._constants - self._counts * (squares * (0.5 / sd**2) + np.log(sd))

    def residuals(self, *arguments: Floats) -> Floats:
        mean, sd = arguments
        return (self._values - mean) / sd


class LogNormalNoise(NormalNoise):
    def __init__(self, values: Floats, conditions: Ints) -> None:
        super().__init__(np.log(values), conditions)
        self._constants -= self._counts * self._means


class PoissonNoise:
    def __init__(self, values: Floats, conditions: Ints) -> None:
        self._values = values
        self.conditions, places, self._counts, self._means = _pooled(values, conditions)
        self._constants = -np.bincount(places, special.gammaln(values + 1))

    def log_likelihood(self, *arguments: Floats) -> Floats:
        (mean,) = arguments
        # At a mean of zero, a count of zero is certain and any other impossible.
        logs = np.log(np.where((mean == 0) & (self._means == 0), 1.0, mean))
        return self._constants + self._counts * (self._means * logs - mean)

    def residuals(self, *arguments: Floats) -> Floats:
        (mean,) = arguments
        deviance = 2 * special.kl_div(self._values, mean)
        return np.copysign(np.sqrt(np.maximum(deviance, 0)), self._values - mean)


class BinomialNoise:
    """An amount that is not whole is rounded up or down at random, keeping its mean."""

    def __init__(self, values: Floats, conditions: Ints) -> None:
        self._values = values
        pairs, self._counts = np.unique([conditions, values], axis=1, return_counts=True)
        self.conditions, self._hits = pairs[0].astype(np.int64), pairs[1]

    def log_likelihood(self, *arguments: Floats) -> Floats:
        amount, chance = arguments
        below = np.floor(np.where(amount >= 0, amount, np.nan))
        down = np.log1p(below - amount) + binomial(self._hits, below, chance)
        up = np.log(amount - below) + binomial(self._hits, below + 1, chance)
        return np.asarray(np.logaddexp(down, up) * self._counts, dtype=np.float64)

    def residuals(self, *arguments: Floats) -> Floats:
        amount, chance = arguments
        rounding = 1 / 6  # The variance that rounding adds, on average.
        return (self._values - amount * chance) / np.sqrt(amount * chance * (1 - chance) + rounding)


NOISES: dict[str, Callable[[Floats, Ints], Noise]] = {
    "normal": NormalNoise,
    "lognormal": LogNormalNoise,
    "poisson": PoissonNoise,
    "binomial": BinomialNoise,
}
