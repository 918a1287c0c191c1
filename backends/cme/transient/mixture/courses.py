"""A mixture and its rates over time, as kernels take them, and the promoter's law at the start."""

from typing import NamedTuple

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.backends.cme.compiling import inlined, lean_kernel, routine
from crnlang.backends.cme.transient.mixture.chains import (
    LIMIT_SQUARINGS,
    multiply,
    square,
    transitions,
)
from crnlang.backends.cme.transient.timeline import NO_EVENT

BEFORE_START = -1  # The piece that holds all time before 0.


class Network(NamedTuple):
    """See `Mixture`."""

    states: int
    entries: Ints
    jumps: Ints
    kept: Floats
    steady: bool
    cyclic: bool  # A steady start with division.
    converts: bool  # Whether any molecule turns into another.


class Courses(NamedTuple):
    """The `Pieces` of some particles, and their rates from `Timeline.sample`."""

    edges: Floats
    marks: Ints
    table: Floats


@inlined
def read_rates(
    entries: Ints, courses: Courses, row: int, piece: int, time: float, rates: Floats
) -> None:
    """Fill the table that `Mixture` describes. Smooth rates are interpolated between samples."""
    table, steps = courses.table, courses.table.shape[2]
    below, above, share = 0, 0, 0.0
    if steps > 1 and piece != BEFORE_START:
        opens, closes = courses.edges[row, piece], courses.edges[row, piece + 1]
        place = (time - opens) / (closes - opens) * steps - 0.5
        below = min(max(int(place), 0), steps - 2)
        above, share = below + 1, place - below
    for index in range(len(entries)):
        earlier, later = table[row, piece + 1, below, index], table[row, piece + 1, above, index]
        rates[entries[index, 0], entries[index, 1]] = max(earlier + share * (later - earlier), 0.0)


def start_laws(network: Network, courses: Courses) -> Floats:
    """(particle, state): the law where every history begins, before any event at time 0."""
    states, size = network.states, network.states + len(network.kept)
    chances = np.tile(np.eye(states), (len(courses.edges), 1, 1))
    if network.steady:
        _settle(network, courses, np.zeros((4, size, size)), chances)
    return chances[:, 0].copy()


@lean_kernel
def _settle(network: Network, courses: Courses, work: Floats, all_chances: Floats) -> None:
    """Turn identity matrices into the chances of each state after an endless past."""
    states, steps, rates = network.states, courses.table.shape[2], work[3]
    pieces = range(courses.marks.shape[1]) if network.cyclic else range(BEFORE_START, 0)
    for row in range(len(all_chances)):
        chances = all_chances[row]
        for piece in pieces:
            opens, length = 0.0, np.inf
            if network.cyclic:
                opens, mark = courses.edges[row, piece], courses.marks[row, piece]
                length = (courses.edges[row, piece + 1] - opens) / steps
                if mark != NO_EVENT:
                    for state in range(states):
                        for other in range(states):
                            work[0, state, other] = network.jumps[mark, state] == other
                    _extend(chances, work)
            for step in range(steps if 0 < length < np.inf else int(length > 0)):
                read_rates(
                    network.entries, courses, row, piece, opens + (step + 0.5) * length, rates
                )
                transitions(rates, states, length, work)
                _extend(chances, work)
        for state in range(states):  # A chain that may rest has the same average, and no period.
            chances[state, state] += 1
        square(chances, states, LIMIT_SQUARINGS, work[1])


@routine
def _extend(chances: Floats, work: Floats) -> None:
    multiply(chances, work[0], len(chances), work[1])
    for row in range(len(chances)):
        for column in range(len(chances)):
            chances[row, column] = work[1, row, column]
