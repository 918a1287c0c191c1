"""Writing files so that a failure leaves the old ones whole, and text stays text."""

import errno
import os
import re
import signal
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from crnlang.errors import OptionError, RunError

if TYPE_CHECKING:
    import pandas as pd

_BAD_PLACE = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ENAMETOOLONG)
_NOT_ALLOWED = (errno.EACCES, errno.EPERM, errno.EROFS)
# What a spreadsheet would run, unless it is a plain number.
_FORMULA = re.compile(r"(?![+-][\d.]+(e[+-]?\d+)?\Z)\s*[=+\-@]|[\t\r]")


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turns the system's refusals into errors for the user."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        if error.errno in _BAD_PLACE + _NOT_ALLOWED:
            raise OptionError(f"cannot write here: {cause}", str(path)) from None
        advice = "whatever was saved there before is unchanged"
        raise RunError(f"could not finish writing: {cause}", str(path), advice) from None


def write_atomically(path: Path, write: Callable[[Path], object]) -> None:
    """Have `write` fill a new file beside `path`, with the same suffix, and swap it in."""
    with writing_to(path):
        if path.exists() and not path.is_file():  # Such as a pipe, which must not be replaced.
            write(path)
            return
        target = path.resolve()
        draft = target.with_name(f".{uuid.uuid4().hex[:12]}{path.suffix}")
        try:
            draft.touch()
            write(draft)
            flush_to_disk(draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def flush_to_disk(path: Path) -> None:
    """A full disk may otherwise show itself only after the old file is gone."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds back Ctrl-C until the block ends."""
    if threading.current_thread() is not threading.main_thread():
        yield  # Python raises KeyboardInterrupt in the main thread only.
        return
    pressed = []
    handler = signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if pressed:
        signal.raise_signal(signal.SIGINT)


def csv_safe(frame: "pd.DataFrame") -> "pd.DataFrame":
    """The table with an apostrophe before any text that a spreadsheet would run as a formula."""
    safe = frame.rename(columns=_as_text)
    for place, kind in enumerate(frame.dtypes):
        if kind.kind not in "biuf":
            column = frame.iloc[:, place]
            if any(_as_text(value) is not value for value in column.unique()):
                safe.isetitem(place, column.map(_as_text).to_numpy())
    return safe


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
