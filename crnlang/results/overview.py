"""What the terminal, a notebook and the report all show: a heading and a few tables, as text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from crnlang.results.contents import Contents
from crnlang.results.records import IN_CONTENTION
from crnlang.results.summary import STATISTICS, digits_for, listed, number
from crnlang.results.tables import Entry, ratios_table, summary_table, with_draws

_RATIOS = "Ratios of group to reference"
_GENES_SHOWN = 10
_GENES_IN_FULL = 4  # More than these are shown by their medians alone.
_TOPOLOGIES_SHOWN = 10
_LEAST_LINK_SHOWN = 0.1  # Its probability.


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int  # This many leading columns are text; the rest are numbers.


def heading(fit: Contents) -> str:
    models = listed([card.name for card in fit.run.models])
    gene = fit.outcomes[0].gene if fit.outcomes and not fit.run.many_genes else None
    return f"{gene}: {models}" if gene else models


def facts(fit: Contents) -> list[str]:
    said = [f"method {fit.method}"] if fit.method else []
    if fit.run.many_genes and fit.genes is not None:
        counts = Counter(fit.genes["status"])
        said.append(f"{counts.pop('ok', 0):,} of {len(fit.genes):,} genes fitted")
        said += [f"{count:,} {status}" for status, count in counts.items()]
    elif rows := sum(len(outcome.data) for outcome in fit.outcomes if outcome.data):
        said.append(f"{rows:,} rows")
    if len(fit.entries) == 1:
        posterior = fit.entries[0].estimate.posterior
        said.append(f"{len(posterior.draws):,} draws")
        if posterior.tolerance is not None:
            said.append(f"tolerance {number(posterior.tolerance)}")
        said += [f"{name}: {count:,}" for name, count in posterior.counts.items() if count]
    if fit.log_evidence is not None:
        said.append(f"log evidence {fit.log_evidence:.2f}")
    return [*said, f"seed {fit.seed}"]


def overview_tables(fit: Contents) -> list[Table]:
    tables = _gene_tables(fit) if fit.run.many_genes else _fit_tables(fit)
    return [table for table in tables if table.rows]


def _fit_tables(fit: Contents) -> Iterator[Table]:
    if len(fit.run.models) > 1:
        yield _models(fit.entries)
    links = {u.name for card in fit.run.models for u in card.unknowns if u.sparse}
    summary = fit.summary()
    shown = summary if fit.links is None else summary[~summary["parameter"].isin(links)]
    yield _statistics("Posterior", shown)
    if (ratios := _likely_ratios(fit.entries)) is not None:
        yield _statistics(_RATIOS, ratios)
    if fit.links is not None:
        ranked = fit.links.sort_values("probability", ascending=False, kind="stable")
        likely = int((ranked["probability"] >= _LEAST_LINK_SHOWN).sum())
        title = f"Links: {likely} of {len(ranked)} reach probability {_LEAST_LINK_SHOWN}"
        yield _plain(title, ranked.head(max(likely, 3)).drop(columns=["source", "target"]))
    if fit.topologies is not None:
        values = {name for card in fit.run.models for name in card.names}
        first = fit.topologies.head(_TOPOLOGIES_SHOWN)
        title = f"Topologies: the first {len(first)} of {len(fit.topologies):,}"
        yield _plain(title, first.loc[:, ~first.columns.isin(values)])


def _gene_tables(fit: Contents) -> Iterator[Table]:
    entries = best_entries(fit.entries)
    if len(fit.run.models) > 1:
        wins = Counter(entry.card.name for entry in entries)
        rows = [(card.name, f"{wins[card.name]:,}") for card in fit.run.models]
        yield Table("Most probable model", ("model", "fits"), rows, 1)
    genes = list(dict.fromkeys(entry.outcome.gene for entry in entries))
    first = [entry for entry in entries if entry.outcome.gene in genes[:_GENES_SHOWN]]
    which = f" of the first {_GENES_SHOWN} genes" if len(genes) > _GENES_SHOWN else ""
    ratios = _likely_ratios([e for e in fit.entries if e.outcome.gene in genes[:_GENES_SHOWN]])
    if len(genes) <= _GENES_IN_FULL:
        yield _statistics("Posterior", summary_table(first))
    else:
        yield _medians(f"Posterior medians{which}", summary_table(first))
    if ratios is not None and len(genes) <= _GENES_IN_FULL:
        yield _statistics(_RATIOS, ratios)
    elif ratios is not None:
        yield _medians(f"{_RATIOS}; medians{which} (ratios.csv has the intervals)", ratios)


def _likely_ratios(entries: Sequence[Entry]) -> pd.DataFrame | None:
    """A model that every group rejects may still show a difference, which would mislead."""
    likely = {
        (e.outcome.gene, e.card.name) for e in entries if e.estimate.probability >= IN_CONTENTION
    }
    return ratios_table([e for e in entries if (e.outcome.gene, e.card.name) in likely])


def _medians(title: str, frame: pd.DataFrame) -> Table:
    """A row for each fit, and a column for each parameter."""
    labels = list(frame.columns[: -1 - len(STATISTICS)])
    rows: dict[tuple[str, ...], dict[str, str]] = {}
    for *key, name, median in frame[[*labels, "parameter", "q50"]].itertuples(index=False):
        rows.setdefault(tuple(key), {})[name] = number(median)
    names = list(frame["parameter"].unique())
    cells = [(*key, *(row.get(name, "") for name in names)) for key, row in rows.items()]
    return Table(title, (*labels, *names), cells, len(labels))


def best_entries(entries: Sequence[Entry]) -> list[Entry]:
    """The most probable model of each gene and group."""
    return [e for e in with_draws(entries) if e.estimate is e.outcome.estimates[e.outcome.best]]


def _models(entries: Sequence[Entry]) -> Table:
    header = [*entries[0].labels, "probability"] if entries else []
    rows = [[*entry.labels.values(), f"{entry.estimate.probability:.3f}"] for entry in entries]
    labels = len(header) - 1
    evidence = [entry.estimate.posterior.log_evidence for entry in entries]
    if any(value is not None for value in evidence):
        header.append("log evidence")
        for row, value in zip(rows, evidence, strict=True):
            row.append("" if value is None else f"{value:.2f}")
    return Table("Models", header, rows, labels)


def _statistics(title: str, frame: pd.DataFrame) -> Table:
    labels = frame.shape[1] - len(STATISTICS)
    rows = []
    for names, values in zip(
        frame.iloc[:, :labels].to_numpy(), frame.iloc[:, labels:].to_numpy(), strict=True
    ):
        mean, sd, *quantiles, ess = values
        digits = digits_for(values)
        interval = (number(quantile, digits) for quantile in quantiles)
        rows.append((*names, number(mean, digits), number(sd), *interval, f"{ess:.0f}"))
    return Table(title, list(frame.columns), rows, labels)


def _plain(title: str, frame: pd.DataFrame) -> Table:
    numeric = [pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes]
    rows = [
        [number(value) if isinstance(value, float) else str(value) for value in row]
        for row in frame.itertuples(index=False)
    ]
    return Table(title, list(frame.columns), rows, [*numeric, True].index(True))
