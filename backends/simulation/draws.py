"""Random draws outside the kernels: inputs of single cells, division and measurement noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.random import Generator

from crnlang.arrays import Bools, Floats
from crnlang.streams import Stream

_LARGEST_COUNT = 1e18  # What NumPy's samplers take.
_WHOLE_NUMBER_SLACK = 1e-9

Shape = tuple[int, ...]


@dataclass(frozen=True)
class _Sampler:
    needs: str
    accepts: Callable[..., Bools]
    draw: Callable[..., Floats]  # From a generator, a shape and the arguments.
    # A sampler that consumes the same random numbers whatever its arguments.
    transforms_noise: bool = False


def _binomial(generator: Generator, shape: Shape, trials: Floats, chance: Floats) -> Floats:
    whole = np.rint(trials)
    if (np.abs(trials - whole) > _WHOLE_NUMBER_SLACK).any():
        whole = np.floor(trials + generator.random(shape))  # At random, which keeps the mean.
    return np.asarray(generator.binomial(whole.astype(np.int64), chance, shape), dtype=np.float64)


_SAMPLERS = {
    "uniform": _Sampler(
        "its low bound at or below its high bound",
        lambda low, high: low <= high,
        lambda g, shape, low, high: low + (high - low) * g.random(shape),
        transforms_noise=True,
    ),
    "loguniform": _Sampler(
        "bounds above zero, the low one first",
        lambda low, high: (low > 0) & (low <= high),
        lambda g, shape, low, high: low * (high / low) ** g.random(shape),
        transforms_noise=True,
    ),
    "normal": _Sampler(
        "a standard deviation of zero or more",
        lambda mean, sd: sd >= 0,
        lambda g, shape, mean, sd: mean + sd * g.standard_normal(shape),
        transforms_noise=True,
    ),
    "lognormal": _Sampler(
        "a sigma of zero or more",
        lambda mu, sigma: sigma >= 0,
        lambda g, shape, mu, sigma: np.exp(mu + sigma * g.standard_normal(shape)),
        transforms_noise=True,
    ),
    "gamma": _Sampler(
        "a shape and a scale above zero",
        lambda size, scale: (size > 0) & (scale > 0),
        lambda g, shape, size, scale: g.gamma(size, scale, shape),
    ),
    "beta": _Sampler(
        "both of its arguments above zero",
        lambda a, b: (a > 0) & (b > 0),
        lambda g, shape, a, b: g.beta(a, b, shape),
    ),
    "binomial": _Sampler(
        "a count of zero or more, and a probability from 0 to 1",
        lambda n, p: (n >= 0) & (n < _LARGEST_COUNT) & (p >= 0) & (p <= 1),
        _binomial,
    ),
    "poisson": _Sampler(
        "a mean of zero or more",
        lambda mean: (mean >= 0) & (mean < _LARGEST_COUNT),
        lambda g, shape, mean: g.poisson(mean, shape),
    ),
}


def requirement(law: str) -> str:
    return _SAMPLERS[law].needs


def draw(
    law: str, arguments: Sequence[Floats], shape: Shape, stream: Stream, common: bool
) -> Floats:
    """NaN where the arguments are invalid. With `common`, rows share their random numbers."""
    sampler = _SAMPLERS[law]
    finite = [np.isfinite(argument) for argument in arguments]
    if law == "lognormal":
        finite[0] = finite[0] | (arguments[0] < 0)  # The logarithm of an amount of zero.
    valid = reduce(np.logical_and, finite, sampler.accepts(*arguments))
    if not valid.all():
        arguments = [np.where(valid, argument, 1.0) for argument in arguments]
    with np.errstate(over="ignore"):
        if not common:
            drawn = sampler.draw(stream.generator(), shape, *arguments)
        elif sampler.transforms_noise:
            drawn = sampler.draw(stream.generator(), (1, *shape[1:]), *arguments)
        elif law == "binomial" and (arguments[0] == 1).all():
            drawn = np.where(stream.generator().random((1, *shape[1:])) < arguments[1], 1.0, 0.0)
        else:
            rows = zip(*(np.broadcast_to(argument, shape) for argument in arguments), strict=True)
            drawn = np.array([sampler.draw(stream.generator(), shape[1:], *row) for row in rows])
    return np.broadcast_to(np.where(valid, drawn, np.nan), shape)
