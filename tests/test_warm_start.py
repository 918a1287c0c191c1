"""Every engine and method runs from the disk cache, in a process that has set up no compiler."""

import runpy
import subprocess
import sys

import pytest

# A cached kernel that needed more than Numba's runtime would abort the process on loading.
JOBS = """
from importlib.resources import files

import crnlang
from numba.core import event

event.register("numba:compile", compiles := event.RecordingListener())

def example(name, kind="crn"):
    return str(files("crnlang.examples") / f"{name}.{kind}")

answers = []
for name, engine in [
    ("telegraph", "ssa"), ("telegraph", "cme"), ("toggle", "ssa"), ("toggle", "cme"),
    ("labelling", "cme"), ("repressilator", "cle"), ("enzyme", "ode"),
]:
    table = crnlang.simulate(example(name), engine=engine, times=2, seed=1, workers=1)
    answers.append(table.to_numpy().sum().item())
for name, method in [
    ("telegraph", "exact"), ("telegraph", "sfabc"), ("telegraph", "abc"), ("sir", "exact"),
    ("diabetes", "sling"),
]:
    options = {"method": method, "draws": 50, "seed": 1, "workers": 1, "quiet": True}
    fit = crnlang.infer(example(name), example(name, "csv"), **options)
    answers.append(fit.draws.to_numpy().sum().item())

event.unregister("numba:compile", compiles)
if __name__ == "__main__":
    print(len(compiles.buffer), answers)
"""


@pytest.mark.filterwarnings("ignore:counts of")
def test_cached_kernels_give_the_same_answers_without_the_compiler(tmp_path):
    (script := tmp_path / "jobs.py").write_text(JOBS)
    answers = runpy.run_path(script)["answers"]  # Fills the caches.
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert done.stdout == f"0 {answers}\n", done.stderr
