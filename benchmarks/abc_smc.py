"""ABC-SMC against pyABC on setup S2 of the SFABC paper, and against SFABC as the cells grow.

The exact posterior is from the closed-form law.
"""

import time
from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd
from harness import ROOT, Row, report
from peers import moment_abc
from scipy import special, stats

import crnlang

MODEL = (ROOT / "tests/support/figure_2.crn").read_text(encoding="utf-8")
PRIORS = {"k_on": (10, 0.75), "k_off": (3, 1), "k_syn": (5, 1)}
TOLERANCES, DRAWS, CELLS, DATA_SETS = (10, 5, 2), 500, 500, 3
PUBLISHED = {"distance": "moments", "tolerance": TOLERANCES, "kernel": "uniform:2.5,1"}


def synthetic(cells: int, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return rng.poisson(5 * rng.beta(8, 2, cells))


@cache
def prior_sample() -> tuple[np.ndarray, np.ndarray]:
    shapes, scales = np.array(list(PRIORS.values())).T
    rates = stats.gamma(shapes, scale=scales).rvs((60_000, 3), random_state=0)
    (on, off, made), n = rates.T[..., None], np.arange(20)
    ratio = special.betaln(on + n, off) - special.betaln(on, off)
    return rates, stats.poisson.logpmf(n, made) + ratio + np.log(
        special.hyp1f1(off, on + off + n, made)
    )


def ks_from_exact(draws: pd.DataFrame, weights: np.ndarray, counts: np.ndarray) -> float:
    """The mean over the three rates."""
    rates, log_laws = prior_sample()
    exact = special.softmax(log_laws @ np.bincount(counts, minlength=20))
    gaps = []
    for name, values in zip(PRIORS, rates.T, strict=True):
        order = np.argsort(np.concatenate([values, draws[name]]))
        gaps.append(np.abs(np.concatenate([exact, -weights / weights.sum()])[order].cumsum()).max())
    return float(np.mean(gaps))


def by_pyabc(counts: np.ndarray) -> tuple[float, float]:
    """CPU seconds, and KS from the exact posterior."""
    priors = {name: ("gamma", shape, 0, scale) for name, (shape, scale) in PRIORS.items()}
    start = time.process_time()
    draws, weights = moment_abc.sample(counts, priors, TOLERANCES, DRAWS)
    return time.process_time() - start, ks_from_exact(draws, weights, counts)


def timed_fit(counts: np.ndarray, **options: object) -> tuple[float, crnlang.Fit]:
    model, start = crnlang.parse(MODEL), time.process_time()
    fit = crnlang.infer(model, counts, draws=DRAWS, seed=1, workers=1, quiet=True, **options)
    return time.process_time() - start, fit


def by_crnlang(counts: np.ndarray, **options: object) -> tuple[float, float]:
    spent, fit = timed_fit(counts, method="abc", **options)
    return spent, ks_from_exact(fit.draws, np.ones(len(fit.draws)), counts)


def against_pyabc() -> Iterator[Row]:
    data_sets = [synthetic(CELLS, seed) for seed in range(DATA_SETS)]
    moment_abc.gillespie(1.0, 1.0, 1.0, 1, np.random.default_rng(1))
    their_time, their_ks = np.mean([by_pyabc(counts) for counts in data_sets], axis=0)
    for name, options in (("as published", PUBLISHED), ("with our defaults", {})):
        spent, ks = np.mean([by_crnlang(counts, **options) for counts in data_sets], axis=0)
        yield Row(f"ABC-SMC, setup S2 {name}", spent, "pyABC", their_time, goal=10)
        # Both aim at one posterior as published, so their KS differs by sampling noise alone.
        yield Row(f"KS from the exact posterior, {name}", ks, "pyABC", their_ks, "", goal=1)


def against_sfabc() -> Iterator[Row]:
    for cells in (25, 250, 500, 1000, 10_000, 100_000):
        counts = synthetic(cells, 0)
        ours, theirs = (timed_fit(counts, method=method)[0] for method in ("sfabc", "abc"))
        yield Row(f"SFABC, {cells:,} cells", ours, "our ABC", theirs, goal=1)


def rows() -> Iterator[Row]:
    for method in ("sfabc", "abc"):  # Compiles.
        timed_fit(synthetic(25, 0), method=method)
    yield from against_pyabc()
    yield from against_sfabc()


if __name__ == "__main__":
    report(rows())
