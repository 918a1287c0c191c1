"""Keeps vector lanes full: runs a generated step, and attends to each cell that halts.

Cells differ in cost, so a lane takes the next cell as soon as its own is done. A cell's random
numbers depend on its number alone, and not on the lane or the thread that runs it.
"""

import math
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from crnlang.arrays import Floats, Ints
from crnlang.backends.codegen.entries import call
from crnlang.backends.codegen.vector_math import compile_entry
from crnlang.backends.simulation.driving import (
    aligned,
    as_uniform,
    driver,
    entry_of,
    fail,
    first_output,
    helper,
    new_queue,
    next_run,
    seed_word,
)
from crnlang.backends.simulation.legs import Leg, Progress, run_in_turns
from crnlang.backends.simulation.slots import (
    BUDGET,
    END,
    EXHAUSTED,
    FAULT_TIME,
    INVALID,
    NEXT,
    SHOWN_AT,
    START,
    STATE,
    STOP,
    TIME,
    WAIT,
    WINDOW,
    WORDS,
)
from crnlang.backends.simulation.steps import Program

WIDTH = 8
GROUPS = 4  # Independent vectors, so that the processor need not wait for one's results.
_FEW_RUNS = 2  # Up to here, a step on plain numbers beats one on mostly empty lanes.
_STEPS_ALONE = 256  # In one call on plain numbers, whose state then stays in registers.
_MOST_LINES_ALONE = 2000  # Such a step is not split, and a longer one would compile slowly.
_LINES_PER_TURN = 500_000_000  # Of generated source: about a tenth of a second.

# Of a lane: its run, the index of its next output, its row of times, and its constants' address.
_RUN, _OUTPUT, _TIMES, _CONSTANTS = range(4)


class _Lanes(NamedTuple):
    """One thread's workspace. It lasts from turn to turn."""

    work: Floats  # (group, slot, lane)
    words: NDArray[np.uint64]  # (group, word, lane)
    runs: Ints  # (group, lane, _RUN and so on)
    live: Ints  # (group,): a bit for each lane that holds a cell; negative before the first turn.
    claimed: Ints  # The next of this thread's runs, and the end of them.


class LaneMover:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._steps: dict[int, int] = {}
        self.constants = program.constants

    def advance(self, leg: Leg, workers: int, progress: Progress) -> None:
        runs = len(leg.budget)
        length = self._program.source.count("\n")
        width = 1 if runs <= _FEW_RUNS and length <= _MOST_LINES_ALONE else WIDTH
        workers = min(workers, -(-runs // width))
        groups = min(GROUPS, -(-runs // (workers * width)))
        peek = self._peek if leg.times.shape[1] > 1 and self._program.shown != STATE else 0
        lines = length * groups * (_STEPS_ALONE if width == 1 else 1)
        sweeps = _LINES_PER_TURN // lines + 1
        queue = new_queue(runs, workers)
        turn = partial(
            _turn, leg, self._step(width), peek, self._program.shown, width, sweeps, queue
        )
        turns = [partial(turn, self._workspace(groups)) for _ in range(workers)]
        run_in_turns(list(turns), lambda: progress(min(queue[0] / runs, 1.0)))

    def _step(self, width: int) -> int:
        if width not in self._steps:
            alone = f"repeated(step, {WIDTH}, {_STEPS_ALONE})"
            intrinsic = alone if width == 1 else f"vectorised(step, {width}, {WIDTH})"
            self._steps[width] = compile_entry(self._program.source, intrinsic)
        return self._steps[width]

    @cached_property
    def _peek(self) -> int:
        return compile_entry(self._program.source, f"vectorised(peek, 1, {WIDTH})")

    def _workspace(self, groups: int) -> _Lanes:
        return _Lanes(
            aligned((groups, self._program.size, WIDTH), np.float64),
            aligned((groups, WORDS, WIDTH), np.uint64),
            aligned((groups, WIDTH, 4), np.int64, -1),
            aligned((groups,), np.int64, -1),
            aligned((2,), np.int64),
        )


@driver
def _turn(
    leg: Leg, step: int, peek: int, shown: int, width: int, sweeps: int, queue: Ints, lanes: _Lanes
) -> bool:
    """Step every lane up to `sweeps` times, and say whether all work is done."""
    live = lanes.live
    for _ in range(sweeps):
        busy = False
        for group in range(len(live)):
            if live[group] == 0:
                continue
            busy = True
            if live[group] < 0:
                halted = live[group] = (1 << width) - 1
            else:
                work, words = lanes.work[group].ctypes.data, lanes.words[group].ctypes.data
                halted = live[group] & ~call(step, work, words)
            while halted:
                lane = trailing_zeros(halted)
                halted &= halted - 1
                if lanes.runs[group, lane, _RUN] >= 0 and _attend(
                    leg, lanes, group, lane, peek, shown
                ):
                    continue
                run, row, cell = next_run(leg, queue, lanes.claimed)
                if run < 0:
                    live[group] &= ~(1 << lane)
                else:
                    _load(leg, lanes, group, lane, run, row, cell)
        if not busy:
            return True
    return False


@helper
def _attend(leg: Leg, lanes: _Lanes, group: int, lane: int, peek: int, shown: int) -> bool:
    """Record the outputs that a halted cell has reached, and say whether it goes on."""
    work, place = lanes.work[group], lanes.runs[group, lane]
    run, reach, end = place[_RUN], work[NEXT, lane], work[END, lane]
    if reach != reach:
        fail(leg, run, INVALID, max(work[TIME, lane], work[FAULT_TIME, lane]))
    elif reach <= end and work[BUDGET, lane] <= 0:
        fail(leg, run, EXHAUSTED, work[TIME, lane])
    else:
        while work[STOP, lane] < min(reach, end):
            if peek:
                call(peek, work.ctypes.data + 8 * lane, lanes.words[group].ctypes.data + 8 * lane)
            for i in range(len(leg.outputs)):
                leg.outputs[i, run, place[_OUTPUT]] = work[shown + i, lane]
            place[_OUTPUT] += 1
            work[STOP, lane] = min(leg.times[place[_TIMES], place[_OUTPUT]], end)
        if reach <= end:
            return True
    for i in range(len(leg.state)):
        leg.state[i, run] = work[STATE + i, lane]
    leg.budget[run] = work[BUDGET, lane]
    return False


@helper
def _load(leg: Leg, lanes: _Lanes, group: int, lane: int, run: int, row: int, cell: int) -> None:
    work, place = lanes.work[group], lanes.runs[group, lane]
    constants, span = (
        leg.table[entry_of(leg.table, row, cell)],
        leg.spans[entry_of(leg.spans, row, cell)],
    )
    if place[_CONSTANTS] != constants.ctypes.data:
        place[_CONSTANTS] = constants.ctypes.data
        for i in range(len(constants)):
            work[STATE + len(leg.state) + i, lane] = constants[i]
    for i in range(len(leg.state)):
        work[STATE + i, lane] = leg.state[i, run]
    for i in range(WORDS):
        lanes.words[group, i, lane] = seed_word(leg, row, cell, i)
    place[_RUN], place[_TIMES] = run, min(cell, len(leg.times) - 1)
    place[_OUTPUT] = first_output(leg.times[place[_TIMES]], span[0])
    work[TIME, lane] = work[START, lane] = span[0]
    work[END, lane] = work[WINDOW, lane] = span[1]
    work[STOP, lane] = min(leg.times[place[_TIMES], place[_OUTPUT]], span[1])
    work[BUDGET, lane] = leg.budget[run]
    work[SHOWN_AT, lane] = 0.0
    work[WAIT, lane] = -math.log(as_uniform(lanes.words[group, WORDS - 1, lane]))
