"""From the IR's expressions to MathML. It holds ids and numbers only, so nothing needs escaping."""

import math
from collections.abc import Iterable, Mapping, Sequence

import sympy

from crnlang.model import expressions as ex
from crnlang.model.algebra import is_held
from crnlang.model.expressions import Expr
from crnlang.model.network import Definition, Reaction
from crnlang.model.printing import fraction_parts, is_fraction, number_text

_MATHML = "http://www.w3.org/1998/Math/MathML"
# Not called "time": libSBML's validator would take it for a species of that name.
_TIME = '<csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time">t</csymbol>'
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


def _name(id: str) -> str:
    return f"<ci>{id}</ci>"


def _literal(number: float) -> str:
    return f"<cn>{number_text(number)}</cn>"


def _apply(operator: str, *operands: str) -> str:
    return f"<apply><{operator}/>{''.join(operands)}</apply>"


def _product(factors: Sequence[str]) -> str:
    return factors[0] if len(factors) == 1 else _apply("times", *factors)


def _piecewise(pieces: Iterable[tuple[str, str]], otherwise: str) -> str:
    written = "".join(f"<piece>{level}{condition}</piece>" for level, condition in pieces)
    return f"<piecewise>{written}<otherwise>{otherwise}</otherwise></piecewise>"


def _math(content: str) -> str:
    return f'<math xmlns="{_MATHML}">{content}</math>'


def hill_function() -> str:
    x, half, power = names = tuple(map(_name, ("x", "K", "n")))
    odds = _apply("power", _apply("divide", half, x), power)
    share = _apply("divide", _literal(1), _apply("plus", _literal(1), odds))
    body = _piecewise([(_literal(0), _apply("leq", x, _literal(0)))], share)
    return _math(f"<lambda>{''.join(f'<bvar>{name}</bvar>' for name in names)}{body}</lambda>")


class MathWriter:
    """Truth values and numbers are kept apart, as most programs that read SBML require."""

    def __init__(self, ids: Mapping[str, str], lets: Iterable[Definition], hill_id: str) -> None:
        self.ids = ids
        self.lets = {let.value: ids[let.name] for let in lets if let.value.args}
        self.hill_id = hill_id
        self.uses_hill = False

    def number(self, expression: Expr) -> str:
        return _math(self._number(expression))

    def truth(self, expression: Expr) -> str:
        return _math(self._truth(expression))

    def definition(self, expression: Expr) -> str:
        """A `let` itself, which must not be written as its own name."""
        return _math(self._form(expression))

    def law(self, reaction: Reaction) -> str:
        """The reaction's term in the rate equations."""
        above, below = [self._number(reaction.rate)], []
        for term in reaction.reactants if reaction.mass_action else ():
            amount = _name(self.ids[term.species])
            if term.count > 1:
                amount = _apply("power", amount, _literal(term.count))
                below.append(_literal(math.factorial(term.count)))
            above.append(amount)
        top = _product(above)
        return _math(_apply("divide", top, _product(below)) if below else top)

    def _number(self, node: Expr) -> str:
        return _name(self.lets[node]) if self.lets and node in self.lets else self._form(node)

    def _form(self, node: Expr) -> str:
        if node.is_Symbol:
            return _TIME if node.name == ex.TIME.name else _name(self.ids[node.name])
        if node.is_Integer or node.is_Float:
            return _literal(node)
        if is_fraction(node):
            negative, above, below = fraction_parts(node)
            quotient = _product([*([_literal(-1)] if negative else ()), *map(self._number, above)])
            # One divisor at a time, so that reading it back does not multiply 2 * (a + b) out.
            for divisor in below:
                quotient = _apply("divide", quotient, self._number(divisor))
            return quotient
        if type(node) in _FUNCTIONS:
            return _apply(_FUNCTIONS[type(node)], *map(self._number, node.args))
        if isinstance(node, ex.Hill):
            self.uses_hill = True
            return f"<apply>{_name(self.hill_id)}{''.join(map(self._number, node.args))}</apply>"
        return self._choice(node)

    def _choice(self, node: Expr) -> str:
        if isinstance(node, ex.Test):
            return _piecewise([(_literal(1), self._truth(node))], _literal(0))
        if isinstance(node, ex.Steps):
            first, *later = map(self._number, node.levels)
            begun = (_apply("geq", _TIME, self._number(time)) for time in node.times)
            return _piecewise(reversed(list(zip(later, begun, strict=True))), first)
        condition, yes, no = node.args
        if is_held(node):
            return self._number(yes)
        return _piecewise([(self._number(yes), self._truth(condition))], self._number(no))

    def _truth(self, node: Expr) -> str:
        if type(node) in _COMPARISONS:
            return _apply(_COMPARISONS[type(node)], *map(self._number, node.args))
        if type(node) in _CONNECTIVES:
            return _apply(_CONNECTIVES[type(node)], *map(self._truth, node.args))
        return _apply("neq", self._number(node), _literal(0))
