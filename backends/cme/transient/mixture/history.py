"""Walk back from an observation, and cut the past into cells with constant rates.

A birth counts with the chance that its molecule is seen, and a cell takes the mean of that chance.
The result is the exact law of a nearby model, so its error is relative even far out in the tails.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.backends.cme.compiling import inlined, lean_kernel, routine
from crnlang.backends.cme.transient.mixture.courses import (
    BEFORE_START,
    Courses,
    Network,
    read_rates,
)
from crnlang.backends.cme.transient.mixture.survival import (
    EXPOSURE,
    LATER,
    MADE,
    MADE_BEFORE,
    PEAK,
    SEEN,
    SEEN_BEFORE,
    Walk,
    new_walk,
    next_length,
    survive,
)
from crnlang.backends.cme.transient.timeline import NO_EVENT, SMOOTH_STEPS

MAX_CYCLES = 1000  # Of a cell's ancestors, whose molecules it may still hold.
MAX_CELLS = 2**20
_FIRST_ROOM = 2**12
_FOREVER = 1e25


class Cells(NamedTuple):
    """Each history runs from its observation backwards."""

    switches: Floats  # (cell, state, state): rates times the cell's length.
    yields: Floats  # (cell, state, axis): the mean number of molecules that will be seen.
    jumps: Ints  # (cell, state): what an event makes of the state as the cell opens.


class Mesh(NamedTuple):
    time: float  # Of the observation.
    parts: int  # Into which each cell of the coarsest mesh is split.
    error: float
    ancestry_error: float  # Allowed for lumping the earliest cell cycles together.


def histories(
    network: Network, courses: Courses, rows: Ints, counted: Floats, mesh: Mesh
) -> Iterator[tuple[Ints, Cells, Ints]]:
    """Some of the rows at a time, their cells, and where the cells of each start and end.

    Rows are left out where molecules pile up without end, or the cells would be too many.
    """
    states, axes = network.states, counted.shape[1]
    walk, room = new_walk(states, network.converts, *counted.shape), _FIRST_ROOM
    while len(rows):
        jumps = np.empty((room, states), dtype=np.int64)
        cells = Cells(np.empty((room, states, states)), np.empty((room, states, axes)), jumps)
        spans = np.empty((len(rows), 2), dtype=np.int64)
        done = _cut_histories(network, courses, rows, counted, mesh, walk, cells, spans)
        valid = spans[:done, 1] >= 0
        found = (cells, spans[:done][valid])
        yield rows[:done][valid], *(_merged(*found) if states == 1 else found)
        if not done and room == MAX_CELLS:
            done = 1
        elif not done:
            room *= 4
        rows = rows[done:]


def _merged(cells: Cells, spans: Ints) -> tuple[Cells, Ints]:
    """With one state nothing switches, and each history is a single cell."""
    padded = np.concatenate([cells.yields[: spans.max(initial=0)], np.zeros_like(cells.yields[:1])])
    yields = np.add.reduceat(padded, spans.ravel())[::2] if len(spans) else padded[:0]
    yields[spans[:, 0] == spans[:, 1]] = 0
    jumps = np.zeros((len(spans), 1), dtype=np.int64)
    merged = Cells(np.zeros((len(spans), 1, 1)), yields.copy(), jumps)
    return merged, np.arange(len(spans))[:, None] + np.array([0, 1])


@lean_kernel
def _cut_histories(
    network: Network,
    courses: Courses,
    rows: Ints,
    counted: Floats,
    mesh: Mesh,
    walk: Walk,
    cells: Cells,
    spans: Ints,
) -> int:
    """Returns how many rows fitted. A span ends at -1 where the history never does."""
    count, last = 0, courses.marks.shape[1] - 1
    earliest = BEFORE_START if network.steady and not network.cyclic else 0
    for index in range(len(rows)):
        row, time, spans[index, 0] = rows[index], mesh.time, count
        _begin(walk, counted)
        for cycle in range(MAX_CYCLES + 1):
            first = count
            for piece in range(last, earliest - 1, -1):
                if count >= 0 and (piece == BEFORE_START or courses.edges[row, piece] <= time):
                    closes = min(time, courses.edges[row, piece + 1])
                    count = _cut_piece(
                        network, courses, row, piece, closes, mesh, walk, cells, count
                    )
            if count >= len(cells.jumps):
                return index
            if not network.cyclic or count < 0:
                break
            if cycle and _absorb_earlier_cycles(
                walk, mesh.ancestry_error, cells.yields[first:count]
            ):
                break
            _divide(walk, network.kept)
            time, count = np.inf, count if cycle < MAX_CYCLES else -1
        spans[index, 1] = count
        count = max(count, spans[index, 0])
    return len(rows)


@routine
def _begin(walk: Walk, counted: Floats) -> None:
    for axis in range(counted.shape[1]):
        walk.totals[PEAK, axis], walk.totals[MADE, axis] = 0, 0
        for molecule in range(len(counted)):
            walk.chances[SEEN, molecule, axis] = counted[molecule, axis]


@routine
def _divide(walk: Walk, kept: Floats) -> None:
    for axis in range(walk.totals.shape[1]):
        walk.totals[MADE_BEFORE, axis], walk.totals[SEEN_BEFORE, axis] = walk.totals[MADE, axis], 0
        for molecule in range(len(kept)):
            walk.totals[SEEN_BEFORE, axis] += walk.chances[SEEN, molecule, axis]
            walk.chances[SEEN, molecule, axis] *= kept[molecule]


@routine
def _absorb_earlier_cycles(walk: Walk, error: float, yields: Floats) -> bool:
    """If all earlier cycles leave few molecules, add those to the `yields` of the last one cut."""
    totals, earlier = walk.totals, walk.work[0, 0]
    for axis in range(totals.shape[1]):
        seen = 1e-300
        for molecule in range(len(walk.supply)):
            seen += walk.chances[SEEN, molecule, axis]
        made = totals[MADE, axis] - totals[MADE_BEFORE, axis]
        earlier[axis] = 1 / max(totals[SEEN_BEFORE, axis] / seen - 1, 1e-30) if made else 0.0
        if made * earlier[axis] > error * min(totals[MADE, axis], 1.0):
            return False
    for cell in range(len(yields)):
        for state in range(walk.states):
            for axis in range(totals.shape[1]):
                yields[cell, state, axis] *= 1 + earlier[axis]
    return True


@routine
def _cut_piece(
    network: Network,
    courses: Courses,
    row: int,
    piece: int,
    closes: float,
    mesh: Mesh,
    walk: Walk,
    cells: Cells,
    count: int,
) -> int:
    """Returns the new count of cells, which stops near the room for them, or -1."""
    endless, room = piece == BEFORE_START, len(cells.jumps)
    opens = -_FOREVER if endless else courses.edges[row, piece]
    smooth = courses.table.shape[2] > 1 and not endless
    longest = (courses.edges[row, piece + 1] - opens) / SMOOTH_STEPS if smooth else np.inf
    while closes > opens and count < room:
        reach = min(closes - opens, longest)
        read_rates(network.entries, courses, row, piece, closes - reach / 2, walk.rates)
        survive(walk, reach)
        length, unevenness = next_length(walk, reach, mesh.error)
        if not length > 0:
            return -1
        steps = 1.0 + (length < reach)
        if not endless:
            steps = np.ceil((closes - opens) / length * (1 - 1e-9))
            length = (closes - opens) / steps
        parts = mesh.parts if smooth or unevenness > mesh.error else 1
        for part in range(min(parts, room - count)):
            if smooth:
                middle = closes - (part + 0.5) * length / parts
                read_rates(network.entries, courses, row, piece, middle, walk.rates)
            survive(walk, length / parts)
            # Through the rest of an endless past, the promoter just keeps its steady law.
            _add_cell(walk, 0.0 if endless and steps == 1 else length / parts, True, cells, count)
            count += 1
        closes = opens if steps == 1 else closes - length
    if not endless and courses.marks[row, piece] != NO_EVENT and count < room:
        _add_cell(walk, 0.0, False, cells, count)
        for state in range(walk.states):
            cells.jumps[count, state] = network.jumps[courses.marks[row, piece], state]
        count += 1
    return count


@inlined
def _add_cell(walk: Walk, length: float, births: bool, cells: Cells, cell: int) -> None:
    """Take the step that `survive` prepared or, without `births`, none."""
    states, chances = walk.states, walk.chances
    _, molecules, axes = chances.shape
    for molecule in range(molecules if births else 0):
        for axis in range(axes):
            chances[SEEN, molecule, axis] = chances[LATER, molecule, axis]
            walk.totals[MADE, axis] += walk.supply[molecule] * chances[EXPOSURE, molecule, axis]
    for state in range(states):
        cells.jumps[cell, state] = state
        for other in range(states):
            cells.switches[cell, state, other] = walk.rates[state, other] * length
        for axis in range(axes):
            total = 0.0
            for molecule in range(molecules if births else 0):
                total += walk.rates[state, states + molecule] * chances[EXPOSURE, molecule, axis]
            cells.yields[cell, state, axis] = total
