"""Take out of expressions the parts that stay constant during a run, to compute them once."""

from collections.abc import Collection

import sympy

from crnlang.model.expressions import Expr, Test, symbol


class Hoister:
    """Replaces each largest constant part by a symbol: `#0` for `constants[0]`, and so on."""

    def __init__(self, varying: Collection[str]) -> None:
        self._varying = set(varying)
        self._symbols: dict[Expr, Expr] = {}
        self._varies: dict[Expr, bool] = {}
        self._hoisted: dict[tuple[Expr, bool], Expr] = {}

    @property
    def constants(self) -> tuple[Expr, ...]:
        return tuple(self._symbols)

    def varies(self, node: Expr) -> bool:
        if node not in self._varies:
            named = node.is_Symbol and node.name in self._varying
            self._varies[node] = named or any(map(self.varies, node.args))
        return self._varies[node]

    def hoist(self, node: Expr, exactly: bool = False) -> Expr:
        """`exactly` keeps divisions, where a reciprocal's rounding could flip the result."""
        if (node, exactly) not in self._hoisted:
            self._hoisted[node, exactly] = self._rebuild(node, exactly)
        return self._hoisted[node, exactly]

    def _keep(self, constant: Expr) -> Expr:
        if constant not in self._symbols:
            self._symbols[constant] = symbol(f"#{len(self._symbols)}")
        return self._symbols[constant]

    def _rebuild(self, node: Expr, exactly: bool) -> Expr:
        if node.is_Number:
            return node
        if not self.varies(node):
            return self._keep(node)
        if node.is_Symbol:
            return node
        exactly = exactly or isinstance(node, Test | sympy.floor | sympy.ceiling)
        if not (node.is_Add or node.is_Mul):
            return node.func(*(self.hoist(part, exactly) for part in node.args), evaluate=False)
        fixed = node.func(*(part for part in node.args if not self.varies(part)))
        above, below = sympy.fraction(fixed) if exactly and node.is_Mul else (fixed, sympy.S.One)
        parts = (self.hoist(part, exactly) for part in node.args if self.varies(part))
        return node.func(self.hoist(above) / self.hoist(below), *parts)
