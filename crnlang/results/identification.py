"""Did the data decide the parameters, or did the priors?"""

from collections.abc import Iterator, Sequence

import numpy as np

from crnlang.arrays import Bools, Floats, Ints
from crnlang.results.cards import Unknown
from crnlang.results.records import Finding
from crnlang.results.summary import listed

_EDGE = 0.05  # The share of a prior that counts as next to its bound.
_PILE = 0.15  # Three times what the prior itself puts there.
_FAR_TAIL = 0.002
_UNMOVED = 0.1  # The Kolmogorov-Smirnov distance from the prior.
_LOOSE = 0.15  # The posterior's variance over the prior's.
_VAGUE = 0.25  # Its standard deviation over its mean.
_ENTANGLED = 5.0  # The factor by which knowing the other parameters would cut its variance.
_DRAWS_PER_DIMENSION = 20  # Fewer make any covariance look degenerate.


def identification_findings(draws: Floats, unknowns: Sequence[Unknown]) -> Iterator[Finding]:
    yield from _piled_at_smallest(draws, unknowns)
    ordinary = [i for i, unknown in enumerate(unknowns) if not unknown.sparse]
    if not ordinary:
        return
    unknowns, columns = [unknowns[i] for i in ordinary], draws.T[ordinary]
    shares = np.array([u.prior_share_below(c) for u, c in zip(unknowns, columns, strict=True)])
    shares.sort()
    edges = [list(_against_the_prior(u, row)) for u, row in zip(unknowns, shares, strict=True)]
    loose = _loose(columns, shares, np.array([bool(edge) for edge in edges]))
    tangled, relation = _entangled(columns, loose)
    if len(tangled):
        yield _combination([unknowns[i].name for i in tangled], relation)
    for edge in edges:
        yield from edge
    moved = np.abs(shares - np.linspace(0, 1, len(draws))).max(axis=1)
    unmoved = [unknowns[i].name for i in np.flatnonzero(moved < _UNMOVED) if i not in tangled]
    if unmoved:
        yield Finding(
            "uninformed",
            f"The data did not inform {listed(unmoved)}: the posterior is the prior.",
            "Do not report it as an estimate. Fix it with --set, or add data that depends on it.",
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
                )
        elif median < _FAR_TAIL:
            yield Finding(
                "bound",
                f"{unknown.name} lies in the far {side} tail of its prior, {unknown.prior}, "
                "which is pulling against the data.",
                "Check the units, and widen the prior.",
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
        )


def _entangled(columns: Floats, loose: Bools) -> tuple[Ints, str]:
    """The parameters that lie along a ridge, and what the ridge keeps constant."""
    count, draws = columns.shape
    if count > 1 and draws >= _DRAWS_PER_DIMENSION * count and loose.any():
        positive = columns.min(axis=1) > 0
        logs = columns.copy()
        logs[positive] = np.log(logs[positive])
        for coordinates in (logs, columns):
            centred = coordinates - coordinates.mean(axis=1, keepdims=True)
            covariance = centred @ centred.T / draws
            tangled = _on_a_ridge(covariance, loose)
            if len(tangled) > 1:
                if coordinates is logs and positive[tangled].all():
                    return _named_ridge(covariance, tangled, loose)
                return tangled, "combination"
    return np.empty(0, dtype=np.int64), ""


def _on_a_ridge(covariance: Floats, loose: Bools) -> Ints:
    sd = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    correlation = covariance / sd / sd[:, None]
    inflated = np.linalg.inv(correlation + 1e-9 * np.eye(len(sd))).diagonal() > _ENTANGLED
    inflated &= covariance.diagonal() > 0
    return np.flatnonzero(inflated & (np.abs(correlation[inflated & loose]) > 0.3).any(axis=0))


def _named_ridge(covariance: Floats, tangled: Ints, loose: Bools) -> tuple[Ints, str]:
    """A well measured parameter may lean on a ridge without being part of it."""
    members = tangled[np.argsort(covariance.diagonal()[tangled])]
    for first in range(len(members) - 1):
        rest = np.sort(members[first:])
        if (relation := _relation(covariance[np.ix_(rest, rest)])) != "combination":
            return rest, relation
        if loose[members[first]]:
            break
    return tangled, "combination"


def _relation(covariance: Floats) -> str:
    """Names the ridge if one move explains most of the spread, in logarithms."""
    moves = {"ratios": np.ones(len(covariance))}
    if len(covariance) == 2:
        moves["product"] = np.array([1.0, -1.0])
    variances = covariance.diagonal()
    precision = np.linalg.inv(covariance + np.diag(1e-9 * variances))
    for name, move in moves.items():
        if 1 / (move @ precision @ move) > 0.5 * variances.min():
            return name
    return "combination"


def _combination(names: Sequence[str], relation: str) -> Finding:
    known = {
        "ratios": "only their ratios are" if len(names) > 2 else "only their ratio is",
        "product": "only their product is",
        "combination": "only a combination of them is",
    }[relation]
    return Finding(
        "combination",
        f"{listed(names)} trade off against each other: {known} identified.",
        "Use a `report` of that combination, or fix one of them with --set.",
    )
