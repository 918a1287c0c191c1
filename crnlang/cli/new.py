"""`crnlang new`: start from a bundled example."""

from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Annotated

import typer

from crnlang.errors import OptionError, suggestion


def new(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="The example; omit it for a list.")
    ] = None,
) -> None:
    """Copy a bundled example, and its data, into this folder. Nothing is overwritten.

    \b
    Example:
      crnlang new
      crnlang new telegraph
    """
    bundle = {file.name: file for file in files("crnlang.examples").iterdir()}
    names = sorted(file.removesuffix(".crn") for file in bundle if file.endswith(".crn"))
    if name is None:
        width = max(map(len, names))
        for example in names:
            print(f"{example:{width}}  {_summary(bundle[f'{example}.crn'])}")
        return
    name = name.removesuffix(".crn")
    if name not in names:
        advice = suggestion(name, names) or f"choose from {', '.join(names)}"
        raise OptionError(f"there is no example `{name}`", help=advice)
    wanted = (f"{name}.crn", f"{name}.csv")
    _copy({Path(file): bundle[file].read_bytes() for file in wanted if file in bundle})


def _summary(example: Traversable) -> str:
    first = example.read_text(encoding="utf-8").partition("\n")[0]
    return first[1:].strip() if first.startswith("#") else ""


def _copy(contents: dict[Path, bytes]) -> None:
    present = [path for path in contents if path.exists() or path.is_symlink()]
    for path in present:
        if not path.is_file() or path.read_bytes() != contents[path]:
            advice = "move it aside, or run this in another folder"
            raise OptionError("this file exists, and differs from the example", str(path), advice)
    for path, content in contents.items():
        if path not in present:
            with path.open("xb") as file:
                file.write(content)
        print(f"{path} is already here" if path in present else f"wrote {path}")
