"""A file's bytes or its text, whether it is plain or gzipped."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

from isal import igzip
from isal.igzip_lib import IsalError

from crnlang.errors import DataError

MAX_TEXT_BYTES = 2_000_000_000  # After decompression.

_BUFFER = 2**20  # SciPy asks for a kilobyte at a time, which is slow to inflate.
_PART = 2**27  # A read reserves all the memory that it asks for.


@contextmanager
def open_bytes(path: Path) -> Iterator["io.BufferedReader"]:
    opener = igzip.open if path.suffix.lower() == ".gz" else io.FileIO
    try:
        with io.BufferedReader(opener(path), _BUFFER) as file:
            yield file
    except (igzip.BadGzipFile, EOFError, IsalError) as error:  # type: ignore[misc]
        raise DataError(f"the compressed file is damaged: {error}", str(path)) from None
    except OSError as error:
        raise DataError(f"the file cannot be read: {error.strerror}", str(path)) from None


def read_text(path: Path) -> str:
    """Every line end becomes a line feed."""
    with open_bytes(path) as file:
        parts = iter(partial(file.read, _PART), b"")
        content = b"".join(islice(parts, 1 + MAX_TEXT_BYTES // _PART))
    check_text_size(len(content), path)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        advice = "save it as CSV UTF-8, or as .xlsx"
        raise DataError("the file's encoding is not UTF-8", str(path), advice) from None
    return with_line_feeds(text)


def with_line_feeds(text: str) -> str:
    return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)


def check_text_size(size: int, path: Path) -> None:
    if size > MAX_TEXT_BYTES:
        message = f"the table is longer than the limit of {MAX_TEXT_BYTES:,} bytes"
        raise DataError(message, str(path), "save it as a sparse .h5ad file")
