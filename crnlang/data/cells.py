"""What is known of each cell apart from its counts, and the checks on both."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crnlang.arrays import Bools, Floats, Ints
from crnlang.data.matching import Columns, Formula
from crnlang.data.needs import TIME, Need, Needs
from crnlang.data.table import Column, fold
from crnlang.errors import DataError, OptionError
from crnlang.observations import Observations

MAX_COUNT = 10**12
MAX_GROUPS = 100

_ROUNDING = 1e-6  # A count that went through floating-point arithmetic is still a count.
_LIKE_TIME = re.compile(r"time(point)?s?([_.(].*)?|hours?|minutes?|days?")
_MANY_CELLS = 30
_TRACKED_SHARE = 0.1  # Barcodes from separate experiments coincide far less often.
_SNAPSHOTS = (
    "treated as independent cells, it would give intervals far too narrow; fit it with "
    "`dynamics ode` and a noise model, such as `observe y ~ normal(X, sigma)`"
)


@dataclass(frozen=True)
class Cells:
    """The part of the data that every gene shares. It is small, and travels to workers."""

    observables: tuple[Need, ...]
    source: str
    row_numbers: Ints
    times: Floats | None
    inputs: Mapping[str, Floats]
    groups: Mapping[str | None, Ints | None]  # The rows of each; {None: None} without groups.
    advice: str = ""  # Where counts might be found, if these values are not counts.

    def observations(
        self, values: Floats, group: str | None = None, gene: str | None = None
    ) -> Observations:
        """One group's rows that have a value, checked. `values` is (cell, observable)."""
        source = self.source if gene is None else f"{self.source}, gene {gene}"
        names = tuple(need.name for need in self.observables)
        data = Observations(names, values, self.times, self.inputs, source, self.row_numbers)
        if (rows := self.groups[group]) is not None:
            data = data.take(rows)
        if (blank := np.isnan(data.values).all(axis=1)).any():
            data = data.take(np.flatnonzero(~blank))
        checked = [self._checked(data, column) for column in range(len(names))]
        values = np.column_stack(checked)
        return Observations(names, values, data.times, data.inputs, source, data.row_numbers)

    def _checked(self, data: Observations, column: int) -> Floats:
        need, values = self.observables[column], data.values[:, column]

        def refuse(wrong: Bools, reason: str, advice: str = "") -> None:
            if wrong.any():
                row = int(wrong.argmax())
                message = f"`{need.name}` is {values[row]:.10g}, {reason}"
                raise DataError(message, data.place(row), advice)

        refuse(np.isinf(values), "which is not a finite number")
        if need.domain == "positive":
            refuse(values <= 0, "and lognormal noise gives only positive values")
        if need.domain in ("real", "positive"):
            return values
        counts = np.rint(values) + 0.0  # The sum turns -0 into 0.
        advice = self.advice or "use raw counts; normalised values need a noise model in `observe`"
        refuse(np.abs(values - counts) > _ROUNDING, "which is not a whole count", advice)
        if need.domain == "counts":
            refuse(counts < 0, "and a count cannot be negative", "a missing value is blank or `NA`")
        refuse(np.abs(counts) > MAX_COUNT, f"and the limit on a count is {MAX_COUNT:,}")
        return counts


def read_inputs(
    needs: Needs, columns: Columns, found: Mapping[str, Formula], rows: int
) -> dict[str, Floats]:
    inputs = {}
    for name in (need.name for need in needs.inputs):
        if name not in found:
            raise columns.missing("input", name, f", or fix it with --set {name}=VALUE")
        inputs[name] = _complete(name, columns, found[name], rows)
    return inputs


def read_times(
    needs: Needs, columns: Columns, formula: Formula | None, time: float | None, rows: int
) -> Floats | None:
    """A stationary model needs no times, but any that can be read are, to be checked."""
    if needs.stationary:
        if formula is None or any(columns[name].has_words for name in formula.names):
            return None
        return np.nan_to_num(columns.values(formula, rows))
    if formula is None and time is None:
        otherwise = ", add it with --cell-table FILE, or give every row's with --time T"
        raise columns.missing(TIME, TIME, f"{otherwise} (a steady state needs `start steady`)")
    times = np.full(rows, time) if formula is None else _complete(TIME, columns, formula, rows)
    if formula is not None and time is not None and (times != time).any():
        message = f"--time is {time:g}, but the data's times are in `{formula.text}`"
        raise OptionError(message, help="leave out --time")
    last = np.inf if needs.period is None else needs.period
    if (outside := (times < 0) | (times > last * (1 + 1e-12))).any():
        row = int(outside.argmax())
        reason = "time starts at 0" if times[row] < 0 else f"cells divide at age {last:g}"
        where = "--time" if formula is None else _place(columns, formula, row)
        advice = 'convert the times with an expression, such as --column "time=minutes/60"'
        raise DataError(f"the time is {times[row]:g}, but {reason}", where, advice)
    return np.minimum(times, last)


def pools_times(times: Floats | None, columns: Columns, cells: Cells) -> bool:
    """Whether one group has several times: these, or else those of any column named like a time."""
    if times is not None:
        return has_several(times, cells)
    likely = (columns[name] for name in columns.names if _LIKE_TIME.fullmatch(fold(name)))
    return any(has_several(np.array(column.labels()), cells) for column in likely)


def has_several(values: NDArray[Any], cells: Cells) -> bool:
    parts = (values if rows is None else values[rows] for rows in cells.groups.values())
    return any((part != part[0]).any() for part in parts)


def _complete(name: str, columns: Columns, formula: Formula, rows: int) -> Floats:
    values = np.ascontiguousarray(columns.values(formula, rows))
    if not np.isfinite(values).all():
        row = int(np.isfinite(values).argmin())
        state = "missing" if np.isnan(values[row]) else "not a finite number"
        where = _place(columns, formula, row)
        raise DataError(f"`{name}` is {state}", where, "give it for every row, or remove the row")
    return values


def _place(columns: Columns, formula: Formula, row: int) -> str:
    if not formula.names:
        return columns.source
    table = columns[formula.names[0]].table
    return f"{table.source}, row {table.row_numbers[row]}"


def read_groups(column: Column) -> dict[str | None, Ints | None]:
    """The rows of each group, in order of first appearance. Cells without a label are in none."""
    table, position = column.table, column.position
    labelled = table.words[:, position] | ~np.isnan(table.values[:, position])
    codes, written = pd.Index(column.labels()).where(labelled).factorize()
    if not 1 <= len(written) <= MAX_GROUPS:
        message = f"`{column.name}` has {len(written):,} different values"
        raise DataError(message, table.source, f"--group takes from 1 to {MAX_GROUPS} groups")
    labels = [unicodedata.normalize("NFC", label) for label in written]
    meanings: dict[object, str] = {}
    for code, label in enumerate(labels):
        row = int((codes == code).argmax())
        loosely = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        meaning = loosely if table.words[row, position] else table.values[row, position]
        if (other := meanings.setdefault(meaning, label)) != label:
            message = (
                f"`{label}` and `{other}` in `{column.name}` look like one group spelt two ways"
            )
            where = f"{table.source}, row {table.row_numbers[row]}"
            raise DataError(message, where, "spell them alike, or name them more differently")
    codes = np.array([*map(labels.index, labels), -1])[codes]
    return {label: np.flatnonzero(codes == labels.index(label)) for label in labels}


def refuse_tracked_cells(names: Sequence[str], times: Floats, cells: Cells) -> None:
    """Cells are tracked where one name comes back at other times, under the same conditions."""
    if len({*names}) == len(names):
        return
    for rows in cells.groups.values():
        frame = pd.DataFrame(dict(enumerate([times, names, *cells.inputs.values()])))
        frame = frame if rows is None else frame.iloc[rows]
        frame = frame[frame[1] != ""].drop_duplicates()
        again = frame.iloc[:, 1:].duplicated()
        if again.sum() > _TRACKED_SHARE * len(frame):
            row = int(frame.index[again][0])
            message = f"cell `{names[row]}` is measured at several times: this is a trajectory"
            advice = f"{_SNAPSHOTS}. If they are different cells, give them different names"
            raise DataError(message, f"{cells.source}, row {cells.row_numbers[row]}", advice)


def refuse_one_trajectory(times: Floats, cells: Cells, are_ages: bool) -> None:
    """One row for each time, in sequence. Cells that each have their own age come in no order."""
    rows = next(iter(cells.groups.values()))
    rows = np.arange(len(times)) if rows is None else rows
    for values in cells.inputs.values():
        rows = rows[values[rows] == values[rows[0]]]
    steps, gaps = np.diff(times[rows]), np.diff(np.sort(times[rows]))
    if len(rows) < 3 or not gaps.all():
        return
    few = len(rows) < _MANY_CELLS
    in_sequence = (steps > 0).all() or (steps < 0).all()
    if few or np.allclose(gaps, gaps[0], rtol=1e-3) or (in_sequence and not are_ages):
        message = "the data has one row for each time, so it looks like one trajectory"
        advice = f"{_SNAPSHOTS}. If each row is a different cell, name them in a column `cell`"
        raise DataError(message, cells.source, advice)
