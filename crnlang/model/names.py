"""The names of a family's members, such as `a[m1,m2]`, whose labels may be any text."""

import json
import re
from collections.abc import Sequence

_BARE = r'[^][,"\s](?:[^][,"]*[^][,"\s])?'
_LABEL = re.compile(rf'"(?:[^"\\]|\\.)*"|{_BARE}')
_IS_BARE = re.compile(_BARE).fullmatch


def quoted(label: str) -> str:
    return json.dumps(label, ensure_ascii=not label.isprintable())


def unquoted(text: str) -> str:
    """Raises `ValueError` for a backslash that escapes nothing."""
    return str(json.loads(text, strict=False))


def member_name(family: str, labels: Sequence[str]) -> str:
    """A label is quoted only where the name would otherwise be ambiguous or unprintable."""
    if not labels:
        return family
    parts = (text if _IS_BARE(text) and text.isprintable() else quoted(text) for text in labels)
    return f"{family}[{','.join(parts)}]"


def split_name(name: str) -> tuple[str, tuple[str, ...]]:
    """The family and the labels; a plain name has no labels."""
    family, bracket, rest = name.partition("[")
    if not bracket or not rest.endswith("]"):
        return name, ()
    try:
        labels = _LABEL.findall(rest[:-1])
        return family, tuple(unquoted(text) if text[0] == '"' else text for text in labels)
    except ValueError:
        return name, ()


def canonical(name: str) -> str:
    """A name as a user typed it, `a[m1, "m2"]`, in the model's own spelling."""
    return member_name(*split_name(name))


def is_integer(label: str) -> bool:
    return re.fullmatch("0|-?[1-9][0-9]{0,14}", label) is not None
