"""From a generating function to probabilities that are accurate however small they are.

Inversion has an absolute error near 1e-12. An outcome that drowns in it is found again under the
law tilted by r^count, with r at the saddle point, where that outcome is a typical one.
"""

import math

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.backends.cme.transient.mixture.generating import evaluate, rounding_growth
from crnlang.backends.cme.transient.mixture.history import (
    MAX_CELLS,
    Cells,
    Course,
    Network,
    cut_history,
    start_law,
)
from crnlang.backends.cme.transient.mixture.inversion import Inversion
from crnlang.backends.lanes import LANES
from crnlang.jit import kernel

MAX_TILTS = 200
_STEEPEST = 60.0  # The largest size of log r.
_UNDERFLOW = -745.0
_TYPICAL = 1e-4  # No tilt makes an outcome much likelier than this.
_ROUNDING = 3e-16


@kernel
def start_laws(network: Network, edges: Floats, marks: Ints, table: Floats) -> Floats:
    laws = np.empty((len(edges), network.states))
    for row in range(len(edges)):
        laws[row] = start_law(network, Course(edges[row], marks[row], table[row]))
    return laws


@kernel
def log_probabilities(
    network: Network,
    courses: tuple[Floats, Ints, Floats, Floats],
    rows: Ints,
    time: float,
    counted: Floats,
    plan: Inversion,
    parts: int,
    error: float,
) -> Floats:
    """(row, outcome) at one time. `courses` holds edges, marks, rates and the start laws."""
    edges, marks, table, starts = courses
    logs = np.full((len(rows), len(plan.outcomes)), np.nan)
    room = _make_room(64 * parts, network.states, counted.shape[1])
    for index, row in enumerate(rows):
        course = Course(edges[row], marks[row], table[row])
        count = cut_history(network, course, time, counted, parts, error, room)
        if count > MAX_CELLS:
            continue
        if count > len(room.jumps):
            room = _make_room(2 * count, network.states, counted.shape[1])
            cut_history(network, course, time, counted, parts, error, room)
        cells = Cells(room.switches[:count], room.yields[:count], room.jumps[:count])
        _resolve(cells, starts[row], plan, error, logs[index])
    return logs


@kernel
def _make_room(cells: int, states: int, axes: int) -> Cells:
    jumps = np.empty((cells, states), dtype=np.int64)
    return Cells(np.empty((cells, states, states)), np.empty((cells, states, axes)), jumps)


@kernel
def _resolve(cells: Cells, start: Floats, plan: Inversion, error: float, logs: Floats) -> None:
    outcomes, axes = plan.outcomes.shape
    wanted = np.ones(outcomes, dtype=np.bool_)
    for axis in range(axes):
        if not cells.yields[:, :, axis].any():
            wanted &= plan.outcomes[:, axis] == 0
    clarity = np.full(outcomes, 10.0)  # The best ratio of signal to noise so far.
    logs[:] = -np.inf
    tilt, target = np.zeros(axes), -1
    growth = rounding_growth(cells) + math.sqrt(len(cells.jumps) + plan.outcomes.max()) + 4
    for _ in range(MAX_TILTS):
        shares, total, largest = _invert(cells, start, plan, tilt)
        rounding = _ROUNDING * largest * (growth + abs(total))
        for outcome in range(outcomes):
            if not wanted[outcome]:
                continue
            bound = total  # Chernoff's, on the log probability.
            for axis in range(axes):
                bound -= plan.outcomes[outcome, axis] * tilt[axis]
            ratio = shares[outcome] / (2 * plan.misfit + rounding * plan.gains[outcome])
            if ratio > clarity[outcome]:
                clarity[outcome], logs[outcome] = ratio, bound + math.log(shares[outcome])
            clear = ratio * error > 1 or (shares[outcome] > _TYPICAL and ratio > 1e3)
            wanted[outcome] = not (clear or outcome == target or bound < _UNDERFLOW)
        left = np.flatnonzero(wanted)
        if not len(left):
            return
        target = left[len(left) // 2]
        _seek_saddle(cells, start, plan.outcomes[target] + 0.3, tilt)


@kernel
def _invert(
    cells: Cells, start: Floats, plan: Inversion, tilt: Floats
) -> tuple[Floats, float, float]:
    """The tilted law, the logarithm of its normaliser, and the largest value that was summed."""
    blocks = len(plan.points)
    points = np.empty_like(plan.points)
    for axis in range(len(tilt)):
        radius, shift = math.exp(tilt[axis]), math.expm1(tilt[axis])
        for block in range(blocks):
            for lane in range(LANES):
                points[block, axis, 0, lane] = radius * plan.points[block, axis, 0, lane] + shift
                points[block, axis, 1, lane] = radius * plan.points[block, axis, 1, lane]
    values, scales = np.empty((blocks, 2, LANES)), np.empty((blocks, LANES))
    evaluate(cells, start, points, values, scales)
    total = scales[-1, -1] + math.log(values[-1, 0, -1])
    first, others = plan.first_weights, plan.other_weights
    shares, partial = np.zeros(len(plan.outcomes)), np.empty((2, first.shape[2]))
    largest = 0.0
    for other in range(len(others)):
        partial[:] = 0
        for point in range(len(first)):
            block, lane = divmod(other * len(first) + point, LANES)
            scale = math.exp(scales[block, lane] - total)
            real, imaginary = scale * values[block, 0, lane], scale * values[block, 1, lane]
            largest = max(largest, abs(real) + abs(imaginary))
            for count in range(first.shape[2]):
                a, b = first[point, 0, count], first[point, 1, count]
                partial[0, count] += a * real - b * imaginary
                partial[1, count] += a * imaginary + b * real
        for outcome in range(len(shares)):
            count = plan.first_counts[outcome]
            shares[outcome] += others[other, 0, outcome] * partial[0, count]
            shares[outcome] -= others[other, 1, outcome] * partial[1, count]
    return shares, total, largest


@kernel
def _seek_saddle(cells: Cells, start: Floats, target: Floats, tilt: Floats) -> None:
    """Move `tilt` to within about one nat of the least Chernoff bound, which is convex in it."""
    axes = len(tilt)
    directions = np.ones((axes + (axes > 1), axes))  # The counts are often strongly correlated.
    directions[:axes] = np.eye(axes)
    lowest = np.inf
    for _ in range(1 if axes == 1 else 20):
        before = lowest
        for direction in directions:
            lowest = _search_line(cells, start, target, tilt, direction)
        if not before - lowest > 1.5:
            return


@kernel
def _search_line(
    cells: Cells, start: Floats, target: Floats, tilt: Floats, direction: Floats
) -> float:
    """Try a ladder of steps, one in each lane, and widen or narrow it around the best."""
    points = np.zeros((1, len(tilt), 2, LANES))
    values, scales = np.empty((1, 2, LANES)), np.empty((1, LANES))
    tried, bounds = np.empty((LANES, len(tilt))), np.empty(LANES)
    spacing, best = 2 / math.sqrt(target.max() + 4), 0
    for _ in range(24):
        for lane in range(LANES):
            for axis in range(len(tilt)):
                moved = tilt[axis] + (lane - LANES // 2) * spacing * direction[axis]
                tried[lane, axis] = min(max(moved, -_STEEPEST), _STEEPEST)
                points[0, axis, 0, lane] = math.expm1(tried[lane, axis])
        evaluate(cells, start, points, values, scales)
        for lane in range(LANES):
            bound = scales[0, lane] + math.log(values[0, 0, lane])
            for axis in range(len(tilt)):
                bound -= target[axis] * tried[lane, axis]
            bounds[lane] = bound if math.isfinite(bound) else np.inf
        best = int(bounds.argmin())
        if not bounds[best] < bounds[LANES // 2]:
            best = LANES // 2
        for axis in range(len(tilt)):
            tilt[axis] = tried[best, axis]
        if best in (0, LANES - 1):
            spacing *= 3
        elif max(bounds[best - 1], bounds[best + 1]) > bounds[best] + 3:
            spacing /= 3
        else:
            break
    return float(bounds[best])
