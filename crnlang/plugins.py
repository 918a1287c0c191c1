"""Methods, distances and priors by name. The built-in ones are entry points like any other."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from crnlang.errors import OptionError, suggestion

Kind = Literal["method", "distance", "prior"]


@cache
def installed(kind: Kind) -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=f"crnlang.{kind}s")}


def load_plugin(kind: Kind, name: str) -> Any:
    """The class that is registered under `name` in the entry point group `crnlang.<kind>s`."""
    known = installed(kind)
    if name not in known:
        choices = f"choose from {', '.join(sorted(known))}"
        raise OptionError(f"there is no {kind} `{name}`", help=suggestion(name, known) or choices)
    return known[name].load()
