"""From the IR to SBML Level 3 Version 2.

The XML is built here and then read by libSBML as a check: libSBML's own writer keeps 15 digits.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import count
from xml.etree.ElementTree import Element, indent, tostring

import sympy

from crnlang.errors import UnsupportedError
from crnlang.model import expressions as ex
from crnlang.model import network as ir
from crnlang.model.printing import number_text
from crnlang.sbml.annotation import annotation_element, stand_in
from crnlang.sbml.document import Document
from crnlang.sbml.mathml import MathWriter, element_of

_CORE = "http://www.sbml.org/sbml/level3/version2/core"


def to_sbml(model: ir.Model) -> str:
    """Raises `UnsupportedError` where other programs would read different equations."""
    if model.division:
        advice = "SBML events cannot draw molecules at random; remove the line to export the rest"
        raise UnsupportedError("SBML cannot hold `divide`", model.division.span, advice)
    for given in model.inputs:
        if given.law:
            message = f"SBML cannot hold `{given.name}`, an input that is drawn for each cell"
            raise UnsupportedError(message, given.span, f"fix it with `--set {given.name}=1`")
    root = Element("sbml", xmlns=_CORE, level="3", version="2")
    root.append(_Writer(model).element())
    indent(root)
    text = f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'
    Document(text, f"<{model.name} as SBML>")
    return text


def left_out(model: ir.Model) -> Iterator[str]:
    """What other programs will not see in the SBML. crnlang reads it back from an annotation."""
    parts = {
        "priors": model.fitted,
        "`observe`": model.observables,
        "`report`": model.reports,
        "`input` (written as a parameter)": model.inputs,
        "`distance`": model.distance,
        "`goal`": model.goal,
        f"`dynamics {model.dynamics}`": model.dynamics != "jump",
    }
    if names := [name for name, present in parts.items() if present]:
        yield f"SBML cannot hold {', '.join(names)}: they go in an annotation that crnlang reads"
    if model.steady_start:
        yield "SBML cannot hold `start steady`: other programs will start from the initial amounts"
    if any(parameter.value is None for parameter in model.parameters):
        yield "a parameter with only a prior is given the prior's median as its value"
    if any(r.mass_action and t.count > 1 for r in model.reactions for t in r.reactants):
        yield (
            "SBML holds one law for a reaction, and `2 A -> ...` is written for rate equations, "
            "k A^2 / 2: in other programs, jumps will not have the rate k A (A - 1) / 2"
        )


class _Writer:
    def __init__(self, model: ir.Model) -> None:
        self.model = model
        self.species = set(model.species_names)
        self.lets = [let for let in model.lets if not let.value.has(ex.RunSummary)]
        names = [*model.species_names, *model.constant_names, *(let.name for let in self.lets)]
        self.taken = {name for name in names if name.isascii() and name.isidentifier()}
        self.ids = {name: name for name in self.taken}
        self.ids |= {name: self._new_id(name) for name in names if name not in self.ids}
        self.compartment = self._new_id("cell")
        self.math = MathWriter(self.ids, self.lets, self._new_id("hill"))

    def element(self) -> Element:
        model = self.model
        reactions = {self._new_id(f"r{i}"): r for i, r in enumerate(model.reactions, 1)}
        sections = {
            "listOfCompartments": [
                element_of(
                    "compartment",
                    id=self.compartment,
                    spatialDimensions="3",
                    size="1",
                    constant="true",
                )
            ],
            "listOfSpecies": [self._species(species) for species in model.species],
            "listOfParameters": list(self._parameters()),
            "listOfInitialAssignments": [
                element_of(
                    "initialAssignment", self.math.number(s.initial), symbol=self.ids[s.name]
                )
                for s in model.species
                if not _is_literal(s.initial)
            ],
            "listOfRules": [
                element_of(
                    "assignmentRule", self.math.definition(let.value), variable=self.ids[let.name]
                )
                for let in self.lets
            ],
            "listOfReactions": [self._reaction(id, reaction) for id, reaction in reactions.items()],
            "listOfEvents": [self._event(number) for number in range(len(model.events))],
        }
        sections = {"listOfFunctionDefinitions": self.math.functions(), **sections}
        mass_action = [id for id, reaction in reactions.items() if reaction.mass_action]
        return element_of(
            "model",
            element_of("annotation", annotation_element(model, mass_action)),
            *(element_of(tag, *children) for tag, children in sections.items() if children),
            id=self._new_id(model.name),
        )

    def _new_id(self, name: str) -> str:
        """An id is an ASCII identifier; `λ` becomes `lamda`, and `a[m1,m2]` becomes `a_m1_m2`."""
        spelt = (c if c.isascii() else unicodedata.name(c, "_").split()[-1].lower() for c in name)
        stem = re.sub("^(?=[0-9]|$)", "_", re.sub(r"\W+", "_", "".join(spelt).rstrip("]")))
        id = next(
            id for n in count(1) if (id := f"{stem}_{n}" if n > 1 else stem) not in self.taken
        )
        self.taken.add(id)
        return id

    def _named(self, tag: str, name: str, **attributes: str) -> Element:
        label = {} if self.ids[name] == name else {"name": name}
        return Element(tag, {"id": self.ids[name], **label, **attributes})

    def _species(self, species: ir.Species) -> Element:
        amount = (
            {"initialAmount": number_text(species.initial)} if _is_literal(species.initial) else {}
        )
        flags = {"hasOnlySubstanceUnits": "true", "boundaryCondition": "false", "constant": "false"}
        return self._named("species", species.name, compartment=self.compartment, **amount, **flags)

    def _parameters(self) -> Iterator[Element]:
        values: dict[str, float | None] = {p.name: stand_in(p) for p in self.model.parameters}
        for name, value in (values | {i.name: i.value for i in self.model.inputs}).items():
            stated = {} if value is None else {"value": number_text(value)}
            yield self._named("parameter", name, **stated, constant="true")
        for let in self.lets:
            yield self._named("parameter", let.name, constant="false")

    def _reaction(self, id: str, reaction: ir.Reaction) -> Element:
        element = Element("reaction", id=id, reversible="false")
        for tag, terms in (
            ("listOfReactants", reaction.reactants),
            ("listOfProducts", reaction.products),
        ):
            references = [
                element_of(
                    "speciesReference",
                    species=self.ids[t.species],
                    stoichiometry=str(t.count),
                    constant="true",
                )
                for t in terms
            ]
            element.extend([element_of(tag, *references)] if references else [])
        listed = {term.species for term in (*reaction.reactants, *reaction.products)}
        if modifiers := sorted((ex.names_in(reaction.rate) & self.species) - listed):
            references = [
                Element("modifierSpeciesReference", species=self.ids[m]) for m in modifiers
            ]
            element.append(element_of("listOfModifiers", *references))
        element.append(element_of("kineticLaw", self.math.law(reaction)))
        return element

    def _event(self, number: int) -> Element:
        event, total = self.model.events[number], len(self.model.events)
        if isinstance(event, ir.TimedEvent):
            condition, before_start = ex.LessOrEqual(event.time, ex.TIME), "false"
        else:
            condition, before_start = event.condition, "true"
        trigger = element_of(
            "trigger", self.math.truth(condition), initialValue=before_start, persistent="true"
        )
        # Simultaneous events run in file order, each reading what the last one left.
        priority = [element_of("priority", self.math.number(sympy.Integer(total - number)))] * (
            total > 1
        )
        assignments = (
            element_of(
                "eventAssignment", self.math.number(change.value), variable=self.ids[change.name]
            )
            for change in event.assignments
        )
        return element_of(
            "event",
            trigger,
            *priority,
            element_of("listOfEventAssignments", *assignments),
            id=self._new_id(f"event{number + 1}"),
            useValuesFromTriggerTime="false",
        )


def _is_literal(amount: ex.Expr) -> bool:
    return bool(amount.is_Integer or amount.is_Float)
