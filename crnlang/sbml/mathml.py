"""From the IR's expressions to MathML."""

import math
from collections.abc import Iterable, Mapping, Sequence
from xml.etree.ElementTree import Element

import sympy

from crnlang.model import expressions as ex
from crnlang.model.algebra import is_held
from crnlang.model.expressions import Expr
from crnlang.model.network import Definition, Reaction
from crnlang.model.printing import fraction_parts, is_fraction, number_text

_MATHML = "http://www.w3.org/1998/Math/MathML"
_TIME = "http://www.sbml.org/sbml/symbols/time"
_FUNCTIONS = {
    sympy.Add: "plus",
    sympy.Pow: "power",
    sympy.exp: "exp",
    sympy.log: "ln",
    sympy.Abs: "abs",
    sympy.floor: "floor",
    sympy.ceiling: "ceiling",
    sympy.sin: "sin",
    sympy.cos: "cos",
    ex.Min: "min",
    ex.Max: "max",
}
_COMPARISONS = {ex.Less: "lt", ex.LessOrEqual: "leq", ex.Equal: "eq"}
_CONNECTIVES = {ex.And: "and", ex.Or: "or", ex.Not: "not"}


def element_of(tag: str, *children: Element, **attributes: str) -> Element:
    element = Element(tag, attributes)
    element.extend(children)
    return element


def _leaf(tag: str, text: str, **attributes: str) -> Element:
    element = Element(tag, attributes)
    element.text = text
    return element


def _literal(number: float) -> Element:
    return _leaf("cn", number_text(number))


def _apply(operator: str, *operands: Element) -> Element:
    return element_of("apply", Element(operator), *operands)


def _quotient(above: Sequence[Element], below: Sequence[Element]) -> Element:
    top, bottom = (part[0] if len(part) == 1 else _apply("times", *part) for part in (above, below))
    return _apply("divide", top, bottom) if below else top


def _piecewise(pieces: Iterable[tuple[Element, Element]], otherwise: Element) -> Element:
    written = (element_of("piece", *piece) for piece in pieces)
    return element_of("piecewise", *written, element_of("otherwise", otherwise))


def _math(content: Element) -> Element:
    return element_of("math", content, xmlns=_MATHML)


class MathWriter:
    """Truth values and numbers are kept apart, as most programs that read SBML require."""

    def __init__(self, ids: Mapping[str, str], lets: Iterable[Definition], hill_id: str) -> None:
        self.ids = ids
        self.lets = {let.value: ids[let.name] for let in lets if let.value.args}
        self.hill_id = hill_id
        self.uses_hill = False

    def number(self, expression: Expr) -> Element:
        return _math(self._number(expression))

    def truth(self, expression: Expr) -> Element:
        return _math(self._truth(expression))

    def definition(self, expression: Expr) -> Element:
        """A `let` itself, which must not be written as its own name."""
        return _math(self._form(expression))

    def law(self, reaction: Reaction) -> Element:
        """The reaction's term in the rate equations."""
        above, below = [self._number(reaction.rate)], []
        for term in reaction.reactants if reaction.mass_action else ():
            amount = _leaf("ci", self.ids[term.species])
            above.append(
                _apply("power", amount, _literal(term.count)) if term.count > 1 else amount
            )
            below += [_literal(math.factorial(term.count))] * (term.count > 1)
        return _math(_quotient(above, below))

    def functions(self) -> list[Element]:
        """The definitions that what was written so far needs."""
        if not self.uses_hill:
            return []
        names = ("x", "K", "n")
        x, half, power = (_leaf("ci", name) for name in names)
        odds = _apply("power", _apply("divide", half, x), power)
        share = _apply("divide", _literal(1), _apply("plus", _literal(1), odds))
        body = _piecewise([(_literal(0), _apply("leq", x, _literal(0)))], share)
        arguments = (element_of("bvar", _leaf("ci", name)) for name in names)
        function = _math(element_of("lambda", *arguments, body))
        return [element_of("functionDefinition", function, id=self.hill_id)]

    def _number(self, node: Expr) -> Element:
        return _leaf("ci", self.lets[node]) if node in self.lets else self._form(node)

    def _form(self, node: Expr) -> Element:
        if node == ex.TIME:
            # Not "time": libSBML's validator would take it for a species of that name.
            return _leaf("csymbol", "t", encoding="text", definitionURL=_TIME)
        if node.is_Symbol:
            return _leaf("ci", self.ids[node.name])
        if node.is_Integer or node.is_Float:
            return _literal(node)
        if is_fraction(node):
            negative, above, below = fraction_parts(node)
            factors = [_literal(-1)] * negative + [self._number(factor) for factor in above]
            # One divisor at a time, so that reading it back does not multiply 2 * (a + b) out.
            quotient = _quotient(factors, [])
            for divisor in below:
                quotient = _apply("divide", quotient, self._number(divisor))
            return quotient
        if type(node) in _FUNCTIONS:
            return _apply(_FUNCTIONS[type(node)], *map(self._number, node.args))
        if isinstance(node, ex.Hill):
            self.uses_hill = True
            return element_of("apply", _leaf("ci", self.hill_id), *map(self._number, node.args))
        return self._choice(node)

    def _choice(self, node: Expr) -> Element:
        if isinstance(node, ex.Test):
            return _piecewise([(_literal(1), self._truth(node))], _literal(0))
        if isinstance(node, ex.Steps):
            first, *later = map(self._number, node.levels)
            begun = (_apply("geq", self._form(ex.TIME), self._number(time)) for time in node.times)
            return _piecewise(reversed(list(zip(later, begun, strict=True))), first)
        condition, yes, no = node.args
        if is_held(node):
            return self._number(yes)
        return _piecewise([(self._number(yes), self._truth(condition))], self._number(no))

    def _truth(self, node: Expr) -> Element:
        if type(node) in _COMPARISONS:
            return _apply(_COMPARISONS[type(node)], *map(self._number, node.args))
        if type(node) in _CONNECTIVES:
            return _apply(_CONNECTIVES[type(node)], *map(self._truth, node.args))
        return _apply("neq", self._number(node), _literal(0))
