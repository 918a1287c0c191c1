"""What results remember of a model. Plain numbers and text, so that opening a saved fit needs
neither the parser nor the plug-in that defined a prior."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import special

from crnlang.arrays import Floats
from crnlang.model.network import Law, Model, Parameter
from crnlang.model.priors import build_prior
from crnlang.model.sparse_priors import LinkPrior

# Where each prior's quantiles are tabulated: evenly in normal scores, to reach into the tails.
# Saved fits rely on these levels.
PRIOR_LEVELS: Floats = special.ndtr(np.linspace(-4, 4, 65))


@dataclass(frozen=True)
class Unknown:
    """A fitted parameter and its prior."""

    name: str
    prior: str  # As a model would write it.
    quantiles: tuple[float, ...] = ()  # At `PRIOR_LEVELS`; none for a term that may be absent.
    bounds: tuple[float, float] | None = None  # Where the prior has two.
    threshold: float = 0.0  # The least size at which such a term counts as present.

    @property
    def sparse(self) -> bool:
        return not self.quantiles

    @cached_property
    def logarithmic(self) -> bool:
        """Whether the prior is nearer to symmetric on a log scale than on a linear one."""
        if self.sparse or self.quantiles[0] <= 0:
            return False
        low, median, high = self.quantiles[16::16][:3]
        return bool(abs(median - np.sqrt(low * high)) < abs(median - (low + high) / 2))

    def scaled(self, values: Floats) -> Floats:
        return np.log(np.maximum(values, 1e-300)) if self.logarithmic else values

    @cached_property
    def _knots(self) -> Floats:
        return self.scaled(np.array(self.quantiles))

    def prior_share_below(self, values: Floats) -> Floats:
        """The prior's distribution function. Draws that the data did not move become uniform."""
        return np.interp(self.scaled(values), self._knots, PRIOR_LEVELS)


@dataclass(frozen=True)
class ModelCard:
    name: str
    text: str
    unknowns: tuple[Unknown, ...]
    reports: tuple[str, ...]
    dynamics: str
    divides: bool  # Time is then the cell's age.

    @classmethod
    def of(cls, model: Model) -> "ModelCard":
        reports = tuple(report.name for report in model.reports)
        divides = model.division is not None
        return cls(model.name, model.text, unknowns_of(model), reports, model.dynamics, divides)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Parameters, then reports: the columns of the draws."""
        return (*(unknown.name for unknown in self.unknowns), *self.reports)


def unknowns_of(model: Model) -> tuple[Unknown, ...]:
    return tuple(_unknown(p, p.prior) for p in model.fitted if p.prior)


@lru_cache(maxsize=4096)
def _unknown(parameter: Parameter, law: Law) -> Unknown:
    prior = build_prior(law)
    written = f"{law.name}({', '.join(f'{float(value):g}' for value in law.arguments)})"
    low, high = map(float, prior.support)
    bounds = (low, high) if np.isfinite(high - low) else None
    if isinstance(prior, LinkPrior):
        return Unknown(parameter.name, written, (), bounds, prior.threshold)
    return Unknown(parameter.name, written, tuple(prior.quantile(PRIOR_LEVELS).tolist()), bounds)
