"""Entry points: traced functions that work on memory, and that kernels call by address."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from crnlang.backends.codegen.vectors import (
    BIT,
    DOUBLE,
    WORD,
    Operand,
    Trace,
    Vector,
    current,
    lift,
    tracing,
)

# Every entry point takes the address of its workspace and one more integer.
SIGNATURE = types.int64(types.int64, types.int64)

# In instructions: a function is kept whole up to the first, and then goes on in parts.
_WHOLE_LENGTH, _PART_LENGTH = 10_000, 200
_SLOT = ir.ArrayType(WORD, 8)  # Holds the widest vector.


class _VolatileStore(ir.StoreInstr):  # type: ignore[misc]
    """Otherwise LLVM turns a store of `select(c, new, old)` into a masked one, slow on AMD."""

    def descr(self, text: list[str]) -> None:
        super().descr(text)
        text[-1] = text[-1].replace("store", "store volatile", 1)


class Memory:
    """Slots of `stride` elements each, from an address on."""

    def __init__(self, address: Any, element: Any, stride: int) -> None:
        self._address = address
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
        start = trace.builder.inttoptr(trace.local(self._address), self._element.as_pointer())
        first = trace.builder.gep(start, [WORD(slot * self._stride)])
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

    return _entry(emit)


class _Parts(Trace):
    """A trace in short functions, for LLVM's time grows as the square of a function's length.

    Each takes the entry point's arguments, and the memory through which values pass between them.
    """

    def __init__(self, module: Any, width: int, real: Any) -> None:
        super().__init__(None, width, real)
        self._module = module
        self._builders: dict[str, Any] = {}  # By their functions' names.
        self._slots: dict[int, int] = {}  # By the values' identities, as is the next.
        self._loaded: dict[int, Any] = {}
        self._begin()

    def note(self, value: Any) -> None:
        length = len(self.builder.block.instructions)
        most = _PART_LENGTH if len(self._builders) > 1 else _WHOLE_LENGTH
        if isinstance(value, ir.Instruction) and length > most:
            self._begin()

    def local(self, value: Any) -> Any:
        here = self.builder.function
        if isinstance(value, ir.Argument):
            return here.args[value.parent.args.index(value)]
        if not isinstance(value, ir.Instruction) or value.function is here:
            return value
        if id(value) not in self._slots:
            self._slots[id(value)] = len(self._slots)
            origin = self._builders[value.function.name]
            origin.store(value, self._slot(origin, value))
        if id(value) not in self._loaded:
            self._loaded[id(value)] = self.builder.load(self._slot(self.builder, value))
        return self._loaded[id(value)]

    def call(self, caller: Any, arguments: Sequence[Any], result: Any) -> Any:
        """End the parts, the last with `result`, and have `caller` run them in turn."""
        shared = cgutils.alloca_once(caller, _SLOT, len(self._slots) + 1)
        shared.align = 64
        for builder in self._builders.values():
            builder.ret(result if builder is self.builder else WORD(0))
            returned = caller.call(builder.function, [*arguments, shared])
        return returned

    def _begin(self) -> None:
        kind = ir.FunctionType(WORD, [WORD, WORD, _SLOT.as_pointer()])
        function = ir.Function(self._module, kind, self._module.get_unique_name("part"))
        function.linkage = "internal"
        function.attributes.add("noinline" if self._builders else "alwaysinline")
        self.builder = self._builders[function.name] = ir.IRBuilder(function.append_basic_block())
        self._loaded = {}
        _align_stack(self.builder)

    def _slot(self, builder: Any, value: Any) -> Any:
        slot = builder.gep(builder.function.args[2], [WORD(self._slots[id(value)])])
        return builder.bitcast(slot, value.type.as_pointer())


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
        parts = _Parts(builder.module, width, real)
        with tracing(parts):
            first_address, second_address, _ = parts.builder.function.args
            memories = Memory(first_address, real, stride), Memory(second_address, second, stride)
            truth = function(*memories)
            bits = (
                BIT(0) if truth is None else parts.builder.bitcast(truth.value, ir.IntType(width))
            )
            return parts.call(builder, arguments, parts.builder.zext(bits, WORD))

    return _entry(emit)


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

    return _entry(emit)


def _entry(emit: Callable[[Any, Sequence[Any]], Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        with tracing(Trace(builder, 1)):
            return emit(builder, arguments)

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
