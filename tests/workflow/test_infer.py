"""One fit, through the command and the API: its options, its files, and resuming it."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import crnlang
from crnlang.errors import UnsupportedError
from crnlang.inference.methods import Exact
from crnlang.inference.protocols import Options
from crnlang.streams import Stream
from crnlang.workflow import console, journal
from crnlang.workflow.methods import choose_method
from support.cli import run
from support.tables import birth_death, exact_posterior, follows, poisson_matrix, save_job, steady

COUNTS = poisson_matrix(40, 4)
FIT = ("infer", "model.crn", "counts.csv", "--gene", "G1")


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_job(tmp_path)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def test_the_command_gives_the_right_posterior_and_says_what_it_did():
    status, out, err = run(*FIT, "--seed", 1)
    assert status == 0
    assert "q97.5" in out
    assert "Method: exact, because" in err
    assert "`G1` in 40 cells" in err
    draws = pd.read_csv("fits/model-1/draws.csv")["k"]
    (ess,) = pd.read_csv("fits/model-1/summary.csv")["ess"]
    assert follows(draws, exact_posterior(COUNTS["G1"]), ess)
    assert not follows(draws, exact_posterior(COUNTS["G2"]), ess)


def test_the_api_agrees_with_the_command_and_writes_nothing():
    fit = crnlang.infer("model.crn", COUNTS, gene="G1", seed=3, draws=200, quiet=True, workers=1)
    assert sorted(contents(".")) == sorted(path.name for path in Path().iterdir())
    assert run(*FIT, "--seed", 3, "--draws", 200, "--quiet", "--workers", 2, "-o", "out").err == ""
    pd.testing.assert_frame_equal(crnlang.load_fit("out").draws, fit.draws)


def test_a_drawn_seed_is_recorded_and_repeats_the_fit():
    first, second = (crnlang.infer(steady(), [1, 2, 3], quiet=True) for _ in range(2))
    assert first.seed != second.seed
    assert crnlang.infer(steady(), [1, 2, 3], seed=first.seed).draws.equals(first.draws)


def test_a_folder_is_resumed_by_the_same_run_and_refused_to_any_other():
    run(*FIT, "-o", "out")
    before = contents("out")
    again = run(*FIT, "-o", "out")
    assert (again.status, "already finished" in again.err) == (0, True)
    for change in (["--seed", 1], ["--draws", 500], ["--gene", "G2"], ["--set", "X=1"]):
        refusal = run(*FIT, "-o", "out", *change)
        assert (refusal.status, "--force" in refusal.err) == (2, True)
    (COUNTS + 1).to_csv("counts.csv")
    assert run(*FIT, "-o", "out").status == 2
    assert contents("out") == before
    assert run(*FIT, "-o", "out", "--force").status == 0
    assert contents("out")["summary.csv"] != before["summary.csv"]
    assert run(*FIT, "-o", ".").status == 2


def test_a_model_changed_in_python_is_another_run():
    model = birth_death("observe count = X")
    crnlang.infer(model, [1, 2], time=1, output="out")
    with pytest.raises(crnlang.OptionError, match="another model"):
        crnlang.infer(model.with_values({"X": 1}), [1, 2], time=1, output="out")


def test_an_interrupted_fit_replays_its_steps(monkeypatch):
    unbroken = crnlang.infer("model.crn", "counts.csv", gene="G1", seed=5).summary()
    monkeypatch.setattr(journal, "_LEAST_SECONDS", -1.0)
    computed, recall = [], journal.DiskJournal.recall

    def counting(self, step, compute):
        if len(computed) == 2 and not len(self):
            raise KeyboardInterrupt
        return recall(self, step, lambda: computed.append(step) or compute())

    monkeypatch.setattr(journal.DiskJournal, "recall", counting)
    stopped = run(*FIT, "--seed", 5)
    assert (stopped.status, "-o fits/model-1" in stopped.err) == (130, True)
    assert "Resuming: 2 steps" in run(*FIT, "-o", "fits/model-1").err
    assert len(set(computed)) == len(computed) > 2
    pd.testing.assert_frame_equal(crnlang.load_fit("fits/model-1").summary(), unbroken)


def test_an_interrupted_overwrite_leaves_the_earlier_results(monkeypatch):
    run(*FIT, "-o", "out")
    before = contents("out")

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Exact, "fit", interrupt)
    assert run(*FIT, "-o", "out", "--force", "--draws", 50).status == 130
    assert contents("out") == before


def test_quick_steps_are_not_journalled(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_SAVE_INTERVAL", -1.0)
    monkeypatch.setattr(journal, "_LEAST_SECONDS", 60.0)
    journal.DiskJournal(tmp_path / "steps").recall(Stream(1), lambda: np.zeros(3))
    assert not (tmp_path / "steps").exists()


def test_several_models_and_set_in_those_that_have_the_name():
    Path("fixed.crn").write_text(steady().text.replace("@ k", "@ k * scale") + "\nparam scale = 1")
    assert run("infer", "model.crn", "fixed.crn", *FIT[2:], "--set", "scale=0.02").status == 0
    models = pd.read_csv("fits/model-1/models.csv", index_col="model")["probability"]
    assert models.index.tolist() == ["model", "fixed"]
    assert models["model"] > 0.999  # The other cannot reach a mean above 2.


def test_one_matrix_for_each_observable_and_a_path_with_an_equals_sign():
    assert run("infer", "model.crn", "count=counts.csv", "--gene", "G1", "--seed", 1).status == 0
    Path("counts.csv").rename("a=b.csv")
    assert run("infer", "model.crn", "a=b.csv", "--gene", "G1", "--seed", 1).status == 0
    assert contents("fits/model-1")["draws.csv"] == contents("fits/model-2")["draws.csv"]
    record = json.loads(Path("fits/model-1/run.json").read_text())
    assert (record["seed"], record["method"]) == (1, "exact")


@pytest.mark.parametrize(
    ("lines", "method"),
    [
        (["start steady"], "exact"),
        (["dynamics ode", "observe y ~ normal(X, 1)"], "exact"),
        (["dynamics langevin"], "abc"),
        (["param a ~ sparse(0, 5)", "0 -> X @ a"], "sling"),
        (["dynamics ode", "distance abs(final(X) - 3)"], "sling"),
    ],
)
def test_the_automatic_choice_of_method(lines, method):
    choice = choose_method("auto", [birth_death(*lines)], None, Options())
    assert (choice.name, bool(choice.reason)) == (method, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "exakt"], "did you mean `exact`"),
        (["--sampler", "mcmc"], "smc, rejection"),
        (["--distance", "moment"], "did you mean `moments`"),
        (["--relaxation", "loose"], "--relaxation"),
        (["--engine", "tau"], "--engine"),
        (["--draws", "0"], "at least 10"),
        (["--draws", "1000000000"], "at most 1,000,000"),
        (["--draws", "many"], "--draws"),
        (["--tolerance", "2,5"], "must fall"),
        (["--tolerance", "2,x"], "needs a number, not `x`"),
        (["--max-time", "-1"], "above zero"),
        (["--time", "nan"], "needs a number"),
        (["--seed", "-1"], "--seed"),
        (["--workers", "0"], "--workers"),
        (["--set", "k"], "NAME=VALUE"),
        (["--set", "kk=1"], "did you mean `k`"),
        (["--set", "k=1"], "nothing to fit"),
        (["--index", "gene=a"], "gene"),
        (["--genes", "all"], "not both"),
        (["--min-mean", "1"], "--genes"),
        (["--gene", "G11"], "did you mean `G1`"),
        (["--group", "kind"], "no column `kind`"),
        (["--cell-table", "absent.csv"], "no such file"),
        (["model.crn.csv"], "NAME=FILE"),
        (["-o", "counts.csv"], "counts.csv"),
    ],
)
def test_bad_options_get_status_2_and_leave_nothing(arguments, message):
    status, out, err = run(*FIT, *arguments)
    assert (status, out) == (2, "")
    assert message in err
    assert sorted(path.name for path in Path().iterdir()) == ["counts.csv", "model.crn"]


def test_auto_turns_to_abc_when_the_exact_method_gives_up(monkeypatch):
    def give_up(*_):
        raise UnsupportedError("the posterior needs too many states")

    monkeypatch.setattr(Exact, "fit", give_up)
    assert run(*FIT, "--method", "exact").status == 2
    status, _, err = run(*FIT, "--draws", 100, "-o", "out")
    assert (status, crnlang.load_fit("out").method) == (0, "abc")
    assert "Method: abc, because the exact method does not apply: the posterior needs" in err


def test_set_cannot_put_switching_times_out_of_order():
    model = birth_death("param first = 1", "0 -> X @ piecewise(0, first: 1, 2: 3)")
    with pytest.raises(crnlang.CrnlangError, match="increase"):
        crnlang.infer(model, [1], time=1, set={"first": 5})


def test_missing_files_are_named():
    assert "no data" in run("infer", "model.crn").err
    assert "no model" in run("infer", "counts.csv").err
    assert "--gene" in run("infer", "model.crn", "counts.csv").err


@pytest.mark.parametrize("command", ["new", "check", "simulate", "infer", "convert"])
def test_help_has_an_example(command):
    assert f"  crnlang {command} " in run(command, "--help").out.partition("Example")[2]


def test_help_and_version_import_nothing_heavy():
    script = (
        "import sys; from crnlang.cli import main; main(['infer', '-h']); main(['--version']);"
        "assert not {'numpy', 'sympy', 'pandas'} & {*sys.modules}"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert f"crnlang {crnlang.__version__}" in printed.stdout.decode()


def test_shell_completion(monkeypatch):
    for name, value in [("_CRNLANG_COMPLETE", "complete_bash"), ("COMP_CWORD", "2")]:
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("COMP_WORDS", "crnlang infer --gen")
    assert run().out.split() == ["--gene", "--genes", "--genes-in"]


def test_compiling_is_announced_once_and_a_terminal_gets_a_bar(capsys, monkeypatch):
    import numba

    monkeypatch.setattr(console, "_BAR_DELAY", 0.0)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with console.Console() as shown:
        for _ in range(2):
            numba.njit(lambda: 1)()
        shown.progress("[gene]", 0.5)
    out, err = capsys.readouterr()
    assert (out, err.count("Compiling"), "[gene]" in err, "50%" in err) == ("", 1, True, True)
