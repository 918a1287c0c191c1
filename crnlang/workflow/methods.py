"""Choose the method of inference."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

from crnlang.errors import UnsupportedError
from crnlang.inference.protocols import Method, Options
from crnlang.model.network import Model
from crnlang.observations import Observations
from crnlang.plugins import installed, load_plugin
from crnlang.workflow.settings import one_of

_LINK_PRIORS = ("sparse", "lasso")
# Options that a built-in method has no use for.
_UNUSED = {
    "exact": ("sampler", "tolerance", "distance", "relaxation", "kernel", "mesh", "rho"),
    "abc": ("relaxation", "mesh", "rho"),
    "sling": ("sampler", "relaxation", "kernel", "mesh", "rho"),
}


@dataclass(frozen=True)
class Choice:
    name: str
    reason: str = ""  # Empty where the user chose.

    @property
    def method(self) -> Method:
        return _method(self.name)

    def __str__(self) -> str:
        return f"{self.name}, because {self.reason}" if self.reason else self.name


@cache
def _method(name: str) -> Method:
    method: Method = load_plugin("method", name)()
    return method


def choose_method(
    asked: str, models: Sequence[Model], data: Observations | None, options: Options
) -> Choice:
    """The method that was asked for or, for "auto", the most accurate affordable one; checked."""
    checked = partial(_checked, models, data, options)
    if asked != "auto":
        return checked(Choice(asked))
    if any(model.distance for model in models):
        return checked(Choice("sling", "the model states a `distance` to be minimised"))
    if any(p.prior and p.prior.name in _LINK_PRIORS for model in models for p in model.fitted):
        return checked(Choice("sling", "the model has a `sparse` or `lasso` prior"))
    try:
        return checked(Choice("exact", "the likelihood can be computed at an affordable cost"))
    except UnsupportedError as refusal:
        return choose_fallback(refusal, models, data, options)


def choose_fallback(
    refusal: UnsupportedError, models: Sequence[Model], data: Observations | None, options: Options
) -> Choice:
    choice = Choice("abc", f"the exact method does not apply: {refusal.message}")
    return _checked(models, data, options, choice)


def _checked(
    models: Sequence[Model], data: Observations | None, options: Options, choice: Choice
) -> Choice:
    for model in models:
        choice.method.check(model, data, options)
    return choice


def unused_options(choice: Choice, options: Options) -> list[str]:
    default, unused = Options(), _UNUSED.get(choice.name, ())
    changed = (name for name in unused if getattr(options, name) != getattr(default, name))
    return [f"--{name} has no effect on --method {choice.name}." for name in changed]


def check_method_name(name: str) -> None:
    one_of(name, "--method", ("auto", *installed("method")))
