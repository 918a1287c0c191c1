"""Tables as people save them: CSV and its relatives."""

import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import numpy as np

from crnlang.arrays import Bools, Ints
from crnlang.data import fields
from crnlang.data.fields import Grid, split_fields
from crnlang.data.files import read_text
from crnlang.data.table import Table, column_name, fold
from crnlang.errors import DataError

MAX_TITLE_ROWS = 100

_SEPARATORS = "\t;,|"
_SAMPLE_WIDTH = 2000  # Characters of each line, to find the separator.
_NUMBER = re.compile(r"\s*[-+]?\d*[.,]?\d+([eE][-+]?\d+)?\s*")
_CORNER = re.compile(r"(cell|gene|feature|sample|barcode|symbol|ensembl|name|id|index)(s|_.*|id)?")
_TOTAL = re.compile(r"(grand_|sub_?)?(total|sum|mean|average|median)s?:?")


def read_delimited(path: Path, expected: Collection[str] = ()) -> Table:
    """`expected` are names that the header may hold; they tell it from a title above it."""
    text = read_text(path)
    if not text.endswith("\n"):
        text += "\n"
    separator = _find_separator(text)
    if separator == " ":
        text = re.sub(r" +\n", "\n", text)
    return table_from_grid(split_fields(text, separator, str(path)), str(path), expected)


def _find_separator(text: str) -> str:
    found = islice(re.finditer(r"(?m)^[^#\n].*", text), 3 * MAX_TITLE_ROWS)
    lines = [text[line.start() : min(line.end(), line.start() + _SAMPLE_WIDTH)] for line in found]
    lines = [re.sub(r'"[^"]*"', _mask_quoted, line) for line in lines if line.strip()]

    def divides(separator: str, into_numbers: bool) -> bool:
        rows = ((line.split(separator) if separator != " " else line.split()) for line in lines)
        split = [row for row in rows if len(row) > 1]
        numeric = any(any(map(_NUMBER.fullmatch, row)) for row in split[len(split) // 2 :])
        return 2 * len(split) >= len(lines) and (numeric or not into_numbers)

    marks = _SEPARATORS.replace(",", "") if _are_commas_decimal(lines) else _SEPARATORS
    choices = [(s, True) for s in marks + " "] + [(s, False) for s in marks]
    # With one column, a semicolon is least likely to cut a title or a number in two.
    return next((separator for separator, strict in choices if divides(separator, strict)), ";")


def _mask_quoted(match: re.Match[str]) -> str:
    return "0" if _NUMBER.fullmatch(match[0][1:-1]) else "x"


def _are_commas_decimal(lines: list[str]) -> bool:
    """`7,0` under a header of one name is a number, unless the 7 is R's number for that row."""
    first = next((i for i, line in enumerate(lines) if _NUMBER.fullmatch(line)), 0)
    if first == 0 or "," in lines[first - 1]:
        return False
    rows = lines[first:]
    numbered = all(line.startswith(f"{i},") for i, line in enumerate(rows, 1))
    return not numbered and all("," not in line or _NUMBER.fullmatch(line) for line in rows)


def table_from_grid(grid: Grid, source: str, expected: Collection[str]) -> Table:
    filled = grid.kinds != fields.BLANK
    rows = np.flatnonzero(filled.any(axis=1))
    if not len(rows):
        raise DataError("the file is empty", source)
    header, first = _find_header(grid, rows, filled, expected)
    rows = _without_comments(grid, rows[rows >= first])
    if not len(rows):
        raise DataError("the table has a header, and no rows with values", source)
    body = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] + 1 == len(rows) else rows
    used = filled[body].any(axis=0)
    names = _column_names(grid, header, rows, used, source)
    # Margins of empty columns are left out.
    kept = np.flatnonzero(used[: len(names)] | np.array([bool(name) for name in names]))
    left, right = int(kept[0]), int(kept[-1]) + 1
    values, kinds = grid.numbers[body, left:right], grid.kinds[body, left:right]
    words = _find_words(kinds, grid.separator)
    values[words] = np.nan

    def read_labels(column: int, row_numbers: Ints) -> list[str]:
        return grid.column(left + column, row_numbers - 1)

    def may_repeat(column: int, row_numbers: Ints) -> bool:
        return grid.may_repeat(left + column, row_numbers - 1)

    table = Table(source, names[left:right], values, words, rows + 1, read_labels, True, may_repeat)
    _refuse_totals(table)
    return table


def row_naming(grid: Grid, expected: Collection[str]) -> int | None:
    """The row near the top with the most expected names and no numbers; the last, among equals."""
    wanted = {fold(name) for name in expected}
    top = grid.kinds[:MAX_TITLE_ROWS]
    text_rows = np.flatnonzero(top.max(axis=1) == fields.WORD).tolist() if wanted else []
    matches = {row: len(wanted.intersection(map(fold, grid.row(row)))) for row in text_rows}
    best = max(matches, key=matches.__getitem__, default=None)
    return best if best is not None and matches[best] else None


def _find_header(
    grid: Grid, rows: Ints, filled: Bools, expected: Collection[str]
) -> tuple[int | None, int]:
    """The header's row, if there is one, and the first row of data."""
    body = rows[len(rows) // 2 :][:MAX_TITLE_ROWS]
    # A title is narrower than the table. A header may leave the row names' column blank.
    least = max(1, int(np.median(filled[body].sum(axis=1))) - 1)
    wide = [row for row in rows[:MAX_TITLE_ROWS].tolist() if filled[row].sum() >= least]
    named = row_naming(grid, expected)
    numeric = [row for row in wide if grid.kinds[row].max() > fields.WORD]
    top = next((row for row in numeric if _looks_like_data(grid, row, body)), None)
    # Above the header, words beside a number are a title, as in `Exported,2024`.
    starts = len(filled) if top is None or fields.WORD in grid.kinds[top] else top
    if named is not None and named in wide and named < starts:
        return named, named + 1
    above = [row for row in wide if top is None or row < top]
    if not above:
        return None, int(rows[0]) if top is None else top
    header = above[0] if top is None else max(reversed(above), key=lambda row: filled[row].sum())
    return header, header + 1


def _looks_like_data(grid: Grid, row: int, body: Ints) -> bool:
    """Whether a row with numbers is data, and not a header over numbered cells or genes."""
    kinds, below = grid.kinds[row], grid.kinds[body]
    numeric = (below > fields.WORD).any(axis=0)
    if 2 * np.count_nonzero(kinds[numeric] == fields.WORD) > np.count_nonzero(numeric):
        return False
    if len(kinds) == 1 or row in body:
        return True
    (first,) = grid.column(0, np.array([row]))
    blank_corner = not first and (below[:, 0] != fields.BLANK).all()
    return not (blank_corner or _CORNER.fullmatch(re.sub(r"\d", "#", fold(first))) is not None)


def _without_comments(grid: Grid, rows: Ints) -> Ints:
    marked = rows[(grid.text.take(grid.starts[:-1]) == ord("#"))[rows]]
    comments = marked[grid.kinds[marked].max(axis=1) == fields.WORD]
    # A spreadsheet's error, such as #DIV/0!, is a fault to report.
    comments = comments[[not re.match(r"#[A-Z/0]+[!?]", grid.row(row)[0]) for row in comments]]
    return np.setdiff1d(rows, comments, assume_unique=True) if len(comments) else rows


def _column_names(
    grid: Grid, header: int | None, rows: Ints, used: Bools, source: str
) -> list[str]:
    width = int(np.flatnonzero(used)[-1]) + 1
    if header is None:
        return [f"column {j + 1}" if used[j] else "" for j in range(width)]
    names = [column_name(name) for name in grid.row(header)]
    if names[0].startswith("#"):  # NumPy writes its header as a comment.
        names = (
            names[1:]
            if names[0] == "#" and grid.separator == " "
            else [names[0][1:].strip(), *names[1:]]
        )
    if width <= len(names):
        return names
    # R leaves the row names' column out of the header.
    if width == len(names) + 1 and len(grid.row(rows[0])) == len(grid.row(rows[-1])) == width:
        labels = grid.column(0, rows)
        if len(set(labels)) == len(labels):
            return ["", *names]
    row = rows[(grid.kinds[rows, len(names) :] != fields.BLANK).any(axis=1).argmax()]
    message = f"the row has {len(grid.row(row))} fields, and the header has {len(names)}"
    advice = f"a name or number that holds `{grid.separator}` must be in quotation marks"
    raise DataError(message, f"{source}, row {row + 1}", advice)


def _find_words(kinds: fields.Bytes, separator: str) -> Bools:
    """The fields that are no numbers, with those like 1,234 whose meaning the file leaves open."""
    words: Bools = kinds == fields.WORD
    if kinds.max() < fields.GROUPED_POINT:
        return words
    points, commas = bool((kinds == fields.POINT).any()), bool((kinds == fields.COMMA).any())
    # Thousands stand among whole numbers; a column rounded to three decimals has none.
    mixed = (kinds == fields.WHOLE).any(axis=0)
    if not points and (commas or separator == ";"):
        words |= (kinds == fields.GROUPED_POINT) & (mixed | commas)
    if not commas:
        words |= (kinds == fields.GROUPED_COMMA) & (mixed | points | (separator != ";"))
    return words


def _refuse_totals(table: Table) -> None:
    """A spreadsheet's row of totals would pass for one more cell."""
    for column in np.flatnonzero(table.words[:, :3].any(axis=0)).tolist():
        last = table.row_numbers[-3:]
        for number, label in zip(last, table.read_labels(column, last), strict=True):
            if _TOTAL.fullmatch(fold(label)) and table.labels(column).count(label) == 1:
                message = f"the row `{label}` looks like a summary of the others, not like data"
                raise DataError(message, f"{table.source}, row {number}", "delete that row")
