"""What SBML has no place for, kept as .crn text in an annotation that other programs ignore.

The text holds priors, observables and the like, and declares the names that those use or that are
no SBML ids. Reactions, events and amounts are read from the SBML itself, so changes made in another
program take effect.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from html import escape
from typing import TYPE_CHECKING

import numpy as np
import sympy

from crnlang.model import network as ir
from crnlang.model.expressions import names_in
from crnlang.model.names import split_name
from crnlang.model.parsing import parse
from crnlang.model.printing import to_text
from crnlang.model.priors import build_prior

if TYPE_CHECKING:  # Writing needs no libSBML.
    from crnlang.sbml.document import Document

NAMESPACE = "urn:crnlang:1"


@dataclass(frozen=True)
class Annotation:
    outline: ir.Model
    mass_action: frozenset[str]  # The ids of the reactions that were written with `->`.


def annotation_text(model: ir.Model, renamed: Iterable[str], mass_action: list[str]) -> str:
    needed = _names_used(model).union(renamed)
    outline = replace(
        model,
        species=tuple(
            ir.Species(name, sympy.S.Zero) for name in model.species_names if name in needed
        ),
        parameters=tuple(p for p in model.parameters if p.name in needed),
        reactions=(),
        events=(),
        lets=(),
    )
    attributes = f'xmlns:crn="{NAMESPACE}" massAction="{" ".join(mass_action)}"'
    return f"<crn:model {attributes}>\n{escape(to_text(outline), quote=False)}</crn:model>"


def read_annotation(document: "Document") -> Annotation | None:
    root = document.model.getAnnotation()
    for number in range(root.getNumChildren() if root else 0):
        element = root.getChild(number)
        if element.getURI() == NAMESPACE:
            text = "".join(
                element.getChild(i).getCharacters() for i in range(element.getNumChildren())
            )
            # Blank lines in front make the text's line numbers those of the file.
            outline = parse("\n" * (element.getLine() - 1) + text, file=document.file)
            return Annotation(outline, frozenset(element.getAttrValue("massAction").split()))
    return None


def stand_in(parameter: ir.Parameter) -> float:
    """Its value or, since other programs need one, its prior's median."""
    if parameter.value is not None or parameter.prior is None:
        return parameter.value or 0.0
    return float(f"{build_prior(parameter.prior).quantile(np.array([0.5]))[0]:.6g}")


def restored(model: ir.Model, outline: ir.Model, document: "Document") -> ir.Model:
    """`model`, as read from the SBML, with everything that only the annotation holds."""
    priors = {parameter.name: parameter for parameter in outline.fitted}
    known_inputs = {given.name for given in outline.inputs}
    parameters, inputs = [], {given.name: given for given in model.inputs}
    for parameter in model.parameters:
        if parameter.name in known_inputs:
            inputs[parameter.name] = ir.Input(parameter.name, parameter.value, span=parameter.span)
        elif own := priors.get(parameter.name):
            unchanged = parameter.value == stand_in(own)
            parameters.append(own if unchanged else replace(own, value=parameter.value))
        else:
            parameters.append(replace(parameter, indices=split_name(parameter.name)[1]))
    order = {given.name: position for position, given in enumerate(outline.inputs)}
    model = replace(
        outline,
        species=model.species,
        parameters=tuple(parameters),
        inputs=tuple(sorted(inputs.values(), key=lambda given: order.get(given.name, len(order)))),
        reactions=model.reactions,
        events=model.events,
        lets=model.lets,
        amounts=model.amounts,
        name=model.name,
        text=model.text,
    )
    for name in sorted(_names_used(outline) - {"t", *model.species_names, *model.constant_names}):
        message = f"crnlang's annotation uses `{name}`, which the SBML no longer has as a variable"
        raise document.error(message, document.model, "correct the annotation, or delete it")
    return model


def _names_used(model: ir.Model) -> set[str]:
    """By the parts that only the annotation holds."""
    definitions = (*model.reports, *filter(None, (model.distance, model.goal)))
    expressions = [definition.value for definition in definitions]
    expressions += (e for observable in model.observables for e in observable.expressions)
    return {parameter.name for parameter in model.fitted}.union(*map(names_in, expressions))
