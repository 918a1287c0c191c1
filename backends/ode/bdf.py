"""A stiff step in all lanes for large networks: backward differentiation, of order 1 to 5.

Where the fast modes are only a little faster than the steps, as in binding reactions at a tight
tolerance, a Rosenbrock method falls to third order. These formulas keep theirs, with one stage.

The coefficients follow the actual spacing of the past states. The matrix is factored afresh each
step, since among eight lanes one would nearly always need it; one Newton iteration is then enough.
"""

from crnlang.backends.ode.pointers import all_lanes, shifted, zeros
from crnlang.backends.ode.run import DEGREE, ERROR, LENGTH, NOW, SHIFT, START, TAKEN, Run

MAX_DEGREE = 5
# Of each species in `past`: its amount, and then its divided differences, each times the product
# of the `spans` up to its own. Their sum is the polynomial's value at the end of the step.
TERMS = MAX_DEGREE + 1
WEIGHTS = 3 * TERMS  # Three for each term, which all species share.

# A step's error is taken as this many times the gap between prediction and result: at order 5,
# twelve times too much. That makes whole runs about as accurate as by the one-step methods, which
# carry on from a result of higher order than their estimate.
_CAUTION = 2.0
_SAFETY = 0.8
_MAX_MISSES = 3  # So many in a row suggest a jump in a rate, which makes the past useless.


def plan_degree(run: Run) -> None:
    """Choose the next step's order and length, or forget the past where it misleads."""
    dials, degree = run.dials, run.degree
    if degree and run.t > dials[START]:
        dials[TAKEN], run.misses = 1.0, 0
        run.held += 1
        # A neighbouring order's error can be trusted once the whole past is of this order.
        best, reach = 0.0, int(run.held > degree)
        for other in range(max(1, degree - reach), min(MAX_DEGREE, degree + reach) + 1):
            gain = (run.errors[other] + 1e-30) ** (-0.5 / (other + 1))
            if gain > best:
                best, run.degree = gain, other
        run.held *= 1 - reach
        # Steps that lengthen quickly would make the higher orders unstable.
        run.proposal = run.h * min(max(0.5, _SAFETY * best), 1 + 3 / run.degree)
        dials[DEGREE] = run.degree
        return
    run.misses = run.misses + (not run.error <= 1) if degree else 0
    if degree and run.misses < _MAX_MISSES:
        return
    run.degree, run.held, dials[DEGREE], dials[TAKEN] = 1, 0, 1.0, 0.0
    # The tangent stands in for the past.
    span = max(min(run.proposal, run.stop - run.t), 1e-300)
    for j in range(1, TERMS):
        run.spans[j] = j * span
    for i in range(run.size):
        past = shifted(run.past, TERMS * i)
        past[0], past[1] = run.x[i], span * run.slope[i]
        for j in range(2, TERMS):
            past[j] = 0.0


def extrapolate(run: Run) -> None:
    """Bring `past` up to this step, and fill `ahead` and `slope_ahead` from its polynomial."""
    dials, spans, ratios = all_lanes(run.dials), all_lanes(run.spans), all_lanes(run.weights)
    in_value, in_slope = shifted(ratios, TERMS), shifted(ratios, 2 * TERMS)
    taken, kept, last = dials[TAKEN], 1 - dials[TAKEN], spans[1]
    earlier, shift, ratio = zeros(), zeros(), zeros() + 1
    for j in range(1, TERMS):
        old = spans[j]
        span = spans[j] = dials[LENGTH] + taken * earlier + kept * (old - last)
        earlier = old
        ratio = ratios[j] = ratio * (span / old)
        used = in_value[j] = max(zeros(), min(zeros() + 1, dials[DEGREE] - (j - 1)))
        shift += used / span
        in_slope[j] = used * shift
    dials[SHIFT], dials[TAKEN] = shift, zeros()

    x, ahead, slope_ahead = all_lanes(run.x), all_lanes(run.ahead), all_lanes(run.slope_ahead)
    history = all_lanes(run.past)
    for i in range(run.size):
        past = shifted(history, TERMS * i)
        difference, change, slope = x[i] - past[0], zeros(), zeros()
        past[0] = x[i]
        for j in range(1, TERMS):
            old = past[j]
            term = past[j] = ratios[j] * (taken * difference + kept * old)
            difference -= old
            change += in_value[j] * term
            slope += in_slope[j] * term
        ahead[i], slope_ahead[i] = x[i] + change, slope


def implicit_step(run: Run) -> None:
    """As `explicit_step`. It also fills `errors`, with what each order would have made."""
    n, dials, x, k = run.size, all_lanes(run.dials), all_lanes(run.x), all_lanes(run.k)
    ahead, slope_ahead = all_lanes(run.ahead), all_lanes(run.slope_ahead)
    run.extrapolate(run)
    dials[NOW] = (dials[START] + dials[LENGTH]) * run.pace
    run.jacobian(ahead, k, dials, all_lanes(run.derivatives))
    run.factor(run)
    miss = run.unknown = all_lanes(run.stages)
    run.rates(ahead, k, dials, miss)
    for i in range(n):
        miss[i] -= slope_ahead[i]
    run.substitute(run)
    shift = dials[SHIFT]
    for i in range(n):
        ahead[i] += miss[i]
        miss[i] = slope_ahead[i] + shift * miss[i]
    # What a second iteration would move counts as error: it shows a Jacobian that misleads.
    run.rates(ahead, k, dials, slope_ahead)
    for i in range(n):
        miss[i] -= slope_ahead[i]
    run.substitute(run)

    errors, slack, history = all_lanes(run.errors), all_lanes(run.slack), all_lanes(run.past)
    relative, most, unsolved = run.relative, 2 / run.floor, zeros()
    for j in range(1, TERMS):
        errors[j] = zeros()
    for i in range(n):
        weight = _CAUTION / (slack[i] + min(relative * abs(ahead[i]), most * slack[i]))
        past, difference = shifted(history, TERMS * i), ahead[i] - x[i]
        for j in range(1, TERMS):
            difference -= past[j]
            scaled = weight * difference
            errors[j] += scaled * scaled
        scaled = weight * miss[i]
        unsolved += scaled * scaled
    error = zeros()
    for j in range(1, TERMS):
        errors[j] += unsolved
        error += max(zeros(), 1 - abs(dials[DEGREE] - j)) * errors[j]  # Each lane's own order.
    dials[ERROR] = error
    if run.any_dense:
        run.lay_curve(run)


def lay_curve(run: Run) -> None:
    """Fill `curve` with the quartic that meets the step's polynomial at its ends and quarters."""
    spans, table = all_lanes(run.spans), all_lanes(run.weights)
    in_value, linear, square = shifted(table, TERMS), table, shifted(table, 2 * TERMS)
    constant, h = all_lanes(run.stages), spans[1]
    # Each difference's Newton polynomial, over s (1 - s), by its powers of s.
    p0, p1, p2, p3 = (0.0 - h) / spans[2], zeros(), zeros(), zeros()
    for j in range(2, TERMS):
        if j > 2:
            a, b = (spans[j - 1] - h) / spans[j], h / spans[j]
            p0, p1, p2, p3 = a * p0, a * p1 + b * p0, a * p2 + b * p1, b * p2
        constant[j] = in_value[j] * (p0 + 3 / 32 * p3)
        linear[j] = in_value[j] * (p1 - 11 / 16 * p3)
        square[j] = in_value[j] * (p2 + 3 / 2 * p3)
    x, ahead, curve = all_lanes(run.x), all_lanes(run.ahead), all_lanes(run.curve)
    for i in range(run.size):
        past, c = shifted(all_lanes(run.past), TERMS * i), shifted(curve, 4 * i)
        difference = c[0] = ahead[i] - x[i]
        c1 = c2 = c3 = zeros()
        for j in range(2, TERMS):
            difference -= past[j - 1]
            c1 += constant[j] * difference
            c2 += linear[j] * difference
            c3 += square[j] * difference
        c[1], c[2], c[3] = c1, c2, c3
