"""What each name in a model stands for, and which kinds of name each place may use."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import islice

from crnlang.errors import ModelError, closest
from crnlang.grammar.source import Source
from crnlang.grammar.tree import Node
from crnlang.model.families import Scope
from crnlang.model.literals import Value
from crnlang.model.names import split_name

_MOST_COMPARED = 5000  # Names tried for a suggestion; more would delay the error.


class Kind(StrEnum):
    SPECIES = "a species"
    PARAMETER = "a parameter"
    INPUT = "an input"
    CELL_INPUT = "an input that is drawn for each cell"
    TIME = "time"
    SUMMARY = "a summary of a whole run"
    LET = "a `let`"
    REPORT = "a report"
    OBSERVABLE = "an observable"


@dataclass(frozen=True, slots=True)
class Allowed:
    kinds: frozenset[Kind]
    advice: str


NUMBERS = Allowed(
    frozenset(), "only numbers may appear here; `let` names a number, or a function of parameters"
)
LABELS = Allowed(frozenset(), "only loop variables, labels and numbers may appear here")
PARAMETERS = Allowed(frozenset({Kind.PARAMETER}), "only parameters may appear here")
KNOWN_CONSTANTS = Allowed(
    PARAMETERS.kinds | {Kind.INPUT}, "only parameters and inputs with known values may appear here"
)
CONSTANTS = Allowed(
    KNOWN_CONSTANTS.kinds | {Kind.CELL_INPUT}, "only parameters and inputs may appear here"
)
STATE = Allowed(
    CONSTANTS.kinds | {Kind.SPECIES, Kind.TIME},
    "`initial`, `final` and `peak` belong in `distance` and `goal`, and do not nest",
)
SUMMARIES = Allowed(
    CONSTANTS.kinds | {Kind.SUMMARY},
    "a run is judged by `initial(...)`, `final(...)` or `peak(...)` of what changes",
)
ANYTHING = Allowed(STATE.kinds | SUMMARIES.kinds, "")


@dataclass(slots=True, eq=False)
class Entry:
    """A declared name. A `let` or a report has a `formula`, and no value until it is resolved."""

    name: str
    kind: Kind
    node: Node
    scope: Scope
    value: Value = None
    formula: Node | None = None
    uses: dict[Kind, str] = field(default_factory=dict)  # One name of each kind that it reaches.


class Namespace:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.values: dict[str, Entry] = {}
        self.reports: dict[str, Entry] = {}
        self.observables: dict[str, Entry] = {}
        self._tables = {Kind.REPORT: self.reports, Kind.OBSERVABLE: self.observables}

    def declare(self, entry: Entry) -> None:
        earlier = self._tables.get(entry.kind, self.values).setdefault(entry.name, entry)
        if earlier is not entry:
            raise self._twice(entry, earlier)

    def check_columns(self) -> None:
        """Reports share a table with parameters, and observables with inputs."""
        for entries, rivals in (
            (self.reports, {Kind.PARAMETER}),
            (self.observables, {Kind.INPUT, Kind.CELL_INPUT}),
        ):
            for name, entry in entries.items():
                if name in self.values and self.values[name].kind in rivals:
                    raise self._twice(entry, self.values[name])

    def find(self, name: str) -> Entry | None:
        return self.values.get(name) or self.reports.get(name)

    def undeclared(self, message: str, name: str, node: Node, fallback: str) -> ModelError:
        return self.source.error(message, node, self._advice(name) or fallback)

    def _advice(self, name: str) -> str:
        family, labels = split_name(name)
        members = [known for known in self.values if known.startswith(f"{family}[")]
        if members and not labels:
            return f"`{name}` is a family; name one member, such as `{members[0]}`"
        if members:
            return f"`{family}` has {_listed(members)}"
        if name in self.observables:
            return f"`{name}` is an observable, which names a column; use `let` to name its value"
        if match := closest(name, islice(self.values, _MOST_COMPARED)):
            return (
                f"did you mean `{match}`? It is declared on line {self._line(self.values[match])}"
            )
        return {"time": "time is `t`", "pi": "define it: `let pi = 3.141592653589793`"}.get(
            name, ""
        )

    def _line(self, entry: Entry) -> int:
        return self.source.span(entry.node).line

    def _twice(self, entry: Entry, other: Entry) -> ModelError:
        if entry.node is other.node:
            advice = "each pass of the loop declares it; give it the loop's variables as labels"
        else:
            advice = f"it is also declared on line {self._line(other)}, as {other.kind}"
        return self.source.error(f"`{entry.name}` is declared twice", entry.node, advice)


def _listed(names: Iterable[str]) -> str:
    quoted = [f"`{name}`" for name in names]
    return ", ".join(quoted if len(quoted) <= 6 else [*quoted[:4], "...", quoted[-1]])
