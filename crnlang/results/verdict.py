"""The verdict on a whole run. With many genes it counts findings, and genes.csv has each one."""

from collections import Counter
from collections.abc import Sequence

from crnlang.results.records import Kind, Outcome, Run
from crnlang.results.tables import verdict_lines

# For each kind of finding: its short name, and what is said of the genes that have it.
KINDS: dict[Kind, tuple[str, str]] = {
    "misfit": ("misfit", "have data that the model does not fit. Distrust their parameters."),
    "method": ("sampler", "have a warning from the sampler."),
    "unsettled": ("unsettled", "stopped before their quantiles settled. Raise the run's limits."),
    "ess": ("few draws", "have too few effective draws. Raise --draws."),
    "chains": ("chains", "have chains that disagree. Raise --draws."),
    "combination": (
        "trade-off",
        "have parameters that are identified only in combination. Use the reports instead.",
    ),
    "bound": ("at bound", "have a parameter at the edge of its prior. Widen the prior if you can."),
    "uninformed": ("uninformed", "have a parameter that the data did not inform."),
}


def warnings_of(run: Run, outcomes: Sequence[Outcome]) -> list[str]:
    if not run.many_genes:
        return [line for outcome in outcomes for line in verdict_lines(run, outcome)]
    genes = len({outcome.gene for outcome in outcomes if outcome.status != "skipped"})
    found = {(o.gene, f.kind) for o in outcomes for e in o.estimates for f in e.findings}
    counts = Counter(kind for _, kind in found)
    said = [(len({o.gene for o in outcomes if o.status == "failed"}), "could not be fitted.")]
    said += [(counts[kind], words) for kind, (_, words) in KINDS.items()]
    return [f"{count:,} of {genes:,} genes {words}" for count, words in said if count]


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
