"""Many genes and groups: each gets its own right posterior, or a status and a reason."""

from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import crnlang
from crnlang.inference.methods import Exact
from support.cli import run
from support.formats import FORMATS, save_as
from support.tables import birth_death, exact_posterior, follows, poisson_matrix, save_job, steady

COUNTS = poisson_matrix(40, 4)
EXAMPLES = files("crnlang.examples")


def fit_genes(data, genes="all", model=None, **options):
    return crnlang.infer(model or steady(), data, genes=genes, seed=1, workers=1, **options)


def test_each_gene_has_its_own_posterior():
    fit = fit_genes(COUNTS)
    ess = fit.summary().set_index("gene")["ess"]
    for gene, draws in fit.draws.groupby("gene", observed=True):
        assert follows(draws["k"], exact_posterior(COUNTS[gene]), ess[gene])


def test_a_gene_is_the_same_alone_and_among_others_but_shares_no_stream():
    counts = COUNTS.assign(twin=COUNTS["G1"])
    summary = fit_genes(counts).summary().set_index("gene")
    some = fit_genes(counts.iloc[:, ::-1], "G3,G1").summary().set_index("gene")
    pd.testing.assert_frame_equal(some, summary.loc[["G3", "G1"]], check_exact=True)
    alone = crnlang.infer(steady(), counts, gene="G1", seed=1).summary()
    assert alone["mean"].item() == summary["mean"]["G1"] != summary["mean"]["twin"]


def test_every_format_gives_the_same_posterior(tmp_path):
    first, *others = (fit_genes(save_as(f, COUNTS, tmp_path), "G2").summary() for f in FORMATS)
    assert all(first.equals(other) for other in others)


def test_every_gene_asked_for_has_a_status_and_a_reason(tmp_path, monkeypatch):
    model, path = save_job(tmp_path)
    odd = {"zeros": 0, "blanks": np.nan, "faint": [1] + [0] * 39, "scaled": 2.37, "=cmd()": 3}
    COUNTS.assign(**odd, unlucky=13).to_csv(path)
    (listed := tmp_path / "genes.txt").write_text("\n".join(["gene", "G1", *odd, "unlucky", "no"]))
    fit = Exact.fit

    def fragile(self, models, data, *rest):
        return 1 / 0 if (data.values == 13).all() else fit(self, models, data, *rest)

    monkeypatch.setattr(Exact, "fit", fragile)
    arguments = ("--genes", f"@{listed}", "--min-mean", 0.5, "--workers", 1, "-o", tmp_path / "out")
    assert run("infer", model, path, *arguments).status == 0
    genes = pd.read_csv(tmp_path / "out" / "genes.csv").fillna("")
    expected = [
        ("G1", "ok", ""),
        ("zeros", "skipped", "every count is zero"),
        ("blanks", "skipped", "every value is missing"),
        ("faint", "skipped", "0.025, is below --min-mean 0.5"),
        ("scaled", "failed", "2.37, which is not a whole count"),
        ("'=cmd()", "ok", ""),
        ("unlucky", "failed", "ZeroDivisionError"),
        ("no", "failed", "there is no gene `no`"),
    ]
    for row, (gene, status, reason) in zip(genes.itertuples(), expected, strict=True):
        assert (row.gene, row.status, reason in row.reason) == (gene, status, True)


def test_a_matrix_of_no_counts_is_an_error_and_one_of_skipped_genes_is_not(tmp_path):
    with pytest.raises(crnlang.DataError, match="not a whole count"):
        fit_genes(np.log1p(COUNTS), output=tmp_path / "out")
    fit = fit_genes(COUNTS, min_mean=100, output=tmp_path / "out")
    assert set(pd.read_csv(tmp_path / "out" / "genes.csv")["status"]) == {"skipped"}
    assert "skipped" in str(fit)


def test_every_observable_must_pass_min_mean():
    model = birth_death("species Y", "0 -> Y @ k", "Y -> 0 @ 1", "observe a = X", "observe b = Y")
    data = {"a": COUNTS[["G0", "G3"]], "b": COUNTS[["G0", "G3"]].assign(G3=1)}
    genes = fit_genes(data, model=model, min_mean=3, time=5).genes
    assert genes["reason"].str[:15].tolist() == ["the mean of `a`", "the mean of `b`"]


@pytest.mark.parametrize("method", ["exact", "sfabc"])
def test_model_selection_for_each_gene(method):
    low = crnlang.parse(steady().text.replace("0.1, 100", "0.1, 5"), name="low")
    high = crnlang.parse(steady().text.replace("0.1, 100", "5, 100"), name="high")
    models = fit_genes(COUNTS, "G0,G3", [low, high], method=method).models
    winners = models[models["probability"] > 0.99]
    assert (len(models), winners["model"].tolist()) == (4, ["low", "high"])


def test_the_ratio_between_groups_has_its_exact_interval():
    control, treated = COUNTS["G1"], COUNTS["G3"]
    table = pd.DataFrame({"count": [*control, *treated], "drug": ["none"] * 40 + ["dex"] * 40})
    (ratio,) = crnlang.infer(steady(), table, group="drug", seed=1).ratios.to_dict("records")
    assert (ratio["group"], ratio["reference"]) == ("dex", "none")
    exact = stats.betaprime(treated.sum(), control.sum())  # A ratio of two gammas.
    for name, share in [("q2.5", 0.025), ("q50", 0.5), ("q97.5", 0.975)]:
        assert abs(exact.cdf(ratio[name]) - share) < 4 * np.sqrt(share * (1 - share) / 400)


def test_summaries_go_back_into_var(tmp_path):
    adata = save_as("AnnData", COUNTS, tmp_path)
    fit_genes(adata, min_mean=3).annotate(adata)
    assert adata.var["fit_status"].tolist() == ["skipped", "ok", "ok", "ok"]
    assert np.allclose(adata.var["k_mean"][1:], COUNTS.mean()[1:], rtol=0.02)


def interval(fit, name):
    row = fit.summary().set_index("parameter").loc[name]
    return row["mean"] - 4 * row["sd"], row["mean"] + 4 * row["sd"]


def test_per_cell_capture_recovers_the_bursts_that_a_plain_fit_gets_wrong():
    rng, cells = np.random.default_rng(2), 20_000
    capture = rng.beta(3, 9, cells)
    counts = rng.poisson(80 * capture * rng.beta(2, 4, cells))
    table, model = {"count": counts, "capture": capture}, EXAMPLES / "capture.crn"
    known = crnlang.infer(model, table, seed=1, workers=1)
    # Even the right average capture is not enough: its variation passes for bursting.
    average = crnlang.infer(model, table, set={"capture": 0.25}, seed=1, workers=1)
    for name, truth in [("burst_size", 20), ("burst_frequency", 2)]:
        low, high = interval(known, name)
        assert 0.7 * truth < low < truth < high < 1.3 * truth
        low, high = interval(average, name)
        assert not low < truth < high


@pytest.mark.parametrize("method", ["exact", "sfabc", "abc"])
@pytest.mark.parametrize("declared", ["param p = 0.3", "input p"])
def test_capture_with_every_method_on_many_genes(declared, method):
    rng = np.random.default_rng(3)
    capture = rng.uniform(0.1, 0.5, 200) if "input" in declared else np.full(200, 0.3)
    table = pd.DataFrame({"A": rng.poisson(8 * capture), "B": rng.poisson(20 * capture)})
    model = birth_death(declared, "start steady", "observe n ~ binomial(X, p)")
    fit = fit_genes(table.assign(p=capture), "A,B", model, method=method, draws=300)
    for gene, draws in fit.draws.groupby("gene", observed=True):
        exact = stats.gamma(table[gene].sum(), scale=1 / capture.sum())
        # The accuracy that the approximate methods are held to. Ignoring capture gives 1.
        assert stats.kstest(draws["k"], exact.cdf).statistic < 0.25
    assert fit.genes["status"].tolist() == ["ok", "ok"]


@pytest.mark.parametrize("name", ["capture", "two_alleles"])
def test_the_examples_recover_the_rates_that_made_their_data(name):
    model = crnlang.load(EXAMPLES / f"{name}.crn")
    fit = crnlang.infer(model, EXAMPLES / f"{name}.csv", seed=1, workers=1)
    for parameter in model.fitted:
        assert 0.005 < (fit.draws[parameter.name] < parameter.value).mean() < 0.995


@pytest.mark.study
def test_the_whole_transcriptome(public_data):
    fit = crnlang.infer(
        EXAMPLES / "telegraph.crn", public_data / "larsson/cast.csv", genes="all", seed=1
    )
    summary = fit.summary()
    sizes = summary[summary["parameter"] == "burst_size"].set_index("gene")["q50"]
    tata = sizes.index.isin((public_data / "larsson/tata_genes.txt").read_text().split())
    test = stats.mannwhitneyu(sizes[tata], sizes[~tata], alternative="greater")
    print(f"\n{fit.genes['status'].value_counts().to_dict()}; least ESS {summary['ess'].min():.0f}")
    print(
        f"median burst size: {sizes[tata].median():.2f} in {tata.sum()} TATA genes, "
        f"{sizes[~tata].median():.2f} in {(~tata).sum()} others; one-sided p = {test.pvalue:.1e}"
    )
    assert len(sizes) == 2162
    assert summary["ess"].min() >= 400
