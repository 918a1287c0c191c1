"""A model's text, and the way from a piece of its syntax tree back to a place in it."""

import re

from crnlang.errors import ModelError, Span
from crnlang.grammar.tree import Branch, Node, Token

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class Source:
    def __init__(self, text: str, file: str) -> None:
        self.file = file
        self.lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff"))

    def place(self, line: int, column: int, end: int) -> Span:
        text = self.lines[line - 1]
        # An excerpt goes to a terminal, which would obey control characters.
        shown = text if text.isprintable() else _CONTROL.sub("\ufffd", text)
        return Span(self.file, line, column, end, shown)

    def span(self, node: Node) -> Span:
        """Where `node` is written, as far as the end of its first line."""
        first, last = _edge(node, 1), _edge(node, -1)
        text = self.lines[first.line - 1]
        start = first.column - 1
        end = last.end_column - 1 if last.line == first.line else len(text)
        if first is not last and ("(" in text or "[" in text):
            start, end = _with_brackets(text, start, end)
        return self.place(first.line, start + 1, end + 1)

    def error(self, message: str, node: Node, help: str = "") -> ModelError:
        return ModelError(message, self.span(node), help)


def _edge(node: Node, direction: int) -> Token:
    """The first token under `node`, or with a direction of -1 the last."""
    while isinstance(node, Branch):
        for child in node.children[::direction]:
            if isinstance(child, Token) or (child and child.children):
                break
        node = child
    return node


def _with_brackets(text: str, start: int, end: int) -> tuple[int, int]:
    """The tree keeps no brackets, so widen a stretch to those that pair with its own."""
    depth = lowest = 0
    for bracket in re.findall(r"[][()]", text[start:end]):
        depth += 1 if bracket in "([" else -1
        lowest = min(lowest, depth)
    for _ in range(depth - lowest):
        if closing := re.compile(r"\s*[])]").match(text, end):
            end = closing.end()
    for _ in range(-lowest):
        start = max(0, text.rfind("(", 0, start))
    return start, end
