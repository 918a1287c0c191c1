"""Did the data decide the parameters, or did the priors?"""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from crnlang.arrays import Bools, Floats
from crnlang.results.cards import Unknown
from crnlang.results.records import Finding
from crnlang.results.ridges import entangled, moving_with
from crnlang.results.summary import listed

_EDGE = 0.05  # The share of a prior that counts as next to its bound.
_PILE = 0.15  # Three times what the prior itself puts there.
_FAR_TAIL = 0.002
_UNMOVED = 0.1  # The Kolmogorov-Smirnov distance from the prior.
_LOOSE = 0.15  # The posterior's variance over the prior's.
_VAGUE = 0.25  # Its standard deviation over its mean.


def identification_findings(
    draws: Floats, unknowns: Sequence[Unknown], reports: Mapping[str, Floats]
) -> Iterator[Finding]:
    yield from _piled_at_smallest(draws, unknowns)
    ordinary = [i for i, unknown in enumerate(unknowns) if not unknown.sparse]
    if not ordinary:
        return
    unknowns, columns = [unknowns[i] for i in ordinary], draws.T[ordinary]
    shares = np.array([u.prior_share_below(c) for u, c in zip(unknowns, columns, strict=True)])
    shares.sort()
    edges = [list(_against_the_prior(u, row)) for u, row in zip(unknowns, shares, strict=True)]
    loose = _loose(columns, shares, np.array([bool(edge) for edge in edges]))
    tangled, relation = entangled(columns, loose)
    # Where a ridge runs into a bound, a wider prior would only lengthen it: that is one fault.
    on_ridge = [i for i in tangled.tolist() if loose[i] and unknowns[i].bounds]
    if len(tangled):
        quantities = dict(zip((u.name for u in unknowns), columns, strict=True)) | dict(reports)
        sliding = moving_with(quantities, columns[tangled[loose[tangled]]])
        ends = [finding for i in on_ridge for finding in edges[i]]
        yield _combination([unknowns[i].name for i in tangled], relation, ends, sliding, reports)
    for i, edge in enumerate(edges):
        yield from () if i in on_ridge else edge
    moved = np.abs(shares - np.linspace(0, 1, len(draws))).max(axis=1)
    unmoved = [unknowns[i].name for i in np.flatnonzero(moved < _UNMOVED) if i not in tangled]
    if unmoved:
        yield Finding(
            "uninformed",
            f"The data did not inform {listed(unmoved)}: the posterior is the prior.",
            "Do not report it as an estimate. Fix it with --set, or add data that depends on it.",
            tuple(unmoved),
        )


def _loose(columns: Floats, shares: Floats, piled: Bools) -> Bools:
    """Whether each parameter is hardly narrower than its prior, or somewhat and also vague."""
    kept = 12 * shares.var(axis=1)
    with np.errstate(all="ignore"):
        vague = columns.std(axis=1) > _VAGUE * np.abs(columns.mean(axis=1))
    # A ridge that a bound cuts short would be longer without it.
    least = np.where(vague, np.where(piled, _LOOSE / 5, _LOOSE), 4 * _LOOSE)
    return np.asarray(kept > least)


def _against_the_prior(unknown: Unknown, ordered: Floats) -> Iterator[Finding]:
    count = len(ordered)
    for end, side, inward in ((0, "lower", ordered), (1, "upper", 1 - ordered[::-1])):
        median = inward[count // 2]
        if unknown.bounds:
            share = np.searchsorted(inward, _EDGE) / count
            # A narrow posterior may lie near a bound without being cut off by it.
            if share > _PILE and inward[count // 20] <= 0.15 * median + 1e-4:
                yield Finding(
                    "bound",
                    f"{unknown.name} is piled at its prior's {side} bound, "
                    f"{unknown.bounds[end]:g}, so the bound and not the data ends its interval.",
                    "Widen the prior, unless the bound is a physical limit.",
                    (unknown.name,),
                )
        elif median < _FAR_TAIL:
            yield Finding(
                "bound",
                f"{unknown.name} lies in the far {side} tail of its prior, {unknown.prior}, "
                "which is pulling against the data.",
                "Check the units, and widen the prior.",
                (unknown.name,),
            )


def _piled_at_smallest(draws: Floats, unknowns: Sequence[Unknown]) -> Iterator[Finding]:
    piled = []
    for unknown, values in zip(unknowns, draws.T, strict=True):
        sizes = np.abs(values[values != 0])
        # Only `sparse` has a gap below its threshold; `lasso` shrinks smoothly through it.
        if unknown.prior.startswith("sparse(") and unknown.bounds and len(sizes) > len(values) / 2:
            largest = max(map(abs, unknown.bounds))
            edge = unknown.threshold * (largest / unknown.threshold) ** _EDGE
            if np.mean(sizes <= edge) > _PILE:
                piled.append(unknown.name)
    if piled:
        yield Finding(
            "bound",
            f"{listed(piled)}: mass is piled at the smallest size that the prior allows, "
            "so weaker links may be missed.",
            "Lower `smallest` in the sparse prior.",
            tuple(piled),
        )


def _combination(
    names: Sequence[str],
    relation: str,
    ends: Sequence[Finding],
    sliding: Sequence[str],
    reports: Collection[str],
) -> Finding:
    known = {
        "ratios": "only their ratios are" if len(names) > 2 else "only their ratio is",
        "product": "only their product is",
        "combination": "only a combination of them is",
    }[relation]
    problem = [f"{listed(names)} trade off against each other: {known} identified."]
    problem += [end.problem for end in ends]
    if spoilt := [name for name in sliding if name in reports]:
        problem.append(f"The trade-off also moves {listed(spoilt)}.")
    steady = [name for name in reports if name not in sliding]
    use = f"{listed(steady)}, which it moves little" if steady else "a `report` of that combination"
    advice = f"Use {use}, or fix one of the parameters with --set."
    return Finding("combination", " ".join(problem), advice, tuple(sliding))
