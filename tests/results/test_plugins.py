"""The worked plug-in, installed by pip and used through the command line."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

EXAMPLE = Path(__file__).parents[2] / "docs" / "plugin"
MODEL = """
species X
param birth ~ exponential(5)
0 -> X @ birth
X -> 0 @ 1
start steady
"""
COUNTS = np.random.default_rng(7).poisson(3, 60)
SHAPE, RATE = 1 + COUNTS.sum(), 1 / 5 + len(COUNTS)  # Of the conjugate posterior.


@pytest.fixture(scope="module")
def infer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(EXAMPLE, folder / "source")  # Building writes into the source.
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--target", "site"]
    subprocess.run([sys.executable, "-m", "pip", *install, source], cwd=folder, check=True)
    pd.DataFrame({"X": COUNTS}).to_csv(folder / "counts.csv", index=False)

    def run(*options, model=MODEL):
        (folder / "model.crn").write_text(model)
        command = [sys.executable, "-m", "crnlang", "infer", "model.crn", "counts.csv", *options]
        done = subprocess.run(
            [*command, "--seed", "1", "--workers", "1", "-o", "fit", "--force"],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(folder / "site")},
            capture_output=True,
            text=True,
        )
        return done, folder / "fit"

    return run


def test_the_method_and_the_prior_give_the_conjugate_posterior(infer):
    done, fit = infer("--method", "importance")
    assert done.returncode == 0, done.stderr
    ess = pd.read_csv(fit / "summary.csv")["ess"][0]
    law = stats.gamma(SHAPE, scale=1 / RATE)
    gap = stats.kstest(pd.read_csv(fit / "draws.csv")["birth"], law.cdf).statistic
    assert gap < np.sqrt(np.log(2 / 1e-4) / (2 * ess))  # The DKW bound.
    run = json.loads((fit / "run.json").read_text())
    evidence = special.gammaln(SHAPE) - SHAPE * np.log(RATE) - special.gammaln(COUNTS + 1).sum()
    # About 8,000 of the 100,000 draws count, so the standard error is 0.011.
    assert run["log_evidence"] == pytest.approx(evidence - np.log(5), abs=0.05)
    assert (run["method"], run["warnings"]) == ("importance", [])


@pytest.mark.parametrize("method", ["sfabc", "abc"])
def test_the_distance_finds_the_mean(infer, method):
    done, fit = infer("--method", method, "--distance", "zeros", "--draws", "300")
    assert done.returncode == 0, done.stderr
    birth, sd = pd.read_csv(fit / "summary.csv").iloc[0], np.sqrt(SHAPE) / RATE
    # The mean is sufficient, so only the tolerance parts this from the exact posterior.
    assert birth["mean"] == pytest.approx(SHAPE / RATE, abs=sd)
    assert birth["sd"] < 2 * sd


def test_a_bad_argument_is_an_error_at_its_line(infer):
    done, _ = infer(model=MODEL.replace("(5)", "(-5)"))
    assert done.returncode == 2
    assert "model.crn:3" in done.stderr
    assert "`exponential` needs a mean above zero" in done.stderr
