"""The stiff methods' linear systems, in all lanes.

The matrix is factored in a fixed sparse pattern without pivoting, as is usual for chemical
kinetics: a poor pivot shows as a large error, and the shorter step then strengthens the diagonal.
"""

from crnlang.backends.ode.pointers import all_lanes, finite_or_zero, zeros
from crnlang.backends.ode.run import SHIFT, SQUARED_RATE, Run


def factor(run: Run) -> None:
    """LU of `shift - J`, with the reciprocals of the pivots on the diagonal."""
    starts, columns, diagonals = run.starts, run.columns, run.diagonals
    jacobian, factors = all_lanes(run.derivatives), all_lanes(run.factors)
    row, dials = all_lanes(run.probe), all_lanes(run.dials)
    shift, rate = dials[SHIFT], zeros()
    for position in range(run.size):
        i = run.order[position]
        for slot in range(starts[i], starts[i + 1]):
            # An infinite slope, such as that of a root at zero, is left to the error control.
            row[columns[slot]] = 0.0 - finite_or_zero(jacobian[slot])
        rate = max(rate, abs(row[i]))
        row[i] += shift
        for slot in range(starts[i], diagonals[i]):
            j = columns[slot]
            multiplier = row[j] * factors[diagonals[j]]
            row[j] = multiplier
            for upper in range(diagonals[j] + 1, starts[j + 1]):
                row[columns[upper]] -= multiplier * factors[upper]
        row[i] = 1 / row[i]
        for slot in range(starts[i], starts[i + 1]):
            factors[slot] = row[columns[slot]]
    dials[SQUARED_RATE] = rate * rate


def substitute(run: Run) -> None:
    """Solve with the factors, in place in `unknown`."""
    order, starts, columns, diagonals = run.order, run.starts, run.columns, run.diagonals
    factors, values, n = all_lanes(run.factors), run.unknown, run.size
    for position in range(n):
        i = order[position]
        value = values[i]
        for slot in range(starts[i], diagonals[i]):
            value -= factors[slot] * values[columns[slot]]
        values[i] = value
    for position in range(n):
        i = order[n - 1 - position]
        value = values[i]
        for slot in range(diagonals[i] + 1, starts[i + 1]):
            value -= factors[slot] * values[columns[slot]]
        values[i] = value * factors[diagonals[i]]
