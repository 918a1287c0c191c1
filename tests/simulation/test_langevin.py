"""The Langevin equation at its default step, against exact moments and stationary densities."""

import numpy as np
import pytest
from scipy import integrate, linalg, stats

from crnlang import ModelError, RunError
from crnlang.workflow.simulation import SimulationWarning
from support.simulated import follows_density, has_moments

BIRTH_DEATH = (
    "species X = 50; param k = 400; param d = 1; 0 -> X @ k; X -> 0 @ d; dynamics langevin"
)
# What the step control promises: the share of the sd by which a mean may err, and of a variance.
BIAS = 0.015


def linear_moments(changes, constant, slopes, start, time):
    """The mean and covariance of a network with propensities `constant + slopes @ x`."""
    size, drift = len(start), changes @ slopes

    def derivative(_, y):
        rates, covariance = constant + slopes @ y[:size], y[size:].reshape(size, size)
        spread = drift @ covariance + covariance @ drift.T + (changes * rates) @ changes.T
        return np.r_[changes @ rates, spread.ravel()]

    first = np.r_[start, np.zeros(size**2)]
    y = integrate.solve_ivp(derivative, (0, time), first, "LSODA", rtol=1e-9, atol=1e-9).y[:, -1]
    return y[:size], y[size:].reshape(size, size)


@pytest.mark.parametrize(("k", "time"), [(400, 0.3), (400, 8), (1e7, 1)])
def test_birth_and_death_have_exact_moments(simulate, k, time):
    amounts, left = simulate(BIRTH_DEATH, times=time, set={"k": k}).X, np.exp(-time)
    mean, variance = 50 * left + k * (1 - left), (k + 50 * left) * (1 - left)
    assert has_moments(amounts, mean, variance, BIAS)
    assert not has_moments(amounts, mean, 1.1 * variance, BIAS)
    assert not has_moments(amounts, mean + 0.1 * np.sqrt(variance), variance, BIAS)


@pytest.mark.parametrize("seed", range(3))
def test_random_linear_networks_have_exact_moments(simulate, seed):
    rng = np.random.default_rng(seed)
    lines, changes, slopes = ["species A = 300, B = 80, C = 500"], [], []
    for source in [0, 1, 2, *rng.integers(3, size=4)]:
        products, rate = rng.multinomial(rng.integers(3), [1 / 3] * 3), 10 ** rng.uniform(-1, 0.3)
        right = " + ".join(np.repeat(list("ABC"), products)) or "0"
        lines.append(f"{'ABC'[source]} -> {right} @ {rate}")
        changes.append(products - np.eye(3)[source])
        slopes.append(rate * np.eye(3)[source])
    lines += [f"0 -> 2 {name} @ 100" for name in "ABC"]
    changes, slopes = np.vstack([changes, 2 * np.eye(3)]).T, np.vstack([slopes, np.zeros((3, 3))])
    mean, covariance = linear_moments(changes, np.r_[[0] * 7, [100] * 3], slopes, [300, 80, 500], 1)
    amounts = simulate("\n".join(lines), times=1, engine="cle")[list("ABC")].to_numpy()
    for weights in [*np.eye(3), np.array([1, -1, 0]), np.ones(3)]:
        assert has_moments(amounts @ weights, mean @ weights, weights @ covariance @ weights, BIAS)


def test_a_stiff_network_needs_no_tuning(simulate):
    cells = simulate(
        "species A = 1000, B; A <-> B @ 400, 200; B -> 0 @ 1", times=0.5, engine="cle", cells=5000
    )
    shares = linalg.expm(0.5 * np.array([[-400, 200], [400, -201]]))[:, 0]
    for amounts, share in [(cells.A, shares[0]), (cells.A + cells.B, shares.sum())]:
        assert has_moments(amounts, 1000 * share, 1000 * share * (1 - share), BIAS)


def test_a_nonlinear_network_reaches_itos_stationary_density(simulate):
    text = """species X = 40; 0 => X @ 30 + 60 * hill(X, 60, 4); X -> 0 @ 1
    dynamics langevin; start steady"""
    x = np.linspace(1, 200, 4001)
    births = 30 + 60 * x**4 / (60**4 + x**4)

    def law(power):
        exponent = integrate.cumulative_trapezoid(2 * (births - x) / (births + x), x, initial=0)
        density = np.exp(exponent) / (births + x) ** power
        return stats.rv_histogram((density[1:] + density[:-1], x), density=False)

    amounts = simulate(text, cells=40_000).X
    assert follows_density(amounts, law(1))
    assert not follows_density(amounts, law(0.5))  # Stratonovich's.


def test_a_short_pulse_is_not_stepped_over(simulate):
    text = "species X = 100; 0 -> X @ 1e5 * exp(-((t - 7) / 0.01)^2) + piecewise(0, 9: 100)"
    made = 1000 * np.sqrt(np.pi) + 100
    assert has_moments(simulate(text, times=10, engine="cle", cells=4000).X, 100 + made, made, BIAS)


def test_tracked_paths_have_the_right_increments_within_a_step(simulate):
    text = "species X = 100; 0 -> X @ 400; dynamics langevin"
    paths = simulate(text, times="0:1:0.005", track=True, cells=200).X.to_numpy().reshape(200, -1)
    assert follows_density(np.diff(paths), stats.norm(2, np.sqrt(2)))


def test_a_trigger_is_met_without_overshoot(simulate):
    text = "species X = 100, At; 0 -> X @ 200; when X > 200 and At == 0: At = t; dynamics langevin"
    passage = simulate(text, times=2, cells=5000).At
    shape = 100**2 / 200
    assert follows_density(passage, stats.invgauss(0.5 / shape, scale=shape))


def test_division_halves_with_binomial_noise(simulate):
    text = "species X; 0 -> X @ 100; divide every 2: X; start steady; dynamics langevin"
    assert has_moments(simulate(text, times=0.5).X, 250, 250, BIAS)


@pytest.mark.parametrize(
    "reactions",
    [
        "0 -> X @ 1; X -> 0 @ 1",
        "0 -> X @ 1; 2 X -> 0 @ 1",
        "0 -> X @ 1; X => 0 @ 3 * sqrt(X) / (0.2 + X) + X^2",
    ],
)
def test_low_counts_give_a_warning_and_no_nan(simulate, reactions):
    with pytest.warns(SimulationWarning, match="counts of `X` are too low"):
        cells = simulate(f"species X = 1; {reactions}", times=10, engine="cle", cells=1000)
    assert (cells.X.abs() < 30).all()


def test_a_fixed_step_converges_at_second_order(simulate):
    exact = 50 * np.exp(-1) + 1e9 * (1 - np.exp(-1))
    runs = [simulate(BIRTH_DEATH, times=1, set={"k": 1e9}, step=h, cells=100) for h in (0.1, 0.05)]
    assert (runs[0].X.mean() - exact) / (runs[1].X.mean() - exact) == pytest.approx(4, rel=0.1)


def test_a_rate_that_turns_nan_names_its_line(simulate):
    with pytest.raises(ModelError, match="is not a number at t = ") as caught:
        simulate(
            "species X = 50; 0 -> X @ 99; 0 => X @ sqrt(90 - X)", times=5, engine="cle", cells=9
        )
    assert caught.value.where.line == 3


def test_an_explosion_names_its_line(simulate):
    with pytest.raises((RunError, ModelError), match="`2 X -> 3 X @ 1`"):
        simulate("species X = 50; 2 X -> 3 X @ 1", times=5, engine="cle", cells=9)
