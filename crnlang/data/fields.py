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

_NEWLINE, _RETURN, _SPACE, _QUOTE, _MINUS, _DOT, _ZERO, _NINE, _E = b'\n\r "-.09e'
_PADDING, _SIGN, _MARK = (np.isin(range(256), [*members]) for members in (b' \t"', b"+-", b".,"))
_LOWER_CASE = 0x20
_FNV_PRIME = 0x100000001B3
_NARROW = 16  # Columns. NumPy is slow to reduce many short rows, unless they lie side by side.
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
        if '"' not in line:
            return [*map(str.strip, line.split(None if self.separator == " " else self.separator))]
        return self._fields(self.starts[row : row + 1], 0, self.kinds.shape[1])

    def column(self, column: int, rows: Ints) -> list[str]:
        return self._fields(self.starts[rows], column, column + 1)

    def may_repeat(self, column: int, rows: Ints) -> bool:
        """False only if no two fields are alike. Much quicker than making a string of each."""
        hashes = _hash_fields(self.text, ord(self.separator), self.starts[rows], column)
        hashes.sort()
        return not np.diff(hashes).all()

    def _fields(self, starts: Ints, first: int, stop: int) -> list[str]:
        joined = _join_fields(self.text, ord(self.separator), starts, first, stop)
        text = str(joined.data, "utf-8")
        fields = [*map(str.strip, text.split(chr(_RETURN)))]
        fields.pop()
        return [*map(_unquote, fields)] if '"' in text else fields


def _unquote(field: str) -> str:
    quoted = len(field) > 1 and field[0] == field[-1] == '"'
    return field[1:-1].replace('""', '"').strip() if quoted else field


def split_fields(text: str, separator: str, source: str) -> Grid:
    """`text` ends each line with a line feed, the last one included, and has no returns."""
    data = np.frombuffer(text.encode(), dtype=np.uint8)
    starts = np.zeros(np.count_nonzero(data == _NEWLINE) + 1, dtype=np.int64)
    rows, width = _find_rows(data, ord(separator), starts)
    if starts[rows] > len(data):
        raise DataError("a quotation mark is opened and never closed", f"{source}, row {rows}")
    if rows * width > MAX_FIELDS:
        message = f"{rows:,} rows of {width:,} fields exceed the limit of {MAX_FIELDS:,} fields"
        raise DataError(message, source, "save it as a sparse .h5ad file")
    numbers, kinds = np.empty((rows, width)), np.zeros((rows, width), dtype=np.uint8)
    _read_fields(data, ord(separator), starts, numbers, kinds)
    if width < _NARROW:
        kinds = np.asfortranarray(kinds)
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
        while text[end] > _QUOTE and text[end] != separator:
            end += 1
        if text[end] != _NEWLINE and (end == at or text[end] != separator):
            end = _field_end(text, at, separator)
        at, fields = end + 1, fields + 1
        if end == len(text) or text[end] == _NEWLINE:
            rows += 1
            starts[rows] = at
            width, fields = max(width, fields), 0
    return rows, width


@kernel
def _read_fields(text: Bytes, separator: int, starts: Ints, numbers: Floats, kinds: Bytes) -> None:
    """Plain numbers are read in place, since a call costs more than their digits."""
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
                at = end + 1
                continue
            point, scale = end, 1.0
            if text[point] == _DOT:
                end += 1
                while _ZERO <= text[end] <= _NINE:
                    whole, scale = 10 * whole + (text[end] - _ZERO), 10 * scale
                    end += 1
            plain = 1 < end - at < 16 and end - point != 4  # Three decimals may be a thousand.
            if plain and (text[end] == separator or text[end] == _NEWLINE):
                numbers[row, column], kinds[row, column] = whole / scale, POINT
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
def _hash_fields(text: Bytes, separator: int, starts: Ints, column: int) -> Ints:
    """Of printable ASCII alone, so that fields that differ only in padding or quotes agree."""
    hashes = np.zeros_like(starts)
    for row, at in enumerate(starts):
        end = _field_end(text, at, separator)
        for _ in range(column):
            if text[end] == _NEWLINE:
                at = end
                break
            at, end = end + 1, _field_end(text, end + 1, separator)
        for place in range(at, end):
            if _QUOTE < text[place] < 128:
                hashes[row] = (hashes[row] ^ text[place]) * _FNV_PRIME
    return hashes


@kernel
def _join_fields(text: Bytes, separator: int, starts: Ints, first: int, stop: int) -> Bytes:
    """Adjoining fields of some rows, each ended by a return. A row that has none gives a blank."""
    joined = np.empty(len(text), dtype=np.uint8)  # Only the pages that are written take memory.
    size = 0
    for at in starts:
        for column in range(stop):
            end = _field_end(text, at, separator)
            if column >= first:
                for place in range(at, end):
                    joined[size] = text[place]
                    size += 1
            last = text[end] == _NEWLINE
            if column >= first or last:
                joined[size] = _RETURN
                size += 1
            if last:
                break
            at = end + 1
    return joined[:size]
