"""The generated part of the solver: rates, their Jacobian, events and summaries.

Each is the source of `PARTS`, a list of functions of `(x, k, t, out)` to be run in turn.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import sympy

from crnlang.backends.codegen.printer import Printer, indented
from crnlang.backends.ode.equations import Equations
from crnlang.backends.ode.sparsity import Pattern, lu_pattern
from crnlang.backends.threads import slices
from crnlang.model import expressions as ex
from crnlang.model.expressions import Expr, symbol

_TERMS_PER_PART = 32


class _Term(NamedTuple):
    value: Expr
    sources: Mapping[str, str]  # Of its symbols.
    targets: Mapping[int, int]  # The slots of `out` that it is added to, and how many times.


class Source:
    def __init__(self, equations: Equations) -> None:
        self._equations = equations
        self._model = equations.model
        self._species = {name: i for i, name in enumerate(self._model.species_names)}
        self._slots = {name: f"k[{i}]" for i, name in enumerate(equations.slots)} | {"t": "t"}
        self._slots |= {name: f"x[{i}]" for name, i in self._species.items()}
        self._changes = [
            {self._species[name]: count for name, count in reaction.change.items()}
            for reaction in self._model.reactions
        ]

    def rates(self) -> str:
        pairs = zip(self._equations.fluxes, self._changes, strict=True)
        terms = [_Term(flux, self._slots, changes) for flux, changes in pairs if changes]
        return _summing(terms, zeroed=range(len(self._species)))

    def jacobian(self) -> tuple[str, Pattern]:
        """Its output follows the pattern's slots, and ends with the derivatives by time."""
        size = len(self._species)
        columns = self._species | {"t": size}
        slopes = []
        for flux, changes in zip(self._equations.fluxes, self._changes, strict=True):
            shape, holes = _shape_of(flux)
            sources = {hole.name: self._slots[name] for name, hole in holes.items()}
            for name, hole in holes.items():
                if name in columns and (slope := _derivative(shape, hole)) != 0:
                    slopes.append((slope, sources, changes, columns[name]))
        pattern = lu_pattern(size, ((i, j) for *_, rows, j in slopes if j < size for i in rows))
        count = len(pattern.columns)
        slots = pattern.slots() | {(row, size): count + row for row in range(size)}
        terms = [
            _Term(slope, sources, {slots[row, column]: n for row, n in changes.items()})
            for slope, sources, changes, column in slopes
        ]
        # The slots that only the factors fill start at zero, and stay so.
        return _summing(terms, zeroed=range(count, count + size)), pattern

    def conditions(self) -> str:
        return self._listing([*self._equations.conditions, *self._equations.gaps])

    def watched(self) -> str:
        return self._listing(self._equations.watched)

    def score(self) -> str:
        return self._listing(self._equations.scores)

    def assign(self) -> str:
        lines = []
        for number, event in enumerate(self._model.events):
            printer = Printer(self._slots, prefix=f"e{number}_")
            values = {self._slots[a.name]: printer.number(a.value) for a in event.assignments}
            lines += printer.lines
            lines += [f"{x} = select(out[{number}] != 0.0, {v}, {x})" for x, v in values.items()]
        return _formula(lines)

    def _listing(self, expressions: Iterable[Expr]) -> str:
        printer = Printer(self._slots)
        stores = [f"out[{i}] = {printer.number(e)}" for i, e in enumerate(expressions)]
        return _formula([*printer.lines, *stores])


def _shape_of(flux: Expr) -> tuple[Expr, dict[str, Expr]]:
    """`flux` with a numbered hole for each name. Many share a shape, and so its derivatives."""
    names = dict.fromkeys(node.name for node in sympy.preorder_traversal(flux) if node.is_Symbol)
    holes = {name: symbol(f"#hole{number}") for number, name in enumerate(names)}
    return flux.xreplace({symbol(name): hole for name, hole in holes.items()}), holes


@cache
def _derivative(expression: Expr, variable: Expr) -> Expr:
    """SymPy leaves the slope of `floor` open, and takes `abs` to be that of a complex number."""
    factor, rest = expression.as_coeff_Mul()
    if factor != 1:
        return factor * _derivative(rest, variable)
    plain = expression.replace(sympy.Abs, lambda argument: ex.Max(argument, -argument))
    flat = {node: sympy.Dummy(real=True) for node in plain.atoms(sympy.floor, sympy.ceiling)}
    slope = plain.xreplace(flat).diff(variable)
    return slope.xreplace({dummy: node for node, dummy in flat.items()})


def _summing(terms: Sequence[_Term], zeroed: Iterable[int]) -> str:
    """`zeroed` lists the slots that get a value even if nothing adds to them."""
    written: set[int] = set()
    parts = []
    for part in slices(len(terms), _TERMS_PER_PART):
        printer = Printer({})
        sums: dict[int, list[tuple[float, str]]] = {}
        for term in terms[part]:
            printer.rebind(term.sources)
            for slot, count in term.targets.items():
                earlier = [(1.0, f"out[{slot}]")] if slot in written else []
                sums.setdefault(slot, earlier).append((count, printer.number(term.value)))
        stores = [f"out[{slot}] = {printer.total(added)}" for slot, added in sums.items()]
        parts.append([*printer.lines, *stores])
        written.update(sums)
    zeros = [f"out[{slot}] = 0.0" for slot in zeroed if slot not in written]
    return _formula(*parts[:-1], [*(parts[-1] if parts else ()), *zeros])


def _formula(*parts: Sequence[str]) -> str:
    functions = (
        f"def part{number}(x, k, t, out):\n{indented([*lines, 'return'])}"
        f"PARTS.append(part{number})\n"
        for number, lines in enumerate(parts)
    )
    return "PARTS = []\n" + "".join(functions)
