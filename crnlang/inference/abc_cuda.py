"""`Basis.sums` on the GPU, where the host would spend longer on it than on the simulations."""

import numpy as np
from numba import cuda

from crnlang.arrays import Bools, Floats, Ints
from crnlang.backends.cuda.device import launch, reporting_memory
from crnlang.backends.cuda.functions import sqrt
from crnlang.inference.abc_summaries import Basis, Cells

_CHUNK = 32  # Cells that one thread adds up. Atomic additions would not repeat exactly.


def sums_on_device(basis: Basis, cells: Cells, values: Floats) -> Floats:
    """(replicate, block, feature), from (replicate, row, observable) values."""
    size, features = values.shape[-1], list[tuple[int, ...]]()
    for index in range(size):
        bumps = [(size + index,), (index, size + index)] if basis.recipe.bumps else []
        features += [(index,), *bumps]
    features += basis.recipe.products
    factors = np.full((len(features), max(map(len, features)) + 1), -1)
    for own, feature in zip(factors, features, strict=True):
        own[: len(feature)] = feature
    ranks = np.arange(len(cells.rows)) - cells.starts[cells.blocks]
    edges = np.append(np.flatnonzero(ranks % _CHUNK == 0), len(ranks))
    scores = basis.centres[cells.blocks], basis.spreads[cells.blocks]
    given = np.moveaxis(values, -1, 0), *scores, cells.present, factors, edges
    with reporting_memory():
        totals = cuda.device_array((len(values), len(edges) - 1, len(features)))
        sent = (cuda.to_device(np.ascontiguousarray(array)) for array in given)
        launch(_kernel, totals.size, *sent, totals)
        chunks = totals.copy_to_host()
    sums = np.zeros((len(values), len(basis.centres), len(features)))
    firsts = np.flatnonzero(ranks[edges[:-1]] == 0)
    sums[:, np.flatnonzero(cells.counts)] = np.add.reduceat(chunks, firsts, axis=1)
    return sums


def _add_chunk(
    values: Floats,
    centres: Floats,
    spreads: Floats,
    present: Bools,
    factors: Ints,
    edges: Ints,
    totals: Floats,
) -> None:
    """`factors` numbers each feature's scores, and bumps from the last score on; -1 ends a list."""
    thread, (replicates, chunks, features) = cuda.grid(1), totals.shape
    replicate, chunk, feature = (
        thread // features // chunks,
        thread // features % chunks,
        thread % features,
    )
    if replicate >= replicates:
        return
    total = 0.0
    for row in range(edges[chunk], edges[chunk + 1]):
        product, place = 1.0, 0
        while factors[feature, place] >= 0:
            index = factors[feature, place] % len(values)
            value = values[index, replicate, row]
            root = sqrt(value) if value >= 0 else -sqrt(-value)
            score = (root - centres[row, index]) * present[row, index] / spreads[row, index]
            product *= score if factors[feature, place] == index else 1 / (1 + score * score)
            place += 1
        total += product
    totals[replicate, chunk, feature] = total


_kernel = cuda.jit(cache=True)(_add_chunk)
