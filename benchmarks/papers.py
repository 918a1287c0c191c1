"""Repeat the results of the SFABC and SLInG papers, as far as the public data allows.

python benchmarks/papers.py              everything
python benchmarks/papers.py figure_2b    one part
"""

import subprocess
import sys
from functools import partial

import abc_smc
import numpy as np
import pandas as pd
import public
from harness import EXAMPLES, PUBLIC_DATA, ROOT, report
from scipy import stats

import crnlang

DATA_SETS = 20
LABELLING_GENES = 12
infer = partial(crnlang.infer, seed=1, quiet=True)


def figure_2b() -> None:
    """Setups S1 to S4: mean KS distance from the exact posterior."""
    rejection = {"distance": "moments", "tolerance": (2,), "sampler": "rejection"}
    for method in ("abc", "sfabc"):
        for sampler, options in (("rejection", rejection), ("SMC", abc_smc.PUBLISHED)):
            for cells in (100, 500):
                gaps = []
                for counts in (abc_smc.synthetic(cells, seed) for seed in range(DATA_SETS)):
                    draws = abc_smc.timed_fit(counts, method=method, **options)[1].draws
                    gaps.append(abc_smc.ks_from_exact(draws, np.ones(len(draws)), counts))
                print(
                    f"{method} {sampler}, {cells} cells: {np.mean(gaps):.3f} ± {np.std(gaps):.3f}"
                )


def figure_2cd() -> None:
    """The cost of SFABC and of ABC as the cells grow."""
    for method in ("sfabc", "abc"):  # Compiles.
        abc_smc.timed_fit(abc_smc.synthetic(25, 0), method=method)
    report(abc_smc.against_sfabc())


def figure_2gh() -> None:
    """Setup S5: the error of the posterior median, and the posterior's CV, over the prior."""
    lines = [line for line in abc_smc.MODEL.splitlines() if not line.startswith("param")]
    model = crnlang.parse(
        "\n".join(lines + [f"param {k} ~ loguniform(0.1, 10)" for k in abc_smc.PRIORS])
    )
    options = {"distance": "moments", "tolerance": (10, 5, 2), "kernel": "scale:0.25", "draws": 100}
    rng, errors, spreads = np.random.default_rng(0), [], []
    while len(errors) < 100:
        on, off, made = truth = 10 ** rng.uniform(-1, 1, 3)
        counts = rng.poisson(made * rng.beta(on, off, 1000))
        if counts.mean() > 0.5:
            draws = infer(model, counts, method="sfabc", workers=1, **options).draws
            errors.append(np.log10(draws.median() / truth))
            spreads.append(draws.std() / draws.mean())
    table = {"log10(median / truth)": pd.DataFrame(errors), "CV": pd.DataFrame(spreads)}
    print(pd.DataFrame({name: values.median() for name, values in table.items()}).round(3))


def figure_3() -> None:
    """Burst kinetics with and without a TATA box, by SFABC, on the genes with a mean above 1."""
    folder = PUBLIC_DATA / "larsson"
    counts = pd.read_csv(folder / "cast.csv", index_col=0)
    genes = counts.columns[(counts.isna().mean() <= 0.01) & (counts.mean() > 1)]
    fit = infer(EXAMPLES / "telegraph.crn", counts, genes=list(genes), method="sfabc", draws=100)
    means = fit.summary().pivot(index="gene", columns="parameter", values="mean")
    tata = means.index.isin((folder / "tata_genes.txt").read_text().split())
    print(f"{len(means)} of {len(genes)} genes fitted; {tata.sum()} have a TATA box")
    for name in ("burst_size", "burst_frequency", "activity"):
        has, lacks = means[name][tata], means[name][~tata]
        p = stats.mannwhitneyu(has, lacks).pvalue
        print(f"{name}: median {has.median():.3g} with, {lacks.median():.3g} without; p = {p:.2g}")


def figure_4() -> None:
    """What joint counts add to labelled counts alone, on the genes with the fewest states."""
    new, old = public.labelled_counts()
    genes = list(new.columns[:LABELLING_GENES])
    options = {"genes": genes, "time": public.LABELLING_HOURS, "method": "sfabc", "draws": 200}
    for name, data in (("transient_telegraph", new), ("labelling", {"new": new, "old": old})):
        summary = infer(EXAMPLES / f"{name}.crn", data, **options).summary().set_index("gene")
        spreads = (summary["sd"] / summary["mean"]).groupby(summary["parameter"]).median()
        print(f"{name}, median posterior CV: {spreads.round(2).to_dict()}")
    share = (new[genes] / (new[genes] + old[genes])).mean()
    fitted = summary["mean"][summary["parameter"] == "lambda"]
    print(f"labelled share against lambda: r = {share.corr(fitted):.2f} over {len(fitted)} genes")


def figure_5() -> None:
    """Which rate follows the cell cycle, for the three genes that the paper also shows."""
    options = {"cell_table": public.CYCLE_CELLS, "column": {"time": public.CYCLE_AGE}}
    for gene in public.CYCLE_GENES:
        fit = infer(public.CYCLE_MODELS, public.CYCLE_COUNTS, gene=gene, **options)
        print(gene, fit.models.set_index("model")["probability"].round(3).to_dict())


def sling() -> None:
    """The three case studies and the real-data table, which are studies in the test suite."""
    names = "diabetes or published_four_gene or adaptation or stem_cell"
    command = [sys.executable, "-m", "pytest", "-qs", "-m", "", "-k", names, "tests/discovery"]
    subprocess.run(command, cwd=ROOT, check=False)


PARTS = [figure_2b, figure_2cd, figure_2gh, figure_3, figure_4, figure_5, sling]

if __name__ == "__main__":
    for part in PARTS:
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            print(f"\n## {part.__name__}: {part.__doc__}", flush=True)
            part()
