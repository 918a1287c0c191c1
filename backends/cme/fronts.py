"""The elimination of `gth.py` for one particle on a large space, as products of dense blocks.

Each block of a dissection is eliminated within its front: the block and the later states that it
touches (Duff and Reid 1983). Every matrix here is non-negative, so again nothing is subtracted.
"""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.backends.cme.gth import LEAK
from crnlang.jit import kernel

_PANEL = 96  # States eliminated by one product.


def laws_by_fronts(rows: Ints, columns: Ints, rates: Floats, edges: Ints, start: int) -> Floats:
    """(2, state): the long-run law from `start`, and from a start spread over all the states.

    The blocks lie between consecutive `edges`.
    """
    size = int(edges[-1])
    every = np.arange(size)
    # Two more states feed the two starts, and the first of them also takes the leak.
    rows = np.concatenate([rows, [size], np.full(size, size + 1), every])
    columns = np.concatenate([columns, [start], every, np.full(size, size)])
    rates = np.concatenate([rates, np.ones(1 + size), np.full(size, LEAK)])
    times = np.zeros((2, size + 2))
    times[:, size:] = np.eye(2)
    for panel, later, shares in reversed(_eliminate(rows, columns, rates, edges)):
        times[:, panel] = times[:, later] @ shares
    return np.asarray(times[:, :size] / times[:, :size].sum(axis=1, keepdims=True))


def _eliminate(
    rows: Ints, columns: Ints, rates: Floats, edges: Ints
) -> list[tuple[Ints, Ints, Floats]]:
    """Each panel, the later states, and the time in the former for each unit in the latter."""
    block_of = np.repeat(np.arange(len(edges)), np.diff(edges, append=edges[-1] + 2))
    owners = block_of[np.minimum(rows, columns)]
    order = np.argsort(owners, kind="stable")
    rows, columns, rates = rows[order], columns[order], rates[order]
    bounds = np.searchsorted(owners[order], np.arange(len(edges))).tolist()
    waiting: defaultdict[int, list[tuple[Ints, Floats]]] = defaultdict(list)
    places, steps = np.empty(len(block_of), dtype=np.int64), []
    for block, (count, (low, high)) in enumerate(
        zip(np.diff(edges).tolist(), pairwise(bounds), strict=True)
    ):
        updates, sources, targets = waiting.pop(block, []), rows[low:high], columns[low:high]
        states = np.sort(np.concatenate([sources, targets, *(own for own, _ in updates)]))
        states = states[np.append(True, states[1:] != states[:-1])]  # Faster than `np.unique`.
        places[states] = np.arange(len(states))
        front = np.zeros((len(states), len(states)))
        np.add.at(front.ravel(), places[sources] * len(states) + places[targets], rates[low:high])
        for own, update in updates:
            _add_update(front, places[own], update)
        while count:
            width = min(count, _PANEL)
            shares = front[width:, :width] @ _occupation_times(front, width)
            steps.append((states[:width], states[width:], shares))
            later = shares @ front[:width, width:]
            later += front[width:, width:]
            front, states, count = later, states[width:], count - width
        waiting[int(block_of[states[0]])].append((states, front))
    return steps


@kernel
def _add_update(front: Floats, places: Ints, update: Floats) -> None:
    for i in range(len(places)):
        row = front[places[i]]
        for j in range(len(places)):
            row[np.uint64(places[j])] += update[i, j]


@kernel
def _occupation_times(front: Floats, size: int) -> Floats:
    """From each of the first `size` states, the time in each before leaving them: Gauss-Jordan."""
    times, leaving = np.empty((size, size)), np.zeros(size)
    for i in range(size):
        for j in range(size):
            times[i, j] = front[i, j]
        for j in range(size, len(front)):
            leaving[i] += front[i, j]
    pivot_row = np.empty(size)
    for k in range(size):
        pivot, times[k, k] = leaving[k], 1.0
        for j in range(k + 1, size):
            pivot += times[k, j]
        leaving[k] /= pivot
        for j in range(size):
            times[k, j] = pivot_row[j] = times[k, j] / pivot
        for i in range(size):
            row, rate = times[i], times[i, k]
            if rate and i != k:
                row[k] = 0.0
                leaving[i] += rate * leaving[k]
                for j in range(size):
                    row[j] += rate * pivot_row[j]
    return times
