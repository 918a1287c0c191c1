"""What the compiled drivers share: a queue of runs, seeds, and the record of failures."""

import math
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from numba import types
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

from crnlang.arrays import Floats, Ints
from crnlang.backends.codegen.xoroshiro import split_mix
from crnlang.backends.simulation.legs import Leg
from crnlang.backends.simulation.slots import WORDS
from crnlang.jit import Function, kernel

Number = TypeVar("Number", bound=np.generic)

_CLAIMS_PER_WORKER = 64
_LARGEST_CLAIM = 512
_CACHE_LINE = 64


def driver(function: Function) -> Function:
    """It allocates nothing, and so does without reference counts, which would be atomic."""
    return kernel(function, _nrt=False)


def helper(function: Function) -> Function:
    return cast(
        Function, register_jitable(forceinline=True, error_model="numpy", _nrt=False)(function)
    )


def aligned(shape: tuple[int, ...], kind: type[Number], value: float = 0) -> NDArray[Number]:
    """An array that starts on a cache line, and shares none with another thread's."""
    size = math.prod(shape) * np.dtype(kind).itemsize
    memory = np.empty(size + 3 * _CACHE_LINE, dtype=np.uint8)
    first = _CACHE_LINE - memory.ctypes.data % _CACHE_LINE
    array = memory[first : first + size].view(kind).reshape(shape)
    array.fill(value)
    return array


def new_queue(runs: int, workers: int) -> Ints:
    """The first unclaimed run, and how many to claim at once."""
    size = min(max(runs // (workers * _CLAIMS_PER_WORKER), 1), _LARGEST_CLAIM)
    return np.array([0, size], dtype=np.int64)


@helper
def next_run(leg: Leg, queue: Ints, claimed: Ints) -> tuple[int, int, int]:
    """A run, its row and its cell; negative when none is left. `claimed` is this thread's range."""
    while True:
        if claimed[0] == claimed[1]:
            claimed[0] = _claim(queue)
            claimed[1] = claimed[0] + queue[1]
        run = claimed[0]
        if run >= len(leg.budget):
            return -1, -1, -1
        claimed[0] += 1
        row = run // leg.cells
        if run - row * leg.cells < leg.first_failed[row]:
            return run, row, run - row * leg.cells


@helper
def entry_of(table: Floats, row: int, cell: int) -> tuple[int, int]:
    return row if len(table) > 1 else 0, cell if table.shape[1] > 1 else 0


@helper
def first_output(times: Floats, start: float) -> int:
    index = 0
    while times[index] < start:
        index += 1
    return index


@helper
def seed_word(leg: Leg, row: int, cell: int, word: int) -> np.uint64:
    return split_mix(leg.key, WORDS * (row * leg.key_stride + cell) + word)


@helper
def as_uniform(word: np.uint64) -> float:
    """Strictly between 0 and 1."""
    return (float(np.int64(word >> np.uint64(12))) + 0.5) * 2.0**-52


@helper
def fail(leg: Leg, run: int, status: int, time: float) -> None:
    leg.status[run], leg.fault_times[run] = status, time
    # If two threads race here, some cells are run that could have been skipped, and no more.
    row = run // leg.cells
    leg.first_failed[row] = min(leg.first_failed[row], run - row * leg.cells)


if TYPE_CHECKING:

    def _claim(queue: Ints) -> int: ...

else:

    @intrinsic
    def _claim(typing: Any, queue: Any) -> Any:
        """The first of the runs that now belong to the calling thread."""

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            head = context.make_array(queue)(context, builder, arguments[0]).data
            size = builder.load(builder.gep(head, [context.get_constant(types.int64, 1)]))
            return builder.atomic_rmw("add", head, size, "monotonic")

        return types.int64(queue), generate
