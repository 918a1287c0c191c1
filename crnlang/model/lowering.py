"""From an expression's syntax tree to its value, with its names checked and its lets filled in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from crnlang.errors import ModelError, suggestion
from crnlang.grammar.source import Source
from crnlang.grammar.tree import Branch, Node, Token
from crnlang.model import expressions as ex
from crnlang.model.algebra import MAX_DEPTH, Algebra
from crnlang.model.expressions import Expr
from crnlang.model.families import Families, Scope
from crnlang.model.functions import FUNCTIONS, check_call
from crnlang.model.literals import ExpressionError, Value, as_expression, is_number, tidy
from crnlang.model.names import member_name
from crnlang.model.namespace import (
    ANYTHING,
    CONSTANTS,
    LABELS,
    PARAMETERS,
    STATE,
    Allowed,
    Entry,
    Kind,
    Namespace,
)

MAX_MODEL_SIZE = 5_000_000


@dataclass(slots=True)
class Site:
    """Where an expression stands, and what it has been seen to use."""

    role: str  # As errors call it: "the rate".
    allowed: Allowed
    scope: Scope
    uses: dict[Kind, str] = field(default_factory=dict)
    written: dict[str, Node] = field(default_factory=dict)  # The species that it names itself.


class Lowering:
    def __init__(self, source: Source, families: Families) -> None:
        self.source = source
        self.families = families
        self.names = Namespace(source)
        self.algebra = Algebra()
        self.switches: list[tuple[Sequence[Node], Sequence[Value]]] = []  # Of each `piecewise`.
        self._waiting_for: list[Entry] = []
        self._depth = 0
        self._size = 0
        self._handlers: dict[str, Callable[[Any, Site], Value]] = {
            "NUMBER": lambda token, _: tidy(float(token)),
            "TIME": self._time,
            "NAME": self._reference,
            "member": self._reference,
            "TEXT": self._misplaced,
            "keyword": self._misplaced,
            "step": self._misplaced,
            "generator": self._misplaced,
            "disjunction": self._logic,
            "conjunction": self._logic,
            "negation": self._prefixed,
            "signed": self._prefixed,
            "comparison": self._comparison,
            "sum": self._sum,
            "product": self._product,
            "power": lambda node, site: self.algebra.power(*self._values(node.children, site)),
            "call": self._call,
        }

    def expression(self, node: Node, site: Site) -> Expr:
        try:
            expression = as_expression(self.value(node, site))
        except ExpressionError as error:
            raise self.source.error(f"{site.role} {error}", node) from None
        self._size += self.algebra.size(expression)
        if self._size > MAX_MODEL_SIZE:
            message = f"with each `let` written out, the model passes {MAX_MODEL_SIZE:,} parts"
            raise self.source.error(f"{message}, which is the limit", node)
        return expression

    def value(self, node: Node, site: Site) -> Value:
        self._depth += 1
        try:
            if self._depth > MAX_DEPTH:
                raise ExpressionError(f"is nested deeper than the limit of {MAX_DEPTH}")
            return self._handlers[node.type](node, site)
        except ExpressionError as error:
            raise self.source.error(f"this expression {error}", node) from None
        finally:
            self._depth -= 1

    def name_of(self, reference: Node, scope: Scope) -> str:
        if isinstance(reference, Token):
            return str(reference)
        family, *labels = reference.children
        return member_name(str(family), [self._label_text(label, scope) for label in labels])

    def holds(self, condition: Node, scope: Scope) -> bool:
        return bool(self.value(condition, Site("the loop's condition", LABELS, scope)))

    def try_to_resolve(self, entry: Entry) -> list[Entry]:
        """Resolve `entry`, or else return the formulas that must come first."""
        assert entry.formula is not None
        allowed = ANYTHING if entry.kind is Kind.LET else PARAMETERS
        site = Site(f"`{entry.name}`", allowed, entry.scope)
        self._waiting_for, switches = [], len(self.switches)
        try:
            value = self.value(entry.formula, site)
        except ModelError:
            if not self._waiting_for:
                raise
        if self._waiting_for:
            del self.switches[switches:]
        else:
            entry.value, entry.uses = value, site.uses
        return self._waiting_for

    def _values(self, nodes: Sequence[Node], site: Site) -> list[Value]:
        return [self.value(node, site) for node in nodes]

    def _use(self, kind: Kind, name: str, node: Node, site: Site, through: str = "") -> None:
        if kind not in site.allowed.kinds:
            path = f"`{through}`, and through it " if through else ""
            message = f"{site.role} uses {path}`{name}`, which is {kind}"
            raise self.source.error(message, node, site.allowed.advice)
        site.uses.setdefault(kind, name)

    def _time(self, token: Token, site: Site) -> Value:
        self._use(Kind.TIME, "t", token, site)
        return ex.TIME

    def _reference(self, node: Node, site: Site) -> Value:
        name = self.name_of(node, site.scope)
        if label := site.scope.labels.get(name):
            if label.number is None:
                message = f"`{name}` is the label `{label.text}` here, which is not a number"
                raise self.source.error(message, node, f"select a member with it: `k[{name}]`")
            return label.number
        if site.allowed is LABELS:
            advice = suggestion(name, [*site.scope.labels, *self.families.known_labels])
            message = f"{site.role} uses `{name}`, which is not a loop variable or a label"
            raise self.source.error(message, node, advice or LABELS.advice)
        entry = self.names.find(name)
        if entry is None:
            message = f"{site.role} uses `{name}`, which is not declared"
            raise self.names.undeclared(message, name, node, "declare it with `param` or `species`")
        if entry.value is None:
            self._waiting_for.append(entry)
            return ex.symbol(name)
        if entry.formula is None:
            self._use(entry.kind, name, node, site)
        if entry.kind is Kind.SPECIES:
            site.written.setdefault(name, node)
        for kind, reached in entry.uses.items():
            self._use(kind, reached, node, site, through=name)
        return entry.value

    def _misplaced(self, node: Node, site: Site) -> Value:
        if isinstance(node, Token):
            raise self.source.error("a quoted label is not a number", node)
        homes = {"keyword": "a distribution", "step": "`piecewise`", "generator": "`sum`"}
        raise self.source.error(f"only {homes[node.type]} takes an argument of this form", node)

    def _logic(self, node: Branch, site: Site) -> Value:
        function, decisive = (ex.And, False) if node.type == "conjunction" else (ex.Or, True)
        operands: list[Value] = []
        for child in node.children:
            operand = self.value(child, site)
            # Stopping early lets `i > 1 and M[i - 1] > 0` guard a member that does not exist.
            if is_number(operand) and bool(operand) == decisive:
                return int(decisive)
            operands.append(operand)
        return self.algebra.combine(function, operands)

    def _prefixed(self, node: Branch, site: Site) -> Value:
        operator, operand = node.children[0], self.value(node.children[1], site)
        if operator == "not":
            return self.algebra.apply(ex.Not, operand)
        return self.algebra.negate(operand) if operator == "-" else operand

    def _sum(self, node: Branch, site: Site) -> Value:
        first, *rest = self._values(node.children[::2], site)
        signed = zip(node.children[1::2], rest, strict=True)
        return self.algebra.add(
            first, *(self.algebra.negate(v) if s == "-" else v for s, v in signed)
        )

    def _product(self, node: Branch, site: Site) -> Value:
        parts: dict[str, list[Value]] = {"*": [], "/": []}
        for operator, child in zip(["*", *node.children[1::2]], node.children[::2], strict=True):
            # The sign is the product's, or SymPy would multiply -(a + b) * c out.
            if child.type == "signed":
                sign, child = child.children
                parts["*"].append(-1 if sign == "-" else 1)
            parts[operator].append(self.value(child, site))
        return self.algebra.divide(parts["*"], parts["/"])

    def _comparison(self, node: Branch, site: Site) -> Value:
        if len(node.children) > 3:
            advice = "write `a < b and b < c`"
            raise self.source.error("comparisons do not chain", node.children[3], advice)
        left, comparator, right = node.children
        first, second = (
            self.families.compared(a, b, site.scope) for a, b in ((left, right), (right, left))
        )
        if first is None or second is None:
            sides = self._values([left, right], site)
        elif comparator in ("==", "!="):
            sides = [0, int(first.text != second.text)]
        else:
            sides = self.families.ranks(first, second, node)
        return self.algebra.compare(sides[0], str(comparator), sides[1])

    def _label_text(self, node: Node, scope: Scope) -> str:
        if isinstance(node, Token) and node.type == "TEXT":
            return self.families.text_of(node)
        if isinstance(node, Token) and node.type == "NAME":
            return scope.labels[node].text if node in scope.labels else str(node)
        number = self.value(node, Site("the label", LABELS, scope))
        if type(number) is not int:
            raise self.source.error("a computed label must be a whole number", node)
        return str(number)

    def _call(self, node: Branch, site: Site) -> Value:
        check_call(node, self.source, self.names)
        name, *arguments = node.children
        if name == "sum":
            body, bindings = arguments[0].children
            scopes = self.families.expand(bindings, body, site.scope, self.holds)
            return self.algebra.add(*(self.value(body, replace(site, scope=s)) for s in scopes))
        if name == "piecewise":
            return self._piecewise(name, arguments, site)
        if name == "sqrt":
            return self.algebra.power(self.value(arguments[0], site), 0.5)
        function = FUNCTIONS[name]
        if function is ex.If:
            condition = self.value(arguments[0], site)
            if is_number(condition):  # The other branch may name a member that does not exist.
                return self.value(arguments[1 if condition else 2], site)
            return self.algebra.apply(ex.If, condition, *self._values(arguments[1:], site))
        if issubclass(function, ex.RunSummary):
            self._use(Kind.SUMMARY, str(name), name, site)
            site = Site(f"`{name}`", STATE, site.scope)
        if function in (ex.Min, ex.Max):
            return self.algebra.combine(function, self._values(arguments, site))
        return self.algebra.apply(function, *self._values(arguments, site))

    def _piecewise(self, name: Token, arguments: Sequence[Any], site: Site) -> Value:
        first, *steps = arguments
        parts = [self._time(name, site), self.value(first, site)]
        for step in steps:
            time, level = step.children
            timing = Site("a time of `piecewise`", CONSTANTS, site.scope, site.uses)
            parts += [self.value(time, timing), self.value(level, site)]
        self.switches.append(([step.children[0] for step in steps], parts[2::2]))
        return self.algebra.apply(ex.Steps, *parts)
