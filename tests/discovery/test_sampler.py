"""The chains against laws that are known exactly: priors, and enumerations of regressions."""

import itertools

import numpy as np
import pytest
from scipy import stats

import crnlang
from crnlang.inference.sling import moves
from crnlang.inference.sling.atlas import Atlas
from crnlang.inference.sling.chains import Chains, Guide
from crnlang.inference.sling.search import Search
from crnlang.inference.sling.space import Space
from crnlang.inference.sling.targets import Budget, Loss, Scores, Target
from crnlang.model.priors import Gamma, LogUniform, Normal
from crnlang.model.sparse_priors import Lasso, Sparse
from support.discovery import lasso_inclusion

PRIORS = (
    Sparse(-2, 20, present=0.4),
    Sparse(0, 5),
    Lasso(-100, 100),
    Lasso(-5, 3, max_rate=10),
    Normal(1, 2),
    LogUniform(0.1, 10),
    Gamma(2, 3),
)
LEVELS = np.linspace(0.02, 0.98, 49)
CHAINS = 2500


def gap_from_prior(particles):
    """The largest gap between a column's distribution function and its prior's."""
    fine = (np.arange(20_000) + 0.5) / 20_000
    gaps = []
    for prior, column in zip(PRIORS, particles.T, strict=True):
        marks = prior.quantile(LEVELS)
        exact = (prior.quantile(fine)[:, None] <= marks).mean(axis=0)  # Above LEVELS at an atom.
        gaps.append(np.abs((column[:, None] <= marks).mean(axis=0) - exact).max())
    return max(gaps)


def dkw_bound(draws):
    """Independent draws of a correct sampler exceed this once in 10,000 seeds."""
    return np.sqrt(np.log(2 * len(PRIORS) / 1e-4) / (2 * draws))


def chains_without_data(starts_from_prior=True):
    space, rng = Space(PRIORS), np.random.default_rng(1)
    target = Target(lambda particles: Scores(np.zeros(len(particles))), Loss(), Budget(0))
    starts = space.draw(rng, CHAINS if starts_from_prior else 1)
    chains = Chains(space, target, np.resize(starts, (CHAINS, space.size)), rng)
    chains.tuning = False
    return chains


def misleading_atlas(space):
    """Charts of a posterior far from the prior, with links that trade against the others."""

    def score(particles):
        a, b, _, d, mean, rate, _ = particles.T
        residuals = np.column_stack([a + mean - 4, b + rate - 3, d + a - 2, mean - 1])
        return Scores((residuals**2).sum(axis=1) / 2, residuals)

    search = Search(space, Target(score, Loss(scale=4), Budget(0)))
    for start in ([0, 0, 0, 0], [2, 0, 0, 0], [2, 1, 0, 0], [0, 1, 0, 1]):
        search.chart(np.array([*start, 1.0, 1.0, 5.0]))
    return Atlas.of(space, list(search.expanded.values()))


@pytest.mark.parametrize("name", ["walk", "drift", "flip", "swap", "jump", "refresh"])
def test_each_move_keeps_the_prior_when_there_is_no_data(name):
    chains = chains_without_data()
    before = chains.particles.copy()
    guided = name in ("jump", "refresh")
    move = getattr(Guide(chains, misleading_atlas(chains.space)) if guided else chains, name)
    for _ in range(40):
        move()
    assert (chains.particles != before).any(axis=1).mean() > 0.4
    assert gap_from_prior(chains.particles) < dkw_bound(CHAINS)


def test_a_wrong_acceptance_ratio_is_caught(monkeypatch):
    right = moves.prior_ratio
    monkeypatch.setattr(moves, "prior_ratio", lambda *states: 1.35 * right(*states))
    chains = chains_without_data()
    for _ in range(40):
        chains.flip()
    assert gap_from_prior(chains.particles) > dkw_bound(CHAINS)


def test_a_wrong_atlas_density_is_caught(monkeypatch):
    right = Atlas.log_parts
    monkeypatch.setattr(Atlas, "log_parts", lambda atlas, states: 0.8 * right(atlas, states))
    chains = chains_without_data()
    guide = Guide(chains, misleading_atlas(chains.space))
    for _ in range(20):
        guide.jump()
    assert gap_from_prior(chains.particles) > dkw_bound(CHAINS)


def test_plain_moves_reach_the_prior_from_one_point():
    chains = chains_without_data(starts_from_prior=False)
    chains.tuning = True
    for step, move in zip(range(500), itertools.cycle(chains.plain_moves())):
        chains.tuning = step < 150
        move()
    assert gap_from_prior(chains.particles) < dkw_bound(CHAINS)


def test_discover_returns_the_prior_when_the_distance_is_zero():
    fit = crnlang.discover(
        lambda rows: np.zeros(len(rows)),
        list(PRIORS),
        vectorized=True,
        max_evaluations=80_000,
        seed=1,
    )
    # About 80 moves lie between two draws of a chain, so they are as good as independent.
    assert gap_from_prior(fit.draws.to_numpy()) < dkw_bound(1000)


def correlated_regression():
    rng = np.random.default_rng(3)
    design = rng.standard_normal((60, 4))
    design[:, 1] = 0.93 * design[:, 0] + 0.37 * design[:, 1]
    return design, design @ [0.5, 0.5, -0.3, 0] + rng.standard_normal(60)


def sparse_inclusion(design, response, present):
    """Under `sparse(-5, 5)` and unit noise, by sums over a grid of every coefficient."""
    sizes = 0.025 * 200 ** ((np.arange(18) + 0.5) / 18)
    values = np.concatenate([[0], sizes, -sizes])
    masses = np.where(values == 0, 1 - present, present / 36)
    grid = np.stack(np.meshgrid(*[values] * 4, indexing="ij"), axis=-1).reshape(-1, 4)
    log_weights = (
        grid @ (design.T @ response) - ((grid @ (design.T @ design)) * grid).sum(axis=1) / 2
    )
    weights = np.exp(log_weights - log_weights.max())
    weights *= np.einsum("i,j,k,l->ijkl", *[masses] * 4).ravel()
    return weights @ (grid != 0) / weights.sum()


@pytest.mark.parametrize("kind", ["errors", "distance", "noisy"])
def test_sparse_regression_matches_quadrature(kind):
    design, response = correlated_regression()
    rng = np.random.default_rng(0)

    def distance(rows):
        errors = response - rows @ design.T
        if kind == "errors":
            return errors
        # Noise too small to change the posterior, but enough to rule out the search for modes.
        noise = 1e-4 * rng.standard_normal(len(rows)) * (kind == "noisy")
        return np.sqrt((errors**2).mean(axis=1)) + noise

    fit = crnlang.discover(
        distance, ["sparse(-5, 5)"] * 4, tolerance=60**-0.5, vectorized=True, seed=2,
        max_evaluations=400_000 if kind == "noisy" else None,
    )  # fmt: skip
    included = (fit.draws.to_numpy() != 0).mean(axis=0)
    bound = 4 * 0.5 / np.sqrt(500)  # Four standard errors, at 500 effective draws.
    assert fit.summary()["ess"].min() > 500
    assert np.abs(included - sparse_inclusion(design, response, 0.25)).max() < bound
    assert np.abs(included - sparse_inclusion(design, response, 0.5)).max() > bound


def test_a_normal_target_keeps_its_width():
    """The published code's acceptance ratio gives an SD of 0.86 here."""
    fit = crnlang.discover(lambda x: abs(x), {"x": "uniform(-50, 50)"}, tolerance=1, seed=1)
    assert stats.kstest(fit.draws["x"], stats.norm.cdf).pvalue > 1e-4
    assert fit.draws["x"].std() == pytest.approx(1, abs=4 / np.sqrt(2 * 1000))


def diabetes_gaps(design, response, tolerance, seeds):
    """For each seed, the largest gap between the sampler's inclusions and the enumeration's."""
    spread = stats.iqr(response)
    exact = lasso_inclusion(design, response, tolerance * spread * np.sqrt(len(response)))

    def distance(theta):
        return np.sqrt(np.mean((response - design @ theta) ** 2)) / spread

    priors = ["lasso(-100, 100)"] * design.shape[1]
    fits = (crnlang.discover(distance, priors, tolerance=tolerance, seed=seed) for seed in seeds)
    return exact, [np.abs((fit.draws.abs() > 1).mean().to_numpy() - exact).max() for fit in fits]


def test_lasso_regression_matches_enumeration():
    rng = np.random.default_rng(5)
    design = rng.standard_normal((100, 5))
    response = design @ [30, 0, -16, 0, 0] + 20 * rng.standard_normal(100)
    exact, gaps = diabetes_gaps(design, response, 0.04, [1])
    assert 0.1 < exact[2] < 0.9
    assert max(gaps) < 4 * 0.5 / np.sqrt(800)


@pytest.mark.study
@pytest.mark.parametrize(
    ("tolerance", "stated"), [(0.015, [1, 0.85, 1]), (0.02, [1, 0, 1]), (0.035, [1, 0, 0.87])]
)
def test_diabetes_inclusion_for_every_seed(tolerance, stated):
    data = pytest.importorskip("sklearn.datasets").load_diabetes()
    exact, gaps = diabetes_gaps(
        10 * data.data, data.target - data.target.mean(), tolerance, range(10)
    )
    print(f"\ntolerance {tolerance}: exact {exact.round(2)}, largest gap {max(gaps):.3f}")
    assert exact[[2, 3, 8]] == pytest.approx(stated, abs=0.015)
    assert max(gaps) < 0.05
