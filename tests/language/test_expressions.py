import math

import numpy as np
import pytest

import crnlang
from crnlang.model.evaluation import evaluate


def value(text, **values):
    model = crnlang.parse(f"species X, K\nobserve y = {text}")
    return evaluate(model.observables[0].value, values)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-2^2", -4),
        ("2^3^2", 512),
        ("2^-1", 0.5),
        ("1 - 2 - 3", -4),
        ("12 / 2 / 3", 2),
        ("2 * -3 + +1", -5),
        ("(2 > 1) + (2 >= 2) + (1 != 1) + (3 == 3.0)", 3),
        ("1 + 1 < 3", 1),
        ("1 or 0 and 0", 1),
        ("not 1 < 0 and 5", 1),
        ("if(0, 1 / 0, 7)", 7),
        ("min(3, 1, 2) + max(1, 5)", 6),
        ("floor(-1.5) + ceil(1.2) + abs(-3)", 3),
        ("exp(1) * sqrt(4) + log(1) + sin(0) + cos(0)", 2 * math.e + 1),
        ("hill(2, 2, 4) + hill(0, 1, 2) + hill(-1, 1, 2)", 0.5),
        ("hill(1 / 0, 5, 2)", 1),
        ("1e-3 + .5 + 1E2", 100.501),
    ],
)
def test_constants(text, expected):
    assert value(text) == pytest.approx(expected, rel=1e-15)


def test_piecewise_takes_each_level_from_its_time_on():
    times = np.array([-1, 0, 3.999, 4, 9])
    assert value("piecewise(5, 0: 6, 4: X)", t=times, X=7).tolist() == [5, 6, 6, 7, 7]


def test_hill_is_exact_at_its_ends():
    assert value("hill(X, 10, 400)", X=np.array([0, 1e-9, 10, 1e9, np.inf])).tolist() == [
        0,
        0,
        0.5,
        1,
        1,
    ]


@pytest.mark.parametrize("text", ["(X / K)^400", "(X / 100)^400", "(X * 0.01)^400"])
def test_a_steep_power_does_not_overflow(text):
    assert value(text, X=101.0, K=100.0) == pytest.approx(1.01**400)


@pytest.mark.parametrize("shift", [2.5, 700.5, 800.5])
def test_an_exponential_keeps_its_shift(shift):
    assert value(f"exp(X - {shift})", X=shift + 15) == pytest.approx(math.exp(15))
    assert value(f"1 / (1 + exp(({shift} - X) / 0.3))", X=shift) == pytest.approx(0.5)


def test_whole_quotients_stay_whole():
    counts = np.arange(5000)
    for divisor in (3, 7, 10, 49):
        assert (
            value(f"floor((X + K) / {divisor})", X=counts, K=11) == (counts + 11) // divisor
        ).all()
        assert (value("floor(X / K)", X=counts, K=divisor) == counts // divisor).all()


@pytest.mark.parametrize(
    "text", ["abs(X^K)", "abs(exp(sqrt(X)))", "log(X)", "sqrt(-2 * X * X)", "X^(1 / 3)"]
)
def test_what_has_no_real_value_is_nan(text):
    assert math.isnan(value(text, X=-2.0, K=0.5))
