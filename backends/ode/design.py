"""A model's `distance` and `goal`, for a batch of parameter sets."""

from dataclasses import dataclass

import numpy as np
import sympy

from crnlang.arrays import Bools, Floats
from crnlang.backends.ode.solver import TIGHT, Accuracy, OdeSolver
from crnlang.errors import ModelError
from crnlang.model.constants import by_name
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import RunSummary
from crnlang.model.network import Definition, Model


@dataclass(frozen=True)
class Scores:
    distance: Floats  # Infinite where the run failed or did not settle, or the value is NaN.
    goal: Bools  # Whether the distance is finite and the `goal`, if any, holds.


class Design:
    def __init__(self, model: Model, time: float | None = None) -> None:
        """Each run lasts until `time` or, without one, until it settles."""
        if model.distance is None:
            raise ModelError(f"{model.name} has no `distance`")
        self._model, self._time = model, time
        self._scores = (model.distance, model.goal or Definition("goal", sympy.S.One))
        needs_run = any(score.value.has(RunSummary) for score in self._scores)
        self._solver = OdeSolver(model, self._scores) if needs_run else None

    def evaluate(self, constants: Floats, accuracy: Accuracy = TIGHT, workers: int = 1) -> Scores:
        if self._solver:
            solution = self._solver.summarise(constants, self._time, accuracy, workers)
            (distance, goal), failed = solution.scores.T, solution.failed
        else:
            values, failed = by_name(self._model, constants), np.zeros(len(constants), np.bool_)
            distance, goal = (evaluate(score.value, values) for score in self._scores)
        distance = np.where(failed | np.isnan(distance), np.inf, distance)
        return Scores(distance, np.isfinite(distance) & (np.abs(goal) > 0))
