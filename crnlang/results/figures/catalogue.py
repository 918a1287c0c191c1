"""Which figures a fit has, by name."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from crnlang.errors import OptionError, suggestion
from crnlang.results.contents import Contents
from crnlang.results.figures import comparisons, network, parameters, predictions
from crnlang.results.figures.marks import Chart
from crnlang.results.tables import Entry, with_draws

ACROSS_FITS: dict[str, Callable[[Sequence[Entry]], Chart | None]] = {
    "genes": comparisons.genes,
    "models": comparisons.models,
    "ratios": comparisons.ratios,
}


def _overview(entry: Entry) -> Chart | None:
    """The marginals, and after them the first few predictive panels."""
    marginals, predictive = parameters.marginals([entry]), predictions.predictive(entry)
    if not (marginals and predictive):
        return marginals
    panels = [*marginals.panels, *predictive.panels[: 4 + -len(marginals.panels) % 4]]
    legend = [*marginals.legend, *predictive.legend]
    return replace(
        marginals, panels=panels, columns=min(4, len(panels)), size=(118, 80), legend=legend
    )


OF_ONE_FIT: dict[str, Callable[[Entry], Chart | None]] = {
    "network": network.network,
    "links": network.links,
    "overview": _overview,
    "topologies": network.topologies,
    "marginals": lambda entry: parameters.marginals([entry]),
    "predictive": predictions.predictive,
    "trend": predictions.trend,
    "joint": predictions.joint,
    "pairs": parameters.pairs,
    "trace": parameters.trace,
}


def choose_chart(fit: Contents, kind: str | None, wanted: Mapping[str, str | None]) -> Chart:
    kinds = [*ACROSS_FITS, *OF_ONE_FIT]
    if kind is not None and kind not in kinds:
        advice = suggestion(kind, kinds) or f"choose from {', '.join(kinds)}"
        raise OptionError(f"there is no figure `{kind}`", help=advice)
    entries = _selected(fit.entries, wanted)
    several_genes = len({entry.outcome.gene for entry in entries}) > 1
    if several_genes and kind in OF_ONE_FIT:
        raise OptionError(f"`{kind}` shows one gene", help="name it with `gene=`")
    for name in [kind] if kind else kinds:
        if chart := _chart(name, entries, wanted):
            return chart
    available = ", ".join(name for name in kinds if _chart(name, entries, wanted))
    raise OptionError(f"this fit has no `{kind}` figure", help=f"it has: {available or 'none'}")


def _chart(kind: str, entries: Sequence[Entry], wanted: Mapping[str, str | None]) -> Chart | None:
    if kind in ACROSS_FITS:
        return None if kind == "models" and wanted["model"] else ACROSS_FITS[kind](entries)
    if not (fitted := with_draws(entries)):
        return None
    first = [entry for entry in fitted if entry.outcome is fitted[0].outcome]
    best = max(first, key=lambda entry: entry.estimate.probability)
    if kind == "marginals":
        return parameters.marginals(list(_same_but_for_group(best, fitted)))
    return OF_ONE_FIT[kind](best)


def _same_but_for_group(entry: Entry, entries: Sequence[Entry]) -> Iterator[Entry]:
    return (e for e in entries if e.card is entry.card and e.outcome.gene == entry.outcome.gene)


def _selected(entries: Sequence[Entry], wanted: Mapping[str, str | None]) -> Sequence[Entry]:
    for key, value in wanted.items():
        if value is not None:
            names = [e.card.name if key == "model" else getattr(e.outcome, key) for e in entries]
            if str(value) not in names:
                advice = suggestion(str(value), filter(None, names))
                raise OptionError(f"there is no fit for the {key} `{value}`", help=advice)
            entries = [e for e, name in zip(entries, names, strict=True) if name == str(value)]
    return entries
