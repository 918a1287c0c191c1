"""A leg: the stretch between two stops of the clock, which a kernel covers for a whole batch."""

import threading
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from crnlang.arrays import Floats, Ints
from crnlang.backends.threads import map_threads
from crnlang.model.expressions import Expr


class Leg(NamedTuple):
    """Runs are numbered row by row. An axis marked `|1` has length 1 if nothing varies on it."""

    state: Floats  # (amount or trigger, run); updated in place, as is `budget`.
    budget: Floats  # (run,)
    spans: Floats  # (row|1, cell|1, [start, end])
    table: Floats  # (row|1, cell|1, constant)
    times: Floats  # (cell|1, time): those before the end are recorded; the last never is.
    outputs: Floats  # (species, run, time)
    status: NDArray[np.int8]  # (run,); set where a cell fails, as is `fault_times`.
    fault_times: Floats  # (run,)
    first_failed: Ints  # (row,). Later cells of a row that has failed need not be run.
    cells: int
    key: np.uint64
    key_stride: int  # Between rows: the number of cells, or 0 where rows share their noise.


Progress = Callable[[float], None]  # Takes the share that is done.


def stay_silent(done: float) -> None:
    """The default for progress."""


class Mover(Protocol):
    @property
    def constants(self) -> tuple[Expr, ...]:
        """What `Leg.table` must hold."""

    def advance(self, leg: Leg, workers: int, progress: Progress) -> None: ...


def run_in_turns(turns: list[Callable[[], bool]], between: Callable[[], None]) -> None:
    """Call each until it returns True. Turns are short, so that Ctrl-C is heard between them.

    No thread waits for another's turn: cores often differ in speed.
    """
    caller, stopped = threading.current_thread(), threading.Event()

    def repeat(turn: Callable[[], bool]) -> None:
        try:
            while not stopped.is_set() and not turn():
                if threading.current_thread() is caller:
                    between()
        except BaseException:
            stopped.set()
            raise

    try:
        map_threads(repeat, turns, len(turns))
    finally:
        stopped.set()
    between()
