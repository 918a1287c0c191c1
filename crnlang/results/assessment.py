"""From what a method returned to an outcome: reports, summaries and the verdict."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from crnlang.arrays import Floats
from crnlang.model.constants import by_name, constants_for
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import names_in
from crnlang.model.network import Model
from crnlang.observations import Observations
from crnlang.posterior import Posterior, Predictive
from crnlang.results.cards import unknowns_of
from crnlang.results.convergence import chains_disagree, too_few_draws, unsettled
from crnlang.results.identification import identification_findings
from crnlang.results.misfit import misfit
from crnlang.results.records import IN_CONTENTION, Estimate, Finding, Outcome
from crnlang.results.summary import summarise

# What each gene of a many-gene run keeps for its predictive plot, after the check has used all.
_BRIEF_ROWS = 500
_BRIEF_REPLICATES = 4


def assess(
    models: Sequence[Model],
    data: Observations | None,
    posteriors: Sequence[Posterior],
    *,
    method: str,
    gene: str | None = None,
    group: str | None = None,
    brief: bool = False,
) -> Outcome:
    """The outcome of one data set. A `brief` one takes the same small memory for any data."""
    support = np.array([p.log_support if len(p.draws) else -np.inf for p in posteriors])
    if not np.isfinite(support.max()):
        return Outcome(gene, group, "failed", "no parameter values could produce the data", method)
    weights = np.exp(support - support.max())
    estimates = tuple(
        _estimate(model, data, posterior, float(weight / weights.sum()))
        for model, posterior, weight in zip(models, posteriors, weights, strict=True)
    )
    outcome = Outcome(gene, group, method=method, data=data, estimates=estimates)
    return _abridged(outcome) if brief else outcome


def _estimate(
    model: Model, data: Observations | None, posterior: Posterior, probability: float
) -> Estimate:
    findings = [Finding("method", warning) for warning in posterior.warnings]
    reports = _reports(model, posterior.draws)
    if probability >= IN_CONTENTION:  # That a losing model fits badly is no news.
        findings += _verdict(model, data, posterior, reports)
    posterior = _with_reports(model, posterior, reports)
    statistics = summarise(posterior.draws, posterior.ess)
    return Estimate(posterior, statistics, probability, tuple(findings))


def _verdict(
    model: Model, data: Observations | None, posterior: Posterior, reports: Mapping[str, Floats]
) -> Iterator[Finding]:
    if model.goal is not None:
        return  # A design search lists solutions; its chains are meant to find different ones.
    unknowns = unknowns_of(model)
    if data is not None and posterior.predictive is not None:
        yield from misfit(model, data, posterior.predictive)
    stopped_early = list(unsettled(posterior, unknowns))
    yield from stopped_early
    yield from too_few_draws(posterior, unknowns)
    yield from chains_disagree(posterior)
    for finding in identification_findings(posterior.draws, unknowns, reports):
        # An unfinished run is near its prior whatever the data could have said.
        if not (stopped_early and finding.kind == "uninformed"):
            yield finding


def _reports(model: Model, draws: Floats) -> dict[str, Floats]:
    if not len(draws):
        return {}
    constants = by_name(model, constants_for(model, draws))
    return {
        report.name: np.broadcast_to(evaluate(report.value, constants), len(draws))
        for report in model.reports
    }


def _with_reports(model: Model, posterior: Posterior, reports: Mapping[str, Floats]) -> Posterior:
    names = (*posterior.names, *(report.name for report in model.reports))
    count = len(posterior.draws)
    if not count:
        return replace(posterior, names=names, draws=np.empty((0, len(names))), ess=np.empty(0))
    ess = dict(zip(posterior.names, posterior.ess, strict=True))
    for report in model.reports:
        used = (ess[name] for name in names_in(report.value) if name in posterior.names)
        ess[report.name] = min(used, default=count)
    all_ess = np.array([ess[name] for name in names], dtype=np.float64)
    draws = np.column_stack([posterior.draws, *reports.values()])
    return replace(posterior, names=names, draws=draws, ess=all_ess)


def _abridged(outcome: Outcome) -> Outcome:
    data, predictive = outcome.data, outcome.estimates[outcome.best].posterior.predictive
    if data is not None:
        rows = np.arange(len(data)) if predictive is None else predictive.rows
        kept = np.linspace(0, len(rows) - 1, min(len(rows), _BRIEF_ROWS)).astype(np.int64)
        data = data.take(rows[kept])
        if predictive is not None:
            values = _single(predictive.values[:_BRIEF_REPLICATES, kept])
            predictive = Predictive(np.arange(len(kept)), values)
    estimates = []
    for index, estimate in enumerate(outcome.estimates):
        posterior = replace(
            estimate.posterior,
            draws=_single(estimate.posterior.draws),
            generations=(),
            predictive=predictive if index == outcome.best else None,
        )
        estimates.append(replace(estimate, posterior=posterior))
    return replace(outcome, data=data, estimates=tuple(estimates))


def _single(values: Floats) -> Floats:
    """Single precision, unless that would turn a value into zero or infinity."""
    with np.errstate(over="ignore", under="ignore"):
        halved: Floats = values.astype(np.dtype("float32"))
    lost = ((halved == 0) != (values == 0)) | (np.isinf(halved) != np.isinf(values))
    return values if lost.any() else halved
