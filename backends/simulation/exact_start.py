"""Draw a steady start from the master equation, which no slow switch or deep valley can fool."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np
from sympy import Integer

from crnlang.arrays import Bools, Floats, Ints
from crnlang.backends.cme.protocols import Query
from crnlang.backends.cme.steady import SteadyLaws
from crnlang.backends.simulation.ensemble import Ensemble
from crnlang.backends.threads import slices
from crnlang.errors import UnsupportedError
from crnlang.jit import kernel
from crnlang.model.expressions import names_in
from crnlang.model.network import Model
from crnlang.streams import Stream

_MAX_CONDITIONS = 16  # Distinct settings of the inputs among a row's cells.
_ERROR = 1e-7
_PROBABILITIES_AT_ONCE = 1 << 18

Counts = tuple[int, ...]


def draw_steady(
    ensemble: Ensemble, rows: Ints, largest: Floats, most_operations: float, stream: Stream
) -> Bools:
    """Set the amounts of these rows' cells, except where the master equation is too large.

    `largest` is each species' likely top amount. The result says which of `rows` were drawn.
    """
    model, part = ensemble.model, ensemble.take(rows)
    if not (cases := _distinct_cases(part)):
        return np.zeros(len(rows), dtype=np.bool_)
    constants, starts, case_of = cases
    shape = (1 if ensemble.common_noise else len(rows), part.shape[1])
    uniforms = stream.generator().random(shape)
    solved = np.zeros(len(constants), dtype=np.bool_)
    distinct, start_of = np.unique(starts, axis=0, return_inverse=True)
    for number, start in enumerate(distinct.astype(np.int64).tolist()):
        # A mode that the pilot did not visit most likely mirrors the one that it did.
        tops = (np.full(len(largest), largest.max(initial=0)), largest)
        options = (_laws_of(model, tuple(start), tuple(np.ceil(1.25 * top))) for top in tops)
        if (laws := next(filter(None, options), None)) is None:
            continue
        order = [laws.chain.species.index(name) for name in model.species_names]
        members = np.flatnonzero(start_of.ravel() == number)
        for own, states, law in _solve(laws, constants, members, most_operations):
            solved[own] = True
            places = np.full(len(constants), -1)
            places[own] = np.arange(len(own))
            amounts = np.ascontiguousarray(states.T[order], dtype=np.float64)
            _pick(law.cumsum(axis=1), amounts, places[case_of], uniforms, part.state)
    done = np.asarray(solved[case_of].all(axis=1))
    ensemble.amounts[:, rows[done]] = part.amounts[:, done]
    return done


def _distinct_cases(part: Ensemble) -> tuple[Floats, Floats, Ints] | None:
    """The constants and the start of each law, and the case of each (row, cell|1)."""
    model, (rows, cells) = part.model, part.shape
    read = {name for reaction in model.reactions for name in names_in(reaction.rate)}
    read |= {name for species in model.species for name in names_in(species.initial)}
    varied = [own for name, own in part.constants.items() if name in read and own.shape[1] > 1]
    row_of, cell_of = np.arange(rows), np.zeros(rows, dtype=np.int64)
    case_of = row_of[:, None]
    if varied:
        if any(len(np.unique(own[0])) > _MAX_CONDITIONS for own in varied):
            return None
        keys = np.zeros((rows, cells), dtype=np.int64) + case_of
        for own in varied:
            values, places = np.unique(own, return_inverse=True)
            keys = keys * len(values) + places.reshape(own.shape)
            _, firsts, keys = np.unique(keys, return_index=True, return_inverse=True)
            keys = keys.reshape(rows, cells)
        if len(firsts) > _MAX_CONDITIONS * rows:
            return None
        (row_of, cell_of), case_of = np.divmod(firsts, cells), keys
    constants = np.empty((len(row_of), len(model.constant_names)))
    for index, name in enumerate(model.constant_names):
        constants[:, index] = np.broadcast_to(part.constants[name], part.shape)[row_of, cell_of]
    return constants, part.amounts[:, row_of, cell_of].T, case_of


@lru_cache(maxsize=64)
def _laws_of(model: Model, start: Counts, outcome: tuple[float, ...]) -> SteadyLaws | None:
    species = tuple(
        replace(s, initial=Integer(n)) for s, n in zip(model.species, start, strict=True)
    )
    inputs = tuple(replace(declared, law=None) for declared in model.inputs)
    plain = Model(species, model.parameters, inputs, model.reactions, steady_start=True)
    try:
        return SteadyLaws(plain, [Query(0.0, {}, plain.species_names, np.array([outcome]))])
    except UnsupportedError:
        return None


def _solve(
    laws: SteadyLaws, constants: Floats, members: Ints, most_operations: float
) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Cases that were solved together: their numbers, the states, and each one's law on those."""
    pending: dict[Counts, list[int]] = {laws.first_caps: members.tolist()}
    while pending:
        caps = min(pending)
        waiting = np.array(pending.pop(caps))
        try:
            truncation = laws.truncation(caps)
        except UnsupportedError:
            continue
        if truncation.operations > most_operations:
            continue
        for batch in slices(len(waiting), max(8, _PROBABILITIES_AT_ONCE // len(truncation.space))):
            own = waiting[batch]
            law, lost = truncation.long_run(
                laws.model, constants[own], truncation.every_state, _ERROR
            )
            overflowing = lost > _ERROR
            sound = ~np.isnan(law).any(axis=1)
            fits = sound & ~overflowing.any(axis=1)
            if fits.any():
                yield own[fits], truncation.space.states, law[fits]
            grown = np.array(caps) * (1 + overflowing[sound & ~fits])
            for case, wider in zip(own[sound & ~fits].tolist(), grown.tolist(), strict=True):
                pending.setdefault(tuple(wider), []).append(case)


@kernel
def _pick(ends: Floats, amounts: Floats, which: Ints, uniforms: Floats, out: Floats) -> None:
    """Give each cell a state from its law, unless `which` is -1. Axes of length 1 are shared."""
    for row in range(out.shape[1]):
        own = uniforms[min(row, len(uniforms) - 1)]
        for cell in range(out.shape[2] if which[row].max() >= 0 else 0):
            law = which[row, min(cell, which.shape[1] - 1)]
            if law >= 0:
                target, state, left = own[cell] * ends[law, -1], 0, ends.shape[1]
                while left > 1:  # A search with no branch to mispredict.
                    half = left >> 1
                    state += half * (ends[law, state + half - 1] <= target)
                    left -= half
                for species in range(len(amounts)):
                    out[species, row, cell] = amounts[species, state]
