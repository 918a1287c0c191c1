"""Plan the sparse elimination of a generator once, so that particles pay only for arithmetic."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crnlang.arrays import Floats, Ints
from crnlang.backends.cme.compiling import lean_kernel

Indices = NDArray[np.uint32]  # Unsigned, so that kernels skip the check for negative indices.
_LEAF = 64
_NARROW = 8  # A strip with so few states across is best eliminated from one end.


class Entries(NamedTuple):
    """A sparse matrix by rows, whose entries are `factor * coefficient[slot]`."""

    starts: Indices
    columns: Indices
    slots: Indices
    factors: Floats


class Pattern(NamedTuple):
    """Where the triangular factors are not zero, by rows, with columns ascending."""

    lower_starts: Indices
    lower_columns: Indices
    upper_starts: Indices
    upper_columns: Indices


def entries(size: int, rows: Ints, columns: Ints, slots: Ints, factors: Floats) -> Entries:
    order = np.argsort(rows, kind="stable")
    starts = _starts(np.bincount(rows, minlength=size))
    columns32, slots32 = columns[order].astype(np.uint32), slots[order].astype(np.uint32)
    return Entries(starts, columns32, slots32, factors[order])


def _starts(counts: Ints) -> Indices:
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.uint32)


def dissect(states: Ints, reach: Ints) -> list[Ints]:
    """Blocks of states to eliminate with little fill: each half of a grid, then the cut between.

    `reach` is the largest jump in each species, and so the thickness of a cut across it.
    """

    def blocks(block: Ints, points: Ints) -> list[Ints]:
        if points.size == 0:
            return [block]
        low, high = points.min(axis=1), points.max(axis=1)
        lengths = (high - low + 1) / reach
        axis = int(lengths.argmax())
        along = points[axis]
        if lengths[axis] < 5 or len(block) <= max(_LEAF, _NARROW * (high - low + 1)[axis]):
            strip = block[np.argsort(-along, kind="stable")]
            return [strip[start : start + _LEAF] for start in range(0, len(strip), _LEAF)]
        cut = (low[axis] + high[axis] - reach[axis] + 1) // 2
        before, after = along < cut, along >= cut + reach[axis]
        halves = (blocks(block[side], points.compress(side, axis=1)) for side in (before, after))
        return [*itertools.chain(*halves), block[~before & ~after]]

    return [block for block in blocks(np.arange(len(states)), states.T.copy()) if len(block)]


class Fill:
    """The size of the factors of a matrix, known before they are allocated."""

    def __init__(self, size: int, rows: Ints, columns: Ints) -> None:
        later, earlier = np.maximum(rows, columns), np.minimum(rows, columns)
        self._graph = entries(size, later, earlier, earlier, np.empty(len(rows)))
        self._counts = np.zeros(size, dtype=np.uint32)
        self._walk(self._counts, np.empty(0, dtype=np.uint32))
        self.entries = int(self._counts.sum(dtype=np.int64))
        self.operations = float((self._counts.astype(float) ** 2).sum())

    def pattern(self) -> Pattern:
        upper_starts = _starts(self._counts.astype(np.int64))
        upper_columns = np.empty(self.entries, dtype=np.uint32)
        self._walk(upper_starts.copy(), upper_columns)
        upper_rows = np.repeat(np.arange(len(self._counts), dtype=np.uint32), self._counts)
        lower_starts = _starts(np.bincount(upper_columns, minlength=len(self._counts)))
        lower_columns = upper_rows[np.argsort(upper_columns, kind="stable")]
        return Pattern(lower_starts, lower_columns, upper_starts, upper_columns)

    def _walk(self, cursors: Indices, columns: Indices) -> None:
        marks = np.full((2, len(self._counts)), -1)
        _walk_elimination_tree(self._graph.starts, self._graph.columns, cursors, columns, *marks)


@lean_kernel
def _walk_elimination_tree(
    starts: Indices,
    neighbours: Indices,
    cursors: Indices,
    columns: Indices,
    parents: Ints,
    visitors: Ints,
) -> None:
    """Visit each entry of the upper factor of a symmetric pattern (Liu 1990).

    Each advances its row's cursor, and is written there unless `columns` is empty.
    """
    for state in range(len(parents)):
        visitors[state] = state
        for entry in range(starts[state], starts[state + 1]):
            row = np.int64(neighbours[entry])
            while visitors[row] != state:
                visitors[row] = state
                if len(columns):
                    columns[cursors[row]] = state
                cursors[row] += 1
                if parents[row] < 0:
                    parents[row] = state
                row = parents[row]
