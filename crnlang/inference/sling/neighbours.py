"""Predict, from the quadratic model at a mode, the topologies one birth, death or swap away.

Each prediction refits the other parameters, so it also gives the shift that keeps the fit when a
link is born.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.inference.sling.curvature import birth_slopes, nudges
from crnlang.inference.sling.laplace import Mode, shifted
from crnlang.inference.sling.space import SIDES, Space
from crnlang.inference.sling.targets import Target

WEAK = 1.0  # A link that lowers the loss by less is left to the chains, and has no mode of its own.
CLUTTER = 3.0  # How far a link that does not earn its place puts a topology down the queue.
SWAPS_PER_LINK = 3
_CROWD = 8
_LEAP_DEPTHS = (0.2, 0.45)  # Down from the bound, as shares of the slab.
_OPTIMISM = 0.5  # The share of a predicted rise in loss that is believed: far steps predict badly.


@dataclass(frozen=True)
class Births:
    """For each absent link and sign, at size a, the loss rises by slope a + curvature a^2 / 2."""

    columns: Ints
    sides: Ints
    slope: Floats
    curvature: Floats
    shift: Floats  # (birth, free): the change of coordinates, per unit of size, that keeps the fit.


@dataclass(frozen=True)
class Candidate:
    evidence: float  # Predicted.
    particle: Floats


def screen_births(space: Space, target: Target, mode: Mode) -> Births:
    possible = space.absent(mode.point.particle)[:, None] & (space.bin_mass.sum(axis=2) > 0)
    columns, sides = np.nonzero(possible)
    _, most = _size_limits(space, columns, sides)
    sizes = np.abs(nudges(space, mode.point.particle, target.step))[columns]
    sizes = np.minimum(sizes, most / 2.01)
    births, mixed = birth_slopes(target, mode.point, mode.slopes, columns, SIDES[sides] * sizes)
    shift = np.asarray(-np.linalg.solve(mode.precision, mode.weight * mixed).T, dtype=np.float64)
    curvature = mode.weight * (births.hessian.diagonal() + (shift * mixed.T).sum(axis=1))
    slope = mode.weight * (births.gradient + shift @ mode.slopes.gradient)
    return Births(columns, sides, slope, np.maximum(curvature, 1e-9 / most**2), shift)


def soften(shift: Floats, logged: Floats) -> Floats:
    """A linear prediction for coordinates; on the log scale it is believed only as a ratio."""
    return np.where(logged, np.copysign(np.log1p(np.abs(shift)), shift), shift)


def candidates(space: Space, mode: Mode, births: Births) -> Iterator[Candidate]:
    sizes, gains, occam = _best_births(space, births, births.slope, births.curvature)
    for birth in np.flatnonzero(gains > WEAK):
        particle = born(space, mode, births, int(birth), sizes[birth])
        change = gains[birth] + occam[birth]
        yield Candidate(mode.evidence + change - CLUTTER * (change < 0), particle)
    covariance = np.linalg.inv(mode.precision)
    for link in np.flatnonzero(space.is_link[mode.free]):
        yield from _without(space, mode, births, int(link), covariance[link])


def leaps(space: Space, target: Target, mode: Mode, births: Births) -> Iterator[Candidate]:
    """Try each absent link at large sizes, where it may help although a small one does not."""
    if not len(births.columns):
        return
    least, most = _size_limits(space, births.columns, births.sides)
    sizes = np.array([most * (least / most) ** depth for depth in _LEAP_DEPTHS])
    trials = np.array(
        [[born(space, mode, births, *own) for own in enumerate(row)] for row in sizes]
    )
    scores = target.score(trials.reshape(-1, space.size))
    misfit = scores.misfit
    if scores.residuals is not None and mode.point.residuals is not None:
        # What is left once the other parameters are refitted, to first order.
        pulls = np.nan_to_num(scores.residuals - mode.point.residuals) @ mode.slopes.change.T
        refits = -np.linalg.solve(mode.precision, mode.weight * pulls.T).T
        misfit = misfit + (refits * pulls).sum(axis=1) / 2
        misfit = np.maximum(misfit, scores.misfit - (scores.residuals**2).sum(axis=1) / 2)
    rises = (target.loss(misfit) - target.loss(np.array(mode.point.misfit))).reshape(sizes.shape)
    masses = space.bin_mass[births.columns, births.sides, -2] / space.spike_mass[births.columns]
    for birth, row in enumerate(rises.argmin(axis=0)):
        rise = rises[row, birth]
        if abs(rise) > WEAK:
            believed = rise if rise < 0 else 2 * math.sqrt(rise) + CLUTTER
            yield Candidate(mode.evidence + math.log(masses[birth]) - believed, trials[row, birth])


def born(space: Space, mode: Mode, births: Births, birth: int, size: float) -> Floats:
    particle = _changed(space, mode, births.shift[birth] * size)
    particle[births.columns[birth]] = SIDES[births.sides[birth]] * size
    return particle


def crowded(space: Space, mode: Mode, births: Births, rng: np.random.Generator) -> Floats:
    """The mode with many links born at once, since some help only together."""
    least, most = _size_limits(space, births.columns, births.sides)
    # Each link takes the sign that looks better, mostly.
    order = np.argsort(
        births.slope / np.sqrt(births.curvature) + rng.standard_normal(len(most)) / 2
    )
    chosen = order[np.sort(np.unique(births.columns[order], return_index=True)[1])][:_CROWD]
    sizes = (most * (least / most) ** _LEAP_DEPTHS[-1])[chosen]
    particle = _changed(space, mode, sizes @ births.shift[chosen])
    particle[births.columns[chosen]] = SIDES[births.sides[chosen]] * sizes
    return particle


def killed(space: Space, mode: Mode, link: int) -> Floats:
    """The mode without its `link`-th free parameter. To first order, that is -1 in its log."""
    covariance = np.linalg.inv(mode.precision)[link]
    particle = _changed(space, mode, -covariance / covariance[link])
    particle[mode.free[link]] = 0
    return particle


def _without(
    space: Space, mode: Mode, births: Births, link: int, covariance: Floats
) -> Iterator[Candidate]:
    """The death of a link, and its best swaps."""
    column, variance = mode.free[link], covariance[link]
    cost = 1 / (2 * variance)
    density = space.log_densities(mode.point.particle[None])[0, column]
    refund = math.log(space.spike_mass[column] / math.sqrt(2 * math.pi * variance)) - density
    yield Candidate(mode.evidence + refund - _OPTIMISM * cost, killed(space, mode, link))
    dying, overlap = -covariance / variance, births.shift[:, link]
    slope, curvature = births.slope + overlap / variance, births.curvature + overlap**2 / variance
    sizes, gains, occam = _best_births(space, births, slope, curvature)
    for birth in np.argsort(-gains - occam, kind="stable")[:SWAPS_PER_LINK]:
        if gains[birth] > WEAK:
            step = sizes[birth] * (births.shift[birth] + overlap[birth] * dying) + dying
            particle = _changed(space, mode, step)
            particle[[column, births.columns[birth]]] = 0, SIDES[births.sides[birth]] * sizes[birth]
            rise = cost - gains[birth]
            believed = min(rise, 2 * math.sqrt(abs(rise)))
            yield Candidate(mode.evidence + refund + occam[birth] - believed, particle)


def _size_limits(space: Space, columns: Ints, sides: Ints) -> tuple[Floats, Floats]:
    return space.spike_edge[columns], np.exp(space.bin_edges[columns, sides, -1])


def _best_births(
    space: Space, births: Births, slope: Floats, curvature: Floats
) -> tuple[Floats, Floats, Floats]:
    """Each birth's best size, the fall in loss there, and its log Occam factor."""
    least, most = _size_limits(space, births.columns, births.sides)
    sizes = np.clip(-slope / curvature, least * 1.001, most * 0.999)
    gains = -slope * sizes - curvature * sizes**2 / 2
    trials = np.eye(space.size)[births.columns] * (SIDES[births.sides] * sizes)[:, None]
    density = space.log_densities(trials)[np.arange(len(sizes)), births.columns]
    precision = curvature * sizes**2 + space.spread[births.columns] ** -2
    width = np.sqrt(2 * math.pi / precision)
    return sizes, gains, density + np.log(width / space.spike_mass[births.columns])


def _changed(space: Space, mode: Mode, step: Floats) -> Floats:
    particle = mode.point.particle
    moved = shifted(space, particle, mode.free, soften(step, space.logged[mode.free]))
    return space.clip(moved, ~space.absent(particle))
