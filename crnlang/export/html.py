"""How a model shows itself in a notebook."""

from html import escape

from crnlang.grammar.lexer import STATEMENT_WORDS
from crnlang.model.network import Model
from crnlang.model.printing import to_text

_MOST_LINES = 60


def to_html(model: Model) -> str:
    lines = [_line(line) for line in to_text(model).splitlines()]
    counts = f"{len(model.species)} species, {len(model.reactions)} reactions"
    heading = f"<b>{escape(model.name)}</b>: {counts}, {len(model.fitted)} fitted parameters"
    shown, rest = ("\n".join(part) for part in (lines[:_MOST_LINES], lines[_MOST_LINES:]))
    summary = f"<summary>{len(lines) - _MOST_LINES:,} more lines</summary>"
    folded = f"<details>{summary}<pre>{rest}</pre></details>" if rest else ""
    return f"<div><p>{heading}</p><pre>{shown}</pre>{folded}</div>"


def _line(line: str) -> str:
    word, space, rest = line.partition(" ")
    return f"<b>{word}</b>{space}{escape(rest)}" if word in STATEMENT_WORDS else escape(line)
