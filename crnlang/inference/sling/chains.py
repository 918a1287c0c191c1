"""Metropolis-Hastings chains that advance in step, so that every evaluation is a batch."""

import math
from collections.abc import Callable

import numpy as np

from crnlang.arrays import Bools, Floats
from crnlang.inference.sling.atlas import Atlas, pick
from crnlang.inference.sling.moves import Proposal, Walk, drift, flip, prior_ratio, swap
from crnlang.inference.sling.space import Space
from crnlang.inference.sling.targets import Loss, Scores, Target

Move = Callable[[], None]

_STRAGGLING = 15.0  # In log density below the best chain, besides one for each parameter.
_USEFUL_ACCEPTANCE = 0.08


class Chains:
    """The chains' states, and the moves that change them. Each leaves the posterior invariant."""

    def __init__(
        self, space: Space, target: Target, starts: Floats, rng: np.random.Generator
    ) -> None:
        self.space, self.target, self.rng = space, target, rng
        self.loss: Loss = target.loss  # Looser than the target's in the stages of burn-in.
        self.tuning = True
        self.watch: Callable[[Floats, Scores], None] | None = None  # Sees every evaluation.
        self.barred: Callable[[Floats], Bools] | None = None  # Where no chain may go.
        self.particles = starts.copy()
        scores = target.score(starts)
        self.misfit = scores.misfit.copy()
        self.goal = np.zeros(len(starts), bool) if scores.goal is None else scores.goal.copy()
        self._walk = Walk(space)

    def plain_moves(self) -> list[Move]:
        if not len(self.space.links):
            return [self.walk, self.drift]
        return [self.walk, self.flip, self.drift, self.flip, self.walk, self.swap]

    def walk(self) -> None:
        accepted = self.consider(self._walk.propose(self.rng, self.particles))
        if self.tuning:
            self._walk.tune(accepted)

    def drift(self) -> None:
        self.consider(drift(self.space, self.rng, self.particles))

    def flip(self) -> None:
        self.consider(flip(self.space, self.rng, self.particles))

    def swap(self) -> None:
        self.consider(swap(self.space, self.rng, self.particles))

    def recall_stragglers(self) -> None:
        """In burn-in: restart from another chain any that is stuck where no posterior mass lies."""
        heights = self.space.log_prior(self.particles) - self.loss(self.misfit)
        lost = heights < heights.max() - _STRAGGLING - self.space.size
        sources = self.rng.choice(np.flatnonzero(~lost), lost.sum())
        for state in (self.particles, self.misfit, self.goal):
            state[lost] = state[sources]

    def consider(self, proposal: Proposal) -> Bools:
        """Accept or reject for each chain. What the prior rules out is never evaluated."""
        allowance = proposal.log_ratio + self.rng.exponential(size=len(self.particles))
        accepted = np.zeros(len(self.particles), bool)
        rows = np.flatnonzero(allowance > -np.inf)
        if self.barred:
            rows = rows[~self.barred(proposal.particles[rows])]
        if not len(rows):
            return accepted
        particles = proposal.particles[rows]
        scores = self.target.score(particles)
        if self.watch:
            self.watch(particles, scores)
        old = self.loss(self.misfit[rows])
        # A chain that started where the model fails walks under the prior until it gets out.
        good = np.where(
            np.isinf(old), allowance[rows] > 0, self.loss(scores.misfit) < old + allowance[rows]
        )
        rows = rows[good]
        accepted[rows] = True
        self.particles[rows], self.misfit[rows] = particles[good], scores.misfit[good]
        if scores.goal is not None:
            self.goal[rows] = scores.goal[good]
        return accepted


class Guide:
    """Moves from an atlas. Both are accepted by the ratio of posterior to atlas density.

    For `jump` that is the independence sampler's rule. `refresh` first draws the chart that the
    chain stands in, given its state, and then takes a step that is reversible for that chart.
    """

    def __init__(self, chains: Chains, atlas: Atlas) -> None:
        self.chains, self.atlas = chains, atlas
        self._seen = chains.particles.copy()
        self._parts = atlas.log_parts(self._seen)
        self._proposed = self._accepted = 0
        self._boldness = 0.5  # How much of a state `refresh` typically renews.

    def moves(self) -> list[Move]:
        """Some need no atlas, to reach what the search missed; most, if it has served badly."""
        plain, guided = self.chains.plain_moves(), [self.jump, self.refresh]
        if self._accepted < _USEFUL_ACCEPTANCE * self._proposed:
            return [*plain, *guided]
        return [move for own in plain for move in (*guided * 3, own)]

    def jump(self) -> None:
        self._catch_up()
        self._consider(self.atlas.draw(self.chains.rng, len(self._seen)))

    def refresh(self) -> None:
        self._catch_up()
        rng, links = self.chains.rng, len(self.chains.space.links)
        top = self._parts.max(axis=1, keepdims=True)
        charts = pick(rng, np.exp(self._parts - np.where(np.isfinite(top), top, 0)))
        boldness = np.minimum(self._boldness * np.exp(rng.uniform(-0.7, 0.7, (2, len(charts)))), 1)
        share, turn = np.maximum(boldness[0], 1 / max(links, 1)), boldness[1]
        accepted = self._consider(self.atlas.refresh(rng, self._seen, charts, share, turn))
        if self.chains.tuning:
            self._boldness = min(self._boldness * math.exp(accepted.mean() - 0.4), 1.0)

    def _catch_up(self) -> None:
        changed = (self._seen != self.chains.particles).any(axis=1)
        if changed.any():
            self._seen[changed] = self.chains.particles[changed]
            self._parts[changed] = self.atlas.log_parts(self._seen[changed])

    def _consider(self, particles: Floats) -> Bools:
        charted = np.isfinite(self._parts).any(axis=1)
        valid = np.asarray(charted & np.isfinite(particles).all(axis=1))
        particles = np.where(valid[:, None], particles, self._seen)
        parts = self.atlas.log_parts(particles)
        log_ratio = np.where(valid, prior_ratio(self.chains.space, self._seen, particles), -np.inf)
        log_ratio[valid] += np.logaddexp.reduce(self._parts[valid], axis=1)
        log_ratio[valid] -= np.logaddexp.reduce(parts[valid], axis=1)
        accepted = self.chains.consider(Proposal(particles, log_ratio))
        self._seen[accepted], self._parts[accepted] = particles[accepted], parts[accepted]
        self._proposed += len(accepted)
        self._accepted += int(accepted.sum())
        return accepted
