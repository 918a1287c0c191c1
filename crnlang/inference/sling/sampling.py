"""From a problem to posterior draws: search for modes, chart them, and run the chains."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crnlang.arrays import Bools, Floats, Ints
from crnlang.errors import RunError
from crnlang.inference.protocols import Context, Options
from crnlang.inference.sling.atlas import Atlas
from crnlang.inference.sling.chains import Chains, Guide, Move
from crnlang.inference.sling.space import Space
from crnlang.inference.sling.survey import survey
from crnlang.inference.sling.targets import Budget, Loss, Problem, Target

_BURN_IN = 0.2  # Of the chains' steps; twice that without an atlas to start from.
_STAGES = 12
# The budget for each chain, in evaluations for each parameter. More chains make larger batches.
_GUIDED_SWEEPS, PLAIN_SWEEPS = 16, 200


@dataclass(frozen=True)
class Sample:
    """Draws, chain after chain."""

    particles: Floats
    misfit: Floats
    goal: Bools
    chains: Ints
    cut_short: bool  # By the clock.


def sample_posterior(
    space: Space, problem: Problem, budget: Budget, options: Options, context: Context
) -> Sample:
    target, atlas = survey(space, problem, budget, context)
    rng = context.stream.child("chains").generator()
    sweeps = _GUIDED_SWEEPS if atlas else PLAIN_SWEEPS
    count = chain_count(budget.limit // (sweeps * space.size), options.draws)
    target = target.journaled(context, "chains")
    starts, heat = choose_starts(space, target, count, atlas, rng)
    chains = Chains(space, target, starts, rng)
    choose_moves = Guide(chains, atlas).moves if atlas else chains.plain_moves
    steps = max(budget.limit - budget.used, budget.limit // 4) // count
    burn_in = round(steps * _BURN_IN * (1 if atlas else 2))
    stages = [Loss.of_tolerance(tolerance) for tolerance in options.tolerance[:-1]]
    if not (stages or atlas):
        stages = [target.loss.heated(h) for h in np.geomspace(heat, 1, _STAGES)[:-1]]
    burn(chains, choose_moves(), [*stages, target.loss], burn_in * 2 // 3, context)
    chains.recall_stragglers()
    burn(chains, choose_moves(), [target.loss], burn_in // 3, context)
    chains.recall_stragglers()
    return record(chains, choose_moves(), steps - burn_in, options.draws, context)


def chain_count(wanted: int, draws: int) -> int:
    """About `wanted`, within reason, and if possible a number that divides `draws`."""
    most = min(max(wanted, 10), 200, draws)
    return next((n for n in range(most, most // 2, -1) if draws % n == 0), most)


def burn(
    chains: Chains, moves: Sequence[Move], stages: Sequence[Loss], steps: int, context: Context
) -> None:
    """Tune the steps, under each loss in turn."""
    for step, move in zip(range(steps), itertools.cycle(moves)):
        if chains.target.budget.late(0.7):
            break
        chains.loss = stages[step * len(stages) // steps]
        move()
        context.progress("burn-in", step / steps)
    chains.loss = stages[-1]


def record(
    chains: Chains, moves: Sequence[Move], steps: int, draws: int, context: Context
) -> Sample:
    """Stop tuning, run on, and keep `draws` evenly spaced states."""
    chains.tuning = False
    length = -(-draws // len(chains.particles))
    kept, cycle = [], itertools.cycle(moves)
    for draw in range(length):
        for move in itertools.islice(cycle, (draw + 1) * steps // length - draw * steps // length):
            move()
            if chains.target.budget.late():
                break
        kept.append((chains.particles.copy(), chains.misfit.copy(), chains.goal.copy()))
        context.progress("sampling", (draw + 1) / length)
        if chains.target.budget.late():
            break
    particles, misfit, goal = (np.concatenate(np.stack(p, axis=1)) for p in zip(*kept, strict=True))
    labels = np.arange(len(misfit)) // len(kept)
    if not np.isfinite(misfit).all():
        budget = chains.target.budget
        raise RunError(
            "found no parameter values that give a finite distance or likelihood for every chain "
            f"({budget.failed:,} of {budget.used:,} evaluations failed)",
            help="check that the model runs at typical values, and narrow the priors to those",
        )
    cut_short = len(kept) < length
    return Sample(particles[:draws], misfit[:draws], goal[:draws], labels[:draws], cut_short)


def choose_starts(
    space: Space, target: Target, count: int, atlas: Atlas | None, rng: np.random.Generator
) -> tuple[Floats, float]:
    """Resample draws of the atlas or the prior by importance; and their typical excess of loss."""
    pool = (atlas or space).draw(rng, 6 * count)
    pool = pool[np.isfinite(space.log_prior(np.nan_to_num(pool, nan=np.inf)))]
    pool = np.concatenate([pool, space.draw(rng, max(count - len(pool), 0))])
    losses = target.loss(target.score(pool).misfit)
    finite = losses[np.isfinite(losses)]
    heat = max(float(np.median(finite) - finite.min()), 1.0) if len(finite) else 1.0
    log_weights = -losses / heat
    if atlas:
        proposed = np.logaddexp.reduce(atlas.log_parts(pool), axis=1)
        log_weights = space.log_prior(pool) - losses - np.maximum(proposed, -1e300)
        log_weights[np.isinf(proposed)] = -np.inf
    order = np.argsort(-log_weights - rng.gumbel(size=len(pool)), kind="stable")
    return pool[np.resize(order[: min(len(finite), count) or count], count)], heat
