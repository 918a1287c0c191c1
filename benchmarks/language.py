"""Reading, checking and converting models, beside Antimony and libRoadRunner."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import antimony
import roadrunner
from harness import CRNLANG, Row, cpu_seconds, report, run_command
from sympy.core.cache import clear_cache

import crnlang
from crnlang.model.printing import to_text
from crnlang.model.structure import conservation_laws
from crnlang.sbml.reading import from_sbml
from crnlang.sbml.writing import to_sbml

SIZES = (20, 200, 2000)
LAWS = (
    ("{a} + {b}", "{c}", "{k} * {a} * {b}"),
    ("{a}", "{b}", "{k} * {a} / ({K} + {a})"),
    ("{b}", "{a}", "{k} * {b} * {c}^2 / ({K}^2 + {c}^2)"),
    ("{a}", "{c}", "{k} * {a} / (1 + ({b} / {K})^2)"),
)
PEER_CHECK = """
import sys, antimony, roadrunner
roadrunner.Config.setValue(roadrunner.Config.LOADSBMLOPTIONS_CONSERVED_MOIETIES, True)
antimony.loadAntimonyFile(sys.argv[1])
print(roadrunner.RoadRunner(antimony.getSBMLString()).getConservationMatrix())
"""


def network(size: int) -> tuple[str, str]:
    """As many species as reactions, in .crn and in Antimony. No two rate laws are the same."""
    ours, theirs = [], []
    for i in range(size):
        names = {"a": f"S{i}", "b": f"S{(i + 1) % size}", "c": f"S{(i + 7) % size}"}
        left, right, law = (part.format(k=f"k{i}", K=f"K{i}", **names) for part in LAWS[i % 4])
        ours += [f"species S{i} = 5", f"param k{i} = 0.{i + 1}, K{i} = 2.5"]
        ours.append(f"{left} => {right} @ {law}")
        theirs += [f"S{i} = 5; k{i} = 0.{i + 1}; K{i} = 2.5", f"{left} => {right}; {law}"]
    return "\n".join(ours), "\n".join(theirs)


def uncached(job: Callable[[], object], size: int) -> float:
    """Neither side may remember the run before."""

    def once() -> float:
        clear_cache()
        antimony.clearPreviousLoads()
        return cpu_seconds(job, repeats=1)

    return min(once() for _ in range(3 if size < 1000 else 1))


def in_process(size: int) -> Iterator[Row]:
    text, peer_text = network(size)

    def peer_read() -> None:
        assert antimony.loadAntimonyString(peer_text) >= 0, antimony.getLastError()

    ours, theirs = uncached(lambda: crnlang.parse(text), size), uncached(peer_read, size)
    yield Row(f"Parse {size:,} reactions", ours, "Antimony", theirs)
    model, sbml = crnlang.parse(text), []
    theirs += cpu_seconds(lambda: sbml.append(antimony.getSBMLString()), repeats=1)
    ours += cpu_seconds(lambda: to_sbml(model), repeats=1)
    yield Row(f"Text to SBML, {size:,} reactions", ours, "Antimony", theirs)

    def peer_import() -> None:
        assert antimony.loadSBMLString(sbml[0]) >= 0, antimony.getLastError()
        antimony.getAntimonyString()

    ours = uncached(lambda: to_text(from_sbml(sbml[0])), size)
    yield Row(f"SBML to text, {size:,} reactions", ours, "Antimony", uncached(peer_import, size))
    if size < max(SIZES):  # libRoadRunner compiles what it loads, which would take too long.
        ours = uncached(lambda: conservation_laws(from_sbml(sbml[0])), size)
        theirs = cpu_seconds(lambda: roadrunner.RoadRunner(sbml[0]).getConservationMatrix(), 1)
        yield Row(f"SBML to conservation laws, {size:,} reactions", ours, "libRoadRunner", theirs)


def from_the_shell(size: int) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "model.crn"), Path(folder, "model.ant")
        for path, text in zip(paths, network(size), strict=True):
            path.write_text(text)
        run_command(CRNLANG, "check", paths[0])  # Fills the caches.
        ours, _ = run_command(CRNLANG, "check", paths[0])
        theirs, _ = run_command(sys.executable, "-c", PEER_CHECK, paths[1])
    return Row(f"`crnlang check`, {size:,} reactions", ours, "Antimony + libRoadRunner", theirs)


def rows() -> Iterator[Row]:
    roadrunner.Config.setValue(roadrunner.Config.LOADSBMLOPTIONS_CONSERVED_MOIETIES, True)
    for size in SIZES:
        yield from in_process(size)
    yield from map(from_the_shell, SIZES[:2])


if __name__ == "__main__":
    report(rows())
