"""Simulated data sets: what a batch of particles would give in place of the observed rows."""

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.backends.simulation.compile import compile_simulator
from crnlang.backends.simulation.measurement import measure
from crnlang.backends.simulation.protocols import Settings
from crnlang.model.constants import constants_for
from crnlang.model.network import Model
from crnlang.observations import Observations
from crnlang.streams import Stream


class Predictor:
    def __init__(self, model: Model, data: Observations, settings: Settings | None = None) -> None:
        self._model = model
        self._data = data
        self._settings = settings or Settings()
        self._simulator = compile_simulator(model, settings=self._settings)
        by_name = {observable.name: observable for observable in model.measured}
        self._observables = [by_name[name] for name in data.names]

    def predict(
        self, particles: Floats, rows: Ints | None, stream: Stream, workers: int = 1
    ) -> Floats:
        """(particle, row, observable): a new cell for each of `rows`, or for every row of the data.

        A particle whose simulation fails is NaN throughout.
        """
        model, data = self._model, self._data
        rows = np.arange(len(data)) if rows is None else rows
        # Observables are outermost in memory, so that each is written and summarised in one piece.
        predicted = np.empty((len(self._observables), len(particles), len(rows)))
        if not predicted.size:
            return np.moveaxis(predicted, 0, -1)
        times = np.zeros((1, 1)) if data.times is None else data.times[rows, None]
        times = times[:1] if (times == times[0]).all() else times
        inputs = {n: v[rows] for n, v in data.inputs.items() if n in model.constant_names}
        constants = constants_for(model, particles)
        runs = self._simulator.run(constants, len(rows), times, stream, workers, inputs)
        noise, common = stream.child("noise"), self._settings.common_noise
        columns, failed = measure(model, self._observables, runs, times, noise, common)
        for target, column in zip(predicted, columns, strict=True):
            target[:] = column[..., 0]
        predicted[:, list(failed)] = np.nan
        return np.moveaxis(predicted, 0, -1)
