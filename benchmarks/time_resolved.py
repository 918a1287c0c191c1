"""Time-resolved inference: the feasibility test against the LP, and whole fits of real genes."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import public
from harness import CRNLANG, EXAMPLES, PUBLIC_DATA, Row, cpu_seconds, report, run_command
from ortools.linear_solver.python import model_builder_helper as ortools

import crnlang
from crnlang.backends.cme import lp
from crnlang.backends.cme.relaxations import compile_relaxation, lp_constraints
from crnlang.backends.cme.statistics import Refinement, Targets
from crnlang.data.loading import observe
from crnlang.inference.conditions import Conditions
from crnlang.inference.coordinates import Coordinates
from crnlang.inference.distances import Moments
from crnlang.model.constants import constants_for

LARGEST_COUNT = 30  # The LP then holds counts to 60.
LP_SECONDS = 8.0  # A solver that is stopped here is charged only this much.
LP_SOLVERS = {
    "glop": "use_preprocessing:false use_scaling:false use_dual_simplex:true",
    "highs": "output_flag=false\nsolver=ipm\nrun_crossover=off\nipm_optimality_tolerance=1e-6",
    "pdlp": "",
}


def solver_seconds(program: ortools.ModelBuilderHelper) -> float:
    """The time of whichever solver is fastest on this program."""
    best = LP_SECONDS
    for name, parameters in LP_SOLVERS.items():
        solver = ortools.ModelSolverHelper(name)
        solver.set_solver_specific_parameters(parameters)
        solver.set_time_limit_in_seconds(best)
        start = time.process_time()
        solver.solve(program)
        if solver.status() == ortools.SolveStatus.OPTIMAL:
            best = min(best, time.process_time() - start)
    return best


def feasibility_row(
    setup: str, example: str, times: list[int], mesh: float, programs: int, goal: float
) -> Row:
    """Both forms of the test, on draws from the prior, with the published distance."""
    model, rng = crnlang.load(EXAMPLES / f"{example}.crn"), np.random.default_rng(1)
    cells = crnlang.simulate(model, cells=500, times=times, seed=1)
    name = model.measured[0].name
    cells[name] = cells[name] * LARGEST_COUNT // cells[name].max()
    comparison = Moments().compare_laws(Conditions((model,), observe(model, cells)), pilot=None)
    queries, statistics = comparison.queries, comparison.statistics
    space = Coordinates.of(model)
    constants = constants_for(model, space.to_values(space.draw(1024, rng)))
    pool = np.hstack([block.draw(1024, rng) for block in comparison.resamplings])
    refinement = Refinement(0.1 / len(cells), lambda: constants, mesh)
    tight = compile_relaxation(model, queries, statistics, "tight", refinement)
    test = partial(tight.nearest, constants, Targets(pool, np.arange(1024), 1), np.inf, 1)
    ours = cpu_seconds(test) / 1024
    constraints = lp_constraints(model, queries, refinement)
    built = [
        lp.distance_program(constraints.polytope(row), statistics, target)
        for row, target in zip(constants[:programs], pool, strict=False)
    ]
    theirs = float(np.mean([solver_seconds(program) for program in built]))
    baseline = f"Fastest solver on the LP, {built[0].num_variables():,} variables"
    return Row(f"Feasibility test, setup {setup}", 1e3 * ours, baseline, 1e3 * theirs, "ms", goal)


def fit_rows(task: str, limit: float, *arguments: object) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        command = (CRNLANG, "infer", *arguments, "--seed", 1, "--workers", 2, "--quiet")
        seconds, memory = run_command(*command, cwd=folder)
    yield Row(task, seconds, "The limit", limit, goal=1)
    yield Row(f"{task}: memory", memory, "The limit", 2048, "MB", goal=1)


def labelling_rows() -> Iterator[Row]:
    genes = public.labelled_counts()[0].columns
    layers = [f"{name}={path}" for name, path in public.LABELLED.items()]
    options = ("--time", public.LABELLING_HOURS, "--gene", genes[len(genes) // 2])
    yield from fit_rows("Labelling, median gene", 20, EXAMPLES / "labelling.crn", *layers, *options)


def cell_cycle_rows(gene: str) -> Iterator[Row]:
    ages = ("--cell-table", public.CYCLE_CELLS, "--column", f"time={public.CYCLE_AGE}")
    arguments = (*public.CYCLE_MODELS, public.CYCLE_COUNTS, "--gene", gene, *ages)
    yield from fit_rows(f"Four cell-cycle models, {gene}", 120, *arguments)


def rows() -> Iterator[Row]:
    # These also compile the kernels, which the commands below then find on disk.
    yield feasibility_row("S10", "transient_telegraph", [2], 1.0, programs=20, goal=100)
    yield feasibility_row("S12", "cycle_size", [2, 6, 10, 14, 18], 0.5, programs=1, goal=1000)
    if not PUBLIC_DATA.is_dir():
        return
    yield from labelling_rows()
    for gene in public.CYCLE_GENES:
        yield from cell_cycle_rows(gene)
    course = (PUBLIC_DATA / "smfish" / "dusp1_dex_100nM.csv", "--column", "time=time_min")
    yield from fit_rows("DUSP1 time course", 120, EXAMPLES / "induction.crn", *course)


if __name__ == "__main__":
    report(rows())
