"""Draw a steady start from the master equation, which no slow switch or deep valley can fool."""

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.cme.propensities import UNIT_SLOT, columns_of
from crnlang.backends.cme.protocols import Query
from crnlang.backends.cme.steady import SteadyLaws
from crnlang.backends.cme.truncation import Terms
from crnlang.backends.simulation.ensemble import Ensemble
from crnlang.errors import UnsupportedError
from crnlang.model.network import Model
from crnlang.streams import Stream

_MAX_CONDITIONS = 16  # Distinct settings of the inputs among a row's cells.
_ERROR = 1e-7


def draw_steady_row(ensemble: Ensemble, row: int, largest: Floats, stream: Stream) -> bool:
    """Set the amounts of a row's cells, or say that the master equation is too large for that."""
    model, cells = ensemble.model, ensemble.shape[1]
    own = ensemble.take(np.array([row])).constants
    width = max((column.shape[1] for column in own.values()), default=1)
    table = np.zeros((width, len(model.constant_names)))
    for index, name in enumerate(model.constant_names):
        table[:, index] = own[name][0]
    conditions, kinds = np.unique(table, axis=0, return_inverse=True)
    if len(conditions) > _MAX_CONDITIONS:
        return False
    drawn = np.empty((cells, len(model.species)))
    for kind, constants in enumerate(conditions):
        # A mode that the pilot did not visit most likely mirrors the one that it did.
        law = _stationary_law(model, constants, np.full(len(largest), largest.max(initial=0)))
        if not (law := law or _stationary_law(model, constants, largest)):
            return False
        members = np.broadcast_to(kinds.ravel() == kind, cells)
        drawn[members] = stream.child(kind).generator().choice(law[0], members.sum(), p=law[1])
    ensemble.amounts[:, row] = drawn.T
    return True


def _stationary_law(
    model: Model, constants: Floats, largest: Floats
) -> tuple[Floats, Floats] | None:
    """The states, as (state, species), and their probabilities."""
    fixed = model.with_values(dict(zip(model.constant_names, constants.tolist(), strict=True)))
    plain = Model(fixed.species, fixed.parameters, fixed.inputs, fixed.reactions, steady_start=True)
    try:
        laws = SteadyLaws(plain, [Query(0.0, {}, plain.species_names, np.ceil(largest[None] / 2))])
    except UnsupportedError:
        return None
    found, caps = laws.solve(constants[None], _ERROR)
    if np.isnan(found).any():
        return None
    truncation = laws.truncation(tuple(caps[0].tolist()))
    every = np.arange(len(truncation.space))
    sums = truncation.sums(Terms(every, every, np.full_like(every, UNIT_SLOT), np.ones(len(every))))
    rates = truncation.propensities.coefficients(columns_of(plain, constants[None]), 1)
    rates[~((rates >= 0) & (rates < np.inf))] = 0  # Only at states that are never reached.
    probabilities = truncation.expectations(rates, sums, len(every))[0]
    order = [laws.chain.species.index(name) for name in model.species_names]
    return truncation.space.states[:, order].astype(np.float64), probabilities / probabilities.sum()
