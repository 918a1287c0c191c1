"""If the truth is drawn from the prior, its rank among the posterior's draws is uniform."""

from dataclasses import replace

import numpy as np
import pytest

from support.calibration import FALSE_ALARMS, PROBLEMS, calibrate

STUDY = pytest.mark.study
APPROXIMATE = [
    ("steady", "sfabc"),
    ("labelling", "sfabc"),
    ("steady", "abc"),
    ("labelling", "abc"),
    ("ode", "abc"),
]


def is_calibrated(result):
    low, high = result.band
    covers = (low <= result.covered).all() and (result.covered <= high).all()
    return covers and result.uniformity > FALSE_ALARMS


@pytest.mark.parametrize(
    ("problem", "sets"),
    [
        ("steady", 60),
        ("labelling", 10),
        ("ode", 20),
        *(pytest.param(problem, 200, marks=STUDY) for problem in PROBLEMS),
    ],
)
def test_the_default_method_is_calibrated_and_seldom_warns(problem, sets):
    result = calibrate(problem, "auto", sets)
    print(f"\n{problem}, default method, {result}")
    assert is_calibrated(result)
    assert result.alarms <= 0.1 * sets


@pytest.mark.parametrize(("width", "shift"), [(0.5, 0), (1, 1)])
def test_intervals_that_are_too_narrow_or_shifted_would_fail(width, shift):
    result = calibrate("steady", "auto", 60)
    logs = np.log(result.draws)
    centre, spread = logs.mean(axis=1, keepdims=True), logs.std(axis=1, keepdims=True)
    wrong = np.exp(centre + width * (logs - centre) + shift * spread)
    assert not is_calibrated(replace(result, draws=wrong))


@pytest.mark.parametrize(
    ("problem", "method", "sets", "draws"),
    [
        ("steady", "sfabc", 10, 300),
        *(pytest.param(*case, 50, 1000, marks=STUDY) for case in APPROXIMATE),
    ],
)
def test_approximate_methods_cover_the_truth_and_seldom_warn(problem, method, sets, draws):
    result = calibrate(problem, method, sets, draws)
    print(f"\n{problem}, {method}, {result}")
    assert (result.covered >= result.band[0]).all()
    assert result.alarms <= 0.1 * sets
