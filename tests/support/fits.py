"""Fits built from conjugate posteriors, so that results are tested apart from any sampler."""

from dataclasses import replace

import numpy as np
import pandas as pd

from crnlang import parse
from crnlang.observations import Observations
from crnlang.posterior import Generation, Posterior, Predictive
from crnlang.results.assessment import assess
from crnlang.results.fit import Fit
from crnlang.results.records import Outcome, Run

BIRTH_DEATH = """
species X
param birth ~ gamma(2, 10)
param spare ~ loguniform(0.01, 100)
param death = 2
0 -> X @ birth
X -> 0 @ death
start steady
observe count = X
report level = birth / death
"""

NETWORK = """
index gene = Nanog, Sox2, Pou5f1, Klf4
for i in gene, j in gene {
    param a[i, j] ~ sparse(-5, 5)
}
species X
0 => X @ exp(sum(sum(a[i, j] for j in gene) for i in gene))
"""


def birth_death(name="birth_death"):
    return parse(BIRTH_DEATH, name=name)


def counts(values, times=None):
    return Observations(("count",), np.asarray(values, dtype=float)[:, None], times)


def conjugate_posterior(data, seed=0, count=1000, **changes):
    """The count is Poisson(birth / 2), so birth is gamma. `spare` is made to look measured."""
    rng = np.random.default_rng(seed)
    birth = rng.gamma(2 + np.nansum(data.values), 1 / (0.1 + len(data) / 2), count)
    values = np.column_stack([birth, rng.lognormal(0, 0.2, count)])
    simulated = rng.poisson(birth[:40, None, None] / 2, (min(40, count), len(data), 1))
    quartiles = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
    posterior = Posterior(
        ("birth", "spare"),
        values,
        np.full(2, float(count)),
        evaluations=3000,
        log_evidence=-123.25,
        generations=(
            Generation(0.01, 1000, 500, quartiles * [[0.5], [1], [2]]),
            Generation(1.0, 3000, 500, quartiles),
        ),
        predictive=Predictive(np.arange(len(data)), simulated.astype(float)),
    )
    return replace(posterior, **changes)


def poisson_counts(mean=10, cells=200, seed=0):
    return counts(np.random.default_rng(seed).poisson(mean, cells))


def fit_of(models, outcomes, seed=1, many_genes=False):
    run = Run.of(models, seed=seed, options={"draws": 1000}, data_hash="abc", many_genes=many_genes)
    return Fit(run, outcomes)


def single_fit(seed=1, **changes):
    model, data = birth_death(), poisson_counts(seed=seed)
    outcome = assess([model], data, [conjugate_posterior(data, seed, **changes)], method="exact")
    return fit_of([model], [outcome], seed)


def grid_fit(genes=(None,), groups=(None,), supports=(0.0,), draws=1000, cells=200):
    """Means are 5, 10, 15 by group and rise with the gene. A support of None is a dead model."""
    models = [birth_death(f"m{number}") for number in range(len(supports))]
    many = genes != (None,)
    outcomes = []
    for g, gene in enumerate(genes):
        for c, group in enumerate(groups):
            data = poisson_counts(5 * (1 + c) * (1 + g % 7), cells + 10 * c, seed=10 * g + c)
            posteriors = [
                Posterior(("birth", "spare"), np.empty((0, 2)), np.zeros(2), log_support=-np.inf)
                if support is None
                else conjugate_posterior(data, [g, c, m], draws - 10 * m, log_support=support)
                for m, support in enumerate(supports)
            ]
            outcomes.append(
                assess(models, data, posteriors, method="exact", gene=gene, group=group, brief=many)
            )
    if many:
        outcomes.append(Outcome("silent", groups[0], "skipped", "every count is zero"))
    return fit_of(models, outcomes, many_genes=many)


def network_fit(draws=400):
    model, rng = parse(NETWORK, name="network"), np.random.default_rng(3)
    names = [parameter.name for parameter in model.fitted]
    chance = np.full(16, 0.03)
    chance[[0, 1, 4, 6, 11, 12, 15]] = 0.9, 1.0, 0.8, 0.97, 0.6, 0.35, 0.7
    sign = np.where(np.arange(16) % 3, 1, -1)
    values = sign * rng.lognormal(0, 0.3, (draws, 16)) * (rng.random((draws, 16)) < chance)
    links = pd.DataFrame([p.indices for p in model.fitted], columns=["source", "target"])
    links.insert(0, "parameter", names)
    links = links.assign(probability=(values != 0).mean(axis=0), sign=sign)
    links = links.assign(mean=values.mean(axis=0), sd=values.std(axis=0), z=1.0)
    topologies = pd.DataFrame({"topology": list("abc"), "share": [0.2, 0.1, 0.05], "distance": 1.5})
    topologies[names] = values[:3]
    tables = {"links": links, "topologies": topologies}
    chains = np.repeat(np.arange(4), draws // 4)
    posterior = Posterior(tuple(names), values, np.full(16, 400.0), chains=chains, tables=tables)
    return fit_of([model], [assess([model], None, [posterior], method="sling")])
