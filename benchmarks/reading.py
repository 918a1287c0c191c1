"""Reading each data format, for one gene and for all, beside the format's usual reader.

Ours ends with the counts in memory, matched to a model. The peer only has to read the file.
`python benchmarks/reading.py --tenfold` runs sizes ten times larger, in a few minutes.
"""

import gzip
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from harness import EXAMPLES, Row, cpu_seconds, report
from scipy import io, sparse

import crnlang
from crnlang.data.loading import Layout, load_dataset

TELEGRAPH = crnlang.load(EXAMPLES / "telegraph.crn")
TIMED = crnlang.parse("species X\nparam k = 1\n0 -> X @ k\nobserve count = X")
GENES = 20_000
STORED_SHARE = 0.05
DISTINCT_CELLS = 500  # Larger matrices repeat these, which saves minutes of writing.

Peer = tuple[str, Callable[[], object]]


def counts_of(cells: int, genes: int, mean: float) -> np.ndarray:
    counts = np.random.default_rng(1).poisson(mean, (min(cells, DISTINCT_CELLS), genes))
    return counts.astype(np.float32)


def frame_of(cells: int, genes: int) -> pd.DataFrame:
    counts = np.tile(counts_of(cells, genes, 0.7).astype(np.int8), (-(-cells // DISTINCT_CELLS), 1))
    return pd.DataFrame(counts).add_prefix("G").add_prefix("c", axis=0).rename_axis("cell")


def sparse_of(cells: int, genes: int) -> sparse.csr_matrix:
    block = sparse.csr_matrix(counts_of(cells, genes, STORED_SHARE))
    return sparse.vstack([block] * -(-cells // DISTINCT_CELLS), format="csr")


def save_text(path: Path, cells: int, genes: int, tall: bool = True) -> Peer:
    frame, separator = frame_of(cells, genes), "\t" if ".tsv" in path.suffixes else ","
    frame = frame.T.rename_axis("gene") if tall else frame
    fields = np.full((len(frame), 2 * frame.shape[1]), ord(separator), dtype=np.uint8)
    fields[:, 1::2] = frame.to_numpy().clip(max=9) + ord("0")  # `to_csv` would take a minute.
    with gzip.open(path, "wb", 1) if path.suffix == ".gz" else path.open("wb") as file:
        file.write(frame[:0].to_csv(sep=separator).encode())
        for name, row in zip(frame.index, fields, strict=True):
            file.write(name.encode() + row.tobytes() + b"\n")
    return "pandas.read_csv", partial(pd.read_csv, path, sep=separator, index_col=0)


def save_workbook(path: Path, cells: int, genes: int) -> Peer:
    frame_of(cells, genes).to_excel(path)
    return "pandas.read_excel", partial(pd.read_excel, path, index_col=0)


def save_h5ad(path: Path, cells: int, genes: int, layout: str, **options: str) -> Peer:
    rng, counts = np.random.default_rng(1), sparse_of(cells, genes)
    obs = pd.DataFrame({"total": rng.random(cells), "kind": rng.choice([*"abc"], cells)})
    var = pd.DataFrame({"gene_ids": [f"ENSG{j:011}" for j in range(genes)]})
    obs, var = obs.add_prefix("c", axis=0), var.add_prefix("G", axis=0)
    anndata.AnnData(counts.asformat(layout), obs, var).write_h5ad(path, **options)
    return "anndata.read_h5ad", partial(anndata.read_h5ad, path)


def names_10x(cells: int, genes: int) -> dict[str, list[str]]:
    return {
        "barcodes": [f"c{i}" for i in range(cells)],
        "features/id": [f"ENSG{j:011}" for j in range(genes)],
        "features/name": [f"G{j}" for j in range(genes)],
        "features/feature_type": ["Gene Expression"] * genes,
    }


def save_10x_folder(path: Path, cells: int, genes: int) -> Peer:
    path.mkdir()
    barcodes, *features = names_10x(cells, genes).values()
    tables = {path / "barcodes.tsv.gz": [barcodes], path / "features.tsv.gz": features}
    for file, columns in tables.items():
        pd.DataFrame(columns).T.to_csv(file, sep="\t", header=False, index=False)
    with gzip.open(path / "matrix.mtx.gz", "wb", 1) as file:
        io.mmwrite(file, sparse_of(cells, genes).astype(np.int32).T.tocoo())

    def read() -> object:
        names = [pd.read_csv(file, sep="\t", header=None) for file in tables]
        return names, io.mmread(path / "matrix.mtx.gz")

    return "scipy.io.mmread", read


def save_10x_h5(path: Path, cells: int, genes: int) -> Peer:
    counts = sparse_of(cells, genes).astype(np.int32)
    arrays = {name: np.array(names, dtype="S") for name, names in names_10x(cells, genes).items()}
    arrays |= {"data": counts.data, "indptr": counts.indptr.astype(np.int64)}
    arrays["indices"] = counts.indices.astype(np.int64)
    with h5py.File(path, "w") as file:  # As Cell Ranger stores them.
        for name, values in arrays.items():
            chunks = (min(len(values), 80_000),)
            file.create_dataset(
                f"matrix/{name}", data=values, chunks=chunks, compression="gzip", shuffle=True
            )

    def read() -> object:
        with h5py.File(path) as file:
            return [file["matrix"][name][...] for name in arrays]

    return "h5py, the arrays alone", read


SMALL = (200, 200)
DENSE = (SMALL, (500, GENES), (5000, GENES))
SPARSE = (SMALL, (2000, GENES), (20_000, GENES))
FORMATS = {
    "CSV, cells in rows": ("wide.csv", partial(save_text, tall=False), DENSE[:2]),
    "CSV, genes in rows": ("tall.csv", save_text, DENSE),
    "TSV": ("tall.tsv", save_text, DENSE[:2]),
    "Gzipped CSV": ("tall.csv.gz", save_text, DENSE),
    ".xlsx": ("cells.xlsx", save_workbook, ((200, 10), (500, 100), (500, 1000))),
    "10x folder": ("filtered", save_10x_folder, SPARSE),
    "10x .h5": ("filtered.h5", save_10x_h5, SPARSE),
    "Dense .h5ad": ("dense.h5ad", partial(save_h5ad, layout="array"), DENSE),
    "CSR .h5ad": ("csr.h5ad", partial(save_h5ad, layout="csr"), SPARSE),
    "CSC .h5ad": ("csc.h5ad", partial(save_h5ad, layout="csc"), SPARSE),
    "Gzipped CSR .h5ad": ("gz.h5ad", partial(save_h5ad, layout="csr", compression="gzip"), SPARSE),
}


def read_ours(path: Path, layout: Layout) -> object:
    dataset = load_dataset([TELEGRAPH], path, layout)
    return dataset.table if layout.gene else dataset.layers


def matrix_rows(form: str, chosen: slice) -> Iterator[Row]:
    name, save, sizes = FORMATS[form]
    for cells, genes in sizes[chosen]:
        with tempfile.TemporaryDirectory() as folder:
            peer, read = save(path := Path(folder, name), cells, genes)
            repeats = 5 if cells * genes <= SMALL[0] * SMALL[1] else 2
            theirs = cpu_seconds(read, repeats)
            for which, layout in (("one gene", Layout(gene="G7")), ("all", Layout(genes="all"))):
                ours = cpu_seconds(partial(read_ours, path, layout), repeats)
                yield Row(f"{form}, {cells:,} cells x {genes:,} genes: {which}", ours, peer, theirs)


def table_rows(chosen: slice) -> Iterator[Row]:
    """The tables that `simulate` writes, and the same with names for the cells."""
    rng = np.random.default_rng(1)
    for cells in (1000, 100_000, 1_000_000)[chosen]:
        table = pd.DataFrame({"time": rng.integers(12, size=cells) / 2})
        table["count"] = rng.poisson(20, cells)
        for names, named in (("numbered", table), ("named", table.add_prefix("cell_", axis=0))):
            with tempfile.TemporaryDirectory() as folder:
                named.to_csv(path := Path(folder, "cells.csv"), index_label="cell")
                ours = cpu_seconds(partial(load_dataset, [TIMED], path, Layout()))
                theirs = cpu_seconds(partial(pd.read_csv, path))
            yield Row(f"CSV of {cells:,} {names} cells, timed", ours, "pandas.read_csv", theirs)


def rows(chosen: slice = slice(2)) -> Iterator[Row]:
    yield from table_rows(chosen)
    for form in FORMATS:
        yield from matrix_rows(form, chosen)


if __name__ == "__main__":
    report(rows(slice(2, 3)) if "--tenfold" in sys.argv else rows())
