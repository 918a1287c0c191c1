"""Design searches: list the topologies that meet a goal, and find the minimal ones.

Chains on the posterior find the common designs, and then mostly find them again with idle links
added. So the rest of the budget alternates two steps: delete links from the designs that are known,
and hunt with chains that are barred from every topology that contains one of them.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from crnlang.arrays import Bools, Floats, Ints
from crnlang.inference.protocols import Context, Options
from crnlang.inference.sling.atlas import pick
from crnlang.inference.sling.chains import Chains
from crnlang.inference.sling.sampling import (
    PLAIN_SWEEPS,
    Sample,
    burn,
    chain_count,
    choose_starts,
    record,
)
from crnlang.inference.sling.space import Space
from crnlang.inference.sling.targets import Loss, Scorer, Scores, Target

_SAMPLING_ENDS, _HUNTING_ENDS = 0.25, 0.92  # As shares of the budget.
_STAGES, _COOLING = 8, 0.7
_ENOUGH_AT_GOAL = 0.3  # The share of chains at the goal at which the tolerance stops falling.
_BACKLOG = 20_000  # Hits that wait for their recheck.
REFIT_CHAINS, REFIT_STEPS = 4, 150  # For each link that is deleted.
_REFIT_HEAT = 0.1  # A refit wants the goal, not the posterior.
_TOPOLOGIES_PER_ROUND = 24
_HUNTERS, _HUNT_STEPS = 400, 300
_PATIENCE = 4  # Hunts in a row that may find nothing.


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
    count = chain_count(budget.limit // (PLAIN_SWEEPS * space.size), options.draws)
    chains = Chains(space, quick, choose_starts(space, quick, count, None, rng)[0], rng)
    chains.watch = solutions.watch
    steps = round(budget.limit * _SAMPLING_ENDS) // count
    seconds, budget.seconds = budget.seconds, budget.seconds and budget.seconds * _SAMPLING_ENDS
    tolerance = _cool(chains, options.tolerance, steps // 3, context)
    sample = record(chains, chains.plain_moves(), steps - steps // 3, options.draws, context)
    budget.seconds = seconds
    solutions.watch(sample.particles, Scores(sample.misfit, goal=sample.goal))
    solutions.recheck()
    tested = _find_minimal(space, replace(quick, loss=chains.loss), solutions, context)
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
        burn(
            chains, chains.plain_moves(), [Loss.of_tolerance(tolerance)], steps // _STAGES, context
        )
    return tolerance


def _find_minimal(space: Space, target: Target, solutions: Solutions, context: Context) -> set[int]:
    """Returns the solutions from which each link was deleted in turn."""
    rng, budget = context.stream.child("minimal").generator(), target.budget
    refit = replace(target, loss=target.loss.heated(_REFIT_HEAT))
    tested: set[int] = set()
    fruitless = 0
    while not (tested and budget.past(1.0)):
        context.progress("seeking minimal designs", min(budget.used / budget.limit, 1))
        waiting = [int(index) for index in solutions.innermost() if index not in tested]
        if chosen := waiting[:_TOPOLOGIES_PER_ROUND]:
            _refit_without_each_link(space, refit, solutions, solutions.particles[chosen], rng)
            tested.update(chosen)
            fruitless = 0
        elif fruitless == _PATIENCE or budget.past(_HUNTING_ENDS):
            break
        else:
            _hunt(space, target, solutions, rng)
            fruitless += 1
    return tested


def _hunt(space: Space, target: Target, solutions: Solutions, rng: np.random.Generator) -> None:
    """Chains start from known designs, cut until they contain none, and from the prior."""
    known = space.signs(solutions.particles[solutions.innermost()]).astype(float)
    sizes = np.abs(known).sum(axis=1)
    if not sizes.all() or not len(space.links):
        return  # Every topology contains the empty one.

    def barred(particles: Floats) -> Bools:
        return np.asarray((space.signs(particles) @ known.T == sizes).any(axis=1))

    count = min(_HUNTERS, 1 + target.budget.limit // (20 * _HUNT_STEPS))
    starts = space.draw(rng, count)
    if len(known):
        starts[count // 4 :] = rng.choice(solutions.particles, count - count // 4)
    while len(rows := np.flatnonzero(barred(starts))):
        starts[rows, space.links[pick(rng, np.abs(space.signs(starts[rows])))]] = 0
    chains = Chains(space, target, starts, rng)
    chains.watch, chains.barred = solutions.watch, barred
    for move in itertools.islice(itertools.cycle(chains.plain_moves()), _HUNT_STEPS):
        if target.budget.late(_HUNTING_ENDS):
            break
        move()
    solutions.recheck()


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
    packed = np.pad(signs.astype(np.int8, order="C"), ((0, 0), (0, 1)))  # Never of length zero.
    return packed.view(f"V{packed.shape[1]}").ravel()
