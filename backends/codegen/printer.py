"""The one printer of expressions as source code.

Its output is straight-line: no branch, so that it runs in vector lanes as well as on numbers. It
holds slots, numbers and calls to `vector_math`, and never a name from the model.
"""

import math
from collections.abc import Mapping, Sequence

import sympy

from crnlang.model import expressions as ex
from crnlang.model.expressions import Expr

_LARGEST_UNROLLED_POWER = 64
_TERMS_PER_LINE = 16  # Python's compiler recurses once for each term.
_CALLS = {
    sympy.exp: "exp",
    sympy.log: "log",
    sympy.Abs: "abs",
    sympy.floor: "floor",
    sympy.ceiling: "ceil",
    sympy.sin: "sin",
    sympy.cos: "cos",
    ex.Min: "minimum",
    ex.Max: "maximum",
}
_COMPARISONS = {ex.Less: "<", ex.LessOrEqual: "<=", ex.Equal: "=="}
_CONNECTIVES = {ex.And: "&", ex.Or: "|"}


class Printer:
    """Collects assignments in `lines`. A subexpression that recurs is computed once."""

    def __init__(self, slots: Mapping[str, str], prefix: str = "v") -> None:
        """`slots` gives the source for each symbol, such as `x[3]`; time is the symbol `t`."""
        self.lines: list[str] = []
        self._slots = slots
        self._prefix = prefix
        self._temporaries: dict[str, str] = {}
        self._numbers: dict[Expr, str] = {}

    def rebind(self, slots: Mapping[str, str]) -> None:
        """Give the symbols other sources from here on. What does not change is still shared."""
        self._slots = slots
        self._numbers = {}

    def number(self, expression: Expr) -> str:
        """A variable or a literal that holds the expression's value, once `lines` have run."""
        if expression not in self._numbers:
            self._numbers[expression] = self._print(sympy.S(expression))
        return self._numbers[expression]

    def truth(self, expression: Expr) -> str:
        """A boolean variable: whether the expression is non-zero."""
        kind, arguments = type(expression), expression.args
        if kind in _COMPARISONS:
            return self.let(f" {_COMPARISONS[kind]} ".join(map(self.number, arguments)))
        if kind in _CONNECTIVES:
            return self.let(f" {_CONNECTIVES[kind]} ".join(map(self.truth, arguments)))
        if kind is ex.Not:
            return self.let(f"{self.truth(arguments[0])} ^ True")
        return self.let(f"{self.number(expression)} != 0.0")

    def let(self, source: str) -> str:
        """A variable that holds `source`, whose own variables must not be assigned again."""
        if source not in self._temporaries:
            name = self._temporaries[source] = f"{self._prefix}{len(self._temporaries)}"
            self.lines.append(f"{name} = {source}")
        return self._temporaries[source]

    def total(self, terms: Sequence[tuple[float, str]]) -> str:
        """The sum of variables, each with its coefficient."""
        result = ""
        for start in range(0, len(terms), _TERMS_PER_LINE):
            source = result
            for coefficient, term in terms[start : start + _TERMS_PER_LINE]:
                size = term if abs(coefficient) == 1 else f"{literal(abs(coefficient))} * {term}"
                source += f" - {size}" if coefficient < 0 else f" + {size}"
            source = source.removeprefix(" + ").strip()
            result = source if source.isidentifier() else self.let(source)
        return result or "0.0"

    def _print(self, node: Expr) -> str:
        kind = type(node)
        if node.is_Symbol:
            slot = self._slots[node.name]
            return slot if slot.isidentifier() else self.let(slot)
        if not node.args:
            return literal(float(node) if node.is_extended_real else math.nan)
        if node.is_Add:
            signed = [(-1, -t) if _is_negated(t) else (1, t) for t in node.args]
            signed.sort(key=lambda term: -term[0])
            return self.total([(sign, self.number(term)) for sign, term in signed])
        if node.is_Mul or node.is_Pow:
            return self._product(sympy.Mul.make_args(node))
        if kind in _CALLS:
            return self.let(f"{_CALLS[kind]}({', '.join(map(self.number, node.args))})")
        if isinstance(node, ex.Test):
            return self.let(f"select({self.truth(node)}, 1.0, 0.0)")
        if kind is ex.If:
            condition, yes, no = node.args
            branches = f"{self.number(yes)}, {self.number(no)}"
            return self.let(f"select({self.truth(condition)}, {branches})")
        if kind is ex.Hill:
            return self._hill(*node.args)
        if kind is ex.Steps:
            return self.number(node.as_conditions())
        if kind is sympy.sign:
            return self.number(ex.Less(0, node.args[0]) - ex.Less(node.args[0], 0))
        raise TypeError(f"cannot print {kind.__name__}")

    def _product(self, factors: Sequence[Expr]) -> str:
        above: list[str] = []
        below: list[str] = []
        for factor in factors:
            if factor.is_Rational and factor.q.bit_count() > 1 and factor.q < 2**53:
                # A true division: 49 * (1 / 49) is below 1, which `floor` would show.
                above += [] if factor.p == 1 else [literal(factor.p)]
                below.append(literal(factor.q))
            elif not factor.is_Pow:
                above.append(self.number(factor))
            elif factor.exp.is_Number and factor.exp < 0:
                below.append(self._power(self.number(factor.base), -factor.exp))
            else:
                above.append(self._power(self.number(factor.base), factor.exp))
        if len(above) == 1 and not below:
            return above[0]
        return self.let(" / ".join([" * ".join(above) or "1.0", *below]))

    def _power(self, base: str, exponent: Expr) -> str:
        value = float(exponent) if exponent.is_Number else math.nan
        if not (0 < value <= _LARGEST_UNROLLED_POWER and (2 * value).is_integer()):
            return self.let(f"power({base}, {self.number(exponent)})")
        if value == 1:
            return base
        if value == 0.5:
            return self.let(f"sqrt({base})")
        # Squaring is many times faster than `power`.
        lower = math.floor(value) if value % 1 else value - 1 if value % 2 else value / 2
        parts = (self._power(base, sympy.Float(part)) for part in (lower, value - lower))
        return self.let(" * ".join(parts))

    def _hill(self, x: Expr, half: Expr, power: Expr) -> str:
        amount = self.number(x)
        ratio = self._power(self.let(f"{self.number(half)} / {amount}"), power)
        return self.let(f"select({amount} <= 0.0, 0.0, 1.0 / (1.0 + {ratio}))")


def _is_negated(term: Expr) -> bool:
    return bool(term.is_Mul and term.args[0].is_Number and term.args[0] < 0)


def literal(value: float) -> str:
    text = repr(float(value))
    return f"({text})" if text.startswith("-") else text


def indented(lines: Sequence[str], depth: int = 1) -> str:
    return "".join(f"{'    ' * depth}{line}\n" for line in lines)
