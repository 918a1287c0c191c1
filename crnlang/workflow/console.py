"""Notes and the progress bar. They go to standard error, so that results can be piped."""

import sys
import time
from contextlib import ExitStack
from importlib.util import find_spec
from typing import TYPE_CHECKING, Self, cast

from numba.core import event

if TYPE_CHECKING:
    from rich.progress import Progress

_BAR_DELAY = 0.5  # Seconds. A shorter job needs no bar, nor the import that draws it.
_LOG_INTERVAL = 15.0  # Seconds between lines of progress, where a log takes the bar's place.


class Console:
    """Open it around a job. It says when the job is compiling, and leaves no bar behind."""

    def __init__(self, quiet: bool = False) -> None:
        self._quiet = quiet
        self._open = ExitStack()
        self._bar: Progress | None = None
        self._interactive = sys.stderr.isatty() or _in_notebook_with_widgets()
        self._next_report = time.monotonic() + (_BAR_DELAY if self._interactive else _LOG_INTERVAL)
        self._done = 0.0

    def __enter__(self) -> Self:
        if not self._quiet:
            self._open.enter_context(event.install_listener("numba:compile", _CompileNotice(self)))
        return self

    def __exit__(self, *error: object) -> None:
        self._open.close()

    def note(self, text: str) -> None:
        if not self._quiet:
            print(text, file=sys.stderr, flush=True)

    def progress(self, stage: str, done: float) -> None:
        """Show that the share `done` of `stage` is finished."""
        if self._quiet or time.monotonic() < self._next_report:
            return
        if not self._interactive:
            self._next_report = time.monotonic() + _LOG_INTERVAL
            self.note(f"{stage}: {done:.0%}")
            return
        if self._bar is None:
            self._bar = self._open.enter_context(_progress_bar())
            self._bar.add_task(stage, total=1.0)
        (task,) = self._bar.task_ids
        if done < self._done or not self._done:  # The time left is judged from here on.
            self._bar.reset(task, completed=cast(int, done))
        self._bar.update(task, description=stage, completed=done)
        self._done = done


def _in_notebook_with_widgets() -> bool:
    return "ipykernel" in sys.modules and find_spec("ipywidgets") is not None


def _progress_bar() -> "Progress":
    from rich import console, progress

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Numba announces a compilation only where its cache on disk has no answer."""

    def __init__(self, console: Console) -> None:
        self._console: Console | None = console

    def on_start(self, _: object) -> None:
        if self._console:
            self._console.note("Compiling. This happens on a first run; later runs start at once.")
            self._console = None

    def on_end(self, _: object) -> None:
        pass
