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
from crnlang.inference.coordinates import Coordinates
from crnlang.inference.protocols import Context
from crnlang.observations import Observations

_NOISE_PARTICLES = 40
_NOISE_PAIRS = 6000  # Of cells, over all blocks and particles.
_LEAST_ROWS = 48  # In each block, for each particle.
_LEAST_SIGNAL = 0.2  # A direction's variance over the particles, against a noise of 1.
_USEFUL_SPREAD = 2.5  # Of the particles' summaries, in standard errors.
_MOST_QUADRATIC = 6  # Parameters.


@dataclass(frozen=True)
class Lesson:
    """One model's particles from around its posterior."""

    simulations: Simulations
    space: Coordinates
    particles: Floats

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
    return Yardstick(basis, whitening(table - means[:, cells.blocks], cells, cells.counts))


def learnt_yardstick(
    lessons: Sequence[Lesson],
    recipe: Recipe,
    labels: Ints,
    data: Observations,
    rounds: int,
    context: Context,
) -> tuple[Yardstick, int]:
    """The yardstick, and how many of `rounds` it took. Each simulates every lesson's particles.

    Directions that were learnt far from the posterior miss its tangents, so each round draws the
    particles nearer.
    """
    for done in itertools.count(1):
        yardstick, offsets = _learn_once(
            lessons, recipe, labels, data, context.child("round", done)
        )
        spreads = (own[np.isfinite(own).all(axis=1)].std(axis=0).max() for own in offsets)
        if done >= rounds or not max(spreads, default=0) > 1.5 * _USEFUL_SPREAD:
            break
        lessons = [lesson.narrowed(own) for lesson, own in zip(lessons, offsets, strict=True)]
    return yardstick, done


def _learn_once(
    lessons: Sequence[Lesson], recipe: Recipe, labels: Ints, data: Observations, context: Context
) -> tuple[Yardstick, list[Floats]]:
    """Also each particle's offsets from the data along the directions, if any were found."""
    cells = Cells.of(np.arange(len(data)), labels, data)
    yardstick = _scaled_by_model(lessons, recipe, cells, labels, data, context)
    seen = observed_sums(yardstick.basis, data, cells)
    summary = partial(simulated_sums, yardstick.basis, cells)
    gaps, designs = [], []
    for index, lesson in enumerate(lessons):
        stream = context.stream.child("lesson", index)
        request = summary, lesson.particles, cells.rows, stream, context.workers
        sums = context.journal.recall(stream, partial(lesson.simulations.summarise, *request))
        gaps.append(yardstick.whitened(sums - seen))
        designs.append(_polynomial(lesson.space.from_values(lesson.particles)))
    sound = [np.isfinite(own).all(axis=1) for own in gaps]
    if any(kept.sum() < 2 * design.shape[1] for kept, design in zip(sound, designs, strict=True)):
        return yardstick, []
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
    directions = directions[: max(count, 1)].T
    rest = (gap**2).sum(axis=1) - ((gap @ directions) ** 2).sum(axis=1)
    allowance = float(np.nanquantile(rest, 0.98)) + 4
    learnt = replace(yardstick, directions=directions, allowance=allowance)
    return learnt, [own @ directions for own in gaps]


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
    deviations = (basis.table(first, cells) - basis.table(second, cells)) / math.sqrt(2)
    return Yardstick(basis, whitening(deviations, cells, every.counts))


def _polynomial(points: Floats) -> Floats:
    """Regressors: a constant, the standardised coordinates and, if few, their products."""
    standard = ((points - points.mean(axis=0)) / (points.std(axis=0) + 1e-300)).T
    pairs = itertools.combinations_with_replacement(standard, 2)
    products = [a * b for a, b in pairs] if len(standard) <= _MOST_QUADRATIC else []
    return np.column_stack([np.ones(len(points)), *standard, *products])
