"""Draws a chart with matplotlib, for saving as PDF or PNG and for further editing."""

import io

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from crnlang.results.figures.marks import Chart, Dots, Key, Line, Mark, Panel, Shape
from crnlang.results.style import paper_style

_POINTS_PER_INCH = 72
_TIMES_THE_SVG = 1.12  # Matplotlib's font is wider.


class NotebookFigure(Figure):
    """Shows itself in a notebook although pyplot, and its global state, was never imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def as_figure(chart: Chart) -> Figure:
    width, height = chart.extent
    inch = _POINTS_PER_INCH / _TIMES_THE_SVG
    with paper_style():
        figure = NotebookFigure(figsize=(width / inch, height / inch))
        across, down = chart.size[0] / width, chart.size[1] / height
        for panel, left, top in chart.placed():
            _panel(figure.add_axes((left / width, 1 - top / height - down, across, down)), panel)
        if chart.legend:
            figure.legend(
                list(map(_handle, chart.legend)),
                [key.label for key in chart.legend],
                loc="upper left",
                bbox_to_anchor=(next(chart.placed())[1] / width, 1),
                ncols=len(chart.legend),
                borderaxespad=0.1,
                borderpad=0.2,
                columnspacing=1.0,
                handlelength=1.3,
                handletextpad=0.4,
            )
    return figure


def _handle(key: Key) -> Artist:
    if key.look == "area":
        return Patch(facecolor=key.colour, alpha=0.6)
    if key.look == "dot":
        return Line2D([], [], color=key.colour, linestyle="", marker="o", markersize=4)
    return Line2D([], [], color=key.colour, linestyle="--" if key.look == "dashed" else "-")


def _panel(axes: Axes, panel: Panel) -> None:
    axes.set_xscale("log" if panel.x.log else "linear")
    axes.set_yscale("log" if panel.y.log else "linear")
    axes.minorticks_off()
    for ours, theirs, side in ((panel.x, axes.xaxis, "bottom"), (panel.y, axes.yaxis, "left")):
        theirs.set_ticks([value for value, _ in ours.ticks], [text for _, text in ours.ticks])
        theirs.set_label_text(ours.label)
        axes.spines[side].set_visible(ours.drawn)
    axes.set_xlim(panel.x.low, panel.x.high)
    axes.set_ylim(panel.y.low, panel.y.high)
    axes.set_title(panel.title, loc="left")
    for order, mark in enumerate(panel.marks):
        _mark(axes, mark).set_zorder(order / len(panel.marks))


def _mark(axes: Axes, mark: Mark) -> Artist:
    if isinstance(mark, Line):
        dashes = "--" if mark.dashed else "-"
        return axes.plot(mark.x, mark.y, color=mark.colour, lw=mark.width, linestyle=dashes)[0]
    if isinstance(mark, Shape):
        return axes.fill(mark.x, mark.y, color=mark.colour, alpha=mark.opacity, lw=0)[0]
    if isinstance(mark, Dots):
        area = (2 * _TIMES_THE_SVG * mark.radius) ** 2
        return axes.scatter(mark.x, mark.y, area, color=mark.colour, alpha=mark.opacity, lw=0)
    return axes.text(mark.x, mark.y, mark.text, color=mark.colour, ha=mark.align, va="center")
