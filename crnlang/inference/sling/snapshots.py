"""The misfit of snapshots of cells, from simulations that all meet the same random numbers.

Common random numbers make the misfit a smooth function of the parameters, but they also freeze one
sample's error into it. Once good particles are known, large and finely stepped simulations there
measure that error, together with the coarse step's, and it is subtracted from then on.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.backends.simulation.predictor import Predictor
from crnlang.backends.threads import map_threads, slices
from crnlang.errors import DataError
from crnlang.inference.protocols import Context, Options
from crnlang.inference.sling.anchors import Anchors
from crnlang.inference.sling.distance import asks_for_published, distance_problem, effort_for
from crnlang.inference.sling.shortcuts import Shortcut
from crnlang.inference.sling.space import Space
from crnlang.inference.sling.summaries import (
    LEAST_GROUP,
    Moments,
    central,
    group_rows,
    published_weights,
    whitener,
)
from crnlang.inference.sling.targets import FINE_STEP, Loss, Predict, Problem, Scorer, Scores
from crnlang.model.network import Model
from crnlang.observations import Observations
from crnlang.streams import Stream

CELLS = 512  # Simulated for each particle, over all groups.
_LEAST_CELLS = 256  # For each group.
# Where cells draw inputs, as for dropout, the frozen error is too rough to subtract. With few cells
# for each summary, it then makes false links look certain.
_CELLS_PER_SUMMARY = 15
_ANCHOR_FACTOR = 16  # How many times more cells measure the frozen error.
_LEFT_AFTER_ANCHORING = 0.1  # The share of its variance that returns as the parameters move on.
_FREEDOM = 50  # Of the Student law of the summaries: a poor fit widens the posterior.
# Towards independent summaries. Far from a fit, heeding their correlations makes a model that lacks
# two links look worse for gaining one of them.
_ROUGH_SHRINKAGE, _FINE_SHRINKAGE = 0.3, 0.01
# For slopes. Jumps, and draws of counts, part from their common noise at the least change.
_STEPS = (FINE_STEP, 0.02, 0.15)
_CELLS_PER_PART = 1 << 15


@dataclass(frozen=True)
class Group:
    """Rows that are summarised together."""

    rows: Ints
    moments: Moments
    cells: Ints  # For each simulated cell, the place in `rows` that it stands for.
    observed: Floats
    covariance: Floats  # Of one row's products.
    anchors: Anchors | None = None

    def summarise(self, tables: Floats) -> Floats:
        means = self.moments.means(tables, self.cells)
        return means - self.anchors.errors_at(tables) if self.anchors else means


@dataclass(frozen=True)
class Summariser:
    """Simulates each particle, and gives each group's summaries as (particle, summary)."""

    groups: Sequence[Group]
    predictor: Predictor
    stream: Stream
    workers: int

    def tables(self, particles: Floats, workers: int = 1) -> list[Floats]:
        rows = np.concatenate([group.rows[group.cells] for group in self.groups])
        values = self.predictor.predict(particles, rows, self.stream, workers)
        return np.split(values, np.cumsum([len(group.cells) for group in self.groups])[:-1], axis=1)

    def __call__(self, particles: Floats) -> list[Floats]:
        cells = sum(len(group.cells) for group in self.groups)
        size = min(max(_CELLS_PER_PART // cells, 1), -(-len(particles) // self.workers))
        parts = [particles[part] for part in slices(len(particles), size)]
        results = map_threads(self._summarise, parts, self.workers)
        return [np.concatenate(by_part) for by_part in zip(*results, strict=True)]

    def _summarise(self, particles: Floats) -> list[Floats]:
        pairs = zip(self.groups, self.tables(particles), strict=True)
        return [group.summarise(table) for group, table in pairs]


class Snapshots:
    def __init__(self, shortcut: Shortcut, published: bool, context: Context) -> None:
        self._shortcut, self._context = shortcut, context
        self.groups = [_group(shortcut, *own, published) for own in group_rows(shortcut.data)]

    def summariser(self, shortcut: Shortcut, factor: int = 1) -> Summariser:
        """With `factor` times the usual cells, which are then independent of the usual ones."""
        groups = [
            replace(group, cells=_spread(len(group.rows), factor * len(group.cells)))
            for group in self.groups
        ]
        stream = self._context.stream.child("cells", factor)
        return Summariser(groups, shortcut.predictor(), stream, self._context.workers)

    def predict(self, particles: Floats, rows: Ints, stream: Stream, workers: int) -> Floats:
        """New data sets, each with noise of its own, from the model's own start."""
        predictor = replace(self._shortcut.careful(), burn_in=None).predictor(common_noise=False)
        return predictor.predict(particles, rows, stream, workers)

    def first_scorer(self) -> Scorer:
        shares = [1 / len(group.rows) + 1 / len(group.cells) for group in self.groups]
        weights = [
            whitener(group.covariance, len(group.rows), _ROUGH_SHRINKAGE) / share**0.5
            for group, share in zip(self.groups, shares, strict=True)
        ]
        return partial(_score, self.summariser(self._shortcut), weights)

    def published_scorer(self) -> Scorer:
        summariser = self.summariser(self._shortcut)
        weights = [published_weights(g.moments, g.covariance, len(g.rows)) for g in self.groups]

        def gaps(group: Group, means: Floats) -> Floats:
            terms = group.moments.terms
            return central(means, terms) - central(group.observed[None], terms)

        def score(particles: Floats) -> Scores:
            parts = zip(self.groups, summariser(particles), weights, strict=True)
            return _scores([gaps(group, means) * weight for group, means, weight in parts])

        return score

    def anchored_scorer(self, particles: Floats) -> Scorer:
        """Anchored at `particles`. The first, and best, also lends its covariance."""
        self._shortcut = self._shortcut.suited_to(particles[0], self._context)
        usual = self.summariser(self._shortcut)
        large = self.summariser(self._shortcut.careful(), _ANCHOR_FACTOR)
        errors = [a - b for a, b in zip(usual(particles), large(particles), strict=True)]
        sound = np.isfinite(np.hstack(errors)).all(axis=1)
        if not sound.any():
            return self.first_scorer()
        parts = zip(self.groups, usual.tables(particles[sound]), errors, strict=True)
        groups = [replace(g, anchors=Anchors.of(table, own[sound])) for g, table, own in parts]
        best = large.tables(particles[sound][:1], self._context.workers)
        weights = [_fine_weights(g, table[0]) for g, table in zip(large.groups, best, strict=True)]
        return partial(_score, replace(usual, groups=groups), weights)


def _fine_weights(group: Group, table: Floats) -> Floats:
    """From the average of the data's covariance and that of a large simulation."""
    covariance = (group.covariance + group.moments.covariance(table, group.cells)) / 2
    simulated = len(group.cells) / (1 + _LEFT_AFTER_ANCHORING * _ANCHOR_FACTOR)
    share = 1 / len(group.rows) + 1 / simulated
    return whitener(covariance, 4 * len(group.rows), _FINE_SHRINKAGE) / math.sqrt(share)


def _score(summariser: Summariser, weights: Sequence[Floats], particles: Floats) -> Scores:
    parts = zip(summariser.groups, summariser(particles), weights, strict=True)
    with np.errstate(invalid="ignore"):
        return _scores([(means - group.observed) @ block for group, means, block in parts])


def _scores(parts: Sequence[Floats]) -> Scores:
    residuals = np.hstack(parts)
    with np.errstate(over="ignore"):
        return Scores((residuals**2).sum(axis=1) / 2, residuals)


def _group(shortcut: Shortcut, rows: Ints, covariates: Floats, published: bool) -> Group:
    data, rough = shortcut.data, any(given.law for given in shortcut.model.inputs)
    values, places = data.values[rows], np.arange(len(rows))
    moments = Moments(values, covariates, published)
    least = max(_LEAST_CELLS, _CELLS_PER_SUMMARY * len(moments.terms) if rough else 0)
    cells = _spread(len(rows), max(CELLS * len(rows) // len(data), least))
    observed = moments.means(values[None], places)[0]
    return Group(rows, moments, cells, observed, moments.covariance(values, places))


def _spread(rows: int, cells: int) -> Ints:
    return (2 * np.arange(cells) + 1) * rows // (2 * cells)


def snapshot_problem(
    model: Model, data: Observations, space: Space, options: Options, context: Context
) -> tuple[Problem, Predict]:
    published = asks_for_published(options)
    if len(data) < LEAST_GROUP:
        message = f"`sling` needs at least {LEAST_GROUP} cells to compare, and has {len(data)}"
        raise DataError(message, data.source)
    shortcut = Shortcut(model, data).suited_to(space.median, context)
    snapshots = Snapshots(shortcut, published, context)
    effort = effort_for(space, 43, 11_000, max(1300 * space.size, 11_000))
    steps = _STEPS[-1:] if model.dynamics == "jump" else _STEPS
    if published:
        problem = distance_problem(space, snapshots.published_scorer(), options, context)
        return replace(problem, effort=effort, steps=steps), snapshots.predict
    count = sum(len(group.observed) for group in snapshots.groups)
    loss = Loss(power=(_FREEDOM + count) / 2, knee=count / 2)
    problem = Problem(snapshots.first_scorer(), loss, effort, steps, snapshots.anchored_scorer)
    return problem, snapshots.predict
