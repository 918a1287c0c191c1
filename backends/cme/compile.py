"""Choose the solver of the master equation that suits a model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.cme.passive import simplify_passive
from crnlang.backends.cme.protocols import HOPELESS, Laws, Meter, Query
from crnlang.backends.cme.scope import require_master_equation
from crnlang.backends.cme.stacked import stack
from crnlang.backends.cme.steady import SteadyLaws
from crnlang.errors import CrnlangError, UnsupportedError
from crnlang.model.network import Model
from crnlang.model.structure import is_stationary

_SMALL = 2e5  # Operations for one particle.


def compile_laws(model: Model, queries: Sequence[Query]) -> Laws:
    """Raises `UnsupportedError` where the queries themselves need too many states."""
    require_master_equation(model)
    model = simplify_passive(model)
    asked = {name for query in queries for name in query.observables}
    if any(observable.noise for observable in model.measured if observable.name in asked):
        from crnlang.backends.cme.noise import NoisyLaws

        return NoisyLaws(model, queries, _compile_noise_free)
    return _compile_noise_free(model, queries)


def _compile_noise_free(model: Model, queries: Sequence[Query]) -> Laws:
    if any(query.inputs != queries[0].inputs for query in queries):
        return (is_stationary(model) and stack(model, queries)) or _ByInputs(model, queries)
    if is_stationary(model):
        return _compile_steady(model, queries)
    from crnlang.backends.cme.transient import compile_transient

    return compile_transient(model, queries)


def _compile_steady(model: Model, queries: Sequence[Query]) -> Laws:
    """With two species to cap, a fit is far faster by generating functions, where they apply."""
    try:
        laws = SteadyLaws(model, queries)
    except UnsupportedError:
        if mixture := _as_mixture(model, queries):
            return mixture
        raise
    large = laws.capped.sum() > 1 and laws.truncation(laws.first_caps).operations > _SMALL
    return (large and _as_mixture(model, queries)) or laws


def _as_mixture(model: Model, queries: Sequence[Query]) -> Laws | None:
    from crnlang.backends.cme.transient import compile_mixture_only

    return None if queries[0].counts is None else compile_mixture_only(model, queries)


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

    def probabilities(
        self, constants: Floats, error: float, workers: int = 1, meter: Meter | None = None
    ) -> Floats:
        parts = [part.probabilities(constants, error, workers, meter) for part in self._parts]
        return np.hstack(parts)[:, self._order]

    def explain_failure(self, constants: Floats, error: float) -> CrnlangError:
        failing = (p for p in self._parts if np.isnan(p.probabilities(constants, error)).any())
        return next(failing, self._parts[0]).explain_failure(constants, error)


def _cautious(query: Query) -> Query:
    """The best particle overall may be poor for one group, so allow it a further nat a cell."""
    if query.counts is None:
        return query
    counts = query.counts.clip(min=0)
    return replace(query, counts=counts * HOPELESS / (HOPELESS + counts.sum()))
