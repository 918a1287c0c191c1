"""Priors. Each is a class whose fields are the arguments written in the model."""

import math
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

import numpy as np

from crnlang.arrays import Floats
from crnlang.errors import ModelError
from crnlang.model.network import Law
from crnlang.plugins import load_plugin


class Prior(Protocol):
    """Built from the model's arguments; raises `ValueError` with the reason if they are wrong."""

    @property
    def support(self) -> tuple[float, float]:
        """The least and the greatest possible value; either may be infinite."""

    def log_density(self, values: Floats) -> Floats:
        """Normalised. Called only with values strictly inside the support."""

    def quantile(self, probabilities: Floats) -> Floats: ...


def build_prior(law: Law) -> Prior:
    try:
        prior: Prior = load_plugin("prior", law.name)(*map(float, law.arguments))
    except ValueError as error:
        raise ModelError(f"`{law.name}` {error}", law.span) from None
    return prior


def _special() -> Any:
    """Imported late: reading a model builds its priors, and must not wait for SciPy."""
    return import_module("scipy.special")


def require(holds: bool, reason: str) -> None:
    if not holds:
        raise ValueError(reason)


@dataclass(frozen=True)
class Uniform:
    low: float
    high: float

    def __post_init__(self) -> None:
        require(self.low < self.high, "needs its low bound below its high bound")

    @property
    def support(self) -> tuple[float, float]:
        return self.low, self.high

    def log_density(self, values: Floats) -> Floats:
        return np.full(values.shape, -math.log(self.high - self.low))

    def quantile(self, probabilities: Floats) -> Floats:
        return self.low + probabilities * (self.high - self.low)


@dataclass(frozen=True)
class LogUniform(Uniform):
    def __post_init__(self) -> None:
        require(self.low > 0, "takes bounds on the value itself, so both must be above zero")
        super().__post_init__()

    def log_density(self, values: Floats) -> Floats:
        return -np.log(values * math.log(self.high / self.low))

    def quantile(self, probabilities: Floats) -> Floats:
        return self.low * np.exp(probabilities * math.log(self.high / self.low))


def _normal_log_density(values: Floats, mean: float, sd: float) -> Floats:
    return -0.5 * ((values - mean) / sd) ** 2 - math.log(sd * math.sqrt(2 * math.pi))


@dataclass(frozen=True)
class Normal:
    mean: float
    sd: float
    support = (-math.inf, math.inf)

    def __post_init__(self) -> None:
        require(self.sd > 0, "needs a standard deviation above zero")

    def log_density(self, values: Floats) -> Floats:
        return _normal_log_density(values, self.mean, self.sd)

    def quantile(self, probabilities: Floats) -> Floats:
        return np.asarray(self.mean + self.sd * _special().ndtri(probabilities))


@dataclass(frozen=True)
class LogNormal:
    mu: float
    sigma: float
    support = (0.0, math.inf)

    def __post_init__(self) -> None:
        require(self.sigma > 0, "needs a sigma above zero")

    def log_density(self, values: Floats) -> Floats:
        logs = np.log(values)
        return _normal_log_density(logs, self.mu, self.sigma) - logs

    def quantile(self, probabilities: Floats) -> Floats:
        return np.exp(Normal(self.mu, self.sigma).quantile(probabilities))


@dataclass(frozen=True)
class Gamma:
    shape: float
    scale: float
    support = (0.0, math.inf)

    def __post_init__(self) -> None:
        require(self.shape > 0 and self.scale > 0, "needs a shape and a scale above zero")

    def log_density(self, values: Floats) -> Floats:
        constant = math.lgamma(self.shape) + self.shape * math.log(self.scale)
        return (self.shape - 1) * np.log(values) - values / self.scale - constant

    def quantile(self, probabilities: Floats) -> Floats:
        return np.asarray(self.scale * _special().gammaincinv(self.shape, probabilities))


@dataclass(frozen=True)
class Beta:
    a: float
    b: float
    support = (0.0, 1.0)

    def __post_init__(self) -> None:
        require(self.a > 0 and self.b > 0, "needs both of its arguments above zero")

    def log_density(self, values: Floats) -> Floats:
        constant = float(_special().betaln(self.a, self.b))
        return (self.a - 1) * np.log(values) + (self.b - 1) * np.log1p(-values) - constant

    def quantile(self, probabilities: Floats) -> Floats:
        return np.asarray(_special().betaincinv(self.a, self.b, probabilities))
