"""Save one matrix of counts, cells by genes, in each format, with that format's own library."""

import gzip

import anndata
import h5py
import numpy as np
import pandas as pd
from scipy import io, sparse

FORMATS = (
    *("DataFrame", "AnnData", "csv", "genes in rows", "tsv.gz", "xlsx"),
    *("h5ad", "csc h5ad", "dense h5ad", "10x", "old 10x", "10x h5", "old 10x h5"),
)


def save_as(form, frame, folder):
    """What to hand to `infer`."""
    if form == "DataFrame":
        return frame
    if "10x" in form:
        return (_save_10x_h5 if "h5" in form else _save_10x)(frame, folder, "old" in form)
    if form == "AnnData" or "h5ad" in form:
        layout = {"csc h5ad": sparse.csc_matrix, "dense h5ad": np.array}.get(
            form, sparse.csr_matrix
        )
        obs, var = pd.DataFrame(index=frame.index), pd.DataFrame(index=frame.columns)
        adata = anndata.AnnData(layout(frame.to_numpy(np.float32)), obs, var)
        if form == "AnnData":
            return adata
        adata.write_h5ad(path := folder / "counts.h5ad")
    elif form == "xlsx":
        frame.to_excel(path := folder / "counts.xlsx")
    elif form == "genes in rows":
        frame.T.astype(float).to_csv(path := folder / "rows.csv", index_label="gene")
    else:
        frame.to_csv(path := folder / f"counts.{form}", sep="\t" if "tsv" in form else ",")
    return path


def _ids(frame):
    return [f"ENSG{n:011}" for n in range(frame.shape[1])]


def _save_10x(frame, folder, old):
    (folder := folder / ("old" if old else "filtered")).mkdir()
    opener, suffix = (open, "") if old else (gzip.open, ".gz")
    features = pd.DataFrame({"id": _ids(frame), "name": frame.columns, "type": "Gene Expression"})
    features = features.iloc[:, : 2 if old else 3]
    name = "genes.tsv" if old else "features.tsv.gz"
    features.to_csv(folder / name, sep="\t", header=False, index=False)
    frame[[]].to_csv(folder / f"barcodes.tsv{suffix}", header=False)
    with opener(folder / f"matrix.mtx{suffix}", "wb") as file:
        io.mmwrite(file, sparse.coo_matrix(frame.to_numpy().T))
    return folder


def _save_10x_h5(frame, folder, old):
    genes, ids, kinds = [*frame.columns], _ids(frame), ["Gene Expression"] * frame.shape[1]
    if old:
        counts, names = frame.to_numpy(), {"genes": ids, "gene_names": genes}
    else:
        counts = frame.assign(antibody=1000).to_numpy()
        names = {
            "features/id": [*ids, "CD3"],
            "features/name": [*genes, "CD3"],
            "features/feature_type": [*kinds, "Antibody Capture"],
        }
    counts = sparse.csc_matrix(counts.T)
    with h5py.File(path := folder / "counts.h5", "w") as file:
        group = file.create_group("hg19" if old else "matrix")
        for key in ("data", "indices", "indptr", "shape"):
            group[key] = getattr(counts, key)
        for key, values in {**names, "barcodes": [*frame.index]}.items():
            group[key] = np.array(values, dtype="S")
    return path
