"""Records as JSON, and back. Saved fits hold this form, so keys may be added but never changed.

Large arrays are left to the caller, which stores each as it likes and gives a reference to it.
"""

from collections.abc import Callable
from dataclasses import asdict
from itertools import repeat
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crnlang.observations import Observations
from crnlang.posterior import Generation, Posterior, Predictive
from crnlang.results.cards import ModelCard, Unknown
from crnlang.results.records import Estimate, Finding, Outcome, Run
from crnlang.results.summary import STATISTICS

FORMAT_VERSION = 1

_LABELS = ("gene", "group", "status", "reason", "method")

Json = dict[str, Any]
Role = Literal["observed", "conditions", "draws", "predicted"]
Keep = Callable[[NDArray[Any]], Any]
Fetch = Callable[[Any, Role, int], NDArray[Any]]  # A reference, its role and its model's index.


def encode_run(run: Run) -> Json:
    return asdict(run)


def decode_run(stored: Json) -> Run:
    models = tuple(map(_decode_card, stored["models"]))
    rest = ("seed", "options", "data_hash", "many_genes", "versions")
    return Run(models, *(stored[key] for key in rest))


def _decode_card(card: Json) -> ModelCard:
    unknowns = tuple(
        Unknown(
            u["name"],
            u["prior"],
            tuple(u["quantiles"]),
            u["bounds"] and (u["bounds"][0], u["bounds"][1]),
            u["threshold"],
        )
        for u in card["unknowns"]
    )
    reports = tuple(card["reports"])
    return ModelCard(
        card["name"], card["text"], unknowns, reports, card["dynamics"], card["divides"]
    )


def conditions_of(data: Observations) -> tuple[list[str], NDArray[np.float64]]:
    """Each row's number in its file, its time and its inputs, as named columns of one array."""
    numbers = np.arange(1, len(data) + 1) if data.row_numbers is None else data.row_numbers
    timed = {} if data.times is None else {"t": data.times}  # No input can be named `t`.
    names = ["row number", *timed, *data.inputs]
    columns = [numbers, *timed.values(), *data.inputs.values()]
    return names, np.column_stack(columns).astype(np.float64)


def encode_outcome(outcome: Outcome, keep: Keep) -> Json:
    stored = {key: getattr(outcome, key) for key in _LABELS}
    data = outcome.data and _encode_data(outcome.data, keep)
    return stored | {"data": data, "estimates": [_encode(e, keep) for e in outcome.estimates]}


def _encode_data(data: Observations, keep: Keep) -> Json:
    condition_names, conditions = conditions_of(data)
    return {
        "names": data.names,
        "source": data.source,
        "condition_names": condition_names,
        "observed": keep(data.values),
        "conditions": keep(conditions),
    }


def _encode(estimate: Estimate, keep: Keep) -> Json:
    posterior, predictive = estimate.posterior, estimate.posterior.predictive
    rows = None
    if predictive and not np.array_equal(predictive.rows, np.arange(len(predictive.rows))):
        rows = predictive.rows.tolist()
    return {
        "probability": estimate.probability,
        "statistics": estimate.statistics.tolist(),
        "findings": [(f.kind, f.problem, f.advice) for f in estimate.findings],
        "findings_names": [f.names for f in estimate.findings],
        "draws": keep(posterior.draws),
        "evaluations": int(posterior.evaluations),
        "log_evidence": _optional(posterior.log_evidence),
        "log_support": float(posterior.log_support),
        "tolerance": _optional(posterior.tolerance),
        "generations": [
            (float(g.level), int(g.evaluations), float(g.ess), g.quantiles.tolist())
            for g in posterior.generations
        ],
        "chains": None if posterior.chains is None else posterior.chains.tolist(),
        "predicted": predictive and keep(predictive.values),
        "predicted_rows": rows,
        "counts": {name: int(count) for name, count in posterior.counts.items()},
        "tables": {name: table.to_dict("list") for name, table in posterior.tables.items()},
    }


def _optional(value: float | None) -> float | None:
    return None if value is None else float(value)


def decode_outcome(stored: Json, run: Run, fetch: Fetch) -> Outcome:
    estimates = tuple(
        _decode(estimate, run.models[index].names, fetch, index)
        for index, estimate in enumerate(stored["estimates"])
    )
    data = stored["data"] and _decode_data(stored["data"], fetch)
    return Outcome(data=data, estimates=estimates, **{key: stored[key] for key in _LABELS})


def _decode_data(stored: Json, fetch: Fetch) -> Observations:
    conditions = fetch(stored["conditions"], "conditions", 0)
    inputs = {name: conditions[:, j] for j, name in enumerate(stored["condition_names"]) if j}
    times = inputs.pop("t", None)
    values = fetch(stored["observed"], "observed", 0)
    rows = conditions[:, 0].astype(np.int64)
    return Observations(tuple(stored["names"]), values, times, inputs, stored["source"], rows)


def _decode(stored: Json, names: tuple[str, ...], fetch: Fetch, index: int) -> Estimate:
    statistics = np.array(stored["statistics"], dtype=np.float64).reshape(-1, len(STATISTICS))
    named = zip(stored["findings"], stored.get("findings_names") or repeat(()), strict=False)
    findings = tuple(Finding(kind, text, advice, tuple(of)) for (kind, text, advice), of in named)
    predictive = None
    if stored["predicted"]:
        values, rows = fetch(stored["predicted"], "predicted", index), stored["predicted_rows"]
        predictive = Predictive(np.array(rows) if rows else np.arange(values.shape[1]), values)
    posterior = Posterior(
        names,
        fetch(stored["draws"], "draws", index),
        statistics[:, -1],
        evaluations=stored["evaluations"],
        log_evidence=stored["log_evidence"],
        log_support=stored["log_support"],
        tolerance=stored["tolerance"],
        generations=tuple(
            Generation(level, evaluations, ess, np.array(quartiles))
            for level, evaluations, ess, quartiles in stored["generations"]
        ),
        chains=None if stored["chains"] is None else np.array(stored["chains"]),
        predictive=predictive,
        warnings=tuple(finding.problem for finding in findings if finding.kind == "method"),
        counts=stored["counts"],
        tables={name: pd.DataFrame(columns) for name, columns in stored["tables"].items()},
    )
    return Estimate(posterior, statistics, stored["probability"], findings)
