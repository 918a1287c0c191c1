"""What happens between steps in some models: events, their triggers, and summaries of the run.

A step is sampled at its ends, at its middle, and where a parabola through those turns, so that
neither a peak nor a brief crossing of a threshold falls between samples.
"""

import math

from crnlang.backends.ode.pointers import shifted
from crnlang.backends.ode.run import TOO_MANY_EVENTS, Run

MAX_FIRINGS = 1_000_000
_BISECTIONS = 100


def react(run: Run) -> None:
    """Run the events whose conditions have turned true, and any that those set off."""
    now, truths, due = run.origin + run.pace * run.t, run.truths, run.samples
    if not run.begun:
        # Seen from an impossible time, timed events are not due; triggers keep their real value.
        run.k[run.clock] = math.nan
        run.conditions(run.x, run.k, now, truths)
    run.k[run.clock] = now
    while True:
        run.conditions(run.x, run.k, now, due)
        fired = 0
        for event in range(run.events):
            holds = due[event]
            due[event] = 1.0 if holds != 0 and truths[event] == 0 else 0.0
            truths[event] = holds
            fired += due[event] != 0
        if not fired:
            return
        run.firings += fired
        if run.firings > MAX_FIRINGS:
            run.status = TOO_MANY_EVENTS
            return
        run.assign(run.x, run.k, now, due)


def locate(run: Run) -> None:
    """Cut the step short at the first time, to the last bit, at which a gap changes sign."""
    first, count, k = run.events, run.events + run.gaps, run.k
    origin, pace, low = run.origin, run.pace, run.t
    start = run.samples
    middle, end, trial = shifted(start, count), shifted(start, 2 * count), shifted(start, 3 * count)
    run.conditions(run.x, k, origin + pace * low, start)
    run.conditions(run.ahead, k, origin + pace * run.reached, end)
    half = run.asked = low + 0.5 * run.h
    run.interpolate(run)
    run.conditions(run.probe, k, origin + pace * half, middle)
    high = math.inf
    for j in range(first, count):
        above, below = start[j] > 0, start[j] < 0
        if (end[j] > 0) != above or (end[j] < 0) != below:
            high = min(high, run.reached)
        if ((middle[j] > 0) != above or (middle[j] < 0) != below) and half > low:
            high = min(high, half)
        turn = half - run.h * (end[j] - start[j]) / (4 * (start[j] - 2 * middle[j] + end[j]))
        if low < turn < min(high, run.reached):
            run.asked = turn
            run.interpolate(run)
            run.conditions(run.probe, k, origin + pace * turn, trial)
            if (trial[j] > 0) != above or (trial[j] < 0) != below:
                high = turn
    if high == math.inf:
        return
    for _ in range(_BISECTIONS):
        half = run.asked = 0.5 * (low + high)
        if not low < half < high:
            break
        run.interpolate(run)
        run.conditions(run.probe, k, origin + pace * half, trial)
        crossed = False
        for j in range(first, count):
            crossed |= (trial[j] > 0) != (start[j] > 0) or (trial[j] < 0) != (start[j] < 0)
        low, high = (low, half) if crossed else (half, high)
    run.triggered = 1
    if high < run.reached:
        run.asked = run.reached = high
        run.interpolate(run)
        for i in range(run.size):
            run.ahead[i] = run.probe[i]


def summarise(run: Run) -> None:
    """At a stop, record each summary's argument as final, and at the start as initial too."""
    count, k, values = run.summaries, run.k, run.samples
    initial = shifted(k, run.clock + 1)
    final, peak = shifted(initial, count), shifted(initial, 2 * count)
    k[run.clock] = run.t
    run.watched(run.x, k, run.t, values)
    for j in range(count):
        final[j] = values[j]
        if not run.begun:
            initial[j] = peak[j] = values[j]
        if abs(values[j] - initial[j]) > abs(peak[j] - initial[j]):
            peak[j] = values[j]


def track(run: Run) -> None:
    """Update the peaks with the values within a step."""
    count, k, length = run.summaries, run.k, run.reached - run.t
    initial = shifted(k, run.clock + 1)
    peak, start = shifted(initial, 2 * count), run.samples
    middle, end, trial = shifted(start, count), shifted(start, 2 * count), shifted(start, 3 * count)
    run.watched(run.x, k, run.t, start)
    run.watched(run.ahead, k, run.reached, end)
    half = run.asked = run.t + 0.5 * length
    run.interpolate(run)
    run.watched(run.probe, k, half, middle)
    for j in range(count):
        best = middle[j]
        turn = half - length * (end[j] - start[j]) / (4 * (start[j] - 2 * middle[j] + end[j]))
        if run.t < turn < run.reached:
            run.asked = turn
            run.interpolate(run)
            run.watched(run.probe, k, turn, trial)
            best = trial[j]
        for value in (start[j], middle[j], best, end[j]):
            if abs(value - initial[j]) > abs(peak[j] - initial[j]):
                peak[j] = value
