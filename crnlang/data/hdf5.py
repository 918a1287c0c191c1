""".h5ad and 10x .h5 files, read directly, so that only the layers and genes in use are loaded."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from crnlang.arrays import Ints
from crnlang.data.matrix import MAIN_LAYER, Counts, Layer, Matrix, columns_of, renumbered
from crnlang.data.single_cell import SECOND_NAMES, annotated_matrix, places_in_raw
from crnlang.data.table import listing
from crnlang.data.ten_x import check_stored_values, matrix_of_features
from crnlang.errors import DataError

_FEW_GENES = 32  # Picking out more takes longer than reading them all.
_BLOCK = 2**18  # Stored values that are searched at once; they stay in the processor's cache.

Stored = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]  # SciPy's data, indices and indptr.


def read_hdf5(path: Path) -> Matrix:
    with _opened(path) as file:
        return _read_h5ad(file, path) if "obs" in file else _read_10x(file, path)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with h5py.File(path, "r") as file:
            yield file
    except (OSError, LookupError, ValueError, TypeError) as error:
        message = f"this is not a readable .h5ad or 10x .h5 file: {error}"
        raise DataError(message, str(path)) from None


def _read_h5ad(file: Any, path: Path) -> Matrix:
    obs, var = file["obs"], file["var"]
    cells, genes = _read_index(obs), _read_index(var)
    keys = {MAIN_LAYER: "X", **{name: f"layers/{name}" for name in file.get("layers", ())}}
    layers: dict[str, Layer] = {
        name: partial(_read_counts, path, key, (len(cells), len(genes)))
        for name, key in keys.items()
        if key in file
    }
    raw_genes = _read_index(file["raw/var"]) if "raw/var" in file else []
    if (places := places_in_raw(raw_genes, genes)) is not None:
        raw = partial(_read_counts, path, "raw/X", (len(cells), len(raw_genes)))
        layers.setdefault("raw", renumbered(raw, places))
    ids = next((_read_column(var[name]) for name in SECOND_NAMES if name in var), ())
    columns = {name: _read_column(obs[name]) for name in obs.attrs["column-order"]}
    return annotated_matrix(str(path), layers, pd.DataFrame(columns, index=cells), genes, ids)


def _read_index(frame: Any) -> Any:
    if "_index" not in frame.attrs:
        raise ValueError("it is from an anndata before 0.7; read and write it with a later one")
    return _read_column(frame[frame.attrs["_index"]])


def _read_column(node: Any) -> Any:
    if isinstance(node, h5py.Dataset):
        if node.dtype.kind in "OS":
            return [*map(bytes.decode, node[...].tolist())]
        if "categories" not in node.attrs:
            return node[...]
        codes, categories = node, node.file[node.attrs["categories"]]  # As anndata 0.7 wrote them.
    elif "codes" in node:
        codes, categories = node["codes"], node["categories"]
    else:
        values = np.array(_read_column(node["values"]), dtype=object)
        values[node["mask"][...]] = None
        return values
    return pd.Categorical.from_codes(codes[...], _read_column(categories))


def _read_10x(file: Any, path: Path) -> Matrix:
    """Cell Ranger 3 and later write one group, `matrix`; earlier ones, a group for each genome."""
    if "matrix" not in file and len(file) != 1:
        raise ValueError(f"it has no `obs` and no `matrix`, but {listing(file) or 'nothing'}")
    key = "matrix" if "matrix" in file else next(iter(file))
    group = file[key]
    new = "features/id", "features/name", "features/feature_type"
    names = new if "features" in group else ("genes", "gene_names")
    cells, *features = (_read_column(group[name]) for name in ("barcodes", *names))
    # Genes by cells in CSC is cells by genes in CSR.
    layer = partial(_read_counts, path, key, (len(cells), len(features[0])))
    return matrix_of_features(path, layer, cells, features)


def _read_counts(path: Path, key: str, shape: tuple[int, int], genes: Ints) -> Counts:
    few, places = np.unique(genes, return_inverse=True)
    picking = 0 < len(few) <= _FEW_GENES
    with _opened(path) as file:
        node = file[key]
        dense = isinstance(node, h5py.Dataset)
        check_stored_values((node if dense else node["data"]).size, path)
        if dense:
            if node.shape != shape:
                raise ValueError(f"`{key}` has the shape {node.shape}, and not {shape}")
            return node[:, few][:, places] if picking else columns_of(node[...], genes)
        by_gene = "csc" in node.attrs.get("encoding-type", "")
        stored = (_pick_csc if by_gene else _pick_csr)(node, few) if picking else _whole(node)
        counts = sparse.csc_array(stored, shape) if by_gene else sparse.csr_array(stored, shape)
        counts.check_format()  # SciPy's loops trust the indices.
    return columns_of(counts, genes)


def _whole(node: Any) -> Stored:
    # 32-bit indices are enough, and with 64 the indices would outweigh the counts.
    indices, starts = (node[name].astype(np.int32)[...] for name in ("indices", "indptr"))
    return node["data"][...], indices, starts


def _pick_csc(node: Any, genes: Ints) -> Stored:
    """The matrix with nothing stored for the other genes."""
    starts = node["indptr"][...]
    parts = [slice(starts[gene], starts[gene + 1]) for gene in genes]
    data, indices = (np.concatenate([node[n][part] for part in parts]) for n in ("data", "indices"))
    lengths = np.zeros_like(starts)
    lengths[genes + 1] = np.diff(starts)[genes]
    return data, indices, lengths.cumsum()


def _pick_csr(node: Any, genes: Ints) -> Stored:
    """The same, where each gene is spread over the whole file."""
    data, indices = node["data"], node["indices"]
    size = indices.chunks[0] * max(1, _BLOCK // indices.chunks[0]) if indices.chunks else _BLOCK
    wanted, found = genes.astype(indices.dtype), []
    for start in range(0, max(len(indices), 1), size):
        block = indices[start : start + size]
        hits = np.flatnonzero(np.isin(block, wanted, kind="sort"))
        found.append((data[start : start + size][hits], block[hits], start + hits))
    values, columns, places = map(np.concatenate, zip(*found, strict=True))
    return values, columns, np.searchsorted(places, node["indptr"][...])
