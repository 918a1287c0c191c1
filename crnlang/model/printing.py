"""From the IR back to .crn text, which parses to the same IR."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import count
from operator import itemgetter

import sympy

from crnlang.grammar.lexer import is_name
from crnlang.model import expressions as ex
from crnlang.model import network as ir
from crnlang.model.algebra import is_held
from crnlang.model.expressions import Expr
from crnlang.model.functions import FUNCTIONS
from crnlang.model.literals import tidy
from crnlang.model.names import is_integer, quoted, split_name
from crnlang.model.shortcuts import power

WIDEST_COLUMN = 40  # That others are padded to.

_FUNCTION_NAMES = {function: name for name, function in FUNCTIONS.items()}
_COMPARATORS = {ex.Less: ("<", ">"), ex.LessOrEqual: ("<=", ">="), ex.Equal: ("==", "==")}


class Binding(IntEnum):
    """How tightly each form of expression holds together."""

    OR, AND, NOT, COMPARISON, SUM, PRODUCT, POWER, ATOM = range(8)


def name_text(name: str) -> str:
    if "[" not in name:
        return name
    family, labels = split_name(name)
    written = (text if is_name(text) or is_integer(text) else quoted(text) for text in labels)
    return f"{family}[{', '.join(written)}]" if labels else name


def number_text(number: float | Expr) -> str:
    if isinstance(number, sympy.Integer):
        number = number.p  # SymPy's own way to a float is slow.
    return repr(tidy(float(number))).replace("e+", "e").replace("e-0", "e-")


def is_negative(node: Expr) -> bool:
    """Whether it is a number below zero. SymPy's own comparison is many times slower."""
    return bool(node.p < 0) if node.is_Rational else bool(node.is_Float) and float(node) < 0


def is_fraction(node: Expr) -> bool:
    """Whether `fraction_parts` applies."""
    return bool(node.is_Mul or node.is_Rational or (node.is_Pow and is_negative(node.exp)))


def has_minus(term: Expr) -> bool:
    return is_negative(term.args[0] if term.is_Mul else term)


def signed_terms(total: Expr) -> list[tuple[bool, Expr]]:
    """Whether each term is subtracted, and its size. Additions come first."""
    terms = total.args
    if terms[0].is_Number:
        terms = (*terms[1:], terms[0])
    signed = [(True, -term) if has_minus(term) else (False, term) for term in terms]
    return sorted(signed, key=itemgetter(0))


def fraction_parts(product: Expr) -> tuple[bool, list[Expr], list[Expr]]:
    """Whether a product is negative, its factors, and its divisors."""
    negative, above, below = False, [], []
    for factor in product.args if product.is_Mul else (product,):
        if factor.is_Rational:
            negative = factor.p < 0
            above += [sympy.Integer(abs(factor.p))] if abs(factor.p) != 1 else []
            below += [sympy.Integer(factor.q)] if factor.q != 1 else []
        elif factor.is_Float:
            negative = is_negative(factor)
            above.append(-factor if negative else factor)
        elif factor.is_Pow and is_negative(factor.exp):
            below.append(power(factor.base, -factor.exp))
        else:
            above.append(factor)
    return negative, above or [sympy.S.One], below


class Printer:
    """Writes expressions. One that a `let` names is written as that name."""

    brackets = "({})"

    def __init__(self, lets: Iterable[ir.Definition] = (), species: Iterable[str] = ()) -> None:
        self.species = frozenset(species)
        self.lets = {let.value: let.name for let in reversed(list(lets))}

    def text(self, node: Expr, least: Binding = Binding.OR) -> str:
        if node.is_Symbol:
            return self.name(node.name)
        if self.lets and node.args and node in self.lets:
            return self.name(self.lets[node])
        if is_held(node):
            return self.text(node.args[1], least)
        text, binding = self.form(node)
        return text if binding >= least else self.brackets.format(text)

    def name(self, name: str) -> str:
        return name_text(name)

    def ordered(self, factors: Iterable[Expr]) -> list[Expr]:
        """Rate constants before species, as rate laws are usually written."""

        def is_late(factor: Expr) -> bool:
            base = factor.base if factor.is_Pow else factor
            return bool(base.args or (base.is_Symbol and base.name in self.species))

        return sorted(factors, key=is_late)

    def form(self, node: Expr) -> tuple[str, Binding]:
        if node.is_Symbol:
            return name_text(node.name), Binding.ATOM
        if node.is_Integer or node.is_Float:
            return number_text(node), Binding.PRODUCT if is_negative(node) else Binding.ATOM
        if node.is_Add:
            terms = signed_terms(node)
            parts = (
                f"{'-' if minus else '+'} {self.text(size, Binding.PRODUCT)}"
                for minus, size in terms
            )
            return "-" * terms[0][0] + " ".join(parts)[2:], Binding.SUM
        if is_fraction(node):
            negative, above, below = fraction_parts(node)
            top = " * ".join(self.text(factor, Binding.POWER) for factor in self.ordered(above))
            bottom = "".join(f" / {self.text(divisor, Binding.POWER)}" for divisor in below)
            return "-" * negative + top + bottom, Binding.PRODUCT
        if node.is_Pow:
            if node.exp is sympy.S.Half:
                return f"sqrt({self.text(node.base)})", Binding.ATOM
            return "^".join(self.text(part, Binding.ATOM) for part in node.args), Binding.POWER
        return self._test(node) if isinstance(node, ex.Test) else (self._call(node), Binding.ATOM)

    def _test(self, node: Expr) -> tuple[str, Binding]:
        if type(node) in _COMPARATORS:
            left, right = node.args
            forward, backward = _COMPARATORS[type(node)]
            if left.is_Number and forward != backward:
                left, forward, right = right, backward, left
            return self._joined(forward, (left, right), Binding.COMPARISON)
        if isinstance(node, ex.Not):
            if isinstance(node.args[0], ex.Equal):
                return self._joined("!=", node.args[0].args, Binding.COMPARISON)
            return f"not {self.text(node.args[0], Binding.NOT)}", Binding.NOT
        binding = Binding.AND if isinstance(node, ex.And) else Binding.OR
        return self._joined(binding.name.lower(), node.args, binding)

    def _joined(self, word: str, sides: Sequence[Expr], binding: Binding) -> tuple[str, Binding]:
        return f" {word} ".join(self.text(side, Binding(binding + 1)) for side in sides), binding

    def _call(self, node: Expr) -> str:
        if isinstance(node, ex.Steps):
            pairs = zip(node.times, node.levels[1:], strict=True)
            steps = (f"{self.text(time)}: {self.text(level)}" for time, level in pairs)
            return f"piecewise({self.text(node.levels[0])}, {', '.join(steps)})"
        return f"{_FUNCTION_NAMES[type(node)]}({', '.join(map(self.text, node.args))})"

    def rate(self, reaction: ir.Reaction) -> str:
        rate = reaction.rate
        is_own = rate.is_Symbol and any(term.species == rate.name for term in reaction.reactants)
        if reaction.mass_action and is_own:
            return name_text(self.lets[rate])
        return self.text(rate)

    def law(self, law: ir.Law) -> str:
        return f"{law.name}({', '.join(map(self.text, law.arguments))})"

    def declaration(
        self, word: str, name: str, value: str | None, law: ir.Law | None = None
    ) -> str:
        text = f"{word} {name_text(name)}" + (f" = {value}" if value is not None else "")
        return f"{text} ~ {self.law(law)}" if law else text

    def event(self, event: ir.TimedEvent | ir.TriggeredEvent) -> str:
        changes = ", ".join(
            f"{name_text(a.name)} = {self.text(a.value)}" for a in event.assignments
        )
        if isinstance(event, ir.TimedEvent):
            return f"at t = {self.text(event.time)}: {changes}"
        return f"when {self.text(event.condition)}: {changes}"


def expression_text(expression: Expr) -> str:
    return Printer().text(expression)


def sum_text(weights: Mapping[str, int]) -> str:
    """A reaction's side, or a conserved sum: `2 A + B`."""
    terms = []
    for name, weight in weights.items():
        size = "" if abs(weight) == 1 else f"{abs(weight)} "
        terms.append(f"{'-' if weight < 0 else '+'} {size}{name_text(name)}")
    return " ".join(terms).removeprefix("+ ") or "0"


def scheme_text(reaction: ir.Reaction) -> str:
    """A reaction without its rate."""
    sides = (reaction.reactants, reaction.products)
    arrow = " -> " if reaction.mass_action else " => "
    return arrow.join(sum_text({term.species: term.count for term in side}) for side in sides)


def reaction_text(reaction: ir.Reaction) -> str:
    return f"{scheme_text(reaction)} @ {expression_text(reaction.rate)}"


def to_text(model: ir.Model) -> str:
    """The whole model, with its families expanded."""
    lets = [*model.lets, *_rate_lets(model)]
    printer = Printer(lets, model.species_names)
    declared, text = printer.declaration, printer.text
    schemes = list(map(scheme_text, model.reactions))
    width = min(WIDEST_COLUMN, max(map(len, schemes), default=0))
    paragraphs = (
        [
            declared("species", s.name, text(s.initial) if s.initial is not sympy.S.Zero else None)
            for s in model.species
        ],
        [declared("param", p.name, _optional(p.value), p.prior) for p in model.parameters]
        + [declared("input", i.name, _optional(i.value), i.law) for i in model.inputs],
        [declared("let", let.name, printer.form(let.value)[0]) for let in lets],
        [f"{s:{width}} @ {printer.rate(r)}" for s, r in zip(schemes, model.reactions, strict=True)],
        [printer.event(event) for event in model.events],
        list(_experiment(model, printer)),
        [declared("report", report.name, text(report.value)) for report in model.reports]
        + [f"{part.name} {text(part.value)}" for part in (model.distance, model.goal) if part],
    )
    return "\n".join("".join(f"{line}\n" for line in lines) for lines in paragraphs if lines)


def _optional(value: float | None) -> str | None:
    return None if value is None else number_text(value)


def _experiment(model: ir.Model, printer: Printer) -> Iterator[str]:
    if model.division:
        listed = ", ".join(map(name_text, model.division.species))
        yield f"divide every {printer.text(model.division.period)}" + f": {listed}" * bool(listed)
    if model.steady_start:
        yield "start steady"
    if model.dynamics != "jump" or not (model.species or model.constant_names):
        yield f"dynamics {model.dynamics}"
    for observable in model.observables:
        value = None if observable.noise else printer.text(observable.value)
        yield printer.declaration("observe", observable.name, value, observable.noise)


def _rate_lets(model: ir.Model) -> Iterator[ir.Definition]:
    """A mass-action rate may name its own reactant only through a `let`."""
    taken = {*model.species_names, *model.constant_names}
    taken.update(definition.name for definition in (*model.lets, *model.reports))
    names = (name for number in count(1) if (name := f"rate_{number}") not in taken)
    named = {let.value for let in model.lets}
    for reaction in model.reactions:
        own = {term.species for term in reaction.reactants} if reaction.mass_action else None
        if own and own & ex.names_in(reaction.rate) and reaction.rate not in named:
            named.add(reaction.rate)
            yield ir.Definition(next(names), reaction.rate)
