"""What every benchmark shares: a row of results, timers, and the table that they print."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
PUBLIC_DATA = Path(os.environ.get("CRNLANG_DATA", ROOT.parent / "shared" / "data"))
CRNLANG = str(Path(sys.executable).with_name("crnlang"))
GOAL = 2.0  # The least ratio of a peer's cost to ours that counts as a success, unless stated.


@dataclass(frozen=True)
class Row:
    """Our cost beside a peer's or a stated baseline's, in the same unit. Less is better."""

    task: str
    ours: float
    baseline: str
    theirs: float
    unit: str = "s"
    goal: float = GOAL


def cpu_seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """The least CPU time of several runs, so that compilation and noise drop out."""
    return min(_timed(job, time.process_time) for _ in range(repeats))


def wall_seconds(job: Callable[[], object], repeats: int = 3) -> float:
    return min(_timed(job, time.perf_counter) for _ in range(repeats))


def _timed(job: Callable[[], object], clock: Callable[[], float]) -> float:
    start = clock()
    job()
    return clock() - start


def run_command(*command: object, **options: object) -> tuple[float, float]:
    """The wall seconds and the peak megabytes of a command, which must succeed."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def print_row(cells: Sequence[str], header: bool = False) -> None:
    """A row of a Markdown table."""
    print(f"| {' | '.join(cells)} |", flush=True)
    if header:
        print_row(["---"] * len(cells))


def report(rows: Iterable[Row]) -> None:
    print_row(("Task", "crnlang", "Baseline", "Its cost", "Ratio", "Goal"), header=True)
    for row in rows:
        ratio = row.theirs / row.ours
        ours, theirs = (f"{cost:.3g} {row.unit}" for cost in (row.ours, row.theirs))
        goal = f"{row.goal:.3g}x" + ("" if ratio >= row.goal else ", missed")
        print_row((row.task, ours, row.baseline, theirs, f"{ratio:,.2f}x", goal))
