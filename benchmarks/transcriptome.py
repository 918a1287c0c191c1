"""All 2,162 genes of Larsson et al. in one command, against txburst-style point estimates."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
from harness import CRNLANG, EXAMPLES, PUBLIC_DATA, Row, cpu_seconds, report, run_command
from peers.txburst import point_estimate

COUNTS = PUBLIC_DATA / "larsson" / "cast.csv"
INFER = (CRNLANG, "infer", EXAMPLES / "telegraph.crn", COUNTS, "--seed", "1", "--quiet")
PEER_STRIDE = 36  # The peer fits every 36th gene, and its time is scaled up to all of them.


def fit_all(workers: int, folder: Path) -> tuple[float, float]:
    """Wall seconds, and the peak megabytes of the command and its workers together."""
    command = [*INFER, "--genes", "all", "--workers", str(workers), "-o", folder]
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
            process.wait(timeout=0.25)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak / 2**20


def rows() -> Iterator[Row]:
    table = pd.read_csv(COUNTS, index_col=0)
    sample = [table[gene].dropna().to_numpy() for gene in table.columns[::PEER_STRIDE]]
    peer = cpu_seconds(lambda: [point_estimate(counts) for counts in sample], repeats=1)
    peer *= table.shape[1] / len(sample)
    with tempfile.TemporaryDirectory() as scratch:
        warm, one, two = (Path(scratch, name) for name in ("warm", "one", "two"))
        run_command(*INFER, "--gene", table.columns[0], "-o", warm)
        (alone, _), (paired, memory) = fit_all(1, one), fit_all(2, two)
        summary = pd.read_csv(one / "summary.csv")
        assert summary["gene"].nunique() == table.shape[1]
        assert summary["ess"].min() >= 400
        assert summary.equals(pd.read_csv(two / "summary.csv"))
    task = f"{table.shape[1]:,} posteriors"
    yield Row(f"{task}, the whole command on one core", alone, "txburst-style estimates", peer)
    yield Row(f"{task} on two workers", paired, "one worker", alone, goal=1.8)
    yield Row(f"{task} on two workers, all processes", memory, "limit", 1000, "MB", goal=1)


if __name__ == "__main__":
    report(rows())
