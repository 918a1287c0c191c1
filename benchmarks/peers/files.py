"""Count matrices and saved fits, each through the library that the field uses for it."""

from typing import Any

import numpy as np
import pandas as pd


def read(name: str) -> Any:
    """The 10x formats are read as Scanpy reads them, without the cost of importing it."""
    if name.endswith(".xlsx"):
        return pd.read_excel(name, index_col=0)
    if ".csv" in name or ".tsv" in name:
        return pd.read_csv(name, sep="\t" if ".tsv" in name else ",", index_col=0)
    if name.endswith(".h5ad"):
        import anndata

        return anndata.read_h5ad(name)
    from scipy import io, sparse

    if name.endswith(".h5"):
        import h5py

        with h5py.File(name) as file:
            names = [file[f"matrix/{key}"][:] for key in ("barcodes", "features/name")]
            parts = tuple(file[f"matrix/{key}"][:] for key in ("data", "indices", "indptr"))
            return names, sparse.csc_array(parts, shape=file["matrix/shape"][:])
    files = (f"{name}/{stem}.tsv.gz" for stem in ("barcodes", "features"))
    names = [pd.read_csv(file, sep="\t", header=None) for file in files]
    return names, io.mmread(f"{name}/matrix.mtx.gz").tocsr()


def first_gene(name: str) -> np.ndarray:
    if name.startswith("cells"):
        return pd.read_csv(name, usecols=["G0"])["G0"].to_numpy()
    if name.startswith("genes"):
        return read(name).loc["G0"].to_numpy()
    if name.endswith(".h5ad"):
        return read(name).obs_vector("G0")
    return read(name)[1][[0]].toarray()[0]


def fit_first_gene(_: int, name: str) -> np.ndarray:
    from peers.txburst import point_estimate

    return point_estimate(first_gene(name))


def open_fit(_: int) -> object:
    import arviz

    with arviz.rc_context({"data.load": "eager"}):
        return arviz.from_netcdf("saved/posterior.nc")


def report_fit(genes: int) -> None:
    import arviz
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    fit = open_fit(genes)
    arviz.summary(fit).to_csv("theirs.csv")
    fit.to_netcdf("theirs.nc")
    for plot in (arviz.plot_posterior, arviz.plot_pair, arviz.plot_ppc) if genes == 1 else ():
        plot(fit)
        plt.savefig("theirs.svg")
        plt.close("all")
