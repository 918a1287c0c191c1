"""The verdict on real runs of the samplers."""

import numpy as np
import pandas as pd
import pytest

import crnlang
from support.calibration import beta_poisson

TELEGRAPH = """
species Off = 1, On, mRNA
param k_on ~ loguniform(0.03, 30)
param k_off ~ loguniform(0.03, 30)
param k_syn ~ loguniform(0.03, 1000)
param k_deg ~ loguniform(0.1, 10)
Off <-> On @ k_on, k_off
On -> On + mRNA @ k_syn
mRNA -> 0 @ k_deg
start steady
observe count = mRNA
"""
CELLS = beta_poisson(np.random.default_rng(0), 0.8, 2, 20, cells=500)
USUAL = {"k_deg": 1}


def verdict(fixed, data=CELLS, text=TELEGRAPH, **options):
    fit = crnlang.infer(
        crnlang.parse(text), data, set=fixed, seed=1, workers=1, quiet=True, **options
    )
    return {finding.kind: finding.problem for finding in fit.entries[0].estimate.findings}


@pytest.mark.parametrize("method", ["exact", "sfabc"])
def test_a_well_posed_fit_has_no_finding(method):
    assert not verdict(USUAL, method=method)


def test_four_free_rates_identify_only_their_ratios():
    found = verdict({})["combination"]
    assert found.startswith("k_on, k_off, k_syn and k_deg")
    assert "only their ratios are identified" in found


@pytest.mark.parametrize(
    "options",
    [
        {"method": "sfabc", "tolerance": [10, 5]},
        {"method": "sfabc", "tolerance": [1000]},
        {"method": "sfabc", "tolerance": [2000, 1000]},
        {"method": "sfabc", "distance": "moments", "max_evaluations": 600},
        {"method": "exact", "max_evaluations": 600},
    ],
    ids=str,
)
def test_a_run_stopped_before_its_quantiles_settled(options):
    found = verdict(USUAL, **options)
    assert "before its quantiles settled" in found["unsettled"]
    assert "uninformed" not in found


def test_too_few_draws():
    assert list(verdict(USUAL, draws=30)) == ["ess"]


def test_a_prior_that_excludes_the_truth():
    found = verdict(USUAL, text=TELEGRAPH.replace("(0.03, 1000)", "(0.03, 10)"))
    assert "k_syn is piled at its prior's upper bound, 10" in found["bound"]


def test_a_parameter_that_the_counts_cannot_depend_on():
    text = TELEGRAPH + "species P\nparam k_tl ~ uniform(1, 5)\nmRNA -> mRNA + P @ k_tl\nP -> 0 @ 1"
    assert "did not inform k_tl:" in verdict(USUAL, text=text)["uninformed"]


def test_three_peaks_are_no_telegraph():
    counts = np.random.default_rng(0).poisson(np.repeat([0.5, 15, 50], 150))
    assert "distribution of count" in verdict(USUAL, pd.DataFrame({"count": counts}))["misfit"]


def test_the_reports_that_a_trade_off_spares_hardly_move_under_wider_priors():
    text = TELEGRAPH + "report size = k_syn / k_off\nreport activity = k_on / (k_on + k_off)"
    bursts = np.random.default_rng(0).negative_binomial(1, 1 / 6, 200)  # As k_off goes to infinity.
    wider = text.replace("off ~ loguniform(0.03, 30)", "off ~ loguniform(0.03, 3000)")
    narrow, wide = (
        crnlang.infer(crnlang.parse(each), bursts, set=USUAL, seed=1, workers=1, quiet=True)
        for each in (text, wider.replace("1000", "100000"))
    )
    (finding,) = narrow.entries[0].estimate.findings
    factors = np.exp(np.abs(np.log(wide.draws.median() / narrow.draws.median())))
    assert set(finding.names) == set(factors.index[factors > 3]) == {"k_off", "k_syn", "activity"}
    assert factors[["k_on", "size"]].max() < 1.5


@pytest.mark.parametrize(("error", "found"), [(0, False), (0.07, True)])
def test_thousands_of_cells_show_a_small_misfit_at_one_time(error, found):
    """The means are 7% apart at one time of 12: a KS distance of 0.11.

    Its 800 cells have a threshold of 0.07; a fifth of them would have one of 0.15.
    """
    text = "species X\nparam k ~ loguniform(1, 100)\n0 -> X @ k\nX -> 0 @ 1\nobserve n = X"
    times = np.repeat(np.arange(1.0, 13), 800)
    means = 20 * -np.expm1(-times) * (1 + error * (times == 6))
    data = {"time": times, "n": np.random.default_rng(0).poisson(means)}
    assert ("n at time 6" in verdict({}, data, text).get("misfit", "")) == found
