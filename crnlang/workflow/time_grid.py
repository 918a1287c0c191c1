"""The output times of a simulation, from a number, a list or the text of `--times`."""

from collections.abc import Iterable
from decimal import Decimal

import numpy as np

from crnlang.arrays import Floats
from crnlang.errors import OptionError
from crnlang.workflow.settings import real_number

MAX_TIMES = 10_000_000

Times = float | str | Iterable[float]


def time_grid(times: Times) -> Floats:
    """Distinct times, ascending."""
    if isinstance(times, str):
        parts = [_range(part) if ":" in part else [_number(part)] for part in times.split(",")]
        grid = np.concatenate(parts)
    elif isinstance(times, np.ndarray) and times.dtype.kind in "iuf" and np.isfinite(times).all():
        grid = times.ravel()
    else:
        grid = np.array([_number(t) for t in (times if isinstance(times, Iterable) else [times])])
    if not len(grid):
        raise OptionError("--times lists no time")
    if grid.min() < 0:
        raise OptionError(f"--times cannot be negative, as {grid.min():g} is: runs start at 0")
    return np.unique(grid.astype(np.float64)) + 0.0  # Adding zero turns -0 into 0.


def _number(value: object) -> float:
    return real_number(value.strip() if isinstance(value, str) else value, "--times")


def _range(text: str) -> Floats:
    if text.count(":") != 2:
        raise OptionError(f"--times takes start:stop:step, not `{text}`", help="such as `0:50:1`")
    # Decimal, so that 0:0.3:0.1 ends at 0.3 and holds no 0.30000000000000004.
    start, stop, step = (Decimal(repr(_number(part))) for part in text.split(":"))
    if step <= 0 or stop < start:
        raise OptionError(f"--times `{text}` needs a step above zero, and its stop after its start")
    if (stop - start) / step >= MAX_TIMES:
        raise OptionError(f"--times `{text}` is more than {MAX_TIMES:,} times")
    count = int((stop - start) / step + Decimal("1e-9")) + 1
    scale = 10 ** max(0, *(-int(part.as_tuple().exponent) for part in (start, step)))
    if max(stop, step, 1) * scale >= 2**53:
        return np.minimum(float(start) + float(step) * np.arange(count), float(stop))
    grid: Floats = (int(start * scale) + int(step * scale) * np.arange(count)) / scale
    return np.minimum(grid, float(stop))
