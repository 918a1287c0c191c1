"""Read the user's data, and match it to the models that are to be fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from crnlang.arrays import Ints
from crnlang.data.alignment import merge_matrices, rows_for_cells
from crnlang.data.cells import (
    Cells,
    has_several,
    pools_times,
    read_groups,
    read_inputs,
    read_times,
    refuse_one_trajectory,
    refuse_tracked_cells,
)
from crnlang.data.dataset import Dataset, select_genes
from crnlang.data.matching import (
    Columns,
    Formula,
    check_column_names,
    observables_in_columns,
    observables_in_layers,
    words_in,
)
from crnlang.data.matrix import MAIN_LAYER, Matrix, gene_columns
from crnlang.data.needs import TIME, Needs
from crnlang.data.orientation import find_orientation, matrix_from_table, refuse_stacked_genes
from crnlang.data.sources import Data, is_one_source_each, read_source
from crnlang.data.table import Table, fold, listing, table_from_numbers
from crnlang.errors import DataError, suggestion
from crnlang.garbage import collection_paused
from crnlang.model.network import Model
from crnlang.observations import Observations

_POOLED = (
    "The data has several times, but the model cannot change, so they were pooled. "
    "Let a rate depend on `t`, drop `start steady`, or fit each time with --group."
)


@dataclass(frozen=True)
class Layout:
    """The options that say what is where in the data, under their command-line names."""

    column: Mapping[str, str] = field(default_factory=dict)
    time: float | None = None
    gene: str | None = None
    genes: Sequence[str] | Literal["all"] | None = None
    genes_in: str | None = None
    cell_table: Data = None
    group: str | None = None


def observe(model: Model, data: Data, **layout: Any) -> Observations:
    """The observations of one table or one gene, as a method receives them."""
    dataset = load_dataset([model], data, Layout(**layout))
    assert dataset.table is not None
    return dataset.cells.observations(dataset.table)


@collection_paused()
def load_dataset(models: Sequence[Model], data: Data, layout: Layout) -> Dataset:
    needs = Needs.of(models)
    check_column_names(layout.column, needs)
    return _Loader(needs, layout).load(data)


class _Loader:
    def __init__(self, needs: Needs, layout: Layout) -> None:
        self.needs, self.layout = needs, layout
        self.asked = layout.genes if layout.gene is None else [layout.gene]
        self.named_genes = () if self.asked is None or self.asked == "all" else self.asked
        # The names that columns may have: those that describe the cells, and those of values.
        conditions = [TIME, *(need.name for need in needs.inputs)]
        self.describing = {
            *conditions,
            *needs.fixed_inputs,
            *filter(None, [layout.group]),
            *words_in({name: text for name, text in layout.column.items() if name in conditions}),
        }
        measured = (header for need in needs.observables for header in need.headers)
        self.measuring = {*measured, *words_in(layout.column)} - self.describing
        self.cell_table = None if layout.cell_table is None else self._read_cell_table()

    def load(self, data: Data) -> Dataset:
        if is_one_source_each(data):
            return self._from_several(data)
        source = self._read(data)
        if self.asked is not None:
            return self._from_matrix(self._as_matrix(source), self.asked)
        if isinstance(source, Table) and self._has_observables_in_rows(source):
            source = matrix_from_table(source, "rows")
        if isinstance(source, Table):
            return self._from_table(source)
        return self._from_named_genes(source)

    def _read(self, data: Data) -> Table | Matrix:
        expected = {*self.describing, *(self.named_genes if self.asked else self.measuring)}
        observables = () if self.asked else [need.name for need in self.needs.observables]
        return read_source(data, expected, observables)

    def _read_cell_table(self) -> Table:
        table = read_source(self.layout.cell_table, self.describing)
        if isinstance(table, Matrix):
            raise DataError("--cell-table takes a table, with a row for each cell", table.source)
        return table

    def _has_observables_in_rows(self, table: Table) -> bool:
        if self.layout.genes_in or not table.is_text[0] or table.cell_column is not None:
            return self.layout.genes_in == "rows"
        wanted = {*map(fold, self.measuring)}
        across, down = map(fold, table.names), map(fold, table.labels(0))
        return wanted.isdisjoint(across) and not wanted.isdisjoint(down)

    def _as_matrix(self, source: Table | Matrix) -> Matrix:
        if isinstance(source, Matrix):
            return source
        known = self.cell_table
        cells = () if known is None else known.labels(known.label_column or 0)
        genes_in = self.layout.genes_in or find_orientation(source, self.named_genes, cells)
        if genes_in is None and source.from_file and self.asked is not None:
            rows, columns = source.labels(0)[:2], source.names[1:3]
            message = (
                f"are the genes the rows, {listing(rows)}, or the columns, {listing(columns)}?"
            )
            raise DataError(message, source.source, "say --genes-in rows or --genes-in columns")
        return matrix_from_table(
            source, genes_in or "columns", self.describing - {*self.named_genes}
        )

    def _from_several(self, data: Mapping[str, Data]) -> Dataset:
        for name in data:
            if fold(name) not in map(fold, self.measuring):
                observed = [need.name for need in self.needs.observables]
                advice = suggestion(name, observed) or f"the model observes {listing(observed)}"
                raise DataError(f"there is data for `{name}`, which is no observable", help=advice)
        matrices = {name: self._as_matrix(self._read(each)) for name, each in data.items()}
        if self.asked is not None:
            return self._from_matrix(merge_matrices(matrices), self.asked)
        lone = {name: _with_nameless_gene(matrix) for name, matrix in matrices.items()}
        return replace(self._from_matrix(merge_matrices(lone), "all").only_gene(), genes=())

    def _from_matrix(self, matrix: Matrix, asked: Sequence[str] | Literal["all"]) -> Dataset:
        if not matrix.genes:
            raise DataError("there are no counts of genes", matrix.source)
        measured = observables_in_layers(self.needs, matrix, self.layout.column)
        own = matrix.annotations
        columns = self._columns(matrix.source, matrix.cells, own)
        found = columns.match([*self.needs.inputs, self.needs.time])
        rows = np.arange(1, len(matrix.cells or ()) + 1) if own is None else own.row_numbers
        dataset = self._described(columns, measured, found, rows, matrix.cells)
        others = [layer for layer in matrix.layers if layer not in dataset.used.values()]
        advice = f"use raw counts: name a layer with --column {next(iter(measured))}=LAYER"
        dataset = replace(
            dataset,
            cells=replace(dataset.cells, advice=f"{advice}, from {listing(others)}" * bool(others)),
            warnings=(*matrix.notes, *dataset.warnings),
            matrix=matrix,
            formulas=list(measured.values()),
            genes=select_genes(matrix, asked),
        )
        return dataset if self.layout.gene is None else dataset.only_gene()

    def _from_named_genes(self, matrix: Matrix) -> Dataset:
        """Without `--gene`, a matrix is a table in which each gene is a column."""
        named = {name: matrix.find(name) for name in sorted(self.measuring)}
        pairs = [(name, gene) for name, genes in named.items() for gene in genes]
        if len(matrix.genes) == 1:
            pairs = pairs or [(matrix.genes[0], 0)]
        annotated = {*map(fold, matrix.annotations.names)} if matrix.annotations else set()
        if MAIN_LAYER not in matrix.layers or not (pairs or annotated & {*map(fold, named)}):
            raise _which_gene(matrix)
        for _, gene in pairs:
            if fault := matrix.fault(gene):
                raise fault
        counts = matrix.layers[MAIN_LAYER](np.array([gene for _, gene in pairs], dtype=np.int64))
        values = np.array([*gene_columns(counts, np.arange(len(pairs)))])
        values = values.reshape(len(pairs), counts.shape[0]).T
        table = table_from_numbers(values, [name for name, _ in pairs], matrix.source)
        return self._from_table(table, matrix)

    def _from_table(self, table: Table, matrix: Matrix | None = None) -> Dataset:
        label = table.label_column if self.cell_table else None
        cells = matrix.cells if matrix else None if label is None else table.labels(label)
        tables = [table, matrix.annotations if matrix else None]
        columns = self._columns(table.source, cells, *tables)
        found = columns.match(self.needs.every)
        group = self.layout.group and columns.named(self.layout.group).name
        measured = observables_in_columns(self.needs, columns, table, found, group)
        refuse_stacked_genes(table, group)
        values = np.column_stack([columns.values(each, len(table)) for each in measured.values()])
        kept = np.flatnonzero(~np.isnan(values).all(axis=1))
        if not len(kept):
            raise DataError(f"every value of {listing(measured)} is missing", table.source)
        if len(kept) < len(table):  # Such rows need no time or input either.
            columns, table, values = columns.take(kept), table.take(kept), values[kept]
        if matrix is None:
            cells = _names_that_may_repeat(table) if TIME in found else None
        elif cells is not None:
            cells = [cells[row] for row in kept.tolist()]
        dataset = self._described(columns, measured, found, table.row_numbers, cells)
        return replace(dataset, table=values)

    def _columns(self, source: str, cells: Sequence[str] | None, *own: Table | None) -> Columns:
        tables = [table for table in own if table is not None]
        if self.cell_table is not None:
            tables.insert(0, rows_for_cells(self.cell_table, cells, source))
        return Columns(tables, source, self.layout.column)

    def _described(
        self,
        columns: Columns,
        measured: Mapping[str, Formula],
        found: Mapping[str, Formula],
        row_numbers: Ints,
        names: Sequence[str] | None,
    ) -> Dataset:
        """Everything but the values: the times, inputs and groups of the cells called `names`."""
        needs, layout, rows = self.needs, self.layout, len(row_numbers)
        times = read_times(needs, columns, found.get(TIME), layout.time, rows)
        cells = Cells(
            tuple(need for need in needs.observables if need.name in measured),
            columns.source,
            row_numbers,
            None if needs.stationary else times,
            read_inputs(needs, columns, found, rows),
            read_groups(columns.named(layout.group)) if layout.group else {None: None},
        )
        if needs.stochastic and times is not None and has_several(times, cells):
            if names is None:
                refuse_one_trajectory(times, cells, needs.period is not None)
            else:
                refuse_tracked_cells(names, times, cells)
        warnings = [_POOLED] if needs.stationary and pools_times(times, columns, cells) else []
        if lost := rows - sum(rows if own is None else len(own) for own in cells.groups.values()):
            warnings.append(f"{lost:,} cells have no `{layout.group}`, and were left out.")
        used = {**measured, **{n: found[n] for n in (*cells.inputs, TIME) if n in found}}
        if needs.stationary:
            used.pop(TIME, None)
        return Dataset(cells, {name: each.text for name, each in used.items()}, tuple(warnings))


def _names_that_may_repeat(table: Table) -> list[str] | None:
    """None where cells have no names; empty where they plainly differ, as rising numbers do."""
    if (column := table.cell_column) is None:
        return None
    rising = (np.diff(table.values[:, column]) > 0).all()
    return [] if rising or not table.may_repeat(column, table.row_numbers) else table.labels(column)


def _with_nameless_gene(matrix: Matrix) -> Matrix:
    if len(matrix.genes) != 1:
        raise _which_gene(matrix)
    return replace(matrix, genes=[""], ids=())


def _which_gene(matrix: Matrix) -> DataError:
    message = f"this is a matrix of {len(matrix.genes):,} genes: {listing(matrix.genes)}"
    return DataError(message, matrix.source, "say which to fit, with --gene NAME or --genes all")
