"""From what follows a `~` to a checked law: a prior, a per-cell input's, or measurement noise."""

import inspect
import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from crnlang.errors import ModelError, suggestion
from crnlang.grammar.tree import Branch
from crnlang.model.expressions import Expr
from crnlang.model.literals import as_expression, tidy
from crnlang.model.lowering import Lowering, Site
from crnlang.model.network import Law
from crnlang.model.priors import build_prior
from crnlang.plugins import installed, load_plugin

NOISE = ("binomial", "poisson", "normal", "lognormal")
CELL_LAWS = (*NOISE, "uniform", "loguniform", "gamma", "beta")

_REQUIRED = inspect.Parameter.empty
_ARGUMENTS = {
    "binomial": ("n", "p"),
    "poisson": ("mean",),
    "normal": ("mean", "sd"),
    "lognormal": ("mu", "sigma"),
    "uniform": ("low", "high"),
    "loguniform": ("low", "high"),
    "gamma": ("shape", "scale"),
    "beta": ("a", "b"),
}
_POSITIVE = ("sd", "sigma", "shape", "scale", "a", "b")
_RANGES = {
    ("binomial", "n"): (0, math.inf, "of zero or more"),
    ("binomial", "p"): (0, 1, "from 0 to 1"),
    ("poisson", "mean"): (0, math.inf, "of zero or more"),
}


def read_prior(node: Branch, site: Site, lowering: Lowering) -> Law:
    name = _known(node, installed("prior"), "prior", lowering)
    law = _bound(node, _prior_signature(name), site, lowering)
    build_prior(law)  # For its checks.
    return law


def read_law(node: Branch, choices: Sequence[str], site: Site, lowering: Lowering) -> Law:
    """A law whose arguments may be expressions; those that are numbers are checked now."""
    name = _known(node, choices, "distribution here", lowering)
    law = _bound(node, dict.fromkeys(_ARGUMENTS[name], _REQUIRED), site, lowering)
    for argument, value in zip(_ARGUMENTS[name], law.arguments, strict=True):
        default = (math.ulp(0) if argument in _POSITIVE else -math.inf, math.inf, "above zero")
        low, high, wording = _RANGES.get((name, argument), default)
        if value.is_Number and not low <= float(value) <= high:
            raise ModelError(f"`{name}` needs `{argument}` {wording}", law.span)
        if value.is_Number and argument == "n" and not value.is_Integer:
            raise ModelError(f"`{name}` needs a whole number for `n`", law.span)
    if name.endswith("uniform") and all(value.is_Number for value in law.arguments):
        build_prior(law)  # For its checks.
    return law


@cache
def _prior_signature(name: str) -> dict[str, Any]:
    """Each argument's name, with its default."""
    parameters = inspect.signature(load_plugin("prior", name)).parameters.values()
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return {p.name: p.default for p in parameters if p.kind in positional}


def _known(node: Branch, choices: Iterable[str], what: str, lowering: Lowering) -> str:
    name = node.children[0]
    if name not in choices:
        advice = suggestion(name, choices) or f"choose from {', '.join(sorted(choices))}"
        raise lowering.source.error(f"`{name}` is not a {what}", name, advice)
    return str(name)


def _bound(node: Branch, signature: dict[str, Any], site: Site, lowering: Lowering) -> Law:
    """Match arguments to names as Python does, and fill gaps with defaults."""
    name, *arguments = node.children
    error, slots = lowering.source.error, list(signature)
    usage = f"write `{name}({', '.join(slots)})`"
    given: dict[str, Expr] = {}
    named = False
    for position, argument in enumerate(arguments):
        if argument.type == "keyword":
            (slot, argument), named = argument.children, True
            if slot not in signature:
                raise error(f"`{name}` has no argument `{slot}`", slot, usage)
            if slot in given:
                raise error(f"`{slot}` is given twice", slot, usage)
        elif named:
            raise error("an argument without a name cannot follow one with a name", argument, usage)
        elif position < len(slots):
            slot = slots[position]
        else:
            raise error(f"`{name}` is given too many arguments", argument, usage)
        given[slot] = lowering.expression(argument, site)
    count = max(
        (i + 1 for i, s in enumerate(slots) if s in given or signature[s] is _REQUIRED), default=0
    )
    for slot in slots[:count]:
        if slot not in given:
            if not (isinstance(signature[slot], int | float) and math.isfinite(signature[slot])):
                raise error(f"`{name}` needs its argument `{slot}`", node, usage)
            given[slot] = as_expression(tidy(float(signature[slot])))
    values = tuple(given[slot] for slot in slots[:count])
    return Law(str(name), values, span=lowering.source.span(node))
