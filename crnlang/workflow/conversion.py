"""Write a model in another format, chosen by the file's extension."""

import zlib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from crnlang.errors import OptionError
from crnlang.model.families import IndexOption
from crnlang.model.network import Model
from crnlang.model.printing import to_text
from crnlang.results.files import write_atomically
from crnlang.workflow.loading import SBML_SUFFIXES, model_from
from crnlang.workflow.settings import real_number, with_settings

SUFFIXES = (".crn", *SBML_SUFFIXES, ".tex", ".dot", ".mps")

# A model file ends in a checksum, which tells a later conversion that nobody has edited it.
_SEALS = {".crn": "\n# {}\n"} | dict.fromkeys(SBML_SUFFIXES, "<!-- {} -->\n")


def convert(
    model: Model | str | PathLike[str],
    output: str | PathLike[str],
    *,
    set: Mapping[str, float] | None = None,
    index: IndexOption | None = None,
    engine: str | None = None,
    time: float | None = None,
    force: bool = False,
) -> list[str]:
    """Write `model` to `output`, and return notes on what the format cannot hold.

    `time` is that of the LP. Only `force` replaces a model file written or edited by hand.
    """
    output = Path(output)
    suffix = output.suffix.lower()
    if suffix not in SUFFIXES:
        advice = f"end the name with one of {', '.join(SUFFIXES)}"
        raise OptionError("the format cannot be told from this name", str(output), advice)
    if time is not None and (suffix != ".mps" or real_number(time, "--time") < 0):
        raise OptionError("--time is the time of an .mps file's LP, and is 0 or more")
    [loaded] = with_settings([model_from(model, index)], set, engine)
    text, notes = _render(loaded, suffix, time)
    content = text.encode()
    if suffix in _SEALS:
        content += _seal(content, suffix)
        if not force and output.is_file() and not _is_sealed(output.read_bytes(), suffix):
            advice = "choose another name, or add `--force` to replace it"
            raise OptionError(
                "this model file exists, and is not an unedited conversion", str(output), advice
            )
    write_atomically(output, lambda draft: draft.write_bytes(content))
    return notes


def _render(model: Model, suffix: str, time: float | None) -> tuple[str, list[str]]:
    if suffix == ".crn":
        return to_text(model), []
    if suffix == ".tex":
        from crnlang.export.latex import to_latex

        return to_latex(model), []
    if suffix == ".dot":
        from crnlang.export.dot import to_dot

        return to_dot(model), []
    if suffix == ".mps":
        from crnlang.export.mps import to_mps

        return to_mps(model, time), []
    from crnlang.sbml.writing import left_out, to_sbml

    return to_sbml(model), list(left_out(model))


def _seal(content: bytes, suffix: str) -> bytes:
    return _SEALS[suffix].format(f"Written by crnlang convert: {zlib.crc32(content):08x}").encode()


def _is_sealed(content: bytes, suffix: str) -> bool:
    body = content[: -len(_seal(b"", suffix))]
    return not content or content == body + _seal(body, suffix)
