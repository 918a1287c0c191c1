"""Fit one topology, and approximate its posterior and its evidence by Laplace's method."""

import math
from dataclasses import dataclass

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.inference.sling.curvature import Point, Slopes, free_slopes
from crnlang.inference.sling.space import Space
from crnlang.inference.sling.targets import Target

MAX_ITERATIONS = 30
CONVERGED = 0.15  # A gain in log posterior that is not worth another step.
LONGEST_STEP = 1.5  # In any one coordinate, on the log scale or in prior SDs.
_DAMPINGS = ((0.0,), (0.003, 0.05, 0.5), (5.0, 50.0))  # Tried in turn, relative to the curvature.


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
    point, height = _best_of(space, target, space.clip(start, present)[None])
    if not math.isfinite(height):
        return None
    for iteration in range(MAX_ITERATIONS):
        mode, pull = _approximate(space, target, point, free, height)
        movable = _movable(space, mode, pull)
        promise = pull @ _solve(mode.precision, pull, movable, 0.0) / 2
        if promise < CONVERGED or (iteration and mode.evidence + 2 * promise < worth):
            break
        for dampings in _DAMPINGS:
            trials = [_step(space, mode, _solve(mode.precision, pull, movable, d)) for d in dampings]
            point, height = _best_of(space, target, space.clip(np.array(trials), present))
            if height > mode.height:
                break
        if not height > mode.height + CONVERGED / 3:
            break
    return mode


def _best_of(space: Space, target: Target, particles: Floats) -> tuple[Point, float]:
    scores = target.score(particles)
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
    nudged = _step(space, mode, 1e-5 * np.sign(pull) * np.minimum(space.spread[mode.free], 1))
    return np.flatnonzero((space.clip(nudged, ~space.absent(particle)) == nudged)[mode.free])


def _solve(precision: Floats, pull: Floats, movable: Ints, damping: float) -> Floats:
    block = precision[np.ix_(movable, movable)]
    step = np.zeros(len(pull))
    step[movable] = np.linalg.solve(block + damping * np.diag(block.diagonal()), pull[movable])
    return step


def _step(space: Space, mode: Mode, step: Floats) -> Floats:
    units = np.where(space.logged, 1.0, space.spread)[mode.free]
    longest = np.abs(step / units).max(initial=LONGEST_STEP)
    return shifted(space, mode.point.particle, mode.free, step * (LONGEST_STEP / longest))


def shifted(space: Space, particle: Floats, free: Ints, step: Floats) -> Floats:
    """`particle` with `step` added to its free coordinates."""
    moved = particle.copy()
    logged = space.logged[free]
    moved[free] = np.where(logged, moved[free] * np.exp(step * logged), moved[free] + step)
    return moved
