"""`crnlang simulate`: a table of simulated cells."""

import sys
import warnings
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from crnlang.cli.options import (
    EngineOption,
    IndexOption,
    QuietOption,
    SeedOption,
    SetOption,
    WorkersOption,
    parse_index,
    parse_set,
)

_OUTPUT = Option("--output", "-o", metavar="FILE", help="Replace this file; default: print.")
_CELLS = Option("--cells", metavar="N", help="For each time. Default: 100; for a plain ODE, 1.")
_TIMES = Option("--times", metavar="2,6,10|0:50:1", help="A list, or start:stop:step.")
_TRACK = Option("--track", help="Follow the same cells through the times.")
_SPECIES = Option("--species", help="Write every species, in place of the observables.")
_PLOT = Option("--plot", metavar="FILE", help="Also draw a .png, .pdf or .svg figure.")
_MAX_EVENTS = Option("--max-events", metavar="N", help="The limit for one cell. Default: 10^8.")
_STEP = Option("--step", metavar="H", help="A fixed Langevin step; by default it adapts.")


def simulate(
    model: Annotated[Path, Argument(metavar="MODEL", help="A .crn or SBML file.")],
    output: Annotated[Path | None, _OUTPUT] = None,
    cells: Annotated[int | None, _CELLS] = None,
    times: Annotated[str | None, _TIMES] = None,
    engine: EngineOption = None,
    track: Annotated[bool, _TRACK] = False,
    species: Annotated[bool, _SPECIES] = False,
    plot: Annotated[Path | None, _PLOT] = None,
    set_: SetOption = None,
    index: IndexOption = None,
    seed: SeedOption = None,
    workers: WorkersOption = None,
    max_events: Annotated[int | None, _MAX_EVENTS] = None,
    step: Annotated[float | None, _STEP] = None,
    quiet: QuietOption = False,
) -> None:
    """Simulate cells, and write a table that `infer` reads as it is.

    \b
    Example:
      crnlang simulate telegraph.crn --cells 500 -o cells.csv
      crnlang simulate repressilator.crn --times 0:100:0.5 --track --plot paths.png
    """
    from crnlang.workflow.simulation import Request, SimulationWarning, simulate_columns
    from crnlang.workflow.simulation_files import write_table

    values, labels = parse_set(set_), parse_index(index)
    request = Request(cells, times, engine, track, species, values, labels, seed, max_events, step)
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always", SimulationWarning)
        columns, _ = simulate_columns(model, request, workers, output, plot, quiet)
    for warning in raised:
        print(f"warning: {warning.message}", file=sys.stderr)
    if output is None:
        write_table(columns, sys.stdout)
