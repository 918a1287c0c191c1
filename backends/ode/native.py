"""Kernels that share C structs, and call each other through the addresses in them.

Numba optimises a callee again inside each of its callers, and keeps no helper on disk apart from
them. Linked by address, each part of the solver compiles once for all models, and only when some
model first needs it.
"""

import ctypes
import hashlib
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np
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
from numpy.typing import NDArray

from crnlang.backends.ode.pointers import NUMBA_TYPES
from crnlang.jit import callback

Struct = TypeVar("Struct")


class Part(Protocol):
    """A kernel that takes a struct."""

    def __call__(self, run: Any, /) -> None: ...


class _StructType(types.Type):  # type: ignore[misc]
    """A pointer to a struct. The name holds the layout, so that a change expires cached code."""

    def __init__(self, name: str, size: int) -> None:
        super().__init__(name)
        self.size = size


@register_model(_StructType)
class _StructModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: _StructType) -> None:
        super().__init__(manager, numba_type, ir.IntType(8).as_pointer())


def define_struct(layout: type) -> tuple[np.dtype[np.void], Callable[[Part], int]]:
    """A class's annotations as a NumPy record, and a function from a kernel to its address."""
    fields = layout.__annotations__
    record = np.dtype([(name, "f8" if kind is float else "i8") for name, kind in fields.items()])
    digest = hashlib.blake2b(repr(fields).encode(), digest_size=6).hexdigest()
    struct = _StructType(f"{layout.__name__}{digest}", record.itemsize)
    kinds = NUMBA_TYPES | {Part: types.ExternalFunctionPointer(types.void(struct), id)}
    _expose({name: kinds[kind] for name, kind in fields.items()}, struct)

    @cache
    def compiled(part: Part) -> Any:
        return callback(part, types.void(struct), _nrt=False)

    return record, lambda part: int(compiled(part).address)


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


_ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def call(address: int, structs: NDArray[np.void]) -> None:
    """Run a kernel on the first struct. ctypes releases the interpreter lock meanwhile."""
    _ENTRY(address)(structs.ctypes.data)


if TYPE_CHECKING:

    def sibling(first: Struct, index: int) -> Struct: ...

else:

    @intrinsic
    def sibling(typing: Any, first: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.gep(args[0], [builder.mul(args[1], args[1].type(first.size))])

        return first(first, types.int64), generate
