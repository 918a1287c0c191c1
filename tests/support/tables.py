"""Small models and count matrices for tests of data and workflow."""

import numpy as np
import pandas as pd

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
