"""Evaluate an expression on NumPy arrays, as nested functions. No text is generated or run."""

from collections.abc import Callable, Mapping
from functools import lru_cache, reduce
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


_Values = Mapping[str, ArrayLike]
_Evaluator = Callable[[_Values], Floats]


def evaluate(expression: Expr, values: _Values) -> Floats:
    """The expression's value, broadcast over the arrays that it names. Time is `values["t"]`."""
    with np.errstate(all="ignore"):
        return _evaluator(expression)(values)


@lru_cache(maxsize=8192, typed=True)
def _evaluator(node: Expr) -> _Evaluator:
    """Cached, because asking SymPy what a node is costs far more than the arithmetic."""
    if node.is_Symbol:
        name = node.name
        return lambda values: np.asarray(values[name], dtype=np.float64)
    if not node.args:
        number = float(node) if node.is_extended_real else np.nan
        return lambda values: np.asarray(number)
    if node.is_Mul:
        return _product(node.args)
    operation, arguments = _OPERATIONS[type(node)], list(map(_evaluator, node.args))
    return lambda values: np.asarray(operation(*[a(values) for a in arguments]), dtype=np.float64)


def _product(factors: tuple[Expr, ...]) -> _Evaluator:
    """SymPy stores `x / 49` as `x * (1/49)`, which in floats falls short of 1 at x = 49."""
    above, below = [], []
    for factor in factors:
        if factor.is_Rational and 1 < factor.q < 2**53 and abs(factor.p) < 2**53:
            above.append(_evaluator(sympy.Integer(factor.p)))
            below.append(_evaluator(sympy.Integer(factor.q)))
        elif factor.is_Pow and factor.exp.is_Number and factor.exp < 0:
            power = sympy.Pow(factor.base, -factor.exp, evaluate=False)
            below.append(_evaluator(factor.base if factor.exp == -1 else power))
        else:
            above.append(_evaluator(factor))

    def multiply(values: _Values) -> Floats:
        top = reduce(np.multiply, [factor(values) for factor in above] or [np.ones(())])
        bottom = [factor(values) for factor in below]
        return np.asarray(top / reduce(np.multiply, bottom) if bottom else top)

    return multiply
