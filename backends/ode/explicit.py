"""One step of the explicit method, in all lanes.

Dormand and Prince's 5(4) pair, with the continuous extension and the stiffness estimate of
Hairer, Nørsett and Wanner, Solving Ordinary Differential Equations I and II.
"""

from crnlang.backends.ode.pointers import all_lanes, shifted, zeros
from crnlang.backends.ode.run import ERROR, LENGTH, NOW, SQUARED_RATE, START, Run


def explicit_step(run: Run) -> None:
    """From `x` and `slope`, fill `ahead`, `slope_ahead`, the dials and perhaps `curve`."""
    n, rates, dials = run.size, run.rates, all_lanes(run.dials)
    x, k, y, ahead = all_lanes(run.x), all_lanes(run.k), all_lanes(run.probe), all_lanes(run.ahead)
    h, t, dt = dials[LENGTH], dials[START] * run.pace, dials[LENGTH] * run.pace
    f1, f2, f7 = all_lanes(run.slope), all_lanes(run.stages), all_lanes(run.slope_ahead)
    f3, f4, f5, f6 = shifted(f2, n), shifted(f2, 2 * n), shifted(f2, 3 * n), shifted(f2, 4 * n)
    for i in range(n):
        y[i] = x[i] + h * 0.2 * f1[i]
    dials[NOW] = t + 0.2 * dt
    rates(y, k, dials, f2)
    for i in range(n):
        y[i] = x[i] + h * (3 / 40 * f1[i] + 9 / 40 * f2[i])
    dials[NOW] = t + 0.3 * dt
    rates(y, k, dials, f3)
    for i in range(n):
        y[i] = x[i] + h * (44 / 45 * f1[i] - 56 / 15 * f2[i] + 32 / 9 * f3[i])
    dials[NOW] = t + 0.8 * dt
    rates(y, k, dials, f4)
    for i in range(n):
        early = 19372 / 6561 * f1[i] - 25360 / 2187 * f2[i] + 64448 / 6561 * f3[i]
        y[i] = x[i] + h * (early - 212 / 729 * f4[i])
    dials[NOW] = t + 8 / 9 * dt
    rates(y, k, dials, f5)
    for i in range(n):
        early = 9017 / 3168 * f1[i] - 355 / 33 * f2[i] + 46732 / 5247 * f3[i]
        y[i] = x[i] + h * (early + 49 / 176 * f4[i] - 5103 / 18656 * f5[i])
    dials[NOW] = t + dt
    rates(y, k, dials, f6)
    for i in range(n):
        early = 35 / 384 * f1[i] + 500 / 1113 * f3[i] + 125 / 192 * f4[i]
        ahead[i] = x[i] + h * (early - 2187 / 6784 * f5[i] + 11 / 84 * f6[i])
    rates(ahead, k, dials, f7)

    error = slopes_apart = states_apart = zeros()
    # A wild step must not excuse itself by the size of its own result.
    relative, slack, most = run.relative, all_lanes(run.slack), 2 / run.floor
    for i in range(n):
        weight = 1 / (slack[i] + min(relative * abs(ahead[i]), most * slack[i]))
        early = 71 / 57600 * f1[i] - 71 / 16695 * f3[i] + 71 / 1920 * f4[i]
        miss = h * weight * (early - 17253 / 339200 * f5[i] + 22 / 525 * f6[i] - 0.025 * f7[i])
        slopes, states = weight * (f7[i] - f6[i]), weight * (ahead[i] - y[i])
        error += miss * miss
        slopes_apart += slopes * slopes
        states_apart += states * states
    dials[ERROR] = error
    dials[SQUARED_RATE] = slopes_apart / states_apart

    if run.any_dense:
        curve = all_lanes(run.curve)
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
            curve[4 * i + 3] = 0.0 - quartic
