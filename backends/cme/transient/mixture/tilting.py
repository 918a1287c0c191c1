"""From a generating function to probabilities that are accurate however small they are.

Inversion has an absolute error near 1e-12. An outcome that drowns in it is found again under the
law tilted by r^count, with r at the saddle point, where that outcome is a typical one.
"""

import math
from typing import NamedTuple

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.backends.cme.compiling import lean_kernel, routine
from crnlang.backends.cme.transient.mixture.generating import Workspace, evaluate, new_workspace
from crnlang.backends.cme.transient.mixture.history import Cells
from crnlang.backends.cme.transient.mixture.inversion import Inversion
from crnlang.backends.lanes import LANES

MAX_TILTS = 200
_STEEPEST = 60.0  # The largest size of log r.
_UNDERFLOW = -745.0
_TYPICAL = 1e-4  # No tilt makes an outcome much likelier than this.
_ROUNDING = 3e-16
_LEAST_CLARITY = 10.0  # A signal that is not this many times the noise counts as none.
_SETTLED = np.inf


class _Scratch(NamedTuple):
    tilt: Floats  # (axis,): log r.
    points: Floats
    partial: Floats  # (2, count on the first axis)
    shares: Floats  # (outcome,): the tilted law.
    clarity: Floats  # (outcome,): the best ratio of signal to noise so far, or _SETTLED.
    ladder: Floats  # (lane, axis + 1): tilts to try, and the bound that each gives.


def log_probabilities(
    cells: Cells, spans: Ints, starts: Floats, links: Ints | None, plan: Inversion, error: float
) -> Floats:
    """(history, outcome), for the histories that `spans` picks out of `cells`.

    With an infinite `error`, what drowns is left at zero.
    """
    outcomes, axes = plan.outcomes.shape
    scratch = _Scratch(
        np.empty(axes),
        np.empty_like(plan.points),
        np.empty((2, plan.first_weights.shape[2])),
        np.empty(outcomes),
        np.empty(outcomes),
        np.empty((LANES, axes + 1)),
    )
    logs = np.full((len(spans), outcomes), -np.inf)
    space = new_workspace(len(plan.points), starts.shape[1])
    _resolve(cells, spans, starts, links, plan, error, space, scratch, logs)
    return logs


@lean_kernel
def _resolve(
    all_cells: Cells,
    spans: Ints,
    starts: Floats,
    links: Ints | None,
    plan: Inversion,
    error: float,
    space: Workspace,
    scratch: _Scratch,
    logs: Floats,
) -> None:
    for row in range(len(spans)):
        span = slice(spans[row, 0], spans[row, 1])
        cells = Cells(all_cells.switches[span], all_cells.yields[span], all_cells.jumps[span])
        growth, target = _begin(cells, plan.outcomes, scratch), -1
        for _ in range(MAX_TILTS):
            _tilt_points(plan.points, scratch.tilt, scratch.points)
            evaluate(cells, starts[row], scratch.points, space, links)
            total, largest = _invert(plan, space, scratch.partial, scratch.shares)
            rounding = _ROUNDING * largest * (growth + abs(total))
            target = _harvest(plan, total, rounding, error, target, scratch, logs[row])
            if target < 0 or error == np.inf:
                break
            _seek_saddle(cells, starts[row], links, plan.outcomes[target], space, scratch)


@routine
def _begin(cells: Cells, outcomes: Floats, scratch: _Scratch) -> float:
    """Settle the impossible outcomes. Returns how many roundings may add up in an evaluation."""
    count, states, axes = cells.yields.shape
    growth = 4 + math.sqrt(count + outcomes[-1, 0])
    for outcome in range(len(outcomes)):
        scratch.clarity[outcome] = _LEAST_CLARITY
    for axis in range(axes):
        scratch.tilt[axis], made = 0, 0.0
        for cell in range(count):
            for state in range(states):
                made += cells.yields[cell, state, axis]
                for other in range(states if states != 2 and axis == 0 else 0):
                    growth += cells.switches[cell, state, other]  # By repeated squaring.
        for outcome in range(0 if made else len(outcomes)):
            if outcomes[outcome, axis]:
                scratch.clarity[outcome] = _SETTLED
    return growth


@routine
def _tilt_points(plain: Floats, tilt: Floats, points: Floats) -> None:
    for axis in range(len(tilt)):
        radius, shift = math.exp(tilt[axis]), math.expm1(tilt[axis])
        for block in range(len(points)):
            for lane in range(LANES):
                points[block, axis, 0, lane] = radius * plain[block, axis, 0, lane] + shift
                points[block, axis, 1, lane] = radius * plain[block, axis, 1, lane]


@routine
def _invert(
    plan: Inversion, space: Workspace, partial: Floats, shares: Floats
) -> tuple[float, float]:
    """Fill `shares`. Returns the logarithm of their normaliser, and the largest value summed."""
    values, scales = space.values, space.scales
    total = scales[-1, -1] + math.log(values[-1, 0, -1])
    first, others = plan.first_weights, plan.other_weights
    largest = 0.0
    for outcome in range(len(shares)):
        shares[outcome] = 0
    for other in range(len(others)):
        for count in range(first.shape[2]):
            partial[0, count], partial[1, count] = 0, 0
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
    return total, largest


@routine
def _harvest(
    plan: Inversion,
    total: float,
    rounding: float,
    error: float,
    target: int,
    scratch: _Scratch,
    logs: Floats,
) -> int:
    """Keep what this tilt shows more clearly. Returns the median outcome still wanted, or -1."""
    clarity, left = scratch.clarity, 0
    for outcome in range(len(logs)):
        if clarity[outcome] == _SETTLED:
            continue
        share, bound = scratch.shares[outcome], total  # Chernoff's bound on the log probability.
        for axis in range(len(scratch.tilt)):
            bound -= plan.outcomes[outcome, axis] * scratch.tilt[axis]
        ratio = share / (2 * plan.misfit + rounding * plan.gains[outcome])
        if ratio > clarity[outcome]:
            clarity[outcome], logs[outcome] = ratio, bound + math.log(share)
        clear = ratio > max(1 / error, _LEAST_CLARITY) or (share > _TYPICAL and ratio > 1e3)
        if clear or outcome == target or bound < _UNDERFLOW:
            clarity[outcome] = _SETTLED
        else:
            left += 1
    for outcome in range(len(logs)):
        if clarity[outcome] != _SETTLED:
            left -= 2
            if left < 0:
                return outcome
    return -1


@routine
def _seek_saddle(
    cells: Cells,
    start: Floats,
    links: Ints | None,
    target: Floats,
    space: Workspace,
    scratch: _Scratch,
) -> None:
    """Move the tilt to within a nat or so of the least Chernoff bound, which is convex in it.

    Each search tries a ladder of steps, one in each lane, and widens or narrows it around the best.
    The last direction moves all axes together, since counts are often strongly correlated.
    """
    axes, lowest, points = len(target), np.inf, scratch.points[:1]
    for _ in range(1 if axes == 1 else 20):
        before = lowest
        for direction in range(axes + (axes > 1)):
            spacing = 2 / math.sqrt(target[direction % axes] + 4)
            for _ in range(24):
                _lay_ladder(scratch.tilt, direction, spacing, scratch.ladder, points)
                evaluate(cells, start, points, space, links)
                lowest, change = _climb_down(target, space, scratch.ladder, scratch.tilt)
                if change == 1:
                    break
                spacing *= change
        if not before - lowest > 1.5:
            return


@routine
def _lay_ladder(
    tilt: Floats, direction: int, spacing: float, ladder: Floats, points: Floats
) -> None:
    for lane in range(LANES):
        for axis in range(len(tilt)):
            moves = direction == axis or direction == len(tilt)
            moved = tilt[axis] + (lane - LANES // 2) * spacing * moves
            ladder[lane, axis] = min(max(moved, -_STEEPEST), _STEEPEST)
            points[0, axis, 0, lane], points[0, axis, 1, lane] = math.expm1(ladder[lane, axis]), 0


@routine
def _climb_down(
    target: Floats, space: Workspace, ladder: Floats, tilt: Floats
) -> tuple[float, float]:
    """Take the best rung. Returns its bound, and the factor by which to change the spacing."""
    for lane in range(LANES):
        bound = space.scales[0, lane] + math.log(space.values[0, 0, lane])
        for axis in range(len(tilt)):
            bound -= (target[axis] + 0.3) * ladder[lane, axis]  # A count of 0 has no saddle.
        ladder[lane, -1] = bound if math.isfinite(bound) else np.inf
    best = LANES // 2
    for lane in range(LANES):
        best = lane if ladder[lane, -1] < ladder[best, -1] else best
    for axis in range(len(tilt)):
        tilt[axis] = ladder[best, axis]
    lowest = ladder[best, -1]
    if best == 0 or best == LANES - 1:
        return lowest, 3.0
    return lowest, 1 / 3 if max(ladder[best - 1, -1], ladder[best + 1, -1]) > lowest + 3 else 1.0
