"""SymPy's own result for the plainest sums, products and powers, built directly.

SymPy asks its assumption system about every term, which takes milliseconds for `1 / (K + x^2)`.
"""

import math
from collections.abc import Sequence
from functools import cmp_to_key
from typing import Any

import sympy

from crnlang.model.expressions import Expr, RealFunction

_CANONICAL_ORDER = cmp_to_key(sympy.Basic.compare)


def shortcut(function: Any, arguments: Sequence[Expr]) -> Expr | None:
    """`function(*arguments)`, or None where SymPy must decide."""
    if function is sympy.Pow:
        base, exponent = arguments
        plain = _is_opaque(base) and (exponent.is_Symbol or exponent.is_Number)
        return _power(base, exponent) if plain else None
    if function not in (sympy.Add, sympy.Mul):
        return None
    parts = [part for a in arguments for part in (a.args if type(a) is function else (a,))]
    numbers = [part for part in parts if part.is_Number]
    others = [part for part in parts if not part.is_Number]
    return _sum(numbers, others) if function is sympy.Add else _product(numbers, others)


def _is_opaque(node: Expr) -> bool:
    """Whether SymPy leaves a power of it alone."""
    return bool(node.is_Symbol or node.is_Add or isinstance(node, RealFunction))


def _power(base: Expr, exponent: Expr) -> Expr:
    if exponent is sympy.S.Zero:
        return sympy.S.One
    return base if exponent is sympy.S.One else sympy.Pow(base, exponent, evaluate=False)


def _sum(numbers: list[Expr], terms: list[Expr]) -> Expr | None:
    cores = {t.args[t.args[0].is_Number :] if t.is_Mul else (t,) for t in terms}
    if len(numbers) > 1 or len(cores) < len(terms):
        return None
    return sympy.Add._from_args((*numbers, *sorted(terms, key=_CANONICAL_ORDER)), True)


def _product(numbers: list[Expr], factors: list[Expr]) -> Expr | None:
    by_base: dict[Expr, Expr] = {}
    for factor in factors:
        base, exponent = _as_power(factor)
        if not _is_opaque(base):
            return None
        if base in by_base:
            earlier = _as_power(by_base[base])[1]
            if not (earlier.is_Integer and exponent.is_Integer):
                return None
            factor = _power(base, earlier + exponent)
        by_base[base] = factor
        if factor is sympy.S.One:
            del by_base[base]
    coefficient = math.prod(numbers[1:], start=numbers[0]) if numbers else sympy.S.One
    kept = sorted(by_base.values(), key=_CANONICAL_ORDER)
    if coefficient is sympy.S.One:
        return sympy.Mul._from_args(tuple(kept), True)
    if coefficient is sympy.S.Zero or (len(kept) == 1 and kept[0].is_Add):  # SymPy multiplies out.
        return None
    return sympy.Mul._from_args((coefficient, *kept), True)


def _as_power(factor: Expr) -> tuple[Expr, ...]:
    return tuple(factor.args) if factor.is_Pow else (factor, sympy.S.One)
