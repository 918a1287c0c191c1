"""The formats of single-cell software: AnnData, its .h5ad files, and 10x's folders and .h5."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from crnlang.data.matrix import MAIN_LAYER, Counts, Matrix
from crnlang.data.table import listing, table_from_frame
from crnlang.data.text import read_text
from crnlang.errors import DataError

MAX_STORED_VALUES = 2**31 - 1

_SECOND_NAMES = (
    *("gene_ids", "gene_id", "ensembl_id", "Accession"),
    *("gene_symbols", "gene_symbol", "gene_name", "feature_name"),
)
_GENE_FEATURE = "Gene Expression"


def matrix_from_anndata(adata: Any, source: str = "data") -> Matrix:
    def load(name: str) -> Counts:
        if name in adata.layers:
            return _in_memory(adata.layers[name])
        if name == MAIN_LAYER:
            return _in_memory(adata.X)
        return _in_memory(adata.raw.X)[:, adata.raw.var_names.get_indexer(adata.var_names)]

    names = [*([] if adata.X is None else [MAIN_LAYER]), *filter(None, adata.layers)]
    if adata.raw is not None and _covers(adata.raw.var_names, adata.var_names):
        names.append("raw")
    return _annotated(source, {name: partial(load, name) for name in names}, adata.obs, adata.var)


def matrix_from_array(counts: Any) -> Matrix:
    """Cells by genes, dense or sparse. Each is named by its position."""
    cells, genes = ([*map(str, range(size))] for size in counts.shape)
    return Matrix("data", {MAIN_LAYER: partial(_in_memory, counts)}, cells, genes)


def _covers(raw_genes: "pd.Index[str]", genes: "pd.Index[str]") -> bool:
    return raw_genes.is_unique and bool(genes.isin(raw_genes).all())


def _in_memory(counts: Any) -> Counts:
    if hasattr(counts, "to_memory"):  # A backed AnnData.
        counts = counts.to_memory()
    if not hasattr(counts, "tocsc"):
        return np.asarray(counts)
    return counts if counts.format in ("csr", "csc") else counts.tocsc()


def _annotated(
    source: str, layers: dict[str, Callable[[], Counts]], obs: pd.DataFrame, var: pd.DataFrame
) -> Matrix:
    second = next((var[name] for name in _SECOND_NAMES if name in var), pd.Series([]))
    cells, genes, ids = ([*map(str, names)] for names in (obs.index, var.index, second))
    annotations = table_from_frame(obs.reset_index(drop=True), source)
    return Matrix(source, layers, cells, genes, ids, annotations)


@contextmanager
def _open_hdf5(path: Path) -> Iterator[Any]:
    import h5py

    try:
        with h5py.File(path, "r") as file:
            yield file
    except (OSError, KeyError, ValueError, TypeError) as error:
        message = f"this is not a readable .h5ad or 10x .h5 file: {error}"
        raise DataError(message, str(path)) from None


def read_hdf5(path: Path) -> Matrix:
    """Read directly, so that only the layers in use are loaded, and anndata is not needed."""
    with _open_hdf5(path) as file:
        return _read_h5ad(file, path) if "obs" in file else _read_10x_h5(file, path)


def _read_h5ad(file: Any, path: Path) -> Matrix:
    obs, var = _read_frame(file["obs"]), _read_frame(file["var"])

    def load(key: str, width: int = len(var)) -> Counts:
        with _open_hdf5(path) as reopened:
            return _read_counts(reopened[key], (len(obs), width), path)

    keys = {name: f"layers/{name}" for name in file.get("layers", ())}
    layers: dict[str, Callable[[], Counts]] = {
        name: partial(load, key) for name, key in {MAIN_LAYER: "X", **keys}.items() if key in file
    }
    if "raw/var" in file and _covers(raw_genes := _read_frame(file["raw/var"]).index, var.index):
        layers.setdefault(
            "raw", lambda: load("raw/X", len(raw_genes))[:, raw_genes.get_indexer(var.index)]
        )
    return _annotated(str(path), layers, obs, var)


def _read_frame(group: Any) -> pd.DataFrame:
    if "_index" not in group.attrs:
        raise ValueError("it is from an anndata before 0.7; read and write it with a later one")
    columns = {name: _read_column(group[name]) for name in group.attrs["column-order"]}
    return pd.DataFrame(columns, index=_read_column(group[group.attrs["_index"]]))


def _read_column(node: Any) -> Any:
    if hasattr(node, "dtype"):
        values = node.asstr()[...] if node.dtype.kind in "OS" else node[...]
        if "categories" not in node.attrs:
            return values
        return pd.Categorical.from_codes(values, _read_column(node.file[node.attrs["categories"]]))
    if "codes" in node:
        return pd.Categorical.from_codes(node["codes"][...], _read_column(node["categories"]))
    return np.where(node["mask"][...], None, _read_column(node["values"]))


def _read_counts(node: Any, shape: tuple[int, int], path: Path) -> Counts:
    dense = hasattr(node, "dtype")
    _check_size((node if dense else node["data"]).size, path)
    if dense:
        return node[...].reshape(shape)
    layout = sparse.csc_array if "csc" in node.attrs.get("encoding-type", "") else sparse.csr_array
    # 32-bit indices are enough, and with 64 the indices would outweigh the counts.
    indices, starts = (node[name].astype(np.int32)[...] for name in ("indices", "indptr"))
    counts = layout((node["data"][...], indices, starts), shape=shape)
    counts.check_format()  # SciPy's loops trust the indices.
    return counts


def _check_size(values: int, path: Path) -> None:
    if values > MAX_STORED_VALUES:
        message = f"the matrix stores {values:,} values, and the limit is {MAX_STORED_VALUES:,}"
        raise DataError(message, str(path), "split it by genes, or store it as a sparse matrix")


def _read_10x_h5(file: Any, path: Path) -> Matrix:
    """Cell Ranger 3 and later write one group, `matrix`; earlier ones, a group for each genome."""
    if "matrix" not in file and len(file) != 1:
        raise ValueError(f"it has no `obs` and no `matrix`, but {listing(file) or 'nothing'}")
    key = "matrix" if "matrix" in file else next(iter(file))
    group = file[key]
    new = "features/id", "features/name", "features/feature_type"
    names = new if "features" in group else ("genes", "gene_names")
    features = [*zip(*(_read_column(group[name]).tolist() for name in names), strict=True)]
    cells = _read_column(group["barcodes"]).tolist()

    def load() -> Counts:
        with _open_hdf5(path) as reopened:  # Genes by cells in CSC is cells by genes in CSR.
            return _read_counts(reopened[key], (len(cells), len(features)), path)

    return _ten_x(path, load, cells, features)


def read_10x_folder(path: Path) -> Matrix:
    """`path` is a matrix.mtx, its folder, or the folder above that."""
    found = [path] if path.is_file() else _matrix_files(path, "") or _matrix_files(path, "*/")
    if len(found) != 1:
        which = listing(str(file.relative_to(path)) for file in found)
        message = f"the folder holds several matrices: {which}"
        raise DataError(message if found else "the folder holds no matrix.mtx", str(path))
    (file,) = found
    cells = [row[0] for row in _read_beside(file, "barcodes")]
    features = _read_beside(file, "features", "genes")
    return _ten_x(path, partial(_read_mtx, file, len(cells), len(features)), cells, features)


def _matrix_files(folder: Path, below: str) -> list[Path]:
    files = {*folder.glob(f"{below}*.mtx"), *folder.glob(f"{below}*.mtx.gz")}
    return sorted(file for file in files if file.with_suffix("") not in files)


def _read_beside(matrix: Path, *stems: str) -> list[tuple[str, ...]]:
    prefix = matrix.name.partition("matrix")[0] if "matrix" in matrix.name else ""  # As in GEO.
    for stem in stems:
        for suffix in (".tsv", ".tsv.gz"):
            if (file := matrix.with_name(prefix + stem + suffix)).is_file():
                return [tuple(line.split("\t")) for line in read_text(file).splitlines() if line]
    raise DataError(f"there is no {prefix}{stems[0]}.tsv beside the matrix", str(matrix))


def _read_mtx(file: Path, cells: int, genes: int) -> Counts:
    from scipy import io

    try:
        rows, columns, stored, *_ = io.mminfo(file)
        _check_size(stored, file)
        if (rows, columns) != (genes, cells):
            raise ValueError(f"it is {rows} by {columns}, for {genes} genes and {cells} barcodes")
        return sparse.csr_array(io.mmread(file)).T
    except (ValueError, OSError, EOFError) as error:
        raise DataError(f"the matrix cannot be read: {error}", str(file)) from None


def _ten_x(
    path: Path, load: Callable[[], Counts], cells: list[str], features: list[tuple[str, ...]]
) -> Matrix:
    """A feature is an id, a name and a type. Antibodies, guides and peaks are left out."""
    kept = [i for i, feature in enumerate(features) if feature[2:3] in ((), (_GENE_FEATURE,))]
    layer = load if len(kept) == len(features) else lambda: load()[:, kept]
    genes, ids = [features[i][:2][-1] for i in kept], [features[i][0] for i in kept]
    return Matrix(str(path), {MAIN_LAYER: layer}, cells, genes, ids)
