"""Before a release: does the committed tree install and run in empty environments?

    python .ci/check_installs.py PYTHON_3.11 PYTHON_3.13

For each Python, from a wheel and from a git URL, this runs the main job with no compiler on PATH.
Then it runs many genes in parallel from a script and a notebook, and opens the results in ArviZ
(0.23 under Python 3.11, 1.x under later ones). It needs uv and git, and takes several minutes.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
UV = shutil.which("uv") or sys.exit("this needs uv: pip install uv")

# Unguarded by `if __name__ == "__main__"`, as people write it.
PARALLEL = """
import multiprocessing
import os

import crnlang
import numpy as np
import pandas as pd

multiprocessing.set_start_method("spawn", force=True)
rng = np.random.default_rng(0)
counts = pd.DataFrame(rng.poisson(20 * rng.beta(1, 2, (200, 400)))).add_prefix("gene")
options = dict(genes="all", genes_in="columns", seed=1, quiet=True)
before = os.times().user
two = crnlang.infer("telegraph.crn", counts, workers=2, **options)
shared = os.times().user - before
one = crnlang.infer("telegraph.crn", counts, workers=1, **options)
alone = os.times().user - before - shared
assert one.summary().equals(two.summary()) and (two.genes["status"] == "ok").all()
assert shared < 0.9 * alone, "no other process took part"
two.save("genes", force=True)
"""

ARVIZ = """
import arviz, pandas

for folder in ("fit", "genes"):
    opened = arviz.from_netcdf(f"{folder}/posterior.nc")
    assert opened.observed_data["count"].size and opened.posterior_predictive["count"].size
    theirs = arviz.summary(opened, kind="stats", round_to="none")["mean"].astype(float)
    ours = pandas.read_csv(f"{folder}/summary.csv")["mean"]
    assert abs(theirs.sort_values().to_numpy() / ours.sort_values().to_numpy() - 1).max() < 1e-4
print("ArviZ", arviz.__version__)
"""


def run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


class Environment:
    def __init__(self, folder, python, requirement):
        self.bin, self.work = folder / "venv" / "bin", folder / "work"
        self.work.mkdir(parents=True)
        run(UV, "venv", "--quiet", "--python", python, self.bin.parent)
        # Installing sees git and what it calls, and running sees the environment alone.
        self.tools = folder / "tools"
        self.tools.mkdir()
        for tool in ("git", "basename", "sed", "uname"):
            (self.tools / tool).symlink_to(shutil.which(tool))
        self.variables = {"PATH": str(self.bin), "HOME": str(folder), "LANG": "C.UTF-8"}
        self.install(requirement)

    def install(self, *requirements):
        python, variables = self.bin / "python", os.environ | {"PATH": str(self.tools)}
        run(UV, "pip", "install", "--quiet", "--python", python, *requirements, env=variables)

    def run(self, program, *arguments):
        run(self.bin / program, *arguments, cwd=self.work, env=self.variables)


def check_main_job(environment):
    environment.run("crnlang", "new", "telegraph")
    environment.run("crnlang", "infer", "telegraph.crn", "telegraph.csv", "-o", "fit")
    for name in ("summary.csv", "draws.csv", "run.json", "posterior.nc", "report.html"):
        assert (environment.work / "fit" / name).stat().st_size, name


def check_notebook(environment):
    environment.install("nbclient", "ipykernel")
    empty = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    cells = [empty | {"source": source} for source in (PARALLEL, "two", "two.plot()")]
    path = environment.work / "parallel.ipynb"
    path.write_text(
        json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4})
    )
    environment.run("jupyter-execute", "--inplace", path.name)
    _, table, figure = (cell["outputs"] for cell in json.loads(path.read_text())["cells"])
    assert "text/html" in table[-1]["data"]
    assert "image/png" in figure[-1]["data"]


def check_script(environment):
    (environment.work / "parallel.py").write_text(PARALLEL)
    environment.run("python", "parallel.py")


def main(pythons):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run("git", "clone", "--quiet", ROOT, folder / "clone")
        run(UV, "build", "--quiet", "--out-dir", folder / "dist", folder / "clone")
        (wheel,) = (folder / "dist").glob("*.whl")
        sources = {"git": f"git+{(folder / 'clone').as_uri()}", "wheel": wheel}
        for number, python in enumerate(pythons):
            for kind, requirement in sources.items():
                environment = Environment(folder / f"{kind}-{number}", python, requirement)
                check_main_job(environment)
                print(f"passed: {python}, from {kind}", flush=True)
            (check_notebook if number else check_script)(environment)
            environment.install("arviz")
            environment.run("python", "-c", ARVIZ)
            print(f"passed: {python}, in parallel and in ArviZ", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
