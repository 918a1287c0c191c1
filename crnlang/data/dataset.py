"""Data matched to models: the cells, and the values of one table or of each gene."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from crnlang.arrays import Floats
from crnlang.data.cells import Cells
from crnlang.data.matching import Formula
from crnlang.data.matrix import Counts, Matrix, gene_columns
from crnlang.errors import DataError, suggestion

_SUGGESTIONS = 20  # Each searches every gene's name.


@dataclass(frozen=True)
class Gene:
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
    def _layers(self) -> dict[str, Counts]:
        assert self.matrix is not None
        names = sorted({name for formula in self.formulas for name in formula.names})
        return {name: self.matrix.layers[name]() for name in names}

    def gene_values(self, genes: Sequence[Gene]) -> Iterator[Floats | DataError]:
        """For each gene, its (cell, observable) values or the reason that it has none."""
        assert self.matrix is not None
        positions = [gene.position for gene in genes if gene.position is not None]
        columns = {name: gene_columns(layer, positions) for name, layer in self._layers.items()}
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
        for layer in self._layers.values() if self.matrix else ():
            dense = isinstance(layer, np.ndarray)
            arrays += list(layer) if dense else [layer.data, layer.indices, layer.indptr]
        for array in arrays:
            digest.update(b"-" if array is None else np.ascontiguousarray(array).data)
        return digest.hexdigest()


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
