"""Count matrices and saved fits, each through the library that the field uses for it."""

import numpy as np
import pandas as pd


def first_gene(name: str) -> np.ndarray:
    if name.endswith(".xlsx"):
        return pd.read_excel(name, index_col=0).loc["G0"].to_numpy()
    if name.endswith(".tsv.gz"):
        return pd.read_csv(name, sep="\t", index_col=0).loc["G0"].to_numpy()
    if name.endswith(".csv"):
        return pd.read_csv(name, usecols=["G0"])["G0"].to_numpy()
    if name.endswith(".h5ad"):
        import anndata

        return anndata.read_h5ad(name).obs_vector("G0")
    # The two 10x formats are read as Scanpy reads them, without the cost of importing it.
    if name.endswith(".h5"):
        import h5py
        from scipy import sparse

        with h5py.File(name) as file:
            parts = tuple(file[f"matrix/{key}"][:] for key in ("data", "indices", "indptr"))
            counts = sparse.csc_array(parts, shape=file["matrix/shape"][:])
            genes = pd.Index(file["matrix/features/name"][:].astype(str))
    else:
        from scipy import io

        counts = io.mmread(f"{name}/matrix.mtx.gz").tocsr()
        genes = pd.Index(pd.read_csv(f"{name}/features.tsv.gz", sep="\t", header=None)[1])
    return counts[[genes.get_loc("G0")]].toarray()[0]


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
