"""A table of named columns, whatever it was read from."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crnlang.arrays import Bools, Floats, Ints
from crnlang.data.fields import MISSING_WORDS
from crnlang.errors import DataError

# Headers over a column of cell names, as `fold` spells them.
CELL_HEADERS = frozenset(
    {"cells", "barcode", "barcodes", "obs_names"}
    | {
        stem + ending
        for stem in ("cell", "track", "trajectory")
        for ending in ("", "id", "_id", ".id", "_ids", "_name", "_names", "_barcode")
    }
)
_SHOWN_NAMES = 8
_DOUBTFUL_INITIALS = [
    case(w[0]) for w in ("inf", *MISSING_WORDS) for case in (str.lower, str.upper)
]


@lru_cache(maxsize=2**17)
def fold(name: str) -> str:
    """A header without the differences that people do not mean: case, and spaces for `_`."""
    return "_".join(name.casefold().replace("-", " ").split()).replace(",_", ",")


def listing(names: Iterable[str]) -> str:
    shown = [f"`{name}`" for name in names]
    more = f" and {len(shown) - _SHOWN_NAMES:,} more" if len(shown) > _SHOWN_NAMES else ""
    return ", ".join(shown[:_SHOWN_NAMES]) + more


@dataclass(frozen=True)
class Table:
    """Row names, if it has any, are a first column whose name is empty."""

    source: str
    names: Sequence[str]
    values: Floats  # (row, column); NaN for blanks and words.
    words: Bools  # (row, column): text that is neither a number nor a mark for a missing one.
    row_numbers: Ints  # In the source.
    read_labels: Callable[[int, Ints], list[str]]  # A column's text, at some of `row_numbers`.
    from_file: bool = False
    may_repeat: Callable[[int, Ints], bool] = lambda column, rows: True  # Of those labels.

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def is_text(self) -> Bools:
        """For each column, whether it holds more words than numbers."""
        text = np.array(self.words.any(axis=0))
        words = np.count_nonzero(self.words[:, text], axis=0)
        text[text.copy()] = words > np.count_nonzero(~np.isnan(self.values[:, text]), axis=0)
        return text

    @cached_property
    def cell_column(self) -> int | None:
        """The column that is headed as the names of cells."""
        headed = (j for j, name in enumerate(self.names) if fold(name) in CELL_HEADERS)
        return next(headed, None)

    @cached_property
    def label_column(self) -> int | None:
        """The column that names the rows."""
        if self.cell_column is not None:
            return self.cell_column
        return 0 if self.names and (not self.names[0] or self.is_text[0]) else None

    def labels(self, column: int) -> list[str]:
        return self.read_labels(column, self.row_numbers)

    def numbers(self, column: int) -> Floats:
        if self.words[:, column].any():
            raise self.word_error(int(self.words[:, column].argmax()), column)
        return self.values[:, column]

    def word_error(self, row: int, column: int) -> DataError:
        (word,) = self.read_labels(column, self.row_numbers[row : row + 1])
        where = f"{self.source}, row {self.row_numbers[row]}"
        name = f"`{self.names[column]}`" if self.names[column] else column + 1
        if re.fullmatch(r"[-+]?\d[\d.,'\s]*[.,'\s]\d{3}([.,]\d+)?", word):
            message = f"`{word}` in column {name} may have a thousands separator"
            return DataError(message, where, "save the numbers without one")
        message = f"`{word[:40]}` in column {name} is not a number"
        return DataError(message, where, "a missing value is a blank or `NA`")

    def take(self, rows: Ints) -> "Table":
        return replace(
            self,
            values=self.values[rows],
            words=self.words[rows],
            row_numbers=self.row_numbers[rows],
        )


@dataclass(frozen=True)
class Column:
    table: Table
    position: int

    @property
    def name(self) -> str:
        return self.table.names[self.position]

    @property
    def has_words(self) -> bool:
        return bool(self.table.words[:, self.position].any())

    def numbers(self) -> Floats:
        return self.table.numbers(self.position)

    def labels(self) -> list[str]:
        return self.table.labels(self.position)


def table_from_frame(frame: pd.DataFrame, source: str = "data") -> Table:
    """An index that is more than the rows' positions becomes the first columns."""
    index = frame.index
    named = index.nlevels > 1 or index.name is not None or index.dtype.kind not in "iu"
    levels = [index.get_level_values(level) for level in range(index.nlevels if named else 0)]
    names = [
        column_name(name) for name in (*(level.name for level in levels), *frame.columns.tolist())
    ]

    def series(column: int) -> "pd.Series[Any]":
        own = column - len(levels)
        return frame.iloc[:, own] if own >= 0 else pd.Series(levels[column])

    def read_labels(column: int, rows: Ints) -> list[str]:
        return _as_text(series(column).to_numpy(dtype=object)[rows - 1])

    values = np.empty((len(frame), len(names)), order="F")
    words = np.zeros(values.shape, dtype=bool, order="F")
    plain = np.array([dtype.kind in "biuf" for dtype in frame.dtypes.tolist()], dtype=bool)
    numeric = frame if plain.all() else frame.iloc[:, plain]
    plain = np.concatenate([np.zeros(len(levels), dtype=bool), plain])
    values[:, plain] = numeric.to_numpy(dtype=np.float64, na_value=np.nan)
    for column in np.flatnonzero(~plain).tolist():
        values[:, column], words[:, column] = _parse_series(series(column))
    return Table(source, names, values, words, np.arange(1, len(frame) + 1), read_labels)


def column_name(name: object) -> str:
    """pandas calls a column without a header `Unnamed: 0`."""
    text = "" if name is None else str(name).strip()
    return "" if text.startswith("Unnamed: ") else text


def _as_text(values: NDArray[Any]) -> list[str]:
    return [*map(str, np.where(pd.isna(values), "", values).tolist())]


def _parse_series(series: "pd.Series[Any]") -> tuple[Floats, Bools]:
    texts = np.array(_as_text(series.to_numpy(dtype=object)), dtype=object)  # It may hold anything.
    initials = texts.astype("U1")
    # Most names show by their first letter that they are words, which spares parsing each.
    words = np.strings.isalpha(initials) & ~np.isin(initials, _DOUBTFUL_INITIALS)
    doubtful, numbers = ~words, np.full(len(texts), np.nan)
    codes, distinct = pd.factorize(texts[doubtful])
    parsed = np.asarray(pd.to_numeric(distinct, errors="coerce"), dtype=np.float64)
    blank = np.array([text.strip().lower() in ("", *MISSING_WORDS) for text in distinct], np.bool_)
    numbers[doubtful], words[doubtful] = parsed[codes], (np.isnan(parsed) & ~blank)[codes]
    return numbers, words


def table_from_numbers(values: Floats, names: Sequence[str], source: str) -> Table:
    def read_labels(column: int, rows: Ints) -> list[str]:
        return ["" if np.isnan(value) else f"{value:g}" for value in values[rows - 1, column]]

    words = np.zeros(values.shape, dtype=bool)
    return Table(source, names, values, words, np.arange(1, len(values) + 1), read_labels)
