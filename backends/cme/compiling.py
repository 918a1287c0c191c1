"""Numba settings for code that allocates nothing, and for functions that only kernels call.

Numba then counts no references in them, which would otherwise be most of
the code to compile, and much of the time to run, of a function that is handed a tuple of arrays.
"""

from typing import Any, cast

from numba.extending import register_jitable

from crnlang.jit import OPTIONS, Function, kernel

_SETTINGS: dict[str, Any] = OPTIONS | {"_nrt": False}


def lean_kernel(function: Function) -> Function:
    return kernel(function, no_cfunc_wrapper=True, **_SETTINGS)


def routine(function: Function) -> Function:
    return cast(Function, register_jitable(no_cfunc_wrapper=True, **_SETTINGS)(function))


def inlined(function: Function) -> Function:
    jitable = register_jitable(no_cfunc_wrapper=True, forceinline=True, **_SETTINGS)
    return cast(Function, jitable(function))
