"""The intermediate representation: immutable, aware of its source, and of no backend.

Families are expanded (`M[m1]` is a plain name) and every `let` is substituted, so an expression
names only species, parameters, inputs and time.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from typing import Literal

import sympy

from crnlang.errors import OptionError, Span, suggestion
from crnlang.model.expressions import Expr, symbol
from crnlang.model.names import canonical
from crnlang.model.shortcuts import power, product

Dynamics = Literal["jump", "langevin", "ode"]


@dataclass(frozen=True, slots=True)
class Located:
    # Moving a line does not change the model.
    span: Span | None = field(default=None, compare=False, kw_only=True, repr=False)


@dataclass(frozen=True, slots=True)
class Law(Located):
    """A named distribution: a prior, a per-cell input's, or measurement noise.

    Arguments are in positional order, with no gaps.
    """

    name: str
    arguments: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Species(Located):
    name: str
    initial: Expr  # Of parameters and inputs.


@dataclass(frozen=True, slots=True)
class Parameter(Located):
    name: str
    value: float | None
    prior: Law | None = None  # Its arguments are numbers.
    indices: tuple[str, ...] = ()  # The labels of a family's member: a link's source and target.


@dataclass(frozen=True, slots=True)
class Input(Located):
    """Known for each row of the data or, with a `law`, drawn once for each cell."""

    name: str
    value: float | None
    law: Law | None = None
    fixed: bool = False  # Set by the user for every row, so that it needs no column.


@dataclass(frozen=True, slots=True)
class Term:
    species: str
    count: int


@dataclass(frozen=True, slots=True)
class Reaction(Located):
    """One direction of a reaction. A species appears at most once on each side."""

    reactants: tuple[Term, ...]
    products: tuple[Term, ...]
    rate: Expr
    mass_action: bool = True  # Otherwise `rate` is the whole propensity.

    @property
    def change(self) -> dict[str, int]:
        """The net change of each species that has one."""
        net = {term.species: -term.count for term in self.reactants}
        for term in self.products:
            net[term.species] = net.get(term.species, 0) + term.count
        return {name: count for name, count in net.items() if count}

    @property
    def propensity(self) -> Expr:
        """The rate of jumps. Backends also forbid any jump that takes a species below zero."""
        if not self.mass_action:
            return self.rate
        ways = (
            (symbol(term.species) - taken) / (taken + 1)
            for term in self.reactants
            for taken in range(term.count)
        )
        return sympy.Mul(self.rate, *ways)

    @property
    def flux(self) -> Expr:
        """The term in the rate equations."""
        if not self.mass_action:
            return self.rate
        ways = math.prod(math.factorial(term.count) for term in self.reactants)
        powers = (power(symbol(t.species), sympy.Integer(t.count)) for t in self.reactants)
        return product([self.rate, *powers, *([sympy.Rational(1, ways)] if ways > 1 else ())])


@dataclass(frozen=True, slots=True)
class Definition(Located):
    """A name with an expression: a `report`, a `let`, or an event's assignment to a species."""

    name: str
    value: Expr


@dataclass(frozen=True, slots=True)
class TimedEvent(Located):
    time: Expr  # Of parameters and inputs.
    assignments: tuple[Definition, ...]


@dataclass(frozen=True, slots=True)
class TriggeredEvent(Located):
    condition: Expr
    assignments: tuple[Definition, ...]


@dataclass(frozen=True, slots=True)
class Division(Located):
    period: Expr  # Of parameters and inputs.
    species: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Observable(Located):
    """What a column measures: `value` exactly, or a draw from `noise`. It has one of the two."""

    name: str
    value: Expr | None
    noise: Law | None = None
    indices: tuple[str, ...] = ()

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return self.noise.arguments if self.noise else (self.value,)


@dataclass(frozen=True)
class Model:
    """A reaction network, with its unknowns, its start and its measurements."""

    species: tuple[Species, ...] = ()
    parameters: tuple[Parameter, ...] = ()
    inputs: tuple[Input, ...] = ()
    reactions: tuple[Reaction, ...] = ()
    events: tuple[TimedEvent | TriggeredEvent, ...] = ()  # In file order.
    division: Division | None = None
    steady_start: bool = False
    observables: tuple[Observable, ...] = ()  # As declared; see `measured`.
    reports: tuple[Definition, ...] = ()
    dynamics: Dynamics = "jump"
    distance: Definition | None = None
    goal: Definition | None = None
    # Already substituted everywhere; kept for printing, and for SBML's rule-defined species.
    lets: tuple[Definition, ...] = field(default=(), compare=False)
    amounts: tuple[Observable, ...] = field(default=(), compare=False)  # SBML's species, by id.
    name: str = field(default="model", compare=False)  # The file's stem.
    text: str = field(default="", compare=False, repr=False)

    @cached_property
    def species_names(self) -> tuple[str, ...]:
        return tuple(species.name for species in self.species)

    @cached_property
    def constant_names(self) -> tuple[str, ...]:
        """Parameters, then inputs: the columns of the `constants` that backends take."""
        return (*(p.name for p in self.parameters), *(i.name for i in self.inputs))

    @cached_property
    def fitted(self) -> tuple[Parameter, ...]:
        """The parameters with a prior: the columns of a batch of particles."""
        return tuple(parameter for parameter in self.parameters if parameter.prior)

    @cached_property
    def every_species(self) -> tuple[Observable, ...]:
        """An observable for each species; from SBML, also the boundary and rule-defined ones."""
        implied = (Observable(s.name, symbol(s.name), span=s.span) for s in self.species)
        return self.amounts or tuple(implied)

    @property
    def measured(self) -> tuple[Observable, ...]:
        return self.observables or self.every_species

    # The printers import this module, so the two display hooks find them by name.
    def __str__(self) -> str:
        return str(import_module("crnlang.model.printing").to_text(self))

    def _repr_html_(self) -> str:
        return str(import_module("crnlang.export.html").to_html(self))

    def with_values(self, values: Mapping[str, float]) -> "Model":
        """This model with the named parameters, inputs and initial amounts fixed."""
        known = (*self.constant_names, *self.species_names)
        given = {canonical(name): float(value) for name, value in values.items()}
        for name in given:
            if name not in known:
                message = f"`{name}` is not a parameter, an input or a species of {self.name}"
                raise OptionError(message, help=suggestion(name, known))
        return replace(
            self,
            species=tuple(
                replace(s, initial=sympy.Float(given[s.name])) if s.name in given else s
                for s in self.species
            ),
            parameters=tuple(
                replace(p, value=given[p.name], prior=None) if p.name in given else p
                for p in self.parameters
            ),
            inputs=tuple(
                replace(i, value=given[i.name], law=None, fixed=True) if i.name in given else i
                for i in self.inputs
            ),
        )
