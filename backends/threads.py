"""Spread a batch over threads. Kernels release the interpreter lock, so threads use all cores."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Threads start when first needed and then stay: a new one often shares its parent's core for
# longer than a batch lasts.
_POOL = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="crnlang")


def map_threads(
    work: Callable[[Item], Result], items: Sequence[Item], workers: int
) -> list[Result]:
    """`work` on each item, in order. Items must not depend on `workers`, or results will."""
    results: dict[int, Result] = {}
    waiting = iter(range(len(items)))

    def drain() -> None:
        try:
            for index in waiting:
                results[index] = work(items[index])
        finally:
            deque(waiting, maxlen=0)  # After an error, the other threads take no more.

    helpers = [_POOL.submit(drain) for _ in range(min(workers, len(items)) - 1)]
    try:
        drain()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[index] for index in range(len(items))]


def slices(total: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]
