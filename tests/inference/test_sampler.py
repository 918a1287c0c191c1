"""The sequential sampler on targets with exact answers, and what it does when it cannot finish."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import special, stats

import crnlang
from crnlang.inference.comparison import Resampling
from crnlang.inference.coordinates import Coordinates
from crnlang.inference.protocols import Context, Options
from crnlang.inference.sampling import Sample
from crnlang.inference.smc import Plan, run_smc
from crnlang.inference.volume import log_volumes
from crnlang.streams import Stream


@dataclass
class Likelihood:
    log_density: object

    def score(self, particles, stream, ceiling, workers):
        return self.log_density(particles)[:, None]

    def log_weights(self, scores, level):
        return scores[:, 0] / level


@dataclass
class Within:
    distance: object

    def score(self, particles, stream, ceiling, workers):
        return self.distance(particles)[:, None]

    def log_weights(self, scores, level):
        return np.where(scores[:, 0] <= level, 0.0, -np.inf)


def unknowns(*priors):
    return crnlang.parse("\n".join(f"param k{n} ~ {prior}" for n, prior in enumerate(priors)))


EXACT = Plan(1.0, 1000, 400_000, settles=False)
APPROXIMATE = Plan(0.01, 1000, 40_000)


def sample(model, target, plan=EXACT, **options):
    return run_smc([model], [target], plan, Options(**options), Context(Stream(3)))[0]


def draws_of(found):
    return found.posterior(1000, Stream(4)).draws


def matches(draws, law):
    """The DKW bound for an ESS of 500: a correct sampler fails one seed in 10,000."""
    return stats.ks_1samp(draws, law.cdf).statistic < np.sqrt(np.log(2 / 1e-4) / (2 * 500))


PRIORS = {
    "uniform(-2, 3)": stats.uniform(-2, 5),
    "uniform(0, 4)": stats.uniform(0, 4),
    "loguniform(1e-13, 1e-11)": stats.loguniform(1e-13, 1e-11),
    "normal(1e9, 1e6)": stats.norm(1e9, 1e6),
    "lognormal(1, 2)": stats.lognorm(2, scale=np.e),
    "gamma(10, 0.75)": stats.gamma(10, scale=0.75),
    "beta(2, 0.4)": stats.beta(2, 0.4),
}


@pytest.mark.parametrize("prior", PRIORS)
def test_each_prior_has_the_right_density_in_its_coordinates(prior):
    space, law = Coordinates.of(unknowns(prior)), PRIORS[prior]
    points = space.from_values(law.ppf(np.linspace(0.05, 0.9, 4001))[:, None])
    mass = np.trapezoid(np.exp(space.log_density(points)), points[:, 0])
    assert mass == pytest.approx(0.85, abs=1e-4)


def test_priors_of_every_kind_and_scale_survive_beside_an_informed_parameter():
    informed = stats.norm(0.5, 0.01)
    found = sample(unknowns(*PRIORS), Likelihood(lambda k: informed.logpdf(k[:, 0])))
    laws = [informed, *list(PRIORS.values())[1:]]
    assert all(matches(column, law) for column, law in zip(draws_of(found).T, laws, strict=True))
    assert not matches(draws_of(found)[:, 0], stats.norm(0.504, 0.01))
    assert found.log_total == pytest.approx(np.log(1 / 5), abs=0.15)


def test_a_thin_curved_ridge_in_eight_dimensions():
    def log_density(k):
        bent = k[:, 1::2] - np.logaddexp(0, 2 * k[:, ::2])
        return (stats.norm.logpdf(k[:, ::2]) + stats.norm.logpdf(bent, scale=0.15)).sum(axis=1)

    found = sample(unknowns(*["uniform(-20, 20)"] * 8), Likelihood(log_density))
    assert all(matches(column, stats.norm) for column in draws_of(found).T[::2])
    assert found.log_total == pytest.approx(-8 * np.log(40), abs=0.2)


def test_two_separate_modes_get_their_own_shares():
    def log_density(k):
        modes = [stats.norm.logpdf(k, centre, 0.05).sum(axis=1) for centre in (-3, 4)]
        return special.logsumexp(modes, b=[[0.25], [0.75]], axis=0)

    draws = draws_of(sample(unknowns(*["uniform(-10, 10)"] * 3), Likelihood(log_density)))
    assert (draws[:, 0] < 0).mean() == pytest.approx(0.25, abs=4 * np.sqrt(0.25 * 0.75 / 500))


NEAR_TWO = Within(lambda k: np.abs(k[:, 0] - 2))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sampler": "rejection"},
        *({"kernel": k} for k in ("uniform:2.5,1", "scale:0.25", "log10:0.5")),
    ],
)
def test_every_sampler_and_kernel_gives_the_prior_inside_the_tolerance(options):
    found = sample(
        unknowns("loguniform(0.1, 10)"), NEAR_TWO, APPROXIMATE, tolerance=(5, 1.9, 1.5), **options
    )
    assert matches(draws_of(found)[:, 0], stats.loguniform(0.5, 3.5))
    assert found.log_total == pytest.approx(np.log(np.log(7) / np.log(100)), abs=0.15)
    assert [g.level for g in found.generations] == (
        [1.5] if "sampler" in options else [5, 1.9, 1.5]
    )


def test_an_unreachable_tolerance_ends_at_the_budget_with_the_last_full_population():
    target = Within(lambda k: 1 + np.abs(k[:, 0] - 2))
    found = sample(unknowns("uniform(0, 10)"), target, APPROXIMATE, tolerance=(3, 2, 0.5))
    assert (found.level, found.evaluations) == (2, APPROXIMATE.budget)
    assert "before tolerance 0.5 was reached" in found.warnings[0]
    assert matches(draws_of(found)[:, 0], stats.uniform(1, 2))


@pytest.mark.parametrize("sampler", ["smc", "rejection"])
def test_an_adaptive_schedule_fills_its_last_population_within_the_budget(sampler):
    noise = np.random.default_rng(0)
    target = Within(lambda k: np.abs(noise.normal(k[:, 0]) - 2))
    found = sample(unknowns("uniform(-8, 12)"), target, APPROXIMATE, sampler=sampler)
    assert found.evaluations <= APPROXIMATE.budget
    assert found.generations[-1].ess >= 1000
    assert not found.warnings
    assert matches(draws_of(found)[:, 0], stats.norm(2))


def test_a_budget_that_ends_in_the_first_generation_gives_a_real_tolerance():
    plan = replace(APPROXIMATE, first_level=0.01, budget=60)
    assert 0.01 < sample(unknowns("uniform(0, 10)"), NEAR_TWO, plan).level < 8


def test_a_score_that_is_nan_is_rejected_and_counted():
    target = Within(lambda k: np.where(k[:, 0] > 2, np.nan, 2 - k[:, 0]))
    found = sample(
        unknowns("uniform(0, 4)"), target, APPROXIMATE, tolerance=(1,), sampler="rejection"
    )
    assert matches(draws_of(found)[:, 0], stats.uniform(1, 1))
    assert found.failures / found.evaluations == pytest.approx(0.5, abs=0.04)


def test_selection_weighs_models_by_prior_mass_and_keeps_a_dead_one_listed():
    models = [unknowns("uniform(0, 4)"), unknowns("uniform(-5, 7)"), unknowns("uniform(5, 6)")]
    found = run_smc(models, [NEAR_TWO] * 3, APPROXIMATE, Options(), Context(Stream(1)))
    shares = special.softmax([each.log_total for each in found])
    assert shares == pytest.approx([0.75, 0.25, 0], abs=0.03)
    assert draws_of(found[2]).shape == (0, 1)


def test_draws_follow_the_weights_and_repeats_count_once():
    weighted = Sample.empty(unknowns("uniform(0, 20)"), "")
    weighted = replace(
        weighted, particles=np.array([[1.0], [10.0]]), log_weights=np.log([0.9, 0.1])
    )
    posterior = weighted.posterior(1000, Stream(0))
    assert posterior.draws.mean() == pytest.approx(1.9)
    assert posterior.ess[0] == pytest.approx(1 / 0.82)


@pytest.mark.parametrize("cells", [400, 100_000])
def test_volumes_match_the_beta_law(cells):
    # Under a uniform Dirichlet on 30 outcomes, the share of the first 20 is Beta(20, 10).
    concentrations = np.append(np.full(20, 0.1 * cells / 20), np.full(10, 0.9 * cells / 10))
    error = np.sqrt(0.09 / cells)
    features = (np.arange(30) < 20)[:, None] / error
    shares = 0.1 + error * np.array([-2.0, 0.0, 2.0])
    exact = np.log(np.diff(stats.beta(20, 10).cdf([shares - error, shares + error]), axis=0)[0])
    rng = np.random.default_rng(0)
    found, bounded = log_volumes(
        shares[:, None] / error, Resampling(concentrations, features), "max", 1.0, rng
    )
    assert exact.max() < -20  # No plain Monte Carlo would ever hit it.
    assert bounded == 0
    assert found == pytest.approx(exact, abs=0.25)  # 400 hits or more: 5 standard errors.
