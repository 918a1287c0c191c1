"""Compile straight-line Python functions to SIMD code, by running them on symbolic vectors.

Each arithmetic operation on a `Vector` emits one LLVM instruction for all lanes. The result is
always vectorised, which LLVM's own loop vectoriser does not promise, and Numba has no types to
infer for the generated code, which is where it would spend seconds.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils

DOUBLE, SINGLE = ir.DoubleType(), ir.FloatType()
WORD, HALF_WORD, BIT = ir.IntType(64), ir.IntType(32), ir.IntType(1)

Operand: TypeAlias = "Vector | float"


class Trace:
    """Where instructions go, while a function is run on vectors."""

    def __init__(self, builder: Any, width: int, real: Any = DOUBLE) -> None:
        self.builder = builder
        self.width = width
        self.real = real  # The type of a number that meets no vector.
        self.unlikely: Any = None  # The block where a single lane goes on if `likely` proves false.

    def note(self, value: Any) -> None:
        """Called with each new value."""

    def local(self, value: Any) -> Any:
        """`value`, for use in the next instruction."""
        return value

    def type_of(self, element: Any) -> Any:
        return element if self.width == 1 else ir.VectorType(element, self.width)


current: ContextVar[Trace] = ContextVar("trace")


@contextmanager
def tracing(trace: Trace) -> Iterator[None]:
    token = current.set(trace)
    try:
        yield
    finally:
        current.reset(token)


def _arithmetic(on_reals: str, on_integers: str, reflected: bool = False) -> Any:
    def operate(self: "Vector", other: Operand) -> "Vector":
        values = (self.value, lift(other, self.element).value)
        builder = current.get().builder
        if reflected:
            values = values[::-1]
        if isinstance(self.element, ir.IntType):
            return Vector(getattr(builder, on_integers)(*values))
        return Vector(getattr(builder, on_reals)(*values, flags=("contract",)))

    return operate


def _comparison(operator: str) -> Any:
    def compare(self: "Vector", other: Operand) -> "Vector":
        builder = current.get().builder
        emit = builder.fcmp_unordered if operator == "!=" else builder.fcmp_ordered
        return Vector(emit(operator, self.value, lift(other, self.element).value))

    return compare


Binary: TypeAlias = Callable[["Vector", Operand], "Vector"]


class Vector:
    """Reals, unsigned integers or truth values, one in each lane."""

    def __init__(self, value: Any) -> None:
        self._value = value
        self.element = getattr(value.type, "element", value.type)
        current.get().note(value)

    @property
    def value(self) -> Any:
        return current.get().local(self._value)

    __add__: Binary = _arithmetic("fadd", "add")
    __radd__: Binary = __add__
    __sub__: Binary = _arithmetic("fsub", "sub")
    __rsub__: Binary = _arithmetic("fsub", "sub", reflected=True)
    __mul__: Binary = _arithmetic("fmul", "mul")
    __rmul__: Binary = __mul__
    __truediv__: Binary = _arithmetic("fdiv", "udiv")
    __rtruediv__: Binary = _arithmetic("fdiv", "udiv", reflected=True)
    __and__: Binary = _arithmetic("", "and_")
    __rand__: Binary = __and__
    __or__: Binary = _arithmetic("", "or_")
    __ror__: Binary = __or__
    __xor__: Binary = _arithmetic("", "xor")
    __lshift__: Binary = _arithmetic("", "shl")
    __rshift__: Binary = _arithmetic("", "lshr")
    __lt__: Binary = _comparison("<")
    __le__: Binary = _comparison("<=")
    __gt__: Binary = _comparison(">")
    __ge__: Binary = _comparison(">=")
    __eq__: Binary = _comparison("==")  # type: ignore[assignment]
    __ne__: Binary = _comparison("!=")  # type: ignore[assignment]

    def __neg__(self) -> "Vector":
        return Vector(current.get().builder.fneg(self.value))

    def __abs__(self) -> "Vector":
        return builtin("fabs", self)

    def cast(self, instruction: str, element: Any) -> "Vector":
        trace = current.get()
        return Vector(getattr(trace.builder, instruction)(self.value, trace.type_of(element)))


def lift(operand: Operand, element: Any = None) -> Vector:
    if isinstance(operand, Vector):
        return operand
    trace = current.get()
    scalar = (element or trace.real)(operand)
    if trace.width == 1:
        return Vector(scalar)
    return Vector(trace.type_of(scalar.type)([scalar] * trace.width))


def select(condition: Operand, yes: Operand, no: Operand) -> Vector:
    element = next((branch.element for branch in (yes, no) if isinstance(branch, Vector)), None)
    operands = (lift(condition, BIT), lift(yes, element), lift(no, element))
    return Vector(current.get().builder.select(*(operand.value for operand in operands)))


def likely(condition: Vector) -> Vector:
    """The same truth value. A single lane branches on it, so that it need not wait for it.

    A function may call this once, before it stores anything, and on one lane only under `repeated`.
    """
    trace = current.get()
    if trace.width > 1:
        return condition
    if trace.unlikely is not None:
        return lift(False, BIT)
    usual, trace.unlikely = (trace.builder.append_basic_block() for _ in range(2))
    trace.builder.cbranch(condition.value, usual, trace.unlikely)
    trace.builder.position_at_end(usual)
    return lift(True, BIT)


def builtin(name: str, *operands: Operand) -> Vector:
    """One of LLVM's functions on reals, such as `sqrt`."""
    trace = current.get()
    vectors = [lift(operand) for operand in operands]
    kind = vectors[0].value.type
    lanes = "" if trace.width == 1 else f"v{trace.width}"
    function = cgutils.get_or_insert_function(
        trace.builder.module,
        ir.FunctionType(kind, [kind] * len(vectors)),
        f"llvm.{name}.{lanes}{vectors[0].element.intrinsic_name}",
    )
    return Vector(trace.builder.call(function, [vector.value for vector in vectors]))
