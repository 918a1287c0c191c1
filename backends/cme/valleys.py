"""The elimination of `gth.py` in logarithms, for valleys too deep for floating point.

It is some fifty times slower, so it serves only where a law is seen to depend on its start.
"""

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.backends.cme.elimination import Entries, Pattern
from crnlang.jit import kernel

_STEEPEST = 50.0  # Nats for each state: the leak is slower than a climb over all of them.


def count_closed_classes(size: int, sources: Ints, targets: Ints) -> int:
    """The sets of states that are never left. With several, a law rightly depends on its start."""
    from scipy.sparse import csgraph, csr_array

    graph = csr_array((np.ones(len(sources)), (sources, targets)), (size, size))
    count, classes = csgraph.connected_components(graph, connection="strong")
    return int(count) - len(np.unique(classes[sources][classes[sources] != classes[targets]]))


@kernel
def law_across_valleys(
    rates: Entries, pattern: Pattern, start: int, coefficients: Floats
) -> Floats:
    """The long-run law from `start`, for one particle."""
    size = len(rates.starts) - 1
    lower_starts, lower_columns, upper_starts, upper_columns = pattern
    lower, upper = np.empty(len(lower_columns)), np.empty(len(upper_columns))
    row, pivots, leaks = np.full(size, -np.inf), np.empty(size), np.empty(size)
    for i in range(size):
        for entry in range(rates.starts[i], rates.starts[i + 1]):
            j, rate = rates.columns[entry], rates.factors[entry] * coefficients[rates.slots[entry]]
            row[j] = np.logaddexp(row[j], np.log(rate))
        leaks[i] = -_STEEPEST * size - 400
        for entry in range(lower_starts[i], lower_starts[i + 1]):
            k = lower_columns[entry]
            lower[entry], row[k] = row[k] - pivots[k], -np.inf
            leaks[i] = np.logaddexp(leaks[i], lower[entry] + leaks[k])
            for onward in range(upper_starts[k], upper_starts[k + 1]):
                j = upper_columns[onward]
                row[j] = np.logaddexp(row[j], lower[entry] + upper[onward])
        pivots[i], row[i] = leaks[i], -np.inf
        for entry in range(upper_starts[i], upper_starts[i + 1]):
            upper[entry], row[upper_columns[entry]] = row[upper_columns[entry]], -np.inf
            pivots[i] = np.logaddexp(pivots[i], upper[entry])
    times = row
    times[start] = 0.0
    for i in range(start, size):
        times[i] -= pivots[i]
        for entry in range(upper_starts[i], upper_starts[i + 1]):
            j = upper_columns[entry]
            times[j] = np.logaddexp(times[j], times[i] + upper[entry])
    for i in range(size - 1, -1, -1):
        for entry in range(lower_starts[i], lower_starts[i + 1]):
            k = lower_columns[entry]
            times[k] = np.logaddexp(times[k], times[i] + lower[entry])
    law = np.exp(times - times.max())
    return np.asarray(law / law.sum())
