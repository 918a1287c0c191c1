"""A proposal law built from the search's modes: a mixture with one chart for each topology.

In a chart, the ordinary parameters and the topology's own links (its core) follow a Student law
around the mode. Every other link is absent or present independently, with a size drawn from its
predicted posterior, and the core's centre shifts with those sizes so as to keep the fit. The
density is known exactly, so errors in the search cost the chains time, never correctness.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from crnlang.arrays import Bools, Floats, Ints
from crnlang.inference.sling.laplace import Mode
from crnlang.inference.sling.neighbours import Births, soften
from crnlang.inference.sling.space import BINS, SIDES, Space

FREEDOM = 10.0  # Of the Student laws, whose tails cover a posterior that is not quite normal.
_FLATTENING = 0.7  # The power of the evidence that weights a chart, since it is only an estimate.
_LARGEST_GAIN = 3.0  # A link that helps more has a chart of its own.
_PRIOR_SHARE = 0.02


@dataclass(frozen=True)
class Atlas:
    """Arrays with a first axis of charts, padded to all the parameters."""

    space: Space
    log_weight: Floats
    signs: Floats  # (chart, parameter): a core link's sign, 1 if ordinary, 0 outside the core.
    centre: Floats
    root: Floats  # (chart, parameter, parameter): from standard normals to coordinates.
    whitener: Floats  # Its inverse.
    log_norm: Floats
    shift: Floats  # (chart, parameter and side, parameter)
    shares: Floats  # (chart, parameter, 1 + side and bin): the spike, then the slab's bins.

    @classmethod
    def of(cls, space: Space, modes: Sequence[tuple[Mode, Births]]) -> "Atlas":
        charts = [_chart(space, mode, births) for mode, births in modes]
        log_weight, *rest = (np.array(part) for part in zip(*charts, strict=True))
        return cls(space, special.log_softmax(_FLATTENING * log_weight), *rest)

    def log_parts(self, particles: Floats) -> Floats:
        """(particle, chart): each chart's term in the mixture's density."""
        core = self.signs != 0
        slots, widths = self._slots(particles)
        outside = np.log(self.shares[:, np.arange(self.space.size), slots] / widths)
        signs = np.where(self.space.is_link, np.sign(particles) * (slots > 0), 1)
        fits = ((signs == self.signs[:, None]) | ~core[:, None]).all(axis=2)
        offsets = self.space.coordinates(particles) - self.centre[:, None]
        offsets -= soften(self._sizes(particles) @ self.shift, self.space.logged)
        radii = ((offsets @ self.whitener.transpose(0, 2, 1)) ** 2).sum(axis=2)
        student = -(FREEDOM + core.sum(axis=1))[:, None] / 2 * np.log1p(radii / FREEDOM)
        parts = (self.log_weight + self.log_norm)[:, None] + student
        parts += np.where(core[:, None], 0, outside).sum(axis=2)
        return np.where(fits, parts, -np.inf).T

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        charts = pick(rng, np.tile(np.exp(self.log_weight), (count, 1)))
        scales = np.sqrt(FREEDOM / rng.chisquare(FREEDOM, (count, 1)))
        standard = scales * rng.standard_normal((count, self.space.size))
        return self._assemble(charts, standard, self._draw_outside(rng, charts))

    def refresh(
        self, rng: np.random.Generator, particles: Floats, charts: Ints, share: Floats, turn: Floats
    ) -> Floats:
        """Redraw a `share` of the links outside the core, and rotate the core towards a new draw.

        The step is reversible for the chart's law. The core moves with the links, keeping the fit.
        """
        offsets = self.space.coordinates(particles) - self._centres(charts, particles)
        standard = (self.whitener[charts] @ offsets[..., None])[..., 0]
        freedom = FREEDOM + (self.signs[charts] != 0).sum(axis=1)
        scales = np.sqrt((FREEDOM + (standard**2).sum(axis=1)) / rng.chisquare(freedom))
        fresh = scales[:, None] * rng.standard_normal(standard.shape)
        standard = np.sqrt(1 - turn**2)[:, None] * standard + turn[:, None] * fresh
        redrawn = rng.random(particles.shape) < share[:, None]
        outside = np.where(redrawn, self._draw_outside(rng, charts), particles)
        return self._assemble(charts, standard, outside)

    def _assemble(self, charts: Ints, standard: Floats, outside: Floats) -> Floats:
        """NaN where a core link falls out of its slab, which rejects the particle."""
        signs = self.signs[charts]
        coordinates = self._centres(charts, outside)
        coordinates += (self.root[charts] @ standard[..., None])[..., 0]
        core = self.space.values(coordinates, signs)
        return np.where(signs != 0, np.where(self.space.absent(core), np.nan, core), outside)

    def _centres(self, charts: Ints, particles: Floats) -> Floats:
        shifts = (self._sizes(particles)[:, None] @ self.shift[charts])[:, 0]
        return np.asarray(self.centre[charts] + soften(shifts, self.space.logged))

    def _sizes(self, particles: Floats) -> Floats:
        sizes: Floats = np.maximum(particles[..., None] * SIDES, 0)
        return sizes.reshape(len(particles), -1)

    def _draw_outside(self, rng: np.random.Generator, charts: Ints) -> Floats:
        slots = pick(rng, self.shares[charts])
        side, place = np.divmod(np.maximum(slots - 1, 0), BINS)
        least, width = self._bins(side)
        slab = SIDES[side] * np.exp(least + width * (place + rng.random(slots.shape)))
        return np.where(slots > 0, slab, self.space.draw_spikes(rng, len(charts)))

    def _slots(self, particles: Floats) -> tuple[Ints, Floats]:
        """Each link's place in `shares`, and that place's width."""
        side = (particles > 0).astype(np.int64)
        least, width = self._bins(side)
        in_slab = self.space.is_link & ~self.space.absent(particles)
        width = np.where(in_slab, width, 1.0)
        place = np.clip((self.space.coordinates(particles) - least) / width, 0, BINS - 1)
        return np.where(in_slab, 1 + side * BINS + place.astype(np.int64), 0), width

    def _bins(self, side: Ints) -> tuple[Floats, Floats]:
        edges = self.space.bin_edges[np.arange(self.space.size), side, :2]
        return edges[..., 0], edges[..., 1] - edges[..., 0]


def pick(rng: np.random.Generator, weights: Floats | Ints | Bools) -> Ints:
    """An index along the last axis, in proportion to `weights`."""
    running = weights.cumsum(axis=-1)
    marks = rng.random((*weights.shape[:-1], 1)) * running[..., -1:]
    return np.asarray((running[..., :-1] <= marks).sum(axis=-1), dtype=np.int64)


def _chart(space: Space, mode: Mode, births: Births) -> tuple[Floats | float, ...]:
    """One row of each of the atlas's arrays."""
    particle, block = mode.point.particle, np.ix_(mode.free, mode.free)
    signs = np.where(space.is_link, np.sign(particle), 1.0)
    root, whitener = np.zeros((2, space.size, space.size))
    whitener[block] = np.linalg.cholesky(mode.precision).T
    root[block] = np.linalg.inv(whitener[block])
    count = len(mode.free)
    log_norm = math.lgamma((FREEDOM + count) / 2) - math.lgamma(FREEDOM / 2)
    log_norm += np.log(whitener[block].diagonal()).sum() - count / 2 * math.log(FREEDOM * math.pi)
    shift = np.zeros((2 * space.size, space.size))
    shift[np.ix_(2 * births.columns + births.sides, mode.free)] = births.shift
    shares = _shares(space, mode, births)
    log_weight = mode.evidence - np.log(shares[signs == 0, 0]).sum()
    return log_weight, signs, space.coordinates(particle), root, whitener, log_norm, shift, shares


def _shares(space: Space, mode: Mode, births: Births) -> Floats:
    edges = space.bin_edges[births.columns, births.sides]
    sizes = np.exp((edges[:, 1:] + edges[:, :-1]) / 2)
    # A link that takes over another term's work can take no more than all of it. That is one guess
    # at its effect, and the plain size is the other.
    takeover = (-births.shift * space.logged[mode.free]).max(axis=1, initial=0)[:, None]
    effects = np.array([sizes, sizes / (1 + takeover * sizes)])
    gains = -births.slope[:, None] * effects - births.curvature[:, None] * effects**2 / 2
    factors = np.exp(np.minimum(gains, _LARGEST_GAIN)).mean(axis=0) + _PRIOR_SHARE
    slab = space.bin_mass.copy()
    slab[births.columns, births.sides] *= factors
    shares = np.column_stack([space.spike_mass, slab.reshape(space.size, -1)]) + 1e-300
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))
