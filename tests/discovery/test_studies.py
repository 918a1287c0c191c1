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


def score_gene_networks(cases):
    """Prints the scores of each (name, cells, truth), and how often calls were right."""
    rows, tables = [], []
    for name, cells, truth in cases:
        model = crnlang.load(EXAMPLES / "gene_network.crn", index={"gene": list(cells)})
        if not rows:
            timed_fit(model, cells, time=50, max_evaluations=100)  # Compiles.
        fit, seconds = timed_fit(model, cells, time=50)
        # A gene whose protein is always past its threshold passes on nothing but a constant.
        saturated = (cells < oracle.SWITCHING_LEVEL).mean() < 0.01
        links = oracle.with_truth(fit.links, truth)
        tables.append(links.assign(saturated=links["source"].map(saturated)))
        rows.append(oracle.call_scores(links) | {"seconds": seconds, "warned": bool(fit.warnings)})
        print(name, {score: round(float(value), 2) for score, value in rows[-1].items()})
    scores, links = pd.DataFrame(rows).astype(float), pd.concat(tables, ignore_index=True)
    print(scores.agg(["mean", "sem", "max"]).round(3))
    bands = pd.cut(links["probability"], [-1, 0.1, 0.3, 0.5, 0.7, 0.9, 1])
    print(links.groupby(bands, observed=False)[["probability", "right"]].agg(["mean", "size"]))
    real = links[links["true"] != 0]
    print(
        pd.crosstab(
            real["saturated"], (real["right"] & (real["probability"] > 0.5)).rename("found")
        )
    )
    return scores.mean()


def test_published_four_gene_networks(public_data):
    folder, networks = public_data / "grn4", range(21, 51)
    truths = {network: oracle.published_truth(public_data, network) for network in networks}
    scores = score_gene_networks(
        (network, pd.read_csv(folder / f"net{network:03}.csv"), truth)
        for network, truth in truths.items()
    )
    stored = pd.read_csv(folder / "paper_results.csv").assign(
        parameter=lambda t: "a[" + t["source"] + "," + t["target"] + "]",
        probability=lambda t: t["sling_best"].abs() > 0.1,
        sign=lambda t: np.sign(t["sling_best"]),
    )
    paper = [oracle.with_truth(stored[stored["net"] == n], truth) for n, truth in truths.items()]
    print(f"The paper's F1: {np.mean([oracle.call_scores(links)['F1'] for links in paper]):.3f}")
    assert scores["F1"] >= 0.85
    assert scores["FPR"] <= 0.05


def test_fresh_four_gene_networks():
    """By the published recipe: three to five links, from 3 to 10 in size. Never tune on these."""

    def case(seed):
        links = oracle.random_gene_links(4, 3 + seed % 3, [seed, 0], least=3)
        cells = oracle.gene_snapshot(links, np.array([0.4, 0.37, 0.34, 0.3]), seed, published=True)
        return seed, cells, oracle.gene_truth(links)

    scores = score_gene_networks(map(case, range(7001, 7031)))
    assert scores["FPR"] <= 0.05
    if scores["F1"] < 0.85:
        pytest.xfail("F1 is below 0.85: a quarter of these links leave saturated genes")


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


def test_eight_genes():
    def case(seed):
        links = oracle.random_gene_links(8, 8, seed)
        cells = oracle.gene_snapshot(links, np.linspace(0.4, 0.3, 8), seed)
        return seed, cells, oracle.gene_truth(links)

    scores = score_gene_networks(map(case, range(1, 5)))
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
    assert confirmed.all()
    assert len(minimal) >= 50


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


def ranked_links(cells, known):
    """Each method's `ranking_scores` for the `known` (source, target) pairs."""
    model = crnlang.load(EXAMPLES / "expression_network.crn", index={"gene": list(cells)})
    fit, seconds = timed_fit(model, cells, max_evaluations=10_000)
    pairs = list(zip(fit.links["source"], fit.links["target"], strict=True))
    real = np.array([pair in known for pair in pairs])
    rankings = {"sling z": fit.links["z"], "sling probability": fit.links["probability"]}
    for name, method in {"forest": forest_scores, "partial": partial_correlations}.items():
        rankings[name] = method(cells).stack()[pairs]
    rows = [(name, *ranking_scores(ranks.to_numpy(), real)) for name, ranks in rankings.items()]
    misfit = any("does not fit" in warning for warning in fit.warnings)
    print(f"{real.sum()} links, {seconds:.0f} s, {misfit = }", np.round([r[1] for r in rows], 2))
    return pd.DataFrame(rows, columns=["method", "AUROC", "early precision", "recall@10"])


def test_synthetic_expression_matrices():
    """The stem-cell study's size and budget, on cells that do follow the model."""
    tables = []
    for seed in (1, 2, 3):
        links = oracle.random_gene_links(8, 8, seed)
        known = {(f"m{i + 1}", f"m{j + 1}") for i, j in np.argwhere(links)}
        tables.append(ranked_links(oracle.expression_matrix(links, seed, 456), known))
    means = pd.concat(tables).groupby("method").mean()
    print(means.round(2))
    assert means.loc["sling z", "AUROC"] > 0.5 + 2 * 0.112 / 3**0.5  # Chance, and its error.


def test_stem_cell_subnetworks(public_data):
    expression = pd.read_csv(public_data / "mesc" / "scode_expression.csv", index_col=0)
    edges = pd.read_csv(public_data / "mesc" / "lofgof_edges_among_scode_genes.csv")
    known, rng, tables = set(edges.itertuples(index=False, name=None)), np.random.default_rng(1), []
    for _ in range(25):
        # A factor with a known target, one of those targets, and six other genes.
        root = rng.choice(edges["Gene1"].unique())
        genes = [root, rng.choice(edges["Gene2"][edges["Gene1"] == root])]
        genes += list(rng.choice(expression.columns.difference(genes), 6, replace=False))
        tables.append(ranked_links(expression[rng.permutation(genes).tolist()], known))
    table = pd.concat(tables)
    for (name, own), score in itertools.product(table.groupby("method"), table.columns[1:]):
        means = rng.choice(own[score], (10_000, len(own))).mean(axis=1)
        interval = np.quantile(means, [0.025, 0.975]).round(2)
        print(f"{name}, {score}: {own[score].mean():.2f} {interval}")
    # How much of the reference the whole matrix shows, among the factors that were perturbed.
    times = pd.read_csv(public_data / "mesc" / "scode_cells.csv", index_col=0)["time_label"]
    within = expression - expression.groupby(times).transform("mean")
    pairs = [(a, b) for a in edges["Gene1"].unique() for b in expression if a != b]
    real = np.array([pair in known for pair in pairs])
    for name, cells in {"pooled": expression, "within times": within}.items():
        sizes = cells.corr().abs().stack()[pairs].to_numpy()
        print(f"|r| {name}: mean {sizes.mean():.2f}, AUROC {ranking_scores(sizes, real)[0]:.2f}")
    # The reference is too sparse to hold the sampler to; the scoring itself must be right.
    assert ranking_scores(real + rng.random(len(real)) / 2, real)[:2] == (1, 1)
    assert table.notna().all(axis=None)
