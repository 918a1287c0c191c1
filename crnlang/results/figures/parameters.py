"""Figures of the parameters: marginals against priors, pairs, and the sampler's progress."""

from collections.abc import Sequence

import numpy as np

from crnlang.arrays import Floats
from crnlang.results.cards import PRIOR_LEVELS, Unknown
from crnlang.results.figures.axes import Axis, hidden, spanning
from crnlang.results.figures.marks import Chart, Dots, Key, Line, Mark, Panel, band
from crnlang.results.style import BLUE, GREY, colour
from crnlang.results.summary import HIGH, LOW, MEDIAN, digits_for, number
from crnlang.results.tables import Entry

_MOST_MARGINALS = 24
_MOST_PAIRED = 6
_MOST_TRACED = 8
_MOST_DOTS = 600
_GRID = 160


def marginals(entries: Sequence[Entry]) -> Chart | None:
    """One model's marginals, in one or several groups."""
    card = entries[0].card
    panels = [p for column in _worth_showing(entries[0]) if (p := _marginal(entries, column))]
    legend = [Key(e.outcome.group or "posterior", colour(i)) for i, e in enumerate(entries)]
    caption = "Posterior densities, darker over the central 95%, with priors on the same scale."
    if len(entries) == 1:
        caption += " Above each are the median and that interval."
    if len(card.names) > len(panels):
        caption += f" {len(panels)} of {len(card.names)} are shown; summary.csv has all."
    legend.append(Key("prior", GREY, "dashed"))
    columns, size = (4, (130, 86)) if len(panels) in (4, 7, 8) else (3, (170, 92))
    return Chart("Marginals", caption, panels, columns, size, legend) if panels else None


def _worth_showing(entry: Entry) -> list[int]:
    """Every column but those of links that may be absent, whose spike at 0 would hide all else."""
    draws = entry.estimate.posterior.draws
    absent = [
        column
        for column, unknown in enumerate(entry.card.unknowns)
        if unknown.sparse and np.mean(np.abs(draws[:, column]) >= unknown.threshold) < 0.9
    ]
    return [column for column in range(draws.shape[1]) if column not in absent][:_MOST_MARGINALS]


def wants_log(values: Floats) -> bool:
    """For a quantity that has no prior to say so."""
    if not len(values) or values.min() <= 0:
        return False
    low, high = np.quantile(values, [0.025, 0.975])
    return bool(high > 5 * low)


def _marginal(entries: Sequence[Entry], column: int) -> Panel | None:
    card = entries[0].card
    unknown = card.unknowns[column] if column < len(card.unknowns) else None
    samples = [entry.estimate.posterior.draws[:, column].astype(np.float64) for entry in entries]
    samples = [sample[np.isfinite(sample)] for sample in samples]
    if not all(map(len, samples)):
        return None
    together = np.concatenate(samples)
    log = unknown.logarithmic and together.min() > 0 if unknown else wants_log(together)
    axis = _marginal_axis(together, card.names[column], bool(log), unknown)
    shares = np.linspace(0, 1, _GRID)
    grid = (
        np.geomspace(axis.low, axis.high, _GRID) if log else np.linspace(axis.low, axis.high, _GRID)
    )
    densities = [_density(axis.share(sample)) for sample in samples]
    marks: list[Mark] = []
    for index, (entry, density) in enumerate(zip(entries, densities, strict=True)):
        low, high = axis.share(entry.estimate.statistics[column, [LOW, HIGH]])
        central = (shares >= low) & (shares <= high)
        marks.append(band(grid, 0, density, colour(index), 0.15))
        marks.append(band(grid[central], 0, density[central], colour(index), 0.3))
        marks.append(Line(grid, density, colour(index)))
    if unknown and not unknown.sparse:
        marks.append(_prior_curve(unknown, axis))
    row = entries[0].estimate.statistics[column]
    low, median, high = (number(row[which], digits_for(row)) for which in (LOW, MEDIAN, HIGH))
    title = f"{median} ({low} to {high})" if len(entries) == 1 else ""
    return Panel(axis, hidden(0, 1.06 * max(np.max(densities), 1)), marks, title)


def _marginal_axis(values: Floats, name: str, log: bool, unknown: Unknown | None) -> Axis:
    """Wide enough to show some of the prior, and never beyond its bounds."""
    wide = spanning(np.quantile(values, [0.002, 0.998]), name, log, 0.4 if unknown else 0.2)
    least, most = (unknown and unknown.bounds) or (0 if values.min() >= 0 else -np.inf, np.inf)
    return spanning([max(wide.low, least), min(wide.high, most)], name, log, margin=0)


def _density(shares: Floats) -> Floats:
    """A Gaussian kernel estimate on the axis, reflected at its ends, which may be bounds."""
    step = 1 / (_GRID - 1)
    counts, _ = np.histogram(shares, _GRID, (-step / 2, 1 + step / 2))
    counts[[0, -1]] *= 2  # Half of each end bin lies off the axis.
    spread = min(shares.std(), float(np.subtract(*np.quantile(shares, [0.75, 0.25]))) / 1.34)
    width = np.clip(1.1 * spread * len(shares) ** -0.2 / step, 0.8, _GRID / 8)
    reach = int(3.5 * width) + 1
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)
    smooth = np.convolve(np.pad(counts, reach, mode="reflect"), kernel / kernel.sum(), "valid")
    return np.asarray(smooth / (len(shares) * step), dtype=np.float64)


def _prior_curve(unknown: Unknown, axis: Axis) -> Line:
    knots = np.array(unknown.quantiles)
    with np.errstate(all="ignore"):
        density = np.diff(PRIOR_LEVELS) / np.diff(axis.share(knots))
    grid = (np.geomspace if axis.log else np.linspace)(axis.low, axis.high, _GRID // 2)
    middles = (axis.share(knots[1:]) + axis.share(knots[:-1])) / 2
    return Line(grid, np.interp(axis.share(grid), middles, density), GREY, 1.1, dashed=True)


def _ordinary(entry: Entry, most: int) -> list[tuple[int, Unknown]]:
    return [(i, unknown) for i, unknown in enumerate(entry.card.unknowns) if not unknown.sparse][
        :most
    ]


def pairs(entry: Entry) -> Chart | None:
    chosen = _ordinary(entry, _MOST_PAIRED)
    if len(chosen) < 2:
        return None
    draws = entry.estimate.posterior.draws
    draws = draws[np.linspace(0, len(draws) - 1, min(len(draws), _MOST_DOTS)).astype(int)]
    values = [draws[:, column] for column, _ in chosen]
    axes = [spanning(draws[:, column], u.name, u.logarithmic) for column, u in chosen]
    panels = [
        Panel(axes[x], axes[y], [Dots(values[x], values[y], BLUE, 1.2, 0.35)]) if x < y else None
        for y in range(1, len(chosen))
        for x in range(len(chosen) - 1)
    ]
    caption = "Posterior draws. Parameters that lie along a narrow ridge trade off."
    side = 130 if len(chosen) <= 4 else 98
    return Chart("Pairs", caption, panels, len(chosen) - 1, (side, side), shared_axes=True)


def trace(entry: Entry) -> Chart | None:
    posterior = entry.estimate.posterior
    generations = posterior.generations
    if len(generations) < 2:
        return None
    steps = np.arange(1, len(generations) + 1)
    across = spanning(steps, "generation", whole=True)
    levels = np.array([generation.level for generation in generations], dtype=np.float64)
    what = "likelihood's power" if posterior.tolerance is None else "tolerance"
    log = wants_log(levels[np.isfinite(levels) & (levels > 0)])
    shown = np.isfinite(levels) & ((levels > 0) | (not log))
    x, y = steps[shown], levels[shown]
    panels = [Panel(across, spanning(y, what, log), [Line(x, y, BLUE), Dots(x, y, BLUE, 2)])]
    for column, unknown in _ordinary(entry, _MOST_TRACED):
        low, median, high = np.array([g.quantiles[:, column] for g in generations]).T
        marks: list[Mark] = [band(steps, low, high, BLUE, 0.25), Line(steps, median, BLUE)]
        panels.append(
            Panel(across, spanning([low, high], unknown.name, unknown.logarithmic), marks)
        )
    caption = (
        f"The {what} in each generation, and each parameter's median and quartiles. "
        f"The run made {posterior.evaluations:,} evaluations."
    )
    columns = 4 if len(panels) in (4, 7, 8) else 3
    return Chart("Progress of the sampler", caption, panels, columns, (400 // columns, 80))
