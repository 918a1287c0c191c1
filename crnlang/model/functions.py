"""The functions that an expression may call, and how each is written."""

import math
from collections.abc import Sequence
from typing import Any

import sympy

from crnlang.errors import suggestion
from crnlang.grammar.source import Source
from crnlang.grammar.tree import Branch, Node
from crnlang.model import expressions as ex
from crnlang.model.namespace import Namespace

FUNCTIONS: dict[str, Any] = {
    "exp": sympy.exp,
    "log": sympy.log,
    "abs": sympy.Abs,
    "floor": sympy.floor,
    "ceil": sympy.ceiling,
    "sin": sympy.sin,
    "cos": sympy.cos,
    "min": ex.Min,
    "max": ex.Max,
    "hill": ex.Hill,
    "if": ex.If,
    "initial": ex.Initial,
    "final": ex.Final,
    "peak": ex.Peak,
}
_USAGES = {name: f"{name}(x)" for name in (*FUNCTIONS, "sqrt")} | {
    "min": "min(a, b, ...)",
    "max": "max(a, b, ...)",
    "hill": "hill(x, K, n)",
    "if": "if(condition, a, b)",
    "piecewise": "piecewise(v0, t1: v1, t2: v2)",
    "sum": "sum(x[j] for j in gene)",
}
_OTHER_SPELLINGS = {"ln": "log(x)", "log10": "log(x) / log(10)", "log2": "log(x) / log(2)"} | {
    "pow": "x ^ y",
    "tan": "sin(x) / cos(x)",
    "mod": "x - y * floor(x / y)",
    "round": "floor(x + 0.5)",
}


def check_call(call: Branch, source: Source, names: Namespace) -> None:
    name, *arguments = call.children
    if name not in _USAGES:
        raise source.error(f"there is no function `{name}`", name, _instead_of(name, names))
    if not _fits(name, arguments):
        advice = f"write `{_USAGES[name]}`"
        raise source.error(f"`{name}` does not take these arguments", call, advice)


def _instead_of(name: str, names: Namespace) -> str:
    if name in _OTHER_SPELLINGS:
        return f"write `{_OTHER_SPELLINGS[name]}`"
    if names.find(name):
        return f"to multiply, write `{name} * (...)`"
    return suggestion(name, _USAGES) or f"the functions are {', '.join(sorted(_USAGES))}"


def _fits(name: str, arguments: Sequence[Node]) -> bool:
    forms = [argument.type for argument in arguments]
    if name == "sum":
        return forms == ["generator"]
    if name == "piecewise":
        return len(forms) > 1 and forms[0] != "step" and set(forms[1:]) == {"step"}
    least, most = (2, math.inf) if name in ("min", "max") else [_USAGES[name].count(",") + 1] * 2
    return least <= len(arguments) <= most
