"""Move a capture efficiency from the measurement into the network, where that is exact.

If the counted molecules affect nothing and decay independently, it does not matter whether each
is missed when counted or is never made. The equation then needs only the captured molecules, and
its size follows the data, however poor the capture.
"""

import math
from dataclasses import replace
from functools import lru_cache

import sympy

from crnlang.model.expressions import TIME, Expr, If, LessOrEqual, names_in, symbol
from crnlang.model.network import Model, Observable, Reaction, Term

_LARGEST_BURST = 30  # A burst of n molecules becomes n + 1 reactions.


@lru_cache(maxsize=64)
def absorb_capture(model: Model) -> Model:
    """An equivalent model, without each binomial noise that can be absorbed."""
    for index, observable in enumerate(model.observables):
        if counted := _passive_species(model, observable):
            assert observable.noise
            total, capture = observable.noise.arguments
            reactions = model.reactions
            for name in counted:
                reactions = tuple(part for r in reactions for part in _thin(r, name, capture))
            observables = list(model.observables)
            observables[index] = replace(observable, value=total, noise=None)
            model = replace(model, reactions=reactions, observables=tuple(observables))
    return model


def _passive_species(model: Model, observable: Observable) -> list[str]:
    """The species that a binomial observable counts, if its capture can be absorbed."""
    if not observable.noise or observable.noise.name != "binomial":
        return []
    total, capture = observable.noise.arguments
    counted = [name for name in model.species_names if name in names_in(total)]
    if total != sum(map(symbol, counted)) or names_in(capture) & {*model.species_names, TIME.name}:
        return []
    others = (
        e for other in model.observables if other is not observable for e in other.expressions
    )
    read = {name for e in (*others, *(r.rate for r in model.reactions)) for name in names_in(e)}
    for event in model.events:
        read |= names_in(getattr(event, "condition", TIME))
        read |= {name for a in event.assignments for name in (a.name, *names_in(a.value))}
    if read & set(counted) or not all(_is_passive(model, name) for name in counted):
        return []
    return counted


def _is_passive(model: Model, name: str) -> bool:
    if next(s.initial for s in model.species if s.name == name) != 0:
        return False
    return all(
        r.mass_action and r.reactants == (Term(name, 1),) and not r.products
        if any(term.species == name for term in r.reactants)
        else r.change.get(name, 0) <= _LARGEST_BURST
        for r in model.reactions
    )


def _thin(reaction: Reaction, name: str, capture: Expr) -> list[Reaction]:
    """One reaction for each number of its new molecules that will be captured."""
    made = reaction.change.get(name, 0)
    if made <= 0:
        return [reaction]
    # A capture above 1 must give an invalid rate, even if the reaction for a miss drops out.
    captured = If(LessOrEqual(capture, 1), capture, -1)
    others = tuple(term for term in reaction.products if term.species != name)
    parts = []
    for kept in range(made + 1):
        chance = (
            sympy.Integer(math.comb(made, kept)) * captured**kept * (1 - capture) ** (made - kept)
        )
        products = (*others, Term(name, kept)) if kept else others
        parts.append(replace(reaction, products=products, rate=reaction.rate * chance))
    return [part for part in parts if part.change]
