"""Figures of the data against data simulated from the posterior."""

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np

from crnlang.arrays import Floats
from crnlang.observations import Observations
from crnlang.results.figures.axes import from_zero, spanning
from crnlang.results.figures.marks import Chart, Dots, Key, Line, Mark, Panel, band
from crnlang.results.misfit import ks_distances, stacked
from crnlang.results.strata import strata, varying_conditions
from crnlang.results.style import BLUE, GREY, INK, colour
from crnlang.results.tables import Entry

_MOST_PANELS = 24
_MOST_BINS = 40
_MOST_DOTS = 1000
_MOST_CURVES = 8
_BAND = (0.05, 0.5, 0.95)
_PREDICTED = Key("predicted, with 90% band", BLUE, "line")


def _compared(entry: Entry) -> tuple[Observations, Floats] | None:
    data, predictive = entry.outcome.data, entry.estimate.posterior.predictive
    if data is None or predictive is None:
        return None
    data = data.take(predictive.rows)
    stack = stacked(data, predictive.values)
    return (data, stack) if len(stack) > 1 else None


def _observables(data: Observations, stack: Floats) -> Iterator[tuple[str, Observations, Floats]]:
    """Each observable's name, the rows that have it, and its stack on those rows."""
    for column, name in enumerate(data.names):
        rows = np.flatnonzero(~np.isnan(data.values[:, column]))
        if len(rows):
            yield name, data.take(rows), stack[:, rows, column]


def _axis_name(condition: str, entry: Entry) -> str:
    return "cell age" if condition == "time" and entry.card.divides else condition


def predictive(entry: Entry) -> Chart | None:
    if not (compared := _compared(entry)):
        return None
    if entry.card.dynamics == "ode" and any(varying_conditions(compared[0])):
        return _curves(*compared)
    panels = list(islice(_histograms(entry, *compared), _MOST_PANELS))
    caption = (
        "The data against data sets simulated from the posterior. KS is the largest gap between "
        "their distribution functions."
    )
    columns, size = (4, (108, 74)) if len(panels) > 6 else (3, (150, 92))
    size = (260, 130) if len(panels) == 1 else size
    legend = [Key("observed", GREY), _PREDICTED]
    return Chart("Predicted against observed", caption, panels, columns, size, legend)


def _histograms(entry: Entry, data: Observations, stack: Floats) -> Iterator[Panel]:
    for name, rows, values in _observables(data, stack):
        condition = next(varying_conditions(rows), None)
        parts = strata(_axis_name(condition[0], entry), condition[1]) if condition else []
        if not parts or len(parts) * len(data.names) > _MOST_PANELS:
            yield _histogram(name, values, "")
        else:
            yield from (_histogram(name, values[:, part.rows], f"{part.label}, ") for part in parts)


def _histogram(name: str, stack: Floats, where: str) -> Panel:
    low = min(stack[0].min(), np.quantile(stack[1:], 0.005))
    high = max(np.quantile(stack[0], 0.995), np.quantile(stack[1:], 0.995))
    most = int(np.clip(1.5 * np.sqrt(stack.shape[1]), 10, _MOST_BINS))
    counts = bool((stack[0] % 1 == 0).all() and (stack[1] % 1 == 0).all())
    if counts:
        width, start = np.ceil((high - low + 1) / most), np.floor(low) - 0.5
        edges = start + width * np.arange(np.ceil((high - start) / width) + 1)
    else:
        edges = np.linspace(low, high if high > low else low + 1, most + 1)
    shares = np.array([np.diff(row.searchsorted(edges)) for row in np.sort(stack)]) / stack.shape[1]
    least, _, greatest = np.quantile(shares[1:], _BAND, axis=0)
    middles = (edges[1:] + edges[:-1]) / 2
    marks: list[Mark] = [
        band(np.repeat(edges, 2)[1:-1], 0, np.repeat(shares[0], 2), GREY, 0.5),
        band(middles, least, greatest, BLUE, 0.22),
        Line(middles, shares[1:].mean(axis=0), BLUE),
    ]
    across = spanning(edges, name, margin=0, whole=counts)
    title = f"{where}KS {ks_distances(stack)[0]:.2f}"
    return Panel(across, from_zero([shares[0], greatest], "share of cells"), marks, title)


def _curves(data: Observations, stack: Floats) -> Chart:
    (along, x), *others = varying_conditions(data)
    settings = np.column_stack([np.zeros(len(data)), *(column for _, column in others)])
    distinct = np.unique(settings, axis=0)[:_MOST_CURVES]
    panels = []
    for column, name in enumerate(data.names[:_MOST_PANELS]):
        marks: list[Mark] = []
        heights = [stack[0, :, column]]
        for index, setting in enumerate(distinct):
            rows = (settings == setting).all(axis=1) & ~np.isnan(stack[0, :, column])
            if rows.any():
                curve, top = _curve(x[rows], stack[:, rows, column], index, lone=not others)
                marks += curve
                heights.append(top)
        panels.append(Panel(spanning(x, along), spanning(np.concatenate(heights), name), marks))
    labels = (
        ", ".join(f"{name} {value:g}" for (name, _), value in zip(others, row[1:], strict=True))
        for row in distinct
    )
    legend = [Key(label, colour(index), "line") for index, label in enumerate(labels) if label]
    caption = (
        "The data (dots), with the median and the 90% band of data simulated from the posterior."
    )
    size = (260, 130) if len(panels) == 1 else (150, 100)
    legend = legend or [Key("observed", INK, "dot"), _PREDICTED]
    return Chart("Predicted against observed", caption, panels, 3, size, legend)


def _curve(x: Floats, stack: Floats, index: int, lone: bool) -> tuple[list[Mark], Floats]:
    levels = np.unique(x)
    low, median, high = np.array([np.quantile(stack[1:, x == at], _BAND) for at in levels]).T
    marks: list[Mark] = [
        band(levels, low, high, colour(index), 0.22),
        Line(levels, median, colour(index)),
        Dots(x, stack[0], INK if lone else colour(index), 1.6, 0.8),
    ]
    return marks, np.append(low, high)


def trend(entry: Entry) -> Chart | None:
    """The mean and the spread by time, by cell age, or by an input."""
    if entry.card.dynamics == "ode" or not (compared := _compared(entry)):
        return None
    panels = []
    for name, rows, values in _observables(*compared):
        for condition, column in varying_conditions(rows):
            parts = strata(condition, column)
            x = [part.level for part in parts]
            for word, statistic in (("mean", np.mean), ("sd", np.std)):
                series = np.array([statistic(values[:, part.rows], axis=1) for part in parts]).T
                low, median, high = np.quantile(series[1:], _BAND, axis=0)
                marks: list[Mark] = [band(x, low, high, BLUE, 0.22), Line(x, median, BLUE)]
                marks.append(Dots(x, series[0], INK, 2.2))
                upward = spanning([series[0], low, high], f"{word} of {name}")
                panels.append(Panel(spanning(x, _axis_name(condition, entry)), upward, marks))
    title = "Over the cell cycle" if entry.card.divides else "Across conditions"
    caption = (
        "The mean and the standard deviation of the cells, against their posterior predictions."
    )
    legend = [Key("observed", INK, "dot"), _PREDICTED]
    return Chart(title, caption, panels[:12], 2, (200, 105), legend) if panels else None


def joint(entry: Entry) -> Chart | None:
    if entry.card.dynamics == "ode" or not (compared := _compared(entry)):
        return None
    data, stack = compared
    panels: list[Panel] = []
    for pair in islice(combinations(range(len(data.names)), 2), 3):
        both = stack[:2, ~np.isnan(stack[0][:, pair]).any(axis=1)][:, :, pair]
        if both.shape[1] > 2:
            panels += _scatters(both, data.names[pair[0]], data.names[pair[1]])
    caption = (
        "Two observables in the same cells, observed and in one simulated data set, with their "
        "correlations. Counts are jittered."
    )
    return Chart("Joint distribution", caption, panels, 2, (165, 150)) if panels else None


def _scatters(both: Floats, across: str, upward: str) -> Iterator[Panel]:
    generator = np.random.default_rng(0)
    shown = both[:, generator.permutation(both.shape[1])[:_MOST_DOTS]]
    shown = shown + generator.uniform(-0.35, 0.35, shown.shape) * (both % 1 == 0).all(axis=(0, 1))
    x, y = spanning(shown[..., 0], across), spanning(shown[..., 1], upward)
    for index, (word, ink) in enumerate((("observed", INK), ("predicted", BLUE))):
        with np.errstate(all="ignore"):
            correlation = np.corrcoef(both[index].T)[0, 1]
        title = word if np.isnan(correlation) else f"{word}, r = {correlation:.2f}"
        yield Panel(x, y, [Dots(shown[index, :, 0], shown[index, :, 1], ink, 1.3, 0.35)], title)
