"""The steps of one long fit, kept on disk so that a repeat of a killed run replays them."""

import io
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Self

import numpy as np

from crnlang.arrays import Floats
from crnlang.errors import RunError
from crnlang.streams import Stream

_SAVE_INTERVAL = 1.0  # Seconds: the most work that a kill loses. A shorter fit writes nothing.
_LEAST_SECONDS = 0.002  # A step is kept only if reading it back beats computing it again.
_BYTES_PER_SECOND = 5e6


class DiskJournal:
    """A `Journal` in an SQLite file, whose transactions leave it whole wherever a run is killed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._unsaved: dict[str, bytes] = {}
        self._saved_at = time.monotonic()
        self._known: set[str] = set()
        if path.exists():
            with self._database() as database:
                self._known = {key for (key,) in database.execute("SELECT key FROM steps")}

    def __len__(self) -> int:
        """How many steps an earlier attempt left."""
        return len(self._known)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        if kind is KeyboardInterrupt:
            with suppress(RunError):
                self._save()

    def recall(self, step: Stream, compute: Callable[[], Floats]) -> Floats:
        key = str(step.key)
        if key in self._known:
            with self._lock, self._database() as database:
                found = database.execute("SELECT result FROM steps WHERE key = ?", [key])
                stored: Floats = np.load(io.BytesIO(found.fetchone()[0]))
            return stored
        start = time.monotonic()
        result = compute()
        now = time.monotonic()
        if now - start > _LEAST_SECONDS + result.nbytes / _BYTES_PER_SECOND:
            np.save(buffer := io.BytesIO(), result, allow_pickle=False)
            with self._lock:
                self._unsaved[key] = buffer.getvalue()
        if now - self._saved_at > _SAVE_INTERVAL:
            self._save()
        return result

    def _save(self) -> None:
        with self._lock:
            if self._unsaved:
                with self._database() as database:
                    database.executemany("REPLACE INTO steps VALUES (?, ?)", self._unsaved.items())
            self._unsaved.clear()
            self._saved_at = time.monotonic()

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS steps (key TEXT PRIMARY KEY, result)")
                yield database
        except sqlite3.Error as error:
            advice = "free some space and repeat the command, or delete this file to start again"
            raise RunError(f"progress cannot be kept: {error}", str(self._path), advice) from None
