"""What a command costs before it works: compiling on the first run, and imports on every run."""

import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator

from harness import CRNLANG, EXAMPLES, Row, print_row, report, run_command

TELEGRAPH = EXAMPLES / "telegraph.crn"
INFER = ("infer", TELEGRAPH, TELEGRAPH.with_suffix(".csv"), "--quiet")
LIBRARIES = "import lark, numba, numpy, pandas, rich, scipy.special, sympy, typer, h5netcdf, jinja2"
# Each column of the profile, with the packages that only it brings in.
OWNERS = {
    "SymPy": ("sympy", "mpmath"),
    "Numba": ("numba", "llvmlite", "yaml"),
    "pandas": ("pandas", "dateutil", "pytz"),
    "NumPy, SciPy": ("numpy", "scipy"),
    "Typer": ("typer", "pydantic", "pydantic_core", "annotated_types"),
    "crnlang": ("crnlang",),
}


def simulate(example: str) -> tuple[object, ...]:
    return "simulate", EXAMPLES / f"{example}.crn", "--times", "0:20:1", "--quiet"


def first_and_later(command: tuple[object, ...]) -> tuple[float, float, float]:
    """Seconds from empty caches, then seconds and megabytes from full ones."""
    with tempfile.TemporaryDirectory() as folder:
        caches = os.environ | dict.fromkeys(("CRNLANG_CACHE", "NUMBA_CACHE_DIR"), folder)
        first, *later = (run_command(CRNLANG, *command, cwd=folder, env=caches) for _ in range(3))
    return first[0], *min(later)


def rows() -> Iterator[Row]:
    first, later, memory = first_and_later(INFER)
    imports, _ = min(run_command(sys.executable, "-c", LIBRARIES) for _ in range(3))
    yield Row("`infer`, the first run", first, "The limit", 30, goal=1)
    yield Row("`infer`, later", later, "Importing its libraries", imports, goal=1 / 3)
    yield Row("`infer`, memory", memory, "The limit", 500, "MB", goal=1)
    for example in ("telegraph", "sir", "enzyme"):
        first, later, _ = first_and_later(simulate(example))
        yield Row(f"`simulate`, compiling {example}.crn", first - later, "The limit", 5, goal=1)


def profile(command: tuple[object, ...]) -> list[str]:
    """Seconds in all, in each owner's imports, in other imports, and in everything else."""
    words = [sys.executable, "-X", "importtime", "-m", "crnlang", *command]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        run_command(*words, cwd=folder, stderr=subprocess.DEVNULL)
        total, _ = run_command(*words, cwd=folder, stderr=log)
        log.seek(0)
        found = re.findall(r"import time: +(\d+) \|.*\| +(\w+)", log.read())
    spent = Counter()
    for microseconds, package in found:
        spent[package] += int(microseconds) / 1e6
    owned = [sum(spent[package] for package in packages) for packages in OWNERS.values()]
    parts = (total, *owned, spent.total() - sum(owned), total - spent.total())
    return [f"`{command[0]}`", *(f"{seconds:.2f}" for seconds in parts)]


if __name__ == "__main__":
    report(rows())
    print()
    print_row(("Command", "Seconds", *OWNERS, "Other imports", "The rest"), header=True)
    for command in (("check", TELEGRAPH), simulate("telegraph"), INFER):
        print_row(profile(command))
