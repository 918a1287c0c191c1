"""The `sling` method: choose what to aim at for a model and its data, and run the sampler."""

from collections.abc import Sequence
from dataclasses import replace

from crnlang.errors import UnsupportedError
from crnlang.inference.protocols import Context, Options
from crnlang.inference.sling.space import Space
from crnlang.model.network import Model
from crnlang.model.priors import build_prior
from crnlang.model.sparse_priors import LinkPrior
from crnlang.observations import Observations
from crnlang.posterior import Posterior

MAX_PARAMETERS = 500


def space_of(model: Model) -> Space:
    if len(model.fitted) > MAX_PARAMETERS:
        raise UnsupportedError(
            f"{model.name} has {len(model.fitted):,} unknowns, and `sling` takes {MAX_PARAMETERS}",
            help="choose fewer candidates, for instance a subnetwork with --index",
        )
    priors = [build_prior(parameter.prior) for parameter in model.fitted if parameter.prior]
    if not any(isinstance(prior, LinkPrior) for prior in priors):
        raise UnsupportedError(
            "`sling` decides which terms are absent, but no prior is `sparse` or `lasso`",
            help="give each candidate term a prior such as `sparse(-5, 5)`",
        )
    return Space(priors)
