"""What the sampler aims at where equations are solved: likelihoods, time courses and designs."""

from dataclasses import replace
from functools import partial

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.ode.design import Design
from crnlang.backends.ode.solver import LOOSE, TIGHT, Accuracy
from crnlang.errors import UnsupportedError
from crnlang.inference.likelihood import likelihood_for
from crnlang.inference.ode.likelihood import OdeLikelihood
from crnlang.inference.ode.predictions import OdePredictor
from crnlang.inference.protocols import Context, Options
from crnlang.inference.sling.distance import SquaredErrors, distance_problem, effort_for
from crnlang.inference.sling.space import Space
from crnlang.inference.sling.targets import FINE_STEP, Loss, Predict, Problem, Scorer, Scores
from crnlang.model.constants import constants_for
from crnlang.model.network import Model
from crnlang.observations import Observations


def likelihood_problem(
    model: Model, data: Observations, space: Space, context: Context
) -> tuple[Problem, Predict]:
    likelihood = likelihood_for(model, data)

    def score(particles: Floats) -> Scores:
        if isinstance(likelihood, OdeLikelihood):
            log_likelihood, residuals = likelihood.both(particles, context.workers)
            return Scores(-log_likelihood, residuals)
        return Scores(-likelihood.log_likelihood(particles, context.workers))

    # The master equation's box depends on the particle, which adds a little noise.
    step = FINE_STEP if model.dynamics == "ode" else 2e-2
    problem = Problem(score, Loss(), _effort(space), (step,), is_distance=False)
    return problem, likelihood.predict


def _effort(space: Space) -> int:
    return effort_for(space, 40, 25_000, 400_000)


def time_course_problem(
    model: Model, data: Observations, space: Space, options: Options, context: Context
) -> Problem:
    """The root mean square error, with each observable in units of its spread."""
    predictor, present = OdePredictor(model, data), ~np.isnan(data.values)
    scales = np.array([_typical_range(column) for column in data.values.T])

    def errors(particles: Floats) -> Floats:
        means = predictor.means(particles, context.workers)
        return np.asarray(((means - data.values) / scales)[:, present])

    problem = distance_problem(space, SquaredErrors(errors), options, context)
    return replace(problem, effort=_effort(space))


def _typical_range(column: Floats) -> float:
    """The interquartile range, as published; or what stands in where that is zero."""
    values = column[~np.isnan(column)]
    if not len(values):
        return 1.0
    low, high = np.percentile(values, [25, 75])
    return float(high - low or np.ptp(values) or abs(low) or 1.0)


def design_scorers(model: Model, options: Options, context: Context) -> tuple[Scorer, Scorer]:
    """A quick scorer of the model's `distance` and `goal`, and an accurate one."""
    design = Design(model, options.time)

    def score(accuracy: Accuracy, particles: Floats) -> Scores:
        scores = design.evaluate(constants_for(model, particles), accuracy, context.workers)
        if (scores.distance < 0).any():
            assert model.distance is not None
            message = f"the distance is {scores.distance.min():g} for some parameter values"
            raise UnsupportedError(message, model.distance.span, "0 is perfect; `abs` may help")
        return Scores(scores.distance**2 / 2, goal=scores.goal)

    return partial(score, LOOSE), partial(score, TIGHT)
