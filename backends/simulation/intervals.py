"""Bounds on an expression over a window of time, by interval arithmetic.

With a true upper bound on the propensities, thinning is exact for any dependence on time, and no
pulse is stepped over, however short.
"""

from functools import reduce
from itertools import product

import sympy

from crnlang.model import expressions as ex
from crnlang.model.expressions import TIME, Expr

Interval = tuple[Expr, Expr]

_RISING = (sympy.exp, sympy.floor, sympy.ceiling, ex.Min, ex.Max)


def bounds(node: Expr, until: Expr) -> Interval:
    """The least and the greatest value from `t` to `until`. They close in as the window does."""
    if not node.has(TIME):
        return node, node
    if node == TIME:
        return TIME, until
    kind = type(node)
    parts = [bounds(argument, until) for argument in node.args]
    if node.is_Add or kind in _RISING:
        lows, highs = zip(*parts, strict=True)
        return kind(*lows), kind(*highs)
    if node.is_Mul:
        return reduce(lambda a, b: _hull([x * y for x, y in product(a, b)]), parts)
    if node.is_Pow:
        return _power(*parts)
    if isinstance(node, ex.Test):
        return _test(kind, parts)
    if kind is sympy.log:
        return sympy.log(ex.Max(parts[0][0], 0)), sympy.log(parts[0][1])
    if kind is sympy.Abs:
        return _size(parts[0])
    if kind is ex.Hill:  # Monotonic in each argument, wherever the others stand.
        return _hull([ex.Hill(*corner) for corner in product(*parts)])
    if kind is ex.If:
        return _choice(*parts)
    if kind in (sympy.sin, sympy.cos):
        low, high = parts[0]
        middle, slack = kind((low + high) / 2, evaluate=False), (high - low) / 2
        return ex.Max(middle - slack, -1), ex.Min(middle + slack, 1)
    raise TypeError(f"cannot bound {kind.__name__}")


def truth_bounds(condition: Expr, until: Expr) -> Interval:
    """Whether the condition holds throughout the window, and whether it may hold within it."""
    return _truth(bounds(condition, until))


def _hull(values: list[Expr]) -> Interval:
    distinct = list(dict.fromkeys(values))
    return reduce(ex.Min, distinct), reduce(ex.Max, distinct)


def _size(interval: Interval) -> Interval:
    low, high = interval
    return ex.Max(ex.Max(low, -high), 0), ex.Max(high, -low)


def _truth(interval: Interval) -> Interval:
    if all(isinstance(end, ex.Test) for end in interval):
        return interval
    least, most = _size(interval)
    return ex.Less(0, least), ex.Less(0, most)


def _power(base: Interval, exponent: Interval) -> Interval:
    low, high = _hull([x**y for x, y in product(base, exponent)])
    if base[0] == base[1] or (exponent[0].is_positive and exponent[0].is_odd):
        return low, high
    # Where the base may pass through zero, the extremes need not lie at the corners.
    crosses = ex.And(ex.Less(base[0], 0), ex.LessOrEqual(0, base[1]))
    _, most = _hull([x**y for x, y in product(_size(base), exponent)])
    return ex.If(crosses, 0 if exponent[0].is_even else -most, low), ex.If(crosses, most, high)


def _test(kind: type, parts: list[Interval]) -> Interval:
    if kind is ex.Not:
        always, ever = _truth(parts[0])
        return ex.Not(ever), ex.Not(always)
    if kind in (ex.And, ex.Or):
        first, second = map(_truth, parts)
        return kind(first[0], second[0]), kind(first[1], second[1])
    (a_low, a_high), (b_low, b_high) = parts
    if kind is ex.Equal:
        return (
            ex.And(ex.Equal(a_low, b_high), ex.Equal(a_high, b_low)),
            ex.And(ex.LessOrEqual(a_low, b_high), ex.LessOrEqual(b_low, a_high)),
        )
    return kind(a_high, b_low), kind(a_low, b_high)


def _choice(condition: Interval, yes: Interval, no: Interval) -> Interval:
    always, ever = _truth(condition)
    return (
        ex.If(always, yes[0], ex.If(ever, ex.Min(yes[0], no[0]), no[0])),
        ex.If(always, yes[1], ex.If(ever, ex.Max(yes[1], no[1]), no[1])),
    )
