import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from crnlang import OptionError
from crnlang.posterior import Posterior
from crnlang.results.assessment import assess
from crnlang.results.summary import number, summarise
from support.fits import (
    birth_death,
    conjugate_posterior,
    grid_fit,
    poisson_counts,
    single_fit,
)

COLUMNS = ["parameter", "mean", "sd", "q2.5", "q50", "q97.5", "ess"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(arrays(float, st.tuples(st.integers(2, 50), st.just(2)), elements=st.floats(-1e9, 1e9)))
def test_statistics_are_numpys(draws):
    quantiles = np.quantile(draws, [0.025, 0.5, 0.975], axis=0)
    expected = np.array([draws.mean(axis=0), draws.std(axis=0, ddof=1), *quantiles, [7, 8]]).T
    assert summarise(draws, np.array([7, 8])) == pytest.approx(expected, rel=1e-9, abs=1e-5)


def test_a_report_that_is_sometimes_undefined_has_no_summary():
    draws = np.append(np.arange(99.0), np.nan)[:, None]
    assert np.isnan(summarise(draws, np.ones(1))[0, :5]).all()


def test_reports_are_evaluated_at_each_draw_with_the_fixed_parameters():
    fit = single_fit(ess=np.array([321.0, 900.0]))
    assert list(fit.draws) == ["birth", "spare", "level"]
    assert fit.draws["level"].to_numpy() == pytest.approx(fit.draws["birth"] / 2)
    assert list(fit.summary()) == COLUMNS
    assert list(fit.summary()["ess"]) == [321, 900, 321]
    assert fit.log_evidence == -123.25


def test_models_are_weighed_by_support_and_a_dead_one_stays_listed_at_zero(tmp_path):
    fit = grid_fit(supports=(-5000.0, -5000 + np.log(3), None))
    saved = pd.read_csv(fit.save(tmp_path) / "models.csv")
    assert saved.to_dict("list") == {
        "model": ["m0", "m1", "m2"],
        "probability": pytest.approx([0.25, 0.75, 0]),
    }
    assert list(fit.summary()) == ["model", *COLUMNS]
    assert "m2 0.000" in " ".join(str(fit).split())


def test_no_surviving_model_is_a_failure_with_a_reason():
    dead = Posterior(("birth", "spare"), np.empty((0, 2)), np.zeros(2))
    outcome = assess([birth_death()], poisson_counts(), [dead], method="exact")
    assert (outcome.status, bool(outcome.reason)) == ("failed", True)


def test_group_ratios_follow_the_law_of_a_ratio_of_gammas():
    fit = grid_fit(groups=("control", "treated"), draws=20_000)
    (low, few), (high, many) = ((2 + o.data.values.sum(), len(o.data)) for o in fit.outcomes)
    law = stats.betaprime(high, low, scale=(0.1 + few / 2) / (0.1 + many / 2))
    row = fit.ratios.set_index("parameter").loc["birth"]
    assert (row["group"], row["reference"]) == ("treated", "control")
    # The DKW bound: a correct ratio fails 1 seed in 10,000.
    bound = np.sqrt(np.log(2 / 1e-4) / (2 * 20_000))
    assert law.cdf([row["q2.5"], row["q50"], row["q97.5"]]) == pytest.approx(
        [0.025, 0.5, 0.975], abs=bound
    )


@pytest.mark.parametrize("genes", ["AB", "ABCDEFGHIJKL"])
def test_the_terminal_shows_the_ratios_of_many_genes(genes):
    fit = grid_fit(genes=tuple(genes), groups=("a", "b"), draws=200, cells=50)
    assert number(fit.ratios["q50"][0]) in str(fit).partition("Ratios")[2]


def test_a_brief_outcome_has_the_same_summary_in_memory_that_ignores_the_cells():
    data = poisson_counts(cells=5000)
    posterior = conjugate_posterior(data)
    whole, brief = (
        assess([birth_death()], data, [posterior], method="exact", brief=b) for b in (False, True)
    )
    assert np.array_equal(whole.estimates[0].statistics, brief.estimates[0].statistics)
    assert len(brief.data) == brief.estimates[0].posterior.predictive.values.shape[1] == 500


def test_summaries_go_back_into_adata_var():
    anndata = pytest.importorskip("anndata")
    var = pd.DataFrame({"symbol": ["B", "A", "A", "silent"]}, index=list("wxyz"))
    adata = anndata.AnnData(np.zeros((1, 4)), var=var)
    fit = grid_fit(genes=("A-2", "B"))
    fit.annotate(adata)
    medians = fit.summary().set_index(["parameter", "gene"])["q50"]["level"]
    expected = [medians["B"], np.nan, medians["A-2"], np.nan]
    assert adata.var["level_q50"].to_numpy() == pytest.approx(expected, nan_ok=True)
    assert list(adata.var["fit_status"]) == ["ok", "", "ok", "skipped"]
    with pytest.raises(OptionError, match="genes"):
        single_fit().annotate(adata)


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.8123, "0.812"), (9.996, "10.0"), (12345.6, "12346"), (1.5e-13, "1.50e-13"), (-0.0, "0")],
)
def test_numbers_are_short(value, text):
    assert number(value) == text


def test_the_table_shows_enough_digits_to_tell_a_narrow_interval_apart():
    draws = np.random.default_rng(0).normal([20, 1], 1e-4, (1000, 2))
    row = next(line for line in str(single_fit(draws=draws)).splitlines() if "  birth" in line)
    _, _, _, low, median, high, _ = row.split()
    assert float(low) < float(median) < float(high)
