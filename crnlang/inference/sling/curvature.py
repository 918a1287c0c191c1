"""A quadratic model of the misfit near one particle, by finite differences.

Steps are taken in plain values, in which a model is most often nearly linear, and are expressed
per unit of coordinate. With residuals the curvature is Gauss and Newton's, at one evaluation for
each direction; without them it costs one more for each pair.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.inference.sling.space import Space
from crnlang.inference.sling.targets import Scores, Target

_BEND = 0.05  # The most that a change may depart from a line, as a share of its size.


@dataclass(frozen=True)
class Point:
    particle: Floats
    misfit: float
    residuals: Floats | None

    @classmethod
    def pick(cls, particles: Floats, scores: Scores, row: int) -> "Point":
        residuals = None if scores.residuals is None else scores.residuals[row]
        return cls(particles[row], float(scores.misfit[row]), residuals)


@dataclass(frozen=True)
class Slopes:
    """The misfit's derivatives along some directions, each of which changes one parameter."""

    gradient: Floats
    hessian: Floats  # Among the directions.
    steps: Floats  # (direction, parameter): the steps that were taken.
    lengths: Floats  # Of those steps, in the directions' units.
    change: Floats  # The residuals' derivatives or, without residuals, each step's misfit.


def nudges(space: Space, particle: Floats, step: Floats | float) -> Floats:
    """A small change for each parameter, with room for two of them inside its bounds."""
    # An absent link has no size of its own, so it takes one from the middle of its slab.
    birth = np.sqrt(2 * space.threshold * np.where(space.is_link, space.high - space.low, 0))
    units = np.where(space.absent(particle), birth, np.where(space.logged, particle, space.spread))
    ahead = particle + 2 * step * units
    return np.where((ahead > space.low) & (ahead < space.high), step * units, -step * units)


def suited_steps(
    space: Space, target: Target, particle: Floats, choices: Sequence[float]
) -> Floats:
    """For each parameter, the shortest of the steps over which the residuals change in a line.

    A longer one bends, and so makes a ridge seem to be pinned down by the data.
    """
    steps, columns = np.full(space.size, choices[-1]), np.arange(space.size)
    for step in choices[:-1]:
        changes = np.diag(nudges(space, particle, step))[columns]
        trials = np.vstack([particle, particle + changes, particle + 2 * changes])
        residuals = target.score(trials).residuals
        assert residuals is not None
        with np.errstate(all="ignore"):
            near, far = np.split(residuals[1:] - residuals[0], 2)
            straight = np.linalg.norm(far - 2 * near, axis=1) < _BEND * np.linalg.norm(far, axis=1)
        steps[columns[straight]], columns = step, columns[~straight]
    return steps


def free_slopes(space: Space, target: Target, point: Point, free: Ints) -> Slopes:
    """Along the coordinates of the parameters that are not absent."""
    changes = nudges(space, point.particle, target.step)
    lengths = changes[free] / np.where(space.logged, point.particle, 1.0)[free]
    slopes = _probe(target, point, np.diag(changes)[free], lengths)
    if point.residuals is None:
        first, second = np.triu_indices(len(free), 1)
        mixed = _mixed(target, point, slopes, first, slopes, second)
        slopes.hessian[first, second] = slopes.hessian[second, first] = mixed
    return slopes


def birth_slopes(
    target: Target, point: Point, free: Slopes, columns: Ints, values: Floats
) -> tuple[Slopes, Floats]:
    """Along the sizes of absent links, tried at `values`; and the (free, birth) mixed terms."""
    steps = np.eye(len(point.particle))[columns] * values[:, None]
    births = _probe(target, point, steps, np.abs(values))
    if point.residuals is not None:
        return births, free.change @ births.change.T
    first, second = np.indices((len(free.lengths), len(columns))).reshape(2, -1)
    mixed = _mixed(target, point, free, first, births, second)
    return births, mixed.reshape(len(free.lengths), len(columns))


def _probe(target: Target, point: Point, steps: Floats, lengths: Floats) -> Slopes:
    if not len(steps):
        width = () if point.residuals is None else point.residuals.shape
        return Slopes(np.zeros(0), np.zeros((0, 0)), steps, lengths, np.zeros((0, *width)))
    near = target.score(point.particle + steps)
    if near.residuals is None or point.residuals is None:
        far = target.score(point.particle + 2 * steps).misfit
        gradient = _finite((4 * near.misfit - far - 3 * point.misfit) / (2 * lengths))
        diagonal = _finite((far - 2 * near.misfit + point.misfit) / lengths**2)
        return Slopes(gradient, np.diag(diagonal), steps, lengths, near.misfit)
    jacobian = _finite((near.residuals - point.residuals) / lengths[:, None])
    # What the residuals leave out is a likelihood's n log(sd), where the noise is fitted.
    squares = (near.residuals**2).sum(axis=1) - point.residuals @ point.residuals
    rest = _finite((near.misfit - point.misfit - squares / 2) / lengths)
    hessian = jacobian @ jacobian.T + np.outer(rest, rest) / len(point.residuals)
    return Slopes(jacobian @ point.residuals + rest, hessian, steps, lengths, jacobian)


def _mixed(
    target: Target, point: Point, one: Slopes, first: Ints, other: Slopes, second: Ints
) -> Floats:
    if not len(first):
        return np.zeros(0)
    both = target.score(point.particle + one.steps[first] + other.steps[second]).misfit
    excess = both - one.change[first] - other.change[second] + point.misfit
    return _finite(excess / (one.lengths[first] * other.lengths[second]))


def _finite(values: Floats) -> Floats:
    """A direction in which the model fails is taken as flat: a step along it is refused later."""
    return np.where(np.isfinite(values), values, 0.0)
