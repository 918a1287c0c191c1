"""The Numba settings that every kernel shares, with the kernel's types kept.

Kernels are cached on disk. The cache notices changes to a kernel's own file only, not to helpers in
other files. Division by zero gives inf or NaN, as in NumPy.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., object])

OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}


def kernel(function: Function, **options: object) -> Function:
    """Compile on first call."""
    dispatcher = numba.njit(nogil=True, **(OPTIONS | options))(function)
    dispatcher._cache = _QuickCache(function)
    return cast(Function, dispatcher)


def callback(function: Callable[..., object], signature: Any, **options: object) -> Any:
    """Compile now, as a C function. Its `address` is good for as long as the result is kept."""
    compiled = CFunc(function, (signature.args, signature.return_type), {}, OPTIONS | options)
    compiled._cache = _QuickCache(function)
    compiled.compile()
    return compiled


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Numba's own cache first imports all that compiling needs: a third of a short command.

    Machine code needs only the runtime, provided that it hashes nothing: no `dict` and no `set`.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)
