"""The likelihood of a model, where one can be computed."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Protocol

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.backends.cme.compile import compile_laws
from crnlang.backends.cme.protocols import Laws, Meter
from crnlang.backends.cme.steady import SteadyLaws
from crnlang.errors import CrnlangError, DataError, UnsupportedError
from crnlang.inference.conditions import Conditions, conditions_of, for_model
from crnlang.inference.coordinates import Coordinates
from crnlang.model.constants import constants_for
from crnlang.model.network import Model
from crnlang.observations import Observations
from crnlang.streams import Stream

# The solvers' estimates of their error are some ten times too large, so this leaves the
# log-likelihood of the whole data set right to about 0.01.
_ERROR_FOR_ALL_CELLS = 0.1
_LARGEST_ERROR = 0.01
_TRIALS = 16


class Likelihood(Protocol):
    def log_likelihood(
        self, particles: Floats, workers: int = 1, slack: float = 1.0, most_work: float = math.inf
    ) -> Floats:
        """(particle,), of the rows as listed; NaN where it cannot be computed.

        `slack` multiplies the error that is allowed. It may raise `UnsupportedError` once it has
        spent `most_work` multiplications for each particle.
        """

    def explain_rejection(self, particles: Floats) -> CrnlangError | None:
        """Why none of these particles can produce the data, if one cause holds for all."""

    def predict(self, particles: Floats, rows: Ints, stream: Stream, workers: int = 1) -> Floats:
        """(particle, row, observable): new data, under these rows' times and inputs."""


def solver_error(data: Observations) -> float:
    """The error to allow the master equation for each cell of this data."""
    return min(_ERROR_FOR_ALL_CELLS / len(data), _LARGEST_ERROR / 10)


@lru_cache(maxsize=4)
def likelihood_for(model: Model, data: Observations) -> Likelihood:
    """Raises `UnsupportedError` where there is none, or it is not affordable."""
    if model.dynamics == "ode":
        from crnlang.inference.ode.likelihood import OdeLikelihood

        return OdeLikelihood(model, data)
    return JumpLikelihood(model, data)


@lru_cache(maxsize=4)
def histogram_laws(model: Model, conditions: Conditions) -> Laws:
    """The laws of `Conditions.boxed`, to the accuracy that a histogram needs."""
    queries = for_model(model, conditions.boxed)
    return compile_laws(model, [replace(query, tails=False) for query in queries])


def refuse_if_too_large(likelihood: Likelihood, particle: Floats) -> None:
    """For a particle whose likelihood is NaN, which may also be for an invalid rate."""
    if isinstance(cause := likelihood.explain_rejection(particle[None]), UnsupportedError):
        raise cause


class JumpLikelihood:
    """The product of the master equation's probabilities over independent cells."""

    def __init__(self, model: Model, data: Observations) -> None:
        self._model, self._data = model, data
        self._conditions = conditions_of((model,), data)
        queries = for_model(model, self._conditions.interpolated)
        self.laws: Laws = compile_laws(model, queries)
        self._counts = np.concatenate([query.tally for query in queries])
        self.error = solver_error(data)
        if isinstance(self.laws, SteadyLaws) and self.laws.has_hidden_caps:
            # The data says nothing of a hidden species' size, so a few trials must.
            space = Coordinates.of(model)
            trials = space.to_values(space.draw(_TRIALS, np.random.default_rng(0)))
            if np.isnan(self.log_likelihood(trials)).all():
                refuse_if_too_large(self, trials[0])

    def log_likelihood(
        self, particles: Floats, workers: int = 1, slack: float = 1.0, most_work: float = math.inf
    ) -> Floats:
        constants, meter = constants_for(self._model, particles), Meter(most_work * len(particles))
        error = min(self.error * slack, _LARGEST_ERROR)
        laws = self.laws.probabilities(constants, error, workers, meter)
        impossible = (laws == 0).any(axis=1)
        laws[impossible] = 1.0  # Interpolation gives some counts a negative sign.
        return np.where(impossible, -np.inf, np.log(laws) @ self._counts)

    def predict(self, particles: Floats, rows: Ints, stream: Stream, workers: int = 1) -> Floats:
        try:
            queries, laws = self._conditions.boxed, histogram_laws(self._model, self._conditions)
        except UnsupportedError:
            from crnlang.backends.simulation.predictor import Predictor

            return Predictor(self._model, self._data).predict(particles, rows, stream, workers)
        every = laws.probabilities(constants_for(self._model, particles), 1e-3, workers)
        ends = np.cumsum([len(query.outcomes) for query in queries])
        query_of, rng = self._conditions.binned.query_of(rows), stream.generator()
        result = np.full((len(particles), len(rows), len(self._data.names)), np.nan)
        for index, (query, law) in enumerate(
            zip(queries, np.split(every, ends[:-1], 1), strict=True)
        ):
            own = np.flatnonzero(query_of == index)
            uniforms = rng.random((len(particles), len(own)))
            picks = np.array(list(map(np.searchsorted, law.cumsum(axis=1), uniforms)))
            # The box reaches past all of the data, so whatever lies beyond it can share one value.
            outcomes = np.vstack([query.outcomes, query.outcomes[-1] + 1])
            columns = [self._data.names.index(name) for name in query.observables]
            result[:, own[:, None], columns] = outcomes[picks]
        return result

    def explain_rejection(self, particles: Floats) -> CrnlangError | None:
        constants = constants_for(self._model, particles)
        binned = self._conditions.binned
        laws = compile_laws(self._model, for_model(self._model, binned.queries))
        probabilities = laws.probabilities(constants, self.error)
        if np.isnan(probabilities).any(axis=1).all():
            return laws.explain_failure(constants[:1], self.error)
        impossible = np.flatnonzero((probabilities > 0).sum(axis=0)[binned.columns] == 0)
        if not len(impossible):
            return None
        row = int(impossible[0])
        pairs = zip(self._data.names, self._data.values[row], strict=True)
        shown = ", ".join(f"{name} = {value:g}" for name, value in pairs if not np.isnan(value))
        return DataError(
            f"the model cannot produce this row ({shown}) with any rates that its priors allow",
            self._data.place(row),
            help="check the row, the initial amounts and the priors, or add measurement noise",
        )
