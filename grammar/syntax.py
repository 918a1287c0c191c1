"""Text to a syntax tree, by Lark's LALR parser, with syntax errors in a modeller's words."""

import sys
import zlib
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import lark

from crnlang.caching import cache_folder
from crnlang.errors import ModelError, closest
from crnlang.grammar.lexer import RESERVED_WORDS, STATEMENT_WORDS, Lexer
from crnlang.grammar.source import Source
from crnlang.grammar.tree import Branch, Node, Token

_EXAMPLES = {
    "species": "species A = 10, B",
    "param": "param k = 1 ~ loguniform(0.1, 10)",
    "input": "input dose = 0",
    "let": "let total = A + B",
    "report": "report ratio = k_on / k_off",
    "at": "at t = 25: X = 50, Y = Y + 1",
    "when": "when X > 30: X = 0",
    "divide": "divide every 20: mRNA, Protein",
    "start": "start steady",
    "observe": "observe total = A + B",
    "dynamics": "dynamics ode",
    "distance": "distance abs(final(X) - 1)",
    "goal": "goal peak(X) > 10",
    "index": 'index gene = Nanog, "Nkx2-5"',
    "for": "for i in gene, j in gene if i != j {",
}
_DESCRIPTIONS = {
    "NAME": "a name",
    "NUMBER": "a number",
    "COEFFICIENT": "`0`",
    "TEXT": "a quoted label",
    "ARROW": "an arrow (`->`, `<->` or `=>`)",
    "_NEWLINE": "the end of the line",
}
_OPERATORS = {"PLUS", "MINUS", "TIMES", "OVER", "CIRCUMFLEX", "COMPARATOR", "AND", "OR"}


class _Replay(lark.lexer.Lexer):
    """Hands Lark the tokens of our own lexer."""

    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, tokens: Iterable[Token]) -> Iterator[Token]:  # type: ignore[override]
        return iter(tokens)


@cache
def _parser() -> Any:
    """Building its tables takes many times longer than reading a model, so they are kept."""
    grammar = Path(__file__).with_name("crn.lark").read_text(encoding="utf-8")
    version = zlib.crc32(f"{grammar}{lark.__version__}{sys.version}".encode())
    tables = cache_folder() / f"grammar-{version:08x}.pickle"
    options: Any = {"start": "block", "parser": "lalr", "lexer": _Replay, "tree_class": Branch}
    with suppress(OSError):
        if tables.exists():
            return lark.Lark(grammar, cache=str(tables), **options)
        tables.parent.mkdir(parents=True, exist_ok=True)
        # Written aside, so that no other process reads half of it.
        with TemporaryDirectory(dir=tables.parent) as folder:
            parser = lark.Lark(grammar, cache=str(draft := Path(folder, tables.name)), **options)
            draft.replace(tables)
            return parser
    return lark.Lark(grammar, **options)


@cache
def _terminals() -> dict[str, str]:
    return {terminal.pattern.value: terminal.name for terminal in _parser().terminals}


def syntax_tree(source: Source) -> Branch:
    lexer = Lexer(source, _terminals())
    try:
        return cast(Branch, _parser().parse(lexer))
    except lark.UnexpectedToken as error:
        raise _explain(error, source, lexer) from None


def formula_tree(source: Source, names: Container[str]) -> Node:
    """One expression, in which a reserved word among `names`, or any quoted text, is a name."""
    lexer = Lexer(source, _terminals())
    lexer.in_reaction = False
    tokens = [Token.of("DISTANCE", "", 1, 1, 1)]  # The statement that is only an expression.
    for token in lexer:
        if token.type == "TEXT" or (token in RESERVED_WORDS and token in names):
            token = Token.of("NAME", token.strip('"'), token.line, token.column, token.end_column)
        tokens += [token] * (token.type != "_NEWLINE")
    try:
        statement = _parser().parse(tokens).children[0]
    except lark.UnexpectedToken as error:
        if isinstance(found := error.token, Token):  # Lark's own token ends the text.
            raise source.error(f"`{found}` is out of place here", found) from None
        raise ModelError("the expression is unfinished", source.file) from None
    return cast(Node, statement.children[0])


def _explain(error: lark.UnexpectedToken, source: Source, lexer: Lexer) -> ModelError:
    token = cast(Token, error.token)
    parser: Any = error.interactive_parser
    expected = parser.accepts() - {"$END"}
    statement = _statement_before(token, source)
    previous = statement[-1] if statement else None
    starts_line = previous is not None and previous.line != token.line
    if starts_line and lexer.open and ("RPAR" in expected or token in STATEMENT_WORDS):
        return lexer.unclosed()
    if token in RESERVED_WORDS and "NAME" in expected and (statement or token == "t"):
        advice = "`t` is time" if token == "t" else "choose another name"
        return source.error(f"`{token}` is a reserved word, and cannot be a name", token, advice)
    if len(statement) == 1 and previous and previous.type == "NAME" and token.type != "_NEWLINE":
        if token == "=":
            advice = f"write `param {previous} = ...` or `let {previous} = ...`"
            return source.error(
                f"`{previous}` is defined without saying what it is", previous, advice
            )
        if word := closest(previous, STATEMENT_WORDS):
            return source.error(
                f"`{previous}` opens no statement", previous, f"did you mean `{word}`?"
            )
    found = "the end of the line" if token.type == "_NEWLINE" else f"`{token}`"
    wanted = _describe(expected) if statement else "a statement"
    return source.error(f"expected {wanted}, but found {found}", token, _advice(statement, token))


def _statement_before(culprit: Token, source: Source) -> list[Token]:
    statement: list[Token] = []
    for token in Lexer(source, _terminals()):
        if (token.line, token.column) == (culprit.line, culprit.column):
            break
        if token in ("\n", "{"):
            statement.clear()
        else:
            statement.append(token)
    return statement


def _describe(expected: set[str]) -> str:
    if {"NUMBER", "LPAR"} <= expected:
        return "an expression"
    words = ["an operator"] if "TIMES" in expected else []
    ignored = {"LSQB", "RBRACE"} | (_OPERATORS | {"LPAR", "FOR"} if words else set())
    written = {name: f"`{text}`" for text, name in _terminals().items()} | _DESCRIPTIONS
    words += sorted(written[name] for name in expected - ignored)
    return " or ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def _advice(statement: list[Token], token: Token) -> str:
    if not statement:
        if token.type in _OPERATORS or token == "@":
            return "a statement continues on the next line only inside `()` or `[]`"
        return "write `0` for nothing: `0 -> X @ k`" if token.type == "ARROW" else ""
    first, previous = statement[0], statement[-1]
    if first == "index" and previous.type in ("NUMBER", "NAME"):
        return 'quote a label that is not a name or a whole number: `"Nkx2-5"`'
    if previous.type == "NUMBER" and (token.type == "NAME" or token == "("):
        return "write `*` to multiply; a number has no unit"
    if token.type == "NUMBER" and previous == "," and statement[-2].type == "NUMBER":
        return "write decimals with a point: `0.5`"
    if first in ("when", "goal", "for") and token in ("=", "=>") and ":" not in statement:
        return "compare with `==` or `>=`"
    return f"for example: `{_EXAMPLES.get(first, '2 A + B -> C @ k')}`"
