"""A stiff step in all lanes: Rodas5P (Steinebach 2023, BIT Numerical Mathematics 63:27)."""

import numpy as np

from crnlang.backends.ode.pointers import all_lanes, finite_or_zero, shifted, zeros
from crnlang.backends.ode.run import CURVE_ERROR, ERROR, LENGTH, NOW, SHIFT, START, Run

_GAMMA = 0.21193756319429014
_STAGES = 8
# fmt: off
_NODES = np.array([
    0, 0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1, 1, 1,
])
_DRIFTS = np.array([
    _GAMMA, -0.42387512638858027, -0.3384627126235924, 1.8046452872882734, 2.325825639765069, 0,
        0, 0,
])
_SIXTH = np.array([
    -7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
        0.030198172008377946,
])
# Strictly lower triangles, row by row: the weights of earlier stages in a stage's state and slope.
_IN_STATE = np.array([
    3.0,
    2.849394379747939, 0.45842242204463923,
    -6.954028509809101, 2.489845061869568, -10.358996098473584,
    2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641,
    *_SIXTH,
    *_SIXTH, 1,
    *_SIXTH, 1, 1,
])
_IN_SLOPE = np.array([
    -14.155112264123755,
    -17.97296035885952, -2.859693295451294,
    147.12150275711716, -1.41221402718213, 71.68940251302358,
    165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306,
    24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125,
        -0.6610691825249471,
    30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783,
        -19.097331116725623, -28.087943162872662,
    37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047,
        -40.06618937091002, -54.66780262877968, -9.48861652309627,
])
_IN_CURVE = np.array([
    25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204,
        0.524948541321073, 1.1241088310450404, 0.4272876194431874, -0.17202221070155493,
    -9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796,
        20.176138334709044, 15.98066361424651, -6.789040303419874, -6.710236069923372,
    11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643,
        -52.072871366152654, -59.78993625266729, -0.15582684282751913, 4.883087185713722,
])
# fmt: on


def implicit_step(run: Run) -> None:
    """As `explicit_step`, for stiff systems."""
    n, dials, x, k = run.size, all_lanes(run.dials), all_lanes(run.x), all_lanes(run.k)
    stages, ahead, carried = all_lanes(run.stages), all_lanes(run.ahead), all_lanes(run.slope_ahead)
    t, dt, per_h = dials[START] * run.pace, dials[LENGTH] * run.pace, 1 / dials[LENGTH]
    dials[NOW], dials[SHIFT] = t, 1 / (_GAMMA * dials[LENGTH])
    run.jacobian(x, k, dials, all_lanes(run.derivatives))
    run.factor(run)
    by_time, first_slope = shifted(all_lanes(run.derivatives), run.starts[n]), all_lanes(run.slope)
    for i in range(n):
        by_time[i] = dt * finite_or_zero(by_time[i])
        stages[i] = first_slope[i] + _GAMMA * by_time[i]
    run.unknown = stages
    run.substitute(run)
    first = 0
    for stage in range(1, _STAGES):
        for i in range(n):
            state, slope = x[i], zeros()
            for earlier in range(stage):
                value = stages[earlier * n + i]
                state += _IN_STATE[first + earlier] * value
                slope += _IN_SLOPE[first + earlier] * value
            ahead[i] = state
            carried[i] = slope * per_h + _DRIFTS[stage] * by_time[i]
        first += stage
        unknown = run.unknown = shifted(stages, stage * n)
        dials[NOW] = t + _NODES[stage] * dt
        run.rates(ahead, k, dials, unknown)
        for i in range(n):
            unknown[i] += carried[i]
        run.substitute(run)

    miss, slack, error, most = run.unknown, all_lanes(run.slack), zeros(), 2 / run.floor
    for i in range(n):
        ahead[i] += miss[i]
    slope_ahead = all_lanes(run.slope_ahead)
    run.rates(ahead, k, dials, slope_ahead)
    for i in range(n):
        scaled = miss[i] / (slack[i] + min(run.relative * abs(ahead[i]), most * slack[i]))
        error += scaled * scaled + 0.0 * slope_ahead[i]  # NaN if the slope is not finite.
    dials[ERROR] = error
    if run.any_dense:
        run.lay_curve(run)


def lay_curve(run: Run) -> None:
    """Fill `curve`, and estimate its own error from its defect at the midpoint.

    A species that is slaved to others is right at both ends of any step, however long, so the
    method's estimate says nothing about the values in between.
    """
    n, dials, x, ahead = run.size, all_lanes(run.dials), all_lanes(run.x), all_lanes(run.ahead)
    stages, middle, curve = all_lanes(run.stages), all_lanes(run.probe), all_lanes(run.curve)
    for i in range(n):
        c = shifted(curve, 4 * i)
        c1 = c2 = c3 = zeros()
        for stage in range(_STAGES):
            value = stages[stage * n + i]
            c1 += _IN_CURVE[stage] * value
            c2 += _IN_CURVE[_STAGES + stage] * value
            c3 += _IN_CURVE[2 * _STAGES + stage] * value
        c[0], c[1], c[2], c[3] = ahead[i] - x[i], c1, c2, c3
        middle[i] = x[i] + 0.5 * c[0] + 0.25 * c1 + 0.125 * c2 + 0.0625 * c3
    defect = run.unknown = stages
    dials[NOW] = (dials[START] + 0.5 * dials[LENGTH]) * run.pace
    run.rates(middle, all_lanes(run.k), dials, defect)
    per_h, slack, error = 1 / dials[LENGTH], all_lanes(run.slack), zeros()
    for i in range(n):
        c = shifted(curve, 4 * i)
        defect[i] -= (c[0] + 0.25 * (c[2] + c[3])) * per_h
    run.substitute(run)
    for i in range(n):
        scaled = defect[i] / (slack[i] + run.relative * max(abs(x[i]), abs(ahead[i])))
        error += scaled * scaled
    dials[CURVE_ERROR] = error
