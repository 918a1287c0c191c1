"""Split delimited text into fields, and read the numbers among them, in one compiled pass.

General CSV readers build an object for each column, which is slow for a table of 20,000 genes.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crnlang.arrays import Floats, Ints
from crnlang.errors import DataError
from crnlang.jit import kernel

Bytes = NDArray[np.uint8]

MAX_FIELDS = 500_000_000
MISSING_WORDS = ("na", "nan", "n/a", "#n/a", "<na>", "null")

# What a field holds. A GROUPED one, such as 1,234 or 1.234, may be a fraction or a thousand.
BLANK, WORD, WHOLE, POINT, COMMA, GROUPED_POINT, GROUPED_COMMA = range(7)

_NEWLINE, _SPACE, _QUOTE, _MINUS, _DOT, _ZERO, _NINE, _E = b'\n "-.09e'
_PADDING, _SIGN, _MARK = (np.isin(range(256), [*members]) for members in (b' \t"', b"+-", b".,"))
_LOWER_CASE = 0x20
_MISSING_CODES = tuple(
    int.from_bytes(bytes(letter | _LOWER_CASE for letter in word.encode()))
    for word in MISSING_WORDS
)


@dataclass(frozen=True)
class Grid:
    """Every field of a text. Short rows are padded with blanks."""

    text: Bytes
    separator: str
    starts: Ints  # (row + 1,): where each row begins in `text`.
    numbers: Floats  # (row, column); NaN for blanks and words.
    kinds: Bytes  # (row, column)

    def row(self, row: int) -> list[str]:
        """The fields that the row has, without padding."""
        line = str(self.text.data[self.starts[row] : self.starts[row + 1]], "utf-8")
        if '"' not in line:  # The usual case, and ten times as fast.
            return [*map(str.strip, line.split(None if self.separator == " " else self.separator))]
        spans = _spans(self.text, ord(self.separator), self.starts[row : row + 1], 0, self.width)
        return self._decode(spans[spans[:, 0] >= 0])

    def column(self, column: int, rows: Ints) -> list[str]:
        separator = ord(self.separator)
        return self._decode(_spans(self.text, separator, self.starts[rows], column, column + 1))

    @property
    def width(self) -> int:
        return int(self.kinds.shape[1])

    def _decode(self, spans: Ints) -> list[str]:
        text, ends = self.text.data, zip(*spans.T.tolist(), strict=True)
        return [_unquote(str(text[start:end], "utf-8").strip()) for start, end in ends]


def _unquote(field: str) -> str:
    quoted = len(field) > 1 and field[0] == field[-1] == '"'
    return field[1:-1].replace('""', '"').strip() if quoted else field


def split_fields(text: str, separator: str, source: str) -> Grid:
    """`text` ends each line with a line feed, the last one included."""
    data = np.frombuffer(text.encode(), dtype=np.uint8)
    starts = np.zeros(text.count("\n") + 1, dtype=np.int64)
    rows, width = _find_rows(data, ord(separator), starts)
    if starts[rows] > len(data):
        raise DataError("a quotation mark is opened and never closed", f"{source}, row {rows}")
    if rows * width > MAX_FIELDS:
        message = f"{rows:,} rows of {width:,} fields exceed the limit of {MAX_FIELDS:,} fields"
        raise DataError(message, source, "save it as a sparse .h5ad file")
    numbers, kinds = np.empty((rows, width)), np.zeros((rows, width), dtype=np.uint8)
    _read_fields(data, ord(separator), starts, numbers, kinds)
    return Grid(data, separator, starts[: rows + 1], numbers, kinds)


@kernel
def _field_end(text: Bytes, at: int, separator: int) -> int:
    """The separator or line feed that ends the field at `at`; past the text if a quote is open."""
    while text[at] == _SPACE:
        at += 1
    quoted = text[at] == _QUOTE
    inside = False
    while at < len(text) and (inside or (text[at] != separator and text[at] != _NEWLINE)):
        inside ^= quoted and text[at] == _QUOTE
        at += 1
    return at


@kernel
def _find_rows(text: Bytes, separator: int, starts: Ints) -> tuple[int, int]:
    """Fill in `starts`. Returns the number of rows, and the most fields in one."""
    at = rows = width = fields = 0
    while at < len(text):
        end = at
        while _ZERO <= text[end] <= _NINE:
            end += 1
        if end == at or text[end] != separator:
            end = _field_end(text, at, separator)
        at, fields = end + 1, fields + 1
        if end == len(text) or text[end] == _NEWLINE:
            rows += 1
            starts[rows] = at
            width, fields = max(width, fields), 0
    return rows, width


@kernel
def _read_fields(text: Bytes, separator: int, starts: Ints, numbers: Floats, kinds: Bytes) -> None:
    for row in range(len(numbers)):
        at, stop = starts[row], starts[row + 1]
        for column in range(numbers.shape[1]):
            if at >= stop:
                numbers[row, column] = np.nan
                continue
            end, whole = at, 0
            while _ZERO <= text[end] <= _NINE:
                whole = 10 * whole + (text[end] - _ZERO)
                end += 1
            if 0 < end - at < 16 and (text[end] == separator or text[end] == _NEWLINE):
                numbers[row, column], kinds[row, column] = whole, WHOLE
            else:
                end = _field_end(text, at, separator)
                numbers[row, column], kinds[row, column] = _read_field(text, at, end)
            at = end + 1


@kernel
def _read_field(text: Bytes, start: int, end: int) -> tuple[float, int]:
    while start < end and _PADDING[text[start]]:
        start += 1
    while start < end and _PADDING[text[end - 1]]:
        end -= 1
    code = 0
    if end - start < 8:
        for at in range(start, end):
            code = code << 8 | text[at] | _LOWER_CASE
    for missing in _MISSING_CODES:
        if code == missing or start == end:
            return np.nan, BLANK
    sign = -1.0 if text[start] == _MINUS else 1.0
    size, kind = _read_number(text, start + _SIGN[text[start]], end)
    return sign * size, kind


@kernel
def _read_number(text: Bytes, start: int, end: int) -> tuple[float, int]:
    """Exact up to 15 digits, and within a unit in the last place beyond."""
    at, mark, digits, exponent = start, -1, 0, 0
    while at < end:
        if _ZERO <= text[at] <= _NINE:
            if digits < 10**17:
                digits = 10 * digits + (text[at] - _ZERO)
                exponent -= mark >= 0
            else:
                exponent += mark < 0
        elif mark < 0 and _MARK[text[at]]:
            mark = at
        else:
            break
        at += 1
    if at - start == (mark >= 0):
        return np.nan, WORD
    kind = WHOLE if mark < 0 else POINT if text[mark] == _DOT else COMMA
    if at == end == mark + 4 and 1 <= mark - start <= 3 and text[start] != _ZERO:
        kind += GROUPED_POINT - POINT
    if at < end:
        power = _read_power(text, at, end)
        if not abs(power + exponent) < 290:
            return (0.0, kind) if power < 0 else (np.nan, WORD)
        exponent += int(power)
    scale = 10.0 ** abs(exponent)
    return digits * scale if exponent >= 0 else digits / scale, kind


@kernel
def _read_power(text: Bytes, at: int, end: int) -> float:
    """The value of a suffix such as `e-05`; NaN for any other text."""
    first = at + 1 + _SIGN[text[at + 1]]
    if text[at] | _LOWER_CASE != _E or first >= end:
        return np.nan
    power = 0.0
    for place in range(first, end):
        if not _ZERO <= text[place] <= _NINE:
            return np.nan
        power = 10 * power + (text[place] - _ZERO)
    return -power if text[at + 1] == _MINUS else power


@kernel
def _spans(text: Bytes, separator: int, starts: Ints, first: int, stop: int) -> Ints:
    """Where the fields of some rows and adjoining columns start and end; -1 for padding."""
    spans = np.empty((len(starts) * (stop - first), 2), dtype=np.int64)
    filled = 0
    for at in starts:
        for column in range(stop):
            end = -1 if at < 0 else _field_end(text, at, separator)
            if column >= first:
                spans[filled, 0], spans[filled, 1] = at, end
                filled += 1
            at = -1 if end < 0 or text[end] == _NEWLINE else end + 1
    return spans
