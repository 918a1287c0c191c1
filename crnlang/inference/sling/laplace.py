"""Fit one topology, and approximate its posterior and its evidence by Laplace's method."""

import math
from dataclasses import dataclass

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.inference.sling.curvature import Point, Slopes, free_slopes
from crnlang.inference.sling.space import Space
from crnlang.inference.sling.targets import Scores, Target

MAX_ITERATIONS = 30
CONVERGED = 0.15  # A gain in log posterior that is not worth another step.
LONGEST_STEP = 1.5  # In any one coordinate, on the log scale or in prior SDs.
_DAMPINGS = ((0.0, 0.003, 0.1), (1.0, 10.0, 100.0))  # Tried in turn, relative to the curvature.


@dataclass(frozen=True)
class Mode:
    """The best point found for a topology, and the normal law that stands for its posterior."""

    point: Point
    free: Ints  # The ordinary parameters and the links that are present.
    slopes: Slopes
    weight: float  # The loss for each unit of misfit, here.
    precision: Floats  # Among the free coordinates, with the prior's share.
    height: float  # The log posterior density.
    evidence: float


def fit_topology(space: Space, target: Target, start: Floats, worth: float) -> Mode | None:
    """Levenberg-Marquardt on the links that `start` holds; None if the model fails there.

    It stops early once the evidence plainly cannot reach `worth`.
    """
    present = ~space.absent(start)
    free = np.flatnonzero(present)
    first = space.clip(start, present)[None]
    point, height = _highest(space, target, first, target.score(first))
    if not math.isfinite(height):
        return None
    for iteration in range(MAX_ITERATIONS):
        mode, pull = _approximate(space, target, point, free, height)
        movable = _movable(space, mode, pull)
        promise = pull @ _solve(mode, pull, movable, 0.0) / 2
        hopeless = iteration and mode.evidence + 2 * promise < worth
        if promise < CONVERGED or hopeless or target.budget.late(0.5):
            break
        point, height = _advance(space, target, mode, pull, movable)
        if not height > mode.height + CONVERGED / 3:
            break
    return mode


def _advance(
    space: Space, target: Target, mode: Mode, pull: Floats, movable: Ints
) -> tuple[Point, float]:
    """The best of several damped steps, each also bent back onto the floor of a curved valley."""
    present, origin = ~space.absent(mode.point.particle), mode.point.residuals
    for dampings in _DAMPINGS:
        steps = np.array([_limited(space, mode, _solve(mode, pull, movable, d)) for d in dampings])
        trials = space.clip(shifted(space, mode.point.particle, mode.free, steps), present)
        scores = target.score(trials)
        best = _highest(space, target, trials, scores)
        promise = steps[0] @ pull - steps[0] @ mode.precision @ steps[0] / 2
        disappointing = best[1] < mode.height + 0.7 * promise
        if disappointing and origin is not None and scores.residuals is not None:
            # Geodesic acceleration (Transtrum and Sethna 2012): undo what was not linear.
            errors = np.nan_to_num(scores.residuals - origin - steps @ mode.slopes.change)
            pulls = -mode.weight * errors @ mode.slopes.change.T
            bends = [_solve(mode, p, movable, d) for p, d in zip(pulls, dampings, strict=True)]
            steps += [_limited(space, mode, bend) for bend in bends]
            trials = space.clip(shifted(space, mode.point.particle, mode.free, steps), present)
            bent = _highest(space, target, trials, target.score(trials))
            best = max(best, bent, key=lambda pair: pair[1])
        if best[1] > mode.height:
            break
    return best


def _highest(
    space: Space, target: Target, particles: Floats, scores: Scores
) -> tuple[Point, float]:
    heights = space.log_prior(particles) - target.loss(scores.misfit)
    best = int(heights.argmax())
    return Point.pick(particles, scores, best), float(heights[best])


def _approximate(
    space: Space, target: Target, point: Point, free: Ints, height: float
) -> tuple[Mode, Floats]:
    """The normal law at `point`, and the gradient of the log posterior there."""
    slopes = free_slopes(space, target, point, free)
    weight = target.loss.slope(point.misfit)
    # Whitened by the prior, so that a direction that the data leaves flat adds no evidence.
    spreads = np.outer(space.spread[free], space.spread[free])
    curvatures, axes = np.linalg.eigh(weight * slopes.hessian * spreads)
    curvatures = np.maximum(np.abs(curvatures), 1e-12 * curvatures.max(initial=0)) + 1
    precision = (axes * curvatures) @ axes.T / spreads
    log_volume = np.log(2 * math.pi * space.spread[free] ** 2 / curvatures).sum() / 2
    mode = Mode(point, free, slopes, weight, precision, height, height + float(log_volume))
    nearby = space.log_densities(point.particle + np.outer((0, 1e-4), slopes.steps.sum(axis=0)))
    prior_pull = (nearby[1, free] - nearby[0, free]) / (1e-4 * slopes.lengths)
    at_edge = space.absent(point.particle + 1e-4 * slopes.steps.sum(axis=0))[free]
    return mode, np.where(at_edge, 0, prior_pull) - weight * slopes.gradient


def _movable(space: Space, mode: Mode, pull: Floats) -> Ints:
    """The free coordinates that are not pressed against a bound."""
    particle = mode.point.particle
    nudge = 1e-5 * np.sign(pull) * np.minimum(space.spread[mode.free], 1)
    nudged = shifted(space, particle, mode.free, nudge)
    return np.flatnonzero((space.clip(nudged, ~space.absent(particle)) == nudged)[mode.free])


def _solve(mode: Mode, pull: Floats, movable: Ints, damping: float) -> Floats:
    block = mode.precision[np.ix_(movable, movable)]
    step = np.zeros(len(pull))
    step[movable] = np.linalg.solve(block + damping * np.diag(block.diagonal()), pull[movable])
    return step


def _limited(space: Space, mode: Mode, step: Floats) -> Floats:
    units = np.where(space.logged, 1.0, space.spread)[mode.free]
    return np.asarray(step * LONGEST_STEP / np.abs(step / units).max(initial=LONGEST_STEP))


def shifted(space: Space, particle: Floats, free: Ints, steps: Floats) -> Floats:
    """`particle` with a step, or each row of steps, added to its free coordinates."""
    moved = np.tile(particle, (*steps.shape[:-1], 1))
    logged, values = space.logged[free], particle[free]
    moved[..., free] = np.where(logged, values * np.exp(steps * logged), values + steps)
    return moved
