"""The verdict on a whole run. With many genes it counts findings, and genes.csv has each one."""

from collections import Counter
from collections.abc import Sequence

from crnlang.results.records import Kind, Outcome, Run
from crnlang.results.summary import listed
from crnlang.results.tables import verdict_lines

# For each kind of finding: its short name, what is said of the genes that have it, and the advice.
KINDS: dict[Kind, tuple[str, str, str]] = {
    "misfit": ("misfit", "data that the model does not fit", "Distrust their parameters."),
    "method": ("sampler", "a warning from the sampler", ""),
    "unsettled": ("unsettled", "quantiles that had not settled", "Raise the run's limits."),
    "ess": ("few draws", "too few effective draws", "Raise --draws."),
    "chains": ("chains", "chains that disagree", "Raise --draws."),
    "combination": (
        "trade-off",
        "quantities that are identified only in combination",
        "Use a `report` of that combination.",
    ),
    "bound": ("at bound", "a parameter at the edge of its prior", "Widen the prior if you can."),
    "uninformed": ("uninformed", "a parameter that the data did not inform", ""),
}
_SELDOM = 0.2  # The share of genes with a trade-off in which a report may move, and be advised.


def warnings_of(run: Run, outcomes: Sequence[Outcome]) -> list[str]:
    if not run.many_genes:
        return [line for outcome in outcomes for line in verdict_lines(run, outcome)]
    total = len({outcome.gene for outcome in outcomes if outcome.status != "skipped"})
    failed = len({outcome.gene for outcome in outcomes if outcome.status == "failed"})
    lines = [f"{failed:,} of {total:,} genes could not be fitted."] if failed else []
    found = [(o.gene, f) for o in outcomes for e in o.estimates for f in e.findings]
    for kind, (_, fault, advice) in KINDS.items():
        genes = len({gene for gene, finding in found if finding.kind == kind})
        named = dict.fromkeys((g, name) for g, f in found if f.kind == kind for name in f.names)
        counts = Counter(name for _, name in named)
        if counts:
            fault += ": " + listed([f"{name} in {n:,}" for name, n in counts.most_common()])
        if counts and kind == "combination":
            advice = _reports_to_use(run, counts, genes) or advice
        if genes:
            lines.append(f"{genes:,} of {total:,} genes have {fault}. {advice}".strip())
    return lines


def _reports_to_use(run: Run, moved: Counter[str], genes: int) -> str:
    reports = dict.fromkeys(name for card in run.models for name in card.reports)
    steady = [name for name in reports if moved[name] <= _SELDOM * genes]
    return f"Compare genes by {listed(steady)}." if steady else ""


def all_clear(outcomes: Sequence[Outcome]) -> str:
    """What a run without warnings has passed; it claims no check that was not made."""
    fitted = [outcome for outcome in outcomes if outcome.status == "ok"]
    if not fitted:
        return "Nothing was fitted."
    if "goal" in fitted[0].estimates[0].posterior.tables.get("topologies", ()):
        return "A search: its result is the topologies. The summaries may not have converged."
    if any(outcome.data is None for outcome in fitted):
        return "No problem found with convergence or the priors."
    if all(outcome.estimates[outcome.best].posterior.predictive for outcome in fitted):
        return "No problem found with convergence, the priors or the fit to the data."
    return "No problem found with convergence or the priors. The fit to the data was not checked."
