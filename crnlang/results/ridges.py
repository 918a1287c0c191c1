"""Find the parameters that trade off against each other, and what moves with them."""

from collections.abc import Mapping

import numpy as np

from crnlang.arrays import Bools, Floats, Ints

_ENTANGLED = 5.0  # The factor by which knowing the other parameters would cut its variance.
_DRAWS_PER_DIMENSION = 20  # Fewer make any covariance look degenerate.
_MOVED = 0.5  # A slope on log scales or, where a value can be negative, a correlation.


def entangled(columns: Floats, loose: Bools) -> tuple[Ints, str]:
    """The parameters that lie along a ridge, and what the ridge keeps constant."""
    count, draws = columns.shape
    if count > 1 and draws >= _DRAWS_PER_DIMENSION * count and loose.any():
        logs, positive = _logs_if_positive(columns)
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


def moving_with(quantities: Mapping[str, Floats], parameters: Floats) -> list[str]:
    """The quantities that change, in proportion, at least half as much as some parameter does."""
    count = len(quantities)
    with np.errstate(all="ignore"):
        logs, positive = _logs_if_positive(np.array([*quantities.values(), *parameters]))
        covariance = np.cov(logs)
        sd = np.sqrt(covariance.diagonal())
        scale = np.where(positive[:count, None] & positive[count:], sd[count:], sd[:count, None])
        unmoved = np.abs(covariance[:count, count:]) <= _MOVED * scale * sd[count:]
    return [name for name, row in zip(quantities, unmoved, strict=True) if not row.all()]


def _logs_if_positive(columns: Floats) -> tuple[Floats, Bools]:
    positive, logs = columns.min(axis=1) > 0, columns.copy()
    logs[positive] = np.log(logs[positive])
    return logs, positive
