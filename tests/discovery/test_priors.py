"""The priors of links against quadrature of their definitions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate

import crnlang
from crnlang.model.sparse_priors import Lasso, Sparse


@pytest.mark.parametrize("value", [0.0, 1e-7, 0.03, -0.7, 4.0])
def test_lasso_is_a_laplace_law_with_its_rate_integrated_out(value):
    def unnormalised(x):
        return integrate.quad(lambda rate: rate / 2 * np.exp(-rate * abs(x)), 0, 10)[0]

    total = integrate.quad(unnormalised, -2, 5, points=[0])[0]
    density = np.exp(Lasso(-2, 5, max_rate=10).log_density(np.array([value])))
    assert density == pytest.approx(unnormalised(value) / total, rel=1e-6)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.floats(0, 50), st.floats(0.1, 50), st.floats(0.1, 1e5), st.floats(0.001, 0.999))
def test_lasso_quantile_inverts_its_mass(below, above, max_rate, probability):
    prior = Lasso(-below, above, max_rate)
    value = prior.quantile(np.array([probability]))
    reached = prior.mass_within(np.array(below)) + np.sign(value) * prior.mass_within(abs(value))
    assert reached == pytest.approx(probability, abs=1e-8)


def test_sparse_is_zero_or_log_uniform_on_each_side():
    prior = Sparse(-1, 100, present=0.3, smallest=0.1)
    values = prior.quantile((np.arange(4000) + 0.5) / 4000)
    # Four decades share the 30%: one below zero, and three above.
    counts = np.histogram(values, [-1, -0.1, 0.1, 1, 10, 100])[0]
    assert list(counts) == [300, 2800, 300, 300, 300]
    assert (values == 0).sum() == 2800
    densities = np.exp(prior.log_density(np.array([0, 0.05, -0.5])))
    assert densities == pytest.approx([0.7, 0, 0.3 / np.log(1e4) / 0.5])


def test_smallest_defaults_to_a_200th_of_the_larger_bound():
    assert Sparse(-20, 5).smallest == Lasso(-20, 5).threshold == 0.1


@pytest.mark.parametrize(
    ("prior", "reason"),
    [
        ("sparse(1, 5)", "must hold 0"),
        ("lasso(5, -5)", "low bound below"),
        ("sparse(-5, 5, present = 1)", "between 0 and 1"),
        ("sparse(-5, 5, smallest = 5)", "inside its bounds"),
        ("sparse(-5, 5, smallest = 0)", "above zero"),
        ("lasso(-5, 5, max_rate = 0)", "above zero"),
    ],
)
def test_bad_arguments_are_refused(prior, reason):
    with pytest.raises(crnlang.ModelError, match=reason):
        crnlang.parse(f"param a ~ {prior}")
