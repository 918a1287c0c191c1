"""The built-in methods, as their entry points name them.

`crnlang check` asks every method about a model, so each imports its solvers only when it has data.
"""

from collections.abc import Sequence

from crnlang.backends.cme.scope import require_master_equation
from crnlang.errors import UnsupportedError
from crnlang.inference.protocols import Context, Options
from crnlang.inference.requirements import (
    link_priors,
    require_noise,
    require_plain_priors,
    require_searchable,
)
from crnlang.model.network import Model
from crnlang.observations import Observations
from crnlang.plugins import load_plugin
from crnlang.posterior import Posterior

_SLING_DISTANCES = ("adaptive", "moments")


class Exact:
    def check(self, model: Model, data: Observations | None, options: Options) -> None:
        require_plain_priors(model)
        if model.dynamics != "ode":
            require_master_equation(model)
        if data is not None:
            from crnlang.inference.likelihood import likelihood_for

            likelihood_for(model, data)
        elif model.dynamics == "ode" and not all(o.noise for o in model.measured):
            raise UnsupportedError("an ODE has a likelihood only where each observable has noise")

    def fit(
        self, models: Sequence[Model], data: Observations | None, options: Options, context: Context
    ) -> list[Posterior]:
        from crnlang.inference.exact import fit

        return fit(models, data, options, context)


class Sfabc:
    def check(self, model: Model, data: Observations | None, options: Options) -> None:
        require_plain_priors(model)
        require_master_equation(model)
        if data is not None:
            from crnlang.inference.conditions import conditions_of
            from crnlang.inference.likelihood import histogram_laws

            histogram_laws(model, conditions_of((model,), data))

    def fit(
        self, models: Sequence[Model], data: Observations | None, options: Options, context: Context
    ) -> list[Posterior]:
        from crnlang.inference.sfabc import fit

        return fit(models, data, options, context)


class Abc:
    def check(self, model: Model, data: Observations | None, options: Options) -> None:
        require_plain_priors(model)
        if data is not None:
            load_plugin("distance", options.distance)
        random = any(i.law for i in model.inputs) or any(o.noise for o in model.measured)
        if model.dynamics == "ode" and not random and not options.tolerance:
            # With nothing random, the tolerance alone would set the posterior's width.
            for observable in model.measured:
                require_noise(observable)

    def fit(
        self, models: Sequence[Model], data: Observations | None, options: Options, context: Context
    ) -> list[Posterior]:
        from crnlang.inference.abc.method import fit

        return fit(models, data, options, context)


class Sling:
    """Sparse model discovery, after Jørgensen et al. 2026."""

    def check(self, model: Model, data: Observations | None, options: Options) -> None:
        require_searchable(model, options)
        if not (link_priors(model) or model.distance):
            raise UnsupportedError(
                "`sling` decides which terms are absent, but no prior is `sparse` or `lasso`",
                help="give each candidate term a prior such as `sparse(-5, 5)`",
            )
        if options.distance not in _SLING_DISTANCES:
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
        from crnlang.inference.sling.method import fit

        self.check(models[0], data, options)
        return fit(models, data, options, context)
