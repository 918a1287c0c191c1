"""`Laws` for a network that is a Poisson mixture, at one setting of its inputs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crnlang.arrays import Bools, Floats, Ints
from crnlang.backends.cme.outcomes import observed_expressions
from crnlang.backends.cme.protocols import Meter, Query, no_solution
from crnlang.backends.cme.transient.mixture.courses import Courses, Network, start_laws
from crnlang.backends.cme.transient.mixture.history import Mesh, histories
from crnlang.backends.cme.transient.mixture.inversion import (
    MAX_COUNT,
    MAX_WEIGHTS,
    Inversion,
    plan_inversion,
    weights_needed,
)
from crnlang.backends.cme.transient.mixture.structure import Mixture, find_mixture
from crnlang.backends.cme.transient.mixture.tilting import log_probabilities
from crnlang.backends.cme.transient.refinement import SECOND_ORDER, Attempt, Goal, refine
from crnlang.backends.cme.transient.timeline import SMOOTH_STEPS, Timeline
from crnlang.backends.threads import map_threads, slices
from crnlang.errors import CrnlangError
from crnlang.model.expressions import symbol
from crnlang.model.network import Model

_LEAST_BATCH, _LARGEST_BATCH = 32, 256
_SUMMED = 10  # Cells that are too even to split each leave an error, and those add up.
_SAMPLES = 4  # Of a smooth rate, for each step of the mesh.


@dataclass(frozen=True)
class _Snapshot:
    """A query in terms of axes: groups of molecules that the observables cannot tell apart."""

    time: float
    counted: Floats  # (molecule, axis), of ones and zeros.
    possible: Ints  # The outcomes that whole numbers of molecules can give.
    plan: Inversion
    typical: float  # A count that most of the data exceeds on every axis; 0 without data.


def compile_mixture(model: Model, queries: Sequence[Query]) -> "MixtureLaws | None":
    """None where the network or its observables lack the structure."""
    mixture = find_mixture(model)
    if mixture is None:
        return None
    snapshots = []
    for query in queries:
        if (snapshot := _snapshot(model, mixture.molecules, query)) is None:
            return None
        snapshots.append(snapshot)
    return MixtureLaws(model, mixture, snapshots, Goal(queries))


def _snapshot(model: Model, molecules: tuple[str, ...], query: Query) -> _Snapshot | None:
    values = observed_expressions(model, query.observables)
    symbols = [symbol(name) for name in molecules]
    terms = [value.expand().as_coefficients_dict() for value in values]
    if any(not set(each) <= set(symbols) for each in terms):
        return None
    effects = np.array([[float(each.get(molecule, 0)) for each in terms] for molecule in symbols])
    axes = np.unique(effects[effects.any(1)], axis=0)
    if not len(axes) or np.linalg.matrix_rank(axes) < len(axes):
        return None
    counts = np.rint(query.outcomes @ np.linalg.pinv(axes)).astype(np.int64)
    possible = np.flatnonzero((counts >= 0).all(1) & (counts @ axes == query.outcomes).all(1))
    counts = counts[possible] if possible.size else np.zeros_like(counts[:1])
    if counts.max() > MAX_COUNT or weights_needed(counts) > MAX_WEIGHTS:
        return None
    order = np.argsort(-counts.max(0), kind="stable")
    counted = (effects[:, None] == axes[order]).all(2).astype(np.float64, order="C")
    typical = 0.0 if query.counts is None else float(np.quantile(counts.min(axis=1), 0.1))
    plan = plan_inversion(counts[:, order])
    return _Snapshot(float(query.time), counted, possible, plan, typical)


class MixtureLaws:
    def __init__(
        self, model: Model, mixture: Mixture, snapshots: list[_Snapshot], goal: Goal
    ) -> None:
        self._timeline = Timeline(model)
        self._rates = mixture.rates
        self._snapshots = snapshots
        self._goal = goal
        sources, targets = mixture.entries.T
        switches = mixture.entries[targets < mixture.states]
        self._links = None if mixture.states == 2 else switches
        self._network = Network(
            mixture.states,
            mixture.entries,
            mixture.jumps,
            mixture.kept,
            model.steady_start,
            model.steady_start and model.division is not None,
            bool(((sources >= mixture.states) & (sources != targets)).any()),
        )

    def probabilities(
        self, constants: Floats, error: float, workers: int = 1, meter: Meter | None = None
    ) -> Floats:
        """The meter is not charged: no simulation would be cheaper."""
        batches = slices(
            len(constants), min(max(-(-len(constants) // 4), _LEAST_BATCH), _LARGEST_BATCH)
        )
        return np.vstack(map_threads(lambda b: self._solve(constants[b], error), batches, workers))

    def explain_failure(self, constants: Floats, error: float) -> CrnlangError:
        return no_solution()

    def _solve(self, constants: Floats, error: float) -> Floats:
        timeline = self._timeline
        pieces = timeline.cut(constants, max(snapshot.time for snapshot in self._snapshots))

        def at_level(level: int, rows: Ints, wanted: Bools) -> Attempt:
            cut = pieces.take(rows)
            steps = _SAMPLES * SMOOTH_STEPS << level if timeline.smooth else 1
            table = timeline.sample(self._rates, constants[rows], cut, steps)
            valid = ((table >= 0) & (table < np.inf)).all((1, 2, 3)) & np.isfinite(cut.edges[:, 0])
            table[~valid] = 0
            courses = Courses(cut.edges, cut.marks, table)
            logs = self._on_mesh(courses, wanted & valid[:, None], 1 << level, error)
            # Without switching, the mean of each cell is all that matters, and that is exact.
            return Attempt(logs, ~valid | (self._network.states == 1 and not timeline.smooth))

        first_level = timeline.first_level(self._rates, constants, pieces)
        return refine(at_level, first_level, self._goal, error, SECOND_ORDER)

    def _on_mesh(self, courses: Courses, wanted: Bools, parts: int, error: float) -> Floats:
        network, goal = self._network, self._goal
        error = goal.outcome_error(error) / (_SUMMED if goal.each_outcome else 1)
        tail_error = error if goal.tails else np.inf
        starts = start_laws(network, courses)
        logs = np.full((len(wanted), goal.sizes.sum()), np.nan)
        blocks = np.split(logs, goal.starts[1:], axis=1)
        for snapshot, block, asked in zip(self._snapshots, blocks, wanted.T, strict=True):
            # Lumping keeps the mean, so in the bulk it errs far less than by what it moves.
            leniency = 1.0 if goal.each_outcome else 20 * math.sqrt(1 + snapshot.typical)
            mesh = Mesh(snapshot.time, parts, error, min(error * leniency, 0.5))
            found = histories(network, courses, np.flatnonzero(asked), snapshot.counted, mesh)
            for rows, cells, spans in found:
                block[rows] = -np.inf
                if snapshot.possible.size:
                    block[rows[:, None], snapshot.possible] = log_probabilities(
                        cells, spans, starts[rows], self._links, snapshot.plan, tail_error
                    )
        return logs
