"""ABC's default distance: first from the data alone, then learnt from simulations near it.

Near the posterior the summaries move along a few directions, and everything else in them is noise.
Comparing those directions alone loses almost nothing, and lets the tolerance fall much further.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.inference.abc.blocks import Simulations
from crnlang.inference.abc.summaries import Basis, Cells, Recipe, whitening
from crnlang.inference.abc.targets import Yardstick, observed_sums, simulated_sums
from crnlang.inference.abc.trend import Polynomials, Trend
from crnlang.inference.coordinates import Coordinates
from crnlang.inference.protocols import Context
from crnlang.observations import Observations

_NOISE_PARTICLES = 40
_NOISE_PAIRS = 6000  # Of cells, over all blocks and particles.
_LEAST_ROWS = 48  # In each block, for each particle.
_LEAST_SIGNAL = 0.2  # A direction's variance over the particles, against a noise of 1.
_LEAST_NOISE = 0.25  # A variance below this shows summaries that hardly vary at all.
_USEFUL_SPREAD = 2.5  # Of the particles' summaries, in standard errors.
_FEW_DIRECTIONS = 6
_MOST_QUADRATIC = 6  # Parameters.


@dataclass(frozen=True)
class Lesson:
    """One model's particles from around its posterior."""

    simulations: Simulations
    space: Coordinates
    particles: Floats

    def gaps(self, yardstick: Yardstick, cells: Cells, seen: Floats, context: Context) -> Floats:
        """Each particle's whitened gaps from the sums that were `seen`, in one simulation."""
        summary = partial(simulated_sums, yardstick.basis, cells)
        request = summary, self.particles, cells.rows, context.stream, context.workers
        simulate = partial(self.simulations.summarise, *request)
        return yardstick.whitened(context.journal.recall(context.stream, simulate), seen)

    def narrowed(self, offsets: Floats) -> "Lesson":
        """Moved along a regression until `offsets` from the data spread no more than is useful."""
        sound = np.isfinite(offsets).all(axis=1)
        offsets, points = offsets[sound], self.space.from_values(self.particles[sound])
        if len(points) <= 4 * offsets.shape[1]:
            return self
        slopes = np.linalg.lstsq(offsets - offsets.mean(axis=0), points - points.mean(axis=0))[0]
        excess = 1 - _USEFUL_SPREAD / np.maximum(offsets.std(axis=0), _USEFUL_SPREAD)
        moved = points - (excess * offsets) @ slopes
        allowed = np.isfinite(self.space.log_density(moved))
        return replace(
            self, particles=self.space.to_values(np.where(allowed[:, None], moved, points))
        )


def plain_yardstick(recipe: Recipe, labels: Ints, data: Observations) -> Yardstick:
    cells = Cells.of(np.arange(len(data)), labels, data)
    values = np.nan_to_num(data.values[None, cells.rows])
    basis = Basis.around(values, cells, recipe)
    table = basis.table(values, cells)
    means = np.add.reduceat(table, cells.starts, axis=1) / cells.counts[:, None]
    maps = whitening(table - means[:, cells.blocks], cells, cells.counts)
    return Yardstick(basis, maps, basis.typical_tails(table, cells, cells.counts))


def learnt_yardstick(
    lessons: Sequence[Lesson],
    recipe: Recipe,
    labels: Ints,
    data: Observations,
    rounds: int,
    context: Context,
) -> tuple[Yardstick, list[Trend], int]:
    """The yardstick, each lesson's trend if any, and how many of at least two `rounds` it took.

    Each round simulates every lesson's particles. Directions that were learnt far from the
    posterior miss its tangents, so each round draws the particles nearer, and the last repeats.
    """
    cells = Cells.of(np.arange(len(data)), labels, data)

    def offsets_by(yardstick: Yardstick, gaps: list[Floats]) -> list[Floats]:
        return [yardstick.offsets(own)[0] for own in gaps]

    def simulate(yardstick: Yardstick, context: Context) -> list[Floats]:
        seen = observed_sums(yardstick.basis, data, cells)
        return [own.gaps(yardstick, cells, seen, context.child(n)) for n, own in enumerate(lessons)]

    for done in itertools.count(1):
        turn = context.child("round", done)
        yardstick = _scaled_by_model(lessons, recipe, cells, labels, data, turn)
        gaps = simulate(yardstick, turn)
        yardstick = _directed(yardstick, lessons, gaps)
        if yardstick.directions is None:
            return yardstick, [], done
        offsets = offsets_by(yardstick, gaps)
        spread = max(np.nanstd(own, axis=0).max() for own in offsets)
        if done + 1 >= rounds or not spread > 1.5 * _USEFUL_SPREAD:
            break
        lessons = list(map(Lesson.narrowed, lessons, offsets))
    repeats = offsets_by(yardstick, simulate(yardstick, context.child("repeat")))
    rescaling = _unit_noise(np.vstack(offsets) - np.vstack(repeats))
    trends = [
        Trend.fit(lesson.space, lesson.particles, np.array(pair) @ rescaling)
        for lesson, *pair in zip(lessons, offsets, repeats, strict=True)
    ]
    return replace(yardstick, rescaling=rescaling), trends, done + 1


def _unit_noise(differences: Floats) -> Floats:
    """The map that whitens whole data sets, given the differences within pairs of them."""
    differences = differences[np.isfinite(differences).all(axis=1)]
    variances, axes = np.linalg.eigh(differences.T @ differences / (2 * max(len(differences), 1)))
    return np.asarray(axes / np.sqrt(np.maximum(variances, _LEAST_NOISE)))


def _directed(yardstick: Yardstick, lessons: Sequence[Lesson], gaps: list[Floats]) -> Yardstick:
    """With the directions in which the particles' gaps move, unless too many have failed."""
    designs = []
    for lesson in lessons:
        points = lesson.space.from_values(lesson.particles)
        degree = 2 if len(lesson.space) <= _MOST_QUADRATIC else 1
        designs.append(Polynomials.around(points, degree)(points))
    sound = [np.isfinite(own).all(axis=1) for own in gaps]
    if any(kept.sum() < 2 * design.shape[1] for kept, design in zip(sound, designs, strict=True)):
        return yardstick
    gap = np.vstack([own[kept] for own, kept in zip(gaps, sound, strict=True)])
    # The part of the gaps that the parameters, and the choice of model, explain.
    trend = np.vstack(
        [
            np.linalg.qr(design[kept])[0].T @ (own[kept] - gap.mean(axis=0))
            for design, own, kept in zip(designs, gaps, sound, strict=True)
        ]
    )
    _, singular, directions = np.linalg.svd(trend, full_matrices=False)
    # The largest variance that fitting pure noise would give (Marchenko and Pastur 1967).
    by_chance = (math.sqrt(gap.shape[1]) + math.sqrt(len(trend))) ** 2 / len(gap)
    signals = singular**2 / len(gap)
    free = max(len(lesson.space) for lesson in lessons) + len(lessons) - 1
    count = np.sum(signals[:free] > max(_LEAST_SIGNAL, 1.2 * by_chance))
    # One more than the parameters can explain is curvature, and is kept only if it is plain.
    count += np.sum(signals[free : free + 1] > 1 + by_chance)
    # Where a model fits badly, even a direction that it hardly moves tells its sets apart.
    if yardstick.basis.recipe.tails and gap.shape[1] <= _FEW_DIRECTIONS:
        count = gap.shape[1]
    directions = directions[: max(count, 1)].T
    rest = (gap**2).sum(axis=1) - ((gap @ directions) ** 2).sum(axis=1)
    allowance = float(np.nanquantile(rest, 0.98)) + 4
    return replace(yardstick, directions=directions, allowance=allowance)


def _scaled_by_model(
    lessons: Sequence[Lesson],
    recipe: Recipe,
    every: Cells,
    labels: Ints,
    data: Observations,
    context: Context,
) -> Yardstick:
    """The noise of each feature, from pairs of cells that share a particle and a row."""
    each = max(_LEAST_ROWS, _NOISE_PAIRS // (_NOISE_PARTICLES * len(every.counts)))
    # Evenly through each block, so that its inputs and its gaps are fairly shown.
    picks = every.starts[:, None] + np.arange(each) * every.counts[:, None] // each
    cells = Cells.of(every.rows[picks.ravel()], labels, data)
    twice = np.tile(cells.rows, 2)
    values = np.concatenate(
        [
            lesson.simulations.predict(
                lesson.particles[:_NOISE_PARTICLES],
                twice,
                context.stream.child("noise", index),
                context.workers,
            )
            for index, lesson in enumerate(lessons)
        ]
    )
    values = values[np.isfinite(values).all(axis=(1, 2))]
    if not len(values):
        return plain_yardstick(recipe, labels, data)
    first, second = np.split(values, 2, axis=1)
    basis = Basis.around(first, cells, recipe)
    table = basis.table(first, cells)
    maps = whitening((table - basis.table(second, cells)) / math.sqrt(2), cells, every.counts)
    return Yardstick(basis, maps, basis.typical_tails(table, cells, every.counts))
