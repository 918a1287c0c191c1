"""A results folder: who may write to it, the work kept for resuming, and the final swap."""

import base64
import json
import re
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crnlang.errors import OptionError
from crnlang.results.encoding import Json, Role, decode_outcome, encode_outcome
from crnlang.results.files import flush_to_disk, uninterrupted, write_atomically, writing_to
from crnlang.results.records import Outcome, Run

_UNFINISHED = ".unfinished"
_TABLES = ("summary", "draws", "models", "links", "topologies", "genes", "ratios")
_RESULT_FILES = (*(f"{table}.csv" for table in _TABLES), "posterior.nc", "report.html")


def next_free_folder(name: str) -> Path:
    """Creates `fits/<name>-<n>`. Runs that start together get different folders."""
    stem = re.sub(r"[^\w.+-]+", "_", name).lstrip(".-")[:60] or "model"
    with writing_to(Path("fits")):
        Path("fits").mkdir(exist_ok=True)
        for number in count(1):
            with suppress(FileExistsError):
                (folder := Path("fits", f"{stem}-{number}")).mkdir()
                break
    return folder


def recorded_seed(path: str | PathLike[str]) -> int | None:
    """The seed of the run that is under way or finished in this folder."""
    record = _record(Path(path, _UNFINISHED)) or _record(Path(path))
    seed = record.get("seed")
    return seed if isinstance(seed, int) else None


def _record(folder: Path) -> Json:
    """The folder's run.json; empty if that is missing or is someone else's file."""
    try:
        record = json.loads((folder / "run.json").read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) and "identity" in record else {}


class ResultFolder:
    """A claim on a folder for one run. Earlier results stay until `publish` has their successors.

    `digest` is that of a fit already in hand: it may then replace only a copy of itself.
    """

    def __init__(
        self, path: str | PathLike[str], run: Run, force: bool = False, digest: str | None = None
    ) -> None:
        self.path = Path(path)
        self._run = run
        self._state = self.path / _UNFINISHED
        self._log = self._state / "outcomes.jsonl"
        self.scratch = self._state / "scratch"
        finished = _record(self.path)
        same = finished.get("identity") == run.identity and digest in (None, finished.get("digest"))
        resuming = _record(self._state).get("identity") == run.identity
        whole = all((self.path / name).exists() for name in _files_listed(finished))
        self.complete = same and whole and not force and not resuming
        with writing_to(self.path):
            self._created = not self.path.exists()
            if not (same or resuming or force):
                self._require_empty(bool(finished))
            if not resuming and not self.complete:
                self._begin()

    def _require_empty(self, finished: bool) -> None:
        if self._created:
            return
        if finished or self._has_work():
            held = "the results of a run" if finished else "an unfinished run"
            held += " with another model, data, seed, option or release"
        elif other := next((p for p in self.path.iterdir() if p != self._state), None):
            held = f"other files, such as {other.name}"
        else:
            return
        advice = "choose another folder, or overwrite it with --force"
        raise OptionError(f"this folder holds {held}", str(self.path), advice)

    def _has_work(self) -> bool:
        return self._log.exists() or any(self.scratch.glob("*"))

    def _begin(self) -> None:
        shutil.rmtree(self._state, ignore_errors=True)
        claim = json.dumps({"identity": self._run.identity, "seed": self._run.seed})
        try:
            self.scratch.mkdir(parents=True)
            write_atomically(self._state / "run.json", lambda file: file.write_text(claim))
        except BaseException:
            self.abandon()
            raise

    def add(self, outcome: Outcome) -> None:
        """Keep an outcome, so that a repeat of a killed run need not fit it again."""
        line = json.dumps(encode_outcome(outcome, _packed))
        with writing_to(self.path), self._log.open("a", encoding="ascii") as log:
            log.write("\n" + line)  # The break comes first, to end any line that a kill tore.

    def outcomes(self) -> list[Outcome]:
        """Those that earlier attempts at this run kept."""
        kept = []
        if self._log.exists():
            with self._log.open("rb") as log:
                for line in log:
                    with suppress(ValueError):  # A torn line.
                        kept.append(decode_outcome(json.loads(line), self._run, _unpacked))
        return kept

    def abandon(self) -> None:
        """Undo the claim, unless there is work to resume."""
        if not self._has_work():
            shutil.rmtree(self._state, ignore_errors=True)
            with suppress(OSError):
                if self._created:
                    self.path.rmdir()

    def publish(self, writers: Mapping[str, Callable[[Path], object]]) -> None:
        """Write every file aside, and only then swap them in, in the order given."""
        drafts = self._state / "drafts"
        stale = _files_listed(_record(self.path)) - writers.keys()
        with writing_to(self.path):
            try:
                drafts.mkdir(parents=True, exist_ok=True)
                for name, write in writers.items():
                    write(drafts / name)
                    flush_to_disk(drafts / name)
            except BaseException:
                shutil.rmtree(drafts, ignore_errors=True)
                self.abandon()
                raise
            with uninterrupted():
                for name in stale:
                    (self.path / name).unlink(missing_ok=True)
                for name in writers:
                    (drafts / name).replace(self.path / name)
                shutil.rmtree(self._state, ignore_errors=True)


def _files_listed(record: Json) -> set[str]:
    """What an earlier run wrote. Nothing else is ever deleted, whatever its name."""
    return {name for name in _RESULT_FILES if name in record.get("files", ())}


def _packed(array: NDArray[Any]) -> Any:
    return array.dtype.str, array.shape, base64.b64encode(array.tobytes()).decode()


def _unpacked(packed: Any, role: Role, model: int) -> NDArray[Any]:
    kind, shape, text = packed
    return np.frombuffer(base64.b64decode(text), dtype=kind).reshape(shape)
