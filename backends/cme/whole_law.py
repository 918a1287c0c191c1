"""The whole joint law of a model's observables, for `simulate --engine cme`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.cme.compile import compile_laws
from crnlang.backends.cme.outcomes import box, is_count
from crnlang.backends.cme.passive import simplify_passive
from crnlang.backends.cme.protocols import Query
from crnlang.backends.cme.scope import require_master_equation
from crnlang.backends.cme.single_law import ERROR, Law, projected_laws, steady_law
from crnlang.errors import UnsupportedError
from crnlang.model.constants import with_inputs
from crnlang.model.network import Model
from crnlang.model.structure import is_stationary

MAX_OUTCOMES = 4_000_000
_MOST_MISSING = 1e-6  # Mass that a solver's own error can account for.
_NEGLIGIBLE = 1e-10  # A tail that is left out.
_IMPOSSIBLE = 1e-120  # The steady solver leaves a trace in states that are only passed through.


def whole_laws(
    model: Model,
    constants: Floats,
    times: Sequence[float],
    inputs: Mapping[str, float] | None = None,
) -> list[Law]:
    """The law at each time, for one row of constants."""
    for observable in (o for o in model.measured if not is_count(model, o)):
        raise UnsupportedError(
            f"the `cme` engine lists counts, but `{observable.name}` is not one",
            observable.span,
            help="use `--species`, or `--engine ssa`",
        )
    require_master_equation(model)
    model, names = simplify_passive(model), tuple(o.name for o in model.measured)
    query = Query(0.0, inputs or {}, names, np.zeros((1, len(names))), tails=False)
    rows = with_inputs(model, constants[None], query.inputs)
    noisy = any(observable.noise for observable in model.measured)
    if is_stationary(model):
        law = _on_box(model, rows, query) if noisy else steady_law(model, rows, query)
        return [_trimmed(law)] * len(times)
    queries = [replace(query, time=time) for time in times]
    laws = [_on_box(model, rows, q) for q in queries] if noisy else _transient(model, rows, queries)
    return list(map(_trimmed, laws))


def _transient(model: Model, rows: Floats, queries: list[Query]) -> list[Law]:
    from crnlang.backends.cme.transient import SMALLEST_ERROR
    from crnlang.backends.cme.transient.mixture.laws import compile_mixture
    from crnlang.backends.cme.transient.reduction import reduce_model

    reduced = reduce_model(model, queries)
    if compile_mixture(reduced, queries[:1]):
        boxed = [_covering(model, rows, query) for query in queries]
        if mixture := compile_mixture(reduced, boxed):
            ends = np.cumsum([len(query.outcomes) for query in boxed])
            laws = np.split(mixture.probabilities(rows, SMALLEST_ERROR)[0], ends[:-1])
            return [(query.outcomes, law) for query, law in zip(boxed, laws, strict=True)]
    return projected_laws(reduced, rows, queries)


def _on_box(model: Model, rows: Floats, query: Query) -> Law:
    boxed = _covering(model, rows, query)
    return boxed.outcomes, _solve(model, rows, boxed)


def _covering(model: Model, rows: Floats, query: Query) -> Query:
    """The query for every outcome that is not negligible, judged by each observable's own law."""

    def top_of(name: str) -> int:
        top = 32
        while True:
            law = _solve(model, rows, replace(query, observables=(name,), outcomes=_box([top])))
            tails = np.cumsum(law[::-1])[::-1]
            if tails[0] > 1 - _MOST_MISSING and tails[-top // 8] < _NEGLIGIBLE:
                return int(np.count_nonzero(tails > _NEGLIGIBLE)) - 1
            top *= 2

    return replace(query, outcomes=_box([top_of(name) for name in query.observables]))


def _box(tops: list[int]) -> Floats:
    if (size := float(np.prod(np.add(tops, 1.0)))) > MAX_OUTCOMES:
        message = f"the master equation is too large: about {size:,.0f} outcomes"
        raise UnsupportedError(message, help="use `--engine ssa`")
    return box(tops)


def _solve(model: Model, rows: Floats, query: Query) -> Floats:
    laws = compile_laws(model, [query])
    law = laws.probabilities(rows, ERROR)[0]
    if np.isnan(law).any():
        raise laws.explain_failure(rows, ERROR)
    return np.asarray(law)


def _trimmed(law: Law) -> Law:
    """Without impossible outcomes, or those in the negligible tail of any observable."""
    outcomes, probabilities = law
    kept = probabilities > _IMPOSSIBLE
    for column in outcomes.T:
        values, places = np.unique(column, return_inverse=True)
        tails = np.cumsum(np.bincount(places, probabilities, len(values))[::-1])[::-1]
        kept &= tails[places] > _NEGLIGIBLE / 2
    return outcomes[kept], probabilities[kept]
