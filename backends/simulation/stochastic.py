"""The simulator for jump and Langevin dynamics."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.simulation import failures
from crnlang.backends.simulation.ensemble import Ensemble, new_ensemble, set_initial_amounts
from crnlang.backends.simulation.legs import Progress, stay_silent
from crnlang.backends.simulation.movers import movers_for
from crnlang.backends.simulation.protocols import Runs, Settings
from crnlang.backends.simulation.steady import SteadyStart
from crnlang.backends.simulation.timeline import Journey, Timeline
from crnlang.model.network import Model
from crnlang.streams import Stream


class StochasticSimulator:
    def __init__(self, model: Model, settings: Settings) -> None:
        self._model = model
        self._settings = settings
        self._timeline = Timeline(model, movers_for(model, settings))
        self._steady = SteadyStart(self._timeline, settings) if model.steady_start else None

    def run(
        self,
        constants: Floats,
        cells: int,
        times: Floats,
        stream: Stream,
        workers: int = 1,
        inputs: Mapping[str, Floats] | None = None,
        progress: Progress = stay_silent,
    ) -> Runs:
        model, settings = self._model, self._settings
        times = np.atleast_2d(np.asarray(times, dtype=np.float64))
        end = times[None, :, -1]
        ensemble = new_ensemble(
            model, constants, cells, inputs or {}, stream, settings.common_noise
        )
        set_initial_amounts(ensemble)
        if model.division:
            period = ensemble.evaluate(model.division.period)
            inside = (period > 0) & (period < np.inf) & (end <= period)
            ensemble.fail(~inside, partial(failures.outside_cycle, model), end)
        if self._steady:
            self._steady.settle(ensemble, stream.child("steady"), workers)
        journey = Journey(ensemble, settings.max_events, workers, times)
        self._timeline.follow(journey, end, stream.child("path"), progress)
        amounts = _recorded(ensemble, journey, times)
        amounts[:, list(ensemble.failures)] = np.nan
        outcome = ensemble.constants, ensemble.failures, tuple(ensemble.warnings)
        return Runs(np.moveaxis(amounts, 0, -1), *outcome)


def _recorded(ensemble: Ensemble, journey: Journey, times: Floats) -> Floats:
    """(species, row, cell, time)"""
    final = ensemble.amounts[..., None]
    if times.shape[1] == 1:
        return final
    amounts = journey.outputs.reshape(len(final), *ensemble.shape, times.shape[1])
    at_end = times == times[:, -1:]
    first = int(at_end.any(axis=0).argmax())
    np.copyto(amounts[..., first:], final, where=at_end[:, first:])
    return amounts
