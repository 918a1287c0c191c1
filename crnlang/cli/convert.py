"""`crnlang convert`: a model in another format."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from crnlang.cli.options import (
    EngineOption,
    IndexOption,
    QuietOption,
    SetOption,
    parse_index,
    parse_set,
)


def convert(
    model: Annotated[Path, typer.Argument(metavar="IN", help="A .crn or SBML file.")],
    output: Annotated[
        Path, typer.Argument(metavar="OUT", help="A .crn, .xml, .tex, .dot or .mps file.")
    ],
    set_: SetOption = None,
    index: IndexOption = None,
    engine: EngineOption = None,
    time: Annotated[
        float | None, typer.Option("--time", metavar="T", help="The time of the LP, for .mps.")
    ] = None,
    force: Annotated[
        bool,
        typer.Option("--force", help="Replace a model file that was written or edited by hand."),
    ] = False,
    quiet: QuietOption = False,
) -> None:
    """Convert a model to .crn, SBML (.xml), LaTeX (.tex), Graphviz (.dot) or its LP (.mps).

    \b
    Example:
      crnlang convert telegraph.crn telegraph.xml
      crnlang convert published.xml published.crn
    """
    from crnlang.workflow import conversion

    notes = conversion.convert(
        model,
        output,
        set=parse_set(set_),
        index=parse_index(index),
        engine=engine,
        time=time,
        force=force,
    )
    for note in () if quiet else notes:
        print(f"note: {note}", file=sys.stderr)
