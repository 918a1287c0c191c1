"""The table and the figure that `simulate` writes."""

import csv
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import orjson
from numpy.typing import NDArray

from crnlang.backends.threads import slices
from crnlang.errors import OptionError
from crnlang.model.network import Model
from crnlang.results.files import write_atomically

FIGURE_SUFFIXES = (".png", ".pdf", ".svg")
_MODEL_SUFFIXES = (".crn", ".xml", ".sbml")
_VALUES_PER_WRITE = 200_000

Columns = dict[str, NDArray[Any]]
Destination = str | PathLike[str] | None


def check_destinations(output: Destination, plot: Destination) -> None:
    """Refuse before the work is done, not after."""
    for path in (Path(given) for given in (output, plot) if given):
        if path.is_dir():
            raise OptionError("cannot write here: it is a folder", str(path), "name a file")
        if not path.parent.is_dir():
            raise OptionError(f"cannot write here: there is no folder {path.parent}", str(path))
    if output and Path(output).suffix.lower() in _MODEL_SUFFIXES:
        raise OptionError("a table would replace a model here", str(output), "name a .csv file")
    if plot and Path(plot).suffix.lower() not in FIGURE_SUFFIXES:
        raise OptionError(f"--plot writes {', '.join(FIGURE_SUFFIXES)} files", str(plot))
    if output and plot and Path(output).resolve() == Path(plot).resolve():
        raise OptionError("the table and the figure need a file each", str(plot))


def write_files(model: Model, columns: Columns, output: Destination, plot: Destination) -> None:
    if output:
        separator = "\t" if Path(output).suffix.lower() == ".tsv" else ","

        def write(path: Path) -> None:
            with path.open("w", encoding="utf-8", newline="") as file:
                write_table(columns, file, separator)

        write_atomically(Path(output), write)
    if plot:
        import pandas as pd

        from crnlang.results.simulation_figure import save_simulation

        table, shown = pd.DataFrame(columns, copy=False), len(model.measured)
        write_atomically(Path(plot), lambda path: save_simulation(table, shown, model.name, path))


def write_table(columns: Columns, file: TextIO, separator: str = ",") -> None:
    """The values must be finite."""
    csv.writer(file, delimiter=separator, lineterminator="\n").writerow(columns)
    width, length = len(columns), len(columns["time"])
    line = separator.join(["%s"] * width) + "\n"
    for rows in slices(length, _VALUES_PER_WRITE // width + 1):
        fields = [""] * (width * (rows.stop - rows.start))
        for place, column in enumerate(columns.values()):
            fields[place::width] = _shortest(column[rows])
        file.write(line * (rows.stop - rows.start) % tuple(fields))


def _shortest(numbers: NDArray[Any]) -> list[str]:
    """Each in its shortest exact form, several times faster than by `repr` or pandas."""
    listed = orjson.dumps(np.ascontiguousarray(numbers), option=orjson.OPT_SERIALIZE_NUMPY)
    return listed[1:-1].decode().split(",")
