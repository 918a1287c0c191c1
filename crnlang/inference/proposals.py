"""How one population suggests the particles of the next: `--kernel`."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.threads import slices
from crnlang.errors import OptionError
from crnlang.inference.bends import Bends, find_bends
from crnlang.inference.coordinates import Coordinates
from crnlang.inference.mixture import fit_mixture

_LEAST_TO_BEND = 4  # In fewer dimensions a few components follow any ridge.


class Proposal(Protocol):
    """A normalised law over sampling coordinates."""

    def draw(self, count: int, rng: np.random.Generator) -> Floats: ...

    def log_density(self, points: Floats) -> Floats: ...


class Kernel(Protocol):
    @property
    def adapts(self) -> bool:
        """Whether to fit it again within a generation, and with the next level in view."""

    def fit(
        self,
        space: Coordinates,
        points: Floats,
        weights: Floats,
        generation: int,
        rng: np.random.Generator,
    ) -> Proposal: ...


class FittedKernel:
    adapts = True

    def fit(
        self,
        space: Coordinates,
        points: Floats,
        weights: Floats,
        generation: int,
        rng: np.random.Generator,
    ) -> Proposal:
        if len(space) >= _LEAST_TO_BEND and (bends := find_bends(points, weights)).shears:
            return _Bent(fit_mixture(bends.straighten(points), weights, space.spread, rng), bends)
        return fit_mixture(points, weights, space.spread, rng)


@dataclass(frozen=True)
class _Bent:
    straight: Proposal
    bends: Bends

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return self.bends.bend(self.straight.draw(count, rng))

    def log_density(self, points: Floats) -> Floats:
        return self.straight.log_density(self.bends.straighten(points))


@dataclass(frozen=True)
class PublishedKernel:
    """Equations S8 (`uniform`), S9 (`scale`) and S10 (`log10`) of the SFABC paper."""

    shape: str
    radii: tuple[float, ...]  # For each generation after the first; the last one repeats.
    adapts = False

    def fit(
        self,
        space: Coordinates,
        points: Floats,
        weights: Floats,
        generation: int,
        rng: np.random.Generator,
    ) -> Proposal:
        radius = self.radii[min(generation, len(self.radii)) - 1]
        if self.shape == "log10":
            reach = radius * np.log(10)
            return _Boxes(points - reach, points + reach, weights, None)
        values = space.to_values(points)
        # A box that scales with its centre is not symmetric, so its density is always used in full.
        half = radius * np.abs(values) if self.shape == "scale" else radius
        return _Boxes(values - half, values + half, weights, space)


@dataclass(frozen=True)
class _Boxes:
    """A mixture of uniform boxes: of values, given `space`, and otherwise of coordinates."""

    low: Floats
    high: Floats
    weights: Floats
    space: Coordinates | None

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        chosen = rng.choice(len(self.weights), count, p=self.weights)
        drawn = rng.uniform(self.low[chosen], self.high[chosen])
        return self.space.from_values(drawn) if self.space else drawn

    def log_density(self, points: Floats) -> Floats:
        places = self.space.to_values(points) if self.space else points
        heights = self.weights / (self.high - self.low).prod(axis=1)
        density = np.empty(len(points))
        for batch in slices(len(points), 256):
            inside = np.ones((len(places[batch]), len(heights)), dtype=bool)
            for own, low, high in zip(places[batch].T, self.low.T, self.high.T, strict=True):
                inside &= (own[:, None] >= low) & (own[:, None] <= high)
            density[batch] = inside @ heights
        with np.errstate(divide="ignore"):
            return np.log(density) + (self.space.log_stretch(points) if self.space else 0.0)


def parse_kernel(text: str) -> Kernel:
    if text == "fitted":
        return FittedKernel()
    shape, _, numbers = text.partition(":")
    try:
        radii = tuple(float(number) for number in numbers.split(","))
    except ValueError:
        radii = ()
    if (
        shape not in ("uniform", "scale", "log10")
        or not radii
        or not all(0 < r < np.inf for r in radii)
    ):
        raise OptionError(
            f"`{text}` is not a kernel",
            "--kernel",
            help="use `fitted`, or radii as in `uniform:2.5,1`, `scale:0.25` or `log10:0.5,0.25`",
        )
    return PublishedKernel(shape, radii)
