"""Model discovery: the cost of a sweep, of a gene network, and of one evaluation.

The baselines are figures for the code of the SLInG paper (Jørgensen et al. 2026), which is not
packaged, and the project's own budgets.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from harness import EXAMPLES, Row, cpu_seconds, report
from sklearn.datasets import load_diabetes

import crnlang
from crnlang.arrays import Floats

infer = partial(crnlang.infer, seed=1, workers=1, quiet=True)


def evaluations_of(fit: crnlang.Fit) -> int:
    return fit.outcomes[0].estimates[0].posterior.evaluations


def diabetes_sweep() -> Row:
    """A sweep is ten updates, one for each coefficient, of a function called once an update."""
    data = load_diabetes()
    design, response = 10 * data.data, data.target - data.target.mean()
    spread, calls = np.ptp(np.percentile(response, [25, 75])), 0

    def distance(theta: Floats) -> float:
        nonlocal calls
        calls += 1
        return float(np.sqrt(np.mean((response - design @ theta) ** 2)) / spread)

    priors = dict.fromkeys(data.feature_names, "lasso(-100, 100)")
    job = partial(crnlang.discover, distance, priors, tolerance=0.02, seed=1, quiet=True)
    seconds = cpu_seconds(job, repeats=2)
    sweep = 1000 * seconds / (calls / 2 / len(priors))
    return Row("SLInG, a sweep on diabetes", sweep, "the authors' code", 14, "ms", goal=20)


def four_genes() -> Iterator[Row]:
    model = crnlang.load(EXAMPLES / "gene_network.crn")
    cells = pd.read_csv(EXAMPLES / "gene_network.csv")
    fits = []
    seconds = cpu_seconds(lambda: fits.append(infer(model, cells)), repeats=2)
    yield Row("SLInG, four genes and 1,000 cells", seconds, "the budget", 5, goal=1)
    each = 1000 * seconds / evaluations_of(fits[0])
    yield Row("SLInG, an evaluation of 512 Langevin cells", each, "the aim", 0.1, "ms", goal=1)


def adaptation() -> Row:
    model, evaluations = crnlang.load(EXAMPLES / "adaptation.crn"), 300_000
    infer(model, max_evaluations=100)  # Compiles.
    fits = []
    seconds = cpu_seconds(lambda: fits.append(infer(model, max_evaluations=evaluations)), repeats=1)
    made = evaluations_of(fits[0])
    task = "SLInG, an evaluation in the search for adaptation"
    return Row(task, 1000 * seconds / made, "the authors' code, at its fastest", 100, "ms")


def rows() -> Iterator[Row]:
    yield diabetes_sweep()
    yield from four_genes()
    yield adaptation()


if __name__ == "__main__":
    report(rows())
