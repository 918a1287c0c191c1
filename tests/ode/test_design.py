"""`initial`, `final` and `peak`, and the distances made of them."""

import numpy as np
import pytest

import crnlang
from crnlang.backends.ode.design import Design
from crnlang.backends.ode.solver import LOOSE, TIGHT

pytestmark = pytest.mark.usefixtures("either_stiff_method")

# After the step, X - 1 = size * (exp(-a t) - exp(-b t)) * a / (b - a) + leak * (1 - exp(-b t)).
PULSE = """
species Memory, X
param a ~ uniform(0, 9)
param b ~ uniform(0, 9)
param size ~ uniform(-9, 9)
param leak ~ uniform(0, 1)
param of_peak ~ uniform(0, 1)
let signal = piecewise(0, 0: 1)
0 => Memory @ a * (signal - Memory)
0 => X @ size * a * (signal - Memory) + b * (1 + leak * signal - X)
start steady
distance of_peak * peak(X) + (1 - of_peak) * (final(X) - initial(X))
goal abs(peak(X) - initial(X)) > 0.2
"""


@pytest.mark.parametrize(("accuracy", "close"), [(TIGHT, 1e-6), (LOOSE, 5e-3)])
def test_summaries_match_the_closed_form(accuracy, close):
    rng = np.random.default_rng(3)
    a, b = 10 ** rng.uniform(-2, 2, (2, 200))
    size = rng.uniform(-0.9, 3, 200)
    when = np.log(b / a) / (b - a)
    height = size * a / (b - a) * (np.exp(-a * when) - np.exp(-b * when))
    design = Design(crnlang.parse(PULSE))
    peaks = design.evaluate(np.column_stack([a, b, size, 0 * a, 1 + 0 * a]), accuracy)
    assert peaks.distance == pytest.approx(1 + height, rel=close, abs=close)
    clear = abs(abs(height) - 0.2) > close
    assert np.array_equal(peaks.goal[clear], abs(height[clear]) > 0.2)
    finals = design.evaluate(np.column_stack([a, b, size, 0.3 + 0 * a, 0 * a]), accuracy)
    assert finals.distance == pytest.approx(0.3, abs=close)


def test_a_run_may_end_at_a_given_time():
    scores = Design(crnlang.parse(PULSE), time=0.5).evaluate(np.array([[1.0, 2, 0, 1, 0]]))
    assert scores.distance == pytest.approx(1 - np.exp(-1))


def test_a_run_that_does_not_settle_is_infinitely_far():
    scores = Design(crnlang.parse(PULSE)).evaluate(np.array([[1.0, -1, 1, 0, 1], [1, 2, 1, 0, 1]]))
    assert scores.distance == pytest.approx([np.inf, 1.25])
    assert scores.goal.tolist() == [False, True]


def test_a_peak_sees_the_state_on_both_sides_of_an_event():
    text = "species X\n0 -> X @ t < 9\nat t = 7: X = -3\ndistance 100 * peak(X) + final(X)"
    assert Design(crnlang.parse(text)).evaluate(np.empty((1, 0))).distance == pytest.approx(699)


def test_a_distance_of_parameters_needs_no_species():
    model = crnlang.parse("param a ~ uniform(-5, 5)\ndistance sqrt(a)\ngoal a > 1")
    scores = Design(model).evaluate(np.array([[4.0], [0.25], [-1]]))
    assert scores.distance.tolist() == [2, 0.5, np.inf]
    assert scores.goal.tolist() == [True, False, False]


def test_runs_stay_inside_the_poles_of_saturating_rates():
    text = """
    species A = 0.5, B = 0.5
    param up ~ uniform(0, 9)
    param down ~ uniform(0, 9)
    param K ~ uniform(0, 9)
    0 => A @ up * piecewise(0.5, 0: 0.6) * (1 - A) / (1 - A + K)
    B => 0 @ down * A * B / (B + K)
    start steady
    distance abs(peak(A) - 1) + abs(final(B))
    """
    constants = 10 ** np.random.default_rng(1).uniform(-1.5, 1, (500, 3))
    design = Design(crnlang.parse(text))
    assert design.evaluate(constants).distance.max() < 1e-6
    # A loose step may still leap a narrow zone of saturation, which is why designs are checked.
    assert np.mean(design.evaluate(constants, LOOSE).distance < 5e-3) > 0.99
