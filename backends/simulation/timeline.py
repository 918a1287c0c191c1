"""Take an ensemble through time: from stop to stop by a kernel, and across each stop by NumPy."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.simulation import failures, schedule
from crnlang.backends.simulation.ensemble import Ensemble, Explanation
from crnlang.backends.simulation.legs import Leg, Progress, stay_silent
from crnlang.backends.simulation.movers import Movers
from crnlang.backends.simulation.slots import FINE, INVALID
from crnlang.model.network import Model
from crnlang.streams import Stream

_NO_OUTPUTS = np.full((1, 1), np.inf)


class Journey:
    """An ensemble, with the events that its cells may still spend and the outputs to record."""

    def __init__(
        self, ensemble: Ensemble, max_events: int, workers: int, times: Floats = _NO_OUTPUTS
    ) -> None:
        """`times` is (cell|1, time). The state at the last of them is left in the ensemble."""
        runs = ensemble.shape[0] * ensemble.shape[1]
        self.ensemble = ensemble
        self.workers = workers
        self._max_events = max_events
        self.budget = np.full(runs, float(max_events))
        self.times = _NO_OUTPUTS if times.shape[1] == 1 else np.array(times, order="C")
        self.outputs = np.empty(
            (len(ensemble.amounts), runs, times.shape[1] * (times.shape[1] > 1))
        )
        self.explain_limit: Explanation = partial(
            failures.too_many_events, ensemble.model, limit=max_events
        )

    def spent(self) -> Floats:
        """The events of each row's average cell."""
        left = self.budget.reshape(self.ensemble.shape).mean(axis=1)
        return np.asarray(self._max_events - left)


class Timeline:
    def __init__(self, model: Model, movers: Movers) -> None:
        self.model = model
        self.movers = movers
        self._stops = schedule.stops_of(model)
        self._timed_events = schedule.timed_events_of(model)
        self._has_triggers = bool(schedule.triggers_of(model))

    def follow(
        self, journey: Journey, end: Floats, stream: Stream, progress: Progress = stay_silent
    ) -> None:
        """From time 0 to `end`, which is (row|1, cell|1), and through the events at `end`.

        A cell whose end is negative stays as it is.
        """
        ensemble = journey.ensemble
        stops = [ensemble.evaluate(stop) for stop in self._stops]
        for stop, times in zip(self._stops, stops, strict=True):
            ensemble.fail(np.isnan(times), partial(failures.invalid_time, stop))
        events = [(event, stops[self._stops.index(event.time)]) for event in self._timed_events]
        last = max(float(end.max()), 1e-300)
        now, leg = np.zeros((1, 1)), 0
        while (now <= end).any() and len(ensemble.failures) < ensemble.shape[0]:
            for event, time in events:
                if (due := (time == now) & (now <= end)).any():
                    ensemble.assign(event.assignments, due, now)
            following = np.full((1, 1), np.inf)
            for stop in stops:
                following = np.minimum(following, np.where(stop > now, stop, np.inf))
            start, finish = (np.clip(time, 0, np.maximum(end, 0)) for time in (now, following))
            if self._has_triggers or (start < finish).any():
                middle = (now + np.minimum(following, 3 * now + 1)) / 2
                share = _share(progress, float(start.min()) / last, float(finish.max()) / last)
                self._move(journey, start, finish, middle, stream.child(leg), share)
            now, leg = following, leg + 1

    def hold(self, journey: Journey, duration: Floats, stream: Stream) -> None:
        """Let `duration` pass under the rates that hold just before time 0."""
        before = np.full((1, 1), schedule.JUST_BEFORE_ZERO)
        self._move(journey, np.zeros((1, 1)), duration, before, stream, stay_silent, still=True)

    def _move(
        self,
        journey: Journey,
        start: Floats,
        end: Floats,
        middle: Floats,
        stream: Stream,
        progress: Progress,
        still: bool = False,
    ) -> None:
        ensemble = journey.ensemble
        rows, cells = ensemble.shape
        tracks = journey.times.shape[1] > 1
        mover = self.movers.choose(still, tracks, (rows, cells), float(np.max(end - start)))
        first_failed = np.full(rows, cells, dtype=np.int64)
        first_failed[list(ensemble.failures)] = -1
        leg = Leg(
            state=ensemble.state.reshape(len(ensemble.state), rows * cells),
            budget=journey.budget,
            spans=_stacked([start, end]),
            table=_stacked(self.movers.constants(mover, ensemble.constants, middle)),
            times=journey.times,
            outputs=journey.outputs,
            status=np.zeros(rows * cells, dtype=np.int8),
            fault_times=np.empty(rows * cells),
            first_failed=first_failed,
            cells=cells,
            key=np.uint64(stream.key),
            key_stride=0 if ensemble.common_noise else cells,
        )
        mover.advance(leg, journey.workers, progress)
        for row in np.flatnonzero((first_failed >= 0) & (first_failed < cells)).tolist():
            cell = int((leg.status[row * cells : (row + 1) * cells] != FINE).argmax())
            time = schedule.JUST_BEFORE_ZERO if still else leg.fault_times[row * cells + cell]
            values = ensemble.values_of(row, cell, time)
            if leg.status[row * cells + cell] == INVALID:
                held = ensemble.state[len(self.model.species) :, row, cell].copy()
                ensemble.failures[row] = partial(failures.invalid_step, self.model, values, held)
            else:
                ensemble.failures[row] = partial(journey.explain_limit, values)


def _stacked(columns: Sequence[Floats]) -> Floats:
    """(row|1, cell|1, column)"""
    shape = np.broadcast_shapes((1, 1), *{np.shape(column) for column in columns})
    table = np.empty((*shape, len(columns)))
    for index, column in enumerate(columns):
        table[..., index] = column
    return table


def _share(progress: Progress, first: float, last: float) -> Progress:
    return lambda done: progress(first + done * (last - first))
