"""From each statement's syntax tree to its part of the IR."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, get_args

import sympy

from crnlang.errors import ModelError, suggestion
from crnlang.grammar.tree import Branch, Node, Token
from crnlang.model import network as ir
from crnlang.model.distributions import CELL_LAWS, NOISE, read_law, read_prior
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import Expr, names_in
from crnlang.model.families import Scope
from crnlang.model.literals import as_expression, is_number
from crnlang.model.lowering import Lowering, Site
from crnlang.model.names import split_name
from crnlang.model.namespace import (
    CONSTANTS,
    KNOWN_CONSTANTS,
    NUMBERS,
    PARAMETERS,
    STATE,
    SUMMARIES,
    Allowed,
    Kind,
)

MAX_COEFFICIENT = 1_000_000
MAX_ORDER = 100  # Of one species in a mass-action reaction: its propensity has a factor for each.

_Part = TypeVar("_Part")


class Builder:
    def __init__(self, lowering: Lowering) -> None:
        self.lowering = lowering
        self.error = lowering.source.error
        self.span = lowering.source.span
        self.scope = Scope()

    def build(self, statements: Sequence[tuple[Branch, Scope]], name: str, text: str) -> ir.Model:
        grouped: dict[str, list[tuple[Branch, Scope]]] = {}
        for statement, scope in statements:
            kind = "event" if statement.type in ("at", "when") else statement.type
            declares = kind in ("species", "param", "input", "observe")
            parts = statement.children if declares else [statement]
            grouped.setdefault(kind, []).extend((part, scope) for part in parts)

        def each(kind: str, read: Callable[[Any], _Part]) -> tuple[_Part, ...]:
            return tuple(read(node) for node, self.scope in grouped.get(kind, ()))

        def only(kind: str, read: Callable[[Any], _Part]) -> _Part | None:
            if len(found := grouped.get(kind, [])) > 1:
                advice = f"the first is on line {self.span(found[0][0]).line}"
                raise self.error(f"a model has only one `{kind}`", found[1][0], advice)
            return next(iter(each(kind, read)), None)

        model = ir.Model(
            species=each("species", self._species),
            parameters=each("param", self._parameter),
            inputs=each("input", self._input),
            reactions=tuple(r for both in each("reaction", self._reactions) for r in both),
            events=each("event", self._event),
            division=_merged(each("divide", self._division)),
            steady_start=any(each("start", lambda node: self._word(node, "start", ["steady"]))),
            observables=each("observe", self._observable),
            reports=each("report", self._report),
            dynamics=only("dynamics", self._dynamics) or "jump",
            distance=only("distance", self._objective),
            goal=only("goal", self._objective),
            lets=tuple(self._lets()),
            name=name,
            text=text,
        )
        if model.goal and not model.distance:
            advice = "`goal` lists the designs that a search by `distance` finds"
            raise ModelError("there is a `goal`, but no `distance`", model.goal.span, advice)
        self._check_times(model)
        return model

    def _site(self, role: str, allowed: Allowed) -> Site:
        return Site(role, allowed, self.scope)

    def _expression(self, node: Node, role: str, allowed: Allowed) -> Expr:
        return self.lowering.expression(node, self._site(role, allowed))

    def _declared(self, node: Branch) -> tuple[str, Any, Any]:
        reference, value, law = node.children
        return self.lowering.name_of(reference, self.scope), value, law

    def _number(self, node: Node | None, name: str) -> float | None:
        if node is None:
            return None
        if node.type == "NUMBER" and math.isfinite(number := float(str(node))):
            return number
        return float(self._expression(node, f"the value of `{name}`", NUMBERS))

    def _species(self, node: Branch) -> ir.Species:
        name, amount, law = self._declared(node)
        if law:
            advice = f"write `param start_amount ~ ...`, or `input`, and set `{name}` to it"
            raise self.error("a species takes no distribution", law, advice)
        initial = sympy.S.Zero
        if amount is not None:
            initial = self._expression(amount, f"the initial amount of `{name}`", CONSTANTS)
        return ir.Species(name, initial, span=self.span(node))

    def _parameter(self, node: Branch) -> ir.Parameter:
        name, value, law = self._declared(node)
        if value is None and law is None:
            advice = f"write `param {name} = 1`, or `param {name} ~ loguniform(0.1, 10)`"
            raise self.error(f"`{name}` has neither a value nor a prior", node, advice)
        prior = law and read_prior(
            law, self._site(f"the prior of `{name}`", NUMBERS), self.lowering
        )
        labels = split_name(name)[1]
        return ir.Parameter(name, self._number(value, name), prior, labels, span=self.span(node))

    def _input(self, node: Branch) -> ir.Input:
        name, value, law = self._declared(node)
        if law and value is not None:
            advice = "keep the value for a known input, or the law for one drawn in each cell"
            raise self.error(f"`{name}` has both a value and a distribution", node, advice)
        site = self._site(f"the distribution of `{name}`", KNOWN_CONSTANTS)
        drawn = read_law(law, CELL_LAWS, site, self.lowering) if law else None
        return ir.Input(name, self._number(value, name), drawn, span=self.span(node))

    def _observable(self, node: Branch) -> ir.Observable:
        name, value, law = self._declared(node)
        if law and value is not None:
            raise self.error(f"`{name}` is measured either exactly, `=`, or with noise, `~`", node)
        site, labels = self._site(f"the observable `{name}`", STATE), split_name(name)[1]
        if law:
            noise = read_law(law, NOISE, site, self.lowering)
            return ir.Observable(name, None, noise, labels, span=self.span(node))
        exact = self.lowering.expression(node.children[0] if value is None else value, site)
        return ir.Observable(name, exact, None, labels, span=self.span(node))

    def _report(self, node: Branch) -> ir.Definition:
        name = self.lowering.name_of(node.children[0], self.scope)
        value = self._expression(node.children[1], f"`{name}`", PARAMETERS)
        return ir.Definition(name, value, span=self.span(node))

    def _lets(self) -> Iterable[ir.Definition]:
        for entry in self.lowering.names.values.values():
            infinite = is_number(entry.value) and not math.isfinite(entry.value)
            if entry.kind is Kind.LET and not infinite:
                value = as_expression(entry.value)
                yield ir.Definition(entry.name, value, span=self.span(entry.node))

    def _species_name(self, reference: Node) -> str:
        name = self.lowering.name_of(reference, self.scope)
        entry = self.lowering.names.find(name)
        if entry is None:
            message, advice = f"`{name}` is not declared", f"declare it: `species {name}`"
            raise self.lowering.names.undeclared(message, name, reference, advice)
        if entry.kind is not Kind.SPECIES:
            raise self.error(f"`{name}` is {entry.kind}, not a species", reference)
        return name

    def _side(self, side: Branch) -> tuple[ir.Term, ...]:
        if isinstance(alone := side.children[0], Token):
            if alone != "0":
                raise self.error("a coefficient needs a species after it", alone, "`0` is nothing")
            return ()
        counts: dict[str, int] = {}
        for term in side.children[::2]:
            coefficient, reference = term.children
            name, count = self._species_name(reference), int(coefficient or 1)
            counts[name] = counts.get(name, 0) + count
            if not count:
                raise self.error("a coefficient is a positive whole number", coefficient)
            if counts[name] > MAX_COEFFICIENT:
                raise self.error(f"this coefficient is over the limit of {MAX_COEFFICIENT:,}", term)
        return tuple(ir.Term(name, count) for name, count in counts.items())

    def _reactions(self, node: Branch) -> list[ir.Reaction]:
        left, arrow, right, *rates = node.children
        if arrow == "<->" and len(rates) != 2:
            advice = "write `A <-> B @ k_forward, k_reverse`"
            raise self.error("a reversible reaction takes two rates", rates[-1], advice)
        if arrow != "<->" and len(rates) != 1:
            advice = "`<->` takes two; decimals are written with a point"
            raise self.error(f"a reaction with `{arrow}` takes one rate", rates[1], advice)
        sides, span = (self._side(left), self._side(right)), self.span(node)
        reactions = []
        for rate, (reactants, products) in zip(rates, (sides, sides[::-1]), strict=False):
            site = self._site("the rate", STATE)
            value = self.lowering.expression(rate, site)
            if arrow != "=>":
                self._check_mass_action(reactants, site, node)
            reactions.append(ir.Reaction(reactants, products, value, arrow != "=>", span=span))
        return reactions

    def _check_mass_action(self, reactants: Sequence[ir.Term], rate: Site, node: Node) -> None:
        for term in reactants:
            if term.species in rate.written:
                raise self.error(
                    f"mass action already multiplies the rate by `{term.species}`",
                    rate.written[term.species],
                    "if this is the whole propensity, write the reaction with `=>`",
                )
            if term.count > MAX_ORDER:
                message = f"mass action of order {term.count:,} is over the limit of {MAX_ORDER}"
                raise self.error(message, node, "give the whole propensity, with `=>`")

    def _event(self, node: Branch) -> ir.TimedEvent | ir.TriggeredEvent:
        trigger, *assignments = node.children[1:] if node.type == "at" else node.children
        changes: dict[str, ir.Definition] = {}
        for assignment in assignments:
            reference, formula = assignment.children
            name = self._species_name(reference)
            if name in changes:
                raise self.error(f"this event sets `{name}` twice", reference)
            value = self._expression(formula, f"the new amount of `{name}`", STATE)
            changes[name] = ir.Definition(name, value, span=self.span(assignment))
        if node.type == "when":
            condition = self._expression(trigger, "the condition", STATE)
            return ir.TriggeredEvent(condition, tuple(changes.values()), span=self.span(node))
        time = self._expression(trigger, "the event's time", CONSTANTS)
        if time.is_Number and time < 0:
            raise self.error("this event would never fire: time starts at 0", trigger)
        return ir.TimedEvent(time, tuple(changes.values()), span=self.span(node))

    def _division(self, node: Branch) -> ir.Division:
        self._word(node, "divide", ["every"])
        _, every, *references = node.children
        period = self._expression(every, "the period", CONSTANTS)
        if period.is_Number and period <= 0:
            raise self.error("the period must be above zero", every)
        return ir.Division(period, tuple(map(self._species_name, references)), span=self.span(node))

    def _word(self, node: Branch, statement: str, choices: Sequence[str]) -> Any:
        word = node.children[0]
        if word not in choices:
            wanted = " or ".join(f"`{choice}`" for choice in choices)
            message = f"expected {wanted} after `{statement}`, but found `{word}`"
            raise self.error(message, word, suggestion(word, choices))
        return str(word)

    def _dynamics(self, node: Branch) -> Any:
        return self._word(node, "dynamics", get_args(ir.Dynamics))

    def _objective(self, node: Branch) -> ir.Definition:
        value = self._expression(node.children[0], f"the {node.type}", SUMMARIES)
        return ir.Definition(node.type, value, span=self.span(node))

    def _check_times(self, model: ir.Model) -> None:
        """Judge times by the values in the file, wherever those decide them."""
        values = {p.name: p.value for p in model.parameters if p.value is not None and not p.prior}

        def known(time: Expr) -> float | None:
            if is_number(time):
                return float(time)
            return float(evaluate(time, values)) if names_in(time) <= values.keys() else None

        for nodes, times in self.lowering.switches:
            latest, seen = -math.inf, set()
            for node, time in zip(nodes, times, strict=True):
                number = known(time)
                if time in seen or (number is not None and not number > latest):
                    raise self.error("the times of `piecewise` must increase", node)
                latest = latest if number is None else number
                seen.add(time)
        if model.division and model.division.period.is_Number:
            for event in model.events:
                late = isinstance(event, ir.TimedEvent) and event.time - model.division.period
                if late and late.is_Number and late > 0:
                    advice = "with `divide`, `t` is the cell's age, from 0 to the period"
                    raise ModelError("this event would never fire", event.span, advice)


def _merged(divisions: Sequence[ir.Division]) -> ir.Division | None:
    """A loop may repeat `divide`, once for each of a family's members."""
    if not divisions:
        return None
    first, species = divisions[0], dict[str, None]()
    for division in divisions:
        if division.period != first.period:
            raise ModelError("a cell divides with only one period", division.span)
        for name in division.species:
            if name in species:
                raise ModelError(f"`{name}` is listed twice for division", division.span)
            species[name] = None
    return ir.Division(first.period, tuple(species), span=first.span)
