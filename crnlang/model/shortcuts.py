"""SymPy's own result for the usual sums, products, powers and calls, built directly.

SymPy asks its assumption system about every term, which takes milliseconds for `1 / (K + x^2)`.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache, cmp_to_key
from operator import attrgetter
from typing import Any

import sympy
from sympy import Add, Mul, Pow

from crnlang.model.expressions import Expr, RealFunction

_CANONICAL_ORDER = cmp_to_key(sympy.Basic.compare)
_NAME = attrgetter("name")
_ZERO, _ONE, _E = sympy.S.Zero, sympy.S.One, sympy.S.Exp1


def shortcut(function: Any, arguments: Sequence[Expr]) -> Expr | None:
    """`function(*arguments)`, or None where SymPy must decide."""
    if function is Pow:
        return _plain_power(*arguments)
    if function is not Add and function is not Mul:
        return call(function, arguments) if _stays_a_call(function, *arguments) else None
    numbers: list[Expr] = []
    others: list[Expr] = []
    for argument in arguments:
        for part in argument.args if type(argument) is function else (argument,):
            (numbers if part.is_Number else others).append(part)
    return _sum(numbers, others) if function is Add else _product(numbers, others)


def product(factors: Sequence[Expr]) -> Expr:
    plain = shortcut(Mul, factors)
    return Mul(*factors) if plain is None else plain


def call(function: Any, arguments: Sequence[Expr]) -> Expr:
    """`function(*arguments, evaluate=False)`."""
    node = sympy.Basic.__new__(function, *arguments)
    node.nargs = _argument_counts(function)
    return node


def power(base: Expr, exponent: Expr) -> Expr:
    """`Pow(base, exponent, evaluate=False)`, but for the exponents 0 and 1."""
    if exponent is _ZERO:
        return _ONE
    if exponent is _ONE:
        return base
    return _node(Pow, (base, exponent))


def _node(function: Any, arguments: Sequence[Expr]) -> Expr:
    if len(arguments) < 2:
        return arguments[0] if arguments else function.identity
    node = sympy.Basic.__new__(function, *arguments)
    node.is_commutative = True
    return node


def _in_order(parts: Iterable[Expr]) -> list[Expr]:
    """SymPy's order: symbols first, by name. It compares the rest, slowly."""
    symbols: list[Expr] = []
    others: list[Expr] = []
    for part in parts:
        (symbols if part.is_Symbol else others).append(part)
    return sorted(symbols, key=_NAME) + sorted(others, key=_CANONICAL_ORDER)


@cache
def _argument_counts(function: Any) -> object:
    return function.nargs


def _is_opaque(node: Expr) -> bool:
    """Whether SymPy leaves a power of it alone."""
    return bool(node.is_Symbol or node.is_Add or isinstance(node, RealFunction))


def _stays_a_call(function: Any, argument: Expr) -> bool:
    if function is sympy.log:
        return type(argument) is not sympy.exp
    return not (argument.is_Add and argument.args[0].is_Float) and not _has_log(argument)


def _has_log(node: Expr) -> bool:
    return type(node) is sympy.log or any(map(_has_log, node.args))


def _plain_power(base: Expr, exponent: Expr) -> Expr | None:
    if exponent.is_Number:
        plain = _is_opaque(base)
    else:
        plain = (base.is_Mul or _is_opaque(base)) and not _has_log(exponent)
    return power(base, exponent) if plain else None


def _sum(numbers: list[Expr], terms: list[Expr]) -> Expr | None:
    cores = {t.args[t.args[0].is_Number :] if t.is_Mul else (t,) for t in terms}
    if len(numbers) > 1 or len(cores) < len(terms):
        return None
    return _node(Add, (*numbers, *_in_order(terms)))


def _product(numbers: list[Expr], factors: list[Expr]) -> Expr | None:
    by_base: dict[Expr, Expr] = {}
    for factor in factors:
        base = _E if type(factor) is sympy.exp else factor.args[0] if factor.is_Pow else factor
        if base.is_Number or base.is_Pow or type(base) is sympy.exp:
            return None
        if (earlier := by_base.pop(base, None)) is not None:
            first, second = _exponent(earlier), _exponent(factor)
            if not (_is_opaque(base) and first.is_Integer and second.is_Integer):
                return None
            factor = power(base, first + second)
        if factor is not _ONE:
            by_base[base] = factor
    coefficient = math.prod(numbers[1:], start=numbers[0]) if numbers else _ONE
    kept = _in_order(by_base.values())
    if coefficient is _ONE:
        return _node(Mul, kept)
    if coefficient is _ZERO or (len(kept) == 1 and kept[0].is_Add):  # SymPy multiplies out.
        return None
    return _node(Mul, (coefficient, *kept))


def _exponent(factor: Expr) -> Expr:
    return factor.args[1] if factor.is_Pow else _ONE
