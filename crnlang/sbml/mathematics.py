"""From SBML's MathML to the IR's expressions."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

import sympy

from crnlang.model import expressions as ex
from crnlang.model.algebra import Algebra
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import Expr
from crnlang.model.literals import ExpressionError, Value, is_number, tidy
from crnlang.sbml.document import Element, libsbml

MAX_MATH_DEPTH = 200  # With the rules and functions that a formula reaches.
MAX_MATH_NODES = 3_000_000

HILL = "lambda(x, K, n, piecewise(0, x <= 0, 1 / (1 + (K / x)^n)))"  # As crnlang writes it.

Lookup = Callable[[str], Value]

_KINDS = {
    code: name.removeprefix("AST_").removeprefix("FUNCTION_").lower()
    for name, code in vars(libsbml).items()
    if name.startswith("AST_") and isinstance(code, int)
}
_CONSTANTS = {
    "constant_e": math.e,
    "constant_pi": math.pi,
    "constant_true": 1,
    "constant_false": 0,
    "name_avogadro": 6.02214179e23,  # The value that Level 3 fixes.
}
_COMPARATORS = {"eq": "==", "neq": "!=", "lt": "<", "leq": "<=", "gt": ">", "geq": ">="}
_FUNCTIONS = {
    "exp": sympy.exp,
    "ln": sympy.log,
    "abs": sympy.Abs,
    "floor": sympy.floor,
    "ceiling": sympy.ceiling,
    "sin": sympy.sin,
    "cos": sympy.cos,
    "logical_not": ex.Not,
}
# What the IR has no node for, in terms of what it has.
_IDENTITIES = {
    "tan": "sin(x) / cos(x)",
    "sec": "1 / cos(x)",
    "csc": "1 / sin(x)",
    "cot": "cos(x) / sin(x)",
    "sinh": "(exp(x) - exp(-x)) / 2",
    "cosh": "(exp(x) + exp(-x)) / 2",
    "tanh": "1 - 2 / (exp(2 * x) + 1)",
    "sech": "1 / cosh(x)",
    "csch": "1 / sinh(x)",
    "coth": "1 / tanh(x)",
    "arcsinh": "piecewise(-1, x < 0, 1) * ln(abs(x) + sqrt(x^2 + 1))",
    "arccosh": "ln(x + sqrt(x^2 - 1))",
    "arctanh": "ln((1 + x) / (1 - x)) / 2",
    "arcsech": "arccosh(1 / x)",
    "arccsch": "arcsinh(1 / x)",
    "arccoth": "arctanh(1 / x)",
    "arcsec": "arccos(1 / x)",
    "arccsc": "arcsin(1 / x)",
    "arccot": "arctan(1 / x)",
    "quotient": "piecewise(ceil(x / y), x / y < 0, floor(x / y))",
    "rem": "x - y * quotient(x, y)",
    "logical_implies": "!x || y",
    "root": "y^(1 / x)",
    "log": "ln(y) / ln(x)",
}
_OF_NUMBERS_ONLY: dict[str, Callable[[float], float]] = {
    "arcsin": math.asin,
    "arccos": math.acos,
    "arctan": math.atan,
    "factorial": lambda n: math.gamma(n + 1),
}
_OF_TWO = ("divide", "power", "quotient", "rem", "logical_implies", "root", "log")


class UnsupportedMathError(ExpressionError):
    """Its argument names the feature."""


class Mathematics:
    def __init__(self, functions: Mapping[str, Element], values: Mapping[str, float]) -> None:
        """`values` holds the parameters' values, which show whether switching times increase."""
        self.algebra = Algebra()
        self.functions = functions
        self.values = values
        self._calls: dict[tuple[object, ...], Value] = {}
        self._depth = self._nodes = 0

    def value(self, node: Element, lookup: Lookup) -> Value:
        """`lookup` gives the value of an id, and of "" that of time."""
        self._depth += 1
        self._nodes += 1
        try:
            if self._depth > MAX_MATH_DEPTH:
                raise ExpressionError(f"is nested deeper than the limit of {MAX_MATH_DEPTH}")
            if self._nodes > MAX_MATH_NODES:
                raise ExpressionError(f"takes the model past the limit of {MAX_MATH_NODES:,} parts")
            kind = _KINDS[node.getType()]
            if kind in ("name", "name_time"):
                return lookup(node.getName() if kind == "name" else "")
            if kind in ("integer", "real", "real_e", "rational"):
                return self._number(node, kind)
            children = list(map(node.getChild, range(node.getNumChildren())))
            if kind == "piecewise":
                return self._piecewise(children, lookup)
            arguments = [self.value(child, lookup) for child in children]
            if kind == "function":
                return self._call(node.getName(), arguments, lookup)
            return self._operate(kind, arguments)
        finally:
            self._depth -= 1

    def _number(self, node: Element, kind: str) -> Value:
        if kind == "rational":
            return self.algebra.divide([node.getNumerator()], [node.getDenominator()])
        if kind == "real_e":  # libSBML would multiply the parts, and round twice.
            digits, _, power = repr(node.getMantissa()).partition("e")
            return tidy(float(f"{digits}e{int(power or 0) + node.getExponent()}"))
        return tidy(node.getValue())

    def _call(self, name: str, arguments: Sequence[Value], outer: Lookup) -> Value:
        function = self.functions.get(name)
        if function is None or function.getBody() is None:
            raise ExpressionError(f"calls `{name}`, which is not defined")
        if function.getNumArguments() != len(arguments):
            raise ExpressionError(f"gives `{name}` the wrong number of arguments")
        if name.startswith("hill") and libsbml.formulaToL3String(function.getMath()) == HILL:
            return self.algebra.apply(ex.Hill, *arguments)
        bound = {function.getArgument(i).getName(): value for i, value in enumerate(arguments)}

        def lookup(name: str) -> Value:
            if name and name not in bound:
                raise ExpressionError(f"calls a function that uses `{name}`, not its argument")
            return bound[name] if name else outer("")

        if (key := (name, outer(""), *arguments)) not in self._calls:
            self._calls[key] = self.value(function.getBody(), lookup)
        return self._calls[key]

    def _piecewise(self, children: Sequence[Element], lookup: Lookup) -> Value:
        pieces, otherwise = [], children[-1] if len(children) % 2 else None
        for level, test in zip(children[::2], children[1::2], strict=False):
            condition = self.value(test, lookup)
            if not is_number(condition):
                pieces.append((condition, self.value(level, lookup)))
            elif condition:
                otherwise = level
                break
        if otherwise is not None:
            result = self.value(otherwise, lookup)
        elif not pieces:
            raise ExpressionError("is undefined: no case of a `piecewise` holds, nor `otherwise`")
        elif _are_exhaustive([condition for condition, _ in pieces]):
            result = pieces.pop()[1]
        else:
            result = self.algebra.only_where(*pieces.pop())
        if pieces and self._are_steps(children[1::2], [condition for condition, _ in pieces]):
            steps = (part for test, level in pieces[::-1] for part in (test.args[0], level))
            return self.algebra.apply(ex.Steps, ex.TIME, result, *steps)
        for condition, level in pieces[::-1]:
            is_truth = isinstance(condition, ex.Test) and (level, result) == (1, 0)
            result = condition if is_truth else self.algebra.apply(ex.If, condition, level, result)
        return result

    def _are_steps(self, written: Sequence[Element], conditions: Sequence[Value]) -> bool:
        """Whether the conditions are `time >= c`, from the latest time to the earliest."""
        if any(_KINDS[test.getType()] != "relational_geq" for test in written):
            return False
        times = [self.start_time(condition) for condition in conditions]
        return not any(map(math.isnan, times)) and all(a > b for a, b in pairwise(times))

    def start_time(self, condition: Value) -> float:
        """The `c` of a condition `time >= c`, where it is constant; otherwise NaN."""
        if not isinstance(condition, ex.LessOrEqual) or condition.args[1] != ex.TIME:
            return math.nan
        time = condition.args[0]
        return (
            float(evaluate(time, self.values))
            if ex.names_in(time) <= self.values.keys()
            else math.nan
        )

    def _operate(self, kind: str, arguments: Sequence[Value]) -> Value:
        algebra, count = self.algebra, len(arguments)
        if kind in ("plus", "times"):
            return (algebra.add if kind == "plus" else algebra.multiply)(*arguments)
        if kind in _CONSTANTS:
            return _CONSTANTS[kind]
        if kind == "minus" and count in (1, 2):
            return algebra.add(*arguments[:-1], algebra.negate(arguments[-1]))
        if kind.startswith("relational_") and count > 1:
            comparator = _COMPARATORS[kind.removeprefix("relational_")]
            return self._logic(
                "and", [algebra.compare(a, comparator, b) for a, b in pairwise(arguments)]
            )
        if kind in ("logical_and", "logical_or", "logical_xor"):
            return self._logic(kind.removeprefix("logical_"), arguments)
        if kind in ("min", "max") and arguments:
            return algebra.combine(ex.Min if kind == "min" else ex.Max, arguments)
        if kind in ("delay", "rate_of"):
            raise UnsupportedMathError(f"the `{kind.replace('_o', 'O')}` function")
        if count != (2 if kind in _OF_TWO else 1):
            raise ExpressionError(f"gives `{kind}` the wrong number of arguments")
        return self._elementary(kind, *arguments)

    def _elementary(self, kind: str, x: Value, y: Value = None) -> Value:
        if kind == "divide":
            return self.algebra.divide([x], [y])
        if kind == "power":
            return self.algebra.power(x, y)
        if kind in _FUNCTIONS:
            return self.algebra.apply(_FUNCTIONS[kind], x)
        if kind == "log" and x == 10 and is_number(y) and y > 0:
            return tidy(math.log10(y))  # Exact at powers of ten.
        if kind in _IDENTITIES:
            return self.value(
                libsbml.parseL3Formula(_IDENTITIES[kind]), {"x": x, "y": y}.__getitem__
            )
        if kind not in _OF_NUMBERS_ONLY or not is_number(x):
            raise UnsupportedMathError(f"the function `{kind}` of a variable")
        try:
            return tidy(_OF_NUMBERS_ONLY[kind](x))
        except (ValueError, OverflowError):
            raise ExpressionError(f"takes `{kind}` of a number outside its range") from None

    def _logic(self, kind: str, arguments: Sequence[Value]) -> Value:
        algebra = self.algebra
        if kind == "xor":
            falsity: Value = 1
            for argument in arguments:
                falsity = algebra.apply(ex.Equal, falsity, algebra.apply(ex.Not, argument))
            return algebra.apply(ex.Not, falsity)
        unit, function = (1, ex.And) if kind == "and" else (0, ex.Or)
        if len(arguments) == 1 and isinstance(arguments[0], ex.Test):
            return arguments[0]
        return algebra.combine(function, [*arguments, *[unit] * (len(arguments) < 2)])


def _are_exhaustive(conditions: Sequence[Expr]) -> bool:
    """Whether one is plainly the opposite of another, as `x >= c` is of `x < c`."""
    return any(
        (isinstance(test, ex.Not) and test.args[0] in conditions)
        or (isinstance(test, ex.Less) and ex.LessOrEqual(*test.args[::-1]) in conditions)
        for test in conditions
    )
