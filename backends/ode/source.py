"""The generated part of the solver: rates, their Jacobian, events and summaries.

Where many reactions have one shape, they become one loop over a table. Differentiating and
compiling then take a time that follows the number of shapes, not of reactions.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import sympy

from crnlang.backends.codegen.printer import PRELUDE, Printer, indented, literal
from crnlang.backends.ode.equations import CLOCK, Equations
from crnlang.backends.ode.sparsity import Pattern, lu_pattern
from crnlang.model import expressions as ex
from crnlang.model.expressions import TIME, Expr, symbol

_MOST_UNROLLED = 40  # Reactions. Straight-line code is faster to run, and slower to compile.
_LEAST_LOOPED = 3
_HEADER = f"""{PRELUDE}from numba import cfunc
from numpy import array
from crnlang.backends.ode.native import FORMULA
formula = cfunc(FORMULA, cache=True, error_model="numpy", fastmath={{"contract"}}, _nrt=False)
"""


@dataclass(frozen=True)
class _Member:
    leaves: tuple[Expr, ...]  # What stands in each of the shape's holes.
    targets: tuple[int, ...]  # The species that it changes.


@dataclass
class _Shape:
    flux: Expr
    holes: tuple[Expr, ...]  # Named `x0`, `x1` for species and `k0`, `k1` for constants.
    changes: tuple[int, ...]
    members: list[_Member] = field(default_factory=list)


# An expression of a shape's holes, and for each member the slots of `out` that it is added to,
# one for each of the shape's changes.
_Sum = tuple[_Shape, Expr, list[list[int]]]


class Source:
    def __init__(self, equations: Equations) -> None:
        self._equations = equations
        self._model = equations.model
        self._species = {name: i for i, name in enumerate(self._model.species_names)}
        self._looped = len(equations.fluxes) > _MOST_UNROLLED
        self._shapes = self._sort_by_shape()
        self._index = {name: i for i, name in enumerate(equations.slots)} | self._species
        self._slots = {"t": "t"} | {
            name: f"{'x' if name in self._species else 'k'}[{i}]" for name, i in self._index.items()
        }

    def rates(self) -> str:
        sums = [(s, s.flux, [list(m.targets) for m in s.members]) for s in self._shapes]
        return self._summing("rates", sums, len(self._species))

    def jacobian(self) -> tuple[str, Pattern]:
        """Its output follows the pattern's slots, and ends with the derivatives by time."""
        slopes = [
            (shape, j, slope)
            for shape in self._shapes
            for j, hole in enumerate(shape.holes)
            if hole.name.startswith("x") and (slope := _derivative(shape.flux, hole)) != 0
        ]

        def places(shape: _Shape, j: int) -> list[list[tuple[int, int]]]:
            return [[(i, self._index[m.leaves[j].name]) for i in m.targets] for m in shape.members]

        entries = (place for shape, j, _ in slopes for row in places(shape, j) for place in row)
        pattern = lu_pattern(len(self._species), entries)
        slots, count = pattern.slots(), len(pattern.columns)
        sums = [(s, d, [[slots[p] for p in row] for row in places(s, j)]) for s, j, d in slopes]
        sums += [
            (s, _derivative(s.flux, TIME), [[count + i for i in m.targets] for m in s.members])
            for s in self._shapes
            if s.flux.has(TIME)
        ]
        return self._summing("jacobian", sums, count + len(self._species)), pattern

    def conditions(self) -> str:
        return self._listing("conditions", [*self._equations.conditions, *self._equations.gaps])

    def watched(self) -> str:
        return self._listing("watched", self._equations.watched)

    def score(self) -> str:
        return self._listing("score", self._equations.scores)

    def assign(self) -> str:
        lines = []
        for number, event in enumerate(self._model.events):
            printer = Printer(self._slots, prefix=f"e{number}_")
            stores = [
                f"{self._slots[a.name]} = {printer.number(a.value)}" for a in event.assignments
            ]
            lines.append(f"if out[{number}] != 0.0:")
            lines += [f"    {line}" for line in (*printer.lines, *stores, "pass")]
        return _module("assign", lines)

    def _listing(self, name: str, expressions: Iterable[Expr]) -> str:
        printer = Printer(self._slots)
        stores = [f"out[{i}] = {printer.number(e)}" for i, e in enumerate(expressions)]
        return _module(name, [*printer.lines, *stores])

    def _summing(self, name: str, sums: Sequence[_Sum], size: int) -> str:
        printer = Printer(self._slots)
        terms: dict[int, list[tuple[float, str]]] = {}
        loops: dict[int, list[_Sum]] = {}
        for shape, expression, slots in sums:
            if self._looped and len(shape.members) >= _LEAST_LOOPED:
                loops.setdefault(id(shape), []).append((shape, expression, slots))
                continue
            for member, targets in zip(shape.members, slots, strict=True):
                leaves = dict(zip(shape.holes, member.leaves, strict=True))
                value = printer.number(expression.xreplace(leaves))
                for target, change in zip(targets, shape.changes, strict=True):
                    terms.setdefault(target, []).append((change, value))
        # The slots that nothing adds to still need their zero.
        filled = sorted(terms) if self._looped else range(size)
        stores = [f"out[{i}] = {printer.total(terms.get(i, []))}" for i in filled]
        clear = [f"for i in range({size}):", "    out[i] = 0.0"] if self._looped else []
        lines, tables = [*printer.lines, *clear, *stores], []
        for number, group in enumerate(loops.values()):
            table, loop = self._loop(f"TABLE{number}", group)
            tables.append(table)
            lines += loop
        return _module(name, lines, tables)

    def _loop(self, table: str, sums: Sequence[_Sum]) -> tuple[str, list[str]]:
        shape = sums[0][0]
        rows = [[self._index[leaf.name] for leaf in member.leaves] for member in shape.members]
        slots = {h.name: f"{h.name[0]}[{table}[i, {j}]]" for j, h in enumerate(shape.holes)}
        shared = {name: self._slots[name] for name in ("t", CLOCK.name)}
        printer, stores = Printer(slots | shared, prefix=f"{table.lower()}_"), []
        for _, expression, targets in sums:
            value = printer.number(expression)
            for column, change in enumerate(shape.changes, start=len(rows[0])):
                stores.append(f"out[{table}[i, {column}]] += {literal(change)} * {value}")
            rows = [row + more for row, more in zip(rows, targets, strict=True)]
        body = [f"    {line}" for line in (*printer.lines, *stores)]
        return f"{table} = array({rows}, 'uint32')\n", [f"for i in range({len(rows)}):", *body]

    def _sort_by_shape(self) -> list[_Shape]:
        shapes: dict[tuple[Expr, tuple[int, ...]], _Shape] = {}
        for reaction, flux in zip(self._model.reactions, self._equations.fluxes, strict=True):
            changes = sorted((count, self._species[n]) for n, count in reaction.change.items())
            if not changes:
                continue
            holes: dict[Expr, Expr] = {}
            key = (self._punch(flux, holes), tuple(count for count, _ in changes))
            shape = shapes.setdefault(
                key, _Shape(key[0], tuple(sorted(holes.values(), key=str)), key[1])
            )
            leaves: Mapping[Expr, Expr] = {hole: leaf for leaf, hole in holes.items()}
            targets = tuple(species for _, species in changes)
            shape.members.append(_Member(tuple(leaves[hole] for hole in shape.holes), targets))
        return list(shapes.values())

    def _punch(self, flux: Expr, holes: dict[Expr, Expr]) -> Expr:
        """`flux` with a hole for each species and constant; `holes` says which is where."""
        if self._looped:
            exponents = {p.exp for p in flux.atoms(sympy.Pow)}
            exponents |= {hill.args[2] for hill in flux.atoms(ex.Hill)}
            numbers = sorted(flux.atoms(sympy.Float, sympy.Rational) - exponents - {1, -1})
            flux = flux.xreplace({n: self._equations.keep(n) for n in numbers})
        counts = {"x": 0, "k": 0}
        for node in sympy.preorder_traversal(flux):
            if node.is_Symbol and node not in holes and node not in (TIME, CLOCK):
                kind = "x" if node.name in self._species else "k"
                holes[node] = symbol(f"{kind}{counts[kind]}")
                counts[kind] += 1
        return flux.xreplace(holes)


def _derivative(expression: Expr, variable: Expr) -> Expr:
    """SymPy leaves the slope of `floor` open, and takes `abs` to be that of a complex number."""
    plain = expression.replace(sympy.Abs, lambda argument: ex.Max(argument, -argument))
    flat = {node: sympy.Dummy(real=True) for node in plain.atoms(sympy.floor, sympy.ceiling)}
    slope = plain.xreplace(flat).diff(variable)
    return slope.xreplace({dummy: node for node, dummy in flat.items()})


def _module(name: str, lines: Sequence[str], tables: Sequence[str] = ()) -> str:
    body = indented([*lines, "return"])
    return (
        f"{_HEADER}{''.join(tables)}@formula\ndef {name}(x, k, t, out):\n{body}compiled = {name}\n"
    )
