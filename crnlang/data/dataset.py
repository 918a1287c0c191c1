"""Data matched to models: the cells, and the values of one table or of each gene."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.data.cells import Cells
from crnlang.data.matching import Formula
from crnlang.data.matrix import Counts, Matrix, gene_columns
from crnlang.errors import DataError, suggestion

_SUGGESTIONS = 20  # Each searches every gene's name.


class Gene(NamedTuple):
    label: str  # As it was asked for.
    name: str  # As the matrix has it, which keys its random stream.
    position: int | None  # None where the matrix lacks it.
    advice: str = ""


@dataclass(frozen=True)
class Dataset:
    """The values are those of a `table`, or else they come from a `matrix`, a gene at a time."""

    cells: Cells
    used: Mapping[str, str]  # What holds each observable, each input and the time.
    warnings: tuple[str, ...] = ()
    table: Floats | None = None
    matrix: Matrix | None = None
    formulas: Sequence[Formula] = ()  # Of the matrix's layers; one for each observable.
    genes: Sequence[Gene] = ()

    @cached_property
    def _positions(self) -> Ints:
        return np.unique(_positions_of(self.genes))

    @cached_property
    def layers(self) -> dict[str, Counts]:
        """Those in use, with a column for each of `genes` that the matrix has, in its order."""
        if self.matrix is None:
            return {}
        names = sorted({name for formula in self.formulas for name in formula.names})
        return {name: self.matrix.layers[name](self._positions) for name in names}

    def gene_values(self, genes: Sequence[Gene]) -> Iterator[Floats | DataError]:
        """For each gene, its (cell, observable) values or the reason that it has none."""
        assert self.matrix is not None
        places = np.searchsorted(self._positions, _positions_of(genes))
        columns = {name: gene_columns(layer, places) for name, layer in self.layers.items()}
        rows = len(self.cells.row_numbers)
        for gene in genes:
            if gene.position is None:
                yield DataError(f"there is no gene `{gene.label}`", self.matrix.source, gene.advice)
                continue
            counts = {name: next(column) for name, column in columns.items()}
            fault = self.matrix.fault(gene.position)
            yield fault or np.column_stack([each.values(counts, rows) for each in self.formulas])

    def only_gene(self) -> "Dataset":
        """This data set of one gene, with the rest of its matrix let go."""
        if len(self.genes) > 1:
            names = ", ".join(gene.name for gene in self.genes)
            message = f"{len(self.genes)} genes have that name"
            raise DataError(message, self.cells.source, f"ask for one by its id, or as {names}")
        (values,) = self.gene_values(self.genes)
        if isinstance(values, DataError):
            raise values
        return replace(self, table=values, matrix=None)

    def digest(self) -> str:
        """A hash of everything in the data that can change a result."""
        cells = self.cells
        names = [need.name for need in cells.observables], [*cells.inputs], [*cells.groups]
        digest = hashlib.sha256(repr((names, [(g.name, g.position) for g in self.genes])).encode())
        arrays = [self.table, cells.times, *cells.inputs.values(), *cells.groups.values()]
        for layer in self.layers.values():
            dense = isinstance(layer, np.ndarray)
            arrays += list(layer) if dense else [layer.data, layer.indices, layer.indptr]
        for array in arrays:
            digest.update(b"-" if array is None else np.ascontiguousarray(array).data)
        return digest.hexdigest()


def _positions_of(genes: Sequence[Gene]) -> Ints:
    return np.array([gene.position for gene in genes if gene.position is not None], dtype=np.int64)


def select_genes(matrix: Matrix, asked: Sequence[str] | Literal["all"]) -> list[Gene]:
    """A name that several genes share selects them all."""
    names = matrix.unique_genes
    if asked == "all":
        return [Gene(name, name, position) for position, name in enumerate(names)]
    genes: dict[str, Gene] = {}
    absent = 0
    for label in asked:
        positions = matrix.find(label)
        for position in positions:
            shown = label if len(positions) == 1 else names[position]
            genes.setdefault(names[position], Gene(shown, names[position], position))
        if not positions:
            absent += 1
            advice = suggestion(label, matrix.genes) if absent <= _SUGGESTIONS else ""
            genes[label] = Gene(label, label, None, advice)
    return list(genes.values())
