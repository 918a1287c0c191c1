"""The syntax tree. Lark's own classes would do, but making and comparing them is slow."""

from collections.abc import Iterator
from typing import Any, TypeAlias


class Token(str):
    """A word or a symbol. Lines and columns count from 1; `end_column` is excluded."""

    __slots__ = ("column", "end_column", "line", "type")
    start_pos = end_pos = end_line = None  # Lark copies these to the token that ends the text.

    type: str
    line: int
    column: int
    end_column: int

    @classmethod
    def of(cls, type: str, text: str, line: int, column: int, end_column: int) -> "Token":
        token = cls(text)
        token.type, token.line, token.column, token.end_column = type, line, column, end_column
        return token


class Branch:
    """What a rule of the grammar has matched. A missing optional part is None."""

    __slots__ = ("children", "type")

    def __init__(self, type: str, children: list[Any]) -> None:
        self.type = type
        self.children = children

    def branches(self) -> Iterator["Branch"]:
        """It, and all below it."""
        stack = [self]
        while stack:
            yield (branch := stack.pop())
            stack += (child for child in branch.children if isinstance(child, Branch))


Node: TypeAlias = Branch | Token
