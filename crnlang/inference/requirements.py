"""What the methods ask of a model, judged without importing a solver or a sampler."""

from crnlang.errors import OptionError, UnsupportedError
from crnlang.inference.protocols import Options
from crnlang.model.network import Law, Model, Observable
from crnlang.model.priors import build_prior
from crnlang.model.sparse_priors import LinkPrior

MAX_SEARCHED_PARAMETERS = 300


def link_priors(model: Model) -> list[Law]:
    """The priors that mark a term which may be absent."""
    laws = (parameter.prior for parameter in model.fitted)
    return [law for law in laws if law and isinstance(build_prior(law), LinkPrior)]


def require_plain_priors(model: Model) -> None:
    """Refuse a model that the sequential sampler cannot move in."""
    if model.distance:
        message = "a `distance` asks for a design search"
        raise UnsupportedError(message, model.distance.span, help="use `--method sling`")
    for law in link_priors(model):
        message = f"a `{law.name}` prior needs moves between topologies"
        raise UnsupportedError(message, law.span, help="use `--method sling`")
    if not model.fitted:
        raise UnsupportedError(
            f"{model.name} has no parameter to fit",
            help="give one a prior, as in `param k ~ loguniform(0.01, 100)`",
        )


def require_noise(observable: Observable) -> Law:
    if observable.noise is None:
        name = observable.name
        raise UnsupportedError(
            f"`{name}` has no noise law, so under `ode` its data has no likelihood",
            observable.span,
            f"say how it is measured, such as `observe {name} ~ normal(..., sd)` with a prior "
            f"on `sd`, or `observe {name} ~ poisson(...)` for counts",
        )
    return observable.noise


def require_searchable(model: Model, options: Options) -> None:
    if len(model.fitted) > MAX_SEARCHED_PARAMETERS:
        raise UnsupportedError(
            f"{model.name} has {len(model.fitted):,} unknowns, "
            f"and `sling` takes {MAX_SEARCHED_PARAMETERS}",
            help="choose fewer candidates, for instance a subnetwork with --index",
        )
    if not model.fitted:
        raise UnsupportedError("no parameter has a prior, so there is nothing to search for")
    if 0 in options.tolerance:
        raise OptionError("`sling` needs a --tolerance above zero", help="or leave it out")
