"""The memory that a count matrix takes, and what a fit costs as the cells grow to 100,000."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from harness import CRNLANG, EXAMPLES, Row, cpu_seconds, report, run_command

import crnlang

TELEGRAPH = EXAMPLES / "telegraph.crn"
CELLS, GENES, EXPRESSED = 100_000, 20_000, 20
STORED_PER_CELL = 1000
CHUNK = 1000


def bursty(rng: np.random.Generator, shape: object, capture: object = 0.25) -> np.ndarray:
    return rng.poisson(80 * capture * rng.beta(0.8, 4, shape))


def save_sparse(path: Path, cells: int, rng: np.random.Generator) -> float:
    """Written in chunks, since a child's peak memory counts its parent's. Returns megabytes."""
    obs = pd.DataFrame(index=[f"c{i}" for i in range(cells)])
    var = pd.DataFrame(index=[f"G{j}" for j in range(GENES)])
    anndata.AnnData(obs=obs, var=var).write_h5ad(path)
    stored, stride = cells * STORED_PER_CELL, GENES // STORED_PER_CELL
    with h5py.File(path, "r+") as file:
        group = file.create_group("X")
        group.attrs.update({"encoding-type": "csr_matrix", "shape": (cells, GENES)})
        group["indptr"] = np.arange(cells + 1) * STORED_PER_CELL
        data = group.create_dataset("data", (stored,), np.float32)
        indices = group.create_dataset("indices", (stored,), np.int32)
        for start in range(0, stored, CHUNK * STORED_PER_CELL):
            offsets = rng.integers(stride, size=(CHUNK, STORED_PER_CELL))
            counts = np.ones(offsets.shape)
            offsets[:, :EXPRESSED], counts[:, :EXPRESSED] = 0, bursty(rng, (CHUNK, EXPRESSED))
            part = slice(start, start + counts.size)
            data[part], indices[part] = (
                counts.ravel(),
                (offsets + np.arange(0, GENES, stride)).ravel(),
            )
    return 8 * stored / 2**20


def sparse_rows(folder: Path, rng: np.random.Generator) -> Iterator[Row]:
    def peak(path: Path) -> float:
        options = ("--genes", "all", "--min-mean", 1, "--workers", 1, "--quiet", "--force")
        return run_command(CRNLANG, "infer", TELEGRAPH, path, *options, "-o", folder / "fit")[1]

    save_sparse(small := folder / "small.h5ad", CHUNK, rng)
    size = save_sparse(large := folder / "large.h5ad", CELLS, rng)
    base = min(peak(small), peak(small))  # The first may compile.
    task = f"Memory added by a sparse {CELLS:,} x {GENES:,} .h5ad"
    yield Row(task, peak(large) - base, "the matrix itself", size, "MB", goal=0.8)


def cell_rows(rng: np.random.Generator) -> Iterator[Row]:
    for name in ("telegraph", "capture"):
        fit = partial(crnlang.infer, crnlang.load(EXAMPLES / f"{name}.crn"), seed=1, workers=1)
        seconds = []
        for cells in (1000, CELLS):
            capture = rng.beta(4, 12, cells) if name == "capture" else 0.25
            table = pd.DataFrame({"count": bursty(rng, cells, capture), "capture": capture})
            seconds.append(cpu_seconds(partial(fit, table, quiet=True)))
        task = f"Fit {name}.crn to {CELLS:,} cells"
        yield Row(task, seconds[1], "to 1,000 cells", seconds[0], goal=0.5)


def rows() -> Iterator[Row]:
    rng = np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as scratch:
        yield from sparse_rows(Path(scratch), rng)
    yield from cell_rows(rng)


if __name__ == "__main__":
    report(rows())
