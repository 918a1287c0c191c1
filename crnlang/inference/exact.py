"""`--method exact`: the posterior under the likelihood itself, with the evidence.

It is the limit of SFABC on the whole histogram as the tolerance falls to zero.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from crnlang.arrays import Floats
from crnlang.errors import UnsupportedError
from crnlang.inference.coordinates import Coordinates
from crnlang.inference.likelihood import Likelihood, likelihood_for, refuse_if_too_large
from crnlang.inference.predictive import with_predictive
from crnlang.inference.protocols import Context, Options
from crnlang.inference.sampling import Sample
from crnlang.inference.smc import NothingAcceptedError, Plan, run_smc
from crnlang.model.network import Model
from crnlang.observations import Observations
from crnlang.posterior import Posterior
from crnlang.streams import Stream

MAX_WORK = 6e11  # Multiplications, or some three minutes: past it, `auto` turns to ABC.
_EVALUATIONS = 1000  # That a fit takes, for each square of its number of unknowns.
_LEAST_ESS = 400  # However few draws are asked for: the evidence needs it too.
_BUDGET_FOR_EACH_DRAW = 500
_ODE_BREADTH = 4.0  # Time courses have narrow modes among broad false ones, and are cheap to solve.


@dataclass(frozen=True)
class Tempered:
    """The likelihood to the power 1 / level."""

    likelihood: Likelihood
    most_work: float  # For each particle.

    def score(self, particles: Floats, stream: Stream, ceiling: float, workers: int) -> Floats:
        slack = max(1, ceiling / 4)  # An error in the log-likelihood is divided by the level too.
        return self.likelihood.log_likelihood(particles, workers, slack, self.most_work)[:, None]

    def log_weights(self, scores: Floats, level: float) -> Floats:
        return scores[:, 0] / level


def fit(
    models: Sequence[Model], data: Observations | None, options: Options, context: Context
) -> list[Posterior]:
    assert data is not None
    options = replace(options, tolerance=(), sampler="smc")
    ess = max(options.draws, _LEAST_ESS)
    breadth = _ODE_BREADTH if any(model.dynamics == "ode" for model in models) else 1.0
    budget = int(_BUDGET_FOR_EACH_DRAW * breadth * max(ess, 1000))
    plan = Plan(1.0, ess, budget, settles=False, breadth=breadth)
    samples = sample_each(models, data, plan, options, context)
    return [
        _posterior(model, sample, data, options.draws, context)
        for model, sample in zip(models, samples, strict=True)
    ]


def sample_each(
    models: Sequence[Model], data: Observations, plan: Plan, options: Options, context: Context
) -> list[Sample]:
    """Temper each model's likelihood from its prior down to `plan.least_level`."""
    samples, refusals = [], []
    for index, model in enumerate(models):
        likelihood, own = likelihood_for(model, data), context.child("exact", index)
        work = MAX_WORK if context.has_fallback else math.inf
        target = Tempered(likelihood, work / (_EVALUATIONS * max(len(model.fitted), 2) ** 2))
        try:
            samples += run_smc([model], [target], plan, options, own)
        except NothingAcceptedError as error:
            # In a selection, a model that cannot produce the data simply has no evidence.
            space = Coordinates.of(model)
            trials = space.to_values(space.draw(256, own.stream.generator()))
            refusals.append(likelihood.explain_rejection(trials) or error)
            if isinstance(refusals[-1], UnsupportedError):
                raise refusals[-1] from None
            warning = f"{model.name} has probability 0: {refusals[-1].message}."
            samples.append(Sample.empty(model, warning))
        # The solver's limits must not cut the posterior.
        if (stray := samples[-1].notable_failure) is not None:
            refuse_if_too_large(likelihood, stray)
    if len(refusals) == len(models):
        raise refusals[0]
    return samples


def _posterior(
    model: Model, sample: Sample, data: Observations, draws: int, context: Context
) -> Posterior:
    posterior = replace(
        sample.posterior(draws, context.stream.child("draws"), "unsolved"),
        log_evidence=sample.log_total if sample.level == 1 else None,
        tolerance=None,
        target_tolerance=None,
        generations=tuple(replace(g, level=1 / g.level) for g in sample.generations),
    )
    return with_predictive(posterior, likelihood_for(model, data).predict, data, context)
