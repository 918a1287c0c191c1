"""Run many fits, and hand back each result as it comes. No fit's failure stops another."""

import pickle
import time
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from functools import lru_cache
from itertools import islice

from crnlang.errors import CrnlangError, RunError
from crnlang.results.records import Outcome
from crnlang.workflow.job import Job, Task
from crnlang.workflow.methods import choose_method
from crnlang.workflow.pools import Pool, Processes, lost_cluster
from crnlang.workflow.settings import one_blas_thread

Attempt = Outcome | CrnlangError
Results = Generator[tuple[Task, Attempt], None, None]

_WORTH_PROCESSES = 2.0  # Seconds of work left. Starting them takes about half of that.
_BATCH_SECONDS = 0.2  # Long enough to hide the cost of sending it, and short enough to share out.
_LARGEST_BATCH = 16


def run_here(job: Job, tasks: Iterator[Task], at_most: int, workers: int) -> Results:
    """Fit in this process, which compiles once for all, until other processes are worth having."""
    with closing(Processes(workers)) as pool:
        warmed: Future[None] | None = None
        for done, task in enumerate(tasks, 1):
            start = time.monotonic()
            attempt = job.attempt(task, 1 if warmed else workers)
            remaining = (time.monotonic() - start) * (at_most - done)
            yield task, attempt
            if not warmed and workers > 1 and done > 1 and remaining > _WORTH_PROCESSES:
                warmed = pool.submit(_warm_up, pickle.dumps(job))
            if warmed and (warmed.done() or time.monotonic() - start > _WORTH_PROCESSES):
                yield from run_in_pool(job, tasks, pool)


def run_in_pool(job: Job, tasks: Iterator[Task], pool: Pool) -> Results:
    """Tasks that were under way when a worker died run again alone, to find the one at fault."""
    packed = pickle.dumps(job)
    running: dict[Future[tuple[list[Attempt], float]], list[Task]] = {}
    suspects: deque[Task] = deque()
    size, alone = 1, False
    while True:
        if not running and (alone := bool(suspects)):
            batch = [suspects.popleft()]
            running[pool.submit(_fit_batch, packed, batch)] = batch
        while not (alone or suspects) and len(running) < 2 * max(1, pool.size()):
            if not (batch := list(islice(tasks, size))):
                break
            running[pool.submit(_fit_batch, packed, batch)] = batch
        if not running:
            return
        for future in wait(running, timeout=1.0, return_when=FIRST_COMPLETED).done:
            batch = running.pop(future)
            try:
                attempts, seconds = future.result()
            except pool.crash:
                if alone:
                    yield batch[0], RunError("its process died twice, perhaps for lack of memory")
                else:
                    suspects.extend(batch)
            except Exception as error:
                raise lost_cluster(error) from error
            else:
                size = max(1, min(int(_BATCH_SECONDS * len(batch) / seconds), _LARGEST_BATCH))
                yield from zip(batch, attempts, strict=True)


@lru_cache(maxsize=2)
def _unpacked(packed: bytes) -> Job:
    """The same model objects serve every batch, so that what was derived from them is reused."""
    job: Job = pickle.loads(packed)
    return job


def _warm_up(packed: bytes) -> None:
    job = _unpacked(packed)
    choose_method(job.method, job.models, None, job.options)


def _fit_batch(packed: bytes, tasks: list[Task]) -> tuple[list[Attempt], float]:
    job = _unpacked(packed)
    start = time.perf_counter()
    with one_blas_thread():
        attempts = [job.attempt(task) for task in tasks]
    return attempts, time.perf_counter() - start
