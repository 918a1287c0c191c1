"""A prior, a distance and a method. pyproject.toml gives each its name."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from crnlang.arrays import Floats
from crnlang.backends.cme.statistics import Norm
from crnlang.errors import RunError, UnsupportedError
from crnlang.inference.comparison import Features
from crnlang.inference.likelihood import likelihood_for
from crnlang.inference.predictive import with_predictive
from crnlang.inference.protocols import Context, Options
from crnlang.model.network import Model
from crnlang.model.priors import build_prior
from crnlang.observations import Observations
from crnlang.posterior import Posterior


@dataclass(frozen=True)
class Exponential:
    """`param k ~ exponential(10)`. The fields are the arguments."""

    mean: float
    support = (0.0, math.inf)

    def __post_init__(self) -> None:
        if self.mean <= 0:
            raise ValueError("needs a mean above zero")

    def log_density(self, values: Floats) -> Floats:
        return -values / self.mean - math.log(self.mean)

    def quantile(self, probabilities: Floats) -> Floats:
        return -self.mean * np.log1p(-probabilities)


class MeanAndZeros:
    """`--distance zeros`: each observable's mean and share of zeros, in standard errors."""

    norm: Norm = "max"

    def features(self, seen: Floats, counts: Floats) -> Features:
        def unscaled(values: Floats) -> Floats:
            return np.hstack([values, values == 0])

        cells = counts.sum()
        variances = np.cov(unscaled(seen), rowvar=False, aweights=counts, bias=True).diagonal()
        errors = np.maximum(np.sqrt(variances / cells), 1 / cells)
        return lambda values: unscaled(values) / errors


class Importance:
    """`--method importance`: draw from the prior, and weigh by the likelihood."""

    def check(self, model: Model, data: Observations | None, options: Options) -> None:
        if len(model.fitted) > 2:
            raise UnsupportedError("draws from the prior cannot cover more than two parameters")
        if data is not None:
            likelihood_for(model, data)  # Raises UnsupportedError where there is none.

    def fit(
        self, models: Sequence[Model], data: Observations | None, options: Options, context: Context
    ) -> list[Posterior]:
        assert data is not None
        return [_weigh(model, data, options, context.child(model.name)) for model in models]


def _weigh(model: Model, data: Observations, options: Options, context: Context) -> Posterior:
    rng, count = context.stream.generator(), options.max_evaluations or 100 * options.draws
    priors = [build_prior(parameter.prior) for parameter in model.fitted if parameter.prior]
    particles = np.column_stack([prior.quantile(rng.random(count)) for prior in priors])
    likelihood = likelihood_for(model, data)
    log_weights = likelihood.log_likelihood(particles, context.workers)
    log_weights[np.isnan(log_weights)] = -np.inf
    total = float(logsumexp(log_weights))
    if total == -np.inf:
        raise RunError("no draw from the prior could produce the data")
    chosen = rng.choice(count, options.draws, p=np.exp(log_weights - total))
    ess = options.draws**2 / (np.bincount(chosen) ** 2).sum()
    evidence = total - math.log(count)
    posterior = Posterior(
        names=tuple(parameter.name for parameter in model.fitted),
        draws=particles[chosen],
        ess=np.full(len(priors), ess),
        evaluations=count,
        log_evidence=evidence,
        log_support=evidence,
    )
    return with_predictive(posterior, likelihood.predict, data, context)
