"""Where many fits run: in processes on this machine, or on a Dask cluster."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from importlib import import_module
from multiprocessing import resource_tracker
from typing import Any, Protocol, TypeVar, cast

from crnlang.errors import OptionError, RunError
from crnlang.garbage import collect_garbage_rarely

Result = TypeVar("Result")

_CONNECT_SECONDS = 15
_RECOUNT_SECONDS = 2.0  # A cluster grows and shrinks as its jobs start and end.


class Pool(Protocol):
    crash: type[Exception]  # What a future raises when the process that ran it died.

    def size(self) -> int: ...

    def submit(self, work: Callable[[], Result], isolated: bool = False) -> Future[Result]:
        """`isolated` work may take its process down, so it must not run in this one."""

    def close(self) -> None:
        """Stop at once, whatever is under way."""


class Processes:
    """Workers on this machine. With `joining`, this process, which is warm already, is one.

    loky's processes do not import the user's script, so that needs no `__main__` guard.
    """

    crash: type[Exception] = BrokenExecutor

    def __init__(self, workers: int, joining: bool = False) -> None:
        self._workers, self._joining = workers, joining
        self._executor: Any = None
        self._own: _Background | None = None

    def size(self) -> int:
        return self._workers

    @property
    def started(self) -> bool:
        return self._executor is not None

    def submit(self, work: Callable[[], Result], isolated: bool = False) -> Future[Result]:
        if self._joining and not isolated and (self._own is None or self._own.future.done()):
            future: Future[Result] = Future()
            self._own = _Background(work, future)
            self._own.start()
            return future
        try:
            return cast("Future[Result]", (self._executor or self.start()).submit(work))
        except BrokenExecutor:
            self._executor.shutdown(kill_workers=True)
            return cast("Future[Result]", self.start().submit(work))

    def start(self) -> Any:
        """The first work does this, unless it was done sooner so that the imports overlap."""
        from loky import ProcessPoolExecutor

        self._executor = ProcessPoolExecutor(
            self._workers - self._joining,
            initializer=_prepare_worker,
            initargs=(os.getpid(),),
            env={"OPENBLAS_NUM_THREADS": "1"},
        )
        with _interrupts_deferred():
            self._executor.submit(int)  # The first task starts the processes.
        return self._executor

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(kill_workers=True)
            self._executor = None
        if self._own is not None:
            self._own.abandoned = True


class _Background(threading.Thread):
    """Work beside the main thread, which stays free to feed the processes and to take Ctrl-C."""

    def __init__(self, work: Callable[[], Result], future: Future[Result]) -> None:
        super().__init__(daemon=True)
        self._work: Callable[[], object] = work
        self.future: Future[Any] = future
        self.abandoned = False

    def run(self) -> None:
        try:
            self.future.set_result(self._work())
        except BaseException as error:
            self.future.set_exception(error)


def stop_if_abandoned(stage: str, done: float) -> None:
    """A `Context.progress`. A thread cannot be killed, so it ends itself after its pool closes."""
    if getattr(threading.current_thread(), "abandoned", False):
        raise SystemExit


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """Processes inherit this, so that Ctrl-C while they start prints no tracebacks."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # Starting it later would unblock the signal.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _prepare_worker(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive a parent that is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    collect_garbage_rarely()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
    import_module("crnlang.workflow.dispatch")  # While the first work is still to come.


class Cluster:
    """A Dask cluster, by its scheduler's address, or as a cluster object or a `Client`."""

    def __init__(self, scheduler: Any) -> None:
        try:
            distributed = import_module("distributed")
        except ImportError:
            advice = 'install it with `pip install "crnlang[dask]"`'
            raise OptionError("--scheduler needs Dask", help=advice) from None
        self.crash: type[Exception] = distributed.KilledWorker
        self._borrowed = isinstance(scheduler, distributed.Client)
        self._client = scheduler if self._borrowed else _connect(distributed.Client, scheduler)
        self._executor = self._client.get_executor(pure=False)
        self._threads, self._recount_at = 0, 0.0

    def size(self) -> int:
        if time.monotonic() >= self._recount_at:
            with _while_connected():
                self._threads = sum(self._client.nthreads().values())
            self._recount_at = time.monotonic() + _RECOUNT_SECONDS
        return self._threads

    def submit(self, work: Callable[[], Result], isolated: bool = False) -> Future[Result]:
        with _while_connected():
            future: Future[Result] = self._executor.submit(work)
        return future

    def close(self) -> None:
        if self._client.status == "running":
            self._executor.shutdown(wait=False)
        if not self._borrowed:
            self._client.close()


def _connect(client: Callable[..., Any], scheduler: Any) -> Any:
    advice = "`dask scheduler` prints its address, such as tcp://127.0.0.1:8786"
    try:
        return client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError):
        raise OptionError(f"`{scheduler}` is not a scheduler's address", help=advice) from None
    except OSError:
        raise RunError(f"no Dask scheduler answers at {scheduler}", help=advice) from None


def lost_cluster(error: BaseException) -> RunError:
    advice = "repeat the command with the same -o to resume; every worker needs this crnlang"
    return RunError(f"the workers failed with {type(error).__name__}: {error}", help=advice)


@contextmanager
def _while_connected() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Dask has no one class for a lost connection.
        raise lost_cluster(error) from error
