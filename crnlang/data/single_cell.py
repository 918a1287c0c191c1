"""AnnData objects, and bare matrices."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from crnlang.arrays import Ints
from crnlang.data.matrix import MAIN_LAYER, Counts, Layer, Matrix, columns_of, renumbered
from crnlang.data.table import table_from_frame

# Columns of `var`, in order of preference.
SECOND_NAMES = (
    *("gene_ids", "gene_id", "ensembl_id", "Accession"),
    *("gene_symbols", "gene_symbol", "gene_name", "feature_name"),
)


def matrix_from_anndata(adata: Any) -> Matrix:
    def load(name: str, genes: Ints) -> Counts:
        return _in_memory(adata.layers.get(name, adata.X), genes)

    names = [*([] if adata.X is None else [MAIN_LAYER]), *filter(None, adata.layers)]
    layers: dict[str, Layer] = {name: partial(load, name) for name in names}
    raw_genes = [] if adata.raw is None else adata.raw.var_names
    if (places := places_in_raw(raw_genes, adata.var_names)) is not None:
        layers.setdefault("raw", renumbered(partial(_in_memory, adata.raw.X), places))
    ids = next((adata.var[name] for name in SECOND_NAMES if name in adata.var), ())
    return annotated_matrix("data", layers, adata.obs, adata.var_names, ids)


def matrix_from_array(counts: Any) -> Matrix:
    """Cells by genes, dense or sparse. Each is named by its position."""
    cells, genes = ([*map(str, range(size))] for size in counts.shape)
    return Matrix("data", {MAIN_LAYER: partial(_in_memory, counts)}, cells, genes)


def places_in_raw(raw_genes: Sequence[str], genes: Sequence[str]) -> Ints | None:
    """Where each gene stands in `raw`, if they all do."""
    if not len(raw_genes) or not (index := pd.Index(raw_genes)).is_unique:
        return None
    places = index.get_indexer(pd.Index(genes))
    return places if (places >= 0).all() else None


def annotated_matrix(
    source: str,
    layers: Mapping[str, Layer],
    obs: pd.DataFrame,
    genes: Iterable[object],
    ids: Iterable[object],
) -> Matrix:
    cells, names, second = ([*map(str, each)] for each in (obs.index.tolist(), genes, ids))
    annotations = table_from_frame(obs.reset_index(drop=True), source)
    return Matrix(source, layers, cells, names, second, annotations)


def _in_memory(counts: Any, genes: Ints) -> Counts:
    if hasattr(counts, "to_memory"):  # A backed AnnData.
        counts = counts.to_memory()
    if not hasattr(counts, "tocsc"):
        return columns_of(np.asarray(counts), genes)
    return columns_of(counts if counts.format in ("csr", "csc") else counts.tocsc(), genes)
