"""Cut time into pieces, at the switches of rates and at events, and sample rates on them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy

from crnlang.arrays import Floats, Ints
from crnlang.errors import UnsupportedError
from crnlang.model import expressions as ex
from crnlang.model.constants import by_name
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import TIME, Expr
from crnlang.model.network import Model, Reaction, TimedEvent
from crnlang.model.structure import before_start, crossing_time, switch_times

NO_EVENT = -1
SMOOTH_STEPS = 8  # For each piece, on the coarsest mesh.
_COMPARISONS = (ex.Less, ex.LessOrEqual, ex.Equal)
_SCAN_STEPS = 512
_before_start = lru_cache(maxsize=1024)(before_start)


@dataclass(frozen=True)
class Pieces:
    """The timeline of each particle. Pieces may be empty, so that every particle has as many."""

    edges: Floats  # (particle, piece + 1), from 0 to the end.
    marks: Ints  # (particle, piece): what happens as the piece opens; see `Timeline.cut`.

    def take(self, rows: Ints) -> "Pieces":
        return Pieces(self.edges[rows], self.marks[rows])

    def midpoints(self, steps: int) -> Floats:
        """(particle, piece, step): the middle of each of `steps` equal parts of a piece."""
        lengths = np.diff(self.edges)[..., None]
        return self.edges[:, :-1, None] + lengths * ((np.arange(steps) + 0.5) / steps)


class Timeline:
    """When a model's rates jump and its events fire, as expressions of its constants."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.events = [event for event in model.events if isinstance(event, TimedEvent)]
        self.smooth_reactions = [r for r in model.reactions if _varies_smoothly(r.rate, r)]
        self.smooth = bool(self.smooth_reactions)  # Whether any rate varies between the cuts.
        self._switches = switch_times(reaction.rate for reaction in model.reactions)

    def cut(self, constants: Floats, last: float, stops: Sequence[float] = ()) -> Pieces:
        """Pieces up to time `last`, or over one cell cycle.

        A mark is NO_EVENT, an index into `events`, or that of a stop counted on from theirs.
        Edges are NaN where a time is, or where the cell divides before `last`.
        """
        values, division = by_name(self._model, constants), self._model.division
        end = _columns(
            [division.period if division else sympy.Float(max(last, 0))], values, constants
        )
        stopped = np.broadcast_to(np.array(stops, dtype=float), (len(constants), len(stops)))
        happenings = _columns([event.time for event in self.events], values, constants)
        switches = _columns((sympy.S.Zero, *self._switches), values, constants)
        times = np.hstack([switches, happenings, stopped])
        marks = np.arange(times.shape[1]) - switches.shape[1]
        marks = np.where((marks >= 0) & (times >= 0) & (times <= end), marks, NO_EVENT)
        times = np.clip(times, 0, end)
        order = np.argsort(times, kind="stable")  # Simultaneous events keep the file's order.
        edges = np.hstack([np.take_along_axis(times, order, 1), end])
        valid = np.isfinite(edges).all(1) & (end[:, 0] >= last)
        if division:
            valid &= end[:, 0] > 0
        edges[~valid] = np.nan
        return Pieces(edges, np.take_along_axis(marks, order, 1))

    def sample(
        self, rates: Sequence[Expr], constants: Floats, pieces: Pieces, steps: int
    ) -> Floats:
        """(particle, 1 + piece, step, rate). The extra first piece is all time before 0.

        Rates are 0 wherever they have no time to act, so a NaN or a negative one is a real fault.
        """
        times = pieces.midpoints(steps)
        values = by_name(self._model, constants[:, None, None, :])
        table = np.zeros((len(times), 1 + times.shape[1], steps, len(rates)))
        for index, rate in enumerate(rates):
            table[:, 1:, :, index] = evaluate(rate, values | {TIME.name: times})
            if self._model.steady_start and not self._model.division:
                table[:, :1, :, index] = evaluate(_before_start(rate), values)
        table[:, 1:][np.diff(pieces.edges) == 0] = 0
        return table

    def first_level(self, rates: Sequence[Expr], constants: Floats, pieces: Pieces) -> Ints:
        """How often to halve the coarsest mesh before it sees every pulse in the rates.

        Two meshes that both step over a pulse would agree, and pass for converged.
        """
        levels = np.zeros(len(constants), dtype=np.int64)
        if not self.smooth:
            return levels
        varying = [rate for rate in rates if rate.has(TIME)]
        fine = self.sample(varying, constants, pieces, _SCAN_STEPS)
        allowed = 0.2 * np.abs(fine).mean(2)
        for level in range((_SCAN_STEPS // SMOOTH_STEPS).bit_length() - 1):
            parts = fine.reshape(*fine.shape[:2], SMOOTH_STEPS << level, -1, len(varying))
            missed = np.abs(parts.mean(3) - parts[:, :, :, parts.shape[3] // 2]).mean(2)
            blind = (missed > allowed).any((1, 2)) & (levels == level)
            if not blind.any():
                break
            levels += blind
        return levels


def _columns(expressions: Iterable[Expr], values: Mapping[str, Floats], like: Floats) -> Floats:
    columns = [np.broadcast_to(evaluate(each, values), len(like)) for each in expressions]
    return np.array(columns, dtype=np.float64).reshape(-1, len(like)).T


def _varies_smoothly(node: Expr, reaction: Reaction) -> bool:
    """Whether `node` changes with time other than at its `switch_times`."""
    if not node.has(TIME) or node == TIME:
        return bool(node == TIME)
    if isinstance(node, _COMPARISONS) and crossing_time(*node.args) is not None:
        return False
    children = node.levels if isinstance(node, ex.Steps) else node.args
    smooth = sum(_varies_smoothly(child, reaction) for child in children) > 0
    if smooth and isinstance(node, (*_COMPARISONS, sympy.floor, sympy.ceiling)):
        raise UnsupportedError(
            "the master equation cannot tell at which times this rate jumps",
            reaction.span,
            "write the jumps with `piecewise`, or use `--engine ssa` or `--method abc`",
        )
    return smooth
