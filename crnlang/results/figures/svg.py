"""Draws a chart as inline SVG. All text is escaped here."""

from collections.abc import Iterator
from html import escape
from itertools import repeat

import numpy as np

from crnlang.results.figures.marks import (
    LETTER_WIDTH,
    Chart,
    Dots,
    Line,
    Mark,
    Panel,
    Shape,
    Text,
    key_width,
)
from crnlang.results.style import FONT_SIZE, INK

_TICK = 3
_ANCHORS = {"left": "start", "center": "middle", "right": "end"}
_DASHES = ' stroke-dasharray="4 2.5"'


def as_svg(chart: Chart) -> str:
    width, height = chart.extent
    parts = [
        f'<svg viewBox="0 0 {width:.0f} {height:.0f}" '
        f'width="{1.15 * width:.0f}pt" role="img" aria-label="{escape(chart.title)}" '
        f'font-family="Helvetica, Arial, sans-serif" font-size="{FONT_SIZE}" fill="{INK}" '
        'style="max-width:100%;background:#fff">',
        *_legend(chart),
    ]
    for panel, left, top in chart.placed():
        parts += [f'<g transform="translate({left:.1f} {top:.1f})">', *_panel(panel, *chart.size)]
        parts.append("</g>")
    return "".join([*parts, "</svg>"])


def _text(x: float, y: float, text: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{more}>{escape(text)}</text>'


def _legend(chart: Chart) -> Iterator[str]:
    _, x, _ = next(chart.placed())
    for key in chart.legend:
        if key.look == "dot":
            yield f'<circle cx="{x + 8:.1f}" cy="8" r="2.5" fill="{key.colour}"/>'
        else:
            looks = {"area": ' stroke-width="7" opacity=".6"', "dashed": _DASHES}
            look = looks.get(key.look, ' stroke-width="1.5"')
            yield f'<path d="M{x:.1f} 8h12" stroke="{key.colour}"{look}/>'
        yield _text(x + 16, 11, key.label, "start")
        x += key_width(key)


def _panel(panel: Panel, width: float, height: float) -> Iterator[str]:
    # The inner element clips what strays beyond the axes.
    yield f'<svg width="{width}" height="{height}">'
    yield from (_mark(m, panel, width, height) for m in panel.marks if not isinstance(m, Text))
    yield "</svg>"
    yield from (_mark(m, panel, width, height) for m in panel.marks if isinstance(m, Text))
    small = f' font-size="{FONT_SIZE - 1}"'
    frame = [f"M0 {height}H{width}" * panel.x.drawn, f"M0 0V{height}" * panel.y.drawn]
    for value, text in panel.x.ticks:
        x = float(panel.x.share(value)) * width
        frame.append(f"M{x:.1f} {height}v{_TICK}")
        yield _text(x, height + 12, text, more=small)
    for value, text in panel.y.ticks:
        y = (1 - float(panel.y.share(value))) * height
        frame.append(f"M0 {y:.1f}h-{_TICK}")
        yield _text(-5, y + 2.8, text, "end", small)
    yield f'<path d="{"".join(frame)}" stroke="{INK}" stroke-width=".7" fill="none"/>'
    yield _text(width / 2, height + 25, panel.x.label)
    beside = 11 + 0.95 * LETTER_WIDTH * max((len(text) for _, text in panel.y.ticks), default=0)
    yield _text(-height / 2, -beside, panel.y.label, more=' transform="rotate(-90)"')
    yield _text(0, -5, panel.title, "start")


def _mark(mark: Mark, panel: Panel, width: float, height: float) -> str:
    x = np.atleast_1d(panel.x.share(mark.x)).clip(-9, 9) * width
    y = (1 - np.atleast_1d(panel.y.share(mark.y)).clip(-9, 9)) * height
    shown = ~np.isnan(x + y)
    points = list(zip(x[shown].tolist(), y[shown].tolist(), strict=True))
    if not points:
        return ""
    if isinstance(mark, Text):
        x0, y0 = points[0]
        return _text(x0, y0 + 3, mark.text, _ANCHORS[mark.align], f' fill="{mark.colour}"')
    if isinstance(mark, Dots):
        return _dots(mark, points, shown.tolist())
    path = "M" + " ".join(f"{a:.1f} {b:.1f}" for a, b in points)
    if isinstance(mark, Shape):
        return f'<path d="{path}Z" fill="{mark.colour}" fill-opacity="{mark.opacity}"/>'
    return _line(mark, path)


def _line(line: Line, path: str) -> str:
    return (
        f'<path d="{path}" fill="none" stroke="{line.colour}" stroke-width="{line.width:.2g}" '
        f'stroke-linejoin="round"{_DASHES * line.dashed}/>'
    )


def _dots(dots: Dots, points: list[tuple[float, float]], shown: list[bool]) -> str:
    names = (name for name, kept in zip(dots.names, shown, strict=True) if kept)
    ends = (f"><title>{escape(name)}</title></circle>" for name in names)
    circles = "".join(
        f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{dots.radius}"{end}'
        for (x, y), end in zip(points, ends if dots.names else repeat("/>"), strict=False)
    )
    return f'<g fill="{dots.colour}" fill-opacity="{dots.opacity}">{circles}</g>'
