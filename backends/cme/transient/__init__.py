"""The time-resolved master equation: laws at any time, after any start, through any events."""

from collections.abc import Sequence

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.cme.protocols import Laws, Query
from crnlang.backends.cme.transient.mixture.laws import compile_mixture
from crnlang.backends.cme.transient.projection import ProjectionLaws
from crnlang.backends.cme.transient.reduction import group_by_inputs, reduce_model
from crnlang.model.constants import with_inputs
from crnlang.model.network import Model

SMALLEST_ERROR = 1e-8  # Rounding allows little better.


def compile_transient(model: Model, queries: Sequence[Query]) -> Laws:
    """The laws of noise-free observables, or an `UnsupportedError` that says what to use."""
    return TransientLaws(model, queries)


class TransientLaws:
    """One solver for each setting of the inputs, chosen by the structure of the network."""

    def __init__(self, model: Model, queries: Sequence[Query]) -> None:
        self._model = model
        ends = np.cumsum([0, *(len(query.outcomes) for query in queries)])
        self._width = int(ends[-1])
        self.solvers: list[Laws] = []
        self._inputs, self._columns = [], []
        for places in group_by_inputs(queries):
            group = [queries[place] for place in places]
            reduced = reduce_model(model, group)
            self.solvers.append(compile_mixture(reduced, group) or ProjectionLaws(reduced, group))
            self._inputs.append(group[0].inputs)
            self._columns.append(np.concatenate([np.arange(*ends[i : i + 2]) for i in places]))

    def probabilities(self, constants: Floats, error: float, workers: int = 1) -> Floats:
        result = np.empty((len(constants), self._width))
        if not len(constants):
            return result
        error = max(error, SMALLEST_ERROR)
        for solver, inputs, columns in zip(self.solvers, self._inputs, self._columns, strict=True):
            own = with_inputs(self._model, constants, inputs)
            result[:, columns] = solver.probabilities(own, error, workers)
        result[np.isnan(result).any(axis=1)] = np.nan
        return result
