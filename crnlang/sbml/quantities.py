"""What each SBML id means: at the start, and during a run. The IR's species are amounts."""

import math
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from crnlang.grammar.lexer import is_name
from crnlang.model.expressions import TIME, Expr, symbol
from crnlang.model.literals import ExpressionError, Value, tidy
from crnlang.sbml.document import Document, Element, libsbml, listed
from crnlang.sbml.mathematics import Mathematics, UnsupportedMathError


@dataclass(slots=True)
class _Blame:
    """Gives a place to the errors of the formulas that are read within it."""

    document: Document
    what: str
    element: Element

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, UnsupportedMathError):
            raise self.document.refusal(f"{error}, which {self.what} uses", self.element) from None
        if isinstance(error, ExpressionError):
            raise self.document.error(f"{self.what} {error}", self.element) from None


class Quantities:
    def __init__(self, document: Document, own_names: Container[str]) -> None:
        """An element whose `name` is among `own_names` was written by crnlang, and gets it back."""
        model = document.model
        self.document = document
        self.elements: dict[str, Element] = {}
        self.species = self._by_id(document.species)
        self.compartments = self._by_id(listed(model.getListOfCompartments()))
        self.parameters = self._by_id(listed(model.getListOfParameters()))
        self.reactions = self._by_id(document.reactions)
        self.sides = {  # Each reaction's references to its reactants, and to its products.
            id: (listed(reaction.getListOfReactants()), listed(reaction.getListOfProducts()))
            for id, reaction in self.reactions.items()
        }
        self._by_id(r for sides in self.sides.values() for side in sides for r in side)
        self._laws = {id: reaction.getKineticLaw() for id, reaction in self.reactions.items()}
        self.rules = self._by_target(document.rules, "getVariable")
        self.assignments = self._by_target(model.getListOfInitialAssignments(), "getSymbol")
        self.reset = {  # By an event.
            assignment.getVariable()
            for event in document.events
            for assignment in event.getListOfEventAssignments()
        }
        self.taken = set(self.elements)
        self.names = {id: self._name(id, own_names) for id in self.elements}
        variables = self.species | self.compartments | self.parameters
        self._symbols = {id: symbol(self.names[id]) for id in variables}
        self._divided_by = {
            id: self._compartment_of(species) for id, species in self.species.items()
        }
        self.values: dict[str, float] = {}  # Of the IR's parameters that have one.
        self.locals: dict[str, dict[str, Expr]] = {}
        functions = {f.getId(): f for f in model.getListOfFunctionDefinitions()}
        self.mathematics = Mathematics(functions, self.values)
        self.algebra = self.mathematics.algebra
        self.constants = dict(self._constants())
        self._known: dict[tuple[str, bool], Value] = {}

    def formula(self, element: Element, what: str, at_start: bool = False) -> Value:
        if (formula := element.getMath()) is None:
            raise self.document.error(f"{what} has no formula", element)
        with self.blaming(what, element):
            return self.mathematics.value(formula, partial(self.value, at_start=at_start))

    def blaming(self, what: str, element: Element) -> "_Blame":
        return _Blame(self.document, what, element)

    def value(self, id: str, at_start: bool = False) -> Value:
        """What `id` stands for in a formula: for most species, a concentration."""
        if not id:
            return 0 if at_start else TIME
        if id not in self.elements:
            raise ExpressionError(f"uses `{id}`, which is not declared")
        key = id, at_start
        if key not in self._known:
            self._known[key] = None
            self._known[key] = self._work_out(id, at_start)
        if self._known[key] is None:
            raise ExpressionError(f"defines `{id}` in terms of itself")
        return self._known[key]

    def amount(self, id: str, at_start: bool = False) -> Value:
        if id not in self.rules and not at_start:
            return self._symbols[id]
        species = self.species[id]
        if id not in self.rules and id not in self.assignments:
            if species.isSetInitialAmount():
                return tidy(species.getInitialAmount())
            if not species.isSetInitialConcentration():
                raise self.document.error(f"the species `{id}` has no initial amount", species)
            size = self.value(species.getCompartment(), at_start)
            return self.algebra.multiply(tidy(species.getInitialConcentration()), size)
        return self.algebra.multiply(self.value(id, at_start), self.size(id, at_start))

    def size(self, id: str, at_start: bool = False) -> Value:
        """What turns the value of `id` in a formula into an amount."""
        compartment = self._divided_by.get(id)
        return 1 if compartment is None else self.value(compartment, at_start)

    def stoichiometry(self, reference: Element) -> Value:
        if reference.isSetStoichiometryMath():
            return self.formula(reference.getStoichiometryMath(), "the stoichiometry")
        id = reference.getId()
        if id in self.reset:
            raise self.document.refusal("a stoichiometry that an event changes", reference)
        return self.value(id) if id else _stated_count(reference)

    def _compartment_of(self, species: Element) -> str | None:
        """The one whose size divides it in formulas, if any does."""
        if species.getHasOnlySubstanceUnits():
            return None
        if (id := species.getCompartment()) not in self.compartments:
            message = f"the species `{species.getId()}` is in no declared compartment"
            raise self.document.error(message, species)
        return None if self.compartments[id].getSpatialDimensionsAsDouble() == 0 else str(id)

    def _work_out(self, id: str, at_start: bool) -> Value:
        if id in self.reactions:
            return self._rate(id, at_start)
        if id in self.rules:
            return self.formula(self.rules[id], f"the rule for `{id}`", at_start)
        if id in self.assignments and (at_start or not self.is_state(id)):
            return self.formula(self.assignments[id], f"the initial assignment to `{id}`", True)
        if id in self.species:
            return self.algebra.divide([self.amount(id, at_start)], [self.size(id, at_start)])
        if id not in self.parameters and id not in self.compartments:
            return _stated_count(self.elements[id])
        if at_start and id in self.reset:
            return tidy(_stated_value(self.elements[id]))
        return self._symbols[id]

    def is_state(self, id: str) -> bool:
        """Whether the IR has a species for `id`: a parameter that an event changes is one too."""
        return id not in self.rules and (id in self.species or id in self.reset)

    def _rate(self, id: str, at_start: bool) -> Value:
        law, own = self._laws[id], self.locals[id]
        if law is None or (formula := law.getMath()) is None:
            raise self.document.error(f"the reaction `{id}` has no kinetic law", self.reactions[id])
        with self.blaming(f"the kinetic law of `{id}`", law):
            return self.mathematics.value(
                formula, lambda name: own[name] if name in own else self.value(name, at_start)
            )

    def _constants(self) -> Iterator[tuple[str, Element]]:
        """The elements that become parameters, by their names in the IR."""
        found = []
        for id, element in (self.compartments | self.parameters).items():
            if id not in self.rules and id not in self.assignments and id not in self.reset:
                found.append((self.names[id], element))
        for id, law in self._laws.items():
            self.locals[id] = {}
            for number in range(0 if law is None else law.getNumParameters()):
                element = law.getParameter(number)
                name = self.unused(f"{id}_{element.getId()}")
                self.locals[id][element.getId()] = symbol(name)
                found.append((name, element))
        for name, element in found:
            if math.isinf(value := _stated_value(element)):
                raise self.document.refusal(f"an infinite value, as `{name}` has", element)
            if not math.isnan(value):
                self.values[name] = value
            yield name, element

    def _name(self, id: str, own_names: Container[str]) -> str:
        written = self.elements[id].getName() if own_names else id
        if written != id and written in own_names and written not in self.taken:
            self.taken.add(written)
            return written
        return id if is_name(id) else self.unused(f"{id}_")

    def unused(self, name: str) -> str:
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        return name

    def _by_id(self, elements: Iterable[Element]) -> dict[str, Element]:
        found = {}
        for element in elements:
            if id := element.getId():
                if id in self.elements:
                    raise self.document.error(f"the id `{id}` is used twice", element)
                found[id] = self.elements[id] = element
        return found

    def _by_target(self, elements: Element, getter: str) -> Mapping[str, Element]:
        targets = {}
        for element in elements:
            id = getattr(element, getter)()
            if id not in self.elements or id in self.reactions:
                raise self.document.error(f"`{id}` is assigned, but is not a variable", element)
            if id in targets:
                raise self.document.error(f"`{id}` is assigned twice", element)
            if element.getMath() is not None:  # Level 3 Version 2: without one, it has no effect.
                targets[id] = element
        return targets


def _stated_count(reference: Element) -> Value:
    """libSBML turns a `stoichiometryMath` that is one fraction into these two numbers."""
    return tidy(reference.getStoichiometry() / reference.getDenominator())


def _stated_value(element: Element) -> float:
    """A parameter's value or a compartment's size; NaN where there is none."""
    if isinstance(element, libsbml.Compartment):
        return float(element.getSize()) if element.isSetSize() else math.nan
    return float(element.getValue()) if element.isSetValue() else math.nan
