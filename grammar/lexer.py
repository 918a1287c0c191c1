"""Text to tokens. It knows a little context: open brackets, and the sides of a reaction."""

import re
import unicodedata
from collections.abc import Iterator, Mapping

from crnlang.errors import ModelError
from crnlang.grammar.source import Source
from crnlang.grammar.tree import Token

MAX_BRACKETS = 100
MAX_TOKEN_LENGTH = 1000

STATEMENT_WORDS = (
    *("species", "param", "input", "let", "report", "at", "when", "divide", "start", "observe"),
    *("dynamics", "distance", "goal", "index", "for"),
)
RESERVED_WORDS = frozenset((*STATEMENT_WORDS, "t", "in", "if", "and", "or", "not"))

_SPACE = r"\s\u200b\ufeff"  # Zero-width spaces come with text that is pasted from a page.
_TOKEN = re.compile(
    rf"""[{_SPACE}]*+(?:
        (?P<NAME>[^{_SPACE}\x00-@\[-^`{{-\x7f][^{_SPACE}\x00-/:-@\[-^`{{-\x7f]*)
      | (?P<NUMBER>(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<ARROW><->|->|=>)
      | (?P<COMPARATOR>(?!<=>|<-->)(?:[<>=!]=|[<>]))
      | (?P<TEXT>"(?:[^"\\]|\\.)*+")
      | \#.*
      | (?P<symbol>\.\.|<=>|<-->|-->|\*\*|&&|\|\||\+=|-=|//|:=|.)  # Most are only mistakes.
    )""",
    re.VERBOSE,
)
_DIGITS = re.compile("[0-9]+")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_CONTEXT = frozenset((*_CLOSERS, *_CLOSERS.values(), *STATEMENT_WORDS, "@", "="))
_SUBSCRIPTS = "₀₁₂₃₄₅₆₇₈₉"

_SPELLINGS = {
    "->": ("-->", "→", "⟶"),
    "<->": ("<-->", "↔", "⇌", "⇄"),
    "=>": ("⇒",),
    "-": ("−", "–", "—"),
    "*": ("×", "⋅"),
    "/": ("÷",),
    "^": ("**", "²", "³"),
    "~": ("\u223c", "\u02dc"),
    "<=": ("≤",),
    ">=": ("≥",),
    "!=": ("≠",),
    "=": (":=",),
    "0": ("∅",),
    "and": ("&", "&&"),
    "or": ("|", "||"),
    "not": ("!",),
}
_ADVICE = {
    **{wrong: f"write `{right}`" for right, wrongs in _SPELLINGS.items() for wrong in wrongs},
    **dict.fromkeys(("%", "//"), "a comment starts with `#`"),
    **dict.fromkeys("'\u2018\u2019“”", 'a label is quoted with plain double quotes: `"Sox2"`'),
    **dict.fromkeys(("+=", "-="), "write the whole assignment: `X = X + 1`"),
    "<=>": "write `<->` for mass action, or two `=>` reactions for whole propensities",
    ";": "write one statement on each line",
    ".": "a decimal point needs a digit after it, and a name cannot hold one",
    '"': "this quote is never closed",
    "\\": "a statement continues on the next line inside `()` or `[]`",
    "\x00": "this is not a text file in UTF-8; save it as one",
}


def is_name(text: str) -> bool:
    """Whether a model may use `text` as a name."""
    return bool(text) and _first_misfit(text) is None and text not in RESERVED_WORDS


def _first_misfit(word: str) -> int | None:
    if word.isidentifier():
        return None
    if not word[0].isidentifier():
        return 0
    fits = (f"_{letter}".isidentifier() or letter in _SUBSCRIPTS for letter in word)
    return next((i for i, fit in enumerate(fits) if not fit), None)


class Lexer:
    def __init__(self, source: Source, terminals: Mapping[str, str]) -> None:
        """`terminals` names the token for each of the grammar's fixed words and symbols."""
        self.source = source
        self.terminals = terminals
        self.open: list[Token] = []
        self.in_reaction = True  # Until a word that opens another statement, or the `@`.

    def __iter__(self) -> Iterator[Token]:
        terminals, match_at = self.terminals, _TOKEN.match
        for number, line in enumerate(self.source.lines, 1):
            end = 0
            while (match := match_at(line, end)) and (kind := match.lastgroup):
                start, end = match.span(kind)
                text = line[start:end]
                if kind == "NUMBER" and self.in_reaction and "[" not in self.open[-1:]:
                    kind, end = "COEFFICIENT", self._coefficient_end(line, number, start, end)
                    text = line[start:end]
                if end - start > MAX_TOKEN_LENGTH:
                    message = f"this word is longer than the limit of {MAX_TOKEN_LENGTH:,}"
                    place = self.source.place(number, start + 1, end + 1)
                    raise ModelError(f"{message} characters", place)
                if kind == "NAME" and not text.isascii():
                    text = self._unicode_name(text, number, start)
                elif kind == "symbol" and text not in terminals:
                    raise self._stray(text, number, start)
                token = Token.of(terminals.get(text, kind), text, number, start + 1, end + 1)
                if text in _CONTEXT:
                    self._follow(token)
                yield token
            if end and (not self.open or self.open[-1] == "{"):
                self.in_reaction = True
                yield Token.of("_NEWLINE", "\n", number, end + 1, end + 2)
        if self.open:
            raise self.unclosed()

    def unclosed(self) -> ModelError:
        bracket = self.open[-1]
        return self.source.error(f"this `{bracket}` is never closed", bracket)

    def _coefficient_end(self, line: str, number: int, start: int, end: int) -> int:
        digits = _DIGITS.match(line, start)
        if not digits or "." in line[start:end]:
            message = "a coefficient is a positive whole number in plain digits"
            raise ModelError(message, self.source.place(number, start + 1, end + 1))
        return digits.end()

    def _unicode_name(self, word: str, number: int, start: int) -> str:
        if (misfit := _first_misfit(word)) is not None:
            raise self._stray(word[misfit], number, start + misfit)
        return unicodedata.normalize("NFC", word)

    def _stray(self, text: str, number: int, start: int) -> ModelError:
        shown = f"`{text}`" if text.isprintable() else f"the character U+{ord(text):04X}"
        where = self.source.place(number, start + 1, start + len(text) + 1)
        return ModelError(f"{shown} has no meaning in a model", where, _ADVICE.get(text, ""))

    def _follow(self, token: Token) -> None:
        if token in _CLOSERS:
            self.open.append(token)
            self.in_reaction |= token == "{"
            if len(self.open) > MAX_BRACKETS:
                message = f"brackets are nested deeper than the limit of {MAX_BRACKETS}"
                raise self.source.error(message, token)
        elif token in _CLOSERS.values():
            if not self.open:
                raise self.source.error(f"this `{token}` closes nothing", token)
            if _CLOSERS[self.open[-1]] != token:
                raise self.unclosed()
            self.open.pop()
        else:
            self.in_reaction = False
