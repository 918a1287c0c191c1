"""Join sources by the names of their cells and genes, never by their order."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from crnlang.arrays import Ints
from crnlang.data.matrix import MAIN_LAYER, Counts, Matrix, renumbered
from crnlang.data.table import Table, listing
from crnlang.errors import DataError


def _positions(names: Sequence[str] | None, source: str) -> dict[str, int]:
    if names is None:
        advice = "add a column `cell` with each cell's name"
        raise DataError("the cells have no names to be joined by", source, advice)
    positions = {name: row for row, name in enumerate(names)}
    if len(positions) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise DataError(f"{count} cells are named `{name}`, so they cannot be told apart", source)
    return positions


def rows_for_cells(table: Table, cells: Sequence[str] | None, source: str) -> Table:
    """The rows of a cell table for the cells of `source`, in their order."""
    _positions(cells, source)
    assert cells is not None
    keys = [table.label_column or 0, *np.flatnonzero(table.is_text).tolist()]
    key = next((key for key in keys if not {*cells}.isdisjoint(table.labels(key))), keys[0])
    rows = _positions(table.labels(key), table.source)
    if absent := [cell for cell in cells if cell not in rows]:
        message = f"there is no row for {len(absent):,} of the {len(cells):,} cells in {source}"
        advice = f"the table lacks {listing(absent[:3])}; its cells start {listing([*rows][:3])}"
        raise DataError(message, table.source, advice)
    return table.take(np.array([rows[cell] for cell in cells], dtype=np.int64))


def merge_matrices(matrices: Mapping[str, Matrix]) -> Matrix:
    """One matrix with a layer for each of these, over the cells that they all have."""
    first = next(iter(matrices.values()))
    source = " and ".join(dict.fromkeys(matrix.source for matrix in matrices.values()))
    cells, rows = _shared_cells(list(matrices.values()), source)
    known = {name: {g: i for i, g in enumerate(m.unique_genes)} for name, m in matrices.items()}
    genes = list(dict.fromkeys(gene for own in known.values() for gene in own))
    if not any(all(gene in own for own in known.values()) for gene in genes):
        raise DataError("the matrices have no gene in common", source)

    def fault(gene: int) -> DataError | None:
        for name, matrix in matrices.items():
            if genes[gene] not in known[name]:
                return DataError(f"there is no gene `{genes[gene]}`", matrix.source)
            if error := matrix.fault(known[name][genes[gene]]):
                return error
        return None

    # A gene that one matrix lacks borrows a column there, which its fault keeps from being used.
    layers = {
        name: renumbered(
            partial(_aligned, name, matrix, own_rows),
            np.array([known[name].get(gene, 0) for gene in genes]),
        )
        for (name, matrix), own_rows in zip(matrices.items(), rows, strict=True)
    }
    lost = max(_count_cells(matrix) for matrix in matrices.values()) - len(rows[0])
    left_out = f"Only the {len(rows[0]):,} cells that are in each of {source} were used."
    added = genes[len(first.genes) :]
    return Matrix(
        source,
        layers,
        cells,
        [*first.genes, *added],
        [*first.ids, *added] if first.ids else (),
        None if first.annotations is None else first.annotations.take(rows[0]),
        fault,
        (left_out,) if lost else (),
    )


def _count_cells(matrix: Matrix) -> int:
    return len(matrix.cells if matrix.cells is not None else matrix.annotations or ())


def _shared_cells(matrices: list[Matrix], source: str) -> tuple[list[str] | None, list[Ints]]:
    sizes = {_count_cells(matrix) for matrix in matrices}
    if len(sizes) == 1 and all(matrix.cells is None for matrix in matrices):
        return None, [np.arange(*sizes)] * len(matrices)  # Order is all that there is to go by.
    positions = [_positions(matrix.cells, matrix.source) for matrix in matrices]
    cells = [cell for cell in positions[0] if all(cell in others for others in positions[1:])]
    if not cells:
        raise DataError("the matrices have no cell in common", source)
    return cells, [np.array([own[cell] for cell in cells], dtype=np.int64) for own in positions]


def _aligned(name: str, matrix: Matrix, rows: Ints, genes: Ints) -> Counts:
    layer = name if name in matrix.layers else MAIN_LAYER
    if layer not in matrix.layers:
        raise DataError(f"there is no layer `{name}`, and no `{MAIN_LAYER}`", matrix.source)
    counts = matrix.layers[layer](genes)
    return counts if np.array_equal(rows, np.arange(counts.shape[0])) else counts[rows]
