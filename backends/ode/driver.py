"""The solver's outer loops: over rows, over the stretches between stops, and over steps."""

import math

from crnlang.backends.ode.native import shifted
from crnlang.backends.ode.run import (
    BAD_AMOUNT,
    DONE,
    NEEDS_JACOBIAN,
    NOT_FINITE,
    STALLED,
    TOO_MANY_STEPS,
    UNSETTLED,
    Run,
)

# Error control cannot see a pulse that falls between the stages of a step.
MIN_STEPS_WHEN_TIMED = 500
# A run has settled when it has been still for the last three quarters of its length, which is
# at least this many times its fastest relaxation time, so that much slower modes show.
SETTLING_HORIZON = 1e4

_RESOLUTION = 1e-15  # Of the time: the shortest step.
# Each step votes on changing the method, by its length times the fastest rate. The explicit one is
# unstable from 3.3, but at a tight tolerance a fast mode holds it back well before that. Then the
# stiff method gets a trial, and waits twice as long for the next if it gains nothing.
_STABLE = 2.2
_SUSPECT = 0.4
_MAX_FORCED = 10


def solve_rows(run: Run) -> None:
    n = run.size
    for row in range(run.rows):
        x = run.x = shifted(run.all_x, row * n)
        k = run.k = shifted(run.all_k, row * run.width)
        path = run.path = shifted(run.all_paths, row * n * run.outputs)
        run.times = shifted(run.all_times, row * run.times_stride)
        run.scales = shifted(run.all_scales, row * n)
        run.largest = shifted(run.all_largest, row * n)
        stops = shifted(run.all_stops, row * run.stop_count)
        run.t = run.fastest = 0.0
        run.written = run.steps = run.firings = run.begun = run.stiff = run.settled = 0
        run.status, run.end, run.proposal = DONE, run.all_ends[row], math.inf
        while run.status == DONE:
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
                    path[run.written * n + i] = x[i]
                run.written += 1
            if run.status != DONE or run.settled or not run.t < run.end:
                break
            while stops[0] <= run.t:
                stops = shifted(stops, 1)
            run.stop = stops[0] if stops[0] < run.end else run.end
            k[run.clock] = run.origin + run.pace * 0.5 * (run.t + run.stop)
            run.advance(run)
        if run.settle and run.status == DONE and not run.settled:
            run.status = UNSETTLED
        for output in range(run.written):
            for i in range(n):
                # A species that runs out may dip just below zero within a step.
                if -10 * run.slack[i] < path[output * n + i] < 0 and run.steps:
                    path[output * n + i] = 0.0
        if run.summaries:
            run.score(x, k, run.t, shifted(run.all_scores, 2 * row))
        run.all_statuses[row], run.all_ends[row] = run.status, run.t


def advance(run: Run) -> None:
    """Step until the next stop, a trigger, a settled state or a failure."""
    n, x, slope, slack, largest = run.size, run.x, run.slope, run.slack, run.largest
    relative, least = run.relative, run.relative * run.floor
    begin = still_since = run.t
    run.restart(run)
    if run.status != DONE:
        return
    votes, patience, forced, growth = 0.0, 30.0, 0, 10.0
    while True:
        t = run.t
        h = run.proposal
        if run.timed:
            h = min(h, 0.02 * t + 1e-3 if run.settle else run.end / MIN_STEPS_WHEN_TIMED)
        shortest = _RESOLUTION * t + 1e-300
        h = max(h, shortest)
        run.reached = t + h if t + 1.05 * h < run.stop else run.stop
        run.h = run.reached - t
        run.dense = run.gaps or run.peaks or run.times[run.written] < run.reached
        run.steps += 1
        if run.steps > run.max_steps:
            run.status = UNSETTLED if run.settle else TOO_MANY_STEPS
            return
        if votes >= 1:
            if not run.has_implicit:
                run.status = NEEDS_JACOBIAN
                return
            patience *= 1 + run.stiff
            run.stiff, votes = 1 - run.stiff, 0.0
        if run.stiff:
            run.implicit(run)
            votes = votes + 1 / 6 if run.h * run.rate < _STABLE else 0.0
        else:
            run.explicit(run)
            if run.h * run.rate > _STABLE:
                votes += 1 / 3
            elif run.h * run.rate > _SUSPECT:
                votes += 1 / patience
            elif run.rate > 0:
                votes = max(0.0, votes - 0.5 / patience)

        crossed = False
        for i in range(n):
            crossed |= run.ahead[i] < 0 <= x[i]
        if crossed and run.error <= 1:
            run.keep_signs(run)
        error = run.error
        if not error < math.inf:
            for i in range(n):
                # A root or a fractional power of a species that is running out.
                if 0 < x[i] < slack[i] and slope[i] < 0:
                    x[i] = 0.0
                    return
            error = math.inf
        change = max(0.1, 0.85 * (error + 1e-30) ** -0.1)
        if error > 1:
            if h > shortest:
                run.proposal, growth = run.h * change, 1.0
                continue
            # A jump in a rate cannot be located more finely than this, so step across it.
            forced += 1
            if forced > _MAX_FORCED or error * relative * relative > 1e-6:
                run.status = STALLED if error < math.inf else NOT_FINITE
                return
        else:
            forced = 0
        run.triggered = 0
        if run.gaps:
            run.locate(run)
            # Across a jump the estimate may be a hundred times too small.
            if run.triggered and error > 1e-4 and h > shortest:
                run.proposal = 0.4 * run.h
                continue
        if run.h > 0.5 * h:  # A step that a stop cut short says little about the next.
            run.proposal = run.h * min(change, growth)
        growth = 10.0

        if run.peaks:
            run.track(run)
        while run.times[run.written] < run.reached:
            run.asked, probe = run.times[run.written], run.probe
            run.probe = shifted(run.path, run.written * n)
            run.interpolate(run)
            run.probe = probe
            run.written += 1
        moved = False
        for i in range(n):
            value = x[i] = run.ahead[i]
            slope[i] = run.slope_ahead[i]
            if abs(value) > largest[i]:
                largest[i] = abs(value)
                slack[i] = max(slack[i], least * abs(value))
            moved |= abs(value - run.anchor[i]) > slack[i] + relative * abs(value)
        t = run.t = run.reached

        if run.settle and run.stop == run.end:
            run.fastest = max(run.fastest, run.rate)
            if moved:
                still_since = t
                for i in range(n):
                    run.anchor[i] = x[i]
            elif t - begin >= 4 * (still_since - begin):
                run.settled = (t - begin) * run.fastest >= SETTLING_HORIZON or t == run.end
        if run.triggered or run.settled or t == run.stop:
            return
