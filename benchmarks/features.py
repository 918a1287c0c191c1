"""The grid's table: every feature, its inputs, its command, its Python call and its peer."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Call:
    function: str  # As "module:name".
    arguments: tuple[object, ...] = ()
    options: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    python: Call
    command: tuple[object, ...] | None  # After `crnlang`; None where no command does this alone.


@dataclass(frozen=True)
class Feature:
    name: str
    unit: str
    sizes: tuple[int, int, int]  # Small, large, and ten times that.
    inputs: str  # The function of inputs.py that writes them.
    ours: Callable[[int], Job]
    peer: str
    theirs: str  # A function of the package `peers`.
    extra: tuple[object, ...] = ()  # Goes to `inputs` and `theirs`, after the size.


def both(name: str, *paths: str, output: tuple[str, ...] = (), **options: object) -> Job:
    """The function and the command of one name. Only the command must write its `output`."""
    flags: list[object] = []
    for option, value in options.items():
        flags += [f"--{option}"] if value is True else [f"--{option}", value]
    return Job(Call(f"crnlang:{name}", paths, options), (name, *paths, *flags, *output))


def simulate(**options: object) -> Job:
    return both("simulate", "model.crn", output=("-o", "ours.csv"), seed=1, workers=1, **options)


def infer(data: str = "data.csv", **options: object) -> Job:
    fixed = {"seed": 1, "workers": 1, "quiet": True}
    return both("infer", "model.crn", data, output=("-o", "fit", "--force"), **fixed, **options)


def reopen(genes: int) -> Job:
    """Repeating a finished command opens its fit, and prints it."""
    chosen = ("--gene", "G0") if genes == 1 else ("--genes", "all")
    command = (
        "infer",
        "model.crn",
        "data.csv",
        "--seed",
        1,
        "--workers",
        1,
        *chosen,
        "-o",
        "saved",
    )
    return Job(Call("crnlang:load_fit", ("saved",)), command)


def save_again() -> None:
    import crnlang

    crnlang.load_fit("saved").save("again")


def on_models(name: str, job: Job, peer: str, theirs: str) -> Feature:
    return Feature(
        name, "reactions", (20, 200, 2000), "kinetic_network", lambda _: job, peer, theirs
    )


def on_snapshots(name: str, method: str, cells: int, peer: str, theirs: str) -> Feature:
    job = infer(method=method)
    return Feature(name, "cells", (100, cells, 10 * cells), "snapshot", lambda _: job, peer, theirs)


def on_matrix(name: str, file: str, reader: str, large: int = 3_000_000) -> Feature:
    sizes, job = (30_000, large, 10 * large), infer(file, gene="G0")
    peer, theirs = f"{reader}, txburst", "files:fit_first_gene"
    return Feature(name, "values", sizes, "matrix", lambda _: job, peer, theirs, (file,))


PARSE = Job(Call("crnlang:load", ("model.crn",)), ("convert", "model.crn", "ours.crn"))
CELLS, STATES, GENES = (100, 10_000, 100_000), (600, 10_000, 100_000), (1, 20, 200)

FEATURES = (
    on_models("Parse", PARSE, "Antimony", "models:parse"),
    on_models("Check", both("check", "model.crn"), "Antimony, libRoadRunner", "models:check"),
    on_models("To SBML", both("convert", "model.crn", "ours.xml"), "Antimony", "models:to_sbml"),
    on_models(
        "From SBML", both("convert", "model.xml", "ours.crn"), "Antimony", "models:from_sbml"
    ),
    on_models(
        "To LaTeX", both("convert", "model.crn", "ours.tex"), "Antimony, to SBML", "models:to_sbml"
    ),
    Feature(
        "Gillespie",
        "cells",
        CELLS,
        "mass_action_network",
        lambda cells: simulate(cells=cells, times=5),
        "rebop",
        "engines:gillespie",
    ),
    Feature(
        "Langevin",
        "cells",
        CELLS,
        "mass_action_network",
        lambda cells: simulate(cells=cells, times=5, engine="cle"),
        "NumPy, Euler",
        "engines:langevin",
    ),
    on_models("ODE", simulate(times="0:5:0.1"), "libRoadRunner", "engines:rate_equations"),
    Feature(
        "Steady law",
        "states",
        STATES,
        "steady_feedback_gene",
        lambda _: simulate(engine="cme"),
        "SciPy, spsolve",
        "engines:steady_law",
    ),
    Feature(
        "Transient law",
        "states",
        STATES,
        "feedback_gene",
        lambda _: simulate(engine="cme", times=5),
        "SciPy, expm_multiply",
        "engines:transient_law",
    ),
    on_snapshots("Exact", "exact", 10_000, "txburst", "methods:point_estimates"),
    on_snapshots("SFABC", "sfabc", 10_000, "pyABC", "methods:abc"),
    on_snapshots("ABC", "abc", 300, "pyABC", "methods:abc"),
    Feature(
        "Exact, time course",
        "cells",
        CELLS,
        "labelling_course",
        lambda _: infer(),
        "SciPy, a point estimate",
        "methods:projection_estimate",
    ),
    Feature(
        "ODE fit",
        "times",
        (16, 160, 1600),
        "outbreak",
        lambda _: infer(),
        "libRoadRunner, 10,000 solves",
        "methods:outbreak_solves",
    ),
    Feature(
        "SLInG",
        "rows",
        (24, 80, 800),
        "reaction_library",
        lambda _: infer(),
        "libRoadRunner, as many solves",
        "methods:library_solves",
    ),
    Feature(
        "Many genes",
        "genes",
        (3, 20, 200),
        "genes",
        lambda _: infer(genes="all"),
        "txburst",
        "methods:point_estimates",
    ),
    on_matrix("Fit from CSV", "cells.csv", "pandas"),
    on_matrix("Fit from TSV.gz", "genes.tsv.gz", "pandas"),
    on_matrix("Fit from xlsx", "genes.xlsx", "pandas", large=150_000),
    on_matrix("Fit from h5ad", "csr.h5ad", "anndata"),
    on_matrix("Fit from 10x mtx", "filtered", "SciPy"),
    on_matrix("Fit from 10x h5", "filtered.h5", "h5py"),
    Feature("Open a fit", "genes", GENES, "saved_fit", reopen, "ArviZ", "files:open_fit"),
    Feature(
        "Report",
        "genes",
        GENES,
        "saved_fit",
        lambda _: Job(Call("features:save_again"), None),
        "ArviZ",
        "files:report_fit",
    ),
)
