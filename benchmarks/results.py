"""Summarising, saving and opening fits, beside the nearest thing in ArviZ on the same draws."""

import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import EXAMPLES, Row, cpu_seconds, report

import crnlang
from crnlang.observations import Observations
from crnlang.posterior import Posterior, Predictive
from crnlang.results.assessment import assess
from crnlang.results.records import Run

GENES = 2000
CELLS = 224
DRAWS = 1000


def made_up_posterior(seed: int) -> tuple[Observations, Posterior]:
    """Sampling is timed elsewhere; this has the shapes of a real telegraph fit."""
    rng = np.random.default_rng(seed)
    draws = rng.lognormal(np.log([0.8, 2, 20]), 0.2, (DRAWS, 3))
    counts = rng.poisson(20 * rng.beta(0.8, 2, (41, CELLS, 1))).astype(float)
    predictive = Predictive(np.arange(CELLS), counts[1:])
    names, ess = ("k_on", "k_off", "k_syn"), np.full(3, float(DRAWS))
    return Observations(("count",), counts[0]), Posterior(names, draws, ess, predictive=predictive)


def opening_rows(label: str, ours: Path, theirs: Path) -> Iterator[Row]:
    """ArviZ compresses the files that it writes, so it reads ours sooner than its own."""
    import arviz

    seconds = cpu_seconds(lambda: crnlang.load_fit(ours), 2)
    for whose, file in (("its own file", theirs), ("our file", ours / "posterior.nc")):
        peer = cpu_seconds(lambda file=file: arviz.from_netcdf(file), 2)
        yield Row(f"Open a saved fit, {label}", seconds, f"arviz.from_netcdf, of {whose}", peer)


def rows() -> Iterator[Row]:
    warnings.simplefilter("ignore", FutureWarning)
    import arviz
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    arviz._log.disabled = True  # It remarks on every single-chain summary.
    models = [crnlang.load(EXAMPLES / "telegraph.crn")]
    made = [made_up_posterior(gene) for gene in range(GENES)]

    def fit_of(genes: int) -> crnlang.Fit:
        many = genes > 1
        outcomes = [
            assess(models, data, [posterior], method="exact", gene=f"g{gene}", brief=many)
            for gene, (data, posterior) in enumerate(made[:genes])
        ]
        run = Run.of(models, seed=1, options={}, data_hash="", many_genes=many)
        return crnlang.Fit(run, outcomes)

    with tempfile.TemporaryDirectory() as name, arviz.rc_context({"data.load": "eager"}):
        folder = Path(name)
        for label, genes, repeats in (("one gene", 1, 3), (f"{GENES:,} genes", GENES, 1)):
            fit, ours = fit_of(genes), folder / f"fit-{genes}"
            theirs = arviz.from_netcdf(fit.save(ours) / "posterior.nc")

            def save_theirs(theirs=theirs, plots=genes == 1) -> None:
                theirs.to_netcdf(folder / "arviz.nc")
                for plot in (
                    (arviz.plot_posterior, arviz.plot_pair, arviz.plot_ppc) if plots else ()
                ):
                    plot(theirs)
                    plt.savefig(folder / "arviz.svg")
                    plt.close("all")

            # ArviZ's summary takes the same time for each gene, so a tenth of them is timed.
            part, scale = (theirs, 1) if genes == 1 else (theirs.isel(gene=slice(genes // 10)), 10)
            our_summary = cpu_seconds(lambda genes=genes: fit_of(genes).summary(), repeats)
            their_summary = scale * cpu_seconds(lambda part=part: arviz.summary(part), repeats)
            yield Row(f"Summary and verdict, {label}", our_summary, "arviz.summary", their_summary)
            yield Row(
                f"The same, and saving every file with the report, {label}",
                our_summary + cpu_seconds(lambda fit=fit, ours=ours: fit.save(ours), 2),
                "ArviZ: summary, to_netcdf" + (", three plots" if genes == 1 else ""),
                their_summary + cpu_seconds(save_theirs, repeats),
            )
            yield from opening_rows(label, ours, folder / "arviz.nc")

        picked = np.random.default_rng(0).integers(GENES, size=10 * GENES)
        outcomes = [replace(fit.outcomes[old], gene=f"g{new}") for new, old in enumerate(picked)]
        ours = crnlang.Fit(fit.run, outcomes).save(folder / "tenfold")
        arviz.from_netcdf(ours / "posterior.nc").to_netcdf(folder / "arviz.nc")
        yield from opening_rows(f"{len(picked):,} genes", ours, folder / "arviz.nc")


if __name__ == "__main__":
    report(rows())
