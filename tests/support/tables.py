"""Small models and count matrices for tests of data and workflow."""

import numpy as np
import pandas as pd
from scipy import stats

import crnlang

_BIRTH_DEATH = "species X\nparam k = 5 ~ loguniform(0.1, 100)\n0 -> X @ k\nX -> 0 @ 1\n"


def birth_death(*lines, name="model"):
    return crnlang.parse(_BIRTH_DEATH + "\n".join(lines), name=name)


def steady():
    return birth_death("start steady", "observe count = X")


def poisson_matrix(cells, genes, seed=1):
    counts = np.random.default_rng(seed).poisson(np.linspace(2, 9, genes), (cells, genes))
    index = pd.Index([f"c{i}" for i in range(cells)], name="cell")
    return pd.DataFrame(counts, index=index, columns=[f"G{j}" for j in range(genes)])


def save_job(folder, genes=4, cells=40):
    """A model and a count matrix, as files."""
    (folder / "model.crn").write_text(steady().text)
    poisson_matrix(cells, genes).to_csv(folder / "counts.csv")
    return folder / "model.crn", folder / "counts.csv"


def exact_posterior(counts):
    """Of `k`: the counts are Poisson(k), the prior is 1/k, and its bounds are far away."""
    return stats.gamma(np.sum(counts), scale=1 / len(counts))


def follows(draws, law, ess):
    """By the DKW bound, which right draws fail for 1 seed in 10,000."""
    return stats.kstest(draws, law.cdf).statistic < np.sqrt(np.log(2 / 1e-4) / (2 * ess))
