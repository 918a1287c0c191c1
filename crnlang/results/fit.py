"""The result of `infer` and `discover`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from crnlang.data.matrix import unique_names
from crnlang.errors import DataError, OptionError
from crnlang.results import tables
from crnlang.results.overview import best_entries
from crnlang.results.records import Outcome, Run, as_json
from crnlang.results.summary import STATISTICS
from crnlang.results.terminal import as_text
from crnlang.results.verdict import warnings_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Fit:
    """Posteriors for one or many genes, groups and models, with the verdict on each.

    Every table has leading `gene`, `group` and `model` columns where those vary. A table that
    does not apply, such as `links` without a sparse prior, is None.
    """

    def __init__(
        self,
        run: Run,
        outcomes: Sequence[Outcome],
        notes: Sequence[str] = (),
        details: Mapping[str, Any] | None = None,
    ) -> None:
        self.run = run
        self.outcomes = tuple(outcomes)
        self.notes = tuple(notes)
        self.details = as_json(details or {})
        self.entries = tables.entries_of(run, self.outcomes)

    def summary(self) -> pd.DataFrame:
        """The mean, sd, 95% interval, median and effective draws of each parameter and report."""
        return tables.summary_table(self.entries)

    @cached_property
    def draws(self) -> pd.DataFrame:
        """Equally weighted draws, with a column for each parameter and report."""
        return tables.draws_table(self.entries)

    @cached_property
    def models(self) -> pd.DataFrame:
        """The posterior probability of every model."""
        return tables.models_table(self.entries)

    @cached_property
    def links(self) -> pd.DataFrame | None:
        return tables.method_table(self.entries, "links")

    @cached_property
    def topologies(self) -> pd.DataFrame | None:
        return tables.method_table(self.entries, "topologies")

    @cached_property
    def ratios(self) -> pd.DataFrame | None:
        """The summary of each parameter and report in `group` over its value in `reference`."""
        return tables.ratios_table(self.entries)

    @cached_property
    def genes(self) -> pd.DataFrame | None:
        """The status of every gene asked for, with its verdict or the reason it has no fit."""
        named = self.run.many_genes or any(outcome.gene is not None for outcome in self.outcomes)
        return tables.genes_table(self.run, self.outcomes) if named else None

    @property
    def warnings(self) -> list[str]:
        """The verdict: each reason to doubt the result, and what to do. Empty if none was found."""
        return [*self.notes, *warnings_of(self.run, self.outcomes)]

    @property
    def log_evidence(self) -> float | None:
        """The log probability of the data, from the exact method on one model and one data set."""
        lone = len(self.entries) == 1 and not self.run.many_genes
        return self.entries[0].estimate.posterior.log_evidence if lone else None

    @property
    def method(self) -> str:
        """The method used; for most genes, if they differ."""
        used = Counter(outcome.method for outcome in self.outcomes if outcome.method)
        return used.most_common(1)[0][0] if used else str(self.run.options.get("method", ""))

    @property
    def seed(self) -> int:
        return self.run.seed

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
