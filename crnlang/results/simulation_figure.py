"""The figure of a simulation: each observable's distribution, or its course in time."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from crnlang.arrays import Floats
from crnlang.results.style import colour, paper_style

MAX_PANELS = 24
_MOST_HISTOGRAMS = 4  # With more times than this, time goes on the horizontal axis.
_MOST_BINS = 60
_SHOWN_PATHS = 3
_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)


def save_simulation(table: pd.DataFrame, observables: int, title: str, path: Path) -> None:
    """`table` is from `simulate`: of cells, or of outcomes with their probabilities."""
    of_cells = table.columns[0] == "cell"
    names = list(table.columns[1 + of_cells :][: min(observables, MAX_PANELS)])
    weights = np.ones(len(table)) if of_cells else table["probability"].to_numpy()
    groups = {float(t): rows for t, rows in table.groupby("time").indices.items()}  # type: ignore[arg-type]
    tracked = of_cells and len(groups) > 1 and not table["cell"].is_unique
    columns = min(len(names), 3)
    rows = math.ceil(len(names) / columns)
    with paper_style():
        size = (3.4 * columns + 0.8, 2.6 * rows + 0.4)
        figure = Figure(figsize=size, layout="constrained")
        figure.suptitle(title + (f" (first {MAX_PANELS})" if observables > MAX_PANELS else ""))
        for index, name in enumerate(names):
            axes, values = figure.add_subplot(rows, columns, index + 1), table[name].to_numpy()
            samples = {time: (values[some], weights[some]) for time, some in groups.items()}
            if len(groups) > _MOST_HISTOGRAMS or tracked or 1 < len(groups) == len(table):
                _draw_course(axes, samples, colour(index), tracked)
                axes.set(xlabel="time", ylabel=name)
            else:
                _draw_histograms(axes, samples, _bin_edges(values, weights))
                axes.set(xlabel=name, ylabel="share of cells")
            if index == 0 and axes.get_legend_handles_labels()[0]:
                figure.legend(loc="outside lower center", ncols=_MOST_HISTOGRAMS)
        figure.savefig(path, dpi=200)


Samples = dict[float, tuple[Floats, Floats]]  # At each time, values and their weights.


def _quantiles(values: Floats, weights: Floats, levels: tuple[float, ...]) -> Floats:
    return np.asarray(np.quantile(values, levels, weights=weights, method="inverted_cdf"), float)


def _bin_edges(values: Floats, weights: Floats) -> Floats:
    low, high = _quantiles(values, weights, (1e-4, 1 - 1e-4))
    if values.dtype.kind != "i":
        return np.histogram_bin_edges(values, min(_MOST_BINS, math.isqrt(len(values)) + 1))
    width = math.ceil((high - low + 1) / _MOST_BINS)
    return np.arange(low - 0.5, high + width, width)


def _draw_histograms(axes: Axes, samples: Samples, edges: Floats) -> None:
    for index, (time, (values, weights)) in enumerate(samples.items()):
        shares = np.histogram(values, edges, weights=weights / weights.sum())[0]
        label = f"t = {time:g}" if len(samples) > 1 else None
        axes.stairs(shares, edges, color=colour(index), linewidth=1.2, label=label)
        axes.stairs(shares, edges, color=colour(index), fill=True, alpha=0.2)


def _draw_course(axes: Axes, samples: Samples, ink: str, tracked: bool) -> None:
    times, groups = list(samples), list(samples.values())
    means = [np.average(values, weights=weights) for values, weights in groups]
    if all(values.min() == values.max() for values, _ in groups):
        axes.plot(times, means, color=ink)
        return
    low, lower, _, upper, high = np.array([_quantiles(*group, _LEVELS) for group in groups]).T
    axes.fill_between(times, low, high, color=ink, alpha=0.13, linewidth=0, label="90% of cells")
    axes.fill_between(times, lower, upper, color=ink, alpha=0.22, linewidth=0, label="50%")
    axes.plot(times, means, color=ink, label="mean")
    if tracked:
        paths = np.array([values[:_SHOWN_PATHS] for values, _ in groups])
        axes.plot(times, paths, color="black", alpha=0.45, linewidth=0.5)
