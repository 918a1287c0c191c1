"""The likelihood of measurements of a deterministic model: rate equations, or a regression."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.errors import DataError
from crnlang.inference.ode.noise import NOISES, Noise
from crnlang.inference.ode.predictions import Evaluator, OdePredictor
from crnlang.inference.requirements import require_noise
from crnlang.model.network import Law, Model
from crnlang.observations import Observations
from crnlang.streams import Stream

if TYPE_CHECKING:
    from crnlang.backends.simulation.predictor import Predictor


@dataclass(frozen=True)
class _Column:
    law: Law
    noise: Noise
    conditions: Ints  # Of each value that is present.


class OdeLikelihood:
    """Each value that is present is an independent draw from its observable's noise law."""

    def __init__(self, model: Model, data: Observations) -> None:
        self._model, self._data = model, data
        self._predictor = OdePredictor(model, data)
        self._columns = []
        for observable, values in zip(self._predictor.observables, data.values.T, strict=True):
            rows = np.flatnonzero(~np.isnan(values))
            if len(rows):
                law = require_noise(observable)
                _check_values(observable.name, law, values, data)
                conditions = self._predictor.conditions[rows]
                noise = NOISES[law.name](values[rows], conditions)
                self._columns.append(_Column(law, noise, conditions))

    def log_likelihood(
        self, particles: Floats, workers: int = 1, slack: float = 1.0, most_work: float = np.inf
    ) -> Floats:
        """NaN where the run failed, or a noise law's arguments are invalid."""
        return self._predictor.map(self._total, particles, workers)

    def both(self, particles: Floats, workers: int = 1) -> tuple[Floats, Floats]:
        """The log-likelihood, and (particle, value) standardised residuals, column after column."""

        def joined(value_of: Evaluator, count: int) -> Floats:
            return np.column_stack([self._total(value_of, count), self._residuals(value_of, count)])

        table = self._predictor.map(joined, particles, workers)
        return table[:, 0], table[:, 1:]

    def explain_rejection(self, particles: Floats) -> None:
        """Noise allows any data that was not refused at the start."""

    def predict(self, particles: Floats, rows: Ints, stream: Stream, workers: int = 1) -> Floats:
        """(particle, row, observable), with noise drawn."""
        return self._sampler.predict(particles, rows, stream, workers)

    @cached_property
    def _sampler(self) -> "Predictor":
        from crnlang.backends.simulation.predictor import Predictor

        return Predictor(self._model, self._data)

    def _total(self, value_of: Evaluator, count: int) -> Floats:
        total = np.zeros(count)
        for column in self._columns:
            arguments = self._arguments(value_of, column.law, column.noise.conditions)
            total += column.noise.log_likelihood(*arguments).sum(axis=-1)
        return total

    def _residuals(self, value_of: Evaluator, count: int) -> Floats:
        parts = []
        for column in self._columns:
            part = column.noise.residuals(*self._arguments(value_of, column.law, column.conditions))
            parts.append(np.broadcast_to(part, (count, len(column.conditions))))
        return np.hstack(parts)

    def _arguments(self, value_of: Evaluator, law: Law, conditions: Ints) -> list[Floats]:
        return [self._predictor.spread(value_of(part), conditions) for part in law.arguments]


def _check_values(name: str, law: Law, values: Floats, data: Observations) -> None:
    if law.name == "normal":
        return
    if law.name == "lognormal":
        wrong, needed = values <= 0, "values above zero"
    else:
        wrong, needed = (values < 0) | (values % 1 > 0), "counts"
    if wrong.any():
        row = int(wrong.argmax())
        message = f"`{name}` is {values[row]:g}, but `{law.name}` noise gives only {needed}"
        raise DataError(message, data.place(row), "`normal` noise allows any value")
