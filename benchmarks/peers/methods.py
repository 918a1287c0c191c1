"""Inference, by the field's usual point estimates, by pyABC, and on libRoadRunner."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

ABC_TOLERANCES = (100, 30, 10, 5, 3)
METROPOLIS_STEPS = 10_000  # At the best tuning, three parameters then have an ESS near 1,000.


def point_estimates(_: int) -> list[np.ndarray]:
    from peers.txburst import point_estimate

    table = pd.read_csv("data.csv").select_dtypes("number")
    return [point_estimate(counts) for counts in table.to_numpy().T]


def abc(_: int) -> object:
    from peers.moment_abc import sample

    bounds = {"k_on": (0.03, 30), "k_off": (0.03, 30), "k_syn": (0.03, 1000)}
    priors = {name: ("loguniform", *pair) for name, pair in bounds.items()}
    return sample(pd.read_csv("data.csv")["count"].to_numpy(), priors, ABC_TOLERANCES, 1000)


def projection_estimate(_: int) -> np.ndarray:
    """The likelihood's maximum, on a finite state projection cut at twice the largest count."""
    from scipy import linalg, optimize

    data = pd.read_csv("data.csv")
    size = 2 * data["new"].max() + 1
    tallies = {t: np.bincount(n, minlength=size) for t, n in data.groupby("time")["new"]}
    decay = np.diag(np.arange(1.0, size), 1) - np.diag(np.arange(size))
    birth = np.eye(size, k=-1) - np.eye(size)

    def loss(logs: np.ndarray) -> float:
        on, off, made, lost = np.exp(logs)
        generator = np.kron([[-on, off], [on, -off]], np.eye(size))
        generator += np.kron(np.eye(2), lost * decay) + np.kron([[0, 0], [0, made]], birth)
        law, now, total = np.kron([off, on], np.eye(size)[0]) / (on + off), 0.0, 0.0
        step = linalg.expm(min(tallies) * generator)  # Every time is a multiple of the first.
        for time, tally in tallies.items():
            while now < time:
                law, now = step @ law, now + min(tallies)
            total -= tally @ np.log(law.reshape(2, size).sum(axis=0).clip(1e-300))
        return total

    bounds = [(-3.45, 3.45), (-3.45, 3.45), (-3.45, 6.9), (-3.45, 3.45)]
    return np.exp(optimize.minimize(loss, [0, 0, 2, 0], method="L-BFGS-B", bounds=bounds).x)


def outbreak_solves(_: int) -> None:
    _solve(METROPOLIS_STEPS, pd.read_csv("data.csv")["time"], "beta")


def library_solves(_: int) -> None:
    """As many parameter sets as crnlang's fit evaluated, from each of the four starts."""
    evaluations = json.loads(Path("fit/run.json").read_text())["fits"][0]["evaluations"]
    _solve(4 * evaluations, pd.read_csv("data.csv")["time"], "decay_A")


def _solve(count: int, times: pd.Series, parameter: str) -> None:
    """Only the solves of a sampler: its likelihood and its proposals are not charged."""
    import roadrunner

    model, grid = roadrunner.RoadRunner("model.xml"), [0, *times.unique()]
    for value in np.random.default_rng(1).uniform(1, 2, count):
        model.reset()
        model[parameter] = value
        model.simulate(times=grid)
