"""A fit's tables, with the columns of its CSV files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from crnlang.arrays import Floats
from crnlang.results.cards import ModelCard
from crnlang.results.records import Estimate, Outcome, Run
from crnlang.results.summary import STATISTICS, summarise

_MOST_GROUPS_PAIRED = 6  # More groups than this are each compared with the first alone.


@dataclass(frozen=True)
class Entry:
    """One model fitted to one gene in one group, and the leading columns that name it."""

    labels: dict[str, str]
    card: ModelCard
    outcome: Outcome
    estimate: Estimate


def entries_of(run: Run, outcomes: Sequence[Outcome]) -> list[Entry]:
    entries = []
    for outcome in outcomes:
        labels = {"gene": outcome.gene or ""} if run.many_genes else {}
        if outcome.group is not None:
            labels["group"] = outcome.group
        for card, estimate in zip(run.models, outcome.estimates, strict=False):
            model = {"model": card.name} if len(run.models) > 1 else {}
            entries.append(Entry(labels | model, card, outcome, estimate))
    return entries


def with_draws(entries: Sequence[Entry]) -> list[Entry]:
    return [entry for entry in entries if len(entry.estimate.posterior.draws)]


def _labelled(
    frame: pd.DataFrame, labels: Sequence[dict[str, str]], lengths: Sequence[int]
) -> pd.DataFrame:
    for place, key in enumerate(labels[0] if labels else ()):
        column = np.repeat(np.array([each[key] for each in labels], dtype=object), lengths)
        frame.insert(place, key, column, allow_duplicates=True)
    return frame


def _statistics_table(parts: Sequence[tuple[dict[str, str], ModelCard, Floats]]) -> pd.DataFrame:
    values = np.concatenate([np.empty((0, len(STATISTICS))), *(rows for *_, rows in parts)])
    frame = pd.DataFrame(values, columns=list(STATISTICS))
    frame.insert(0, "parameter", [name for _, card, _ in parts for name in card.names])
    return _labelled(frame, [labels for labels, *_ in parts], [len(rows) for *_, rows in parts])


def summary_table(entries: Sequence[Entry]) -> pd.DataFrame:
    return _statistics_table(
        [(e.labels, e.card, e.estimate.statistics) for e in with_draws(entries)]
    )


def draws_table(entries: Sequence[Entry]) -> pd.DataFrame:
    entries = with_draws(entries)
    names = list(dict.fromkeys(name for entry in entries for name in entry.card.names))
    lengths = [len(entry.estimate.posterior.draws) for entry in entries]
    values = np.full((sum(lengths), len(names)), np.nan)
    for entry, end, length in zip(entries, np.cumsum(lengths), lengths, strict=True):
        columns = [names.index(name) for name in entry.card.names]
        values[end - length : end, columns] = entry.estimate.posterior.draws
    return _labelled(pd.DataFrame(values, columns=names), [e.labels for e in entries], lengths)


def models_table(entries: Sequence[Entry]) -> pd.DataFrame:
    frame = pd.DataFrame({"probability": [entry.estimate.probability for entry in entries]})
    labels = [entry.labels | {"model": entry.card.name} for entry in entries]
    return _labelled(frame, labels, [1] * len(entries))


def method_table(entries: Sequence[Entry], name: str) -> pd.DataFrame | None:
    """A table that the method made itself, such as `links`."""
    entries = [entry for entry in entries if name in entry.estimate.posterior.tables]
    if not entries:
        return None
    parts = [entry.estimate.posterior.tables[name] for entry in entries]
    frame = pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)
    return _labelled(frame, [entry.labels for entry in entries], list(map(len, parts)))


def ratios_table(entries: Sequence[Entry]) -> pd.DataFrame | None:
    """Each parameter and report in one group, over its value in an earlier one."""
    alike: dict[tuple[str | None, str], list[Entry]] = {}
    for entry in with_draws(entries):
        alike.setdefault((entry.outcome.gene, entry.card.name), []).append(entry)
    parts = [_ratio(top, bottom) for groups in alike.values() for bottom, top in _pairs(groups)]
    return _statistics_table(parts) if parts else None


def _pairs(groups: Sequence[Entry]) -> Iterator[tuple[Entry, Entry]]:
    if len(groups) <= _MOST_GROUPS_PAIRED:
        return combinations(groups, 2)
    return ((groups[0], other) for other in groups[1:])


def _ratio(top: Entry, bottom: Entry) -> tuple[dict[str, str], ModelCard, Floats]:
    above, below = top.estimate.posterior, bottom.estimate.posterior
    count = min(len(above.draws), len(below.draws))
    # The groups are independent, but a sampler may list its draws in any order.
    shuffle = np.random.default_rng(0).permutation
    numerator = above.draws[shuffle(len(above.draws))[:count]].astype(np.float64)
    with np.errstate(all="ignore"):
        ratios = numerator / below.draws[shuffle(len(below.draws))[:count]]
    labels = top.labels | {"reference": bottom.labels["group"]}
    return labels, top.card, summarise(ratios, np.minimum(above.ess, below.ess))


def verdict_lines(run: Run, outcome: Outcome) -> list[str]:
    """What is wrong with one outcome, each line naming its group and model where they vary."""
    group = "" if outcome.group is None else f"group {outcome.group}: "
    if outcome.status != "ok":
        return [group + (f"{outcome.status}: " if group else "") + outcome.reason]
    models: dict[str, list[str]] = {}
    for card, estimate in zip(run.models, outcome.estimates, strict=True):
        for finding in estimate.findings:
            models.setdefault(str(finding), []).append(card.name)
    return [
        group + ("" if len(names) == len(run.models) else f"model {', '.join(names)}: ") + text
        for text, names in models.items()
    ]


def genes_table(run: Run, outcomes: Sequence[Outcome]) -> pd.DataFrame:
    """A gene is `ok` if any of its groups was fitted. Its `reason` is then the verdict."""
    by_gene: dict[str | None, list[Outcome]] = {}
    for outcome in outcomes:
        by_gene.setdefault(outcome.gene, []).append(outcome)
    rows = []
    for gene, groups in by_gene.items():
        status = min((o.status for o in groups), key=("ok", "failed", "skipped").index)
        reason = " ".join(line for outcome in groups for line in verdict_lines(run, outcome))
        rows.append((gene, status, reason))
    return pd.DataFrame(rows, columns=["gene", "status", "reason"])
