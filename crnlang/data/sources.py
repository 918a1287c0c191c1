"""From whatever the user calls data to a table or a count matrix."""

from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from crnlang.data.matrix import Matrix
from crnlang.data.single_cell import matrix_from_anndata, matrix_from_array
from crnlang.data.table import Table, table_from_frame, table_from_numbers
from crnlang.data.ten_x import read_10x_folder
from crnlang.data.text import read_delimited
from crnlang.errors import DataError, suggestion

Data: TypeAlias = Any  # A path, DataFrame, Series, array or AnnData, or a mapping of them by name.

_EXPORT_AS = {
    **dict.fromkeys((".xls", ".ods", ".numbers", ".parquet", ".feather", ".json"), ".xlsx or CSV"),
    **dict.fromkeys((".rds", ".rdata", ".loom", ".zarr", ".h5seurat", ".mat"), ".h5ad or CSV"),
    **dict.fromkeys((".zip", ".tar", ".bz2", ".xz", ".npy", ".npz", ".pkl"), "CSV, plain or .gz"),
}


def read_source(
    data: Data, expected: Collection[str] = (), observables: Sequence[str] = ()
) -> Table | Matrix:
    """`expected` may be in a header. A bare array's columns are `observables`, or else genes."""
    if isinstance(data, str | PathLike):
        return _read_file(Path(data), expected)
    if hasattr(data, "obs") and hasattr(data, "layers"):
        return matrix_from_anndata(data)
    if hasattr(data, "tocsc") or (type(data) is np.ndarray and data.ndim == 2 and not observables):
        return matrix_from_array(data)
    try:
        table = _in_memory(data, observables)
    except (TypeError, ValueError) as error:
        advice = "give a path, a DataFrame, an array or an AnnData"
        raise DataError(f"the data is not a table of numbers: {error}", help=advice) from None
    if not table.values.size:
        raise DataError("the data is empty")
    return table


def is_one_source_each(data: Data) -> bool:
    """Whether `data` maps names to whole sources, and not to the columns of one table."""
    return isinstance(data, Mapping) and any(
        isinstance(value, str | PathLike) or getattr(value, "ndim", 0) == 2 or hasattr(value, "obs")
        for value in data.values()
    )


def _in_memory(data: Data, observables: Sequence[str]) -> Table:
    if isinstance(data, pd.DataFrame):
        return table_from_frame(data)
    if isinstance(data, pd.Series):
        return table_from_frame(data.to_frame("value" if data.name is None else data.name))
    if isinstance(data, Mapping) or getattr(getattr(data, "dtype", None), "names", None):
        return table_from_frame(pd.DataFrame(data))
    values = np.ma.filled(np.ma.asarray(data, dtype=np.float64), np.nan)
    if values.ndim == 1:
        return table_from_numbers(values[:, None], ["value"], "data")
    if values.ndim != 2 or values.shape[1] != len(observables):
        message = f"an array of shape {values.shape} does not have one column for each observable"
        raise DataError(message, help="a DataFrame's columns are matched by name")
    return table_from_numbers(values, observables, "data")


def _read_file(path: Path, expected: Collection[str]) -> Table | Matrix:
    if not path.exists():
        neighbours = (file.name for file in path.parent.glob("*"))
        raise DataError("there is no such file", str(path), suggestion(path.name, neighbours))
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _EXPORT_AS:
        message = f"{suffix} files cannot be read"
        raise DataError(message, str(path), f"save the data as {_EXPORT_AS[suffix]}")
    if suffix in (".xlsx", ".xlsm"):
        from crnlang.data.workbook import read_workbook

        return read_workbook(path, expected)
    if path.is_dir() or suffix == ".mtx":
        return read_10x_folder(path)
    if suffix in (".h5ad", ".h5", ".hdf5"):
        from crnlang.data.hdf5 import read_hdf5

        return read_hdf5(path)
    return read_delimited(path, expected)
