"""Count matrices in every format, and joining them by name."""

import gzip
import tracemalloc

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from crnlang.data import hdf5
from crnlang.data.loading import Layout, load_dataset, observe
from crnlang.errors import DataError
from support.formats import FORMATS, save_as
from support.tables import birth_death, poisson_matrix, steady

FRAME = poisson_matrix(12, 4)
LABELLED = birth_death("species Y", "observe new = X", "observe old = Y", "start steady")


def all_genes(data, model=None, **layout):
    dataset = load_dataset([model or steady()], data, Layout(**{"genes": "all", **layout}))
    values = dataset.gene_values(dataset.genes)
    return {gene.label: own for gene, own in zip(dataset.genes, values, strict=True)}


def as_frame(genes):
    return pd.DataFrame({name: values[:, 0] for name, values in genes.items()})


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_gives_the_same_counts(form, tmp_path):
    data = save_as(form, FRAME, tmp_path)
    read = as_frame(all_genes(data))
    assert read.columns.tolist() == FRAME.columns.tolist()
    assert np.array_equal(read, FRAME)
    assert observe(steady(), data, gene="g2").values[:, 0].tolist() == FRAME["G2"].tolist()
    named = birth_death("observe G1 = X", "observe G3 = X", "start steady")
    assert np.array_equal(observe(named, data).values, FRAME[["G1", "G3"]])


@pytest.mark.parametrize("form", [form for form in FORMATS if form not in ("xlsx", "tsv.gz")])
def test_any_choice_of_genes_in_any_order(form, tmp_path, monkeypatch):
    monkeypatch.setattr(hdf5, "_BLOCK", 37)
    rng = np.random.default_rng(1)
    frame = poisson_matrix(30, 50) * (rng.random((30, 50)) < 0.3) * (np.arange(50) != 4)
    data = save_as(form, frame, tmp_path)
    chosen = [[*rng.choice(frame.columns, size, replace=False)] for size in (1, 5, 40)]
    for genes in (*chosen, ["G4"], ["G49", "G0"], ["G7", "G8", "G9"], [*frame]):
        assert np.array_equal(as_frame(all_genes(data, genes=genes)), frame[genes])
    assert "no gene" in str(all_genes(data, genes=["absent"])["absent"])


@pytest.mark.parametrize("layout", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_one_gene_is_read_without_the_rest_of_its_file(layout, tmp_path, monkeypatch):
    monkeypatch.setattr(hdf5, "_BLOCK", 10_000)
    counts = np.ones((2000, 2000), np.float32)
    anndata.AnnData(layout(counts)).write_h5ad(path := tmp_path / "counts.h5ad")
    model = steady()
    tracemalloc.start()
    total = observe(model, path, gene="7").values.sum()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 2000
    assert peak < counts.nbytes / 4


@pytest.mark.parametrize("layout", [np.array, sparse.coo_array])
def test_a_bare_matrix_has_numbered_genes(layout):
    genes = all_genes(layout(FRAME.to_numpy()))
    assert [*genes] == [*"0123"]
    assert np.array_equal(as_frame(genes), FRAME)


def test_orientation_is_never_guessed_from_shape(tmp_path):
    FRAME.rename_axis(None).T.to_csv(path := tmp_path / "counts.csv")
    with pytest.raises(DataError, match="--genes-in"):
        all_genes(path)
    for sign in ({"genes_in": "rows"}, {"genes": [*FRAME]}, {"cell_table": FRAME[[]].assign(a=1)}):
        assert np.array_equal(as_frame(all_genes(path, **sign)), FRAME)


def test_columns_that_describe_cells_or_genes_are_not_counts(tmp_path):
    table = FRAME.assign(time=2, dose=0.5, well="A1", batch=[1, 2] * 6)
    model = birth_death("observe count = X", "input dose = 0")
    assert [*all_genes(table, model, group="batch")] == [*FRAME]
    details = pd.DataFrame({"Chr": "chr1", "Length": 1500}, index=FRAME.columns)
    details.join(FRAME.T).to_csv(path := tmp_path / "counts.txt", sep="\t", index_label="Geneid")
    assert np.array_equal(as_frame(all_genes(path)), FRAME)
    FRAME.T.assign(symbol=FRAME.columns).to_csv(path, index=False)
    assert as_frame(all_genes(path)).equals(FRAME.reset_index(drop=True).astype(float))


def test_a_gene_is_not_the_time_and_a_condition_is_not_a_cell():
    model = birth_death("observe count = X")
    with pytest.raises(DataError, match="no column holds the time"):
        observe(model, FRAME.assign(T=1), gene="G1")
    table = FRAME.assign(time=[1, 2] * 6).set_axis(pd.Index(["dex"] * 12, name="drug"))
    assert len(observe(model, table, gene="G1")) == 12


def test_repeated_names_and_ensembl_ids(tmp_path):
    ids = [f"ENSG{n:011}.2" for n in range(4)]
    table = FRAME.T.reset_index(drop=True)
    table.insert(0, "gene_name", ["A", "B", "A", "A-1"])
    table.insert(0, "gene_id", ids)
    table.to_csv(path := tmp_path / "counts.csv", index=False)
    assert [*all_genes(path)] == ["A-2", "B", "A-3", "A-1"]
    assert [*all_genes(path, genes=["A"])] == ["A-2", "A-3"]
    for name in ("A-3", ids[2], ids[2].removesuffix(".2")):
        assert observe(steady(), path, gene=name).values[:, 0].tolist() == FRAME["G2"].tolist()
    with pytest.raises(DataError, match="2 genes have that name"):
        observe(steady(), path, gene="A")


def test_a_bad_or_absent_gene_does_not_spoil_the_others(tmp_path):
    table = FRAME.astype(object)
    table.iloc[2, 1] = "oops"
    table.to_csv(path := tmp_path / "counts.csv")
    genes = all_genes(path, genes=["G1", "G22", "G3"])
    assert "row 4: error: `oops`" in str(genes["G1"])
    assert "did you mean `G2`" in str(genes["G22"])
    assert genes["G3"][:, 0].tolist() == FRAME["G3"].tolist()


def test_matrices_are_aligned_by_name():
    old = (FRAME + 100).iloc[::-1, ::-1].drop(index="c0", columns="G0").T
    genes = all_genes({"old": old.rename_axis("gene"), "new": FRAME}, LABELLED)
    assert genes["G2"].tolist() == [[n, n + 100] for n in FRAME["G2"][::-1][:-1]]
    assert "no gene `G0`" in str(genes["G0"])
    dataset = load_dataset([LABELLED], {"new": FRAME, "old": old}, Layout(gene="G1"))
    assert "Only the 11 cells" in dataset.warnings[0]
    with pytest.raises(DataError, match="no cell in common"):
        all_genes({"new": FRAME, "old": FRAME.rename(index=str.upper)}, LABELLED)
    with pytest.raises(DataError, match="did you mean `old`"):
        all_genes({"new": FRAME, "olt": FRAME}, LABELLED)
    lone = observe(LABELLED, {"new": FRAME[["G1"]], "old": FRAME[["G2"]][::-1]})
    assert np.array_equal(lone.values, FRAME[["G1", "G2"]])
    with pytest.raises(DataError, match="new=FILE old=FILE"):
        all_genes(FRAME, LABELLED)


def test_a_cell_table_is_joined_by_name():
    model = birth_death("observe count = X")
    cells = pd.DataFrame({"hours": range(12), "cell": FRAME.index}).iloc[::-1]
    layout = {"cell_table": cells, "column": {"time": "hours"}}
    assert observe(model, FRAME, gene="G1", **layout).times.tolist() == [*range(12)]
    assert observe(model, FRAME[["G1"]], **layout).times.tolist() == [*range(12)]
    with pytest.raises(DataError, match="no row for 1 of the 12 cells"):
        observe(model, FRAME, gene="G1", **layout | {"cell_table": cells[1:]})
    with pytest.raises(DataError, match="2 cells are named `c11`"):
        observe(model, FRAME, gene="G1", **layout | {"cell_table": pd.concat([cells, cells[:1]])})


@pytest.mark.parametrize("saved", [False, True])
def test_layers_raw_and_obs(saved, tmp_path):
    adata = anndata.AnnData(FRAME.astype(np.float32))
    adata.raw = adata.copy()
    adata = adata[:, ::-1].copy()
    adata.layers["spliced"], adata.layers["new"] = sparse.csr_matrix(adata.X), adata.X + 1
    adata.X = np.log1p(adata.X)
    adata.obs["kind"] = pd.Categorical(["b", "a", None] * 4)
    adata.obs["hours"] = pd.array([1, 2] * 6, dtype="Int64")
    if saved:
        adata.write_h5ad(tmp_path / "cells.h5ad")
        adata = tmp_path / "cells.h5ad"
    counts = FRAME["G1"].to_numpy()
    with pytest.raises(DataError, match=r"(?s)not a whole count.*`spliced`"):
        observe(steady(), adata, gene="G1")
    for text, expected in [("raw", counts), ("spliced + new", 2 * counts + 1)]:
        column = {"count": text, "time": "hours"}
        data = observe(birth_death("observe count = X"), adata, gene="G1", column=column)
        assert np.array_equal(data.values[:, 0], expected)
        assert data.times.tolist() == [1, 2] * 6
    layout = Layout({"old": "spliced"}, gene="G1", group="kind")
    dataset = load_dataset([LABELLED], adata, layout)
    assert np.array_equal(dataset.table, np.column_stack([counts + 1, counts]))
    assert {name: rows[0] for name, rows in dataset.cells.groups.items()} == {"b": 0, "a": 1}
    assert "4 cells have no `kind`" in dataset.warnings[-1]


def test_damaged_files_are_reported(tmp_path):
    path = save_as("h5ad", poisson_matrix(3, 40), tmp_path)
    with h5py.File(path, "r+") as file:
        file["X/indices"][0] = 99
    with pytest.raises(DataError, match="not a readable"):
        all_genes(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(DataError, match="not a readable"):
        all_genes(path)
    folder = save_as("10x", FRAME, tmp_path)
    packed = (matrix := folder / "matrix.mtx.gz").read_bytes()
    for damaged in (packed[:30] + b"\xff" * 40, packed[:-20]):
        matrix.write_bytes(damaged)
        with pytest.raises(DataError, match=r"matrix\.mtx\.gz"):
            all_genes(folder)
    matrix.write_bytes(packed)
    (folder / "barcodes.tsv.gz").write_bytes(gzip.compress(b"c0\n"))
    with pytest.raises(DataError, match="4 by 12, for 4 genes and 1 barcodes"):
        all_genes(folder)


def test_a_sparse_matrix_stays_sparse():
    cells, genes, each = 20_000, 2_000, 500
    indices = np.tile(np.arange(0, genes, genes // each, dtype=np.int32), cells)
    counts = (np.ones(len(indices), np.float32), indices, np.arange(cells + 1) * each)
    adata = anndata.AnnData(sparse.csr_matrix(counts, shape=(cells, genes)))
    tracemalloc.start()
    dataset = load_dataset([steady()], adata, Layout(genes="all"))
    total = sum(values.sum() for values in dataset.gene_values(dataset.genes))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == cells * each
    assert peak < 0.35 * (adata.X.data.nbytes + adata.X.indices.nbytes)


def test_public_tables_are_read_as_pandas_reads_them(public_data):
    for name, transposed in [("cast.csv", False), ("active_x_genes_in_rows.csv", True)]:
        expected = pd.read_csv(path := public_data / "larsson" / name, index_col=0)
        expected = expected.T if transposed else expected
        read = as_frame(all_genes(path))
        assert read.columns.tolist() == expected.columns.tolist()
        assert np.array_equal(read, expected, equal_nan=True)


@pytest.mark.filterwarnings("ignore")
def test_public_single_cell_files_are_read_as_their_libraries_read_them(public_data):
    formats = public_data / "formats"
    adata = anndata.read_h5ad(path := formats / "dentategyrus_100obs.h5ad")
    read = as_frame(all_genes(path, column={"count": "unspliced"}))
    assert np.array_equal(read, adata.layers["unspliced"].toarray())
    assert read.columns.tolist() == adata.var_names.tolist()
    old = io.mmread(formats / "10x_v1/hg19_chr21/matrix.mtx").toarray().T
    assert np.array_equal(as_frame(all_genes(formats / "10x_v1")), old)
    folder = formats / "10x_v3/filtered_feature_bc_matrix"
    new = as_frame(all_genes(folder))
    assert np.array_equal(new, io.mmread(folder / "matrix.mtx.gz").toarray().T)
    assert new.equals(as_frame(all_genes(folder.with_suffix(".h5"))))
