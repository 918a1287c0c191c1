"""Elementary functions on `Lanes`, to full precision and with no call to a scalar library."""

import math
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from crnlang.backends.cme.compiling import inlined
from crnlang.backends.lanes import LANES, Lanes, fill, larger

Complex = tuple[Lanes, Lanes]
LOG_2 = math.log(2)

_ROUNDER = 1.5 * 2**52  # Adding it leaves the nearest integer in the low bits.
_LOG_2_PARTS = (0.6931471803691238, 1.9082149292705877e-10)
_PI_PARTS = (3.1415926534682512, 1.2154201013012385e-10)
_EXP = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(9, -1, -1))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(11, -1, -1))

if TYPE_CHECKING:

    def root(x: Lanes) -> Lanes: ...
    def by_sign(test: Lanes, negative: Lanes, otherwise: Lanes) -> Lanes: ...
    def two_to(whole: Lanes) -> Lanes: ...
    def exponent(positive: Lanes) -> Lanes: ...

else:
    _BITS = ir.VectorType(ir.IntType(64), LANES)

    @intrinsic
    def root(typing: Any, x: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            shape = ir.FunctionType(args[0].type, [args[0].type])
            name = f"llvm.sqrt.v{LANES}f64"
            return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), args)

        return x(x), generate

    @intrinsic
    def by_sign(typing: Any, test: Any, negative: Any, otherwise: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.select(builder.fcmp_ordered("<", args[0], args[0].type(0.0)), *args[1:])

        return test(test, test, test), generate

    @intrinsic
    def two_to(typing: Any, whole: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            biased = builder.fadd(args[0], args[0].type(_ROUNDER + 1023))
            bits = builder.shl(builder.bitcast(biased, _BITS), _BITS(52))
            return builder.bitcast(bits, args[0].type)

        return whole(whole), generate

    @intrinsic
    def exponent(typing: Any, positive: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            vector = args[0].type
            biased = builder.lshr(builder.bitcast(args[0], _BITS), _BITS(52))
            bits = builder.or_(biased, builder.bitcast(vector(_ROUNDER), _BITS))
            return builder.fsub(builder.bitcast(bits, vector), vector(_ROUNDER + 1023))

        return positive(positive), generate


@inlined
def size(x: Lanes) -> Lanes:
    return larger(x, fill(0.0) - x)


@inlined
def _nearest(x: Lanes) -> Lanes:
    return (x + fill(_ROUNDER)) - fill(_ROUNDER)


@inlined
def _polynomial(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    """Of odd degree. Two chains of Horner's rule run side by side, so it waits half as long."""
    square, odd, even = x * x, fill(coefficients[0]), fill(coefficients[1])
    for index in range(2, len(coefficients), 2):
        odd = odd * square + fill(coefficients[index])
        even = even * square + fill(coefficients[index + 1])
    return odd * x + even


@inlined
def exp(x: Lanes) -> Lanes:
    """For `x` up to 700; 0 below -600, so that nothing later meets a slow subnormal number."""
    bounded = larger(x, fill(-600.0))
    whole = _nearest(bounded * fill(1 / LOG_2))
    rest = bounded - whole * fill(_LOG_2_PARTS[0]) - whole * fill(_LOG_2_PARTS[1])
    return by_sign(x + fill(600.0), fill(0.0), _polynomial(rest, _EXP) * two_to(whole))


@inlined
def complex_exp(real: Lanes, angle: Lanes) -> Complex:
    turns = _nearest(angle * fill(1 / math.pi))
    rest = angle - turns * fill(_PI_PARTS[0]) - turns * fill(_PI_PARTS[1])
    odd = turns - fill(2.0) * _nearest(turns * fill(0.5))
    radius = exp(real) * (fill(1.0) - fill(2.0) * odd * odd)
    square = rest * rest
    return radius * _polynomial(square, _COSINE), radius * rest * _polynomial(square, _SINE)


@inlined
def plus(a: Complex, b: Complex) -> Complex:
    return a[0] + b[0], a[1] + b[1]


@inlined
def minus(a: Complex, b: Complex) -> Complex:
    return a[0] - b[0], a[1] - b[1]


@inlined
def times(a: Complex, b: Complex) -> Complex:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@inlined
def scaled(a: Complex, factor: Lanes) -> Complex:
    return a[0] * factor, a[1] * factor


@inlined
def dot(a: Complex, b: Complex) -> Lanes:
    return a[0] * b[0] + a[1] * b[1]


@inlined
def over(numerator: Lanes, a: Complex) -> Complex:
    return scaled((a[0], fill(0.0) - a[1]), numerator / dot(a, a))


@inlined
def either(test: Lanes, negative: Complex, otherwise: Complex) -> Complex:
    return by_sign(test, negative[0], otherwise[0]), by_sign(test, negative[1], otherwise[1])


@inlined
def complex_root(a: Complex) -> Complex:
    """The root whose real part is not negative. `a` must not be 0."""
    major = root(fill(0.5) * (root(dot(a, a)) + size(a[0])))
    minor = fill(0.5) * a[1] / major
    return either(a[0], (size(minor), by_sign(a[1], fill(0.0) - major, major)), (major, minor))
