"""Reading each data format, for one gene and for all, beside the format's usual reader.

Ours ends with the counts in memory, matched to a model. The peer only has to read the file.
`python benchmarks/reading.py --tenfold` runs sizes ten times larger, in a few minutes.
"""

import contextlib
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import matrices
import numpy as np
import pandas as pd
from harness import EXAMPLES, Row, cpu_seconds, report
from peers import files

import crnlang
from crnlang.data.loading import Layout, load_dataset

TELEGRAPH = crnlang.load(EXAMPLES / "telegraph.crn")
TIMED = crnlang.parse("species X\nparam k = 1\n0 -> X @ k\nobserve count = X")
GENES = 20_000
DISTINCT_CELLS = 500  # Larger matrices repeat these, which is quicker than drawing them.

SMALL = (200, 200)
DENSE = (0.7, (SMALL, (500, GENES), (5000, GENES)))  # The mean count, and the shapes.
SPARSE = (0.05, (SMALL, (2000, GENES), (20_000, GENES)))
FORMATS = {
    "cells.csv": ("pandas", *DENSE),
    "genes.csv": ("pandas", *DENSE),
    "genes.tsv.gz": ("pandas", *DENSE),
    "cells.xlsx": ("pandas", 0.7, ((200, 10), (500, 100), (500, 1000))),
    "filtered": ("scipy.io.mmread", *SPARSE),
    "filtered.h5": ("h5py", *SPARSE),
    "dense.h5ad": ("anndata", *DENSE),
    "csr.h5ad": ("anndata", *SPARSE),
    "csc.h5ad": ("anndata", *SPARSE),
    "gzip.h5ad": ("anndata", *SPARSE),
}


def counts_of(cells: int, genes: int, mean: float) -> np.ndarray:
    distinct = np.random.default_rng(1).poisson(mean, (min(cells, DISTINCT_CELLS), genes))
    return np.resize(distinct.astype(np.int8), (cells, genes))


def read_ours(path: str, layout: Layout) -> object:
    dataset = load_dataset([TELEGRAPH], path, layout)
    return dataset.table if layout.gene else dataset.layers


def matrix_rows(name: str, chosen: slice) -> Iterator[Row]:
    peer, mean, shapes = FORMATS[name]
    for cells, genes in shapes[chosen]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            matrices.save(name, counts_of(cells, genes, mean))
            repeats = 5 if cells * genes <= SMALL[0] * SMALL[1] else 2
            theirs = cpu_seconds(partial(files.read, name), repeats)
            for which, layout in (("one gene", Layout(gene="G7")), ("all", Layout(genes="all"))):
                ours = cpu_seconds(partial(read_ours, name, layout), repeats)
                yield Row(f"{name}, {cells:,} cells x {genes:,} genes: {which}", ours, peer, theirs)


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
    for name in FORMATS:
        yield from matrix_rows(name, chosen)


if __name__ == "__main__":
    report(rows(slice(2, 3)) if "--tenfold" in sys.argv else rows())
