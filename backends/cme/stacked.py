"""Small stationary laws at many settings of the inputs, such as captures, in one batch."""

from collections.abc import Sequence

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.backends.cme.outcomes import observed_expressions
from crnlang.backends.cme.protocols import Meter, Query
from crnlang.backends.cme.steady import SteadyLaws
from crnlang.backends.cme.truncation import Caps
from crnlang.backends.rows import label_rows
from crnlang.errors import ModelError, UnsupportedError
from crnlang.model.constants import with_inputs
from crnlang.model.expressions import names_in
from crnlang.model.network import Model

# Settings share their caps. That costs less than a call for each only while solves are small.
_MOST_OPERATIONS = 2e4
_MOST_COLUMNS = 10_000  # Settings times outcomes.


def stack(model: Model, queries: Sequence[Query]) -> "StackedLaws | None":
    """None unless these queries are made from data, and differ only in inputs to rates."""
    first = queries[0]
    if first.counts is None or any(query.observables != first.observables for query in queries):
        return None
    shared = {n: v for n, v in first.inputs.items() if all(q.inputs[n] == v for q in queries)}
    fixed = [*observed_expressions(model, first.observables), *(s.initial for s in model.species)]
    if any(names_in(expression) & (first.inputs.keys() - shared) for expression in fixed):
        return None
    outcomes = np.vstack([query.outcomes for query in queries])
    columns, examples = label_rows(outcomes.T)
    if len(queries) * len(examples) > _MOST_COLUMNS:
        return None
    seen = np.bincount(columns, np.abs(np.concatenate([query.tally for query in queries])))
    merged = Query(0.0, shared, first.observables, outcomes[examples], seen.astype(np.float64))
    try:
        laws = StackedLaws(model, queries, merged, columns)
    except UnsupportedError:
        return None
    small = laws.truncation(laws.first_caps).operations <= _MOST_OPERATIONS
    return laws if small and not laws.has_hidden_caps else None


class StackedLaws(SteadyLaws):
    """`merged` has every outcome of the queries, and `columns` the place of each there."""

    def __init__(
        self, model: Model, queries: Sequence[Query], merged: Query, columns: Ints
    ) -> None:
        super().__init__(model, [merged])
        self._settings, self._columns = [query.inputs for query in queries], columns
        self._layers = np.repeat(np.arange(len(queries)), [len(q.outcomes) for q in queries])
        self._counts, self._width = np.concatenate([query.tally for query in queries]), len(columns)

    def explain_failure(self, constants: Floats, error: float) -> ModelError:
        plain, rows = SteadyLaws(self.model, self.queries), self._expanded(constants)
        failed = np.isnan(plain.probabilities(rows, error)).any(axis=1)
        return plain.explain_failure(rows[[failed.argmax()]], error)

    def _expanded(self, constants: Floats) -> Floats:
        return np.vstack([with_inputs(self.model, constants, own) for own in self._settings])

    def _solve_at(
        self, caps: Caps, constants: Floats, error: float, workers: int, meter: Meter
    ) -> tuple[Floats, Floats]:
        laws, lost = super()._solve_at(caps, self._expanded(constants), error, workers, meter)
        shape = (len(self._settings), len(constants), -1)
        return laws.reshape(shape)[self._layers, :, self._columns].T, lost.reshape(shape).max(
            axis=0
        )
