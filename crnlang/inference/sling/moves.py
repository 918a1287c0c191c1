"""Moves that need nothing but the priors. Each proposes one new particle for every chain."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from crnlang.arrays import Bools, Floats, Ints
from crnlang.inference.sling.atlas import pick
from crnlang.inference.sling.space import SIDES, Space

_TARGET_ACCEPTANCE = 0.35


@dataclass(frozen=True)
class Proposal:
    particles: Floats
    log_ratio: Floats  # Of the priors and the proposal densities: all but the change in loss.


class Walk:
    """One parameter of each chain takes a normal step, whose width is tuned during burn-in.

    For a `lasso` prior this is the Gibbs step of SLInG (Jørgensen et al. 2026): the Laplace rate is
    drawn given the parameter, and the parameter then moves under that rate.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        self.is_lasso = space.max_rate > 0
        self.widest = np.where(self.is_lasso, space.high - space.low, 2 * space.spread)
        self.widths = self.widest / 8
        self._tuned = np.zeros(0, dtype=np.int64)  # Of the last proposal; -1 where it had no say.

    def propose(self, rng: np.random.Generator, particles: Floats) -> Proposal:
        space, rows = self.space, np.arange(len(particles))
        movable = self.is_lasso | ~space.absent(particles)
        columns = pick(rng, movable)
        old = particles[rows, columns]
        # Chains in different topologies need different widths, so each step draws its own.
        widths = self.widths[columns] * np.exp(rng.uniform(-1.5, 1.0, len(rows)))
        noise = rng.standard_normal(len(rows))
        is_lasso = self.is_lasso[columns]
        rates = np.ones(len(rows))
        rates[is_lasso] = _laplace_rates(rng, old[is_lasso], space.max_rate[columns[is_lasso]])
        limited = is_lasso & (widths > 2 / rates)
        step = np.where(limited, 2 / rates, widths) * noise
        scaled = space.logged[columns] & ~is_lasso
        new = np.where(scaled, old * np.exp(step * scaled), old + step)
        moved = particles.copy()
        moved[rows, columns] = new
        inside = (new > space.low[columns]) & (new < space.high[columns])
        inside &= is_lasso | (np.abs(new) >= space.spike_edge[columns])
        laplace = rates * (np.abs(old) - np.abs(new))
        log_ratio = np.where(is_lasso, laplace, prior_ratio(space, particles, moved))
        self._tuned = np.where(limited | ~movable[rows, columns], -1, columns)
        return Proposal(moved, np.where(inside, log_ratio, -np.inf))

    def tune(self, accepted: Bools) -> None:
        counted = self._tuned >= 0
        columns, excess = self._tuned[counted], accepted[counted] - _TARGET_ACCEPTANCE
        tries = np.bincount(columns, minlength=self.space.size)
        drift = np.bincount(columns, excess, self.space.size) / (tries + 2)
        self.widths = np.minimum(self.widths * np.exp(drift), self.widest)


def _laplace_rates(rng: np.random.Generator, values: Floats, limits: Floats) -> Floats:
    """Gamma(2, rate |value|), cut at `limits`."""
    scaled = np.maximum(np.abs(values) * limits, 1e-9)
    below = special.gammainc(2, scaled) * (1 - rng.random(len(values)))
    rates: Floats = np.minimum(special.gammaincinv(2, below) / scaled, 1) * limits
    return rates


def drift(space: Space, rng: np.random.Generator, particles: Floats) -> Proposal:
    """Several coordinates move at once, by a random scale. The topology stays."""
    count, absent = len(particles), space.absent(particles)
    moving = ~absent & (rng.random(particles.shape) < rng.uniform(0.15, 0.7, (count, 1)))
    scales = np.exp(rng.uniform(-3.5, -0.5, (count, 1))) * space.spread
    steps = scales * rng.standard_normal(particles.shape) * moving
    moved = np.where(space.logged, particles * np.exp(steps * space.logged), particles + steps)
    valid = moving.any(axis=1) & (space.absent(moved) == absent).all(axis=1)
    return Proposal(moved, np.where(valid, prior_ratio(space, particles, moved), -np.inf))


def flip(space: Space, rng: np.random.Generator, particles: Floats) -> Proposal:
    """One link jumps between its spike and its slab."""
    return _toggle(space, rng, particles, [rng.choice(space.links, len(particles))])


def swap(space: Space, rng: np.random.Generator, particles: Floats) -> Proposal:
    """One link dies as another is born. The counts stay, so choosing them is symmetric."""
    absent = space.absent(particles)
    present = space.is_link & ~absent
    proposal = _toggle(space, rng, particles, [pick(rng, present), pick(rng, absent)])
    possible = present.any(axis=1) & absent.any(axis=1)
    return Proposal(proposal.particles, np.where(possible, proposal.log_ratio, -np.inf))


def _toggle(
    space: Space, rng: np.random.Generator, particles: Floats, choices: list[Ints]
) -> Proposal:
    """A newborn link is log-uniform in size, and a dead one is drawn from its spike."""
    rows, moved = np.arange(len(particles)), particles.copy()
    absent, spikes = space.absent(particles), space.draw_spikes(rng, len(particles))
    correction = np.zeros(len(rows))
    for columns in choices:
        edges = space.bin_edges[columns]
        widths = edges[..., -1] - edges[..., 0]
        sides = pick(rng, widths)
        sizes = np.exp(edges[rows, sides, 0] + widths[rows, sides] * rng.random(len(rows)))
        born = absent[rows, columns]
        moved[rows, columns] = np.where(born, SIDES[sides] * sizes, spikes[rows, columns])
        correction += np.where(born, 1, -1) * np.log(widths.sum(axis=1) + 1e-300)
    return Proposal(moved, prior_ratio(space, particles, moved) + correction)


def prior_ratio(space: Space, old: Floats, new: Floats) -> Floats:
    both = space.log_prior(np.concatenate([old, new]))
    return both[len(old) :] - both[: len(old)]
