"""Take out of expressions the parts that stay constant during a run, to compute them once."""

from collections.abc import Collection

from crnlang.model.expressions import Expr, symbol


class Hoister:
    """Replaces each largest constant part by a symbol: `#0` for `constants[0]`, and so on."""

    def __init__(self, varying: Collection[str]) -> None:
        self._varying = set(varying)
        self._symbols: dict[Expr, Expr] = {}
        self._varies: dict[Expr, bool] = {}
        self._hoisted: dict[Expr, Expr] = {}

    @property
    def constants(self) -> tuple[Expr, ...]:
        return tuple(self._symbols)

    def varies(self, node: Expr) -> bool:
        if node not in self._varies:
            named = node.is_Symbol and node.name in self._varying
            self._varies[node] = named or any(map(self.varies, node.args))
        return self._varies[node]

    def hoist(self, node: Expr) -> Expr:
        if node not in self._hoisted:
            self._hoisted[node] = self._rebuild(node)
        return self._hoisted[node]

    def keep(self, constant: Expr) -> Expr:
        """The symbol that stands for `constant`, even if that is a plain number."""
        if constant not in self._symbols:
            self._symbols[constant] = symbol(f"#{len(self._symbols)}")
        return self._symbols[constant]

    def _rebuild(self, node: Expr) -> Expr:
        if node.is_Number:
            return node
        if not self.varies(node):
            return self.keep(node)
        if node.is_Symbol:
            return node
        if node.is_Add or node.is_Mul:
            fixed = node.func(*(part for part in node.args if not self.varies(part)))
            return node.func(self.hoist(fixed), *map(self.hoist, filter(self.varies, node.args)))
        return node.func(*map(self.hoist, node.args))
