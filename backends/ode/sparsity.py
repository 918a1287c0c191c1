"""Where the LU factors of a Jacobian can be non-zero, under an order that keeps them sparse."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from crnlang.arrays import Ints


@dataclass(frozen=True)
class Pattern:
    """Compressed rows, by species. Within a row, columns stand in the order of elimination."""

    order: Ints
    starts: Ints
    columns: Ints
    diagonals: Ints  # The slot of each row's pivot.

    def slots(self) -> dict[tuple[int, int], int]:
        rows = np.repeat(np.arange(len(self.order)), np.diff(self.starts))
        places = zip(rows.tolist(), self.columns.tolist(), strict=True)
        return {place: slot for slot, place in enumerate(places)}


def lu_pattern(size: int, entries: Iterable[tuple[int, int]]) -> Pattern:
    """Eliminate symbolically, each time on the diagonal entry with the least Markowitz cost."""
    filled = np.eye(size, dtype=np.bool_)
    for entry in entries:
        filled[entry] = True
    waiting = np.ones(size, dtype=np.bool_)
    in_row, in_column = filled.sum(axis=1), filled.sum(axis=0)
    order = np.empty(size, dtype=np.int64)
    depth = np.zeros(size, dtype=np.int64)
    for position in range(size):
        costs = (in_row - 1) * (in_column - 1) * size + depth
        pivot = order[position] = np.where(waiting, costs, size**3).argmin()
        waiting[pivot] = False
        rows = np.flatnonzero(filled[:, pivot] & waiting)
        columns = np.flatnonzero(filled[pivot] & waiting)
        near = np.union1d(rows, columns)
        depth[near] = np.maximum(depth[near], depth[pivot] + 1)
        new = ~filled[np.ix_(rows, columns)]
        filled[np.ix_(rows, columns)] = True
        in_row[rows] += new.sum(axis=1) - 1
        in_column[columns] += new.sum(axis=0) - 1
    # Rows of one depth do not wait for each other, so the processor overlaps their work.
    order = order[np.argsort(depth[order], kind="stable")]
    rows, positions = np.nonzero(filled[:, order])
    starts = np.searchsorted(rows, np.arange(size + 1))
    return Pattern(order, starts, order[positions], np.flatnonzero(order[positions] == rows))
