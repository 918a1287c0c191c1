"""`--method sfabc`: simulation-free approximate Bayesian computation.

A particle is accepted if some solution of its master equation's relaxation lies within the
tolerance of a Dirichlet resampling of the data. The chance of that, over many resamplings, stands
in for a single yes or no: the same posterior, with less noise.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.cme.compile import compile_laws
from crnlang.backends.cme.protocols import Query
from crnlang.backends.cme.relaxations import compile_relaxation
from crnlang.backends.cme.statistics import Refinement
from crnlang.backends.cme.tight import ConvergedRelaxation
from crnlang.inference.comparison import Comparison, compare_laws
from crnlang.inference.conditions import Conditions, conditions_of, for_model
from crnlang.inference.exact import sample_each
from crnlang.inference.feasibility import Feasibility, NormalFeasibility
from crnlang.inference.likelihood import histogram_laws, likelihood_for, solver_error
from crnlang.inference.population import Target, normalised
from crnlang.inference.predictive import with_predictive
from crnlang.inference.protocols import Context, Options
from crnlang.inference.sampling import Sample
from crnlang.inference.smc import NothingAcceptedError, Plan, run_smc
from crnlang.inference.volume import log_volumes
from crnlang.model.constants import constants_for
from crnlang.model.network import Model
from crnlang.observations import Observations
from crnlang.plugins import load_plugin
from crnlang.posterior import Posterior
from crnlang.streams import Stream

# For each particle. A summed norm has many statistics and so a dearer test; the LP gets just one.
_RESAMPLINGS = {"max": 64, "sum": 4}
_POOL_SIZE = 1 << 15
_LEAST_TOLERANCE = 0.6  # Standard errors: it widens a normal posterior by 6%.
_PILOT_DRAWS = 200
_LP_TOLERANCE_FACTOR = 2
_FIRST_ACCEPTANCE = 0.3
_VOLUME_SURPLUS = 4  # Volume weights are applied last, and cost about this much of the ESS.
_BUDGETS = {"smc": 100, "rejection": 1000}  # Evaluations for each draw.


def fit(
    models: Sequence[Model], data: Observations | None, options: Options, context: Context
) -> list[Posterior]:
    assert data is not None
    pilot = _Pilot(models, data, options.max_time, context.child("pilot"))
    distance = load_plugin("distance", options.distance)()
    conditions = conditions_of(tuple(models), data)
    comparison = compare_laws(distance, conditions, pilot)
    adapts = options.sampler == "smc" and options.kernel == "fitted" and not options.tolerance
    targets: Sequence[Target]
    if comparison.local and adapts and options.relaxation == "tight":
        targets = [_normal_target(model, conditions, comparison, pilot.error) for model in models]
        plan = _plan(comparison, options)
    else:
        rng = context.stream.child("resampling").generator()
        pool = np.hstack([block.draw(_POOL_SIZE, rng) for block in comparison.resamplings])
        targets = [
            _counting_target(model, comparison, pool, pilot.refinement(index, options), options)
            for index, model in enumerate(models)
        ]
        plan = _plan(comparison, options, pool.std(axis=0))
    if comparison.local and adapts:
        plan = replace(plan, first_level=pilot.tolerance(targets), guides=pilot.samples)
    try:
        samples = run_smc(models, targets, plan, options, context)
    except NothingAcceptedError:
        _ = pilot.samples  # The likelihood can name the row or the rate at fault.
        raise
    return [
        with_predictive(
            _posterior(sample, comparison, options.draws, context.stream),
            likelihood_for(model, data).predict,
            data,
            context,
        )
        for model, sample in zip(models, samples, strict=True)
    ]


def _normal_target(
    model: Model, conditions: Conditions, comparison: Comparison, error: float
) -> Target:
    laws = histogram_laws(model, conditions)
    relaxation = ConvergedRelaxation(laws, conditions.boxed, comparison.statistics, error)
    return NormalFeasibility(model, relaxation, comparison.resamplings[0].mean)


def _counting_target(
    model: Model, comparison: Comparison, pool: Floats, refinement: Refinement, options: Options
) -> Target:
    queries, statistics = for_model(model, comparison.queries), comparison.statistics
    relaxation = compile_relaxation(model, queries, statistics, options.relaxation, refinement)
    count = 1 if options.relaxation == "lp" else _RESAMPLINGS[statistics.norm]
    return Feasibility(model, relaxation, pool, statistics.block_count, count)


def _plan(comparison: Comparison, options: Options, errors: Floats | None = None) -> Plan:
    statistics, unit, ess = comparison.statistics, 1.0, float(options.draws)
    if errors is not None and statistics.norm == "sum":
        # Even the true law lies about 1.2 summed errors from a resample.
        unit = 2 * float(statistics.block_distances(errors).max())
    elif options.relaxation == "lp":  # Its one resampling seldom lands within a narrow tolerance.
        unit = _LP_TOLERANCE_FACTOR
    if options.relaxation == "lp":
        ess /= 2
    elif comparison.volume_weights:
        ess *= _VOLUME_SURPLUS
    budget = _BUDGETS[options.sampler] * max(ess, 1000)
    return Plan(_LEAST_TOLERANCE * unit, ess, int(budget))


def _posterior(sample: Sample, comparison: Comparison, draws: int, stream: Stream) -> Posterior:
    bounded = 0
    if comparison.volume_weights and len(sample.particles):
        statistics = comparison.statistics
        centres = np.split(sample.scores[:, -statistics.blocks[-1] :], statistics.blocks[1:-1], 1)
        for block, (own, resampling) in enumerate(
            zip(centres, comparison.resamplings, strict=True)
        ):
            # Every model meets the same draws, so that their volumes share one scale.
            rng = stream.child("volume", block).generator()
            volumes, inexact = log_volumes(own, resampling, statistics.norm, sample.level, rng)
            sample, bounded = sample.reweighted(-volumes), max(bounded, inexact)
    posterior = sample.posterior(draws, stream.child("draws"), "unsolved")
    if bounded:
        posterior = replace(posterior, counts={**posterior.counts, "volumes only bounded": bounded})
    return posterior


class _Pilot:
    """A small, rough run on the likelihood, made only if something asks for it.

    It chooses statistics, the first proposal and the caps of hidden species, and is frozen before
    SFABC starts, so tolerances stay nested. No particle of it enters the result.
    """

    def __init__(
        self, models: Sequence[Model], data: Observations, max_time: float | None, context: Context
    ) -> None:
        self._models, self._data, self._context = models, data, context
        self._options = Options(max_time=max_time and max_time / 3)
        self.error = solver_error(data)

    @cached_property
    def samples(self) -> list[Sample]:
        plan = Plan(1.0, _PILOT_DRAWS, 500 * _PILOT_DRAWS, settles=False)
        return sample_each(self._models, self._data, plan, self._options, self._context)

    def _draws(self, index: int) -> Floats:
        return self.samples[index].posterior(_PILOT_DRAWS, self._context.stream.child(index)).draws

    def constants(self, index: int) -> Floats:
        return constants_for(self._models[index], self._draws(index))

    def refinement(self, index: int, options: Options) -> Refinement:
        return Refinement(self.error, partial(self.constants, index), options.mesh, options.rho)

    def tolerance(self, targets: Sequence[Target]) -> float:
        """One that accepts much of the best model's pilot, however poorly that model fits."""
        best = int(np.argmax([sample.log_total for sample in self.samples]))
        stream, target = self._context.stream.child("tolerance"), targets[best]
        scores = target.score(self._draws(best), stream, np.inf, self._context.workers)
        return float(np.nanquantile(scores[:, 0], _FIRST_ACCEPTANCE))

    def laws(self, queries: list[Query]) -> tuple[Floats, Floats]:
        laws, supports = [], []
        for index, (model, sample) in enumerate(zip(self._models, self.samples, strict=True)):
            if len(sample.particles):
                solver = compile_laws(model, for_model(model, queries))
                own = solver.probabilities(self.constants(index), self.error, self._context.workers)
                laws.append(own[~np.isnan(own).any(axis=1)])
                supports += [sample.log_total] * len(laws[-1])
        return np.vstack(laws), normalised(np.array(supports))
