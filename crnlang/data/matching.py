"""Decide which column, layer or expression of them holds each thing that a model needs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.data.matrix import MAIN_LAYER, Matrix
from crnlang.data.needs import TIME, Need, Needs
from crnlang.data.table import Column, Table, fold, listing
from crnlang.errors import DataError, ModelError, OptionError, closest, suggestion
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import Expr, names_in, symbol
from crnlang.model.parsing import parse_expression

_WIDE = 30  # Columns: a table with more is probably a count matrix.


@dataclass(frozen=True)
class Formula:
    """A column or a layer, or an expression of several."""

    text: str
    expression: Expr

    @classmethod
    def naming(cls, name: str) -> "Formula":
        return cls(name, symbol(name))

    @property
    def names(self) -> list[str]:
        return sorted(names_in(self.expression))

    def values(self, operands: Mapping[str, Floats], rows: int) -> Floats:
        """Missing where an operand is. Failed arithmetic gives infinity, which is refused."""
        if self.expression.is_Symbol:
            return operands[self.expression.name]
        result = np.array(np.broadcast_to(evaluate(self.expression, operands), rows))
        result[np.isnan(result)] = np.inf
        for name in self.names:
            result[np.isnan(operands[name])] = np.nan
        return result


def words_in(column: Mapping[str, str]) -> set[str]:
    """Every name that the texts of `--column` might use."""
    words = (re.findall(r'"[^"]*"|[^\W\d]\w*', text) for text in column.values())
    return {*column.values(), *(word.strip('"') for word in chain(*words))}


def check_column_names(column: Mapping[str, str], needs: Needs) -> None:
    known = [need.name for need in needs.every]
    for name in column:
        if name in needs.fixed_inputs:
            raise OptionError(f"`{name}` is given by both --set and --column")
        if name not in known:
            message = f"--column names `{name}`, which is not an observable, an input or `time`"
            advice = suggestion(name, known) or f"before `=` goes one of {listing(known)}"
            raise OptionError(message, help=advice)


def _formula(name: str, text: str, known: Sequence[str], source: str, kind: str) -> Formula:
    """`text` as the header that it spells, which may hold anything, or else as an expression."""
    spelt = [text] if text in known else [each for each in known if fold(each) == fold(text)]
    if spelt:
        return Formula.naming(spelt[0])
    if not text.isidentifier():
        try:
            return Formula(text, parse_expression(text, known, f"--column {name}"))
        except ModelError as error:
            advice = error.help or f"the {kind}s are {listing(known)}"
            raise OptionError(error.message, error.where, advice) from None
    advice = suggestion(text, known) or f"the {kind}s are {listing(known)}"
    raise DataError(f"there is no {kind} `{text}`", source, advice)


class Columns:
    """The columns of some tables with the same rows. Among equal names, the first table's wins."""

    def __init__(self, tables: Sequence[Table], source: str, column: Mapping[str, str]) -> None:
        self.source = source
        self._tables = tables
        self._given = column
        self.names = [*filter(None, dict.fromkeys(chain(*(table.names for table in tables))))]

    def __getitem__(self, name: str) -> Column:
        table = next(table for table in self._tables if name in table.names)
        first, *others = (Column(table, j) for j, own in enumerate(table.names) if own == name)
        if any(other.labels() != first.labels() for other in others):
            message = f"{len(others) + 1} columns are named `{name}`"
            raise DataError(message, first.table.source, "rename all but the one to use")
        return first

    def take(self, rows: Ints) -> "Columns":
        return Columns([table.take(rows) for table in self._tables], self.source, self._given)

    def named(self, text: str) -> Column:
        spelt = [text] if text in self.names else [n for n in self.names if fold(n) == fold(text)]
        if not spelt:
            advice = suggestion(text, self.names) or self.choices()
            raise DataError(f"there is no column `{text}`", self.source, advice)
        return self[spelt[0]]

    def choices(self) -> str:
        if self.names:
            return f"the columns are {listing(self.names)}"
        return "--cell-table FILE adds columns that describe the cells"

    def match(self, needs: Iterable[Need]) -> dict[str, Formula]:
        """By `--column`, then by exact name, then regardless of case, for those that are found."""
        needs = list(needs)
        found = {
            need.name: _formula(need.name, text, self.names, self.source, "column")
            for need in needs
            if (text := self._given.get(need.name)) is not None
        }
        taken = {formula.text for formula in found.values()}
        wanted = {fold(header) for need in needs for header in need.headers}
        free = [name for name in self.names if fold(name) in wanted and name not in taken]
        for spell in (str, fold):
            spelt = defaultdict(list)
            for name in free:
                spelt[spell(name)].append(name)
            for need in (need for need in needs if need.name not in found):
                names = next((spelt.pop(h) for h in map(spell, need.headers) if h in spelt), [])
                if len(names) > 1:
                    message = f"`{need.name}` could be any of the columns {listing(names)}"
                    raise DataError(message, self.source, f"say which: --column {need.name}=NAME")
                if names:
                    found[need.name] = Formula.naming(names[0])
                    free.remove(names[0])
        # Only in lower case: `T` is a gene.
        if "t" in self.names and all("t" not in formula.names for formula in found.values()):
            found.setdefault(TIME, Formula.naming("t"))
        return found

    def values(self, formula: Formula, rows: int) -> Floats:
        return formula.values({name: self[name].numbers() for name in formula.names}, rows)

    def missing(self, kind: str, name: str, otherwise: str = "") -> DataError:
        likely = closest(name, self.names) or next(
            (each for each in self.names if fold(each).startswith(fold(name))), "COLUMN"
        )
        flag = f"{name}={likely}" if re.fullmatch(r"\w+", likely) else f'"{name}={likely}"'
        advice = f"say which holds it with --column {flag}{otherwise}; {self.choices()}"
        subject = "the time" if kind == TIME else f"the {kind} `{name}`"
        return DataError(f"no column holds {subject}", self.source, advice)


def observables_in_columns(
    needs: Needs, columns: Columns, table: Table, found: Mapping[str, Formula], group: str | None
) -> dict[str, Formula]:
    """The formula of each observable that is used, in the model's order."""
    matched = {need.name: found[need.name] for need in needs.observables if need.name in found}
    if not matched and len(needs.observables) == 1:
        taken = {"", group, *needs.fixed_inputs, *(n for f in found.values() for n in f.names)}
        numeric = [
            name
            for column, name in enumerate(table.names)
            if not table.is_text[column] and column != table.cell_column and name not in taken
        ]
        if len(numeric) == 1:
            return {needs.observables[0].name: Formula.naming(numeric[0])}
    for need in needs.observables:
        if need.name not in matched and (needs.all_observed or not matched):
            alone = len(needs.observables) == 1
            if alone and len(table.names) > _WIDE:
                message = f"none of the {len(table.names):,} columns is named `{need.name}`"
                advice = "for a count matrix, add --gene NAME or --genes all; otherwise, --column "
                raise DataError(message, table.source, f"{advice}{need.name}=COLUMN")
            raise columns.missing("observable", need.name, ", or a gene with --gene NAME" * alone)
    return matched


def observables_in_layers(
    needs: Needs, matrix: Matrix, column: Mapping[str, str]
) -> dict[str, Formula]:
    layers = list(matrix.layers)
    folded = {fold(layer): layer for layer in layers if layer != MAIN_LAYER}
    matched = {}
    for need in needs.observables:
        text = column.get(need.name, need.name if need.name in folded.values() else None)
        if text := text or folded.get(fold(need.name)):
            matched[need.name] = _formula(need.name, text, layers, matrix.source, "layer")
    if not matched and len(needs.observables) == 1 and (len(layers) == 1 or MAIN_LAYER in layers):
        return {needs.observables[0].name: Formula.naming(layers[0])}
    names = [need.name for need in needs.observables]
    for name in names:
        if name not in matched and (needs.all_observed or not matched):
            if layers != [MAIN_LAYER]:
                advice = f"name one with --column {name}=LAYER; the layers are {listing(layers)}"
            elif needs.all_observed:
                advice = f"give one matrix for each: {' '.join(f'{n}=FILE' for n in names[:3])}"
            else:
                advice = "say what the counts measure, with a line such as `observe count = mRNA`"
            raise DataError(f"no matrix holds `{name}`", matrix.source, advice)
    return matched
