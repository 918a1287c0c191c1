"""The solver's outer loop, which keeps every lane busy with a row, and each row's stops."""

import math

from crnlang.backends.lanes import LANES
from crnlang.backends.ode.native import sibling
from crnlang.backends.ode.pointers import shifted
from crnlang.backends.ode.run import (
    AT_STOP,
    BAD_AMOUNT,
    DONE,
    EMPTY,
    NOT_FINITE,
    STEPPING,
    UNSETTLED,
    Run,
)

_STIFF_COST = 3  # Of a step, in explicit steps.
_NUDGE = 1e-7


def solve_rows(first: Run) -> None:
    """Each turn steps the lanes that want one method; the others wait, and come to no harm."""
    row, stiff = 0, -1
    while True:
        waiting = stiff_lanes = first.any_dense = 0
        for lane in range(LANES):
            run = sibling(first, lane)
            if run.phase == STEPPING and run.stiff == stiff:
                run.judge_step(run)
                if run.phase == STEPPING:
                    run.plan_step(run)
            while run.phase == AT_STOP or (run.phase == EMPTY and row < run.rows):
                if run.phase == EMPTY:
                    run.row = row
                    row += 1
                    run.begin_row(run)
                run.pass_stop(run)
            if run.phase == STEPPING:
                waiting += 1
                stiff_lanes += run.stiff
                first.any_dense |= run.dense
        if not waiting:
            return
        stiff = int(stiff_lanes > _STIFF_COST * (waiting - stiff_lanes))
        if stiff:
            first.implicit_step(first)
        else:
            first.explicit_step(first)


def begin_row(run: Run) -> None:
    n, row = run.size, run.row
    for i in range(n):
        run.x[i] = run.all_x[row * n + i]
    for i in range(run.width):
        run.k[i] = run.all_k[row * run.width + i]
    run.path = shifted(run.all_paths, row * n * run.outputs)
    run.times = shifted(run.all_times, row * run.times_stride)
    run.scales = shifted(run.all_scales, row * n)
    run.largest = shifted(run.all_largest, row * n)
    run.stops = shifted(run.all_stops, row * run.stop_count)
    run.t = run.fastest = run.votes = 0.0
    run.written = run.steps = run.firings = run.begun = run.stiff = run.settled = run.forced = 0
    run.status, run.end, run.proposal, run.patience = DONE, run.all_ends[row], math.inf, 1.0


def pass_stop(run: Run) -> None:
    """At the start, a stop, a trigger or a failure: set out for the next stop, or end the row."""
    n, x = run.size, run.x
    if run.status == DONE:
        if run.events:
            run.react(run)
        if run.summaries:
            run.summarise(run)
        run.begun = 1
        for i in range(n):
            if not abs(x[i]) < math.inf:
                run.status = BAD_AMOUNT
        while run.times[run.written] <= run.t:
            for i in range(n):
                run.path[run.written * n + i] = x[i]
            run.written += 1
    if run.status != DONE or run.settled or not run.t < run.end:
        run.end_row(run)
        return
    while run.stops[0] <= run.t:
        run.stops = shifted(run.stops, 1)
    run.stop = run.stops[0] if run.stops[0] < run.end else run.end
    run.k[run.clock] = run.origin + run.pace * 0.5 * (run.t + run.stop)
    run.restart(run)
    run.plan_step(run)


def restart(run: Run) -> None:
    """After a stop: the slope, the tolerances, and a first step that is short enough."""
    n, x, slope, probe, found = run.size, run.x, run.slope, run.probe, run.stages
    for i in range(n):
        probe[i] = x[i]
    run.asked, speed = run.t, 0.0
    run.probe_slope(run)
    for i in range(n):
        slope[i] = found[i]
        if not abs(slope[i]) < math.inf:
            run.status = NOT_FINITE
        run.largest[i] = max(run.largest[i], abs(x[i]))
        scale = max(run.scales[i], run.largest[i])
        run.slack[i], run.anchor[i] = run.relative * run.floor * scale, x[i]
        speed = max(speed, abs(slope[i]) / scale)
    if speed > 0:
        # Near a steady state the slope is small, but the steps must still follow the relaxation.
        for i in range(n):
            probe[i] = x[i] + _NUDGE / speed * slope[i]
        run.probe_slope(run)
        for i in range(n):
            scale = max(run.scales[i], run.largest[i])
            speed = max(speed, abs(found[i] - slope[i]) / (_NUDGE * scale))
    run.proposal = min(10 * run.proposal, run.relative**0.2 / speed)
    run.last_stop = run.still_since = run.t
    run.growth, run.degree = math.inf, 0


def end_row(run: Run) -> None:
    n, row = run.size, run.row
    if run.settle and run.status == DONE and not run.settled:
        run.status = UNSETTLED
    if run.summaries:
        run.score(run.x, run.k, run.t, run.samples)
        run.all_scores[2 * row], run.all_scores[2 * row + 1] = run.samples[0], run.samples[1]
    for i in range(n):
        run.all_x[row * n + i] = run.x[i]
    run.all_statuses[row], run.all_ends[row] = run.status, run.t
    run.phase = EMPTY
