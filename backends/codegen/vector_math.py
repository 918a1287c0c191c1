"""What printed code calls, on vectors. The C library would take the lanes one at a time."""

import math
import sys
from collections.abc import Sequence
from functools import partial
from math import inf, nan

from crnlang.backends.codegen import entries, vectors, xoroshiro
from crnlang.backends.codegen.cache import load_module
from crnlang.backends.codegen.vectors import (
    DOUBLE,
    HALF_WORD,
    SINGLE,
    WORD,
    Operand,
    Vector,
    builtin,
    current,
    lift,
    likely,
    select,
)
from crnlang.backends.codegen.xoroshiro import advance

__all__ = [
    "advance",
    "ceil",
    "cos",
    "exp",
    "exponential",
    "floor",
    "inf",
    "likely",
    "log",
    "maximum",
    "minimum",
    "nan",
    "normals",
    "power",
    "select",
    "sin",
    "sqrt",
    "uniform",
]

ceil, cos, floor, sin, sqrt = (partial(builtin, n) for n in ("ceil", "cos", "floor", "sin", "sqrt"))

_ONE = 0x3FF0000000000000
_SQRT_HALF = 0x3FE6A09E667F3BCD
_TWO_TO_52 = 0x4330000000000000
_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10


def compile_entry(source: str, intrinsic: str) -> int:
    """The address of the code for `intrinsic`, a call to `entries` on a function in `source`."""
    module = load_module(
        "from crnlang.jit import callback\n"
        f"from {entries.__name__} import SIGNATURE, repeated, switched, vectorised\n"
        f"from {vectors.__name__} import SINGLE\n"
        f"from {__name__} import {', '.join(__all__)}\n\n"
        f"{source}\n"
        f"traced = {intrinsic}\n\n"
        "def entry(first, second):\n"
        "    return traced(first, second)\n\n"
        "entry = callback(entry, SIGNATURE)\n",
        helpers=(entries, vectors, xoroshiro, sys.modules[__name__]),
    )
    return int(module.entry.address)


def minimum(a: Operand, b: Operand) -> Vector:
    return select((a < b) | (a != a), a, b)  # NaN if either is.


def maximum(a: Operand, b: Operand) -> Vector:
    return select((a > b) | (a != a), a, b)


def log(operand: Operand) -> Vector:
    x = lift(operand)
    if current.get().width == 1:
        return builtin("log", x)
    result = _positive_log(x)
    return select((x > 0.0) & (x < inf), result, select(x == 0.0, -inf, select(x < 0.0, nan, x)))


def exp(operand: Operand) -> Vector:
    x = lift(operand)
    if current.get().width == 1:
        return builtin("exp", x)
    double = x.element == DOUBLE
    limit, digits, bias = (709.0, 52, 1023) if double else (88.0, 23, 127)
    twos = floor(x * (1 / math.log(2)) + 0.5)
    rest = x - twos * _LOG_2_HIGH - twos * _LOG_2_LOW
    series = _polynomial(rest, [1 / math.factorial(n) for n in range(13 if double else 7)])
    # Adding 2^digits leaves an integer in the low bits, from where it moves into the exponent.
    scale = _bits(twos + (2.0**digits + bias)) << digits
    result = series * scale.cast("bitcast", x.element)
    return select(x > limit, inf, select(x < -limit, 0.0, result))


def power(base: Operand, exponent: Operand) -> Vector:
    x, y = lift(base), lift(exponent)
    if current.get().width == 1:
        return builtin("pow", x, y)
    size = select(abs(x) == 1.0, 1.0, exp(y * log(abs(x))))
    whole = floor(y) == y
    # Whole powers of counts stay whole, for they may be compared or assigned to a species.
    size = select(whole & (y > 0.0) & (floor(x) == x), floor(size + 0.5), size)
    negative = select(whole, select(floor(y * 0.5) * 2.0 == y, size, -size), nan)
    return select(y == 0.0, 1.0, select(x < 0.0, negative, size))


def uniform(word: Vector) -> Vector:
    """Strictly between 0 and 1, from the word's upper 51 bits."""
    return 2.0 - ((word >> 12) | (_ONE | 1)).cast("bitcast", DOUBLE)


def exponential(word: Vector) -> Vector:
    """Above zero, with mean 1. Its distribution function is right to 1e-7."""
    return _single_exponential(word).cast("fpext", DOUBLE)


def normals(word: Vector) -> tuple[Vector, Vector]:
    """Two standard normals by the Box-Muller method, in single precision."""
    radius = sqrt(2.0 * _single_exponential(word))
    half_angle = (word >> 1).cast("trunc", HALF_WORD).cast("sitofp", SINGLE) * (math.pi * 2.0**-32)
    square = half_angle * half_angle
    cosine = _polynomial(square, [(-1) ** n / math.factorial(2 * n) for n in range(6)])
    sine = _polynomial(square, [(-1) ** n / math.factorial(2 * n + 1) for n in range(6)])
    sine = sine * half_angle
    first, second = radius * (1.0 - 2.0 * sine * sine), radius * 2.0 * sine * cosine
    return first.cast("fpext", DOUBLE), second.cast("fpext", DOUBLE)


def _single_exponential(word: Vector) -> Vector:
    """From the word's upper 31 bits. Single precision does twice the lanes at once."""
    upper = (word >> 33).cast("trunc", HALF_WORD).cast("sitofp", SINGLE)
    return lift(2.0**-32, SINGLE) - _positive_log(upper * 2.0**-31 + 2.0**-32)


def _positive_log(x: Vector) -> Vector:
    """Splits `x` into `2^twos * m`, with `m` within a factor of sqrt(2) from 1."""
    double = x.element == DOUBLE
    one, root, digits, bias = (
        (_ONE, _SQRT_HALF, 52, 1023) if double else (0x3F800000, 0x3F3504F3, 23, 127)
    )
    shifted = _bits(x) + (one - root)
    mantissa = ((shifted & (2**digits - 1)) + root).cast("bitcast", x.element)
    if double:  # AVX2 cannot convert 64-bit integers.
        twos = ((shifted >> digits) | _TWO_TO_52).cast("bitcast", DOUBLE) - (2.0**52 + bias)
    else:
        twos = ((shifted >> digits) - bias).cast("sitofp", SINGLE)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = _polynomial(ratio * ratio, [2 / (2 * n + 1) for n in range(10 if double else 4)])
    return lift(twos * math.log(2) + ratio * series)


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """By Estrin's scheme, whose operations wait for each other less than Horner's do."""
    terms = [lift(coefficient, x.element) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = [low + high * x for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = pairs + terms[2 * len(pairs) :], x * x
    return terms[0]


def _bits(x: Vector) -> Vector:
    return x.cast("bitcast", WORD if x.element == DOUBLE else HALF_WORD)
