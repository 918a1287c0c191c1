"""Advance laws on a state space through a time of constant rates, eight particles at once.

Uniformisation is exact and never subtracts, but its cost grows with the fastest rate. Past the
point where it is dearer, an L-stable method of order 7 takes over, which needs one factorisation.
"""

import math
from typing import NamedTuple

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.cme.elimination import Entries, Pattern
from crnlang.backends.cme.gth import factor
from crnlang.backends.lanes import LANES, any_above, fill, larger, load, store
from crnlang.jit import kernel

# exp(z) = R sum_j L_j(6) (1 - R)^j, with R = 1 / (1 - z / 6) and Laguerre polynomials L_j. Cut at
# eight terms it is L-stable (Hairer and Wanner, Solving ODEs II, table IV.6.4).
_POLE = 6.0
_LAGUERRE = tuple(float(np.polynomial.Laguerre.basis(degree)(_POLE)) for degree in range(8))


class Generator(NamedTuple):
    """The jumps of a truncated chain. Their rates are `factor * coefficient[slot]`."""

    inflows: Entries  # By target; a column is a source.
    overflows: Entries  # By species: the jumps that its cap forbids.
    # For implicit steps, and empty where their factors would be too large:
    outflows: Entries  # By source, each with a unit rate out of the chain.
    pattern: Pattern
    factor_work: float


@kernel
def fastest_rates(generator: Generator, coefficients: Floats) -> Floats:
    """(group, lane): the largest rate of leaving any state."""
    fastest = np.zeros((len(coefficients), LANES))
    leaving = np.empty((len(generator.inflows.starts) - 1, LANES))
    for group in range(len(coefficients)):
        _leaving_rates(generator.inflows, coefficients[group], leaving)
        for state in range(len(leaving)):
            store(fastest, group, larger(load(fastest, group), load(leaving, state)))
    return fastest


@kernel
def _leaving_rates(inflows: Entries, coefficients: Floats, leaving: Floats) -> None:
    leaving[:] = 0
    for entry in range(len(inflows.columns)):
        rate = fill(inflows.factors[entry]) * load(coefficients, inflows.slots[entry])
        store(leaving, inflows.columns[entry], load(leaving, inflows.columns[entry]) + rate)


def implicit_work(generator: Generator, steps: int) -> float:
    solve_work = 2.0 * len(generator.pattern.lower_columns) + 4.0 * len(generator.inflows.starts)
    # An implicit result must be confirmed with more steps, and its solves wait on each other.
    return generator.factor_work + 4 * len(_LAGUERRE) * solve_work * (steps + 4 * (steps > 1))


@kernel
def advance(
    generator: Generator,
    coefficients: Floats,
    ticks: Floats,
    steps: int,
    laws: Floats,
    attempts: Floats,
) -> None:
    """Advance each group of `laws` by unit time: implicitly, where its `ticks` are infinite.

    `attempts` (group, species, lane) gains a bound on the mean number of forbidden jumps.
    """
    for group in range(len(laws)):
        own, law = coefficients[group], laws[group]
        if np.isnan(law[0]).all():
            continue
        if ticks[group] < np.inf:
            _uniformise(generator, own, max(ticks[group], 1e-3), law, attempts[group])
        else:
            _step_implicitly(generator, own, steps, law, attempts[group])


@kernel
def _count_attempts(
    overflows: Entries, coefficients: Floats, law: Floats, time: float, attempts: Floats
) -> None:
    for species in range(len(attempts)):
        flux = fill(0.0)
        for entry in range(overflows.starts[species], overflows.starts[species + 1]):
            rate = fill(overflows.factors[entry]) * load(coefficients, overflows.slots[entry])
            flux += rate * load(law, overflows.columns[entry])
        store(
            attempts, species, load(attempts, species) + fill(time) * larger(flux, fill(0.0) - flux)
        )


@kernel
def _uniformise(
    generator: Generator, coefficients: Floats, rate: float, law: Floats, attempts: Floats
) -> None:
    """Sum over a Poisson number of ticks, until even the least likely state gains nothing."""
    starts, sources, slots, factors = generator.inflows
    staying, now, later = np.empty_like(law), law.copy(), np.empty_like(law)
    _leaving_rates(generator.inflows, coefficients, staying)
    tick = fill(1 / rate)
    for state in range(len(law)):
        store(staying, state, larger(fill(rate) - load(staying, state), fill(0.0)))
        store(law, state, load(law, state) * fill(math.exp(-rate)))
    ticks, gaining = 0, True
    while gaining:
        _count_attempts(generator.overflows, coefficients, now, 1 / max(rate, ticks), attempts)
        ticks += 1
        weight = fill(math.exp(ticks * math.log(rate) - rate - math.lgamma(ticks + 1)))
        excess = fill(0.0)
        for state in range(len(law)):
            flow = load(staying, state) * load(now, state)
            for entry in range(starts[state], starts[state + 1]):
                jump = fill(factors[entry]) * load(coefficients, slots[entry])
                flow += jump * load(now, sources[entry])
            store(later, state, flow * tick)
            gain = weight * flow * tick
            total = load(law, state) + gain
            store(law, state, total)
            # An implicit step or an extrapolation may have left a tail just below zero.
            excess = larger(excess, gain - fill(1e-11) * larger(total, fill(0.0) - total))
        now, later = later, now
        gaining = ticks < rate or any_above(excess, 1e-290)


@kernel
def uniformise_bulk(
    inflows: Entries, staying: Floats, ticks: float, law: Floats, occupation: Floats
) -> None:
    """Advance one law by unit time, with no care for its far tails.

    `inflows.factors` and `staying` are chances in one tick. `occupation` gains the time spent.
    """
    starts, sources, _, chances = inflows
    now, later = law.copy(), np.empty_like(law)
    left, law[:] = 1.0, 0.0
    for tick in range(int(ticks + 7.5 * math.sqrt(ticks)) + 12):
        weight = math.exp(tick * math.log(ticks) - ticks - math.lgamma(tick + 1))
        left -= weight
        for state in range(len(law)):
            law[state] += weight * now[state]
            occupation[state] += max(left, 0.0) / ticks * now[state]
        for state in range(len(law)):
            flow = staying[state] * now[state]
            for entry in range(starts[state], starts[state + 1]):
                flow += chances[entry] * now[sources[entry]]
            later[state] = flow if flow > 1e-200 else 0.0  # Subnormal numbers are slow.
        now, later = later, now


@kernel
def _step_implicitly(
    generator: Generator, coefficients: Floats, steps: int, law: Floats, attempts: Floats
) -> None:
    pattern, size = generator.pattern, len(law)
    scaled = coefficients / (_POLE * steps)
    scaled[0] = 1  # The unit rate out of the chain, which makes the factors those of 1 - z / 6.
    lower = np.empty((len(pattern.lower_columns), LANES))
    upper, scratch = np.empty_like(lower), np.zeros((3, size + 1, LANES))
    factor(generator.outflows, pattern, scaled, lower, upper, scratch)
    term, solved = np.empty_like(law), np.empty_like(law)
    for _ in range(steps):
        _solve(pattern, lower, upper, scratch[1], law, term)
        _count_attempts(generator.overflows, coefficients, term, 0.5 / steps, attempts)
        for state in range(size):
            store(law, state, load(term, state))
        for weight in _LAGUERRE[1:]:
            _solve(pattern, lower, upper, scratch[1], term, solved)
            for state in range(size):
                store(term, state, load(term, state) - load(solved, state))
                store(law, state, load(law, state) + fill(weight) * load(term, state))
        _count_attempts(generator.overflows, coefficients, law, 0.5 / steps, attempts)


@kernel
def _solve(
    pattern: Pattern, lower: Floats, upper: Floats, inverse: Floats, law: Floats, out: Floats
) -> None:
    lower_starts, lower_columns, upper_starts, upper_columns = pattern
    for state in range(len(law)):
        store(out, state, load(law, state))
    for state in range(len(law)):
        mass = load(out, state) * load(inverse, state)
        store(out, state, mass)
        for entry in range(upper_starts[state], upper_starts[state + 1]):
            onward = upper_columns[entry]
            store(out, onward, load(out, onward) + mass * load(upper, entry))
    for state in range(len(law) - 1, -1, -1):
        mass = load(out, state)
        for entry in range(lower_starts[state], lower_starts[state + 1]):
            back = lower_columns[entry]
            store(out, back, load(out, back) + mass * load(lower, entry))
