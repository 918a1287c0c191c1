"""Choose the solver of the master equation that suits a model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.cme.noise import NoisyLaws
from crnlang.backends.cme.passive import simplify_passive
from crnlang.backends.cme.protocols import HOPELESS, Laws, Query
from crnlang.backends.cme.scope import require_master_equation
from crnlang.backends.cme.steady import SteadyLaws
from crnlang.errors import CrnlangError, RunError
from crnlang.model.network import Model
from crnlang.model.structure import is_stationary


def compile_laws(model: Model, queries: Sequence[Query]) -> Laws:
    """Raises `UnsupportedError` where the queries themselves need too many states."""
    require_master_equation(model)
    model = simplify_passive(model)
    asked = {name for query in queries for name in query.observables}
    if any(observable.noise for observable in model.measured if observable.name in asked):
        return NoisyLaws(model, queries, _compile_noise_free)
    return _compile_noise_free(model, queries)


def _compile_noise_free(model: Model, queries: Sequence[Query]) -> Laws:
    if any(query.inputs != queries[0].inputs for query in queries):
        return _ByInputs(model, queries)
    if is_stationary(model):
        return SteadyLaws(model, queries)
    from crnlang.backends.cme.transient import compile_transient

    return compile_transient(model, queries)


class _ByInputs:
    """One solver for each setting of the inputs."""

    def __init__(self, model: Model, queries: Sequence[Query]) -> None:
        groups = defaultdict(list)
        for index, query in enumerate(queries):
            groups[frozenset(query.inputs.items())].append(index)
        ends = np.cumsum([len(query.outcomes) for query in queries])
        columns = np.split(np.arange(ends[-1]), ends[:-1])
        self._order = np.argsort(np.concatenate([columns[i] for g in groups.values() for i in g]))
        self._parts = [
            _compile_noise_free(model, [_cautious(queries[i]) for i in g]) for g in groups.values()
        ]

    def probabilities(self, constants: Floats, error: float, workers: int = 1) -> Floats:
        parts = [part.probabilities(constants, error, workers) for part in self._parts]
        return np.hstack(parts)[:, self._order]


def _cautious(query: Query) -> Query:
    """The best particle overall may be poor for one group, so allow it a further nat a cell."""
    if query.counts is None:
        return query
    counts = query.counts.clip(min=0)
    return replace(query, counts=counts * HOPELESS / (HOPELESS + counts.sum()))


def explain_failure(laws: Laws, constants: Floats, error: float) -> CrnlangError:
    """Why `laws` gives NaN for this one row of constants."""
    if isinstance(laws, SteadyLaws):
        return laws.explain_failure(constants, error)
    return RunError(
        "the master equation has no solution here: a rate or a noise argument is invalid, "
        "or the counts grow past its limits",
        help="`crnlang simulate --engine ssa` names the reaction at fault",
    )
