"""Save counts, cells by genes, in the format that a file's name asks for."""

import gzip
from pathlib import Path

import anndata
import h5py
import numpy as np
import orjson
import pandas as pd
from scipy import io, sparse


def save(name: str, counts: np.ndarray) -> None:
    """A table's name starts with what its rows are, and an .h5ad's with its layout."""
    frame = pd.DataFrame(counts, copy=False).add_prefix("G").add_prefix("c", axis=0)
    table = frame.T.rename_axis("gene") if name.startswith("genes") else frame.rename_axis("cell")
    if name.endswith(".xlsx"):
        table.to_excel(name)
    elif ".csv" in name or ".tsv" in name:
        _save_text(name, table)
    elif name.endswith(".h5ad"):
        _save_h5ad(name, frame)
    else:
        features = {"id": _ids(frame), "name": frame.columns, "feature_type": "Gene Expression"}
        by_gene = sparse.csr_array(counts).astype(np.int32).T
        writer = _save_10x_h5 if name.endswith(".h5") else _save_10x_folder
        writer(Path(name), by_gene, pd.Series(frame.index), pd.DataFrame(features))


def _ids(frame: pd.DataFrame) -> list[str]:
    return [f"ENSG{j:011}" for j in range(frame.shape[1])]


def _save_text(name: str, table: pd.DataFrame) -> None:
    separator = "\t" if ".tsv" in name else ","
    with gzip.open(name, "wb", 1) if name.endswith(".gz") else Path(name).open("wb") as file:
        file.write(table[:0].to_csv(sep=separator).encode())
        for label, row in zip(table.index, np.ascontiguousarray(table), strict=True):
            fields = orjson.dumps(row, option=orjson.OPT_SERIALIZE_NUMPY)  # `to_csv` takes minutes.
            file.write(
                (b"%s,%s\n" % (label.encode(), fields[1:-1])).replace(b",", separator.encode())
            )


def _save_h5ad(name: str, frame: pd.DataFrame) -> None:
    rng, cells = np.random.default_rng(1), len(frame)
    obs = frame[[]].assign(total=rng.random(cells), kind=rng.choice([*"abc"], cells))
    var = pd.DataFrame({"gene_ids": _ids(frame)}, index=frame.columns)
    layout = {"dense": np.asarray, "csc": sparse.csc_matrix}.get(Path(name).stem, sparse.csr_matrix)
    adata = anndata.AnnData(layout(frame.to_numpy()).astype(np.float32), obs, var)
    adata.write_h5ad(name, compression="gzip" if name.startswith("gzip") else None)


def _save_10x_folder(
    path: Path, counts: sparse.csc_array, barcodes: pd.Series, features: pd.DataFrame
) -> None:
    path.mkdir()
    for name, table in (("barcodes", barcodes), ("features", features)):
        table.to_csv(path / f"{name}.tsv.gz", sep="\t", header=False, index=False)
    with gzip.open(path / "matrix.mtx.gz", "wb", 1) as file:
        io.mmwrite(file, counts.tocoo())


def _save_10x_h5(
    path: Path, counts: sparse.csc_array, barcodes: pd.Series, features: pd.DataFrame
) -> None:
    arrays = {"data": counts.data, "barcodes": np.array([*barcodes], "S")}
    arrays |= {key: np.array(getattr(counts, key), int) for key in ("indices", "indptr", "shape")}
    arrays |= {f"features/{key}": np.array([*names], "S") for key, names in features.items()}
    with h5py.File(path, "w") as file:  # As Cell Ranger stores them.
        for key, values in arrays.items():
            storage = {
                "chunks": (min(len(values), 80_000),),
                "compression": "gzip",
                "shuffle": True,
            }
            file.create_dataset(f"matrix/{key}", data=values, **storage)
