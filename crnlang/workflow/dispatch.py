"""Run many fits, and hand back each result as it comes. No fit's failure stops another."""

import pickle
import time
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from functools import lru_cache, partial
from itertools import islice

from crnlang.errors import CrnlangError, RunError
from crnlang.results.records import Outcome
from crnlang.workflow.job import Job, Task
from crnlang.workflow.pools import Pool, Processes, lost_cluster
from crnlang.workflow.settings import one_blas_thread

Attempt = Outcome | CrnlangError
Results = Generator[tuple[Task, Attempt], None, None]

_WORTH_PROCESSES = 3.0  # Seconds of work left: about twice what starting them takes.
_BATCH_SECONDS = 0.2  # Long enough to hide the cost of sending it, and short enough to share out.
_LARGEST_BATCH = 16


def run_here(job: Job, tasks: Iterator[Task], at_most: int, pool: Processes) -> Results:
    """Fit in this process, which compiles once for all, until the pool is worth having."""
    spent, workers = 0.0, pool.size()
    for done, task in enumerate(tasks):
        start = time.monotonic()
        attempt = job.attempt(task, workers)
        spent += time.monotonic() - start if done else 0.0  # The first also loads the kernels.
        yield task, attempt
        repaid = spent * (at_most - done - 1) > _WORTH_PROCESSES * done
        if workers > 1 and (repaid or pool.started):
            yield from run_in_pool(job, tasks, pool)


def run_in_pool(job: Job, tasks: Iterator[Task], pool: Pool) -> Results:
    with closing(pool):
        yield from _share_out(job, tasks, pool)


def _share_out(job: Job, tasks: Iterator[Task], pool: Pool) -> Results:
    """Tasks that were under way when a worker died run again alone, to find the one at fault."""
    packed = pickle.dumps(job)
    running: dict[Future[tuple[list[Attempt], float]], list[Task]] = {}
    suspects: deque[Task] = deque()
    size, alone = 1, False
    while True:
        if not running and (alone := bool(suspects)):
            batch = [suspects.popleft()]
            running[pool.submit(partial(_fit_batch, packed, batch), isolated=True)] = batch
        while not (alone or suspects) and len(running) < max(1, 2 * pool.size() - 1):
            if not (batch := list(islice(tasks, size))):
                break
            running[pool.submit(partial(_fit_batch, packed, batch))] = batch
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


def _fit_batch(packed: bytes, tasks: list[Task]) -> tuple[list[Attempt], float]:
    job = _unpacked(packed)
    start = time.perf_counter()
    with one_blas_thread():
        attempts = [job.attempt(task) for task in tasks]
    return attempts, time.perf_counter() - start
