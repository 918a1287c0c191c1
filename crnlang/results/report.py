"""report.html, and a fit's view in a notebook. Jinja escapes every name."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from html import escape
from pathlib import Path
from typing import Any

import jinja2

from crnlang.results.contents import Contents
from crnlang.results.figures import parameters
from crnlang.results.figures.catalogue import ACROSS_FITS, OF_ONE_FIT
from crnlang.results.figures.marks import Chart
from crnlang.results.figures.svg import as_svg
from crnlang.results.overview import Table, best_entries, facts, heading, overview_tables
from crnlang.results.summary import HIGH, LOW, MEDIAN, number
from crnlang.results.tables import Entry, with_draws
from crnlang.results.verdict import KINDS, all_clear

_MOST_SECTIONS = 12  # Each has all the figures of one gene, group and model.
_LEAST_PROBABILITY = 0.01


@dataclass(frozen=True)
class _Section:
    title: str
    charts: list[Chart]


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"svg": as_svg, "prose": _prose}
    return environment


def _prose(text: str) -> str:
    """Escaped, with options and whatever is in backquotes set as code."""
    return re.sub(r"`([^`]+)`|(--[a-z-]+)", r"<code>\1\2</code>", escape(text, quote=False))


def _overview(fit: Contents) -> dict[str, Any]:
    return {
        "heading": heading(fit),
        "facts": facts(fit),
        "warnings": fit.warnings,
        "all_clear": all_clear(fit.outcomes),
        "tables": overview_tables(fit),
    }


def notebook_view(fit: Contents) -> str:
    return _templates().get_template("notebook.html").render(_overview(fit))


def report_page(fit: Contents) -> str:
    page = _overview(fit)
    sections = [section for section in _sections(fit) if section.charts]
    if fit.run.many_genes:
        page["tables"] = [t for t in page["tables"] if not t.title.startswith("Posterior medians")]
        page["genes"] = _gene_table(fit)
    settings = {**fit.run.options, **fit.details, "seed": fit.seed, "data hash": fit.run.data_hash}
    settings["versions"] = ", ".join(" ".join(pair) for pair in fit.run.versions.items())
    shown = {key: _setting(value) for key, value in settings.items() if value or value == 0}
    template = _templates().get_template("report.html")
    return template.render(page, sections=sections, models=fit.run.models, settings=shown)


def _setting(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 400 else f"{text[:400]} ..."


def _drawn(charts: Iterable[Chart | None]) -> list[Chart]:
    return [chart for chart in charts if chart]


def _sections(fit: Contents) -> Iterator[_Section]:
    yield _Section("", _drawn(draw(fit.entries) for draw in ACROSS_FITS.values()))
    entries = [e for e in with_draws(fit.entries) if e.estimate.probability >= _LEAST_PROBABILITY]
    if fit.run.many_genes and len(entries) > _MOST_SECTIONS:
        return
    kinds = [kind for kind in OF_ONE_FIT if kind != "overview"]
    if "gene" not in (labels := entries[0].labels if entries else {}) and "group" in labels:
        kinds.remove("marginals")
        for card in fit.run.models:
            if groups := [entry for entry in entries if entry.card is card]:
                title = f"model {card.name}" if "model" in labels else ""
                yield _Section(title, _drawn([parameters.marginals(groups)]))
    for entry in sorted(entries, key=lambda e: -e.estimate.probability)[:_MOST_SECTIONS]:
        title = ", ".join(f"{key} {value}" for key, value in entry.labels.items())
        yield _Section(title, _drawn(OF_ONE_FIT[kind](entry) for kind in kinds))


def _gene_table(fit: Contents) -> Table:
    """Every gene, fitted or not. The page sorts it by the first number in each cell."""
    best = {id(entry.outcome): entry for entry in best_entries(fit.entries)}
    names = list(dict.fromkeys(name for card in fit.run.models for name in card.names))
    grouped = any(outcome.group is not None for outcome in fit.outcomes)
    selecting = len(fit.run.models) > 1
    labels = ["gene", *["group"] * grouped, *["model"] * selecting, "verdict"]
    rows = []
    for outcome in fit.outcomes:
        row = [outcome.gene or "", *[outcome.group or ""] * grouped]
        if entry := best.get(id(outcome)):
            row += [f"{entry.card.name} ({entry.estimate.probability:.2f})"] * selecting
            row += _gene_cells(entry, names)
        else:
            row += [*[""] * selecting, f"{outcome.status}: {outcome.reason}", *[""] * len(names)]
        rows.append(row)
    return Table("Genes", [*labels, *names], rows, len(labels))


def _gene_cells(entry: Entry, names: list[str]) -> list[str]:
    kinds = dict.fromkeys(KINDS[finding.kind][0] for finding in entry.estimate.findings)
    cells = {
        name: f"{number(row[MEDIAN])}\n{number(row[LOW], 2)} to {number(row[HIGH], 2)}"
        for name, row in zip(entry.card.names, entry.estimate.statistics.tolist(), strict=True)
    }
    return [", ".join(kinds) or "ok", *(cells.get(name, "") for name in names)]
