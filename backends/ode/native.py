"""Kernels that share one C struct, and call each other through the addresses in it.

Numba optimises a callee again inside each of its callers, and keeps no helper on disk apart from
them. Linked by address, each part of the solver compiles once for all models, and only when some
model first needs it.
"""

import ctypes
import hashlib
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol

import numba
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)


class Doubles(Protocol):
    """A `double*`: no length, and no negative indices."""

    def __getitem__(self, index: int) -> float: ...
    def __setitem__(self, index: int, value: float) -> None: ...


class Indices(Protocol):
    """An `int64*`."""

    def __getitem__(self, index: int) -> int: ...
    def __setitem__(self, index: int, value: int) -> None: ...


class Formula(Protocol):
    """A generated function of the amounts, the constants and the time."""

    def __call__(self, x: Doubles, k: Doubles, t: float, out: Doubles) -> None: ...


class Part(Protocol):
    """A kernel that takes the struct."""

    def __call__(self, run: Any) -> None: ...


_DOUBLES = types.CPointer(types.float64)
_BYTE_POINTER = ir.IntType(8).as_pointer()
FORMULA = types.void(_DOUBLES, _DOUBLES, types.float64, _DOUBLES)


class _StructType(types.Type):  # type: ignore[misc]
    """A pointer to a struct. The name holds the layout, so that a change expires cached code."""


@register_model(_StructType)  # type: ignore[untyped-decorator]
class _StructModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: _StructType) -> None:
        super().__init__(manager, numba_type, _BYTE_POINTER)


def define_struct(layout: type) -> tuple[type[ctypes.Structure], Callable[[Part], int]]:
    """The ctypes form of a class's annotations, and a function from a kernel to its address."""
    fields = layout.__annotations__
    digest = hashlib.blake2b(repr(fields).encode(), digest_size=6).hexdigest()
    struct = _StructType(f"{layout.__name__}{digest}")
    kinds = {
        int: types.int64,
        float: types.float64,
        Doubles: _DOUBLES,
        Indices: types.CPointer(types.int64),
        Formula: types.ExternalFunctionPointer(FORMULA, id),
        Part: types.ExternalFunctionPointer(types.void(struct), id),
    }
    _expose({name: kinds[kind] for name, kind in fields.items()}, struct)

    @cache
    def compiled(part: Part) -> Any:
        options = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
        return numba.cfunc(types.void(struct), cache=True, **options)(part)

    members = [(n, ctypes.c_double if k is float else ctypes.c_int64) for n, k in fields.items()]
    memory = type(layout.__name__, (ctypes.Structure,), {"_fields_": members})
    return memory, lambda part: int(compiled(part).address)


def _expose(kinds: dict[str, Any], struct: _StructType) -> None:
    """Let kernels read and write the members, each of which is eight bytes wide."""

    class Members(AttributeTemplate):  # type: ignore[misc]
        key = struct

        def generic_resolve(self, owner: Any, name: str) -> Any:
            return kinds.get(name)

    def member(context: Any, builder: Any, base: Any, name: str) -> Any:
        address = builder.gep(base, [ir.IntType(64)(8 * list(kinds).index(name))])
        return builder.bitcast(address, context.get_value_type(kinds[name]).as_pointer())

    def read(context: Any, builder: Any, owner: Any, base: Any, name: str) -> Any:
        return builder.load(member(context, builder, base, name))

    def write(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
        value = context.cast(builder, args[1], signature.args[1], kinds[name])
        builder.store(value, member(context, builder, args[0], name))

    infer_getattr(Members)
    lower_getattr_generic(struct)(read)
    lower_setattr_generic(struct)(write)


def call(address: int, memory: ctypes.Structure) -> None:
    """Run a kernel. ctypes releases the interpreter lock meanwhile."""
    _ENTRY(address)(ctypes.addressof(memory))


_ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_void_p)

if TYPE_CHECKING:

    def shifted(pointer: Doubles, count: int) -> Doubles: ...

else:

    @intrinsic
    def shifted(typing: Any, pointer: Any, count: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.gep(args[0], [args[1]])

        return pointer(pointer, types.int64), generate
