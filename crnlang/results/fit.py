"""The result of `infer` and `discover`."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from crnlang.errors import DataError, OptionError
from crnlang.labels import unique_names
from crnlang.results.contents import Contents
from crnlang.results.overview import best_entries
from crnlang.results.summary import STATISTICS
from crnlang.results.terminal import as_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Fit(Contents):
    """Posteriors for one or many genes, groups and models, with the verdict on each.

    Every table has leading `gene`, `group` and `model` columns where those vary. A table that
    does not apply, such as `links` without a sparse prior, is None.
    """

    def save(self, path: str | PathLike[str], force: bool = False) -> Path:
        """Write the results folder. One that holds anything else is refused without `force`."""
        from crnlang.results.writing import save_fit

        save_fit(self, Path(path), force)
        return Path(path)

    def plot(
        self,
        kind: str | None = None,
        *,
        gene: str | None = None,
        group: str | None = None,
        model: str | None = None,
    ) -> "Figure":
        """One of the report's figures, for matplotlib; by default the first that applies.

        The kinds are genes, models, ratios, network, links, overview, topologies, marginals,
        predictive, trend, joint, pairs and trace.
        """
        from crnlang.results.figures.catalogue import choose_chart
        from crnlang.results.figures.paper import as_figure

        return as_figure(choose_chart(self, kind, {"gene": gene, "group": group, "model": model}))

    def annotate(self, adata: Any, prefix: str = "") -> None:
        """Add columns such as `burst_size_q50` to `adata.var`, from each gene's best model."""
        if self.genes is None:
            raise OptionError("only a fit of named genes can annotate them", help="use `genes=`")
        places = {name: place for place, name in enumerate(_gene_names(adata.var, self.genes))}
        columns: dict[str, Any] = {}
        for entry in best_entries(self.entries):
            if (place := places.get(entry.outcome.gene or "")) is None:
                continue
            group = "" if entry.outcome.group is None else f"_{entry.outcome.group}"
            for name, row in zip(entry.card.names, entry.estimate.statistics, strict=True):
                for statistic, value in zip(STATISTICS, row, strict=True):
                    key = f"{prefix}{name}_{statistic}{group}"
                    if key not in columns:
                        columns[key] = np.full(len(adata.var), np.nan)
                    columns[key][place] = value
        verdicts = self.genes.set_index("gene").reindex(list(places)).fillna("")
        for column in ("status", "reason"):
            columns[f"{prefix}fit_{column}"] = np.full(len(adata.var), "", dtype=object)
            columns[f"{prefix}fit_{column}"][list(places.values())] = verdicts[column]
        for key, values in columns.items():
            adata.var[key] = values

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        from crnlang.results.report import notebook_view

        return notebook_view(self)


def _gene_names(var: pd.DataFrame, genes: pd.DataFrame) -> list[str]:
    """The index of `var`, or the column of it, that names the most fitted genes."""
    columns = (var.index, *(var[key] for key in var.columns))
    options = [unique_names([str(name) for name in column]) for column in columns]
    best = max(options, key=lambda names: genes["gene"].isin(names).sum())
    if not genes["gene"].isin(best).any():
        raise DataError("none of the fitted genes is in `adata.var`")
    return list(best)
