"""The law of every state for one row of constants, on a truncation fitted closely to it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.backends.cme.outcomes import known_values, observed_expressions, shown_by
from crnlang.backends.cme.protocols import Meter, Query, no_solution
from crnlang.backends.cme.states import StateSpace, enumerate_states
from crnlang.backends.cme.steady import initial_state, stationary_chain
from crnlang.backends.cme.truncation import Truncation
from crnlang.backends.rows import label_rows
from crnlang.errors import UnsupportedError
from crnlang.model.expressions import TIME, names_in
from crnlang.model.network import Model

ERROR = 1e-9
_FIRST_ROOM = 8  # Above the initial amounts.

Law = tuple[Floats, Floats]  # The outcomes (n, observable), in order, and their probabilities.


class _Attempt(NamedTuple):
    space: StateSpace
    laws: Floats  # (time, state)
    beyond: Floats  # (species,): a generous estimate of the mass past its cap.


def steady_law(model: Model, constants: Floats, query: Query) -> Law:
    expressions = observed_expressions(model, query.observables)
    chain = stationary_chain(model, frozenset(name for e in expressions for name in names_in(e)))
    known = known_values(model, query.inputs) | {TIME.name: 0.0}
    start = np.array([initial_state(model, chain.species, known)], dtype=np.int64)

    def attempt(caps: Ints) -> _Attempt:
        truncation = Truncation(enumerate_states(chain, start, caps), single=True)
        laws, beyond = truncation.long_run(model, constants, truncation.every_state, ERROR)
        if np.isnan(laws).any():
            raise truncation.explain_invalid(model, constants)
        return _Attempt(truncation.space, laws, beyond[0])

    advice = "a species that is never removed has no stationary law; otherwise "
    return _observed(model, _grow(attempt, start[0], advice), [query])[0]


def projected_laws(model: Model, constants: Floats, queries: Sequence[Query]) -> list[Law]:
    """For a reduced model, and queries that differ only in their times."""
    from scipy import sparse

    from crnlang.backends.cme.transient import SMALLEST_ERROR
    from crnlang.backends.cme.transient.propagation import Propagator
    from crnlang.backends.cme.transient.space import Space, start_of

    def attempt(caps: Ints) -> _Attempt:
        space = Space(model, queries[0].inputs, caps.tolist())
        states = [replace(query, outcomes=space.states.astype(float)) for query in queries]
        readout = sparse.eye_array(len(space) + 1, len(space), format="csr")
        propagator = Propagator(space, states, [readout] * len(queries))
        laws, beyond = propagator.solve(constants, SMALLEST_ERROR, Meter())
        if np.isnan(laws).any():
            raise no_solution()
        return _Attempt(space.jumps, laws.reshape(len(queries), -1), beyond[0])

    start = np.array(start_of(model, queries), dtype=np.int64)
    return _observed(model, _grow(attempt, start, ""), queries)


def _grow(attempt: Callable[[Ints], _Attempt], start: Ints, advice: str) -> _Attempt:
    caps = start + _FIRST_ROOM
    while True:
        try:
            found = attempt(caps)
        except UnsupportedError as refusal:
            if refusal.where:
                raise
            raise UnsupportedError(refusal.message, help=advice + "use `--engine ssa`") from None
        if not (found.beyond > ERROR).any():
            return found
        caps = caps + np.array([_room_needed(found, species) for species in range(len(caps))])


def _room_needed(found: _Attempt, species: int) -> int:
    """As far as the tail would take to vanish if it fell no faster; at most as far again."""
    beyond, cap = found.beyond[species], int(found.space.caps[species])
    # A cap that nearly binds is raised too, since it would bind once the others have grown.
    if beyond <= ERROR / 30:
        return 0
    step = 2 * int(found.space.chain.reach[species])
    depths = np.minimum((cap - found.space.states[:, species]) // step, 2)
    last, before = np.bincount(depths, found.laws.sum(axis=0), 2)[:2]
    if beyond >= 1 or not 0 < last < before:
        return max(cap, step)
    return int(min(cap, 1 + step * np.log(100 * beyond / ERROR) / np.log(before / last)))


def _observed(model: Model, found: _Attempt, queries: Sequence[Query]) -> list[Law]:
    space, first = found.space, queries[0]
    expressions = observed_expressions(model, first.observables)
    changing, laws = any(expression.has(TIME) for expression in expressions), []
    for query, law in zip(queries, found.laws, strict=True):
        if changing or query is first:
            known = known_values(model, query.inputs) | {TIME.name: query.time}
            shown = shown_by(expressions, space.chain.species, space.states, known)
            labels, examples = label_rows(shown.T)
        laws.append((shown[examples], np.bincount(labels, law).astype(np.float64)))
    return laws
