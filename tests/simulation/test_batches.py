"""The simulator as inference uses it: many rows at once, failures that stay in their row."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg, stats

import crnlang
from crnlang.backends.simulation import movers
from crnlang.backends.simulation.compile import compile_simulator
from crnlang.backends.simulation.movers import movers_for
from crnlang.backends.simulation.predictor import Predictor
from crnlang.backends.simulation.protocols import Settings
from crnlang.backends.simulation.sparse import SparseMover
from crnlang.observations import Observations
from crnlang.streams import Stream
from support.simulated import follows_counts, has_moments

GROWTH = crnlang.parse("""
species X = 100
param k = 100 ~ uniform(-1, 1000)
param growth = 0 ~ uniform(0, 100)
input dose = 1
0 -> X @ k * dose
X -> 2 X @ growth
X -> 0 @ 1
observe x = X
observe noisy ~ normal(X, 3)
""")


def data_at(times, doses):
    return Observations(("x", "noisy"), np.zeros((len(times), 2)), times, {"dose": doses})


def under(engine):
    return crnlang.parse(f"{GROWTH.text}dynamics {engine}")


@pytest.mark.parametrize("dynamics", ["jump", "langevin", "ode"])
def test_each_row_of_the_data_has_its_own_time_and_input(dynamics):
    times, doses = np.tile([0.5, 2, 2], 5000), np.tile([1.0, 1, 3], 5000)
    particles = np.array([[100.0, 0], [300, 0]])
    predicted = Predictor(under(dynamics), data_at(times, doses)).predict(
        particles, None, Stream(1)
    )
    for (k, _), values in zip(particles, predicted, strict=True):
        for kind in range(3):
            left, level = np.exp(-times[kind]), k * doses[kind]
            variance = (level + 100 * left) * (1 - left) * (dynamics != "ode")
            assert has_moments(values[kind::3, 1], 100 * left + level * (1 - left), variance + 9)


@pytest.mark.parametrize("dynamics", ["jump", "langevin"])
def test_a_failure_stays_in_its_row_and_workers_change_nothing(dynamics):
    particles = np.array([[100.0, 0], [100, 90], [np.nan, 0], [100, 0]])
    data = data_at(np.full(300, 9.0), np.ones(300))
    predictor = Predictor(under(dynamics), data, Settings(max_events=10_000))
    one, three = (predictor.predict(particles, None, Stream(2), workers) for workers in (1, 3))
    np.testing.assert_array_equal(one, three)
    assert np.isnan(one[1:3]).all()
    assert np.isfinite(one[[0, 3]]).all()
    assert abs(np.corrcoef(one[0, :, 0], one[3, :, 0])[0, 1]) < 4.5 / np.sqrt(300)


@pytest.mark.parametrize("step", [0.1, 0.0005], ids=["stored normals", "too many to store"])
def test_common_noise_makes_cells_smooth_in_the_parameters(step):
    data = data_at(np.tile([1.0, 2.0], 1000), np.ones(2000))
    predictor = Predictor(under("langevin"), data, Settings(step=step, common_noise=True))
    particles = np.array([[200.0, 0], [201, 0], [202, 0]])
    low, middle, high = predictor.predict(particles, None, Stream(3))
    np.testing.assert_allclose(middle, (low + high) / 2, atol=2e-3)
    np.testing.assert_array_equal(middle, predictor.predict(particles[1:2], None, Stream(3))[0])
    left = np.exp(-2)
    assert has_moments(low[1::2, 0], 200 - 100 * left, (200 + 100 * left) * (1 - left), 0.01)


def test_an_unstable_fixed_step_fails_its_row():
    settings = Settings(step=1.0, common_noise=True)
    constants = np.array([[100.0, 0, 1], [100, 50, 1]])
    runs = compile_simulator(replace(GROWTH, dynamics="langevin"), settings).run(
        constants, 20, np.array([50.0]), Stream(1)
    )
    assert list(runs.failed) == [False, True]


def ring(size, extra=""):
    """Molecules hop around a ring, so each site's count is binomial."""
    lines = [f"species {', '.join(f'X{i}' for i in range(1, size))}, X0 = 40, A = 6, B = 4, C = 4"]
    lines += [f"X{i} <-> X{(i + 1) % size} @ {1 + i % 3}, 0.5" for i in range(size)]
    return crnlang.parse("\n".join([*lines, extra]))


def test_a_large_sparse_network_is_exact():
    size, rates = 150, "2 A -> 0 @ 0.3\nB + C -> C @ 0.1\nC => 0 @ piecewise(0, 1: 1 + 0 * C^2)"
    model = ring(size, rates)
    assert isinstance(movers_for(model, Settings()).choose(False, False, (1, 6000), 1), SparseMover)
    cells = crnlang.simulate(model, cells=6000, times=[1, 3], track=True, seed=1, workers=2)
    hops = np.zeros((size, size))
    for i in range(size):
        hops[(i + 1) % size, i], hops[i, (i + 1) % size] = 1 + i % 3, 0.5
    for time, group in cells.groupby("time"):
        shares = linalg.expm(time * (hops - np.diag(hops.sum(axis=0))))[:, 0]
        for site in (0, 1, 3, size - 1):
            assert follows_counts(group[f"X{site}"], stats.binom(40, shares[site]))
        assert not follows_counts(group.X1, stats.binom(40, 1.1 * shares[1]))
    early, late = cells[cells.time == 1], cells[cells.time == 3]
    pairs = 0.3 * np.array([0, 1, 6, 15])
    assert follows_counts(early.A // 2, linalg.expm(np.diag(pairs[1:], 1) - np.diag(pairs))[:, 3])
    assert follows_counts(early.B, stats.binom(4, np.exp(-0.4)))
    assert follows_counts(4 - late.C, np.r_[stats.poisson(2).pmf(range(4)), stats.poisson(2).sf(3)])
    alone = crnlang.simulate(model, cells=6000, times=3, seed=1, workers=1)
    np.testing.assert_array_equal(alone, late)


def test_a_large_network_reports_an_invalid_rate():
    with pytest.raises(crnlang.ModelError, match=r"`0 => A @ .*` is negative"):
        crnlang.simulate(ring(150, "0 => A @ 7.5 - A"), cells=3, times=50)


def test_a_network_too_large_for_one_generated_step_is_refused(monkeypatch):
    monkeypatch.setattr(movers, "MAX_LANE_REACTIONS", 100)
    assert len(crnlang.simulate(ring(60), cells=3, times=1)) == 3
    with pytest.raises(crnlang.CrnlangError, match="120 reactions; the limit is 100"):
        crnlang.simulate(ring(60), times=1, engine="cle")
