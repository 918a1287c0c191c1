"""The options that several commands share, and how their text becomes the API's values."""

from typing import Annotated

import typer

from crnlang.errors import OptionError
from crnlang.workflow.settings import real_number

SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="NAME=VALUE", help="Fix a parameter, input or initial amount. Repeatable."
    ),
]
IndexOption = Annotated[
    list[str] | None,
    typer.Option("--index", metavar="NAME=A,B,C", help="Replace the labels of an index."),
]
EngineOption = Annotated[
    str | None,
    typer.Option("--engine", metavar="ssa|cle|ode|cme", help="Override the model's dynamics."),
]
SeedOption = Annotated[
    int | None, typer.Option("--seed", metavar="N", help="By default, one is drawn and recorded.")
]
WorkersOption = Annotated[
    int | None,
    typer.Option(
        "--workers", metavar="N", help="Cores to use; all by default. Results never vary."
    ),
]
QuietOption = Annotated[bool, typer.Option("--quiet", "-q", help="No progress bars or notes.")]


def parse_pairs(texts: list[str] | None, option: str, example: str) -> dict[str, str]:
    """`NAME=VALUE` texts by name. Giving one name two values is an error."""
    pairs: dict[str, str] = {}
    for text in texts or []:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            message = f"{option} takes NAME=VALUE, not `{text}`"
            raise OptionError(message, help=f"for example, `{option} {example}`")
        if pairs.setdefault(name, value) != value:
            raise OptionError(f"{option} gives `{name}` two values: {pairs[name]} and {value}")
    return pairs


def parse_set(texts: list[str] | None) -> dict[str, float]:
    pairs = parse_pairs(texts, "--set", "k=1.5")
    return {name: real_number(value, f"--set {name}") for name, value in pairs.items()}


def parse_index(texts: list[str] | None) -> dict[str, list[str]]:
    pairs = parse_pairs(texts, "--index", "gene=Nanog,Sox2")
    return {name: [label.strip() for label in value.split(",")] for name, value in pairs.items()}
