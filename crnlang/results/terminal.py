"""A fit as plain text."""

import re
import textwrap

from crnlang.results.contents import Contents
from crnlang.results.overview import Table, facts, heading, overview_tables
from crnlang.results.verdict import all_clear

_WIDTH = 96
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")  # A name must not be able to steer the terminal.


def as_text(fit: Contents) -> str:
    lines = [f"{heading(fit)} ({', '.join(facts(fit))})"]
    for table in overview_tables(fit):
        lines += ["", *_table_lines(table)]
    lines += ["", "Verdict"]
    for warning in fit.warnings:
        lines += textwrap.wrap(
            warning, _WIDTH, initial_indent="  ! ", subsequent_indent="    ", break_on_hyphens=False
        )
    if not fit.warnings:
        lines.append(f"  {all_clear(fit.outcomes)}")
    elif fit.run.many_genes:
        lines.append("  genes.csv has the verdict on each gene.")
    return "\n".join(_CONTROL.sub("?", line) for line in lines)


def _table_lines(table: Table) -> list[str]:
    rows = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(
            cell.ljust(width) if place < table.labels else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    ]
    return [table.title, *(f"  {line}".rstrip() for line in lines)]
