"""An axis: its range, its scale and its ticks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from crnlang.arrays import Floats

_MOST_TICKS = 6
_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    label: str = ""
    log: bool = False
    ticks: Sequence[tuple[float, str]] = ()
    drawn: bool = True

    def share(self, values: ArrayLike) -> Floats:
        """How far along the axis the values lie, from 0 to 1."""
        places, ends = np.asarray(values, dtype=np.float64), np.array([self.low, self.high])
        with np.errstate(all="ignore"):
            if self.log:
                places, ends = np.log(places), np.log(ends)
            shares: Floats = (places - ends[0]) / (ends[1] - ends[0])
        return shares

    def unlabelled(self) -> "Axis":
        return replace(self, label="", ticks=[(value, "") for value, _ in self.ticks])


def hidden(low: float, high: float) -> Axis:
    return Axis(low, high, drawn=False)


def spanning(
    values: ArrayLike, label: str, log: bool = False, margin: float = 0.05, whole: bool = False
) -> Axis:
    """An axis that holds the finite values, with a margin at each end. `whole` ticks integers."""
    places = np.asarray(values, dtype=np.float64)
    places = places[np.isfinite(places) & (places > 0 if log else True)]
    if not places.size:
        places = np.ones(1)
    low, high = (
        (np.log(places.min()), np.log(places.max())) if log else (places.min(), places.max())
    )
    room = margin * (high - low) if high - low > 1e-12 * abs(high) else 0.1 * (abs(high) or 1)
    low, high = np.exp([low - room, high + room]) if log else (low - room, high + room)
    ticks = _log_ticks(low, high) if log else _linear_ticks(low, high, whole)
    digits = max(3, math.ceil(math.log10(max(abs(low), abs(high)) / (high - low))) + 3)
    labelled = [(tick, _tick_text(tick, digits)) for tick in ticks]
    if len(labelled) > 3 and max(len(text) for _, text in labelled) > 6:
        labelled = labelled[::2]
    return Axis(float(low), float(high), label, log, labelled)


def from_zero(values: ArrayLike, label: str) -> Axis:
    return spanning([0, 1.06 * np.nanmax(values) or 1], label, margin=0)


def _linear_ticks(low: float, high: float, whole: bool = False) -> list[float]:
    decade = 10.0 ** math.floor(math.log10(high - low) - 1)
    for factor in (50, 20, 10, 5, 2, 1):
        step = max(decade * factor, float(whole))
        first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
        if last - first >= 2:
            break
    return [step * multiple for multiple in range(first, last + 1)]


def _log_ticks(low: float, high: float) -> list[float]:
    powers = range(math.floor(math.log10(low)), min(308, math.ceil(math.log10(high))) + 1)
    for factors in ((1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 5, 7)):
        ticks = [factor * 10.0**power for power in powers for factor in factors]
        ticks = [tick for tick in ticks if low * (1 - 1e-9) <= tick <= high * (1 + 1e-9)]
        if len(ticks) >= 3:
            return ticks[:: math.ceil(len(ticks) / _MOST_TICKS)]
    return _linear_ticks(low, high)


def _tick_text(value: float, digits: int) -> str:
    if value == 0 or 1e-3 <= abs(value) < 1e5:
        return f"{value + 0:.{max(digits, 5)}g}".replace("-", "−")
    mantissa, power = f"{value:.{digits - 1}e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".").replace("-", "−")
    return f"{'' if mantissa == '1' else mantissa + '×'}10{str(int(power)).translate(_SUPERSCRIPT)}"
