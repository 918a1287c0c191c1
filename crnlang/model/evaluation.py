"""Evaluate an expression on NumPy arrays, by walking it. No text is generated or run."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import sympy
from numpy.typing import ArrayLike

from crnlang.arrays import Floats
from crnlang.model import expressions as ex
from crnlang.model.expressions import Expr


def _hill(x: Floats, half: Floats, power: Floats) -> Floats:
    return np.where(x <= 0, 0.0, 1 / (1 + (half / x) ** power))


def _steps(now: Floats, level: Floats, *switches: Floats) -> Floats:
    for time, later in zip(switches[::2], switches[1::2], strict=True):
        level = np.where(now >= time, later, level)
    return level


_OPERATIONS: dict[type, Callable[..., Any]] = {
    sympy.Add: lambda *terms: reduce(np.add, terms),
    sympy.Pow: np.power,
    sympy.exp: np.exp,
    sympy.log: np.log,
    sympy.Abs: np.abs,
    sympy.sign: np.sign,
    sympy.floor: np.floor,
    sympy.ceiling: np.ceil,
    sympy.sin: np.sin,
    sympy.cos: np.cos,
    ex.Less: np.less,
    ex.LessOrEqual: np.less_equal,
    ex.Equal: np.equal,
    ex.And: np.logical_and,
    ex.Or: np.logical_or,
    ex.Not: np.logical_not,
    ex.If: np.where,
    ex.Min: np.minimum,
    ex.Max: np.maximum,
    ex.Hill: _hill,
    ex.Steps: _steps,
}


def evaluate(expression: Expr, values: Mapping[str, ArrayLike]) -> Floats:
    """The expression's value, broadcast over the arrays that it names. Time is `values["t"]`."""
    with np.errstate(all="ignore"):
        return _walk(expression, values)


def _walk(node: Expr, values: Mapping[str, ArrayLike]) -> Floats:
    if node.is_Symbol:
        result = values[node.name]
    elif not node.args:
        result = float(node) if node.is_extended_real else np.nan
    elif node.is_Mul:
        result = _product(node.args, values)
    else:
        result = _OPERATIONS[type(node)](*(_walk(argument, values) for argument in node.args))
    return np.asarray(result, dtype=np.float64)


def _product(factors: tuple[Expr, ...], values: Mapping[str, ArrayLike]) -> Floats:
    """SymPy stores `x / 49` as `x * (1/49)`, which in floats falls short of 1 at x = 49."""
    above: list[ArrayLike] = []
    below: list[ArrayLike] = []
    for factor in factors:
        if factor.is_Rational and factor.q < 2**53 and abs(factor.p) < 2**53:
            above.append(float(factor.p))
            below.append(float(factor.q))
        elif factor.is_Pow and factor.exp.is_Number and factor.exp < 0:
            below.append(_walk(factor.base, values) ** -float(factor.exp))
        else:
            above.append(_walk(factor, values))
    numerator = np.asarray(reduce(np.multiply, above, 1.0))
    return numerator / reduce(np.multiply, below) if below else numerator
