"""The grid's inputs. Each function writes those of one size into the working folder.

They are drawn from the seed in CRNLANG_BENCH_SEED, so a new seed gives inputs nobody tuned to.
"""

import json
import math
import os
import shutil
from pathlib import Path

import antimony
import matrices
import numpy as np
import pandas as pd
from harness import EXAMPLES
from peers.engines import DURATION
from scipy.integrate import solve_ivp

import crnlang
from crnlang.backends.cme import single_law

rng = np.random.default_rng(int(os.environ.get("CRNLANG_BENCH_SEED", 1)))
# Each keeps the number of molecules, so that a network of any size stays bounded.
LAWS = (
    ("{a}", "{b}", "{k} * {a}"),
    ("{a} + {b}", "{c} + {d}", "{k} * {a} * {b}"),
    ("{a}", "{b}", "{k} * {c} * {a} / ({K} + {a})"),
    ("{a}", "{b}", "{k} * {a} * {c}^3 / ({K}^3 + {c}^3)"),
    ("{a}", "{b}", "{k} * {a} * {K} / ({K} + {c} + {d})"),
)
MATRIX_CELLS = 300


def example(name: str) -> None:
    shutil.copy(EXAMPLES / f"{name}.crn", "model.crn")


def kinetic_network(reactions: int) -> None:
    """Mixed rate laws among near neighbours, as model.crn, model.ant and Antimony's model.xml."""
    count = max(5, reactions // 2)
    amounts = {f"S{i}": round(rng.uniform(0.5, 3), 2) for i in range(count)}
    ours = [f"species {name} = {amount}" for name, amount in amounts.items()]
    theirs = [f"{name} = {amount}" for name, amount in amounts.items()]
    for j in range(reactions):
        near = (j + np.append(0, 1 + rng.permutation(min(count - 1, 8))[:3])) % count
        names = {role: f"S{i}" for role, i in zip("abcd", near, strict=True)}
        left, right, law = (
            part.format(k=f"k{j}", K=f"half{j}", **names) for part in LAWS[rng.integers(len(LAWS))]
        )
        values = [f"{p}{j} = {rng.lognormal():.3f}" for p in ("k", "half") if f"{p}{j}" in law]
        ours += [f"param {', '.join(values)}", f"{left} => {right} @ {law}"]
        theirs += [*values, f"{left} => {right}; {law}"]
    Path("model.crn").write_text("\n".join([*ours, "dynamics ode"]))
    Path("model.ant").write_text("\n".join(theirs))
    assert antimony.loadAntimonyFile("model.ant") >= 0, antimony.getLastError()
    Path("model.xml").write_text(antimony.getSBMLString())


def mass_action_network(_: int) -> None:
    """Six species with a few hundred molecules each, as model.crn and network.json."""
    names = [f"X{i}" for i in range(6)]
    reactions = [([], [name], rng.uniform(50, 150)) for name in names]
    reactions += [([name], [], rng.uniform(0.2, 0.5)) for name in names]
    for _ in range(4):
        a, b, c = map(str, rng.permutation(names)[:3])
        reactions.append(([a, b], [c], rng.uniform(2e-4, 1e-3)))
    lines = [f"species {name} = 200" for name in names]
    lines += [f"{' + '.join(a) or 0} -> {' + '.join(b) or 0} @ {k}" for a, b, k in reactions]
    Path("model.crn").write_text("\n".join(lines))
    Path("network.json").write_text(json.dumps([dict.fromkeys(names, 200), reactions]))


def feedback_gene(states: int, start: str = "") -> None:
    """A gene that its protein turns off, with the rates that need roughly this many states.

    The peer is handed the least box that loses no more of the law than crnlang does.
    """
    made = max(1, states**0.5 / 2.3 - 13)
    rates = {"on": rng.uniform(0.5, 2), "off": 2 / made, "made": made, "translated": 1.3}
    Path("model.crn").write_text(
        "".join(f"param {name} = {value}\n" for name, value in rates.items())
        + "species Off = 1, On, M, P\nOff -> On @ on\nOn + P -> Off + P @ off\n"
        "On -> On + M @ made\nM -> 0 @ 1\nM -> M + P @ translated\nP -> 0 @ 1\n"
        f"{start}\nobserve mrna = M\nobserve protein = P\n"
    )
    law = crnlang.simulate("model.crn", engine="cme", times=DURATION)
    tails = (law.groupby(name)["probability"].sum()[::-1].cumsum() for name in ("mrna", "protein"))
    box = [int((tail > single_law.ERROR).sum()) for tail in tails]
    Path("rates.json").write_text(json.dumps([rates, box]))


def steady_feedback_gene(states: int) -> None:
    feedback_gene(states, "start steady")


def bursty(*shape: int) -> np.ndarray:
    """Steady telegraph counts, with rates of its own in each column."""
    on, off, mean = rng.lognormal(np.log([[0.9], [4], [8]]), 0.4, (3, math.prod(shape[1:])))
    return rng.poisson(mean * (on + off) / on * rng.beta(on, off, shape))


def snapshot(cells: int) -> None:
    example("telegraph")
    pd.DataFrame({"count": bursty(cells)}).to_csv("data.csv", index=False)


def labelling_course(cells: int) -> None:
    example("transient_telegraph")
    rates = dict(zip(("k_on", "k_off", "k_syn"), rng.lognormal([0, 0.5, 3], 0.2), strict=True))
    options = {"cells": cells // 4, "times": [0.5, 1, 2, 4], "set": rates}
    crnlang.simulate("model.crn", seed=int(rng.integers(2**31)), output="data.csv", **options)


def outbreak(days: int) -> None:
    """Reports at this many times over 16 days."""
    example("sir")
    beta, gamma = rng.lognormal(np.log([1.7, 0.45]), 0.1)
    times = np.linspace(0, 16, days + 1)[1:]

    def slope(_: float, x: np.ndarray) -> list[float]:
        return [-beta * x[0] * x[1] / 800, beta * x[0] * x[1] / 800 - gamma * x[1]]

    ill = solve_ivp(slope, (0, 16), [798, 2], t_eval=times, rtol=1e-8).y[1]
    pd.DataFrame({"time": times, "in_bed": rng.poisson(ill)}).to_csv("data.csv", index=False)
    crnlang.convert("model.crn", "model.xml")


def reaction_library(rows: int) -> None:
    """Noisy courses from four starts, of a random three of the 28 candidate reactions."""
    example("reaction_library")
    crnlang.convert("model.crn", "model.xml")
    a, b, c, d = rng.permutation(4)
    rates = rng.uniform(0.3, 1.5, 3)

    def slope(_: float, x: np.ndarray) -> np.ndarray:
        first, join, back = rates * [x[a], x[b] * x[c], x[d]]
        change = np.empty(4)
        change[[a, b, c, d]] = -first, first - join, back - join, join - back
        return change

    times, courses = np.linspace(0, 6, rows // 4 + 1)[1:], []
    for doses in rng.uniform(0.2, 2, (4, 4)).round(2):
        path = solve_ivp(slope, (0, 6), doses, t_eval=times, rtol=1e-8).y.T
        course = pd.DataFrame(rng.normal(path, 0.02), columns=list("ABCD")).assign(time=times)
        courses.append(
            course.assign(**{f"dose[{s}]": x for s, x in zip("ABCD", doses, strict=True)})
        )
    pd.concat(courses).to_csv("data.csv", index=False)


def genes(count: int) -> None:
    example("telegraph")
    matrices.save("data.csv", bursty(MATRIX_CELLS, count))


def saved_fit(count: int) -> None:
    genes(count)
    chosen = {"gene": "G0"} if count == 1 else {"genes": "all"}
    crnlang.infer("model.crn", "data.csv", seed=1, quiet=True, output="saved", **chosen)


def matrix(values: int, name: str) -> None:
    """Mostly zeros, as in single-cell data, in the format of the file's name. G0 is expressed."""
    example("telegraph")
    width = values // MATRIX_CELLS
    counts = rng.poisson(rng.gamma(0.3, 1, width), (MATRIX_CELLS, width))
    counts[:, 0] = bursty(MATRIX_CELLS)
    matrices.save(name, counts)
