"""SFABC's fast feasibility test against the published LP, and both against the truth."""

import numpy as np
import pytest
from scipy import optimize

import crnlang
from crnlang.backends.cme import lp
from crnlang.backends.cme.cone import Cone
from crnlang.backends.cme.hull import hull_distances
from crnlang.backends.cme.relaxations import compile_relaxation
from crnlang.backends.cme.statistics import Refinement, Targets
from crnlang.backends.cme.steady import SteadyLaws
from crnlang.backends.cme.steady_lp import SteadyConstraints
from crnlang.backends.cme.tight import RayRelaxation
from crnlang.inference.comparison import compare_laws
from crnlang.inference.conditions import Conditions
from crnlang.inference.coordinates import Coordinates
from crnlang.inference.distances import L1, Moments
from crnlang.model.constants import constants_for
from crnlang.observations import Observations
from support.master_equation import random_network, stationary_law

BIRTH_DEATH = "species X\nparam k ~ loguniform(1, 2000)\n0 <-> X @ k, 1\nstart steady"
TELEGRAPH = """
species Off = 1, On, X
param on ~ loguniform(0.03, 30)
param off ~ loguniform(0.03, 30)
param made ~ loguniform(0.03, 1000)
Off <-> On @ on, off
On -> On + X @ made
X -> 0 @ 1
start steady
observe x = X
"""


def comparison_for(model, counts, distance):
    data = Observations((model.measured[0].name,), counts[:, None].astype(float))
    return compare_laws(distance, Conditions((model,), data), pilot=None)


def both_distances(model, counts, distance, particles, rng):
    comparison = comparison_for(model, counts, distance)
    laws = SteadyLaws(model, comparison.queries)
    cone = Cone(laws, np.full(len(laws.start), 8))
    space = Coordinates.of(model)
    constants = constants_for(model, space.to_values(space.draw(particles, rng)))
    targets = Targets(comparison.resamplings[0].draw(particles, rng), np.arange(particles), 1)
    fast = RayRelaxation(cone, comparison.statistics)
    plain = lp.LpRelaxation(SteadyConstraints([cone], comparison.queries), comparison.statistics)
    return [test.nearest(constants, targets, np.inf, 1).distances.ravel() for test in (fast, plain)]


def assert_agreement(fast, plain, tolerances):
    unsolved = np.isnan(plain)
    print(f"{len(plain)} LPs, {unsolved.sum()} unsolved, gap {np.nanmax(abs(fast - plain)):.2g}")
    assert not np.isnan(fast).any()
    assert unsolved.mean() < 0.01
    for tolerance in tolerances:
        clear = ~unsolved & (np.abs(fast / tolerance - 1) > 0.01)
        assert ((fast <= tolerance) == (plain <= tolerance))[clear].all()
        assert 0 < (fast <= tolerance).sum() < len(fast)  # Both verdicts occur.


@pytest.mark.parametrize("networks", [8, pytest.param(100, marks=pytest.mark.study)])
@pytest.mark.parametrize(("distance", "tolerances"), [(Moments(), (2, 5)), (L1(), (0.2, 0.4))])
def test_rays_agree_with_the_lp_on_random_networks(distance, tolerances, networks):
    results = []
    for seed in range(networks):
        rng = np.random.default_rng(seed)
        text, jumps = random_network(rng)
        law = stationary_law((2, 40, 20), jumps).sum(axis=(0, 2))
        counts = rng.choice(40, 200, p=law / law.sum())
        results.append(both_distances(crnlang.parse(text), counts, distance, 15, rng))
    assert_agreement(*np.hstack(results), tolerances)


@pytest.mark.parametrize("particles", [150, pytest.param(2000, marks=pytest.mark.study)])
def test_rays_agree_with_the_lp_at_high_counts_over_a_wide_prior(particles):
    rng = np.random.default_rng(0)
    counts = rng.poisson(100 * rng.beta(1, 6, 200))
    assert_agreement(
        *both_distances(crnlang.parse(TELEGRAPH), counts, Moments(), particles, rng), (10, 15)
    )


@pytest.mark.parametrize("summed", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_the_small_simplex_matches_scipy(seed, summed):
    rng = np.random.default_rng(seed)
    count, size = rng.integers(1, 30), rng.integers(1, 9)
    corners, target = rng.normal(3, 2, (count, size)), rng.normal(3, 4, size)
    slack = np.eye(size) if summed else np.ones((size, 1))
    rows = np.block(
        [[corners.T, -slack], [-corners.T, -slack], [np.ones((1, count)), 0 * slack[:1]]]
    )
    cost = np.append(np.zeros(count), np.ones(slack.shape[1]))
    expected = optimize.linprog(cost, rows, [*target, *-target, 1]).fun
    found, weights = np.empty((1, 1)), np.zeros((1, count))
    hull_distances(
        corners[None], target[None], np.zeros(1, dtype=int), summed, np.inf, found, weights
    )
    assert found[0, 0] == pytest.approx(expected, abs=1e-7)


class PlainMean:
    norm = "max"

    def features(self, seen, counts):
        return lambda values: values * np.sqrt(counts.sum() / 10)


@pytest.mark.parametrize("kind", ["tight", "lp"])
@pytest.mark.parametrize("distance", [Moments(), PlainMean()])
def test_the_zero_vector_is_no_solution(kind, distance):
    model, rng = crnlang.parse(BIRTH_DEATH), np.random.default_rng(0)
    comparison = comparison_for(model, rng.poisson(10, 300), distance)
    refinement = Refinement(1e-4, typical=None)
    test = compile_relaxation(model, comparison.queries, comparison.statistics, kind, refinement)
    targets = Targets(comparison.resamplings[0].draw(1, rng), np.zeros(2, dtype=int), 1)
    true, far = test.nearest(np.array([[10.0], [1000.0]]), targets, np.inf, 1).distances.ravel()
    assert true < 4 < 10 < far


def test_an_unsolved_lp_is_reported_and_leaves_the_posterior_alone(monkeypatch):
    solve, calls = lp.solve_program, iter(range(10**9))
    monkeypatch.setattr(lp, "solve_program", lambda p: solve(p) if next(calls) % 4 else None)
    model = crnlang.parse(BIRTH_DEATH.replace("1, 2000", "2, 4"))
    counts = np.random.default_rng(0).poisson(3, 200)
    options = {"method": "sfabc", "tolerance": (1.5,), "draws": 200, "seed": 1, "quiet": True}
    plain = crnlang.infer(model, counts, relaxation="lp", workers=1, **options)
    assert any("could not be evaluated" in warning for warning in plain.warnings)
    # With a flat prior on log k the posterior is Gamma(total, 1 / cells); allow 4 standard errors.
    error = plain.draws.k.std() / np.sqrt(plain.summary().ess[0])
    assert plain.draws.k.mean() == pytest.approx(counts.mean(), abs=4 * error)
