"""Figures that compare models, groups and genes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from crnlang.arrays import Floats
from crnlang.results.figures.axes import Axis, spanning
from crnlang.results.figures.marks import Chart, Dots, Key, Line, Mark, Panel, Text, band
from crnlang.results.figures.parameters import wants_log
from crnlang.results.overview import best_entries
from crnlang.results.style import BLUE, GREY, RED, colour
from crnlang.results.summary import MEDIAN
from crnlang.results.tables import Entry, ratios_table

_ROW_HEIGHT = 15
_MOST_ROWS = 40


def row_axis(labels: Sequence[str]) -> Axis:
    """An axis of named rows, from the top down."""
    return Axis(len(labels) - 0.4, -0.6, ticks=list(enumerate(labels)))


def probability_bars(labels: Sequence[str], values: Sequence[float], inks: Sequence[str]) -> Chart:
    marks: list[Mark] = []
    for row, (value, ink) in enumerate(zip(values, inks, strict=True)):
        marks.append(band([0, value], row - 0.32, row + 0.32, ink, 0.75))
        marks.append(Text(value + 0.015, row, f"{value:.2f}", align="left"))
    across = replace(spanning([0, 1], "probability", margin=0), high=1.1)
    size = (260, _ROW_HEIGHT * len(labels) + 6)
    return Chart("", "", [Panel(across, row_axis(labels), marks)], size=size)


def models(entries: Sequence[Entry]) -> Chart | None:
    if not entries or "model" not in entries[0].labels:
        return None
    shares: dict[str, list[float]] = {}
    for entry in entries:
        group = f" ({entry.outcome.group})" if entry.outcome.group is not None else ""
        shares.setdefault(entry.card.name + group, []).append(entry.estimate.probability)
    means = [float(np.mean(values)) for values in shares.values()]
    caption = "Posterior probabilities, from equal prior ones"
    caption += ", averaged over the genes." if max(map(len, shares.values())) > 1 else "."
    bars = probability_bars(list(shares), means, [BLUE] * len(means))
    return replace(bars, title="Model probabilities", caption=caption)


def _headline_pair(entries: Sequence[Entry]) -> tuple[str, str] | None:
    """Burst frequency and size where the model reports them; or else its first two results."""
    card = entries[0].card
    names = [n for n in (*card.reports, *card.names) if all(n in e.card.names for e in entries)]
    named = [next((n for n in names if word in n.lower()), None) for word in ("freq", "size")]
    chosen = list(dict.fromkeys(name for name in (*named, *names) if name))
    return (chosen[0], chosen[1]) if len(chosen) > 1 else None


def genes(entries: Sequence[Entry]) -> Chart | None:
    entries = best_entries(entries)
    if len({entry.outcome.gene for entry in entries}) < 2 or not (pair := _headline_pair(entries)):
        return None
    medians = np.array(
        [
            [e.estimate.statistics[e.card.names.index(name), MEDIAN] for name in pair]
            for e in entries
        ]
    )
    if entries[0].outcome.group is None:
        misfit = (any(f.kind == "misfit" for f in e.estimate.findings) for e in entries)
        classes = ["model does not fit" if flagged else "no misfit found" for flagged in misfit]
        inks = {"no misfit found": BLUE, "model does not fit": RED}
    else:
        classes = [entry.outcome.group or "" for entry in entries]
        inks = {group: colour(index) for index, group in enumerate(dict.fromkeys(classes))}
    names = [entry.outcome.gene or "" for entry in entries]
    chart = _gene_scatter(medians, pair, names, classes, inks)
    caption = "Each gene's posterior medians. Hover over a dot for its name."
    return replace(chart, title=f"{pair[1]} against {pair[0]}", caption=caption)


def _gene_scatter(
    points: Floats,
    labels: Sequence[str],
    names: Sequence[str],
    classes: Sequence[str],
    inks: dict[str, str],
) -> Chart:
    radius, opacity = (2.4, 0.7) if len(points) < 500 else (1.6, 0.5)
    marks, legend = [], []
    for label, ink in inks.items():
        rows = [row for row, each in enumerate(classes) if each == label]
        if rows:
            across, upward = points[rows].T
            marks.append(Dots(across, upward, ink, radius, opacity, [names[r] for r in rows]))
            legend.append(Key(f"{label} ({len(rows):,})", ink, "dot"))
    x, y = (spanning(v, label, wants_log(v)) for v, label in zip(points.T, labels, strict=True))
    return Chart("", "", [Panel(x, y, marks)], size=(340, 250), legend=legend)


def ratios(entries: Sequence[Entry]) -> Chart | None:
    entries = best_entries(entries) if entries and "gene" in entries[0].labels else entries
    if (table := ratios_table(entries)) is None:
        return None
    table["pair"] = table["group"] + " / " + table["reference"]
    if "gene" in table and table["gene"].nunique() > 1:
        return _gene_ratios(table, _headline_pair(entries))
    table = table.head(_MOST_ROWS)
    if "model" in table:
        table["parameter"] += " (" + table["model"] + ")"
    inks = {pair: colour(index) for index, pair in enumerate(table["pair"].unique())}
    ends = table[["q2.5", "q97.5"]].to_numpy()
    marks: list[Mark] = [Line([1, 1], [-1, len(table)], GREY, 0.8, dashed=True)]
    for row, (pair, median) in enumerate(zip(table["pair"], table["q50"], strict=True)):
        marks += [Line(ends[row], [row, row], inks[pair]), Dots([median], [row], inks[pair], 2.6)]
    across = spanning(np.append(ends, 1), "ratio", log=bool((ends > 0).all()))
    return Chart(
        "Ratios between groups",
        "Posterior medians and 95% intervals. One that excludes 1 is evidence of a difference.",
        [Panel(across, row_axis(list(table["parameter"])), marks)],
        size=(280, _ROW_HEIGHT * len(table) + 6),
        legend=[Key(pair, ink, "dot") for pair, ink in inks.items()],
    )


def _gene_ratios(table: pd.DataFrame, pair: tuple[str, str] | None) -> Chart | None:
    if pair is None:
        return None
    first = table["pair"].iloc[0]
    x, y = (table[(table["pair"] == first) & (table["parameter"] == name)] for name in pair)
    differs = [((part["q2.5"] > 1) | (part["q97.5"] < 1)).to_numpy() for part in (x, y)]
    inks = {"neither differs": GREY, pair[0]: BLUE, pair[1]: RED, "both": colour(2)}
    classes = [list(inks)[code] for code in differs[0] + 2 * differs[1]]
    points = np.column_stack([x["q50"], y["q50"]])
    labels = [f"{name}, {first}" for name in pair]
    chart = _gene_scatter(points, labels, list(x["gene"]), classes, inks)
    caption = "Each gene's median ratios, coloured by which of the 95% intervals exclude 1."
    return replace(chart, title="Ratios between groups", caption=caption)
