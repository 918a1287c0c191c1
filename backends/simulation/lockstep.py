"""Fixed Langevin steps under common noise, for searches that call the simulator again and again.

Every row meets the same normals, so they are drawn once and kept. Single precision doubles the
lanes; its rounding is far below the error of a coarse step.
"""

import math
from functools import cached_property, lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from crnlang.backends.codegen.entries import call
from crnlang.backends.codegen.vector_math import compile_entry
from crnlang.backends.simulation.driving import aligned, driver, entry_of, fail, helper
from crnlang.backends.simulation.legs import Leg, Progress
from crnlang.backends.simulation.slots import END, INVALID, STATE, TIME
from crnlang.backends.simulation.steps import Program
from crnlang.backends.threads import map_threads, slices

WIDTH = 16
MAX_STORED_NORMALS = 2**23
MAX_STEPS = 2000  # Beyond this, a clock in single precision would drift.

Singles = NDArray[np.float32]


class LockstepMover:
    def __init__(self, program: Program, channels: int, step: float) -> None:
        self._program = program
        self._channels = channels
        self._step = step
        self.constants = program.constants

    def fits(self, cells: int, duration: float) -> bool:
        steps = duration / self._step
        return steps <= MAX_STEPS and steps * cells * self._channels <= MAX_STORED_NORMALS

    def advance(self, leg: Leg, workers: int, progress: Progress) -> None:
        longest = float(np.max(leg.spans[..., 1] - leg.spans[..., 0]))
        groups = -(-leg.cells // WIDTH)
        normals = _normals(int(leg.key), math.ceil(longest / self._step), groups, self._channels)
        parts = slices(groups, -(-groups // workers))
        map_threads(partial(self._run, leg, self._entry, normals), parts, workers)
        progress(1.0)

    def _run(self, leg: Leg, entry: int, normals: Singles, groups: slice) -> None:
        work = aligned((self._program.size, WIDTH), np.float32)
        _run_groups(leg, entry, self._step, normals, groups.start, groups.stop, work)

    @cached_property
    def _entry(self) -> int:
        intrinsic = f"vectorised(step, {WIDTH}, {WIDTH}, SINGLE, SINGLE)"
        return compile_entry(self._program.source, intrinsic)


@lru_cache(maxsize=8)
def _normals(key: int, steps: int, groups: int, channels: int) -> Singles:
    """(group, step, channel, lane). Asking for more steps leaves the earlier ones as they were."""
    drawn = np.random.default_rng(key).standard_normal((steps, groups, channels, WIDTH), np.float32)
    normals = aligned((groups, steps, channels, WIDTH), np.float32)
    normals[:] = drawn.swapaxes(0, 1)
    return normals


@driver
def _run_groups(
    leg: Leg, entry: int, step: float, normals: Singles, first: int, last: int, work: Singles
) -> None:
    for group in range(first, last):
        count = min(WIDTH, leg.cells - group * WIDTH)
        for row in range(len(leg.first_failed)):  # Inside, so that the normals stay in the cache.
            if leg.first_failed[row] < group * WIDTH:
                continue
            longest = _load(leg, work, row, group * WIDTH, count)
            for index in range(math.ceil(longest / step)):
                call(entry, work.ctypes.data, normals[group, index].ctypes.data)
            _unload(leg, work, row * leg.cells + group * WIDTH, count)


@helper
def _load(leg: Leg, work: Singles, row: int, cell: int, count: int) -> float:
    """Returns the longest time that any of the cells has to go."""
    first_constant, longest = STATE + len(leg.state), 0.0
    shared = leg.table[entry_of(leg.table, row, cell)]
    for i in range(len(shared)):
        value, lanes = shared[i], work[first_constant + i]
        for lane in range(WIDTH):
            lanes[lane] = value
    for lane in range(count):
        span = leg.spans[entry_of(leg.spans, row, cell + lane)]
        work[TIME, lane], work[END, lane] = span[0], span[1]
        longest = max(longest, span[1] - span[0])
        for i in range(len(shared) if leg.table.shape[1] > 1 else 0):
            work[first_constant + i, lane] = leg.table[entry_of(leg.table, row, cell + lane)][i]
    for i in range(len(leg.state)):
        amounts, lanes = leg.state[i, row * leg.cells + cell :], work[STATE + i]
        for lane in range(count):
            lanes[lane] = amounts[lane]
    return longest


@helper
def _unload(leg: Leg, work: Singles, run: int, count: int) -> None:
    for i in range(len(leg.state)):
        amounts, lanes = leg.state[i, run:], work[STATE + i]
        for lane in range(count):
            if abs(lanes[lane]) < math.inf:
                amounts[lane] = lanes[lane]
            else:
                fail(leg, run + lane, INVALID, work[TIME, lane])
