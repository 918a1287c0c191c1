"""Linear solves with a generator, eight particles at a time, with no subtraction.

Each pivot is the sum of the rates that leave its state (Grassmann, Taksar and Heyman 1985), so even
the smallest probability is accurate. Every state also leaks at a rate too small to notice. The time
spent in each state before leaking is then finite and, normalised, is the long-run law from the
given start, even where a zero rate or an absorbing state splits the chain. Times stay below
1 / LEAK, so nothing overflows.
"""

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.cme.compiling import lean_kernel, routine
from crnlang.backends.cme.elimination import Entries, Pattern
from crnlang.backends.lanes import LANES, fill, load, store

LEAK = 1e-150

Room = tuple[Floats, Floats, Floats]


def room_for(pattern: Pattern) -> Room:
    """The last three arguments of `factor`. Kernels compile faster if they allocate nothing."""
    lower, upper = np.empty((2, len(pattern.lower_columns), LANES))
    return lower, upper, np.zeros((4, len(pattern.lower_starts), LANES))


def into_lanes(rows: Floats) -> Floats:
    """(particle, n) as (group, n, lane); the last particle is repeated to fill its group."""
    padded = np.concatenate([rows, np.repeat(rows[-1:], -len(rows) % LANES, axis=0)])
    return np.ascontiguousarray(padded.reshape(-1, LANES, rows.shape[1]).transpose(0, 2, 1))


def out_of_lanes(groups: Floats, particles: int) -> Floats:
    """The inverse of `into_lanes`, for any number of middle axes."""
    by_lane = groups.transpose(0, -1, *range(1, groups.ndim - 1))
    return by_lane.reshape(len(groups) * LANES, *groups.shape[1:-1])[:particles]


@routine
def factor(
    rates: Entries,
    pattern: Pattern,
    coefficients: Floats,
    lower: Floats,
    upper: Floats,
    scratch: Floats,
) -> None:
    """Write `leak - Q` as `(I - lower)(D - upper)`. Column `size` of `rates` leaves the chain.

    `scratch[0]` must be zero, and is left so; `scratch[1]` receives the inverse of D.
    """
    size = len(rates.starts) - 1
    row, inverse, leaks = scratch[0], scratch[1], scratch[2]
    lower_starts, lower_columns, upper_starts, upper_columns = pattern
    starts, columns, slots, factors = rates
    zero = fill(0.0)
    for i in range(size):
        for entry in range(starts[i], starts[i + 1]):
            j = columns[entry]
            store(row, j, load(row, j) + fill(factors[entry]) * load(coefficients, slots[entry]))
        leak = load(row, size) + fill(LEAK)
        for entry in range(lower_starts[i], lower_starts[i + 1]):
            k = lower_columns[entry]
            share = load(row, k) * load(inverse, k)
            store(lower, entry, share)
            store(row, k, zero)
            leak += share * load(leaks, k)
            for onward in range(upper_starts[k], upper_starts[k + 1]):
                j = upper_columns[onward]
                store(row, j, load(row, j) + share * load(upper, onward))
        pivot = leak
        for entry in range(upper_starts[i], upper_starts[i + 1]):
            rate = load(row, upper_columns[entry])
            store(upper, entry, rate)
            store(row, upper_columns[entry], zero)
            pivot += rate
        store(row, i, zero)
        store(row, size, zero)
        store(leaks, i, leak)
        store(inverse, i, fill(1.0) / pivot)


@lean_kernel
def long_run_sums(
    rates: Entries,
    pattern: Pattern,
    start: int,
    sums: Entries,
    room: Room,
    coefficients: Floats,
    out: Floats,
) -> None:
    """`out[group, 0] = law @ sums`, for the long-run law from `start`. `out` must be zero.

    Where `out` has room, `out[group, 1]` is the same for a start spread over all the states.
    """
    size = len(rates.starts) - 1
    lower_starts, lower_columns, upper_starts, upper_columns = pattern
    lower, upper, scratch = room
    inverse, times = scratch[1], scratch[3]
    for group in range(len(coefficients)):
        own = coefficients[group]
        factor(rates, pattern, own, lower, upper, scratch)
        for spread in range(out.shape[1]):
            first, result = 0 if spread else start, out[group, spread]
            for i in range(first, size if spread else start + 1):
                store(times, i, fill(1.0))
            for i in range(first, size):
                time = load(times, i) * load(inverse, i)
                store(times, i, time)
                for entry in range(upper_starts[i], upper_starts[i + 1]):
                    j = upper_columns[entry]
                    store(times, j, load(times, j) + time * load(upper, entry))
            total = fill(0.0)
            for i in range(size - 1, -1, -1):
                time = load(times, i)
                store(times, i, fill(0.0))
                total += time
                for entry in range(lower_starts[i], lower_starts[i + 1]):
                    k = lower_columns[entry]
                    store(times, k, load(times, k) + time * load(lower, entry))
                for entry in range(sums.starts[i], sums.starts[i + 1]):
                    weight = fill(sums.factors[entry]) * load(own, sums.slots[entry])
                    column = sums.columns[entry]
                    store(result, column, load(result, column) + time * weight)
            scale = fill(1.0) / total
            for column in range(len(result)):
                store(result, column, load(result, column) * scale)


@lean_kernel
def ray_sums(
    rates: Entries,
    pattern: Pattern,
    inflows: Entries,
    features: Floats,
    room: Room,
    coefficients: Floats,
    out: Floats,
) -> None:
    """`out[group, ray, n]`: feature n summed over the interior, for unit mass at a boundary state.

    `rates` is the interior's, and a row of `inflows` has one boundary state's jumps into it. One
    solve for each feature serves every ray.
    """
    size = len(rates.starts) - 1
    lower_starts, lower_columns, upper_starts, upper_columns = pattern
    lower, upper, scratch = room
    inverse, gains = scratch[1], scratch[3]
    for group in range(len(coefficients)):
        own, result = coefficients[group], out[group]
        factor(rates, pattern, own, lower, upper, scratch)
        for feature in range(len(features)):
            for i in range(size):
                gain = fill(features[feature, i])
                for entry in range(lower_starts[i], lower_starts[i + 1]):
                    gain += load(lower, entry) * load(gains, lower_columns[entry])
                store(gains, i, gain)
            for i in range(size - 1, -1, -1):
                gain = load(gains, i)
                for entry in range(upper_starts[i], upper_starts[i + 1]):
                    gain += load(upper, entry) * load(gains, upper_columns[entry])
                store(gains, i, gain * load(inverse, i))
            for ray in range(len(result)):
                gain = fill(0.0)
                for entry in range(inflows.starts[ray], inflows.starts[ray + 1]):
                    rate = fill(inflows.factors[entry]) * load(own, inflows.slots[entry])
                    gain += rate * load(gains, inflows.columns[entry])
                store(result, ray * len(features) + feature, gain)
