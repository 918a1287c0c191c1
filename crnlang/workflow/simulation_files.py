"""The table and the figure that `simulate` writes."""

from os import PathLike
from pathlib import Path
from typing import TextIO

import pandas as pd

from crnlang.errors import OptionError
from crnlang.model.network import Model
from crnlang.results.files import csv_safe, write_atomically

FIGURE_SUFFIXES = (".png", ".pdf", ".svg")
_MODEL_SUFFIXES = (".crn", ".xml", ".sbml")
_ROWS_PER_WRITE = 50_000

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


def write_files(model: Model, table: pd.DataFrame, output: Destination, plot: Destination) -> None:
    if output:
        separator = "\t" if Path(output).suffix.lower() == ".tsv" else ","

        def write(path: Path) -> None:
            with path.open("w", encoding="utf-8", newline="") as file:
                write_table(table, file, separator)

        write_atomically(Path(output), write)
    if plot:
        from crnlang.results.simulation_figure import save_simulation

        shown = len(model.measured)
        write_atomically(Path(plot), lambda path: save_simulation(table, shown, model.name, path))


def write_table(table: pd.DataFrame, file: TextIO, separator: str = ",") -> None:
    """Numbers in their shortest exact form. One format call for many rows is faster than pandas."""
    csv_safe(table.head(0)).to_csv(file, sep=separator, index=False, lineterminator="\n")
    line = separator.join(["%r"] * table.shape[1]) + "\n"
    for start in range(0, len(table), _ROWS_PER_WRITE):
        part = table.iloc[start : start + _ROWS_PER_WRITE]
        numbers: list[float] = [0] * part.size
        for place, (_, column) in enumerate(part.items()):
            numbers[place :: table.shape[1]] = column.tolist()
        file.write(line * len(part) % tuple(numbers))
