"""Read a table as a count matrix, with its genes in rows or in columns."""

import re
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from crnlang.data.matrix import MAIN_LAYER, Matrix, columns_of, renumbered
from crnlang.data.table import CELL_HEADERS, Table, fold
from crnlang.errors import DataError

_GENE_HEADER = re.compile(
    r"((ensembl|external|hgnc|mgi|entrez)[_.]?)?(gene|feature|transcript|symbol|ensembl)s?"
    r"([_.]?(id|name|symbol|short_name)s?)?|entrez(_?id)?|var_names"
)
_SAMPLE_HEADER = re.compile(r"(sample|well|replicate)s?_?(id|name)?|time")
# What featureCounts and its like write between a gene's name and its counts.
_GENE_DETAIL = re.compile(r"chr|chromosome|start|end|strand|(gene_)?length|entrez.*")
_ENSEMBL = re.compile(r"(ENS[A-Z]*|FBgn|WBGene)\d{7,}(\.\d+)?")
_CELL_NAME = re.compile(r"[ACGT]{8}|^(?i:cell|sample)|^(SRR|ERR|GSM)\d")
_GENE_NAME = re.compile(r"(?i:gene)[-_ ]?\w+")
_SYMBOL = re.compile(r"([A-Za-z]{2,})[A-Za-z0-9.-]{0,12}")
_SAMPLE_SIZE = 500
_LEAST_SYMBOLS = 20


def find_orientation(
    table: Table, genes: Collection[str] = (), cells: Collection[str] = ()
) -> str | None:
    """Where the genes are, "rows" or "columns", from the surest sign that there is.

    `genes` and `cells` are names known to be so.
    """
    corner = fold(table.names[0])
    headed = _gene_columns(table) or _GENE_HEADER.fullmatch(corner)
    labelled = table.label_column is not None or headed
    if not labelled or table.cell_column is not None or _SAMPLE_HEADER.fullmatch(corner):
        return "columns"
    across = table.names[1:]
    down = [name for column in _name_columns(table) for name in table.labels(column)]

    def holds(known: Collection[str], names: Sequence[str]) -> bool:
        return bool(known) and not {*map(str.casefold, known)}.isdisjoint(map(str.casefold, names))

    lead = (
        holds(genes, down) - holds(genes, across)
        or holds(cells, across) - holds(cells, down)
        or int(bool(_GENE_HEADER.fullmatch(corner)))
        or bool(headed) + _gene_likeness(down[: len(table)]) - _gene_likeness(across)
    )
    return "rows" if lead > 0 else "columns" if lead < 0 else None


def _gene_columns(table: Table) -> list[int]:
    """The columns of text that are headed as genes' names or ids."""
    text = np.flatnonzero(table.is_text).tolist()
    return [column for column in text if _GENE_HEADER.fullmatch(fold(table.names[column]))]


def _name_columns(table: Table) -> list[int]:
    """Where the genes' names would be, and perhaps their ids, if the genes were the rows."""
    first = [0] if table.label_column == 0 or _GENE_HEADER.fullmatch(fold(table.names[0])) else []
    return [*dict.fromkeys(first + _gene_columns(table))][:2] or [0]


def refuse_stacked_genes(table: Table, group: str | None) -> None:
    """A table with a row for each gene in each cell would be fitted as if it were one gene."""
    for column in _gene_columns(table):
        name = table.names[column]
        if name != group and len(genes := {*table.labels(column)}) > 1:
            message = f"the column `{name}` names {len(genes):,} genes, which one fit would mix"
            advice = f"fit each with --group {name}, or give each a column and use --genes all"
            raise DataError(message, table.source, advice)


def _gene_likeness(names: Sequence[str]) -> int:
    """1 for names that look like genes', -1 for names that look like cells', else 0."""
    names = names[:: 1 + len(names) // _SAMPLE_SIZE]
    most = 0.8 * len(names)
    if sum(bool(_CELL_NAME.search(name)) for name in names) > most:
        return -1
    if sum(bool(_ENSEMBL.fullmatch(name) or _GENE_NAME.fullmatch(name)) for name in names) > most:
        return 1
    # Cells are numbered from a few stems; gene symbols have nearly a stem each.
    stems = [match[1] for name in names if (match := _SYMBOL.fullmatch(name))]
    varied = len(set(stems)) >= max(_LEAST_SYMBOLS, len(names) / 3)
    return int(len(stems) > most and varied)


def matrix_from_table(table: Table, genes_in: str, not_genes: Collection[str] = ()) -> Matrix:
    """`not_genes` are columns that describe the cells, such as their times."""
    return _genes_in_rows(table) if genes_in == "rows" else _genes_in_columns(table, not_genes)


def _genes_in_columns(table: Table, not_genes: Collection[str]) -> Matrix:
    skipped = {"", *map(fold, not_genes)}
    columns = [
        column
        for column in np.flatnonzero(~table.is_text).tolist()
        if fold(table.names[column]) not in skipped and column != table.label_column
    ]

    def fault(gene: int) -> DataError | None:
        words = table.words[:, columns[gene]]
        return table.word_error(int(words.argmax()), columns[gene]) if words.any() else None

    return Matrix(
        table.source,
        {MAIN_LAYER: renumbered(partial(columns_of, table.values), np.array(columns))},
        _cell_names(table),
        [table.names[column] for column in columns],
        annotations=table,
        fault=fault,
    )


def _cell_names(table: Table) -> list[str] | None:
    """A first column of text that repeats, such as a condition, does not name the cells."""
    if table.label_column is None:
        return None
    names = table.labels(table.label_column)
    described = table.cell_column is None and table.names[0] and len({*names}) < len(names)
    return None if described else names


def _genes_in_rows(table: Table) -> Matrix:
    naming = _name_columns(table)
    labels = [table.labels(column) for column in naming]
    if _ENSEMBL.fullmatch(labels[0][0]):
        labels.reverse()
    columns = [
        column
        for column, name in enumerate(table.names)
        if not (table.is_text[column] or column in naming)
        and not _GENE_DETAIL.fullmatch(fold(name))
    ]
    if fold(table.names[0]) in CELL_HEADERS:
        message = f"the first column is headed `{table.names[0]}`, so the rows are not genes"
        raise DataError(message, table.source, "leave out --genes-in")

    cells = np.array(columns, dtype=np.int64)

    def fault(gene: int) -> DataError | None:
        words = table.words[gene, cells]
        return table.word_error(gene, columns[words.argmax()]) if words.any() else None

    return Matrix(
        table.source,
        {MAIN_LAYER: partial(columns_of, columns_of(table.values, cells).T)},
        [table.names[column] for column in columns],
        [name or other for name, other in zip(labels[0], labels[-1], strict=True)],
        labels[1] if len(labels) == 2 else (),
        fault=fault,
    )
