"""The log density of a value seen, under each law of noise. NaN where an argument is invalid."""

from collections.abc import Callable

import numpy as np
from scipy import special

from crnlang.arrays import Floats


def binomial(seen: Floats, trials: Floats, chance: Floats) -> Floats:
    missed = trials - seen
    ways = special.gammaln(trials + 1) - special.gammaln(seen + 1) - special.gammaln(missed + 1)
    inside = ways + special.xlogy(seen, chance) + special.xlog1py(missed, -chance)
    return np.where((chance < 0) | (chance > 1), np.nan, np.where(missed >= 0, inside, -np.inf))


def _poisson(seen: Floats, mean: Floats) -> Floats:
    return np.where(mean < 0, np.nan, special.xlogy(seen, mean) - mean - special.gammaln(seen + 1))


def _normal(seen: Floats, mean: Floats, sd: Floats) -> Floats:
    inside = -0.5 * ((seen - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))
    return np.where(sd == 0, -np.inf, inside)


def _lognormal(seen: Floats, mu: Floats, sigma: Floats) -> Floats:
    return _normal(np.log(seen), mu, sigma) - np.log(seen)


def exactly(seen: Floats, value: Floats) -> Floats:
    return np.where(np.isclose(seen, value, rtol=1e-12, atol=1e-9), 0.0, -np.inf)


LOG_DENSITIES: dict[str, Callable[..., Floats]] = {
    "binomial": binomial,
    "poisson": _poisson,
    "normal": _normal,
    "lognormal": _lognormal,
}
