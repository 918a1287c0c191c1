"""Cell Ranger's matrices: their features, and the folders of text that hold them."""

import zlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from crnlang.arrays import Ints
from crnlang.data.files import open_bytes, read_text
from crnlang.data.matrix import MAIN_LAYER, Counts, Layer, Matrix, columns_of, renumbered
from crnlang.data.table import listing
from crnlang.errors import DataError

MAX_STORED_VALUES = 2**31 - 1

_GENE_FEATURE = "Gene Expression"


def check_stored_values(values: int, path: Path) -> None:
    if values > MAX_STORED_VALUES:
        message = f"the matrix stores {values:,} values, and the limit is {MAX_STORED_VALUES:,}"
        raise DataError(message, str(path), "split it by genes, or store it as a sparse matrix")


def matrix_of_features(
    path: Path, layer: Layer, cells: Sequence[str], features: Sequence[Sequence[str]]
) -> Matrix:
    """`features` are ids, then any names and types. Antibodies, guides and peaks are left out."""
    ids, genes = features[0], features[:2][-1]
    if len(features) > 2 and {*features[2]} != {_GENE_FEATURE}:
        kept = [row for row, kind in enumerate(features[2]) if kind == _GENE_FEATURE]
        ids, genes = [ids[row] for row in kept], [genes[row] for row in kept]
        layer = renumbered(layer, np.array(kept, dtype=np.int64))
    return Matrix(str(path), {MAIN_LAYER: layer}, cells, genes, ids)


def read_10x_folder(path: Path) -> Matrix:
    """`path` is a matrix.mtx, its folder, or the folder above that."""
    found = [path] if path.is_file() else _matrix_files(path, "") or _matrix_files(path, "*/")
    if len(found) != 1:
        which = listing(str(file.relative_to(path)) for file in found)
        message = f"the folder holds several matrices: {which}"
        raise DataError(message if found else "the folder holds no matrix.mtx", str(path))
    (file,) = found
    cells, features = _read_beside(file, "barcodes")[0], _read_beside(file, "features", "genes")
    layer = partial(_read_mtx, file, (len(features[0]), len(cells)))
    return matrix_of_features(path, layer, cells, features)


def _matrix_files(folder: Path, below: str) -> list[Path]:
    files = {*folder.glob(f"{below}*.mtx"), *folder.glob(f"{below}*.mtx.gz")}
    return sorted(file for file in files if file.with_suffix("") not in files)


def _read_beside(matrix: Path, *stems: str) -> list[tuple[str, ...]]:
    """The columns that every row of the file has."""
    prefix = matrix.name.partition("matrix")[0] if "matrix" in matrix.name else ""  # As in GEO.
    for stem in stems:
        for suffix in (".tsv", ".tsv.gz"):
            if (file := matrix.with_name(prefix + stem + suffix)).is_file():
                rows = (line.split("\t") for line in read_text(file).split("\n") if line)
                return [*zip(*rows, strict=False)] or [()]
    raise DataError(f"there is no {prefix}{stems[0]}.tsv beside the matrix", str(matrix))


def _read_mtx(path: Path, shape: tuple[int, int], genes: Ints) -> Counts:
    from scipy import io, sparse

    try:
        rows, columns, stored, *_ = io.mminfo(path)
        check_stored_values(stored, path)
        if (rows, columns) != shape:
            expected = f"{shape[0]} genes and {shape[1]} barcodes"
            raise ValueError(f"it is {rows} by {columns}, for {expected}")
        with open_bytes(path) as file:
            return columns_of(sparse.csr_array(io.mmread(file)).T, genes)
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise DataError(f"the matrix cannot be read: {error}", str(path)) from None
