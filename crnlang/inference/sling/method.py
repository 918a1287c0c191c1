"""The `sling` method: choose what to aim at for a model and its data, and run the sampler."""

from collections.abc import Sequence

from crnlang.errors import OptionError, UnsupportedError
from crnlang.inference.predictive import with_predictive
from crnlang.inference.protocols import Context, Options
from crnlang.inference.sling.distance import distance_problem, effort_for
from crnlang.inference.sling.problems import design_scorers, problem_for
from crnlang.inference.sling.running import find_designs, find_links
from crnlang.inference.sling.space import Space
from crnlang.model.network import Model
from crnlang.model.priors import build_prior
from crnlang.observations import Observations
from crnlang.posterior import Posterior

MAX_PARAMETERS = 300
DISTANCES = ("adaptive", "moments")


class Sling:
    """Sparse model discovery, after Jørgensen et al. 2026."""

    def check(self, model: Model, data: Observations | None, options: Options) -> None:
        if not (len(space_of(model, options).links) or model.distance):
            raise UnsupportedError(
                "`sling` decides which terms are absent, but no prior is `sparse` or `lasso`",
                help="give each candidate term a prior such as `sparse(-5, 5)`",
            )
        if options.distance not in DISTANCES:
            raise UnsupportedError(
                f"`sling` cannot use the distance `{options.distance}`",
                help="leave --distance out, or choose `moments` for the published one",
            )
        if model.distance and data is None and model.dynamics != "ode":
            raise UnsupportedError(
                "a `distance` is read from one deterministic run",
                model.distance.span,
                "add `dynamics ode`, or pass `--engine ode`",
            )

    def fit(
        self, models: Sequence[Model], data: Observations | None, options: Options, context: Context
    ) -> list[Posterior]:
        if len(models) > 1:
            raise UnsupportedError(
                "`sling` fits one model, whose sparse terms stand for the alternatives",
                help="merge the models, and give the terms that differ `sparse` priors",
            )
        model = models[0]
        self.check(model, data, options)
        space = space_of(model, options)
        if data is None:
            return [_design(model, space, options, context)]
        problem, predict = problem_for(model, data, space, options, context)
        posterior = find_links(model.fitted, space, problem, options, context)
        return [with_predictive(posterior, predict, data, context) if predict else posterior]


def _design(model: Model, space: Space, options: Options, context: Context) -> Posterior:
    quick, accurate = design_scorers(model, options, context)
    if model.goal is None:
        problem = distance_problem(space, accurate, options, context)
        return find_links(model.fitted, space, problem, options, context)
    effort = effort_for(space, 4000, 100_000, 6_000_000)
    return find_designs(model.fitted, space, quick, accurate, effort, options, context)


def space_of(model: Model, options: Options) -> Space:
    """Raises an error where the sampler cannot run."""
    if len(model.fitted) > MAX_PARAMETERS:
        raise UnsupportedError(
            f"{model.name} has {len(model.fitted):,} unknowns, and `sling` takes {MAX_PARAMETERS}",
            help="choose fewer candidates, for instance a subnetwork with --index",
        )
    if not model.fitted:
        raise UnsupportedError("no parameter has a prior, so there is nothing to search for")
    if 0 in options.tolerance:
        raise OptionError("`sling` needs a --tolerance above zero", help="or leave it out")
    return Space([build_prior(parameter.prior) for parameter in model.fitted if parameter.prior])
