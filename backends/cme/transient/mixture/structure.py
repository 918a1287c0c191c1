"""Find in a network a small promoter, and molecules that move independently of each other."""

from dataclasses import dataclass

import numpy as np
import sympy

from crnlang.arrays import Floats, Ints
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import TIME, Expr, names_in, symbol
from crnlang.model.network import Model, Reaction, TimedEvent

MAX_PROMOTER_STATES = 12  # The cost grows with their cube.

State = tuple[int, ...]


@dataclass(frozen=True)
class Mixture:
    """Promoter states, then kinds of molecule, index one square table of rates.

    From a state, an entry is a switch or a birth. From a molecule, it is a conversion or, on the
    diagonal, a loss. State 0 is the initial one.
    """

    states: int
    molecules: tuple[str, ...]
    rates: tuple[Expr, ...]  # Of constants and time.
    entries: Ints  # (rate, 2): its row and column.
    jumps: Ints  # (timed event, state): the state after it.
    kept: Floats  # (molecule,): the chance of staying at division.


def find_mixture(model: Model) -> Mixture | None:
    molecules = _independent_species(model)
    promoter = [species for species in model.species if species.name not in molecules]
    if not all(species.initial.is_Number for species in promoter):
        return None
    halved = model.division.species if model.division else ()
    if not molecules or not set(halved) <= set(molecules):
        return None
    chain = _Chain([species.name for species in promoter], molecules)
    if not chain.explore(model, [float(species.initial) for species in promoter]):
        return None
    states = len(chain.states)
    rates = dict(chain.switches)
    rates |= {(row, states + kind): rate for (row, kind), rate in chain.births.items()}
    for reaction in model.reactions:
        if move := _move(reaction, molecules, model):
            entry = (states + molecules.index(move[0]), states + molecules.index(move[1]))
            rates[entry] = rates.get(entry, 0) + move[2]
    return Mixture(
        states,
        molecules,
        tuple(rates.values()),
        np.array(list(rates), dtype=np.int64).reshape(-1, 2),
        np.array(chain.jumps, dtype=np.int64).reshape(states, -1).T.copy(),
        np.array([0.5 if name in halved else 1.0 for name in molecules]),
    )


def _independent_species(model: Model) -> tuple[str, ...]:
    """The largest set that starts empty, is born singly, and only decays or converts."""
    in_events = {
        name
        for event in model.events
        for assignment in event.assignments
        for name in (assignment.name, *names_in(assignment.value))
    }
    forgotten = _mortal_species(model) if model.steady_start else set()
    candidates = tuple(
        species.name
        for species in model.species
        if species.name not in in_events and (species.initial.is_zero or species.name in forgotten)
    )
    while True:
        spoilt = set().union(*(_spoilt(r, candidates, model) for r in model.reactions))
        if not spoilt:
            return candidates
        candidates = tuple(name for name in candidates if name not in spoilt)


def _mortal_species(model: Model) -> set[str]:
    """Those whose initial amount a steady start forgets."""
    steady = (r for r in model.reactions if not r.rate.has(TIME))
    decaying = (r.reactants[0].species for r in steady if r.reactants and not r.products)
    return {*decaying, *(model.division.species if model.division else ())}


def _involved(reaction: Reaction) -> set[str]:
    return names_in(reaction.propensity) | set(reaction.change)


def _spoilt(reaction: Reaction, candidates: tuple[str, ...], model: Model) -> set[str]:
    """The candidates whose molecules this reaction ties to anything else."""
    involved = _involved(reaction).intersection(candidates)
    if not involved or _move(reaction, candidates, model):
        return set()
    if read := names_in(reaction.propensity) & involved:
        return read  # Without these, the reaction may yet prove a plain birth.
    return set() if list(reaction.change.values()) == [1] else involved


def _move(
    reaction: Reaction, molecules: tuple[str, ...], model: Model
) -> tuple[str, str, Expr] | None:
    """Source, target and rate for each molecule, of a first-order conversion or decay."""
    change = sorted(reaction.change.items(), key=lambda item: item[1])
    if [count for _, count in change] not in ([-1], [-1, 1]):
        return None
    source, target = change[0][0], change[-1][0]
    rate = reaction.propensity / symbol(source)
    if {source, target} <= set(molecules) and names_in(rate).isdisjoint(model.species_names):
        return source, target, rate
    return None


class _Chain:
    """The states that the promoter can reach, with the rates out of each."""

    def __init__(self, names: list[str], molecules: tuple[str, ...]) -> None:
        self._names = names
        self._molecules = molecules
        self.states: list[State] = []
        self.switches: dict[tuple[int, int], Expr] = {}
        self.births: dict[tuple[int, int], Expr] = {}
        self.jumps: list[list[int]] = []

    def explore(self, model: Model, initial: list[float]) -> bool:
        """False where the states are too many, or are not whole numbers known beforehand."""
        if self._index(initial) is None:
            return False
        for row, state in enumerate(self.states):  # The list grows meanwhile.
            amounts = dict(zip(self._names, state, strict=True))
            for reaction in model.reactions:
                moves = _move(reaction, self._molecules, model)
                if not moves and not self._add(row, amounts, reaction):
                    return False
            after = [self._after(e, amounts) for e in model.events if isinstance(e, TimedEvent)]
            if None in after:
                return False
            self.jumps.append([index or 0 for index in after])
        return True

    def _add(self, row: int, amounts: dict[str, int], reaction: Reaction) -> bool:
        change = reaction.change
        rate = reaction.propensity.xreplace({symbol(n): sympy.S(x) for n, x in amounts.items()})
        after = [amount + change.get(name, 0) for name, amount in amounts.items()]
        if not change or rate.is_zero or min(after, default=0) < 0:
            return True
        born = [kind for kind, name in enumerate(self._molecules) if name in change]
        column = born[0] if born else self._index(after)
        if column is None:
            return False
        table = self.births if born else self.switches
        table[row, column] = table.get((row, column), 0) + rate
        return True

    def _after(self, event: TimedEvent, amounts: dict[str, int]) -> int | None:
        if any(not names_in(each.value) <= set(amounts) for each in event.assignments):
            return None
        assigned = {each.name: float(evaluate(each.value, amounts)) for each in event.assignments}
        return self._index([assigned.get(name, amount) for name, amount in amounts.items()])

    def _index(self, amounts: list[float] | list[int]) -> int | None:
        if not all(amount >= 0 and float(amount).is_integer() for amount in amounts):
            return None
        state = tuple(map(int, amounts))
        if state not in self.states:
            self.states.append(state)
        return self.states.index(state) if len(self.states) <= MAX_PROMOTER_STATES else None
