"""A count matrix: cells by genes, dense or sparse, with one layer for each kind of count."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.data.table import Table
from crnlang.errors import DataError
from crnlang.labels import unique_names

Counts: TypeAlias = Any  # (cell, gene): a NumPy array, or a SciPy sparse one in CSR or CSC form.
Layer = Callable[[Ints], Counts]  # Reads the genes at these positions, and no others if it can.

MAIN_LAYER = "X"
_BLOCKS = 24  # A sparse matrix is turned gene-major in this many parts, to bound the copy.
_LEAST_BLOCK = 1_000_000  # Stored values.


def _no_fault(gene: int) -> DataError | None:
    return None


@dataclass(frozen=True)
class Matrix:
    source: str
    layers: Mapping[str, Layer]
    cells: Sequence[str] | None
    genes: Sequence[str]  # As in the source, where some may repeat.
    ids: Sequence[str] = ()  # A second name for each gene, such as its Ensembl id.
    annotations: Table | None = None  # A row for each cell.
    fault: Callable[[int], DataError | None] = _no_fault  # Why a gene's counts are unreadable.
    notes: tuple[str, ...] = ()

    @cached_property
    def unique_genes(self) -> list[str]:
        return unique_names(self.genes)

    def find(self, name: str) -> list[int]:
        """The genes that `name` may mean: by name, by id, or else regardless of case or version."""
        if (position := self._by_sole_name.get(name)) is not None:
            return [position]
        matches = self._by_loose_name.get(_loosely(name), [])
        return [gene for gene in matches if name in self._spellings(gene)] or matches

    @cached_property
    def _by_sole_name(self) -> dict[str, int]:
        return dict(zip(self.unique_genes, range(len(self.genes)), strict=True))

    def _spellings(self, gene: int) -> set[str]:
        return {self.genes[gene], self.unique_genes[gene], (self.ids or self.genes)[gene]}

    @cached_property
    def _by_loose_name(self) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for gene in range(len(self.genes)):
            for name in {*map(_loosely, self._spellings(gene))}:
                positions[name].append(gene)
        return positions


def _loosely(name: str) -> str:
    """Without its case or, for an Ensembl id, its version."""
    name = name.strip().casefold()
    return name.partition(".")[0] if name.startswith("ens") and name[-1].isdigit() else name


def columns_of(counts: Counts, genes: Ints) -> Counts:
    """Without a copy where they are all of a sparse matrix, or adjoin in a dense one."""
    if not len(genes) or (np.diff(genes) != 1).any():
        return counts[:, genes]
    return counts if len(genes) == counts.shape[1] else counts[:, genes[0] : genes[-1] + 1]


def renumbered(layer: Layer, positions: Ints) -> Layer:
    """The layer whose genes stand at these positions of another."""
    return lambda genes: layer(positions[genes])


def gene_columns(counts: Counts, genes: Ints) -> Iterator[Floats]:
    """Each gene's counts in every cell. A sparse matrix is never made dense, nor copied whole."""
    if isinstance(counts, np.ndarray):
        yield from (counts[:, gene].astype(np.float64) for gene in genes)
        return
    blocks = min(_BLOCKS, 1 + counts.nnz // _LEAST_BLOCK)
    size = max(1, -(-counts.shape[1] // blocks))
    for start in range(0, len(genes), size):
        block = counts[:, genes[start : start + size]].tocsc()
        for first, last in zip(block.indptr[:-1], block.indptr[1:], strict=True):
            cells, values = block.indices[first:last], block.data[first:last]
            yield np.bincount(cells, values, counts.shape[0]).astype(np.float64, copy=False)
        del block
