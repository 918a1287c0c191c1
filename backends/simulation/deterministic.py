"""The ODE solver as a simulator of cells, which differ by their inputs and times alone."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.ode.solver import OdeSolver
from crnlang.backends.rows import label_rows
from crnlang.backends.simulation.ensemble import new_ensemble
from crnlang.backends.simulation.legs import Progress, stay_silent
from crnlang.backends.simulation.protocols import Runs, Settings
from crnlang.model.network import Model
from crnlang.streams import Stream


class DeterministicSimulator:
    def __init__(self, model: Model, settings: Settings) -> None:
        self._model = model
        self._common_noise = settings.common_noise
        self._solver = OdeSolver(model)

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
        model, rows = self._model, len(constants)
        ensemble = new_ensemble(model, constants, cells, inputs or {}, stream, self._common_noise)
        times = np.atleast_2d(np.asarray(times, dtype=np.float64))
        if any(declared.law for declared in model.inputs):
            kinds = examples = np.arange(cells)
            asked = np.tile(times, (rows, 1)) if len(times) > 1 else times
            places = np.arange(times.shape[1])[None, :]
        else:  # Cells with the same inputs share one solution, at all of their times.
            kinds, examples = label_rows([np.zeros(cells), *(inputs or {}).values()])
            asked, places = np.unique(times, return_inverse=True)
        table = np.repeat(constants[:, None], len(examples), axis=1)
        for index, declared in enumerate(model.inputs, len(model.parameters)):
            values = np.broadcast_to(ensemble.constants[declared.name], (rows, cells))
            table[..., index] = values[:, examples]
        solution = self._solver.solve(
            table.reshape(rows * len(examples), -1), asked, workers=workers
        )
        progress(1.0)

        solved = solution.amounts.reshape(rows, len(examples), *solution.amounts.shape[1:])
        amounts = solved[:, kinds.reshape(-1, 1), places.reshape(-1, times.shape[1])]
        for run in np.flatnonzero(solution.failed).tolist():
            ensemble.failures.setdefault(run // len(examples), partial(solution.error, run))
        amounts[list(ensemble.failures)] = np.nan
        return Runs(amounts, ensemble.constants, ensemble.failures)
