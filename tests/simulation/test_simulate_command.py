"""`crnlang simulate` and its table, as a user meets them."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import crnlang
from crnlang.workflow.time_grid import time_grid
from support.cli import run

TEXT = """species X
param k = 10
input dose = 2
0 -> X @ k * dose
X -> 0 @ 1
observe count = X
observe half = X / 2
"""


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.crn").write_text(TEXT)


def table_of(*options):
    outcome = run("simulate", "m.crn", "--seed", 1, *options)
    assert outcome.status == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out), float_precision="round_trip")


def test_snapshots_never_share_a_cell_and_tracked_cells_do():
    snapshots = table_of("--cells", 50, "--times", "2,1")
    assert list(snapshots) == ["cell", "time", "count", "half", "dose"]
    assert snapshots.cell.is_unique
    assert list(snapshots.time) == [1] * 50 + [2] * 50
    assert snapshots["count"].dtype == np.int64
    tracked = table_of("--cells", 2, "--times", "0:2:1", "--track", "--species")
    assert tracked[["cell", "time"]].to_numpy().tolist() == [
        [c, t] for c in (1, 2) for t in range(3)
    ]
    assert list(tracked) == ["cell", "time", "X", "dose"]


def test_the_file_equals_the_python_table_for_any_number_of_workers():
    Path("out.csv").write_text("old")
    options = ["--cells", 300, "--times", 3, "--engine", "cle", "--set", "dose=30.5", "--seed", 4]
    assert run("simulate", "m.crn", "-o", "out.csv", "--workers", 2, *options).out == ""
    settings = {"cells": 300, "times": 3, "engine": "cle", "set": {"dose": 30.5}, "workers": 1}
    written = pd.read_csv("out.csv", float_precision="round_trip")
    pd.testing.assert_frame_equal(
        written, crnlang.simulate("m.crn", seed=4, **settings), check_exact=True
    )
    assert not written.equals(crnlang.simulate("m.crn", seed=5, **settings))


def test_a_drawn_seed_is_reported_and_repeats_the_run():
    first = run("simulate", "m.crn", "--times", 1)
    seed = first.err.split("Seed: ")[1].split()[0]
    assert run("simulate", "m.crn", "--times", 1, "--seed", seed).out == first.out


def test_the_ode_engine_gives_one_curve():
    curve = table_of("--engine", "ode", "--times", "0:2:0.5")
    np.testing.assert_allclose(curve["count"], 20 * (1 - np.exp(-curve.time)), rtol=1e-6)
    assert len(curve) == 5


def test_the_master_equation_gives_probabilities():
    Path("m.crn").write_text(TEXT.replace("observe half = X / 2", "start steady"))
    law = table_of("--engine", "cme", "--plot", "law.svg")
    assert list(law) == ["time", "count", "probability"]
    np.testing.assert_allclose(law.probability, stats.poisson(20).pmf(law["count"]), rtol=1e-6)
    assert law.probability.sum() == pytest.approx(1)
    assert "share of cells" in Path("law.svg").read_text()


def test_a_figure_of_tracked_cells():
    table_of("--times", "0:5:1", "--track", "--plot", "paths.svg")
    assert "90% of cells" in Path("paths.svg").read_text()


def test_a_warning_goes_to_standard_error():
    outcome = run("simulate", "m.crn", "--times", 1, "--engine", "cle", "--set", "k=1")
    assert outcome.status == 0
    assert "warning: counts of `X` are too low" in outcome.err


def test_an_observable_called_time_does_not_replace_the_time():
    table = crnlang.simulate(crnlang.parse("species time = 3"), times=1, cells=1)
    assert table.to_dict("records") == [{"cell": 1, "time": 1, "time_": 3}]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0:0.3:0.1", [0, 0.1, 0.2, 0.3]),
        ("5, 0:2.5:1", [0, 1, 2, 5]),
        ("1e2:3e2:1e2", [100, 200, 300]),
    ],
)
def test_time_grids(text, expected):
    assert time_grid(text).tolist() == expected


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("", "needs `--times`"),
        ("--times 0:5", "start:stop:step"),
        ("--times 0:5:0", "step above zero"),
        ("--times 1,x", "needs a number, not `x`"),
        ("--times=-1", "cannot be negative"),
        ("--times 0:1e9:1", "more than 10,000,000 times"),
        ("--times 1 --cells 0", "at least 1"),
        ("--times 1 --cells 1000000000", "the limit is"),
        ("--times 1 --engine sse", "did you mean `ssa`"),
        ("--times 1 --set kk=1", "did you mean `k`"),
        ("--times 1 --step 0.1", "Langevin equation only"),
        ("--times 1 -o m.crn", "would replace a model"),
        ("--times 1 -o nowhere/out.csv", "no folder nowhere"),
        ("--times 1 --plot out.doc", ".png"),
    ],
)
def test_bad_options_are_refused(options, complaint):
    outcome = run("simulate", "m.crn", *options.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert complaint in outcome.err
    assert Path("m.crn").read_text() == TEXT


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("param free ~ uniform(0, 1)", "`free` has no value"),
        ("observe n ~ binomial(X, dose)", "a probability from 0 to 1"),
        ("input size ~ gamma(-k, 1)", "`gamma(-10, 1)`"),
        ("observe ratio = 1 / (X - X^2 / X + dose - 2)", "`ratio` is"),
    ],
)
def test_bad_values_name_their_line(line, complaint):
    Path("m.crn").write_text(TEXT + line)
    outcome = run("simulate", "m.crn", "--times", 1)
    assert outcome.status == 2
    assert complaint in outcome.err
    assert "m.crn:8:" in outcome.err
