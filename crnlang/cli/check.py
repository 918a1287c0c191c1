"""`crnlang check`: what a model holds, and what can be done with it."""

from pathlib import Path
from typing import Annotated

import typer

from crnlang.cli.options import EngineOption, IndexOption, SetOption, parse_index, parse_set


def check(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A .crn or SBML file.")],
    set_: SetOption = None,
    index: IndexOption = None,
    engine: EngineOption = None,
) -> None:
    """Check a model, and list its species, reactions, conservation laws and usable methods.

    \b
    Example:
      crnlang check telegraph.crn
    """
    from crnlang.workflow import checking

    print(checking.check(model, set=parse_set(set_), index=parse_index(index), engine=engine))
