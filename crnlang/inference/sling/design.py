"""Design searches: list the topologies that meet a goal, and find the minimal ones."""

from dataclasses import dataclass, replace

import numpy as np

from crnlang.arrays import Bools, Floats, Ints
from crnlang.inference.protocols import Context, Options
from crnlang.inference.sling.chains import Chains
from crnlang.inference.sling.sampling import Sample, burn, chain_count, choose_starts, record
from crnlang.inference.sling.space import Space
from crnlang.inference.sling.targets import Loss, Scorer, Scores, Target

_EXPLORING = 0.55  # The share of the budget for the chains; the rest deletes links.
_STAGES, _COOLING = 8, 0.7
_ENOUGH_AT_GOAL = 0.3  # The share of chains at the goal at which the tolerance stops falling.
_BACKLOG = 20_000  # Hits that wait for their recheck.
REFIT_CHAINS, REFIT_STEPS = 4, 150  # For each link that is deleted.
_REFIT_COOLING = 0.3  # A refit wants the goal, not the posterior.
_TOPOLOGIES_PER_ROUND = 24


class Solutions:
    """For each topology, a particle that meets the goal under the accurate scorer."""

    def __init__(self, space: Space, accurate: Target) -> None:
        self._space, self._accurate = space, accurate
        self.particles, self.misfit = np.empty((0, space.size)), np.empty(0)
        self._backlog: list[Floats] = []
        self._waiting = 0

    def watch(self, particles: Floats, scores: Scores) -> None:
        hits = np.column_stack([scores.misfit, particles])[scores.goal]
        self._backlog.append(hits)
        self._waiting += len(hits)
        if self._waiting > _BACKLOG:
            self.recheck()

    def recheck(self) -> None:
        """Try the best waiting hit of each new topology, with its uncounted links at zero."""
        hits = np.concatenate([np.empty((0, self._space.size + 1)), *self._backlog])
        self._backlog, self._waiting = [], 0
        hits = hits[np.argsort(hits[:, 0], kind="stable"), 1:]
        everything = np.concatenate([self.particles, hits])
        _, firsts = np.unique(_keys(self._space.signs(everything)), return_index=True)
        fresh = everything[firsts[firsts >= len(self.particles)]]
        if len(fresh):
            fresh[np.abs(fresh) < self._space.threshold] = 0
            scores = self._accurate.score(fresh)
            self.particles = np.concatenate([self.particles, fresh[scores.goal]])
            self.misfit = np.concatenate([self.misfit, scores.misfit[scores.goal]])

    def innermost(self) -> Ints:
        """The solutions that contain no other, smallest first."""
        signs = self._space.signs(self.particles)
        sizes = np.abs(signs).sum(axis=1)
        remaining, found = np.argsort(sizes, kind="stable"), []
        while len(remaining):
            smallest = remaining[0]
            found.append(smallest)
            remaining = remaining[signs[remaining] @ signs[smallest] < sizes[smallest]]
        return np.array(found, dtype=np.int64)


@dataclass(frozen=True)
class Designs:
    sample: Sample
    tolerance: float
    particles: Floats
    misfit: Floats
    minimal: Bools
    untested: int  # Solutions that contain no other, but whose links there was no budget to delete.


def search_designs(
    space: Space, quick: Target, accurate: Scorer, options: Options, context: Context
) -> Designs:
    budget, rng = quick.budget, context.stream.child("designs").generator()
    solutions = Solutions(space, replace(quick, scorer=accurate).journaled(context, "rechecks"))
    quick = quick.journaled(context, "designs")
    count = chain_count(budget.limit // (200 * space.size), options.draws)
    chains = Chains(space, quick, choose_starts(space, quick, count, None, rng)[0], rng)
    chains.watch = solutions.watch
    steps = round(budget.limit * _EXPLORING) // count
    seconds, budget.seconds = budget.seconds, budget.seconds and budget.seconds * _EXPLORING
    tolerance = _cool(chains, options.tolerance, steps // 3, context)
    sample = record(chains, chains.plain_moves(), steps - steps // 3, options.draws, context)
    budget.seconds = seconds
    solutions.watch(sample.particles, Scores(sample.misfit, goal=sample.goal))
    solutions.recheck()
    refit = replace(quick, loss=Loss.of_tolerance(tolerance * _REFIT_COOLING))
    tested = _prune(space, refit, solutions, context)
    innermost = solutions.innermost()
    minimal = np.isin(np.arange(len(solutions.misfit)), np.intersect1d(innermost, list(tested)))
    untested = len(innermost) - int(minimal.sum())
    return Designs(sample, tolerance, solutions.particles, solutions.misfit, minimal, untested)


def _cool(chains: Chains, schedule: tuple[float, ...], steps: int, context: Context) -> float:
    """Burn in under the schedule or, without one, lower the tolerance until designs abound."""
    if schedule:
        burn(chains, chains.plain_moves(), list(map(Loss.of_tolerance, schedule)), steps, context)
        return schedule[-1]
    distances = np.sqrt(2 * chains.misfit[np.isfinite(chains.misfit)])
    tolerance = float(np.median(distances)) / 3 if distances.any() else 1.0
    tolerance = tolerance or float(distances.mean()) / 3
    for stage in range(_STAGES):
        if stage and chains.goal.mean() < _ENOUGH_AT_GOAL:
            tolerance *= _COOLING
        burn(chains, chains.plain_moves(), [Loss.of_tolerance(tolerance)], steps // _STAGES, context)
    return tolerance


def _prune(space: Space, target: Target, solutions: Solutions, context: Context) -> set[int]:
    """Delete each link of each innermost solution, and refit. Returns the solutions so tested."""
    tested: set[int] = set()
    rng, budget = context.stream.child("pruning").generator(), target.budget
    while not (tested and budget.past(1.0)):
        waiting = [int(index) for index in solutions.innermost() if index not in tested]
        if not waiting:
            break
        context.progress("deleting links", len(tested) / (len(tested) + len(waiting)))
        chosen = waiting[:_TOPOLOGIES_PER_ROUND]
        _refit_without_each_link(space, target, solutions, solutions.particles[chosen], rng)
        tested.update(chosen)
    return tested


def _refit_without_each_link(
    space: Space, target: Target, solutions: Solutions, parents: Floats, rng: np.random.Generator
) -> None:
    owners, columns = np.nonzero(parents * space.is_link)
    if not len(owners):
        return
    starts = parents[owners]
    starts[np.arange(len(owners)), columns] = 0
    chains = Chains(space, target, np.repeat(starts, REFIT_CHAINS, axis=0), rng)
    chains.watch = solutions.watch
    solutions.watch(chains.particles, Scores(chains.misfit, goal=chains.goal))
    for _ in range(REFIT_STEPS):
        chains.drift()
    solutions.recheck()


def _keys(signs: Ints) -> Floats:
    """Each row as one sortable item."""
    packed = np.ascontiguousarray(signs, dtype=np.int8)
    return packed.view(f"V{signs.shape[1]}").ravel()
