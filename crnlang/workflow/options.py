"""Check the options of a method, which the API takes as loose values."""

from collections.abc import Iterable
from dataclasses import asdict
from itertools import pairwise
from typing import Any

from crnlang.errors import OptionError
from crnlang.inference.protocols import Options
from crnlang.plugins import installed
from crnlang.workflow.settings import one_of, real_number, whole_number

MAX_DRAWS = 1_000_000
MIN_DRAWS = 10


def checked_options(**given: Any) -> Options:
    """Options from the API's loose values; None stands for the default."""
    values = asdict(Options())
    values |= {name: value for name, value in given.items() if value is not None}
    one_of(values["sampler"], "--sampler", ("smc", "rejection"))
    one_of(values["relaxation"], "--relaxation", ("tight", "lp"))
    one_of(values["distance"], "--distance", tuple(installed("distance")))
    checked: dict[str, Any] = {
        "draws": whole_number(values["draws"], "--draws", MIN_DRAWS, MAX_DRAWS),
        "tolerance": _schedule(values["tolerance"]),
        "rho": _numbers(values["rho"], "--rho"),
    }
    if (budget := values["max_evaluations"]) is not None:
        checked["max_evaluations"] = whole_number(budget, "--max-evaluations", 1)
    for name in ("mesh", "max_time", "time"):
        if values[name] is not None:
            checked[name] = _positive(values[name], "--" + name.replace("_", "-"))
    return Options(**(values | checked))


def _numbers(value: object, option: str) -> tuple[float, ...]:
    parts = value.split(",") if isinstance(value, str) else value
    return tuple(
        real_number(x, option) for x in (parts if isinstance(parts, Iterable) else [parts])
    )


def _positive(value: object, option: str) -> float:
    if (number := real_number(value, option)) <= 0:
        raise OptionError(f"{option} must be above zero, not {number:g}")
    return number


def _schedule(value: object) -> tuple[float, ...]:
    levels = _numbers(value, "--tolerance")
    if any(level < 0 for level in levels):
        raise OptionError(f"--tolerance cannot be negative, as {min(levels):g} is")
    if any(later > earlier for earlier, later in pairwise(levels)):
        raise OptionError("--tolerance must fall from first to last", help="for example, 10,5,2")
    return levels
