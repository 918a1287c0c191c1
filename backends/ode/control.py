"""The control of one run's steps: their length, their method, and whether to take them."""

import math

from crnlang.backends.ode.pointers import all_lanes, shifted
from crnlang.backends.ode.run import (
    AT_STOP,
    CURVE_ERROR,
    DONE,
    ERROR,
    LENGTH,
    NEEDS_JACOBIAN,
    NOT_FINITE,
    NOW,
    SQUARED_RATE,
    STALLED,
    START,
    STEPPING,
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
_MAX_FORCED = 10
_MAX_GROWTH = 10.0
# Each step votes on changing the method, by its length times the fastest rate. The explicit one is
# unstable from 3.3, but at a tight tolerance a fast mode holds it back well before that. Then the
# stiff method gets a trial, and waits twice as long for the next if it gains nothing.
_STABLE = 2.2
_SUSPECT = 0.4
_PROVEN = 10.0  # A multistep trial that gets this far has gained.
_MULTISTEP_TRIAL = 150  # Steps: it needs many to climb back from first order after a stop.


def plan_step(run: Run) -> None:
    t = run.t
    run.steps += 1
    if run.steps > run.max_steps:
        run.status = UNSETTLED if run.settle else TOO_MANY_STEPS
    elif run.votes >= 1:
        if not run.has_implicit:
            run.status = NEEDS_JACOBIAN
        run.patience *= 1 + run.stiff
        run.stiff, run.votes, run.degree = 1 - run.stiff, 0.0, 0
    if run.stiff and run.multistep:
        run.plan_degree(run)
    if run.timed:
        longest = 0.02 * t + 1e-3 if run.settle else run.end / MIN_STEPS_WHEN_TIMED
        run.proposal = min(run.proposal, longest)
    h = run.proposal = max(run.proposal, _RESOLUTION * t + 1e-300)
    run.reached = t + h if t + 1.05 * h < run.stop else run.stop
    run.h = run.dials[LENGTH] = run.reached - t
    run.dials[START] = t
    run.dense = run.gaps or run.peaks or run.times[run.written] < run.reached
    run.phase = STEPPING if run.status == DONE else AT_STOP


def judge_step(run: Run) -> None:
    n, x, ahead = run.size, run.x, run.ahead
    run.error, run.rate = run.dials[ERROR], math.sqrt(run.dials[SQUARED_RATE])
    stiffness = run.h * run.rate
    if run.stiff and run.multistep:
        run.votes = run.votes + 1 / _MULTISTEP_TRIAL if stiffness < _SUSPECT else 0.0
        if stiffness > _PROVEN and run.error <= 1:
            run.patience = 1.0
    elif run.stiff:
        run.votes = run.votes + 1 / 6 if stiffness < _STABLE else 0.0
        if run.dense and run.error < math.inf and not run.dials[CURVE_ERROR] <= run.error:
            run.error = run.dials[CURVE_ERROR]
    elif stiffness > _SUSPECT:
        run.votes += 1 / 3 if stiffness > _STABLE else 1 / (30 * run.patience)
    elif stiffness > 0:
        run.votes = max(0.0, run.votes - 1 / (60 * run.patience))

    crossed = False
    for i in range(n):
        crossed |= (ahead[i] < 0) & (x[i] >= 0)
    if crossed and run.error <= 1:
        run.keep_signs(run)
    error = run.error
    if not error < math.inf:
        for i in range(n):
            # A root or a fractional power of a species that is running out.
            if 0 < x[i] < run.slack[i] and run.slope[i] < 0:
                x[i], run.phase = 0.0, AT_STOP
                return
        error = math.inf
    change = max(0.1, 0.85 * (error + 1e-30) ** -0.1)
    may_shrink = run.proposal > _RESOLUTION * run.t + 1e-300
    if error > 1 and may_shrink:
        run.proposal, run.growth = run.h * change, 1.0
        return
    # A jump in a rate cannot be located more finely than the time is, so step across it.
    run.forced = run.forced + 1 if error > 1 else 0
    if run.forced > _MAX_FORCED or (run.forced and error * run.relative**2 > 1e-6):
        run.status, run.phase = STALLED if error < math.inf else NOT_FINITE, AT_STOP
        return
    run.triggered = 0
    if run.gaps:
        run.locate(run)
        # Across a jump the estimate may be a hundred times too small.
        if run.triggered and error > 1e-4 and may_shrink:
            run.proposal = 0.4 * run.h
            return
    if run.h > 0.5 * run.proposal or run.proposal == math.inf:  # Else a stop cut this step short.
        run.proposal = run.h * min(change, run.growth, _MAX_GROWTH)
    run.growth = math.inf
    run.take_step(run)


def take_step(run: Run) -> None:
    n, x, slack, largest, relative = run.size, run.x, run.slack, run.largest, run.relative
    if run.peaks:
        run.track(run)
    while run.times[run.written] < run.reached:
        run.asked = run.times[run.written]
        run.interpolate(run)
        for i in range(n):
            # A species that runs out may dip just below zero within a step.
            value = run.probe[i]
            run.path[run.written * n + i] = 0.0 if -10 * slack[i] < value < 0 else value
        run.written += 1
    ahead, slope, slope_ahead, least = run.ahead, run.slope, run.slope_ahead, relative * run.floor
    for i in range(n):
        value = x[i] = ahead[i]
        slope[i] = slope_ahead[i]
        if abs(value) > largest[i]:
            largest[i] = abs(value)
            slack[i] = max(slack[i], least * abs(value))
    t = run.t = run.reached

    if run.settle and run.stop == run.end:
        if run.rate > run.fastest and run.rate < math.inf:
            run.fastest = run.rate
        moved, elapsed = False, t - run.last_stop
        for i in range(n):
            moved |= abs(x[i] - run.anchor[i]) > slack[i] + relative * abs(x[i])
        if moved:
            run.still_since = t
            for i in range(n):
                run.anchor[i] = x[i]
        elif t - run.still_since >= 0.75 * elapsed:
            run.settled = elapsed * run.fastest >= SETTLING_HORIZON or t == run.end
    if run.triggered or run.settled or t == run.stop:
        run.phase = AT_STOP


def keep_signs(run: Run) -> None:
    """Undo a step below zero that the equations do not make: beyond it they may be unstable.

    A species that zero does not hold, as under `X => 0 @ 5`, goes through.
    """
    n, x, ahead, probe, found = run.size, run.x, run.ahead, run.probe, run.stages
    for i in range(n):
        probe[i] = 0.0 if ahead[i] < 0 <= x[i] else ahead[i]
    run.asked = run.reached
    run.probe_slope(run)
    for i in range(n):
        if ahead[i] < 0 <= x[i] and found[i] >= 0:
            run.error = max(run.error, (ahead[i] / run.slack[i]) ** 2)
            ahead[i] = 0.0
        probe[i] = ahead[i]
    run.probe_slope(run)
    for i in range(n):
        run.slope_ahead[i] = found[i]


def probe_slope(run: Run) -> None:
    """Put the slope at `probe` and the time `asked` in `stages`, which no lane needs any more."""
    run.dials[NOW] = run.asked * run.pace
    run.rates(all_lanes(run.probe), all_lanes(run.k), all_lanes(run.dials), all_lanes(run.stages))


def interpolate(run: Run) -> None:
    """Fill `probe` with the state at the time `asked`, which lies within the step."""
    x, curve, probe = run.x, run.curve, run.probe
    s = (run.asked - run.t) / run.h
    for i in range(run.size):
        c = shifted(curve, 4 * i)
        probe[i] = x[i] + s * (c[0] + (1 - s) * (c[1] + s * (c[2] + s * c[3])))
