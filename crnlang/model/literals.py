"""Constants: Python's numbers while an expression is built, and SymPy's in the finished one."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import sympy

from crnlang.model.expressions import Expr

Number: TypeAlias = int | Fraction | float
Value: TypeAlias = Any  # A Number or an Expr.

_EXACT = 2**53
_NUMBERS = frozenset((int, float, Fraction))


class ExpressionError(Exception):
    """Why an expression cannot be built. The caller knows where it is written."""


class ComplexError(ExpressionError):
    def __init__(self) -> None:
        super().__init__("has no real value")


def is_number(value: Value) -> bool:
    return type(value) in _NUMBERS


def tidy(number: Number) -> Number:
    """Whole numbers as integers, and nothing more exact than a float could use."""
    if type(number) is int and abs(number) <= _EXACT:
        return number
    if isinstance(number, float):
        return int(number) if number.is_integer() and abs(number) <= _EXACT else number
    if max(abs(number.numerator), number.denominator) <= _EXACT:
        return number.numerator if number.denominator == 1 else number
    try:
        return tidy(float(number))
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def as_expression(value: Value) -> Expr:
    return _literal(value) if type(value) in _NUMBERS else value


@lru_cache(maxsize=4096, typed=True)
def _literal(value: Number) -> Expr:
    if not isinstance(value, float):
        return sympy.Rational(value.numerator, value.denominator)
    if math.isnan(value):
        raise ExpressionError("has no real value")
    if math.isinf(value):
        raise ExpressionError("is infinite: it divides by zero, or is too large for a float")
    return sympy.Float(value)


def as_number(constant: Expr) -> Number:
    if constant.is_Rational:
        if constant.q == 1:
            return tidy(constant.p)
        return tidy(Fraction(constant.p, constant.q))
    try:
        return tidy(float(constant))
    except TypeError:
        raise ComplexError from None


def canonical_number(constant: Expr) -> Expr:
    """The constant itself, if it is as the IR writes that number."""
    if constant.is_Rational and abs(constant.p) <= _EXACT and constant.q <= _EXACT:
        return constant
    number = as_expression(as_number(constant))
    same = number is constant or (type(number) is type(constant) and number == constant)
    return constant if same else number


def in_floats(operation: Callable[..., Any], *numbers: Number) -> Number:
    with np.errstate(all="ignore"):
        return tidy(float(operation(*map(float, numbers))))


def quotient(top: Number, bottom: Number) -> Number:
    if bottom == 0 or isinstance(top, float) or isinstance(bottom, float):
        return in_floats(np.divide, top, bottom)
    return tidy(Fraction(top) / bottom)


def split_off_numbers(
    fold: Callable[[Any, Any], Any], unit: int, values: Sequence[Value]
) -> tuple[Number, list[Expr]]:
    """The numbers, folded into one, and the rest."""
    constant: Number = unit
    symbolic = []
    for value in values:
        if type(value) in _NUMBERS:
            constant = tidy(fold(constant, value))
        else:
            symbolic.append(value)
    return constant, symbolic
