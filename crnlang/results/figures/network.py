"""Drawings of signed networks: an arrow activates, and a bar represses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crnlang.results.figures.axes import hidden
from crnlang.results.figures.comparisons import probability_bars
from crnlang.results.figures.marks import LETTER_WIDTH, Chart, Key, Line, Mark, Panel, Shape, Text
from crnlang.results.style import BLUE, GREY, RED
from crnlang.results.summary import number
from crnlang.results.tables import Entry

# Places on the page are complex numbers, in points from the centre.
Places = NDArray[np.complex128]

_LEAST_DRAWN = 0.25  # A link's probability.
_MOST_LISTED = 30
_MOST_TOPOLOGIES = 8
_NODE_HEIGHT = 11  # Half of it.
_LOOP = 21  # The room that a loop needs outside its node.
_SIGNS = (Key("positive", BLUE, "line"), Key("negative", RED, "line"))


@dataclass(frozen=True)
class _Link:
    source: str
    target: str
    sign: float
    probability: float = 1.0


def _wired(entry: Entry) -> tuple[pd.DataFrame, list[str]] | None:
    """The links that join two nodes, and the nodes."""
    table = entry.estimate.posterior.tables.get("links")
    if table is None:
        return None
    table = table.fillna({"source": "", "target": ""}).astype({"source": str, "target": str})
    table = table[(table["source"] != "") & (table["target"] != "")]
    nodes = list(dict.fromkeys([*table["source"], *table["target"]]))
    return (table, nodes) if nodes else None


def network(entry: Entry) -> Chart | None:
    if not (wired := _wired(entry)):
        return None
    table, nodes = wired
    rows = table.sort_values("probability")[["source", "target", "sign", "probability"]]
    drawn = [_Link(*row) for row in rows.itertuples(index=False) if row[3] >= _LEAST_DRAWN]
    panel, size = _drawing(nodes, drawn, max(85, 16 * len(nodes)))
    caption = (
        "An arrow is a positive link and a bar a negative one; width grows with probability. "
        f"Links below probability {_LEAST_DRAWN} are left out."
    )
    legend = [*_SIGNS, Key("probability below 0.5", GREY, "dashed")]
    return Chart("Network", caption, [panel], 1, size, legend)


def links(entry: Entry) -> Chart | None:
    table = entry.estimate.posterior.tables.get("links")
    if table is None or table.empty:
        return None
    top = table.sort_values("probability", ascending=False, kind="stable").head(_MOST_LISTED)
    inks = [BLUE if sign > 0 else RED for sign in top["sign"]]
    bars = probability_bars(list(top["parameter"]), list(top["probability"]), inks)
    caption = "The probability that each term is present, with its more probable sign."
    legend = [replace(key, look="area") for key in _SIGNS]
    return replace(bars, title="Link probabilities", caption=caption, legend=legend)


def topologies(entry: Entry) -> Chart | None:
    found = entry.estimate.posterior.tables.get("topologies")
    if found is None or found.empty or not (wired := _wired(entry)):
        return None
    table, nodes = wired
    thresholds = {u.name: u.threshold for u in entry.card.unknowns if u.sparse}
    if not {*thresholds, "share", "distance"} <= set(found.columns):
        return None
    minimal = "minimal" in found and found["minimal"].any()
    found = found[found["minimal"].astype(bool)] if minimal else found
    unwired = [name for name in thresholds if name not in set(table["parameter"])]
    panels, size = [], (0.0, 0.0)
    for _, row in found.head(_MOST_TOPOLOGIES).iterrows():
        present = {name: row[name] for name, least in thresholds.items() if abs(row[name]) >= least}
        drawn = [
            _Link(source, target, present[name], 0.6)
            for name, source, target in table[["parameter", "source", "target"]].to_numpy()
            if name in present
        ]
        panel, size = _drawing(nodes, drawn, max(42, 11 * len(nodes)))
        others = [
            f"{name}{'+' if present[name] > 0 else '−'}" for name in unwired if name in present
        ]
        note = Text(0, panel.y.low, f"and {' '.join(others)}" if others else "")
        share = f"{100 * row['share']:.3g}% of draws"
        title = f"distance {number(row['distance'])}" if "goal" in found else share
        panels.append(replace(panel, marks=[*panel.marks, note], title=title))
    kind = "minimal topologies that meet the goal" if minimal else "distinct topologies"
    caption = f"The first {len(panels)} of {len(found):,} {kind}; topologies.csv has all."
    return Chart("Topologies", caption, panels, max(2, int(680 // size[0])), size, _SIGNS)


def _drawing(
    nodes: Sequence[str], drawn: Sequence[_Link], radius: float
) -> tuple[Panel, tuple[float, float]]:
    half_width = max(_NODE_HEIGHT, 5 + LETTER_WIDTH * max(map(len, nodes)) / 2)
    radius = max(radius, half_width * (1 + len(nodes) / 3))
    angles = np.pi / 2 - 2 * np.pi * (np.arange(len(nodes)) - (len(nodes) + 1) % 2 / 2) / len(nodes)
    places = dict(zip(nodes, radius * np.exp(1j * angles), strict=True))
    marks: list[Mark] = []
    for link in drawn:
        path = _path(places[link.source], places[link.target], half_width)
        marks += _arrow(path, link)
    turn = np.linspace(0, 2 * np.pi, 48)
    outline = half_width * np.cos(turn) + 1j * _NODE_HEIGHT * np.sin(turn)
    for name, place in places.items():
        x, y = (place + outline).real, (place + outline).imag
        marks += [Shape(x, y, "#F1F3F5"), Line(x, y, GREY, 0.8), Text(place.real, place.imag, name)]
    centres = np.array(list(places.values()))
    wide, tall = half_width + _LOOP, _NODE_HEIGHT + _LOOP
    across = hidden(centres.real.min() - wide, centres.real.max() + wide)
    upward = hidden(centres.imag.min() - tall, centres.imag.max() + tall)
    size = (round(across.high - across.low), round(upward.high - upward.low))
    return Panel(across, upward, marks), size


def _path(start: complex, end: complex, half_width: float) -> Places:
    """Bowed to its right, so that opposite links part, and cut short of both nodes."""
    along = np.linspace(0, 1, 200)
    if start == end:
        outward = start / abs(start)
        rim = abs(complex(half_width * outward.real, _NODE_HEIGHT * outward.imag))
        path = start + outward * (rim + 5 - 12 * np.exp(2j * np.pi * along))
    else:
        path = start + (end - start) * (along - 0.28j * along * (1 - along))
    for node, gap in ((start, 1), (end, 4)):
        offset = path - node
        path = path[
            np.hypot(offset.real / (half_width + gap), offset.imag / (_NODE_HEIGHT + gap)) > 1
        ]
    return np.asarray(path, dtype=np.complex128)


def _arrow(path: Places, link: _Link) -> Iterator[Mark]:
    if len(path) < 2:
        return
    ink, width = BLUE if link.sign > 0 else RED, 0.4 + 1.7 * link.probability
    size, tip = 3.6 + 1.8 * width, path[-1]
    shaft = path[np.abs(path - tip) >= 0.8 * size]
    shaft = shaft if len(shaft) else path[:1]
    heading = (tip - shaft[-1]) / abs(tip - shaft[-1])
    if link.sign > 0:
        head = tip + heading * size * np.array([0, -1 + 0.45j, -1 - 0.45j])
        yield Shape(head.real, head.imag, ink)
    else:
        shaft, bar = path, tip + heading * size * np.array([0.6j, -0.6j])
        yield Line(bar.real, bar.imag, ink, width + 0.4)
    shaft = np.append(shaft[:-1:5], shaft[-1])
    yield Line(shaft.real, shaft.imag, ink, width, dashed=link.probability < 0.5)
