"""From an SBML reaction, whose law is a net rate, to the IR's one-way reactions."""

import math
from collections.abc import Sequence
from dataclasses import replace

import sympy

from crnlang.model.algebra import Algebra
from crnlang.model.expressions import names_in, symbol
from crnlang.model.literals import Value, as_expression, is_number, tidy
from crnlang.model.network import Reaction, Term
from crnlang.model.printing import has_minus
from crnlang.model.statements import MAX_COEFFICIENT, MAX_ORDER
from crnlang.sbml.document import Element
from crnlang.sbml.quantities import Quantities


def read_reaction(id: str, quantities: Quantities, mass_action: bool | None) -> list[Reaction]:
    """`mass_action` is what crnlang noted when it wrote the reaction, if it did."""
    element = quantities.reactions[id]
    what, algebra = f"the kinetic law of `{id}`", quantities.algebra
    reactants, products = (_side(references, quantities) for references in quantities.sides[id])
    with quantities.blaming(what, element):
        rate = as_expression(quantities.value(id))
        reactions = [
            Reaction(reactants, products, rate, False, span=quantities.document.span(element))
        ]
        if mass_action is False:
            return reactions
        if element.getReversible() and mass_action is None:
            reactions = _split(reactions[0], algebra)
        return [_as_mass_action(reaction, algebra, bool(mass_action)) for reaction in reactions]


def _side(references: Sequence[Element], quantities: Quantities) -> tuple[Term, ...]:
    counts: dict[str, int] = {}
    for reference in references:
        id, document = reference.getSpecies(), quantities.document
        if id not in quantities.species:
            raise document.error(f"`{id}` is not a declared species", reference)
        if quantities.species[id].getBoundaryCondition():
            continue
        if id in quantities.rules or quantities.species[id].getConstant():
            message = f"a reaction changes `{id}`, which is constant or is set by a rule"
            raise document.error(message, reference, 'give it boundaryCondition="true"')
        count = quantities.stoichiometry(reference)
        if not is_number(count):
            raise document.refusal(f"a variable stoichiometry, as `{id}` has", reference)
        name = quantities.names[id]
        counts[name] = counts.get(name, 0) + count
        if type(count) is not int or count < 0 or counts[name] > MAX_COEFFICIENT:
            advice = f"a stoichiometry is a whole number, from 0 to {MAX_COEFFICIENT:,}"
            raise document.refusal(
                f"the stoichiometry {float(count):g} of `{id}`", reference, advice
            )
    return tuple(Term(name, count) for name, count in counts.items() if count)


def _split(net: Reaction, algebra: Algebra) -> list[Reaction]:
    """A law that is plainly forward minus reverse as two reactions, so that jumps are right too."""
    factors = sympy.Mul.make_args(net.rate)
    differences = [f for f in factors if f.is_Add and len({has_minus(t) for t in f.args}) == 2]
    if len(differences) != 1:
        return [net]
    common = [algebra.take(f) for f in factors if f is not differences[0]]
    sign = -1 if has_minus(net.rate) else 1

    def terms(negative: bool) -> Value:
        chosen = (t for t in differences[0].args if has_minus(t) == negative)
        return algebra.add(*(algebra.take(term) for term in chosen))

    forward = as_expression(algebra.multiply(*common, terms(sign < 0)))
    reverse = as_expression(algebra.multiply(-1, *common, terms(sign > 0)))
    # The subtracted part of k * A * (A - 1) is no reverse reaction.
    if net.products:
        plain = any(t.species in names_in(as_expression(terms(sign > 0))) for t in net.products)
    else:
        plain = not any(term.species in names_in(reverse) for term in net.reactants)
    if not plain:
        return [net]
    backward = replace(net, reactants=net.products, products=net.reactants, rate=reverse)
    return [replace(net, rate=forward), backward]


def _as_mass_action(reaction: Reaction, algebra: Algebra, noted: bool) -> Reaction:
    """With `->`, where that means the same under every engine, or where crnlang wrote it so."""
    others = list(sympy.Mul.make_args(reaction.rate))
    powers, made_up = {}, []
    for factor in others:
        base, exponent = factor.args if factor.is_Pow else (factor, sympy.S.One)
        if base.is_Symbol and exponent.is_Number:
            powers[base.name] = factor, algebra.take(exponent)
    for term in reaction.reactants:
        factor, power = powers.get(term.species, (None, 0))
        if not (term.count <= min(power, MAX_ORDER) if noted else term.count == power == 1):
            return reaction
        others = [other for other in others if other is not factor]
        made_up.append(tidy(math.factorial(term.count)))
        if power != term.count:
            made_up.append(algebra.power(symbol(term.species), tidy(power - term.count)))
    own = {term.species for term in reaction.reactants}
    if not noted and any(own & names_in(other) for other in others):
        return reaction
    rate = as_expression(algebra.multiply(*map(algebra.take, others), *made_up))
    return Reaction(reaction.reactants, reaction.products, rate, span=reaction.span)
