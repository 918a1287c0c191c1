"""Simulation-based calibration (Talts et al. 2018), on data that crnlang did not simulate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats

import crnlang

FALSE_ALARMS = 0.01  # For one check of all the parameters of one problem.


@dataclass(frozen=True, eq=False)
class Problem:
    network: str
    bounds: dict[str, tuple[float, float]]  # Of log-uniform priors.
    simulate: Callable[..., pd.DataFrame]

    def model(self):
        priors = (f"param {name} ~ loguniform{bounds}\n" for name, bounds in self.bounds.items())
        return crnlang.parse("".join(priors) + self.network)

    def case(self, number):
        rng = np.random.default_rng([2018, number])
        truth = np.exp(rng.uniform(*np.log(list(self.bounds.values())).T))
        return truth, self.simulate(rng, *truth)


def beta_poisson(rng, k_on, k_off, k_syn, cells=150):
    return pd.DataFrame({"count": rng.poisson(k_syn * rng.beta(k_on, k_off, cells))})


def labelled_counts(rng, k_on, k_syn, k_deg, share, k_off=2.0, until=1.0, cells=100):
    """Given the promoter's path, old and new molecules are independent Poisson counts."""
    on = rng.random(cells) < k_on / (k_on + k_off)
    now, before, after = np.full(cells, -25 / k_deg), np.zeros(cells), np.zeros(cells)

    def surviving(start, end):
        return k_syn / k_deg * (np.exp(k_deg * (end - until)) - np.exp(k_deg * (start - until)))

    while (now < until).any():
        switch = np.minimum(until, now + rng.exponential(1 / np.where(on, k_off, k_on)))
        before += on * surviving(np.minimum(now, 0), np.minimum(switch, 0))
        after += on * surviving(np.maximum(now, 0), np.maximum(switch, 0))
        now, on = switch, ~on
    new, old = rng.poisson(share * after), rng.poisson(before + (1 - share) * after)
    return pd.DataFrame({"time": until, "new": new, "old": old})


def bateman_curve(rng, uptake, clearance, noise):
    times = np.tile([0.25, 0.5, 1, 1.5, 2, 3, 4, 6], 2)
    gap = np.exp(-clearance * times) - np.exp(-uptake * times)
    level = 25 * uptake / (uptake - clearance) * gap
    return pd.DataFrame({"time": times, "level": rng.normal(level, noise)})


PROBLEMS = {
    "steady": Problem(
        """
        species Off = 1, On, mRNA
        Off <-> On @ k_on, k_off
        On -> On + mRNA @ k_syn
        mRNA -> 0 @ 1
        start steady
        observe count = mRNA
        """,
        {"k_on": (0.3, 3), "k_off": (0.5, 5), "k_syn": (5, 30)},
        beta_poisson,
    ),
    "labelling": Problem(
        """
        species Off = 1, On, Old, New
        let labelled = piecewise(0, 0: share)
        Off <-> On @ k_on, 2
        On -> On + Old @ (1 - labelled) * k_syn
        On -> On + New @ labelled * k_syn
        Old -> 0 @ k_deg
        New -> 0 @ k_deg
        start steady
        observe new = New
        observe old = Old
        """,
        {"k_on": (0.5, 3), "k_syn": (3, 10), "k_deg": (0.5, 1.5), "share": (0.4, 1)},
        labelled_counts,
    ),
    "ode": Problem(
        """
        species A = 25, B
        A -> B @ uptake
        B -> 0 @ clearance
        dynamics ode
        observe level ~ normal(B, noise)
        """,
        {"uptake": (0.5, 3), "clearance": (0.1, 1), "noise": (0.3, 2)},
        bateman_curve,
    ),
}


@dataclass(frozen=True)
class Calibration:
    truths: np.ndarray  # (data set, parameter)
    draws: np.ndarray  # (data set, draw, parameter)
    findings: list[set[str]]

    @property
    def ranks(self):
        return (self.draws < self.truths[:, None]).mean(axis=1)

    @property
    def covered(self):
        return ((self.ranks >= 0.05) & (self.ranks <= 0.95)).sum(axis=0)

    @property
    def band(self):
        """The numbers of 90% intervals that may hold the truth, with Bonferroni's correction."""
        sets, parameters = self.truths.shape
        return stats.binom(sets, 0.9).interval(1 - FALSE_ALARMS / parameters)

    @property
    def uniformity(self):
        """The least of the parameters' Kolmogorov-Smirnov p-values, times their number."""
        return min(1, stats.kstest(self.ranks, "uniform").pvalue.min() * self.truths.shape[1])

    @property
    def alarms(self):
        """The fits with a warning of misfit, of non-convergence, or from the sampler."""
        serious = {"misfit", "ess", "chains", "unsettled", "method"}
        return sum(bool(kinds & serious) for kinds in self.findings)

    def __str__(self):
        low, high = self.band
        return (
            f"{len(self.truths)} data sets: covered {self.covered.tolist()} (band {low:.0f} to "
            f"{high:.0f}), rank uniformity p = {self.uniformity:.2f}, {self.alarms} warned"
        )


@cache
def calibrate(name, method, sets, draws=1000):
    problem = PROBLEMS[name]
    model, truths, posteriors, findings = problem.model(), [], [], []
    for number in range(sets):
        truth, data = problem.case(number)
        fit = crnlang.infer(
            model, data, method=method, draws=draws, seed=number, workers=1, quiet=True
        )
        truths.append(truth)
        posteriors.append(fit.draws[list(problem.bounds)].to_numpy())
        findings.append({finding.kind for finding in fit.entries[0].estimate.findings})
    return Calibration(np.array(truths), np.array(posteriors), findings)
