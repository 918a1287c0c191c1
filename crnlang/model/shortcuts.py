"""SymPy's own result for a sum, product or power in which nothing combines, built directly.

SymPy asks its assumption system about every term, which takes milliseconds for `1 / (K + x^2)`.
"""

from collections.abc import Sequence
from functools import cmp_to_key
from typing import Any

import sympy

from crnlang.model.expressions import Expr, RealFunction

_CANONICAL_ORDER = cmp_to_key(sympy.Basic.compare)


def without_rewriting(function: Any, arguments: Sequence[Expr]) -> Expr | None:
    """None where SymPy might have something to combine."""
    if function is sympy.Pow:
        base, exponent = arguments
        plain = _is_opaque(base) and (exponent.is_Symbol or exponent.is_Number)
        return sympy.Pow(*arguments, evaluate=False) if plain and exponent not in (0, 1) else None
    if function not in (sympy.Add, sympy.Mul):
        return None
    parts = [part for a in arguments for part in (a.args if type(a) is function else (a,))]
    numbers = [part for part in parts if part.is_Number]
    others = [part for part in parts if not part.is_Number]
    if len(numbers) > 1 or (numbers and numbers[0] is sympy.S.Zero):
        return None
    cores = list(map(_term_core if function is sympy.Add else _factor_core, others))
    multiplies_out = function is sympy.Mul and len(others) == 1 and others[0].is_Add
    if multiplies_out or None in (unique := set(cores)) or len(unique) < len(cores):
        return None
    return function._from_args((*numbers, *sorted(others, key=_CANONICAL_ORDER)), True)


def _is_opaque(node: Expr) -> bool:
    return bool(node.is_Symbol or node.is_Add or isinstance(node, RealFunction))


def _term_core(term: Expr) -> tuple[Expr, ...]:
    """What like terms have in common."""
    factors = term.args if term.is_Mul else (term,)
    return tuple(factors[factors[0].is_Number :])


def _factor_core(factor: Expr) -> Expr | None:
    base = factor.base if factor.is_Pow else factor
    return base if _is_opaque(base) else None
