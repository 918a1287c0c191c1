"""What every benchmark shares: a row of results, timers, and the table that they print."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
PUBLIC_DATA = Path(os.environ.get("CRNLANG_DATA", ROOT.parent / "shared" / "data"))
CRNLANG = str(Path(sys.executable).with_name("crnlang"))


@dataclass(frozen=True)
class Row:
    """Our cost beside a peer's or a stated baseline's, in the same unit. Less is better."""

    task: str
    ours: float
    baseline: str
    theirs: float
    unit: str = "s"
    goal: float = 2.0  # The least ratio of theirs to ours that counts as a success.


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


def report(rows: Iterable[Row]) -> None:
    print("| Task | crnlang | Baseline | Its cost | Ratio | Goal |\n" + "| --- " * 6 + "|")
    for row in rows:
        ratio = row.theirs / row.ours
        goal = f"{row.goal:.3g}x" + ("" if ratio >= row.goal else ", missed")
        print(
            f"| {row.task} | {row.ours:.3g} {row.unit} | {row.baseline} "
            f"| {row.theirs:.3g} {row.unit} | {ratio:,.2f}x | {goal} |",
            flush=True,
        )
