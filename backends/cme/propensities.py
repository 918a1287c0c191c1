"""The rate of every jump in a state space, for a batch of particles, with no code to compile.

A jump's rate is `factor * coefficient[slot]`. The factor counts the ways to pick the reactants. A
reaction has one slot for each setting of the species in its rate, so mass action has just one.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from crnlang.arrays import Bools, Floats, Ints
from crnlang.backends.cme.states import StateSpace
from crnlang.backends.rows import label_rows
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import Expr, names_in
from crnlang.model.network import Model

UNIT_SLOT = 0  # Its coefficient is always 1.


@dataclass(frozen=True)
class _Rate:
    expression: Expr
    amounts: Mapping[str, Floats]  # Of the species that it names, for each of its slots.
    slots: slice


class Propensities:
    def __init__(self, space: StateSpace) -> None:
        chain = space.chain
        self.factors: Floats = np.ones(len(space.sources))
        self.slots: Ints = np.zeros(len(space.sources), dtype=np.int64)
        self.slot_count = UNIT_SLOT + 1
        self._rates: list[_Rate] = []
        for index, reaction in enumerate(chain.reactions):
            jumps = np.flatnonzero(space.reactions == index)
            states = space.states[space.sources[jumps]]
            for species in np.flatnonzero(chain.orders[index]):
                for taken in range(chain.orders[index, species]):
                    self.factors[jumps] *= (states[:, species] - taken) / (taken + 1)
            named = [i for i, name in enumerate(chain.species) if name in names_in(reaction.rate)]
            which, examples = label_rows(states.T[named] if len(states) else [])
            settings = states[examples[: len(states)]][:, named]
            self.slots[jumps] = self.slot_count + which
            amounts = {chain.species[i]: settings[:, n].astype(float) for n, i in enumerate(named)}
            slots = slice(self.slot_count, self.slot_count + len(settings))
            self._rates.append(_Rate(reaction.rate, amounts, slots))
            self.slot_count = slots.stop

    def coefficients(self, values: Mapping[str, ArrayLike], particles: int) -> Floats:
        """(particle, slot), from `columns_of` and any time. They may be negative or NaN."""
        result = np.ones((particles, self.slot_count))
        for rate in self._rates:
            result[:, rate.slots] = evaluate(rate.expression, {**values, **rate.amounts})
        return result

    def slowest_rates(self, coefficients: Floats) -> Floats:
        """For each particle, the top coefficient of its slowest reaction that can fire at all."""
        firsts = [rate.slots.start for rate in self._rates if rate.slots.stop > rate.slots.start]
        tops = coefficients[:, firsts]
        if len(firsts) < self.slot_count - 1:
            tops = np.maximum.reduceat(coefficients, firsts, axis=1)
        return np.asarray(np.where(tops > 0, tops, np.inf).min(axis=1, initial=np.inf))


def clear_invalid(coefficients: Floats) -> Bools:
    """Zero those that are negative or not finite, and say which they were."""
    invalid = ~((coefficients >= 0) & (coefficients < np.inf))
    coefficients[invalid] = 0
    return invalid


def columns_of(model: Model, constants: Floats) -> dict[str, Floats]:
    """Each constant as a column; one that all particles share is a single row, to save work."""
    shared = (constants == constants[0]).all(axis=0)
    return {
        name: constants[: 1 if shared[i] else None, i, None]
        for i, name in enumerate(model.constant_names)
    }
