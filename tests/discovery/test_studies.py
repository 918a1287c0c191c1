"""The case studies in full. Each prints its figures; the other files hold their small forms."""

import itertools
import time
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import crnlang
from support import discovery as oracle

pytestmark = pytest.mark.study
EXAMPLES = files("crnlang.examples")


def timed_fit(model, data=None, **options):
    start = time.process_time()
    fit = crnlang.infer(model, data, **{"seed": 1, "workers": 1, "quiet": True} | options)
    return fit, time.process_time() - start


def test_published_four_gene_networks(public_data):
    model = crnlang.load(EXAMPLES / "gene_network.crn")
    timed_fit(model, EXAMPLES / "gene_network.csv", max_evaluations=100)  # Compiles.
    stored = pd.read_csv(public_data / "grn4" / "paper_results.csv")
    rows, tables = [], []
    for network in range(21, 51):
        fit, seconds = timed_fit(model, public_data / "grn4" / f"net{network:03}.csv", time=50)
        truth = oracle.published_truth(public_data, network)
        tables.append(oracle.with_truth(fit.links, truth))
        theirs = stored[stored["net"] == network].assign(
            parameter=lambda t: "a[" + t["source"] + "," + t["target"] + "]",
            probability=lambda t: t["sling_best"].abs() > 0.1,
            sign=lambda t: np.sign(t["sling_best"]),
        )
        paper = oracle.call_scores(oracle.with_truth(theirs, truth))["F1"]
        extras = {"paper F1": paper, "seconds": seconds, "warned": bool(fit.warnings)}
        rows.append(oracle.call_scores(tables[-1]) | extras)
        print(network, {name: round(float(value), 2) for name, value in rows[-1].items()})
    scores, links = pd.DataFrame(rows), pd.concat(tables)
    bands = pd.cut(links["probability"], [-1, 0.1, 0.3, 0.5, 0.7, 0.9, 1])
    print(scores.agg(["mean", "sem", "max"]).round(3))
    print(links.groupby(bands, observed=False)[["probability", "right"]].agg(["mean", "size"]))
    assert scores["F1"].mean() >= 0.85
    assert scores["FPR"].mean() <= 0.05


def test_random_mass_action_networks():
    model, scores = crnlang.load(EXAMPLES / "reaction_library.crn"), []
    for seed in range(11, 21):
        rng = np.random.default_rng(seed)
        names = rng.choice(oracle.library_names(), 5, replace=False).tolist()
        truth = dict(zip(names, 0.2 * 10 ** rng.random(5), strict=True))
        fit, seconds = timed_fit(model, oracle.library_courses(truth, seed))
        scores.append(oracle.call_scores(oracle.with_truth(fit.links, truth)) | {"s": seconds})
    print(pd.DataFrame(scores).round(2))
    assert pd.DataFrame(scores)["F1"].mean() >= 0.9


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_eight_genes(seed):
    genes = [f"m{number}" for number in range(1, 9)]
    model = crnlang.load(EXAMPLES / "gene_network.crn", index={"gene": genes})
    links = oracle.random_gene_links(8, 8, seed)
    cells = oracle.gene_snapshot(links, np.linspace(0.4, 0.3, 8), seed)
    fit, seconds = timed_fit(model, cells, time=50)
    table = oracle.with_truth(fit.links, oracle.gene_truth(links))
    scores = oracle.call_scores(table)
    print(f"\n{scores}, {seconds:.0f} core-seconds; mean mRNA {cells.mean().round().tolist()}")
    print(table[(table["probability"] > 0.5) | (table["true"] != 0)].round(2).to_string())
    assert scores["F1"] > 0.46  # The paper's score on four genes.
    assert scores["FPR"] <= 0.05


def test_adaptation():
    fit, seconds = timed_fit(crnlang.load(EXAMPLES / "adaptation.crn"))
    designs = fit.topologies[fit.topologies["goal"]]
    minimal = [row for _, row in designs[designs["minimal"]].iterrows()]
    responses = np.array([oracle.adaptation_response(row) for row in minimal])
    confirmed = (responses > [1, 10]).all(axis=1)
    motifs = pd.DataFrame(map(oracle.adaptation_motifs, minimal), columns=["feedback", "forward"])
    print(f"\n{len(designs)} designs, {len(minimal)} minimal, {confirmed.sum()} confirmed by SciPy")
    print(f"{seconds:.0f} core-seconds; {fit.warnings}\n{motifs.value_counts()}")
    print(designs[designs["minimal"]]["links"].value_counts(), responses[~confirmed])
    link_sets = [set(row["topology"].split()) for row in minimal]
    assert not any(one < other for one, other in itertools.permutations(link_sets, 2))
    assert confirmed.sum() >= 50


def forest_scores(cells):
    """As GENIE3: the importance of each source in a random forest that predicts each target."""
    ensemble = pytest.importorskip("sklearn.ensemble")
    scores = pd.DataFrame(0.0, cells.columns, cells.columns)
    for target in cells:
        sources = cells.drop(columns=target)
        forest = ensemble.RandomForestRegressor(50, max_features="sqrt", random_state=0)
        forest.fit(sources, cells[target])
        scores.loc[sources.columns, target] = forest.feature_importances_
    return scores


def partial_correlations(cells):
    precision = np.linalg.inv(cells.corr())
    sizes = np.abs(precision) / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
    return pd.DataFrame(sizes, cells.columns, cells.columns)


def ranking_scores(scores, real):
    """AUROC, early precision and recall@10; ties count as their expectation."""
    above, tied = (scores[:, None] < scores).sum(axis=1), (scores[:, None] == scores).sum(axis=1)
    early, top = (np.clip((k - above) / tied, 0, 1)[real].mean() for k in (real.sum(), 10))
    pairs = real.sum() * (~real).sum()
    return stats.mannwhitneyu(scores[real], scores[~real]).statistic / pairs, early, top


def test_stem_cell_subnetworks(public_data):
    expression = pd.read_csv(public_data / "mesc" / "scode_expression.csv", index_col=0)
    edges = pd.read_csv(public_data / "mesc" / "lofgof_edges_among_scode_genes.csv")
    known, rng, rows = set(edges.itertuples(index=False, name=None)), np.random.default_rng(1), []
    for number in range(25):
        # A factor with a known target, one of those targets, and six other genes.
        root = rng.choice(edges["Gene1"].unique())
        genes = [root, rng.choice(edges["Gene2"][edges["Gene1"] == root])]
        genes += list(rng.choice(expression.columns.difference(genes), 6, replace=False))
        genes = rng.permutation(genes).tolist()
        model = crnlang.load(EXAMPLES / "expression_network.crn", index={"gene": genes})
        fit, seconds = timed_fit(model, expression[genes], max_evaluations=8000)
        pairs = list(zip(fit.links["source"], fit.links["target"], strict=True))
        real = np.array([pair in known for pair in pairs])
        rankings = {"sling z": fit.links["z"], "sling probability": fit.links["probability"]}
        for name, method in {"forest": forest_scores, "partial": partial_correlations}.items():
            rankings[name] = method(expression[genes]).stack()[pairs]
        rows += [(name, *ranking_scores(r.to_numpy(), real)) for name, r in rankings.items()]
        print(number, root, real.sum(), f"{seconds:.0f} s", np.round([r[1] for r in rows[-4:]], 2))
    table = pd.DataFrame(rows, columns=["method", "AUROC", "early precision", "recall@10"])
    for (name, own), score in itertools.product(table.groupby("method"), table.columns[1:]):
        means = rng.choice(own[score], (10_000, len(own))).mean(axis=1)
        interval = np.quantile(means, [0.025, 0.975]).round(2)
        print(f"{name}, {score}: {own[score].mean():.2f} {interval}")
    # The reference is too sparse to hold the sampler to; the scoring itself must be right.
    assert ranking_scores(real + rng.random(len(real)) / 2, real)[:2] == (1, 1)
    assert table.notna().all(axis=None)
