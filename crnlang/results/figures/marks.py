"""What a figure is made of, and where its panels go. Lengths are in points."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from crnlang.results.figures.axes import Axis
from crnlang.results.style import FONT_SIZE, INK

LETTER_WIDTH = 0.58 * FONT_SIZE  # On average; neither renderer measures text.
_LEGEND_HEIGHT = 18
_TITLE_HEIGHT = 16


@dataclass(frozen=True)
class Line:
    x: ArrayLike
    y: ArrayLike
    colour: str
    width: float = 1.3
    dashed: bool = False


@dataclass(frozen=True)
class Shape:
    x: ArrayLike
    y: ArrayLike
    colour: str
    opacity: float = 1.0


@dataclass(frozen=True)
class Dots:
    x: ArrayLike
    y: ArrayLike
    colour: str
    radius: float = 1.3
    opacity: float = 1.0
    names: Sequence[str] = ()  # Shown on hovering.


@dataclass(frozen=True)
class Text:
    x: float
    y: float
    text: str
    colour: str = INK
    align: Literal["left", "center", "right"] = "center"


Mark = Line | Shape | Dots | Text


def band(x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str, opacity: float) -> Shape:
    x, low, high = np.broadcast_arrays(x, low, high)
    return Shape(np.append(x, x[::-1]), np.append(low, high[::-1]), colour, opacity)


@dataclass(frozen=True)
class Key:
    """An entry of the legend."""

    label: str
    colour: str
    look: Literal["area", "line", "dashed", "dot"] = "area"


@dataclass(frozen=True)
class Panel:
    x: Axis
    y: Axis
    marks: Sequence[Mark]
    title: str = ""


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    panels: Sequence[Panel | None]  # Row by row; None leaves a gap.
    columns: int = 3
    size: tuple[float, float] = (150, 92)  # Of the inside of each panel.
    legend: Sequence[Key] = ()
    shared_axes: bool = False  # Only the outer panels are then labelled.

    @property
    def _left(self) -> float:
        axes = [panel.y for panel in self.panels if panel]
        ticks = max((len(text) for axis in axes for _, text in axis.ticks), default=0)
        return 10 + 0.95 * LETTER_WIDTH * ticks + (16 if any(axis.label for axis in axes) else 0)

    @property
    def _below(self) -> float:
        return 36 if any(panel and panel.x.drawn for panel in self.panels) else 6

    @property
    def _above(self) -> float:
        return 4 + (_TITLE_HEIGHT if any(panel and panel.title for panel in self.panels) else 0)

    def _corner(self, index: int) -> tuple[float, float]:
        row, column = divmod(index, self.columns)
        across, down = (12, 10) if self.shared_axes else (self._left + 10, self._below)
        top = self._above + (_LEGEND_HEIGHT if self.legend else 0)
        return (
            self._left + column * (self.size[0] + across),
            top + row * (self.size[1] + down + self._above),
        )

    @property
    def extent(self) -> tuple[float, float]:
        right = self._corner(min(self.columns, len(self.panels)) - 1)[0] + self.size[0] + 14
        bottom = self._corner(len(self.panels) - 1)[1] + self.size[1] + self._below
        legend = sum(key_width(key) for key in self.legend) + self._left
        return max(right, legend), bottom

    def placed(self) -> Iterator[tuple[Panel, float, float]]:
        """Each panel, with the left and the top of its inside."""
        for index, panel in enumerate(self.panels):
            if panel and self.shared_axes:
                last_row = index >= len(self.panels) - self.columns
                x = panel.x if last_row else panel.x.unlabelled()
                y = panel.y.unlabelled() if index % self.columns else panel.y
                panel = replace(panel, x=x, y=y)
            if panel:
                yield panel, *self._corner(index)


def key_width(key: Key) -> float:
    return 28 + 0.92 * LETTER_WIDTH * len(key.label)
