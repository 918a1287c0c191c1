"""Before the chains run: search for the posterior's modes, and chart them as an atlas."""

from dataclasses import replace

import numpy as np

from crnlang.arrays import Floats
from crnlang.inference.protocols import Context
from crnlang.inference.sling.atlas import Atlas
from crnlang.inference.sling.curvature import suited_steps
from crnlang.inference.sling.search import Search
from crnlang.inference.sling.space import Space
from crnlang.inference.sling.targets import Budget, Problem, Target

MAX_CHARTS = 40
_ANCHORS = 16
# In log evidence, below the best. It is wide because a mode looks worse until it is an anchor.
_CHART_HORIZON = 25.0
_RESTARTS = 6
_SWEPT_LEVELS = np.array([4, 3, 5, 2, 6, 1, 7]) / 8  # The nearest to the median wins a tie.
_CARRIED_OVER = 8  # The modes that start the search again, once the scorer is refined.
# Where each stage ends at the latest, as a share of the budget.
_STAGE_ENDS, _CHARTING_ENDS = (0.15, 0.29, 0.38), 0.46


def survey(
    space: Space, problem: Problem, budget: Budget, context: Context
) -> tuple[Target, Atlas | None]:
    """The target for the chains, and its atlas; none where the misfit has no slopes to follow."""
    target = Target(problem.scorer, problem.loss, budget)
    if not problem.steps:
        return target, None
    modes = np.empty((0, space.size))
    for stage, ends in enumerate(_STAGE_ENDS if problem.refine else _STAGE_ENDS[-1:]):
        if stage < 2:  # Once more when there are links, which may bring their own roughness.
            typical = modes[0] if len(modes) else space.median
            target = replace(target, step=suited_steps(space, target, typical, problem.steps))
        modes = _recall(space, target, modes[:_CARRIED_OVER], ends, context.child("search", stage))
        if problem.refine and len(modes):
            target = replace(target, scorer=problem.refine(modes[:_ANCHORS]))
    # Charted from the particles alone, so that a resumed run gets the very same atlas.
    search = Search(space, target)
    for done, particle in enumerate(modes):
        if done and budget.past(_CHARTING_ENDS):
            break
        context.progress("charting modes", done / len(modes))
        search.chart(particle)
    return target, Atlas.of(space, list(search.expanded.values())) if search.expanded else None


def _recall(space: Space, target: Target, seeds: Floats, ends: float, context: Context) -> Floats:
    """`_search` through the journal, which also keeps what it cost."""
    budget = target.budget

    def compute() -> Floats:
        spent = replace(budget)
        modes = _search(space, replace(target, budget=spent), seeds, ends, context)
        return np.concatenate([[spent.used, spent.failed], modes.ravel()])

    stored = context.journal.recall(context.stream, compute)
    budget.used, budget.failed = int(stored[0]), int(stored[1])
    return stored[2:].reshape(-1, space.size)


def _search(space: Space, target: Target, seeds: Floats, ends: float, context: Context) -> Floats:
    """From the seeds or, without any, from no links at all; then from shakes and prior draws."""
    rng, budget, search = context.stream.generator(), target.budget, Search(space, target)

    def finished() -> bool:
        context.progress(
            "searching topologies", min(budget.used / budget.limit / _CHARTING_ENDS, 1)
        )
        return budget.past(ends)

    for seed in seeds:
        search.visit(seed)
    if not len(seeds):
        search.visit(_swept(space, target), patient=True)
    for attempt in range(_RESTARTS):
        search.run(finished)
        if search.expanded and finished():
            break
        if search.expanded and (len(seeds) or attempt % 2):
            search.shake(rng)
            continue
        pool = space.draw(rng, min(4 * space.size, 1 + budget.limit // 100))
        pool[space.absent(pool) | (space.is_link & (attempt == 0))] = 0
        search.visit(pool[target.loss(target.score(pool).misfit).argmin()], patient=True)
    search.run(finished)
    return search.leaders(MAX_CHARTS, _CHART_HORIZON)


def _swept(space: Space, target: Target) -> Floats:
    """No links, and each ordinary parameter in turn at the best of a few quantiles of its prior.

    Among many parameters, even the best draw of the prior has some in a false basin.
    """
    quantiles = space.quantile(np.tile(_SWEPT_LEVELS[:, None], space.size))
    particle = np.where(space.is_link, 0.0, space.median)
    for column in np.flatnonzero(~space.is_link):
        trials = np.tile(particle, (len(quantiles), 1))
        trials[:, column] = quantiles[:, column]
        particle = trials[target.loss(target.score(trials).misfit).argmin()]
    return particle
