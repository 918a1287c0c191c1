"""Compile straight-line Python functions to SIMD code, by running them on symbolic vectors.

Each arithmetic operation on a `Vector` emits one LLVM instruction for all lanes. The result is
always vectorised, which LLVM's own loop vectoriser does not promise, and Numba has no types to
infer for the generated code, which is where it would spend seconds.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

DOUBLE, SINGLE = ir.DoubleType(), ir.FloatType()
WORD, HALF_WORD, BIT = ir.IntType(64), ir.IntType(32), ir.IntType(1)

# Every entry point takes the address of its workspace and one more integer.
SIGNATURE = types.int64(types.int64, types.int64)

Operand: TypeAlias = "Vector | float"


@dataclass
class Trace:
    builder: Any
    width: int
    real: Any  # The type of a number that meets no vector.
    unlikely: Any = None  # The block where a single lane goes on if `likely` proves false.

    def type_of(self, element: Any) -> Any:
        return element if self.width == 1 else ir.VectorType(element, self.width)


current: ContextVar[Trace] = ContextVar("trace")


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
        self.value = value
        self.element = getattr(value.type, "element", value.type)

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


class _VolatileStore(ir.StoreInstr):  # type: ignore[misc]
    """Otherwise LLVM turns a store of `select(c, new, old)` into a masked one, slow on AMD."""

    def descr(self, text: list[str]) -> None:
        super().descr(text)
        text[-1] = text[-1].replace("store", "store volatile", 1)


class Memory:
    """Slots of `stride` elements each, from an address on."""

    def __init__(self, address: Any, element: Any, stride: int) -> None:
        self._start = current.get().builder.inttoptr(address, element.as_pointer())
        self._element = element
        self._stride = stride

    def __getitem__(self, slot: int) -> Vector:
        return Vector(current.get().builder.load(self._pointer(slot), align=4))

    def __setitem__(self, slot: int, value: Operand) -> None:
        builder = current.get().builder
        store = builder.store(lift(value, self._element).value, self._pointer(slot), align=4)
        store.__class__ = _VolatileStore

    def _pointer(self, slot: int) -> Any:
        trace = current.get()
        first = trace.builder.gep(self._start, [WORD(slot * self._stride)])
        return trace.builder.bitcast(first, trace.type_of(self._element).as_pointer())


class _Registers(Memory):
    """A copy of the slots in use, which LLVM can keep in registers from one step to the next."""

    def __init__(self, address: Any, element: Any, stride: int) -> None:
        super().__init__(address, element, stride)
        self._before = current.get().builder.block  # It runs once, before any step.
        self._copies: dict[int, Any] = {}
        self._written: dict[int, None] = {}

    def __getitem__(self, slot: int) -> Vector:
        return Vector(current.get().builder.load(self._copy(slot)))

    def __setitem__(self, slot: int, value: Operand) -> None:
        self._written[slot] = None
        current.get().builder.store(lift(value, self._element).value, self._copy(slot))

    def write_back(self) -> None:
        for slot in self._written:
            super().__setitem__(slot, self[slot])

    def _copy(self, slot: int) -> Any:
        builder = current.get().builder
        if slot not in self._copies:
            self._copies[slot] = cgutils.alloca_once(builder, self._element)
            with builder.goto_block(self._before):
                builder.store(super().__getitem__(slot).value, self._copies[slot])
        return self._copies[slot]


def repeated(function: Callable[[Memory, Memory], Vector], stride: int, most: int) -> Any:
    """As `vectorised` for one lane, but it goes on while `function` is true, up to `most` times."""

    def emit(builder: Any, arguments: Sequence[Any]) -> Any:
        trace, left = current.get(), cgutils.alloca_once_value(builder, WORD(most))
        memories = _Registers(arguments[0], DOUBLE, stride), _Registers(arguments[1], WORD, stride)
        truth = cgutils.alloca_once(builder, BIT)
        step, done = builder.append_basic_block(), builder.append_basic_block()
        builder.branch(step)

        def run_from(block: Any) -> None:
            builder.position_at_end(block)
            builder.store(function(*memories).value, truth)
            builder.store(builder.sub(builder.load(left), WORD(1)), left)
            more = builder.icmp_signed(">", builder.load(left), WORD(0))
            builder.cbranch(builder.and_(builder.load(truth), more), step, done)

        run_from(step)
        if trace.unlikely is not None:
            run_from(trace.unlikely)
        builder.position_at_end(done)
        for memory in memories:
            memory.write_back()
        return builder.zext(builder.load(truth), WORD)

    return _traced(emit, 1, DOUBLE)


def vectorised(
    function: Callable[[Memory, Memory], Vector | None],
    width: int,
    stride: int,
    real: Any = DOUBLE,
    second: Any = WORD,
) -> Any:
    """An intrinsic that runs `function` on the memory at two addresses.

    It returns the truth values that `function` returns, as one bit for each lane.
    """

    def emit(builder: Any, arguments: Sequence[Any]) -> Any:
        _align_stack(builder)
        truth = function(Memory(arguments[0], real, stride), Memory(arguments[1], second, stride))
        if truth is None:
            return WORD(0)
        return builder.zext(builder.bitcast(truth.value, ir.IntType(width)), WORD)

    return _traced(emit, width, real)


def _align_stack(builder: Any) -> None:
    """Start the frame on a cache line, so that spilled vectors never straddle two.

    Otherwise a step is up to 60% slower in some processes and threads than in others.
    """
    slot = cgutils.alloca_once(builder, WORD)
    slot.align = 64
    keep_alive = ir.FunctionType(ir.VoidType(), [slot.type])
    builder.asm(keep_alive, "", "r", [slot], side_effect=True)


def switched(functions: Sequence[Callable[[Memory], None]]) -> Any:
    """An intrinsic that takes an address and an index, and runs that function on plain numbers."""

    def emit(builder: Any, arguments: Sequence[Any]) -> Any:
        memory, done = Memory(arguments[0], DOUBLE, 1), builder.append_basic_block()
        switch = builder.switch(arguments[1], done)
        for index, function in enumerate(functions):
            builder.position_at_end(builder.append_basic_block())
            switch.add_case(WORD(index), builder.block)
            function(memory)
            builder.branch(done)
        builder.position_at_end(done)
        return WORD(0)

    return _traced(emit, 1, DOUBLE)


def _traced(emit: Callable[[Any, Sequence[Any]], Any], width: int, real: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        token = current.set(Trace(builder, width, real))
        try:
            return emit(builder, arguments)
        finally:
            current.reset(token)

    return intrinsic(lambda typing, first, second: (SIGNATURE, generate))


if TYPE_CHECKING:

    def call(address: int, first: int, second: int) -> int: ...

else:

    @intrinsic
    def call(typing: Any, address: Any, first: Any, second: Any) -> Any:
        """Call an entry point from a kernel, which then serves all models and compiles once."""

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            kind = ir.FunctionType(WORD, [WORD, WORD]).as_pointer()
            return builder.call(builder.inttoptr(arguments[0], kind), arguments[1:])

        return types.int64(types.int64, types.int64, types.int64), generate
