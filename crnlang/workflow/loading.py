"""Read a model from a file, in the .crn language or in SBML."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from crnlang.errors import ModelError, OptionError, suggestion
from crnlang.model.families import IndexOption, UnknownIndexError
from crnlang.model.network import Model
from crnlang.model.parsing import MAX_CHARACTERS, parse

MAX_SBML_BYTES = 50_000_000
SBML_SUFFIXES = (".xml", ".sbml")


def load(path: str | PathLike[str], *, index: IndexOption | None = None) -> Model:
    """Read a `.crn` or an SBML file. `index` replaces the labels of the indices that it names."""
    path = Path(path)
    if path.suffix.lower() not in SBML_SUFFIXES:
        return parse(_read(path, MAX_CHARACTERS), name=path.stem, file=str(path), index=index)
    from crnlang.sbml.reading import from_sbml

    for name in index or ():
        raise UnknownIndexError.of(name, str(path), ())
    return from_sbml(_read(path, MAX_SBML_BYTES), name=path.stem, file=str(path))


def model_from(model: Model | str | PathLike[str], index: IndexOption | None) -> Model:
    """What the API's functions take: a model, or the file that holds one."""
    if not isinstance(model, Model):
        return load(model, index=index)
    if index:
        advice = "give `load` the index"
        raise OptionError("this model's families are already expanded", help=advice)
    return model


def load_models(
    paths: Iterable[str | PathLike[str]], *, index: IndexOption | None = None
) -> list[Model]:
    """Read several models. Each index applies to those that have it, and one of them must."""
    models, used, refusals = [], set[str](), dict[str, OptionError]()
    for path in paths:
        wanted = dict(index or {})
        while True:
            try:
                models.append(load(path, index=wanted))
                break
            except UnknownIndexError as error:
                refusals[error.index] = error
                del wanted[error.index]
        used.update(wanted)
    for name, refusal in refusals.items():
        if name not in used:
            raise refusal
    return models


def _read(path: Path, limit: int) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except FileNotFoundError:
        advice = suggestion(path.name, (other.name for other in path.parent.glob("*.*")))
        raise ModelError("there is no such model file", str(path), advice) from None
    except OSError as error:
        raise ModelError(f"the model cannot be read: {error.strerror}", str(path)) from None
    if len(content) > limit:
        raise ModelError(f"the model file is over the limit of {limit // 10**6} MB", str(path))
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        advice = "save it as plain text, with the encoding UTF-8"
        raise ModelError("the model is not UTF-8 text", f"{path}:{line}", advice) from None
