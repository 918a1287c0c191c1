"""Bare pointers for the solver's kernels: no lengths, no negative indices, no reference counts.

The solver's vectors interleave one run in each lane. A `Column` sees one lane of such a vector,
and `Rows` sees all lanes at once.
"""

import operator
from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from crnlang.backends.codegen import vectors
from crnlang.backends.codegen.entries import Memory
from crnlang.backends.lanes import LANES, Lanes

VECTOR_BYTES = 8 * LANES  # Every vector is aligned to this.


class Doubles(Protocol):
    def __getitem__(self, index: int) -> float: ...
    def __setitem__(self, index: int, value: float) -> None: ...


class Column(Doubles, Protocol):
    """Its elements are `LANES` apart."""


class Indices(Protocol):
    def __getitem__(self, index: int) -> int: ...
    def __setitem__(self, index: int, value: int) -> None: ...


class Rows(Protocol):
    """Elements take `+ - * /` with each other and with numbers, and `abs`, `min` and `max`."""

    def __getitem__(self, index: int) -> Any: ...
    def __setitem__(self, index: int, value: Any) -> None: ...


class Formula(Protocol):
    """A generated function of one run's amounts, constants and time."""

    def __call__(self, x: Column, k: Column, t: float, out: Column) -> None: ...


class WideFormula(Protocol):
    """The same for all lanes."""

    def __call__(self, x: Rows, k: Rows, t: Rows, out: Rows) -> None: ...


Pointer = TypeVar("Pointer", Doubles, Column, Rows)


class _ColumnType(types.Type):  # type: ignore[misc]
    pass


@register_model(_ColumnType)
class _ColumnModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: _ColumnType) -> None:
        super().__init__(manager, numba_type, ir.DoubleType().as_pointer())


_LANES: Any = Lanes()
_COLUMN, _ROWS = _ColumnType(f"Column{LANES}"), types.CPointer(_LANES)
FORMULA = types.void(_COLUMN, _COLUMN, types.float64, _COLUMN)
WIDE_FORMULA = types.void(_ROWS, _ROWS, _ROWS, _ROWS)
NUMBA_TYPES: dict[type, Any] = {
    int: types.int64,
    float: types.float64,
    Doubles: types.CPointer(types.float64),
    Indices: types.CPointer(types.int64),
    Column: _COLUMN,
    Rows: _ROWS,
    Formula: types.ExternalFunctionPointer(FORMULA, id),
    WideFormula: types.ExternalFunctionPointer(WIDE_FORMULA, id),
}


def traced(functions: Sequence[Any], wide: bool) -> Any:
    """An intrinsic that runs generated functions in turn, as a `WideFormula` or a `Formula`.

    They stay apart, for LLVM's time grows faster than the length of a function.
    """

    def define(function: Any, module: Any, kind: Any) -> Any:
        body = ir.Function(module, kind, module.get_unique_name("part"))
        body.linkage = "internal"
        body.attributes.add("noinline")
        builder = ir.IRBuilder(body.append_basic_block())

        def memory(pointer: Any) -> Memory:
            return Memory(builder.ptrtoint(pointer, vectors.WORD), vectors.DOUBLE, LANES)

        with vectors.tracing(vectors.Trace(builder, LANES if wide else 1)):
            x, k, t, out = body.args
            function(memory(x), memory(k), memory(t)[0] if wide else vectors.Vector(t), memory(out))
        builder.ret_void()
        return body

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in args])
        for function in functions:
            builder.call(define(function, builder.module, kind), args)

    return intrinsic(lambda typing, x, k, t, out: (WIDE_FORMULA if wide else FORMULA, generate))


def _element(builder: Any, column: Any, index: Any) -> Any:
    return builder.gep(column, [builder.mul(index, index.type(LANES))])


def _first_lane(builder: Any, column: Any) -> Any:
    address = builder.and_(builder.ptrtoint(column, vectors.WORD), vectors.WORD(-VECTOR_BYTES))
    return builder.inttoptr(address, _VECTOR.as_pointer())


def _define(operation: Any, kinds: tuple[Any, ...], result: Any, emit: Any) -> None:
    """Give `operation` a meaning for these types. `emit` gets the builder and the values."""

    def typer(*given: Any) -> Any:
        pairs = zip(given, kinds, strict=True)
        fits = all(
            a == b or (b in types.number_domain and isinstance(a, types.Number)) for a, b in pairs
        )
        return result(*kinds) if fits else None

    typers = (
        lambda: typer(),
        lambda a: typer(a),
        lambda a, b: typer(a, b),
        lambda a, b, c: typer(a, b, c),
    )
    type_callable(operation)(lambda context: typers[len(kinds)])
    lower_builtin(operation, *kinds)(lambda context, builder, _, args: emit(builder, *args))


def _widened(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _mixed(instruction: str) -> Any:
    return lambda b, *pair: getattr(b, instruction)(
        *(_widened(b, v) for v in pair), flags=("contract",)
    )


def _extreme(test: str) -> Any:
    """Keeps its first argument unless the second is beyond it, as Python's own do."""
    return lambda b, first, second: b.select(b.fcmp_ordered(test, second, first), second, first)


def _size(builder: Any, value: Any) -> Any:
    return _extreme(">")(builder, value, builder.fneg(value))


def _finite(builder: Any, value: Any) -> Any:
    finite = builder.fcmp_ordered("<", _size(builder, value), _VECTOR([float("inf")] * LANES))
    return builder.select(finite, value, _VECTOR(None))


def finite_or_zero(value: Any) -> Any:
    """For the elements of `Rows`, in kernels."""


def zeros() -> Any:
    """In kernels: an element of `Rows`."""


def all_lanes(column: Column) -> Rows:
    """In kernels: the whole vector that `column` is one lane of."""
    return column


def shifted(pointer: Pointer, count: int) -> Pointer:
    """In kernels: the pointer that starts `count` elements further on."""
    return pointer


_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_REAL, _INDEX = types.float64, types.int64
_define(operator.getitem, (_COLUMN, _INDEX), _REAL, lambda b, c, i: b.load(_element(b, c, i)))
_define(
    operator.setitem,
    (_COLUMN, _INDEX, _REAL),
    types.none,
    lambda b, c, i, v: b.store(v, _element(b, c, i)) and None,
)
_define(all_lanes, (_COLUMN,), _ROWS, _first_lane)
_define(shifted, (_COLUMN, _INDEX), _COLUMN, _element)
for _kind in (_ROWS, NUMBA_TYPES[Doubles]):
    _define(shifted, (_kind, _INDEX), _kind, lambda b, pointer, count: b.gep(pointer, [count]))
for _name in ("add", "sub", "mul", "truediv"):
    for _pair in ((_LANES, _REAL), (_REAL, _LANES)):
        _define(getattr(operator, _name), _pair, _LANES, _mixed("f" + _name.removeprefix("true")))
_define(zeros, (), _LANES, lambda builder: _VECTOR(None))
_define(abs, (_LANES,), _LANES, _size)
_define(min, (_LANES, _LANES), _LANES, _extreme("<"))
_define(max, (_LANES, _LANES), _LANES, _extreme(">"))
_define(finite_or_zero, (_LANES,), _LANES, _finite)
