"""Exact simplifications for passive molecules, which only decay or turn into one another.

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
from crnlang.model.network import Model, Reaction, Term, TriggeredEvent

_LARGEST_BURST = 30  # A burst of n molecules becomes n + 1 reactions.


@lru_cache(maxsize=64)
def simplify_passive(model: Model) -> Model:
    """A model whose observables have the same law, on fewer states or with less noise."""
    passive = _passive_species(model)
    for name in sorted(passive):
        model = _absorb_capture(model, name, passive)
    passive -= {r.reactants[0].species for r in model.reactions if _converts(r)}
    seen = {name for o in model.observables for e in o.expressions for name in names_in(e)}
    for kept, merged in itertools.combinations(sorted(passive & seen), 2):
        if {kept, merged} <= set(model.species_names) and _are_alike(model, kept, merged):
            model = _merge(model, kept, merged)
    return model


def _acts_alone(reaction: Reaction) -> bool:
    """Whether one molecule vanishes, or becomes one other."""
    shape = [term.count for term in reaction.reactants], sorted(reaction.change.values())
    return reaction.mass_action and shape in (([1], [-1]), ([1], [-1, 1]))


def _converts(reaction: Reaction) -> bool:
    return _acts_alone(reaction) and bool(reaction.products)


def _passive_species(model: Model) -> set[str]:
    active = {s.name for s in model.species if s.initial != 0}
    for reaction in model.reactions:
        active |= names_in(reaction.rate)
        active |= {term.species for term in reaction.products if term.count > _LARGEST_BURST}
        if not _acts_alone(reaction):
            active |= {term.species for term in reaction.reactants}
    for event in model.events:
        active |= {name for a in event.assignments for name in (a.name, *names_in(a.value))}
        active |= names_in(event.condition) if isinstance(event, TriggeredEvent) else set()
    conversions = [set(r.change) for r in model.reactions if _converts(r)]
    return set(model.species_names) - _connected(active, conversions)


def _connected(names: set[str], links: list[set[str]]) -> set[str]:
    while (wider := names.union(*(link for link in links if link & names))) != names:
        names = wider
    return names


def _absorb_capture(model: Model, name: str, passive: set[str]) -> Model:
    """If this species, its other forms and all that is counted with them share one capture."""
    species = set(model.species_names)
    read = [species & set().union(*map(names_in, o.expressions)) for o in model.observables]
    forms = _connected({name}, [*read, *(set(r.change) for r in model.reactions if _converts(r))])
    observers = [o for o, own in zip(model.observables, read, strict=True) if own & forms]
    laws = [o.noise.arguments for o in observers if o.noise and o.noise.name == "binomial"]
    if not (forms <= passive and 0 < len(laws) == len(observers)):
        return model
    total, capture = sum(total for total, _ in laws), laws[0][1]
    if (
        total != sum(map(symbol, names_in(total) & forms))  # Each molecule is counted once.
        or any(own != capture for _, own in laws)
        or names_in(capture) & {*species, TIME.name}
    ):
        return model
    reactions = model.reactions
    for form in sorted(forms):
        reactions = tuple(part for r in reactions for part in _thin(r, form, capture))
    observables = tuple(
        replace(o, value=o.expressions[0], noise=None) if o in observers else o
        for o in model.observables
    )
    return replace(model, reactions=reactions, observables=observables)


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
    if made <= 0 or _converts(reaction):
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
