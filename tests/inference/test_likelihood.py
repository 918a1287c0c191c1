"""The likelihood of rows with inputs, gaps and many cells; and data that a model cannot produce."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import crnlang
from crnlang.inference import exact
from crnlang.inference.likelihood import likelihood_for
from crnlang.observations import Observations
from crnlang.streams import Stream


def model_of(text):
    return crnlang.parse("\n".join(["param k ~ loguniform(1, 100)", *text.split("; ")]))


RATES = np.array([[20.0], [30.0], [45.0]])
CAPTURED = "species X; input c = 1; 0 <-> X @ k, 1; start steady; observe n ~ binomial(X, c)"


@pytest.mark.parametrize("cells", [20, 5000])
def test_capture_for_each_cell_is_interpolated(cells):
    rng = np.random.default_rng(0)
    capture = rng.beta(2, 6, cells)
    counts = rng.poisson(30 * capture)
    data = Observations(("n",), counts[:, None] * 1.0, inputs={"c": capture})
    expected = stats.poisson.logpmf(counts, RATES * capture).sum(axis=1)
    found = likelihood_for(model_of(CAPTURED), data).log_likelihood(RATES)
    assert found == pytest.approx(expected, rel=1e-4)


def test_a_rate_that_is_invalid_at_one_input_is_named():
    model = model_of("species X; input c = 1; 0 <-> X @ k * (2 - c), 1; start steady")
    with pytest.raises(crnlang.ModelError, match=r"(?s):4:.* rate is -"):
        crnlang.infer(model, pd.DataFrame({"X": [3, 1, 0], "c": [0, 1, 3]}), quiet=True)


def test_continuous_times_are_not_interpolated_across_an_event():
    model = model_of("species X; 0 <-> X @ k, 1; at t = 2: X = 0")
    rng = np.random.default_rng(1)
    times = rng.uniform(0, 4, 800)
    grown = 1 - np.exp(-(times % 2))
    counts = rng.poisson(30 * grown)
    data = Observations(("X",), counts[:, None] * 1.0, times)
    expected = stats.poisson.logpmf(counts, RATES * grown).sum(axis=1)
    assert likelihood_for(model, data).log_likelihood(RATES) == pytest.approx(expected, rel=3e-4)


def test_a_missing_value_is_summed_out():
    model = model_of("species A, B; 0 -> A @ k; A -> B @ 10; B -> 0 @ 5; start steady")
    values = np.array([[1, 4], [np.nan, 7], [3, np.nan], [1, 4]])
    expected = np.nansum(stats.poisson.logpmf(values, RATES[..., None] / [10, 5]), axis=(1, 2))
    found = likelihood_for(model, Observations(("A", "B"), values)).log_likelihood(RATES)
    assert found == pytest.approx(expected, abs=0.01)


def test_predictions_follow_each_row_s_input():
    capture = np.tile([0.1, 0.5], 1000)
    counts = np.random.default_rng(0).poisson(30 * capture)
    data = Observations(("n",), counts[:, None] * 1.0, inputs={"c": capture})
    drawn = likelihood_for(model_of(CAPTURED), data).predict(RATES[:2], np.arange(2000), Stream(1))
    expected = RATES[:2] * [0.1, 0.5]
    assert (
        np.abs(drawn.reshape(2, -1, 2).mean(axis=1) - expected) < 4 * np.sqrt(expected / 1000)
    ).all()


@pytest.mark.parametrize("method", ["exact", "sfabc"])
def test_the_first_impossible_row_is_named(method):
    model = model_of("species A = 5, B; A <-> B @ k, 10; start steady; observe n = B")
    with pytest.raises(crnlang.DataError, match=r"row 3: .*cannot produce this row \(n = 9\)"):
        crnlang.infer(model, np.array([1, 5, 9, 7]), method=method, quiet=True)


def test_a_rate_that_is_always_invalid_is_named():
    model = model_of("species X; 0 => X @ k * (1.5 - X); X -> 0 @ 1; start steady")
    with pytest.raises(crnlang.ModelError, match=r"(?s):3:.* at X = 2"):
        crnlang.infer(model, np.array([0, 1, 1]), quiet=True)


@pytest.mark.parametrize("method", ["exact", "sfabc"])
def test_draws_do_not_depend_on_the_workers(method):
    model = model_of(
        "species A, B; 0 -> A @ k; A -> B @ 3; A + B -> 0 @ 1; B -> 0 @ 1; start steady"
    )
    cells = pd.DataFrame({"B": np.random.default_rng(0).poisson(2, 40)})
    one, two = (
        crnlang.infer(model, cells, method=method, draws=300, seed=5, workers=n, quiet=True)
        for n in (1, 2)
    )
    assert one.draws.equals(two.draws)


def test_a_hundred_thousand_cells_give_the_gamma_posterior():
    model = model_of("species X; 0 <-> X @ k, 1; start steady")
    counts = np.random.default_rng(0).poisson(7, 100_000)
    draws = crnlang.infer(model, counts, seed=1, quiet=True).draws.k
    assert stats.ks_1samp(draws, stats.gamma(counts.sum(), scale=1e-5).cdf).statistic < 0.08


def test_auto_leaves_a_likelihood_that_would_take_too_long(monkeypatch):
    model = model_of("species X; 0 -> X @ k; 2 X -> X @ 1")
    cells = crnlang.simulate(model, set={"k": 20}, cells=50, times=1, seed=1, workers=1)
    fit = partial(crnlang.infer, model, cells, seed=1, draws=100, workers=1, quiet=True)
    assert fit().method == "exact"
    monkeypatch.setattr(exact, "MAX_WORK", 1e5)
    assert (fit().method, fit(method="exact").method) == ("abc", "exact")


def test_joint_steady_counts_too_large_for_a_truncation_have_a_likelihood():
    model = model_of("species A, B; 0 -> A @ 10 * k; A -> B @ 3; B -> 0 @ 1; start steady")
    values = np.random.default_rng(0).poisson([100, 300], (50, 2))
    expected = stats.poisson.logpmf(values, 10 * RATES[1] / [3, 1]).sum()
    found = likelihood_for(model, Observations(("A", "B"), values * 1.0)).log_likelihood(RATES)
    assert found[1] == pytest.approx(expected, abs=0.1)
