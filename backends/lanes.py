"""A vector of doubles for kernels: one particle in each lane, and arithmetic that is always SIMD.

LLVM gives up on vectorising loops whose indices come from tables, as a sparse solver's do. With
this type such a kernel is written as if for one particle. Arrays are C-contiguous, with a last
axis of length `LANES`; `load` and `store` index the flattened other axes.
"""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from crnlang.arrays import Floats

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)

if TYPE_CHECKING:

    class Lanes:
        def __add__(self, other: "Lanes") -> "Lanes": ...
        def __sub__(self, other: "Lanes") -> "Lanes": ...
        def __mul__(self, other: "Lanes") -> "Lanes": ...
        def __truediv__(self, other: "Lanes") -> "Lanes": ...

    def load(array: Floats, row: int) -> Lanes: ...
    def store(array: Floats, row: int, value: Lanes) -> None: ...
    def fill(value: float) -> Lanes: ...
    def larger(a: Lanes, b: Lanes) -> Lanes: ...
    def any_above(a: Lanes, limit: float) -> bool: ...

else:

    class Lanes(types.Type):
        def __init__(self) -> None:
            super().__init__(name=f"Lanes{LANES}")

    _LANES = Lanes()

    @register_model(Lanes)
    class _LanesModel(models.PrimitiveModel):
        def __init__(self, manager: Any, numba_type: Lanes) -> None:
            super().__init__(manager, numba_type, _VECTOR)

    def _address(context: Any, builder: Any, array_type: Any, array: Any, row: Any) -> Any:
        start = context.make_array(array_type)(context, builder, array).data
        return builder.bitcast(
            builder.gep(start, [builder.mul(row, row.type(LANES))]), _VECTOR.as_pointer()
        )

    def _broadcast(builder: Any, value: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), value, _INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))

    @intrinsic
    def load(typing: Any, array: Any, row: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_address(context, builder, array, *args), align=8)

        return _LANES(array, types.int64), generate

    @intrinsic
    def store(typing: Any, array: Any, row: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            builder.store(args[2], _address(context, builder, array, *args[:2]), align=8)

        return types.none(array, types.int64, _LANES), generate

    @intrinsic
    def fill(typing: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _broadcast(builder, args[0])

        return _LANES(types.float64), generate

    @intrinsic
    def larger(typing: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.select(builder.fcmp_ordered("<", *args), args[1], args[0])

        return _LANES(_LANES, _LANES), generate

    @intrinsic
    def any_above(typing: Any, a: Any, limit: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            above = builder.fcmp_ordered(">", args[0], _broadcast(builder, args[1]))
            bits = builder.bitcast(above, ir.IntType(LANES))
            return builder.icmp_unsigned("!=", bits, bits.type(0))

        return types.boolean(_LANES, types.float64), generate

    def _define(operation: Callable[..., Any], instruction: str) -> None:
        @type_callable(operation)
        def infer(context: Any) -> Any:
            return lambda a, b: _LANES if a == _LANES and b == _LANES else None

        @lower_builtin(operation, Lanes, Lanes)
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=("contract",))

    for _name in ("add", "sub", "mul", "truediv"):
        for _prefix in ("", "i"):
            _define(getattr(operator, _prefix + _name), "f" + _name.removeprefix("true"))
