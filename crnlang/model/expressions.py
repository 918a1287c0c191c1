"""The functions that the language adds to SymPy's.

An expression holds numbers, symbols, `+ * ^`, SymPy's `exp log Abs floor ceiling sin cos`, and the
classes below. Truth values are the numbers 0 and 1. SymPy's own `Piecewise`, `Min` and relations
are avoided: they reorder and simplify their arguments, slowly and not always as floats would.
"""

from typing import TYPE_CHECKING, Any, TypeAlias

import sympy

Expr: TypeAlias = Any  # sympy.Expr, which has no type information.

if TYPE_CHECKING:

    class Function:
        args: tuple[Expr, ...]

        def __new__(cls, *args: Expr) -> Expr: ...

else:
    Function = sympy.Function


def symbol(name: str) -> Expr:
    """The symbol for a species, parameter or input. Any text is a safe name: none is evaluated."""
    return sympy.Symbol(name, real=True)


TIME = symbol("t")


def names_in(expression: Expr) -> set[str]:
    """Several times faster than SymPy's `free_symbols`."""
    names, stack = set(), [expression]
    while stack:
        node = stack.pop()
        if node.is_Symbol:
            names.add(node.name)
        else:
            stack += node.args
    return names


class RealFunction(Function):
    is_real = True


class Test(RealFunction):
    """1 or 0, and flat wherever it has a derivative."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return sympy.S.Zero


class Less(Test):
    """`a < b`, and `b > a`."""


class LessOrEqual(Test):
    """`a <= b`, and `b >= a`."""


class Equal(Test):
    """`a == b`; `a != b` is `Not(Equal(a, b))`."""


class And(Test):
    """Whether both arguments are non-zero."""


class Or(Test):
    """Whether either argument is non-zero."""


class Not(Test):
    """Whether the argument is zero."""


class If(RealFunction):
    """`if(condition, a, b)`. The branch that is not taken may be NaN or infinite."""

    def _eval_derivative(self, variable: Expr) -> Expr:
        condition, yes, no = self.args
        yes, no = yes.diff(variable), no.diff(variable)
        return yes if yes == no else If(condition, yes, no)


class Min(RealFunction):
    """The smaller of two."""

    def _eval_derivative(self, variable: Expr) -> Expr:
        return If(Less(*self.args), *self.args).diff(variable)


class Max(RealFunction):
    """The larger of two."""

    def _eval_derivative(self, variable: Expr) -> Expr:
        return If(Less(*reversed(self.args)), *self.args).diff(variable)


class Hill(RealFunction):
    """`hill(x, K, n)`: `1 / (1 + (K / x)^n)` for `x > 0`, else 0."""

    def fdiff(self, argindex: int = 1) -> Expr:
        x, half, power = self.args
        factor = (power / x, -power / half, sympy.log(x / half))[argindex - 1]
        hill: Expr = self
        return If(Less(0, x), factor * hill * (1 - hill), 0)


class Steps(RealFunction):
    """`piecewise(v0, t1: v1, ...)` as `Steps(t, v0, t1, v1, ...)`.

    Time is an argument, so that the expression is seen to depend on it. The switching times may
    hold parameters and inputs, but no species.
    """

    @property
    def times(self) -> tuple[Expr, ...]:
        return self.args[2::2]

    @property
    def levels(self) -> tuple[Expr, ...]:
        return self.args[1::2]

    def as_conditions(self) -> Expr:
        chosen = self.levels[-1]
        for time, level in zip(self.times[::-1], self.levels[-2::-1], strict=True):
            chosen = If(Less(self.args[0], time), level, chosen)
        return chosen

    def _eval_derivative(self, variable: Expr) -> Expr:
        return self.as_conditions().diff(variable)


class RunSummary(RealFunction):
    """One number from a whole run; allowed in `distance` and `goal` only."""


class Initial(RunSummary):
    """The argument at time 0."""


class Final(RunSummary):
    """The argument when the run ends."""


class Peak(RunSummary):
    """The value of the argument that is furthest from its initial one."""
