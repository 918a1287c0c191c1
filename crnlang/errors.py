"""The errors that users see. Each says where, what is wrong and, where it can, what to do."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches

_EXCERPT_WIDTH = 100


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of one line of a file. Lines and columns count from 1; `end` is excluded."""

    file: str
    line: int
    column: int = 1
    end: int = 2
    text: str = field(default="", repr=False)  # The whole line; empty where there is no excerpt.

    def excerpt(self) -> str:
        """The line, cut to fit a terminal, with carets under this stretch."""
        start = self.column - 1
        skipped = 0 if self.end <= _EXCERPT_WIDTH else max(0, start - _EXCERPT_WIDTH // 2)
        shown = self.text[skipped : skipped + _EXCERPT_WIDTH].replace("\t", " ")
        carets = "^" * max(1, min(self.end - self.column, len(shown) - start + skipped))
        gutter = " " * len(str(self.line))
        return f"  {self.line} | {shown}\n  {gutter} | {' ' * (start - skipped)}{carets}"


class CrnlangError(Exception):
    """The base of every error that is reported without a traceback."""

    exit_status = 2

    def __init__(self, message: str, where: Span | str | None = None, help: str = "") -> None:
        super().__init__(message, where, help)  # All three, so that the error survives pickling.
        self.message = message
        self.where = where
        self.help = help

    def __str__(self) -> str:
        where = self.where
        place = f"{where.file}:{where.line}:{where.column}" if isinstance(where, Span) else where
        lines = [f"{place}: error: {self.message}" if place else f"error: {self.message}"]
        if isinstance(where, Span) and where.text:
            lines.append(where.excerpt())
        if self.help:
            lines.append(f"help: {self.help}")
        return "\n".join(lines)


class ModelError(CrnlangError):
    """The model is wrong."""


class UnsupportedError(ModelError):
    """The model is valid, but this engine or method cannot represent it or afford it."""


class DataError(CrnlangError):
    """The data is wrong, ambiguous, or does not match the model."""


class OptionError(CrnlangError):
    """An option is wrong."""


class RunError(CrnlangError):
    """The input was valid, but the job could not finish."""

    exit_status = 1


def closest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` most likely misspells, if any."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    matches = get_close_matches(name.casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def suggestion(name: str, known: Iterable[str]) -> str:
    """A help line for a misspelt name; empty where nothing is close."""
    match = closest(name, known)
    return f"did you mean `{match}`?" if match else ""
