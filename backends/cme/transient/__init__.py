"""The time-resolved master equation: laws at any time, after any start, through any events."""

from collections.abc import Sequence

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.cme.protocols import Laws, Meter, Query
from crnlang.backends.cme.transient.mixture.laws import compile_mixture
from crnlang.backends.cme.transient.projection import ProjectionLaws
from crnlang.backends.cme.transient.reduction import reduce_model
from crnlang.errors import CrnlangError
from crnlang.model.constants import with_inputs
from crnlang.model.network import Model

SMALLEST_ERROR = 1e-7  # Rounding allows little better.


def compile_transient(model: Model, queries: Sequence[Query]) -> "TransientLaws":
    """The laws of noise-free observables, for queries that share their inputs."""
    reduced = reduce_model(model, queries)
    solver = compile_mixture(reduced, queries) or ProjectionLaws(reduced, queries)
    return TransientLaws(model, queries, solver)


def compile_mixture_only(model: Model, queries: Sequence[Query]) -> "TransientLaws | None":
    """None where they would need a projection."""
    solver = compile_mixture(reduce_model(model, queries), queries)
    return TransientLaws(model, queries, solver) if solver else None


class TransientLaws:
    def __init__(self, model: Model, queries: Sequence[Query], solver: Laws) -> None:
        self._model, self._queries, self.solver = model, queries, solver

    def probabilities(
        self, constants: Floats, error: float, workers: int = 1, meter: Meter | None = None
    ) -> Floats:
        if not len(constants):
            return np.empty((0, sum(len(query.outcomes) for query in self._queries)))
        constants = with_inputs(self._model, constants, self._queries[0].inputs)
        found = self.solver.probabilities(constants, max(error, SMALLEST_ERROR), workers, meter)
        found[np.isnan(found).any(axis=1)] = np.nan
        return found

    def explain_failure(self, constants: Floats, error: float) -> CrnlangError:
        constants = with_inputs(self._model, constants, self._queries[0].inputs)
        return self.solver.explain_failure(constants, max(error, SMALLEST_ERROR))
