"""The constraints of the steady-state LP (equation S3 of the SFABC paper)."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from crnlang.arrays import Floats
from crnlang.backends.cme.cone import Cone
from crnlang.backends.cme.lp import Polytope
from crnlang.backends.cme.protocols import Query


class SteadyConstraints:
    """One cone for each query: each may have other inputs."""

    def __init__(self, cones: Sequence[Cone], queries: Sequence[Query]) -> None:
        self._cones = cones
        maps = []
        for cone, query in zip(cones, queries, strict=True):
            size = len(cone.space)
            places = (cone.feature_rows[0], np.arange(size))
            maps.append(sparse.csr_array((np.ones(size), places), (len(query.outcomes) + 1, size)))
        self._outcomes = sparse.csr_array(sparse.block_diag(maps))

    def polytope(self, constants: Floats) -> Polytope | None:
        parts = [_balance_and_total(cone, constants) for cone in self._cones]
        matrix = sparse.csr_array(sparse.block_diag(parts)) if parts[1:] else parts[0]
        if np.isnan(matrix.data).any():
            return None
        upper = np.zeros(matrix.shape[0])
        upper[np.cumsum([part.shape[0] for part in parts]) - 1] = 1.0
        return Polytope(matrix, np.zeros(len(upper)), upper, self._outcomes)


def _balance_and_total(cone: Cone, constants: Floats) -> sparse.csr_array:
    """A row for each interior state's equation, and a last one that sums the probabilities."""
    space, propensities = cone.space, cone.truncation.propensities
    size, inside = len(space), space.targets >= 0
    rates = cone.coefficients(constants[None])[0, propensities.slots] * propensities.factors
    outflow = np.bincount(space.sources, rates, minlength=size)
    rows = np.concatenate([space.targets[inside], np.arange(size)])
    columns = np.concatenate([space.sources[inside], np.arange(size)])
    # Each equation is divided by its state's outflow, so that its residual is a probability.
    values = np.concatenate([rates[inside], -outflow]) / np.where(outflow > 0, outflow, 1.0)[rows]
    kept, equations = ~cone.boundary[rows], int((~cone.boundary).sum())
    rows = np.append((np.cumsum(~cone.boundary) - 1)[rows[kept]], np.full(size, equations))
    entries = (
        np.append(values[kept], np.ones(size)),
        (rows, np.append(columns[kept], np.arange(size))),
    )
    return sparse.csr_array(entries, (equations + 1, size))
