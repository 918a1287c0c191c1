"""The priors of a sparse model, as the coordinates in which its samplers move.

A particle holds plain values. Its coordinates are the log of the size for links and positive
parameters, and the value itself for the rest. Densities here are per unit of coordinate; a link in
its spike counts as one atom, because every move leaves it alone or draws it from the spike's law.
"""

import math
from collections.abc import Sequence

import numpy as np

from crnlang.arrays import Bools, Floats, Ints
from crnlang.model.priors import Prior
from crnlang.model.sparse_priors import Lasso, LinkPrior

SIDES = np.array([-1.0, 1.0])
BINS = 12  # For each side of a slab, equal in the log of the size.


class Space:
    def __init__(self, priors: Sequence[Prior]) -> None:
        self.size = len(priors)
        self._groups = _group_equal(priors)
        self.is_link = np.array([isinstance(prior, LinkPrior) for prior in priors])
        self.links = np.flatnonzero(self.is_link)
        self.low, self.high = np.array([prior.support for prior in priors], dtype=float).T
        self.logged = self.is_link | (self.low >= 0)
        self.max_rate = np.array([p.max_rate if isinstance(p, Lasso) else 0.0 for p in priors])
        self.threshold, self.spike_edge = np.zeros((2, self.size))
        self.bin_edges = np.zeros((self.size, 2, BINS + 1))  # In coordinates.
        self.bin_mass = np.zeros((self.size, 2, BINS))
        for column, prior in enumerate(priors):
            if isinstance(prior, LinkPrior):
                self._describe_link(column, prior)
        self.spike_mass = 1 - self.bin_mass.sum(axis=(1, 2))
        self.median = self.quantile(np.full((1, self.size), 0.5))[0]
        self.spread = self._spreads()

    def _describe_link(self, column: int, prior: LinkPrior) -> None:
        self.threshold[column], self.spike_edge[column] = prior.threshold, prior.spike_edge
        for side, bound in enumerate((-prior.low, prior.high)):
            sizes = np.geomspace(prior.spike_edge, max(bound, prior.spike_edge), BINS + 1)
            self.bin_edges[column, side] = np.log(sizes)
            if bound > prior.spike_edge:
                self.bin_mass[column, side] = np.diff(prior.mass_within(sizes))

    def _spreads(self) -> Floats:
        """The SD of a normal law as high as the prior is at its median; a link's, on one side."""
        height = np.exp(np.where(self.is_link, 0, self.log_densities(self.median[None])[0]))
        slab = np.ptp(self.bin_edges, axis=(1, 2))
        spreads: Floats = np.where(self.is_link, slab, 1 / height) / math.sqrt(2 * math.pi)
        return spreads

    def quantile(self, probabilities: Floats) -> Floats:
        particles = np.empty_like(probabilities)
        for prior, columns in self._groups:
            particles[:, columns] = prior.quantile(probabilities[:, columns])
        return particles

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return self.quantile(rng.random((count, self.size)))

    def draw_spikes(self, rng: np.random.Generator, count: int) -> Floats:
        """Each link from its spike; zero in the other columns."""
        if not self.max_rate.any():
            return np.zeros((count, self.size))
        below = self.bin_mass[:, 0].sum(axis=1)
        drawn = self.quantile(below + rng.random((count, self.size)) * self.spike_mass)
        return np.where(self.absent(drawn), drawn, 0.0)

    def absent(self, particles: Floats) -> Bools:
        return np.abs(particles) < self.spike_edge

    def signs(self, particles: Floats) -> Ints:
        """The topology as users count it: -1, 0 or 1 for each link."""
        counted = np.sign(particles) * (np.abs(particles) >= self.threshold)
        return np.asarray(counted[..., self.links], dtype=np.int64)

    def coordinates(self, particles: Floats) -> Floats:
        """An absent link's coordinate is finite and means nothing."""
        return np.where(self.logged, np.log(np.maximum(np.abs(particles), 1e-300)), particles)

    def values(self, coordinates: Floats, signs: Floats) -> Floats:
        return np.where(self.logged, signs * np.exp(np.minimum(coordinates, 700)), coordinates)

    def clip(self, particles: Floats, present: Bools) -> Floats:
        """Just inside the support, with the `present` links in their slabs."""
        least = np.where(present, self.spike_edge * (1 + 1e-6), 0)
        particles = np.copysign(np.maximum(np.abs(particles), least), particles)
        inside = np.clip(particles, self._inward(self.low, 1), self._inward(self.high, -1))
        return np.where(self.is_link & ~present, 0.0, inside)

    def _inward(self, bounds: Floats, direction: int) -> Floats:
        return bounds * (1 + 1e-9 * direction * np.sign(bounds)) + direction * 1e-300

    def log_densities(self, particles: Floats) -> Floats:
        """Of each entry; `-inf` outside the support."""
        absent = self.absent(particles)
        inside = (particles > self.low) & (particles < self.high) & ~absent
        densities = np.where(absent, np.log(self.spike_mass), -np.inf)
        for prior, columns in self._groups:
            chosen = inside & columns
            densities[chosen] = prior.log_density(particles[chosen])
        return densities + np.log(np.abs(np.where(inside & self.logged, particles, 1.0)))

    def log_prior(self, particles: Floats) -> Floats:
        total: Floats = self.log_densities(particles).sum(axis=1)
        return total


def _group_equal(priors: Sequence[Prior]) -> list[tuple[Prior, Bools]]:
    """Each distinct prior and its columns, so that a family costs one call."""
    distinct: list[Prior] = []
    for prior in priors:
        if prior not in distinct:
            distinct.append(prior)
    return [(prior, np.array([other == prior for other in priors])) for prior in distinct]
