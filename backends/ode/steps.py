"""One step of the explicit method, and what both methods need around a step.

Dormand and Prince's 5(4) pair, with the continuous extension and the stiffness estimate of
Hairer, Nørsett and Wanner, Solving Ordinary Differential Equations I and II.
"""

import math

from crnlang.backends.ode.native import shifted
from crnlang.backends.ode.run import NOT_FINITE, Run

_NUDGE = 1e-7


def explicit_step(run: Run) -> None:
    """From `x` and `slope`, fill `ahead`, `slope_ahead`, `error`, `rate` and perhaps `curve`."""
    n, h, x, k, y, rates = run.size, run.h, run.x, run.k, run.probe, run.rates
    t, dt = run.t * run.pace, h * run.pace
    ahead, f1, f2, f7 = run.ahead, run.slope, run.stages, run.slope_ahead
    f3, f4, f5, f6 = shifted(f2, n), shifted(f2, 2 * n), shifted(f2, 3 * n), shifted(f2, 4 * n)
    for i in range(n):
        y[i] = x[i] + h * 0.2 * f1[i]
    rates(y, k, t + 0.2 * dt, f2)
    for i in range(n):
        y[i] = x[i] + h * (3 / 40 * f1[i] + 9 / 40 * f2[i])
    rates(y, k, t + 0.3 * dt, f3)
    for i in range(n):
        y[i] = x[i] + h * (44 / 45 * f1[i] - 56 / 15 * f2[i] + 32 / 9 * f3[i])
    rates(y, k, t + 0.8 * dt, f4)
    for i in range(n):
        early = 19372 / 6561 * f1[i] - 25360 / 2187 * f2[i] + 64448 / 6561 * f3[i]
        y[i] = x[i] + h * (early - 212 / 729 * f4[i])
    rates(y, k, t + 8 / 9 * dt, f5)
    for i in range(n):
        early = 9017 / 3168 * f1[i] - 355 / 33 * f2[i] + 46732 / 5247 * f3[i]
        y[i] = x[i] + h * (early + 49 / 176 * f4[i] - 5103 / 18656 * f5[i])
    rates(y, k, t + dt, f6)
    for i in range(n):
        early = 35 / 384 * f1[i] + 500 / 1113 * f3[i] + 125 / 192 * f4[i]
        ahead[i] = x[i] + h * (early - 2187 / 6784 * f5[i] + 11 / 84 * f6[i])
    rates(ahead, k, t + dt, f7)

    error = slopes_apart = states_apart = 0.0
    # A wild step must not excuse itself by the size of its own result.
    relative, slack, most = run.relative, run.slack, 2 / run.floor
    for i in range(n):
        weight = 1 / (slack[i] + min(relative * abs(ahead[i]), most * slack[i]))
        early = 71 / 57600 * f1[i] - 71 / 16695 * f3[i] + 71 / 1920 * f4[i]
        miss = h * weight * (early - 17253 / 339200 * f5[i] + 22 / 525 * f6[i] - 0.025 * f7[i])
        slopes, states = weight * (f7[i] - f6[i]), weight * (ahead[i] - y[i])
        error += miss * miss
        slopes_apart += slopes * slopes
        states_apart += states * states
    run.error = error
    run.rate = math.sqrt(slopes_apart / states_apart) if states_apart > 0 else 0.0

    if run.dense:
        curve = run.curve
        for i in range(n):
            quartic = h * (
                -12715105075 / 11282082432 * f1[i]
                + 87487479700 / 32700410799 * f3[i]
                - 10690763975 / 1880347072 * f4[i]
                + 701980252875 / 199316789632 * f5[i]
                - 1453857185 / 822651844 * f6[i]
                + 69997945 / 29380423 * f7[i]
            )
            change = ahead[i] - x[i]
            bend = h * f1[i] - change
            curve[4 * i] = change
            curve[4 * i + 1] = bend
            curve[4 * i + 2] = change - h * f7[i] - bend + quartic
            curve[4 * i + 3] = -quartic


def restart(run: Run) -> None:
    """After a stop: the slope, the tolerances, and a first step that is short enough."""
    n, x, slope, probe, moved = run.size, run.x, run.slope, run.probe, run.slope_ahead
    run.rates(x, run.k, run.t * run.pace, slope)
    speed = 0.0
    for i in range(n):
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
        run.rates(probe, run.k, run.t * run.pace, moved)
        for i in range(n):
            scale = max(run.scales[i], run.largest[i])
            speed = max(speed, abs(moved[i] - slope[i]) / (_NUDGE * scale))
    run.proposal = min(10 * run.proposal, run.relative**0.2 / speed)


def keep_signs(run: Run) -> None:
    """Undo a step below zero that the equations do not make: beyond it they may be unstable.

    A species that zero does not hold, as under `X => 0 @ 5`, goes through.
    """
    n, x, ahead, probe, slope = run.size, run.x, run.ahead, run.probe, run.stages
    t, undone = (run.t + run.h) * run.pace, False
    for i in range(n):
        probe[i] = 0.0 if ahead[i] < 0 <= x[i] else ahead[i]
    run.rates(probe, run.k, t, slope)
    for i in range(n):
        if ahead[i] < 0 <= x[i] and slope[i] >= 0:
            run.error = max(run.error, (ahead[i] / run.slack[i]) ** 2)
            ahead[i], undone = 0.0, True
    if undone:
        run.rates(ahead, run.k, t, run.slope_ahead)


def interpolate(run: Run) -> None:
    """Fill `probe` with the state at the time `asked`, which lies within the step."""
    x, curve, probe = run.x, run.curve, run.probe
    s = (run.asked - run.t) / run.h
    for i in range(run.size):
        c = shifted(curve, 4 * i)
        probe[i] = x[i] + s * (c[0] + (1 - s) * (c[1] + s * (c[2] + s * c[3])))
