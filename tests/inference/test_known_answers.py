"""Posteriors against references that crnlang did not compute."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import crnlang
from crnlang.examples import __path__ as examples
from support.known_answers import KNOWN_ANSWERS, beta_poisson, ks_distance

RATES = ["k_on", "k_off", "k_syn"]
# With an ESS of 800, a correct sampler's KS passes 0.08 less than once in 10,000 (the DKW bound).
EXACT_KS, SFABC_KS = 0.08, 0.25


def infer(model, counts, **options):
    return crnlang.infer(model, np.asarray(counts), seed=1, workers=1, quiet=True, **options)


@pytest.fixture(scope="module")
def telegraph():
    return crnlang.load(f"{examples[0]}/telegraph.crn")


@pytest.mark.parametrize("name", KNOWN_ANSWERS)
def test_default_method_gives_the_known_posterior_and_evidence(name):
    known = KNOWN_ANSWERS[name]
    fit = infer(known.model, known.counts)
    assert fit.method == "exact"
    assert known.ks(fit.draws) < EXACT_KS
    assert fit.log_evidence == pytest.approx(known.log_evidence, abs=0.2)


@pytest.mark.parametrize("name", KNOWN_ANSWERS)
def test_sfabc_is_near_the_known_posterior(name):
    known = KNOWN_ANSWERS[name]
    assert known.ks(infer(known.model, known.counts, method="sfabc").draws) < SFABC_KS


def test_sfabc_reaches_its_tolerance_with_many_unknowns():
    groups = range(14)
    rate = " + ".join(f"k{g} * (g == {g})" for g in groups)
    lines = [f"param k{g} ~ loguniform(3, 8)" for g in groups]
    model = crnlang.parse(
        "\n".join([*lines, "species X\ninput g\nstart steady", f"0 <-> X @ {rate}, 1"])
    )
    counts = np.random.default_rng(0).poisson(5, (14, 100))
    cells = pd.DataFrame({"X": counts.ravel(), "g": np.repeat(groups, 100)})
    fit = crnlang.infer(model, cells, method="sfabc", seed=1, workers=1, quiet=True)
    assert not fit.warnings
    for g, total in enumerate(counts.sum(axis=1)):
        exact = stats.gamma(total, scale=0.01)
        assert stats.ks_1samp(fit.draws[f"k{g}"], exact.cdf).statistic < SFABC_KS


def test_the_reference_rejects_the_posterior_of_other_data():
    known = KNOWN_ANSWERS["bursts"]
    assert known.ks(infer(known.model, known.counts + 1).draws) > SFABC_KS


@pytest.fixture(scope="module")
def real_genes(public_data):
    reference = pd.read_csv(public_data / "larsson/cast_exact_posterior.csv", index_col=[0, 1])
    names = reference.index.unique("gene")
    counts = pd.read_csv(public_data / "larsson/cast.csv", usecols=names)
    return [(counts[name].dropna(), reference.loc[name]) for name in names]


def ks_from_percentiles(draws, reference):
    levels = np.arange(1, 100) / 100
    return np.mean([ks_distance(draws[k], reference.loc[k, "q1":"q99"], levels) for k in RATES])


def test_real_genes_with_no_options(telegraph, real_genes):
    for counts, reference in real_genes:
        fit = infer(telegraph, counts)
        assert ks_from_percentiles(fit.draws, reference) <= EXACT_KS
        assert fit.log_evidence == pytest.approx(reference.log_evidence.iloc[0], abs=0.5)
        assert fit.summary().ess.min() >= 400


def test_real_genes_by_sfabc(telegraph, real_genes):
    fits = [(infer(telegraph, counts, method="sfabc"), known) for counts, known in real_genes]
    distances = [ks_from_percentiles(fit.draws, known) for fit, known in fits]
    print(f"mean KS {np.mean(distances):.3f}, median {np.median(distances):.3f}")
    assert np.mean(distances) <= SFABC_KS
    assert all(fit.summary().ess.min() >= 400 for fit, _ in fits)


FIGURE_2 = Path(__file__).parents[1] / "support" / "figure_2.crn"
SETUPS = {
    "S3": {"sampler": "rejection", "tolerance": (2,)},
    "S4": {"tolerance": (10, 5, 2), "kernel": "uniform:2.5,1"},
}


@pytest.fixture(scope="module")
def prior_sample():
    """Draws from the paper's prior, with the closed-form law of each."""
    rates = stats.gamma([10, 3, 5], scale=[0.75, 1, 1]).rvs((60_000, 3), random_state=0)
    return rates, np.log(beta_poisson(*rates.T[..., None], counts=np.arange(20)))


@pytest.mark.parametrize("data_sets", [4, pytest.param(20, marks=pytest.mark.study)])
@pytest.mark.parametrize("setup", SETUPS)
def test_published_setups_of_figure_2(setup, data_sets, prior_sample):
    rates, log_laws = prior_sample
    model, distances = crnlang.load(FIGURE_2), []
    for seed in range(data_sets):
        rng = np.random.default_rng(seed)
        counts = rng.poisson(5 * rng.beta(8, 2, 500))
        logs = log_laws @ np.bincount(counts, minlength=20)
        weights = np.exp(logs - logs.max())
        draws = infer(
            model, counts, method="sfabc", distance="moments", draws=500, **SETUPS[setup]
        ).draws
        for name, values in zip(RATES, rates.T, strict=True):
            order = np.argsort(values)
            distances.append(
                ks_distance(draws[name], values[order], weights[order].cumsum() / weights.sum())
            )
    print(f"{setup}: mean KS {np.mean(distances):.3f} over {data_sets} data sets")
    assert np.mean(distances) <= 0.15
