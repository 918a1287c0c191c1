"""A text language for reaction networks, with a compiler and Bayesian inference."""

from importlib import import_module
from typing import TYPE_CHECKING

from crnlang.errors import CrnlangError, DataError, ModelError, OptionError, RunError

if TYPE_CHECKING:
    from crnlang.model.network import Model
    from crnlang.model.parsing import parse
    from crnlang.results.fit import Fit
    from crnlang.results.reading import load_fit
    from crnlang.workflow.checking import check
    from crnlang.workflow.conversion import convert
    from crnlang.workflow.discovery import discover
    from crnlang.workflow.inference import infer
    from crnlang.workflow.loading import load
    from crnlang.workflow.simulation import simulate

__all__ = [
    "CrnlangError",
    "DataError",
    "Fit",
    "Model",
    "ModelError",
    "OptionError",
    "RunError",
    "check",
    "convert",
    "discover",
    "infer",
    "load",
    "load_fit",
    "parse",
    "simulate",
]

# Imported on first use, so that `crnlang --help` does not wait for SymPy, Numba and pandas.
_HOMES = {
    "Fit": "results.fit",
    "Model": "model.network",
    "check": "workflow.checking",
    "convert": "workflow.conversion",
    "discover": "workflow.discovery",
    "infer": "workflow.inference",
    "load": "workflow.loading",
    "load_fit": "results.reading",
    "parse": "model.parsing",
    "simulate": "workflow.simulation",
}


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version("crnlang")
    if name in _HOMES:
        return getattr(import_module(f"crnlang.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'crnlang' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
