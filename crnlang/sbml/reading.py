"""From SBML Level 2 or 3 to the IR. What the IR cannot hold is refused by name."""

import math
from collections.abc import Iterator
from dataclasses import replace

from crnlang.garbage import collection_paused
from crnlang.model import network as ir
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import names_in
from crnlang.model.literals import Value, as_expression
from crnlang.model.structure import dynamic_expressions
from crnlang.sbml.annotation import read_annotation, restored
from crnlang.sbml.document import Document
from crnlang.sbml.events import read_events
from crnlang.sbml.quantities import Quantities
from crnlang.sbml.reactions import read_reaction

_MOST_MOLECULES = 10**9  # Beyond it, jumps one at a time would never finish.


@collection_paused()
def from_sbml(text: str, *, name: str = "model", file: str | None = None) -> ir.Model:
    document = Document(text, file or f"<{name}>")
    _refuse_unsupported(document)
    own = read_annotation(document)
    own_names = {*own.outline.species_names, *own.outline.constant_names} if own else set()
    quantities = Quantities(document, own_names)
    events, helpers = read_events(quantities, own is not None)
    model = ir.Model(
        lets=tuple(_lets(quantities)),
        species=(*_species(quantities), *helpers),
        reactions=tuple(
            reaction
            for id in quantities.reactions
            for reaction in read_reaction(id, quantities, id in own.mass_action if own else None)
        ),
        events=tuple(events),
        amounts=tuple(_amounts(quantities)),
        name=name,
        text=text,
    )
    model = _with_constants(model, quantities)
    if own:
        return restored(model, own.outline, document)
    return replace(model, dynamics="jump" if _counts_molecules(model, quantities) else "ode")


def _refuse_unsupported(document: Document) -> None:
    model = document.model
    for rule in document.rules:
        if rule.isAlgebraic():
            raise document.refusal("an algebraic rule (`algebraicRule`)", rule)
        if rule.isRate():
            advice = f"write it as a reaction that makes `{rule.getVariable()}`"
            raise document.refusal("a rate rule (`rateRule`)", rule, advice)
    for constraint in model.getListOfConstraints():
        raise document.refusal("a constraint", constraint)
    for element in (model, *document.species):
        if element.isSetConversionFactor():
            raise document.refusal("a conversion factor (`conversionFactor`)", element)
    for reaction in document.reactions:
        if reaction.getFast():
            raise document.refusal(f"a fast reaction, as `{reaction.getId()}` is", reaction)


def _lets(quantities: Quantities) -> Iterator[ir.Definition]:
    for id, element in {**quantities.assignments, **quantities.rules}.items():
        if not quantities.is_state(id):
            with quantities.blaming(f"the value of `{id}`", element):
                value = as_expression(_quantity(id, quantities, at_start=False))
            yield ir.Definition(quantities.names[id], value, span=quantities.document.span(element))


def _quantity(id: str, quantities: Quantities, at_start: bool) -> Value:
    return (quantities.amount if id in quantities.species else quantities.value)(id, at_start)


def _species(quantities: Quantities) -> Iterator[ir.Species]:
    for id, element in (
        quantities.species | quantities.compartments | quantities.parameters
    ).items():
        if quantities.is_state(id):
            with quantities.blaming(f"the initial value of `{id}`", element):
                initial = as_expression(_quantity(id, quantities, at_start=True))
                if id in quantities.species and element.getConstant():
                    _check_fixed_size(id, quantities)
            yield ir.Species(quantities.names[id], initial, span=quantities.document.span(element))


def _check_fixed_size(id: str, quantities: Quantities) -> None:
    if not names_in(as_expression(quantities.size(id))) <= quantities.constants.keys():
        feature = f"a constant concentration in a compartment that changes size, as `{id}` is"
        raise quantities.document.refusal(feature, quantities.species[id])


def _amounts(quantities: Quantities) -> Iterator[ir.Observable]:
    for id, element in quantities.species.items():
        with quantities.blaming(f"the amount of `{id}`", element):
            amount = as_expression(quantities.amount(id))
        yield ir.Observable(id, amount, span=quantities.document.span(element))


def _with_constants(model: ir.Model, quantities: Quantities) -> ir.Model:
    """One with no value becomes an input, which the data or `--set` must then give."""
    expressions = [*dynamic_expressions(model), *(s.initial for s in model.species)]
    expressions += [let.value for let in model.lets] + [amount.value for amount in model.amounts]
    used = set[str]().union(*map(names_in, expressions))
    parameters, inputs = [], []
    for name, element in quantities.constants.items():
        span = quantities.document.span(element)
        if name not in used and element.getElementName() == "compartment":
            continue
        if name in quantities.values:
            parameters.append(ir.Parameter(name, quantities.values[name], span=span))
        elif name in used or element.getElementName() == "parameter":
            inputs.append(ir.Input(name, None, span=span))
    return replace(model, parameters=tuple(parameters), inputs=tuple(inputs))


def _counts_molecules(model: ir.Model, quantities: Quantities) -> bool:
    """SBML does not say how a network moves. Fractions and net rates mean rate equations."""
    if any(reaction.getReversible() for reaction in quantities.reactions.values()):
        return False
    values = dict.fromkeys(model.constant_names, 0.0) | quantities.values
    amounts = [species.initial for species in model.species]
    amounts += [a.value for event in model.events for a in event.assignments if a.value.is_Number]
    numbers = (float(evaluate(amount, values)) for amount in set(amounts))
    return all(0 <= n <= _MOST_MOLECULES and math.isclose(n, round(n)) for n in numbers)
