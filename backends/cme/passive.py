"""Exact simplifications for passive molecules, which affect nothing and decay independently.

It does not matter whether such a molecule is missed when counted or is never made, so a capture
efficiency moves into the production rate, and the equation's size follows the data however poor
the capture. Nor does it matter which of two alike species it belongs to, if only their sum is seen.
"""

import itertools
import math
from dataclasses import replace
from functools import lru_cache

import sympy

from crnlang.model.expressions import TIME, Expr, If, LessOrEqual, names_in, symbol
from crnlang.model.network import Model, Observable, Reaction, Term, TriggeredEvent

_LARGEST_BURST = 30  # A burst of n molecules becomes n + 1 reactions.


@lru_cache(maxsize=64)
def simplify_passive(model: Model) -> Model:
    """A model whose observables have the same law, on fewer states or with less noise."""
    passive = _passive_species(model)
    for index, observable in enumerate(model.observables):
        if observable.noise and _can_absorb_capture(model, observable, passive):
            total, capture = observable.noise.arguments
            reactions = model.reactions
            for name in sorted(names_in(total)):
                reactions = tuple(part for r in reactions for part in _thin(r, name, capture))
            observables = list(model.observables)
            observables[index] = replace(observable, value=total, noise=None)
            model = replace(model, reactions=reactions, observables=tuple(observables))
    seen = {name for o in model.observables for e in o.expressions for name in names_in(e)}
    for kept, merged in itertools.combinations(sorted(passive & seen), 2):
        if {kept, merged} <= set(model.species_names) and _are_alike(model, kept, merged):
            model = _merge(model, kept, merged)
    return model


def _passive_species(model: Model) -> set[str]:
    active = {s.name for s in model.species if s.initial != 0}
    for reaction in model.reactions:
        active |= names_in(reaction.rate)
        active |= {term.species for term in reaction.products if term.count > _LARGEST_BURST}
        if not (
            reaction.mass_action
            and list(reaction.change.values()) == [-1]
            and not reaction.products
        ):
            active |= {term.species for term in reaction.reactants}
    for event in model.events:
        active |= {name for a in event.assignments for name in (a.name, *names_in(a.value))}
        active |= names_in(event.condition) if isinstance(event, TriggeredEvent) else set()
    return set(model.species_names) - active


def _can_absorb_capture(model: Model, observable: Observable, passive: set[str]) -> bool:
    if not observable.noise or observable.noise.name != "binomial":
        return False
    total, capture = observable.noise.arguments
    counted = names_in(total)
    others = (
        e for other in model.observables if other is not observable for e in other.expressions
    )
    return (
        counted <= passive
        and total == sum(map(symbol, counted))
        and not names_in(capture) & {*model.species_names, TIME.name}
        and not any(names_in(expression) & counted for expression in others)
    )


def _are_alike(model: Model, first: str, second: str) -> bool:
    """Whether the two are lost in the same way, and seen only as their sum."""

    def fate(name: str) -> tuple[Expr, bool]:
        decay = sum(r.rate for r in model.reactions if r.reactants == (Term(name, 1),))
        return decay, model.division is not None and name in model.division.species

    a, b = symbol(first), symbol(second)
    shown = [o.expressions[0] for o in model.observables if not o.noise]
    noisy = [e for o in model.observables if o.noise for e in o.noise.arguments]
    return (
        fate(first) == fate(second)
        and not any(expression.has(a, b) for expression in noisy)
        and not any(sympy.expand_mul(value.xreplace({a: a - b})).has(b) for value in shown)
    )


def _merge(model: Model, kept: str, merged: str) -> Model:
    def redirected(reaction: Reaction) -> Reaction:
        made = sum(term.count for term in reaction.products if term.species in (kept, merged))
        others = tuple(term for term in reaction.products if term.species not in (kept, merged))
        return replace(reaction, products=(*others, Term(kept, made))) if made else reaction

    gone = {symbol(merged): sympy.S.Zero}
    division = model.division
    return replace(
        model,
        species=tuple(species for species in model.species if species.name != merged),
        reactions=tuple(
            redirected(r) for r in model.reactions if Term(merged, 1) not in r.reactants
        ),
        division=division
        and replace(division, species=tuple(n for n in division.species if n != merged)),
        observables=tuple(
            o if o.noise else replace(o, value=o.expressions[0].xreplace(gone))
            for o in model.observables
        ),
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
