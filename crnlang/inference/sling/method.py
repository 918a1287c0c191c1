"""The `sling` method: choose what to aim at for a model and its data, and run the sampler.

Each kind of problem is imported when it is chosen, since it brings its own engines.
"""

from collections.abc import Sequence
from contextlib import suppress

from crnlang.errors import UnsupportedError
from crnlang.inference.predictive import with_predictive
from crnlang.inference.protocols import Context, Options
from crnlang.inference.requirements import require_searchable
from crnlang.inference.sling.distance import asks_for_published, distance_problem, effort_for
from crnlang.inference.sling.running import find_designs, find_links
from crnlang.inference.sling.space import Space
from crnlang.inference.sling.targets import Predict, Problem
from crnlang.model.network import Model
from crnlang.model.priors import build_prior
from crnlang.observations import Observations
from crnlang.posterior import Posterior


def fit(
    models: Sequence[Model], data: Observations | None, options: Options, context: Context
) -> list[Posterior]:
    if len(models) > 1:
        raise UnsupportedError(
            "`sling` fits one model, whose sparse terms stand for the alternatives",
            help="merge the models, and give the terms that differ `sparse` priors",
        )
    model = models[0]
    space = space_of(model, options)
    if data is None:
        return [_design(model, space, options, context)]
    problem, predict = _problem_for(model, data, space, options, context)
    posterior = find_links(model.fitted, space, problem, options, context)
    return [with_predictive(posterior, predict, data, context) if predict else posterior]


def _problem_for(
    model: Model, data: Observations, space: Space, options: Options, context: Context
) -> tuple[Problem, Predict | None]:
    """The problem, and how to simulate new data. A tolerance asks for the published distance."""
    if model.dynamics != "langevin":
        from crnlang.inference.sling.solved import likelihood_problem, time_course_problem

        if not asks_for_published(options):
            with suppress(UnsupportedError):
                return likelihood_problem(model, data, space, context)
        if model.dynamics == "ode" and not any(drawn.law for drawn in model.inputs):
            return time_course_problem(model, data, space, options, context), None
    from crnlang.inference.sling.snapshots import snapshot_problem

    return snapshot_problem(model, data, space, options, context)


def _design(model: Model, space: Space, options: Options, context: Context) -> Posterior:
    from crnlang.inference.sling.solved import design_scorers

    quick, accurate = design_scorers(model, options, context)
    if model.goal is None:
        problem = distance_problem(space, accurate, options, context)
        return find_links(model.fitted, space, problem, options, context)
    effort = effort_for(space, 4000, 100_000, 6_000_000)
    return find_designs(model.fitted, space, quick, accurate, effort, options, context)


def space_of(model: Model, options: Options) -> Space:
    """Raises an error where the sampler cannot run."""
    require_searchable(model, options)
    return Space([build_prior(parameter.prior) for parameter in model.fitted if parameter.prior])
