"""Every feature, as a command and in Python, cold and warm, at three sizes, beside a peer.

python benchmarks/grid.py              everything
python benchmarks/grid.py sbml parse   the features with one of these words in their names

Each cost is CPU seconds on one core. The first command has empty caches, so it compiles. A first
call in Python is timed from the start of its process, and so is the peer's script, which it and
both commands face. This process stays small, since a child's peak memory starts from its parent's.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

from features import FEATURES, Call, Feature
from harness import CRNLANG, GOAL, print_row

FOLDER = Path(__file__).resolve().parent
PEER_SECONDS = 8  # A peer's call is stopped here, or at four times our command if that is later.
REPEAT_SECONDS = 0.5
COLUMNS = ("Feature", "Size", "Peer", "First command", "Command", "First call", "Call", "MB")


@dataclass(frozen=True)
class Process:
    seconds: float
    megabytes: float
    printed: str


@dataclass(frozen=True)
class Cost:
    seconds: float
    at_least: bool = False


@dataclass(frozen=True)
class Bench:
    """The folder of one input, and where crnlang keeps what it compiles."""

    folder: Path
    caches: Path | None = None

    def run(self, words: Sequence[object]) -> Process:
        environment = os.environ | {"PYTHONPATH": str(FOLDER), "OPENBLAS_NUM_THREADS": "1"}
        if self.caches:
            environment |= dict.fromkeys(("CRNLANG_CACHE", "NUMBA_CACHE_DIR"), str(self.caches))
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            child = subprocess.Popen(
                list(map(str, words)), cwd=self.folder, env=environment, stdout=out, stderr=err
            )
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
            out.seek(0), err.seek(0)
            stopped = child.returncode == -signal.SIGALRM
            if child.returncode and not stopped:
                raise RuntimeError(f"{child.args} failed:\n{err.read()}")
            seconds = usage.ru_utime + usage.ru_stime
            return Process(seconds, usage.ru_maxrss / 1024, out.read())

    def call(self, call: Call, repeat: float = REPEAT_SECONDS, limit: float = 0) -> Process:
        job = json.dumps(astuple(call))
        return self.run([sys.executable, FOLDER / "probe.py", job, repeat, limit])


def first_and_later(probe: Process) -> tuple[Cost, Cost]:
    times = [float(line) for line in probe.printed.split()]
    if len(times) > 1:
        return Cost(times[0]), Cost(min(times[1:]))
    if times:
        return Cost(times[0]), Cost(probe.seconds - times[0], at_least=True)
    return Cost(probe.seconds, True), Cost(probe.seconds / 2, True)  # Half is left for imports.


def beside(ours: float | None, theirs: Cost) -> str:
    if ours is None:
        return ""
    ratio = theirs.seconds / ours
    shown = f"{'>' * theirs.at_least}{float(f'{ratio:.2g}'):,g}x"
    time = f"{float(f'{ours:.2g}'):g} s" if ours >= 0.1 else f"{1e3 * ours:.2g} ms"
    return f"{time}, {shown if ratio >= GOAL else f'**{shown}**'}"


def measure(feature: Feature, size: int, bench: Bench, cold: bool) -> list[str]:
    job = feature.ours(size)

    def command() -> float | None:
        return bench.run([CRNLANG, *job.command]).seconds if job.command else None

    compiling = command() if cold else None
    ours = bench.call(job.python)
    first, later = first_and_later(ours)
    warm = command()
    limit = max(PEER_SECONDS, 4 * (warm or first.seconds))
    peer = bench.call(Call(f"peers.{feature.theirs}", (size, *feature.extra)), limit=limit)
    script, again = first_and_later(peer)
    return [
        *(beside(seconds, script) for seconds in (compiling, warm, first.seconds)),
        beside(later.seconds, again),
        f"{ours.megabytes:.0f} : {peer.megabytes:.0f}",
    ]


def lines(feature: Feature, scratch: Path) -> Iterator[list[str]]:
    known, caches = None, None
    for size in feature.sizes:
        (folder := scratch / str(size)).mkdir()
        Bench(folder).call(Call(f"inputs:{feature.inputs}", (size, *feature.extra)), repeat=0)
        model = (folder / "model.crn").read_text()
        if cold := model != known:  # More data for the same model compiles nothing more.
            known, caches = model, folder / "caches"
        name, peer = (feature.name, feature.peer) if size == feature.sizes[0] else ("", "")
        cells = measure(feature, size, Bench(folder, caches), cold)
        unit = feature.unit.removesuffix("s" * (size == 1))
        yield [name, f"{size:,} {unit}", peer, *cells]


def main(words: Sequence[str]) -> None:
    print_row(COLUMNS, header=True)
    for feature in FEATURES:
        if not words or any(word.lower() in feature.name.lower() for word in words):
            with tempfile.TemporaryDirectory() as scratch:
                for line in lines(feature, Path(scratch)):
                    print_row(line)


if __name__ == "__main__":
    main(sys.argv[1:])
