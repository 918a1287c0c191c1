"""Fits and model selection through `crnlang.infer`, against closed forms and known truths."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import crnlang
from support.known_answers import ks_distance
from support.time_course import example, model_of

AGES = np.array([2, 6, 10, 14, 18])
CYCLE_MODELS = ["cycle_constant", "cycle_frequency", "cycle_size", "cycle_decay"]


def labelling_means(k, d, share=0.7):
    new = share * k / d * (1 - np.exp(-d * np.array([1, 3])))
    return np.stack([new, k / d - new], axis=-1)


def division_means(early, late, d):
    """Production is `early` until age 10 and `late` from then until division at 20."""

    def made(age):
        first, second = np.minimum(age, 10), np.maximum(age - 10, 0)
        return (
            early * (1 - np.exp(-d * first)) * np.exp(-d * second) - late * np.expm1(-d * second)
        ) / d

    return (made(AGES) + made(20) / (2 - np.exp(-20 * d)) * np.exp(-d * AGES))[..., None]


@dataclass(frozen=True)
class Constitutive:
    """Independent Poisson counts. `a` and `b` are log-uniform within a factor 3 of the truth."""

    name: str
    network: str
    truth: tuple[float, float]
    means: object  # Of a and b, as (time, observable).
    times: tuple[float, ...]
    fits_b: bool = True

    @property
    def model(self):
        priors = [f"~ loguniform({k / 3}, {k * 3})" for k in self.truth]
        text = f"param a {priors[0]}; " + f"param b {priors[1]}; " * self.fits_b + self.network
        return model_of(text + "; start steady", self.name)

    def draw(self, cells, rng):
        counts = rng.poisson(np.repeat(self.means(*self.truth), cells, axis=0))
        table = pd.DataFrame(counts, columns=[o.name for o in self.model.measured])
        return table.assign(time=np.repeat(self.times, cells))

    def posterior(self, data, size=900):
        """The edges of a grid in each logarithm, the mass in each cell, and the log evidence."""
        edges = [np.linspace(np.log(k / 3), np.log(k * 3), size + 1) for k in self.truth]
        a, b = (np.exp((edge[1:] + edge[:-1]) / 2) for edge in edges)
        means = self.means(a[:, None, None], b[None, : size if self.fits_b else 1, None])
        groups = data.groupby("time")
        logs = groups.sum().to_numpy() * np.log(means) - groups.count().to_numpy() * means
        logs = (
            logs.sum(axis=(2, 3)) - special.gammaln(data.drop(columns="time").to_numpy() + 1).sum()
        )
        return edges, special.softmax(logs), special.logsumexp(logs) - np.log(logs.size)

    def ks(self, data, draws):
        edges, mass, _ = self.posterior(data)
        marginals = zip("ab", edges, (mass.sum(axis=1), mass.sum(axis=0)), strict=True)
        return np.mean([ks_distance(np.log(draws[n]), e[1:], m.cumsum()) for n, e, m in marginals])


DIVIDING = "species M; divide every 20: M; observe n = M; "
LABELLING = Constitutive(
    "labelling",
    "species Old, New; let share = piecewise(0, 0: 0.7); 0 -> Old @ (1 - share) * a; "
    "0 -> New @ share * a; Old -> 0 @ b; New -> 0 @ b; observe new = New; observe old = Old",
    (3, 0.4),
    labelling_means,
    (1, 3),
)
DIVISION = Constitutive(
    "division",
    DIVIDING + "0 -> M @ a; M -> 0 @ b",
    (1.5, 0.2),
    lambda a, b: division_means(a, a, b),
    AGES,
)
CONSTANT = Constitutive(
    "constant",
    DIVIDING + "0 -> M @ a; M -> 0 @ 0.2",
    (1.5, 1.5),
    lambda a, b: division_means(a, a, 0.2),
    AGES,
    False,
)
PHASED = Constitutive(
    "phased",
    DIVIDING + "0 -> M @ piecewise(a, 10: b); M -> 0 @ 0.2",
    (1.5, 1.62),  # An effect about as large as 200 cells at each age can see.
    lambda a, b: division_means(a, b, 0.2),
    AGES,
)


def fit(models, data, method, seed=1, **options):
    return crnlang.infer(models, data, method=method, seed=seed, workers=1, quiet=True, **options)


def posterior_gap(case, method, cells, seed):
    data = case.draw(cells, np.random.default_rng(seed))
    return case.ks(data, fit(case.model, data, method, seed).draws)


def probability_gap(method, cells, seed):
    """Returns the error in the probability of the phased model, and its true value."""
    data = PHASED.draw(cells, np.random.default_rng(seed))
    true = special.expit(PHASED.posterior(data)[2] - CONSTANT.posterior(data)[2])
    found = fit([CONSTANT.model, PHASED.model], data, method, seed).models.set_index("model")
    return abs(found.probability["phased"] - true), true


@pytest.mark.parametrize("case", [LABELLING, DIVISION], ids=lambda case: case.name)
@pytest.mark.parametrize(("method", "limit"), [("exact", 0.08), ("sfabc", 0.25)])
def test_posteriors_match_closed_forms(case, method, limit):
    data = case.draw(200, np.random.default_rng(0))
    draws = fit(case.model, data, method).draws
    assert case.ks(data, draws) < limit
    assert case.ks(data, draws[["a", "b"]] * 1.15) > limit


@pytest.mark.parametrize(("method", "limit"), [("exact", 0.05), ("sfabc", 0.15)])
def test_model_probabilities_match_closed_forms(method, limit):
    gaps, truths = np.transpose([probability_gap(method, 200, seed) for seed in range(3)])
    assert gaps.mean() < limit
    assert np.ptp(truths) > 2 * limit  # No constant answer would pass.


def test_continuous_ages_give_the_same_posterior_as_their_closed_form():
    rng = np.random.default_rng(0)
    ages = rng.uniform(0, 20, 500)
    shape = (1 - np.exp(-0.2 * ages) / (2 - np.exp(-4))) / 0.2
    counts = rng.poisson(1.5 * shape)
    draws = fit(CONSTANT.model, pd.DataFrame({"time": ages, "n": counts}), "exact").draws
    # With a log-uniform prior whose bounds are far away, the posterior is a gamma law.
    exact = stats.gamma(counts.sum(), scale=1 / shape.sum())
    assert stats.ks_1samp(draws.a, exact.cdf).statistic < 0.08


@pytest.mark.study
@pytest.mark.parametrize(
    ("method", "cells", "limits"),
    [("exact", 200, (0.08, 0.05)), ("sfabc", 200, (0.25, 0.15)), ("sfabc", 12, (0.25, 0.15))],
)
def test_closed_forms_over_many_data_sets(method, cells, limits):
    seeds = range(100, 112)
    for case in (LABELLING, DIVISION):
        gaps = [posterior_gap(case, method, cells, seed) for seed in seeds]
        print(
            f"{method}, {cells} cells, {case.name}: KS {np.mean(gaps):.3f}, worst {max(gaps):.3f}"
        )
        assert np.mean(gaps) < limits[0]
    errors, truths = np.transpose([probability_gap(method, cells, seed) for seed in seeds])
    print(f"{method}, {cells} cells: chances off by {errors.mean():.3f}, worst {errors.max():.3f}")
    print(f"  true probabilities from {truths.min():.2f} to {truths.max():.2f}")
    assert errors.mean() < limits[1]


def select_cycle_model(truth, seed):
    data = crnlang.simulate(example(truth), cells=200, times=list(AGES), seed=seed, workers=1)
    found = fit([example(name) for name in CYCLE_MODELS], data, "auto", seed, draws=400)
    return found.models.set_index("model").probability


@pytest.mark.study
def test_the_true_cell_cycle_model_wins():
    wins = {truth: [] for truth in CYCLE_MODELS}
    for seed in range(5):
        for truth in CYCLE_MODELS:
            chances = select_cycle_model(truth, seed)
            print(f"seed {seed}, data from {truth}: {chances.round(3).to_dict()}", flush=True)
            wins[truth].append(chances.idxmax() == truth)
    assert min(map(np.mean, wins.values())) >= 0.8
    assert all(wins["cycle_constant"])
