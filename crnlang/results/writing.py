"""The files of a saved fit."""

import hashlib
import json
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from crnlang.garbage import collection_paused
from crnlang.results.contents import Contents
from crnlang.results.encoding import FORMAT_VERSION, Json, encode_run
from crnlang.results.files import csv_safe
from crnlang.results.folder import ResultFolder
from crnlang.results.netcdf import write_netcdf
from crnlang.results.report import report_page
from crnlang.results.tables import Entry


@collection_paused()
def save_fit(fit: Contents, path: Path, force: bool) -> None:
    digest = _digest(fit)
    folder = ResultFolder(path, fit.run, force, digest)
    writers: dict[str, Callable[[Path], object]] = {
        f"{name}.csv": partial(_write_table, table)
        for name, table in _tables(fit).items()
        if table is not None
    }
    header = {
        "format_version": FORMAT_VERSION,
        "run": encode_run(fit.run),
        "notes": fit.notes,
        "details": fit.details,
    }
    writers["posterior.nc"] = lambda file: write_netcdf(file, fit.run, fit.outcomes, header)
    writers["report.html"] = lambda file: _write_text(file, report_page(fit))
    record = _run_record(fit) | {"digest": digest, "files": list(writers)}
    # Last, so that a folder with this run's run.json has all its files.
    writers["run.json"] = lambda file: _write_text(file, json.dumps(record, indent=2) + "\n")
    folder.publish(writers)


def _tables(fit: Contents) -> dict[str, pd.DataFrame | None]:
    return {
        "summary": fit.summary(),
        "draws": None if fit.run.many_genes else fit.draws,
        "models": fit.models if len(fit.run.models) > 1 else None,
        "links": fit.links,
        "topologies": fit.topologies,
        "ratios": fit.ratios,
        "genes": fit.genes,
    }


def _write_table(table: pd.DataFrame, file: Path) -> None:
    csv_safe(table).to_csv(file, index=False, errors="backslashreplace")


def _write_text(file: Path, text: str) -> None:
    file.write_text(text, encoding="utf-8", errors="backslashreplace")


def _digest(fit: Contents) -> str:
    """Tells apart results whose inputs cannot be hashed, such as a Python function's."""
    statistics = "".join(str(entry.estimate.statistics.tolist()) for entry in fit.entries[:100])
    return hashlib.sha256(statistics.encode()).hexdigest()


def _run_record(fit: Contents) -> Json:
    run = fit.run
    texts = {card.name: card.text for card in run.models}
    record: Json = {
        "format_version": FORMAT_VERSION,
        "versions": run.versions,
        "model": run.models[0].text if len(texts) == 1 else texts,
        "data_hash": run.data_hash,
        "options": run.options,
        "seed": run.seed,
        "method": fit.method,
        "log_evidence": _finite(fit.log_evidence),
        "warnings": fit.warnings,
        "details": fit.details,
        "fits": [_fit_record(entry, run.many_genes) for entry in fit.entries],
    }
    if len(texts) > 1 and not run.many_genes and len(fit.outcomes) == 1:
        evidence = {e.card.name: _finite(e.estimate.posterior.log_evidence) for e in fit.entries}
        record["log_evidence"] = evidence if any(e is not None for e in evidence.values()) else None
    return record | {"identity": run.identity}


def _fit_record(entry: Entry, brief: bool) -> Json:
    posterior = entry.estimate.posterior
    record: Json = {
        **entry.labels,
        "method": entry.outcome.method,
        "log_evidence": _finite(posterior.log_evidence),
        "tolerance": _finite(posterior.tolerance),
        "evaluations": int(posterior.evaluations),
        "counts": {name: int(count) for name, count in posterior.counts.items()},
        "findings": [finding.kind for finding in entry.estimate.findings],
    }
    return {key: value for key, value in record.items() if not brief or value not in (None, {})}


def _finite(value: float | None) -> float | None:
    """JSON has no infinity."""
    return float(value) if value is not None and math.isfinite(value) else None
