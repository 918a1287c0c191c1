"""The `crnlang` command: a thin layer over the Python API, and the one place errors are shown."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

import crnlang
from crnlang.errors import CrnlangError
from crnlang.garbage import collect_garbage_rarely

COMMANDS = ("new", "check", "simulate", "infer", "convert")

# Plain help and tracebacks: formatting them would take longer than all the rest of `--help`.
app = typer.Typer(
    name="crnlang",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"crnlang {crnlang.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Write a reaction network as text, simulate it, and fit it to data.

    \b
    Example:
      crnlang new telegraph
      crnlang infer telegraph.crn telegraph.csv
    """


for _name in COMMANDS:
    app.command()(getattr(import_module(f"crnlang.cli.{_name}"), _name))


def main(args: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if args is None:
        # The matrices here are small, and starting a BLAS thread for each core delays imports.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        collect_garbage_rarely()
    try:
        app(args=args, prog_name="crnlang")
    except SystemExit as stop:  # Typer ends every run so, with 130 after Ctrl-C.
        return int(stop.code or 0)
    except CrnlangError as error:
        print(error, file=sys.stderr)
        return error.exit_status
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"{place}error: {error.strerror or error}", file=sys.stderr)
        bad_path = FileNotFoundError | IsADirectoryError | NotADirectoryError | PermissionError
        return 2 if isinstance(error, bad_path) else 1
    except MemoryError:
        print("error: out of memory\nhelp: use fewer --workers, or less data", file=sys.stderr)
        return 1
    return 0
