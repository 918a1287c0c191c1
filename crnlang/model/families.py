"""Indices, their labels, and the loops that run over them."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from crnlang.errors import OptionError, suggestion
from crnlang.grammar.source import Source
from crnlang.grammar.tree import Branch, Node, Token
from crnlang.model.names import is_integer, unquoted

MAX_COMBINATIONS = 1_000_000
MAX_EXPANDED_WORDS = 2_000_000

IndexOption: TypeAlias = Mapping[str, str | Iterable[str | int]]


class UnknownIndexError(OptionError):
    index: str

    @classmethod
    def of(cls, index: str, file: str, known: Iterable[str]) -> "UnknownIndexError":
        error = cls(f"the model has no index `{index}`", file, suggestion(index, known))
        error.index = index
        return error


@dataclass(frozen=True, slots=True)
class Label:
    text: str
    number: int | None = None
    order: Mapping[str, int] = field(default_factory=dict)  # Its index's, unless all are numbers.


@dataclass(frozen=True, slots=True)
class Scope:
    """The loop variables around a statement, and how many times the loops repeat it."""

    labels: Mapping[str, Label] = field(default_factory=dict)
    repeats: int = 1


class Families:
    def __init__(self, source: Source, tree: Branch, replacements: IndexOption) -> None:
        self.source = source
        self.indices: dict[str, list[Label]] = {}
        self.known_labels: set[str] = set()  # With those that `--index` replaced.
        self.replaced_names: set[str] = set()
        self._words = 0
        self._sizes: dict[int, int] = {}
        for statement in tree.children:
            if statement.type != "index":
                continue
            word, *items = statement.children
            if word in self.indices:
                raise source.error(f"the index `{word}` is declared twice", word)
            self._declare(str(word), self._written_labels(items))
        for name, given in replacements.items():
            if name not in self.indices:
                raise UnknownIndexError.of(name, source.file, self.indices)
            self.replaced_names.update(old.text for old in self.indices[name] if old.number is None)
            self._declare(name, _given_labels(name, given))

    def expand(
        self, bindings: Branch, body: Node, scope: Scope, holds: Callable[[Node, Scope], bool]
    ) -> list[Scope]:
        """A scope for each combination of labels that passes the loop's `if`."""
        *loops, condition = bindings.children
        domains = self._domains(loops, scope)
        count = math.prod(map(len, domains.values()))
        if count * scope.repeats > MAX_COMBINATIONS:
            message = f"these loops make more than the limit of {MAX_COMBINATIONS:,} combinations"
            raise self.source.error(message, bindings)
        combinations = (
            {**scope.labels, **dict(zip(domains, labels, strict=True))}
            for labels in itertools.product(*domains.values())
        )
        self._spend(count, condition if condition is not None else body, bindings)
        if condition is None:
            return [Scope(labels, count * scope.repeats) for labels in combinations]
        kept = [labels for labels in combinations if holds(condition, Scope(labels, count))]
        self._spend(len(kept), body, bindings)
        return [Scope(labels, len(kept) * scope.repeats) for labels in kept]

    def compared(self, node: Node, other: Node, scope: Scope) -> Label | None:
        """The label that one side of a comparison stands for, if it stands for one."""
        if not isinstance(node, Token):
            return None
        if node.type == "TEXT":
            return Label(self.text_of(node))
        if node in scope.labels:
            return scope.labels[node]
        facing = scope.labels.get(other) if isinstance(other, Token) else None
        if facing and facing.order and (node.type == "NUMBER" or node in self.known_labels):
            return Label(str(node))
        if facing and node in self.replaced_names:
            return Label(str(node))
        if facing and facing.number is None and node.type == "NAME":
            advice = suggestion(node, self.known_labels)
            raise self.source.error(f"`{node}` is not a label of any index", node, advice)
        return None

    def ranks(self, first: Label, second: Label, node: Node) -> list[int]:
        for order in (first.order, second.order):
            if first.text in order and second.text in order:
                return [order[first.text], order[second.text]]
        if first.number is not None and second.number is not None:
            return [first.number, second.number]
        message = f"`{first.text}` and `{second.text}` are not of one index, so neither comes first"
        raise self.source.error(message, node)

    def text_of(self, token: Token) -> str:
        try:
            text = unquoted(token)
        except ValueError:
            raise self.source.error("in a label, write `\\` as `\\\\`", token) from None
        if not text:
            raise self.source.error("a label cannot be empty", token)
        return text

    def _spend(self, repeats: int, node: Node, where: Node) -> None:
        if id(node) not in self._sizes:
            branches = () if isinstance(node, Token) else node.branches()
            words = (isinstance(child, Token) for branch in branches for child in branch.children)
            self._sizes[id(node)] = max(1, sum(words))
        self._words += repeats * self._sizes[id(node)]
        if self._words > MAX_EXPANDED_WORDS:
            message = f"the families expand to more than the limit of {MAX_EXPANDED_WORDS:,} words"
            raise self.source.error(message, where)

    def _domains(self, loops: Sequence[Any], scope: Scope) -> dict[str, list[Label]]:
        domains: dict[str, list[Label]] = {}
        for loop in loops:
            variable, domain = loop.children
            if variable in domains or variable in scope.labels:
                raise self.source.error(f"`{variable}` is already a loop variable here", variable)
            if not isinstance(domain, Token):
                domains[str(variable)] = _labels(self._written_labels([domain]))
            elif domain in self.indices:
                domains[str(variable)] = self.indices[domain]
            else:
                advice = suggestion(domain, self.indices) or f"declare it: `index {domain} = a, b`"
                raise self.source.error(f"`{domain}` is not an index", domain, advice)
        return domains

    def _declare(self, name: str, texts: list[str]) -> None:
        self.indices[name] = _labels(texts)
        self.known_labels.update(texts)
        if len(self.known_labels) > MAX_COMBINATIONS:
            message = f"the indices have more than the limit of {MAX_COMBINATIONS:,} labels"
            raise OptionError(message, self.source.file)

    def _written_labels(self, items: Sequence[Node]) -> list[str]:
        texts: dict[str, None] = {}
        for item in items:
            for text in self._item_labels(item):
                if text in texts:
                    raise self.source.error(f"the label `{text}` is listed twice", item)
                texts[text] = None
        return list(texts)

    def _item_labels(self, item: Node) -> Iterable[str]:
        if isinstance(item, Token):
            return [self.text_of(item) if item.type == "TEXT" else str(item)]
        if item.type == "integer":
            return [str(self._integer(item))]
        try:
            labels = _range(*map(self._integer, item.children))
        except ValueError as error:
            raise self.source.error(f"this range {error}", item) from None
        self._spend(len(labels), item, item)
        return map(str, labels)

    def _integer(self, node: Branch) -> int:
        sign, digits = node.children
        if not (digits.isdigit() and is_integer(str(int(digits)))):
            message = "a label is a name, a whole number of up to 15 digits, or quoted text"
            raise self.source.error(message, node, f'write `"{digits}"`')
        return -int(digits) if sign else int(digits)


def _range(first: int, last: int) -> range:
    if last < first:
        raise ValueError("is empty: it must run upwards")
    if last - first >= MAX_COMBINATIONS:
        raise ValueError(f"has more than the limit of {MAX_COMBINATIONS:,} labels")
    return range(first, last + 1)


def _labels(texts: Sequence[str]) -> list[Label]:
    numbers = [int(text) if is_integer(text) else None for text in texts]
    order = {text: i for i, text in enumerate(texts)} if None in numbers else {}
    return [Label(text, number, order) for text, number in zip(texts, numbers, strict=True)]


def _given_labels(name: str, given: str | Iterable[str | int]) -> list[str]:
    items = map(str.strip, given.split(",")) if isinstance(given, str) else map(str, given)
    texts = list(items)
    if len(texts) == 1 and (ends := re.fullmatch(r"(-?\d{1,15})\.\.(-?\d{1,15})", texts[0])):
        try:
            return list(map(str, _range(*map(int, ends.groups()))))
        except ValueError as error:
            raise OptionError(f"the range given for the index `{name}` {error}") from None
    if not texts or "" in texts:
        raise OptionError(f"the index `{name}` is given an empty label", help=f"write {name}=a,b,c")
    seen: set[str] = set()
    for text in texts:
        if text in seen:
            raise OptionError(f"the index `{name}` is given the label `{text}` twice")
        seen.add(text)
    return texts
