"""Each finding fires on a posterior built to deserve it, and not on a near neighbour."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from crnlang import parse
from crnlang.observations import Observations
from crnlang.posterior import Generation, Posterior, Predictive
from crnlang.results.assessment import assess
from crnlang.results.misfit import ks_distances
from support.fits import birth_death, conjugate_posterior, counts, fit_of, poisson_counts

N = 1000


@pytest.fixture
def rng():
    return np.random.default_rng(8)


def verdict(model, data, posterior):
    findings = assess([model], data, [posterior], method="test").estimates[0].findings
    assert all(finding.advice for finding in findings)
    return {finding.kind: finding.problem for finding in findings}


def judge(prior, *columns, **fields):
    names = tuple("abcd"[: len(columns)])
    declarations = "".join(f"param {name} ~ {prior}\n" for name in names)
    model = parse(f"species X\n{declarations}0 => X @ {' + '.join(names)}")
    fields.setdefault("ess", np.full(len(names), float(N)))
    return verdict(model, None, Posterior(names, np.column_stack(columns), **fields))


WIDE = "loguniform(0.01, 100)"


def test_too_few_effective_draws(rng):
    draws = rng.lognormal(0, 0.2, N)
    assert "ESS 40" in judge(WIDE, draws, ess=np.array([40.0]))["ess"]
    assert not judge(WIDE, draws, ess=np.array([400.0]))


@pytest.mark.parametrize(("shift", "found"), [(0.0, []), (2.0, ["chains"])])
def test_chains_that_disagree(rng, shift, found):
    chains = np.repeat(np.arange(4), N // 4)
    draws = np.exp(0.2 * (rng.normal(size=N) + shift * (chains == 3)))
    assert list(judge(WIDE, draws, chains=chains)) == found


@pytest.mark.parametrize(("width_before", "found"), [(0.21, []), (0.5, ["unsettled"])])
def test_quantiles_still_moving_with_the_tolerance(rng, width_before, found):
    before, after = rng.lognormal(0, width_before, (N, 1)), rng.lognormal(0, 0.2, (N, 1))
    generations = tuple(
        Generation(level, 0, N, np.quantile(draws, [0.25, 0.5, 0.75], axis=0))
        for level, draws in ((4, before), (2, after))
    )
    assert list(judge(WIDE, after[:, 0], tolerance=2.0, generations=generations)) == found


def test_tempering_that_stopped_short(rng):
    generations = (Generation(0.3, 0, N, np.ones((3, 1))),)
    assert "0.300" in judge(WIDE, rng.lognormal(0, 0.2, N), generations=generations)["unsettled"]


def test_mass_piled_at_a_bound_but_not_a_narrow_posterior_near_one(rng):
    assert "upper bound, 100" in judge(WIDE, 100 * np.exp(-rng.exponential(0.5, N)))["bound"]
    assert "lower bound, 0.01" in judge(WIDE, 0.01 * np.exp(rng.exponential(0.5, N)))["bound"]
    assert not judge(WIDE, rng.normal(80, 1, N))


def test_a_posterior_in_the_far_tail_of_an_unbounded_prior(rng):
    assert "upper tail" in judge("normal(0, 1)", rng.normal(5, 0.1, N))["bound"]
    assert not judge("normal(0, 1)", rng.normal(2, 0.1, N))


def test_links_piled_at_the_smallest_size(rng):
    prior = "sparse(-5, 5, smallest = 0.1)"
    assert "smallest" in judge(prior, -0.1 - rng.exponential(0.03, N))["bound"]
    assert not judge(prior, rng.normal(1, 0.1, N))


@pytest.mark.parametrize(
    ("prior", "law"),
    [(WIDE, stats.loguniform(0.01, 100)), ("gamma(2, 3)", stats.gamma(2, scale=3))],
)
def test_a_parameter_that_the_data_did_not_inform(rng, prior, law):
    found = judge(prior, rng.normal(3, 0.1, N), law.rvs(N, random_state=rng))
    assert list(found) == ["uninformed"]
    assert "inform b:" in found["uninformed"]


def test_ridges_are_named(rng):
    scale, noise = np.exp(rng.uniform(-3, 3, N)), rng.lognormal(0, 0.1, (4, N))
    ratios = judge(WIDE, *(scale * noise[:3]), noise[3])["combination"]
    assert ratios.startswith("a, b and c trade off")
    assert "only their ratios" in ratios
    assert "product" in judge(WIDE, scale * noise[0], noise[1] / scale)["combination"]
    share = rng.uniform(0, 1, N)
    total = judge("uniform(0, 10)", 9 * share, 9 * (1 - share) * noise[0] ** 0.1)
    assert "only a combination" in total["combination"]


def test_a_ridge_that_ends_at_a_bound_is_one_finding_and_names_the_reports_to_use(rng):
    model = parse(
        f"species X\nparam a ~ {WIDE}\nparam b ~ {WIDE}\nparam c ~ {WIDE}\n0 => X @ a + b + c\n"
        "report ratio = a / b\nreport slow = 1 / a\nreport gap = 50 - a\nreport one = 1"
    )
    a, c = 100 * np.exp(-rng.exponential([[1], [0.1]], (2, N)))
    draws = np.column_stack([a, a * rng.lognormal(-3, 0.1, N), c])
    posterior = Posterior(tuple("abc"), draws, np.full(3, float(N)))
    outcomes = [assess([model], None, [posterior], method="test", gene=gene) for gene in "AB"]
    ridge, bound = outcomes[0].estimates[0].findings
    assert "a is piled at its prior's upper bound" in ridge.problem
    assert ridge.advice.startswith("Use ratio and one,")
    assert (ridge.names, bound.names) == (("a", "b", "slow", "gap"), ("c",))
    first, second = fit_of([model], outcomes, many_genes=True).warnings
    assert first.endswith("b in 2, slow in 2 and gap in 2. Compare genes by ratio and one.")
    assert "edge of its prior: c in 2. Widen" in second


def test_a_strong_correlation_between_well_measured_parameters_is_no_fault(rng):
    shared = rng.lognormal(0, 0.2, N)
    assert not judge(WIDE, shared, shared * rng.lognormal(0, 0.01, N))


def test_narrow_priors_do_not_make_well_measured_parameters_a_ridge(rng):
    shared = rng.lognormal(0, 0.07, N)
    assert not judge("loguniform(0.75, 1.33)", shared, shared * rng.lognormal(0, 0.01, N))


def test_ks_distance_is_scipys(rng):
    stack = rng.poisson([[7], [5], [5], [5]], (4, 100)).astype(float)
    expected = stats.ks_2samp(stack[0], stack[1:].ravel()).statistic
    assert ks_distances(stack)[0] == pytest.approx(expected)


def test_overdispersed_counts_are_a_misfit_in_every_place_that_reports_one(rng, tmp_path):
    model, data = birth_death(), counts(rng.negative_binomial(3, 3 / 13, 200))
    outcome = assess([model], data, [conjugate_posterior(data)], method="exact", gene="G")
    fit = fit_of([model], [outcome])
    (warning,) = fit.warnings
    assert "does not fit" in warning
    fit.save(tmp_path)
    assert json.loads((tmp_path / "run.json").read_text())["warnings"] == [warning]
    assert pd.read_csv(tmp_path / "genes.csv")["reason"][0] == warning
    assert warning in " ".join(str(fit).split())
    assert warning in (tmp_path / "report.html").read_text()


def test_the_true_model_is_rarely_called_a_misfit():
    model, alarms = birth_death(), 0
    for seed in range(200):
        data = poisson_counts(mean=1 + seed % 20, cells=20 + 2 * seed, seed=seed)
        alarms += "misfit" in verdict(model, data, conjugate_posterior(data, seed, count=200))
    assert alarms <= stats.binom(200, 0.01).ppf(0.999)


def predicted(data, values):
    rows = np.arange(len(data))
    return conjugate_posterior(poisson_counts(), predictive=Predictive(rows, values.astype(float)))


def test_a_misfit_at_each_time_that_the_pooled_counts_hide(rng):
    times = np.repeat([1.0, 2.0], 150)
    data = counts(rng.poisson(np.where(times == 1, 5, 12)), times)
    data.values[::10] = np.nan
    swapped = rng.poisson(np.where(times == 1, 12, 5)[:, None], (40, 300, 1))
    assert "count at time" in verdict(birth_death(), data, predicted(data, swapped))["misfit"]
    assert not verdict(birth_death(), data, predicted(data, swapped[:, ::-1]))


@pytest.mark.parametrize(("shared", "found"), [(0, []), (5, ["misfit"])])
def test_a_missed_correlation(rng, shared, found):
    values = rng.poisson(shared, (300, 1)) + rng.poisson(10 - shared, (300, 2))
    data = Observations(("new", "old"), values.astype(float))
    assert (
        list(verdict(birth_death(), data, predicted(data, rng.poisson(10, (40, 300, 2))))) == found
    )


@pytest.mark.parametrize(
    ("wave", "noise", "words"), [(0, 1, None), (1.3, 0.3, "long runs"), (0, 4, "noise")]
)
def test_a_curve_is_judged_by_its_residuals(rng, wave, noise, words):
    model = parse(
        "species X\nparam birth ~ gamma(2, 10)\nparam spare ~ loguniform(0.01, 100)\n"
        "0 -> X @ birth\nobserve count ~ normal(X, spare)\ndynamics ode"
    )
    times = rng.permutation(30).astype(float)
    data = counts(20 * times + wave * np.sin(times / 3) + rng.normal(0, noise, 30), times)
    found = verdict(model, data, predicted(data, rng.normal(20 * times[:, None], 1, (40, 30, 1))))
    assert words in found["misfit"] if words else not found


def test_simulations_that_failed_do_not_pass_the_check(rng):
    data = poisson_counts()
    values = rng.poisson(10, (40, len(data), 1)).astype(float)
    values[5:, 0] = np.nan
    assert "35 of 40" in verdict(birth_death(), data, predicted(data, values))["method"]


def test_a_fit_without_predictions_does_not_claim_to_fit():
    model, data = birth_death(), poisson_counts()
    outcome = assess([model], data, [conjugate_posterior(data, predictive=None)], method="mine")
    assert "was not checked" in str(fit_of([model], [outcome]))
