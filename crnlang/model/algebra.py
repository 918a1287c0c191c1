"""Builds the IR's expressions, so that SymPy's rewriting never leaves the real floats.

Constants stay Python numbers, and are folded as floats would be, until they meet a symbol. Every
result is then checked: its numbers are finite and canonical, its nodes are those that the backends
know, and it is within the limits. The same text therefore always gives the same expression.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import sympy

from crnlang.model import expressions as ex
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import Expr
from crnlang.model.literals import (
    ComplexError,
    ExpressionError,
    Number,
    Value,
    as_expression,
    as_number,
    canonical_number,
    in_floats,
    is_number,
    quotient,
    split_off_numbers,
    tidy,
)
from crnlang.model.shortcuts import call, shortcut

MAX_DEPTH = 100
MAX_SIZE = 200_000
MAX_EXPONENT = 1000

_SAFE_EXPONENT = 8  # Above it, (x / K)^n could overflow if it became x^n / K^n.
_SAFE_SHIFT = 20  # Above it, exp(x - c) could overflow if it became exp(-c) * exp(x).
_LEAF = 1, 1, None
_FUNCTIONS = (sympy.exp, sympy.log, sympy.Abs, sympy.floor, sympy.ceiling, sympy.sin, sympy.cos)
_KNOWN: tuple[Any, ...] = (sympy.Add, sympy.Mul, sympy.Pow, ex.RealFunction, *_FUNCTIONS)
_TESTS: dict[type, Callable[..., object]] = {
    ex.Less: operator.lt,
    ex.LessOrEqual: operator.le,
    ex.Equal: operator.eq,
    ex.And: lambda a, b: a and b,
    ex.Or: lambda a, b: a or b,
    ex.Not: operator.not_,
}


def held(expression: Expr) -> Expr:
    """The same value, in a shell that SymPy does not look through."""
    return call(ex.If, (sympy.S.One, expression, sympy.S.Zero))


def is_held(expression: Expr) -> bool:
    return type(expression) is ex.If and expression.args[0] is sympy.S.One


def _fold(function: type, numbers: Sequence[Number]) -> Number:
    if function in _TESTS:
        return int(bool(_TESTS[function](*map(float, numbers))))
    slots = {str(i): float(number) for i, number in enumerate(numbers)}
    return tidy(float(evaluate(function(*map(ex.symbol, slots)), slots)))


class Algebra:
    """The language's operations. One is made for each model: it remembers what it has checked."""

    def __init__(self) -> None:
        # Size and depth, by `id`: SymPy hashes and compares slowly. The node keeps its id taken.
        self._shapes: dict[int, tuple[int, int, Expr]] = {}
        self._powers: dict[tuple[str, int], Value] = {}

    def take(self, expression: Expr) -> Value:
        """An expression from elsewhere, checked, as an operand."""
        checked = self._checked(expression)
        return as_number(checked) if checked.is_Number else checked

    def add(self, *terms: Value) -> Value:
        return self._gather(sympy.Add, operator.add, 0, terms)

    def multiply(self, *factors: Value) -> Value:
        return self._gather(sympy.Mul, operator.mul, 1, factors)

    def negate(self, value: Value) -> Value:
        return self.multiply(-1, value)

    def divide(self, factors: Sequence[Value], divisors: Sequence[Value]) -> Value:
        """The product of `factors` over that of `divisors`."""
        top, symbolic = split_off_numbers(operator.mul, 1, factors)
        for divisor in divisors:
            if is_number(divisor):
                top = quotient(top, divisor)
            else:
                symbolic.append(self.power(divisor, -1))
        return self.multiply(top, *symbolic)

    def power(self, base: Value, exponent: Value) -> Value:
        if type(exponent) is not int or type(base) is not sympy.Symbol:
            return self._power(base, exponent)
        # The same few recur: in SBML, every concentration is divided by its compartment.
        if (key := (base.name, exponent)) not in self._powers:
            self._powers[key] = self._power(base, exponent)
        return self._powers[key]

    def apply(self, function: Any, *arguments: Value) -> Value:
        """Call one of the IR's functions."""
        if function is ex.If and is_number(arguments[0]):
            return arguments[1 if arguments[0] else 2]
        if function in (ex.And, ex.Or):
            decisive = function is ex.Or
            if any(is_number(a) and bool(a) == decisive for a in arguments):
                return int(decisive)
        if all(map(is_number, arguments)):
            is_summary = issubclass(function, ex.RunSummary)
            return arguments[0] if is_summary else _fold(function, arguments)
        if function is sympy.exp:
            return self._build(function, _kept_whole(*arguments))
        if function is sympy.log:
            return self._build(function, *arguments)
        if function in (sympy.floor, sympy.ceiling, ex.Less, ex.LessOrEqual, ex.Equal):
            arguments = tuple(map(_dividing_last, arguments))
        return self.take(call(function, list(map(as_expression, arguments))))

    def combine(self, function: Any, arguments: Sequence[Value]) -> Value:
        """A function of two, over any number of arguments, as a balanced and so shallow tree."""
        if len(arguments) == 1:
            return arguments[0]
        middle = (len(arguments) + 1) // 2
        halves = arguments[:middle], arguments[middle:]
        return self.apply(function, *(self.combine(function, half) for half in halves))

    def compare(self, left: Value, comparator: str, right: Value) -> Value:
        if comparator == "!=":
            return self.apply(ex.Not, self.apply(ex.Equal, left, right))
        if comparator[0] == ">":
            left, right = right, left
        test = ex.Equal if comparator == "==" else ex.LessOrEqual if "=" in comparator else ex.Less
        return self.apply(test, left, right)

    def only_where(self, condition: Value, value: Value) -> Value:
        """NaN where the condition is false, which stops a run that needs the value."""
        return self.apply(ex.If, condition, value, self.power(self.add(condition, -1), 0.5))

    def rebuild(self, node: Expr, arguments: Sequence[Value]) -> Value:
        """A node of the same kind, with other arguments."""
        if node.is_Add or node.is_Mul:
            return (self.add if node.is_Add else self.multiply)(*arguments)
        if node.is_Pow:
            return self.power(*arguments)
        return self.apply(node.func, *arguments)

    def substitute(self, value: Value, values: Mapping[Expr, Value]) -> Value:
        if is_number(value):
            return value
        if value in values:
            return values[value]
        if not value.args:
            return self.take(value)
        return self.rebuild(value, [self.substitute(argument, values) for argument in value.args])

    def size(self, expression: Expr) -> int:
        """The number of nodes, written out in full."""
        return self._shapes.get(id(expression), _LEAF)[0]

    def _power(self, base: Value, exponent: Value) -> Value:
        if is_number(base) and is_number(exponent):
            exact = base and type(exponent) is int and not isinstance(base, float)
            if exact and abs(exponent) <= _SAFE_EXPONENT:
                return tidy(Fraction(base) ** exponent)
            return in_floats(np.power, base, exponent)
        if is_number(exponent):
            exponent = _exponent(exponent)
            if base.is_Mul and abs(exponent) > _SAFE_EXPONENT:
                base = held(base)
        if type(exponent) is int and base.is_Mul:
            return self.multiply(*[self.power(self.take(f), exponent) for f in base.args])
        if type(exponent) is int and base.is_Pow:
            return self.power(self.take(base.base), self.multiply(self.take(base.exp), exponent))
        return self._build(sympy.Pow, base, exponent)

    def _gather(
        self, build: Any, fold: Callable[[Any, Any], Any], unit: int, values: Sequence[Value]
    ) -> Value:
        constant, symbolic = split_off_numbers(fold, unit, values)
        if not symbolic:
            return constant
        if constant != unit:
            return self._build(build, constant, *symbolic)
        return self._build(build, *symbolic) if len(symbolic) > 1 else symbolic[0]

    def _build(self, function: Any, *arguments: Value) -> Value:
        expressions = list(map(as_expression, arguments))
        if (plain := shortcut(function, expressions)) is not None:
            return self.take(plain)
        try:
            return self.take(function(*expressions))
        except ComplexError:
            return self.take(function(*(held(e) if e.args else e for e in expressions)))

    def _checked(self, node: Expr) -> Expr:
        if node.is_Symbol or id(node) in self._shapes:
            return node
        if not (written := node.args):
            return canonical_number(node)
        if not isinstance(node, _KNOWN):
            raise ComplexError
        shapes = self._shapes
        arguments = [a if a.is_Symbol or id(a) in shapes else self._checked(a) for a in written]
        if arguments[-1].is_Number and all(argument.is_Number for argument in arguments):
            return as_expression(tidy(float(evaluate(node.func(*arguments, evaluate=False), {}))))
        if type(node) is sympy.Abs and not is_held(arguments[0]):
            # SymPy would rewrite abs(x^y) with re() and im() whenever it rebuilt the node.
            arguments = [held(a) if a.has(sympy.Pow, sympy.log) else a for a in arguments]
        if node.is_Pow and arguments[1].is_Number:
            exponent = as_expression(_exponent(as_number(arguments[1])))
            arguments[1] = arguments[1] if type(exponent) is type(arguments[1]) else exponent
        if any(map(operator.is_not, arguments, written)):
            return self._checked(node.func(*arguments))
        self._measure(node)
        return node

    def _measure(self, node: Expr) -> None:
        size, deepest = 1, 1
        for argument in node.args:
            parts, depth, _ = self._shapes.get(id(argument), _LEAF)
            size += parts
            deepest = depth if depth > deepest else deepest
        if size > MAX_SIZE:
            raise ExpressionError(f"written out in full, is over the limit of {MAX_SIZE:,} parts")
        if deepest >= MAX_DEPTH:
            raise ExpressionError(f"is nested deeper than the limit of {MAX_DEPTH}")
        self._shapes[id(node)] = size, deepest + 1, node


def _exponent(exponent: Number) -> Number:
    if abs(float(exponent)) > MAX_EXPONENT:
        raise ExpressionError(f"has an exponent beyond the limit of {MAX_EXPONENT:,}")
    if isinstance(exponent, Fraction) and exponent.denominator > _SAFE_EXPONENT:
        return float(exponent)  # Exact roots would make SymPy factor integers.
    if isinstance(exponent, float) and (2 * exponent).is_integer():
        return Fraction(exponent)  # So that x^0.5 is sqrt(x).
    return exponent


def _kept_whole(exponent: Expr) -> Expr:
    shift = exponent.args[0] if exponent.is_Add else sympy.S.Zero
    return held(exponent) if shift.is_Float and abs(float(shift)) > _SAFE_SHIFT else exponent


def _dividing_last(value: Value) -> Value:
    """SymPy makes (X + 1) / 3 into X/3 + 1/3, whose rounding could tip a floor or a comparison."""
    if is_number(value) or not value.is_Add:
        return value
    coefficients = [term.as_coeff_Mul()[0] for term in value.args]
    if not all(coefficient.is_Rational for coefficient in coefficients):
        return value
    divisor = math.lcm(*(coefficient.q for coefficient in coefficients))
    if not 1 < divisor < 2**26:
        return value
    return held(sympy.Add(*(divisor * term for term in value.args))) / divisor
