"""The likelihood of time courses against SciPy's densities at closed-form solutions."""

import numpy as np
import pytest
from scipy import stats

import crnlang
from crnlang.errors import DataError, UnsupportedError
from crnlang.inference.ode.likelihood import OdeLikelihood
from crnlang.inference.ode.predictions import OdePredictor
from crnlang.observations import Observations
from crnlang.streams import Stream

DECAY = """
species X = dose
input dose = 1
input gain = 1
param k ~ loguniform(0.01, 10)
param spread ~ uniform(0, 1)
X -> 0 @ k
dynamics ode
"""
NOISY = """
observe a ~ normal(gain * X, spread * (1 + t))
observe b ~ lognormal(log(X), spread)
observe c ~ poisson(gain * X)
observe d ~ binomial(X, spread)
"""
PARTICLES = np.array([[0.3, 0.5], [0.35, 0.4], [0.2, 0.6]])


def draw_data(rows=60):
    rng = np.random.default_rng(5)
    times, dose, gain = (rng.choice(v, rows) for v in ([0, 1, 2.5], [40.0, 90], [1.0, 2]))
    x = dose * np.exp(-0.3 * times)
    columns = [rng.normal(gain * x), rng.lognormal(np.log(x), 0.5), rng.poisson(gain * x)]
    values = np.column_stack([*columns, rng.binomial(x.astype(int), 0.5)])
    values[:, 1:][rng.random((rows, 3)) < 0.2] = np.nan
    return Observations(tuple("abcd"), values, times, {"dose": dose, "gain": gain})


def by_hand(data, k, spread):
    x, gain = data.inputs["dose"] * np.exp(-k * data.times), data.inputs["gain"]
    a, b, c, d = data.values.T
    below, above = (stats.binom.pmf(d, np.floor(x) + up, spread) for up in (0, 1))
    terms = [
        stats.norm.logpdf(a, gain * x, spread * (1 + data.times)),
        stats.lognorm.logpdf(b, spread, scale=x),
        stats.poisson.logpmf(c, gain * x),
        np.log(below + x % 1 * (above - below)),
    ]
    return np.sum(terms, where=~np.isnan(data.values.T))


def test_every_noise_law_matches_scipy_with_inputs_replicates_and_gaps():
    data = draw_data()
    ours = OdeLikelihood(crnlang.parse(DECAY + NOISY), data).log_likelihood(PARTICLES)
    assert ours == pytest.approx([by_hand(data, *particle) for particle in PARTICLES], rel=1e-5)


def test_residuals_are_standard_at_the_truth():
    model = crnlang.parse(DECAY + NOISY)
    rows, truth = draw_data(2000), PARTICLES[:1]
    values = OdeLikelihood(model, rows).predict(truth, np.arange(2000), Stream(1))[0]
    likelihood = OdeLikelihood(model, Observations(rows.names, values, rows.times, rows.inputs))
    total, residuals = likelihood.both(truth)
    assert total == likelihood.log_likelihood(truth)
    # The mean square of 2,000 standard normals has a standard error of sqrt(2 / 2000).
    assert (residuals.reshape(4, -1) ** 2).mean(axis=1) == pytest.approx(1, abs=4 * 0.032)


def test_invalid_particles_are_nan_and_workers_change_nothing():
    likelihood = OdeLikelihood(crnlang.parse(DECAY + NOISY), draw_data())
    particles = np.random.default_rng(2).uniform([0.1, 0.3], [0.4, 0.7], (700, 2))
    particles[:2] = [[-1000, 0.5], [0.3, -0.5]]
    one = likelihood.log_likelihood(particles)
    assert np.isnan(one).tolist() == [True, True] + [False] * 698
    assert np.array_equal(one, likelihood.log_likelihood(particles, workers=2), equal_nan=True)


def test_a_regression_needs_no_species():
    text = """
    input u = 0
    input v = 0
    param a ~ normal(0, 1)
    param b ~ normal(0, 1)
    observe y ~ normal(2 + a * u + a * b * v^2 - b, 0.5)
    dynamics ode
    """
    u, v, y = np.random.default_rng(1).normal(size=(3, 30))
    data = Observations(("y",), y[:, None], None, {"u": u, "v": v})
    a, b = PARTICLES.T[..., None]
    means = 2 + a * u + a * b * v**2 - b
    assert OdePredictor(crnlang.parse(text), data).means(PARTICLES)[..., 0] == pytest.approx(means)
    ours = OdeLikelihood(crnlang.parse(text), data).log_likelihood(PARTICLES)
    assert ours == pytest.approx(stats.norm.logpdf(y, means, 0.5).sum(axis=1))


@pytest.mark.parametrize(
    ("observe", "value", "error", "message"),
    [
        ("observe y = X", 1, UnsupportedError, "`y` has no noise law"),
        ("observe y ~ lognormal(log(X), 1)", 0, DataError, "row 2: error: `y` is 0"),
        ("observe y ~ poisson(X)", 2.5, DataError, "gives only counts"),
        ("input z ~ gamma(2, 1)\nobserve y ~ poisson(z * X)", 1, UnsupportedError, "method abc"),
    ],
)
def test_what_has_no_likelihood_is_refused(observe, value, error, message):
    data = Observations(("y",), np.array([[1.0], [value]]), np.array([0.0, 1]))
    with pytest.raises(error, match=message):
        OdeLikelihood(crnlang.parse(DECAY + observe), data)
