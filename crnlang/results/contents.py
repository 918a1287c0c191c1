"""What a fit holds, and its tables. Text, figures and files are all made from this."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from crnlang.results import tables
from crnlang.results.records import Outcome, Run, as_json
from crnlang.results.verdict import warnings_of


class Contents:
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
