"""From the IR to SBML Level 3 Version 2.

The XML is written here, since libSBML's own writer keeps only 15 digits.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from html import escape

import sympy

from crnlang.errors import UnsupportedError
from crnlang.model import expressions as ex
from crnlang.model import network as ir
from crnlang.model.printing import number_text
from crnlang.sbml.annotation import annotation_text, stand_in
from crnlang.sbml.interference import Event, Interference
from crnlang.sbml.mathml import MathWriter, hill_function

_CORE = 'xmlns="http://www.sbml.org/sbml/level3/version2/core" level="3" version="2"'
_AN_AMOUNT = 'hasOnlySubstanceUnits="true" boundaryCondition="false" constant="false"'
_IS_ID = re.compile("[A-Za-z_][A-Za-z0-9_]*").fullmatch

Lines = list[str]


def to_sbml(model: ir.Model) -> str:
    """Raises `UnsupportedError` where other programs would read different equations."""
    if model.division:
        advice = "SBML events cannot draw molecules at random; remove the line to export the rest"
        raise UnsupportedError("SBML cannot hold `divide`", model.division.span, advice)
    for given in model.inputs:
        if given.law:
            message = f"SBML cannot hold `{given.name}`, an input that is drawn for each cell"
            raise UnsupportedError(message, given.span, f"fix it with `--set {given.name}=1`")
    lines = _element("sbml", _Writer(model).lines(), _CORE)
    return "\n".join(['<?xml version="1.0" encoding="UTF-8"?>', *lines, ""])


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
    if _order_may_differ(model):
        yield (
            "SBML looks at triggers again after each event: where events fire at one instant and "
            "set off others, other programs may run them in another order"
        )


def _order_may_differ(model: ir.Model) -> bool:
    if all(isinstance(event, ir.TimedEvent) for event in model.events):
        return False
    events = [
        Event("", _trigger(e), e.assignments, None, isinstance(e, ir.TimedEvent), priority=-number)
        for number, e in enumerate(model.events)
    ]
    interference = Interference(events, set(model.species_names))
    return any(interference.is_entangled(*pair) for pair in interference.simultaneous())


def _trigger(event: ir.TimedEvent | ir.TriggeredEvent) -> ex.Expr:
    if isinstance(event, ir.TimedEvent):
        return ex.LessOrEqual(event.time, ex.TIME)
    return event.condition


def _element(tag: str, content: Iterable[str], attributes: str = "") -> Lines:
    """Its lines; none if it would hold nothing at all."""
    lines = [f"  {line}" for line in content]
    if not lines:
        return [f"<{tag} {attributes}/>"] if attributes else []
    return [f"<{tag} {attributes}>" if attributes else f"<{tag}>", *lines, f"</{tag}>"]


class _Writer:
    def __init__(self, model: ir.Model) -> None:
        self.model = model
        self.species = set(model.species_names)
        self.lets = [let for let in model.lets if not let.value.has(ex.RunSummary)]
        names = [*model.species_names, *model.constant_names, *(let.name for let in self.lets)]
        self.taken = dict.fromkeys(filter(_IS_ID, names), 1)  # With the last number put after it.
        self.ids = {name: name for name in self.taken}
        self.renamed = {name: self._new_id(name) for name in names if name not in self.ids}
        self.ids |= self.renamed
        self.compartment = self._new_id("cell")
        self.math = MathWriter(self.ids, self.lets, self._new_id("hill"))

    def lines(self) -> Lines:
        model = self.model
        reactions = {self._new_id(f"r{i}"): r for i, r in enumerate(model.reactions, 1)}
        compartment = f'id="{self.compartment}" spatialDimensions="3" size="1" constant="true"'
        body = [
            *_element("listOfCompartments", [f"<compartment {compartment}/>"]),
            *_element("listOfSpecies", map(self._species, model.species)),
            *_element("listOfParameters", self._parameters()),
            *_element("listOfInitialAssignments", self._initial_assignments()),
            *_element("listOfRules", self._rules()),
            *_element("listOfReactions", self._reactions(reactions)),
            *_element("listOfEvents", self._events()),
        ]
        mass_action = [id for id, reaction in reactions.items() if reaction.mass_action]
        head = _element("annotation", [annotation_text(model, self.renamed, mass_action)])
        if self.math.uses_hill:
            hill = _element("functionDefinition", [hill_function()], f'id="{self.math.hill_id}"')
            head += _element("listOfFunctionDefinitions", hill)
        return _element("model", head + body, f'id="{self._new_id(model.name)}"')

    def _new_id(self, name: str) -> str:
        """An id is an ASCII identifier; `λ` becomes `lamda`, and `a[m1,m2]` becomes `a_m1_m2`."""
        id = stem = name if _IS_ID(name) else _spelt_as_id(name)
        while id in self.taken:
            self.taken[stem] += 1
            id = f"{stem}_{self.taken[stem]}"
        self.taken[id] = 1
        return id

    def _identity(self, name: str) -> str:
        label = f' name="{escape(name)}"' if name in self.renamed else ""
        return f'id="{self.ids[name]}"{label}'

    def _species(self, species: ir.Species) -> str:
        amount, where = species.initial, f'compartment="{self.compartment}"'
        stated = f' initialAmount="{number_text(amount)}"' if _is_literal(amount) else ""
        return f"<species {self._identity(species.name)} {where}{stated} {_AN_AMOUNT}/>"

    def _parameters(self) -> Iterator[str]:
        values: dict[str, float | None] = {p.name: stand_in(p) for p in self.model.parameters}
        for name, value in (values | {i.name: i.value for i in self.model.inputs}).items():
            stated = "" if value is None else f' value="{number_text(value)}"'
            yield f'<parameter {self._identity(name)}{stated} constant="true"/>'
        for let in self.lets:
            yield f'<parameter {self._identity(let.name)} constant="false"/>'

    def _initial_assignments(self) -> Iterator[str]:
        for species in self.model.species:
            if not _is_literal(species.initial):
                math, id = self.math.number(species.initial), self.ids[species.name]
                yield from _element("initialAssignment", [math], f'symbol="{id}"')

    def _rules(self) -> Iterator[str]:
        for let in self.lets:
            math, id = self.math.definition(let.value), self.ids[let.name]
            yield from _element("assignmentRule", [math], f'variable="{id}"')

    def _reactions(self, reactions: dict[str, ir.Reaction]) -> Iterator[str]:
        for id, reaction in reactions.items():
            listed = {term.species for term in (*reaction.reactants, *reaction.products)}
            modifiers = (
                f'<modifierSpeciesReference species="{self.ids[name]}"/>'
                for name in sorted((ex.names_in(reaction.rate) & self.species) - listed)
            )
            content = [
                *_element("listOfReactants", map(self._reference, reaction.reactants)),
                *_element("listOfProducts", map(self._reference, reaction.products)),
                *_element("listOfModifiers", modifiers),
                *_element("kineticLaw", [self.math.law(reaction)]),
            ]
            yield from _element("reaction", content, f'id="{id}" reversible="false"')

    def _reference(self, term: ir.Term) -> str:
        id = self.ids[term.species]
        return f'<speciesReference species="{id}" stoichiometry="{term.count}" constant="true"/>'

    def _events(self) -> Iterator[str]:
        """Simultaneous events run in file order, each reading what the last one left."""
        total = len(self.model.events)
        for number, event in enumerate(self.model.events):
            before_start = "false" if isinstance(event, ir.TimedEvent) else "true"
            flags = f'initialValue="{before_start}" persistent="true"'
            content = _element("trigger", [self.math.truth(_trigger(event))], flags)
            if total > 1:
                content += _element("priority", [self.math.number(sympy.Integer(total - number))])
            content += _element("listOfEventAssignments", self._assignments(event.assignments))
            id = self._new_id(f"event{number + 1}")
            yield from _element("event", content, f'id="{id}" useValuesFromTriggerTime="false"')

    def _assignments(self, changes: Iterable[ir.Definition]) -> Iterator[str]:
        for change in changes:
            math, id = self.math.number(change.value), self.ids[change.name]
            yield from _element("eventAssignment", [math], f'variable="{id}"')


def _spelt_as_id(name: str) -> str:
    if not name.isascii():
        spelt = (c if c.isascii() else unicodedata.name(c, "_").split()[-1].lower() for c in name)
        name = "".join(spelt)
    stem = re.sub(r"\W+", "_", name.rstrip("]"))
    return stem if _IS_ID(stem) else f"_{stem}"


def _is_literal(amount: ex.Expr) -> bool:
    return bool(amount.is_Integer or amount.is_Float)
