"""Walk back from an observation, and cut the past into cells with constant rates.

A birth counts with the chance that its molecule is seen, and a cell takes the mean of that chance.
The result is the exact law of a nearby model, so its error is relative even far out in the tails.
"""

import math
from typing import NamedTuple

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.backends.cme.transient.mixture.chains import limit, multiply, transitions
from crnlang.backends.cme.transient.timeline import NO_EVENT, SMOOTH_STEPS
from crnlang.jit import kernel

MAX_CYCLES = 1000  # Of a cell's ancestors, whose molecules it may still hold.
MAX_CELLS = 2**21
_FINEST = 0.25  # On the coarsest mesh, the fall in log survival across a cell that matters most,
_COARSEST = 2.5  # and across one that hardly does.
_FOREVER = 1e25
_ENDLESS = 1e18  # So many molecules mean that nothing removes them.


class Network(NamedTuple):
    """A `Mixture`, as kernels take it."""

    states: int
    entries: Ints
    jumps: Ints
    kept: Floats
    steady: bool
    cyclic: bool  # A steady start with division.
    converts: bool  # Whether any molecule turns into another.


class Course(NamedTuple):
    """The rates of one particle over time: a row of `Pieces` and of `Timeline.sample`."""

    edges: Floats
    marks: Ints
    table: Floats


class Cells(NamedTuple):
    """From the observation backwards."""

    switches: Floats  # (cell, state, state): rates times the cell's length.
    yields: Floats  # (cell, state, axis): the mean number of molecules that will be seen.
    jumps: Ints  # (cell, state): what an event makes of the state as the cell opens.


class _Walk(NamedTuple):
    """What changes on the way back."""

    rates: Floats  # The table that `Mixture` describes.
    seen: Floats  # (molecule, axis): the chance that one alive now is counted.
    exposure: Floats  # The integral of `seen` over the last step,
    later: Floats  # and its value after that step.
    supply: Floats  # (molecule,): a bound on its mean rate of birth.
    peak: Floats  # (axis,): the highest rate of counted births so far.
    made: Floats  # (axis,): a bound on their number.


@kernel
def _zeros(size: int) -> Floats:
    return np.zeros((size, size))


@kernel
def _read_rates(network: Network, course: Course, piece: int, time: float, rates: Floats) -> None:
    """Piece -1 is the time before 0. Smooth rates are interpolated between their samples."""
    table, steps = course.table, course.table.shape[1]
    below, above, share = 0, 0, 0.0
    if steps > 1 and piece >= 0:
        opens, closes = course.edges[piece], course.edges[piece + 1]
        place = (time - opens) / (closes - opens) * steps - 0.5
        below = min(max(int(place), 0), steps - 2)
        above, share = below + 1, place - below
    for index in range(len(network.entries)):
        rate = (1 - share) * table[piece + 1, below, index] + share * table[piece + 1, above, index]
        rates[network.entries[index, 0], network.entries[index, 1]] = max(rate, 0.0)


@kernel
def start_law(network: Network, course: Course) -> Floats:
    """The law of the promoter where every history begins: before any event at time 0."""
    states, steps = network.states, course.table.shape[1]
    rates = _zeros(states + len(network.kept))
    chances, spare = np.eye(states), np.empty((states, states))
    if not network.steady:
        return chances[0].copy()
    if not network.cyclic:
        _read_rates(network, course, -1, 0.0, rates)
        return transitions(rates[:states, :states].copy(), np.inf)[0].copy()
    for piece in range(len(course.marks)):
        if course.marks[piece] != NO_EVENT:
            jump = _zeros(states)
            for state in range(states):
                jump[state, network.jumps[course.marks[piece], state]] = 1
            multiply(chances, jump, spare)
            chances, spare = spare, chances
        length = (course.edges[piece + 1] - course.edges[piece]) / steps
        for step in range(steps if length > 0 else 0):
            _read_rates(network, course, piece, course.edges[piece] + (step + 0.5) * length, rates)
            multiply(chances, transitions(rates[:states, :states].copy(), length), spare)
            chances, spare = spare, chances
    return limit(chances)


@kernel
def cut_history(
    network: Network,
    course: Course,
    time: float,
    counted: Floats,
    parts: int,
    error: float,
    room: Cells,
) -> int:
    """Fill `room`, splitting each cell of the coarsest mesh into `parts`.

    Returns the number of cells. If that is more than fit, the caller must make room and repeat;
    it is more than MAX_CELLS where the molecules pile up without end.
    """
    molecules, axes = counted.shape
    walk = _Walk(
        _zeros(network.states + molecules),
        counted.copy(),
        np.empty_like(counted),
        np.empty_like(counted),
        np.empty(molecules),
        np.zeros(axes),
        np.zeros(axes),
    )
    count = _cut_cycle(network, course, time, parts, error, walk, room, 0)
    if network.steady and not network.cyclic:
        return _cut_piece(network, course, -1, 0.0, parts, error, walk, room, count)
    for _ in range(MAX_CYCLES if network.cyclic else 0):
        first, made, alive = count, walk.made.copy(), walk.seen.sum(0)
        for molecule in range(molecules):
            walk.seen[molecule] *= network.kept[molecule]
        count = _cut_cycle(network, course, course.edges[-1], parts, error, walk, room, count)
        # All earlier cycles together are this many times the last one.
        earlier = 1 / np.maximum(alive / (walk.seen.sum(0) + 1e-300) - 1, 1e-30)
        earlier[walk.made == made] = 0
        if ((walk.made - made) * earlier <= error * np.minimum(walk.made, 1)).all():
            for axis in range(axes):
                room.yields[first:count, :, axis] *= 1 + earlier[axis]
            return count
    return MAX_CELLS + 1 if network.cyclic else count


@kernel
def _cut_cycle(
    network: Network,
    course: Course,
    time: float,
    parts: int,
    error: float,
    walk: _Walk,
    room: Cells,
    count: int,
) -> int:
    for piece in range(len(course.marks) - 1, -1, -1):
        if course.edges[piece] > time:
            continue
        closes = min(time, course.edges[piece + 1])
        count = _cut_piece(network, course, piece, closes, parts, error, walk, room, count)
        if course.marks[piece] != NO_EVENT:
            if count < len(room.jumps):
                room.switches[count], room.yields[count] = 0, 0
                for state in range(network.states):
                    room.jumps[count, state] = network.jumps[course.marks[piece], state]
            count += 1
    return count


@kernel
def _cut_piece(
    network: Network,
    course: Course,
    piece: int,
    closes: float,
    parts: int,
    error: float,
    walk: _Walk,
    room: Cells,
    count: int,
) -> int:
    opens = course.edges[piece] if piece >= 0 else -_FOREVER
    smooth = course.table.shape[1] > 1 and piece >= 0
    longest = (course.edges[piece + 1] - opens) / SMOOTH_STEPS if smooth else np.inf
    while closes > opens and count <= MAX_CELLS:
        reach = min(closes - opens, longest)
        _read_rates(network, course, piece, closes - reach / 2, walk.rates)
        length, unevenness = _next_length(network, reach, error, walk)
        if not length > 0:
            return MAX_CELLS + 1
        steps = math.ceil((closes - opens) / length * (1 - 1e-9)) if piece >= 0 else 0
        length = (closes - opens) / steps if steps else length
        splits = parts if smooth or unevenness > error else 1
        for part in range(splits):
            if smooth:
                middle = closes - (part + 0.5) * length / splits
                _read_rates(network, course, piece, middle, walk.rates)
            _add_cell(network, length / splits, walk, room, count)
            count += 1
        closes = opens if steps == 1 or length == reach > 1e24 else closes - length
    return count


@kernel
def _next_length(network: Network, reach: float, error: float, walk: _Walk) -> tuple[float, float]:
    """The length of the next coarse cell, and the error that it would cause if left whole."""
    _bound_supply(network.states, reach, walk)
    _survive(network, reach, walk)
    length, unevenness = reach, 0.0
    for axis in range(len(walk.made)):
        rest, supply, chance = 0.0, 0.0, 1e-300
        for molecule in range(len(walk.supply)):
            rest += walk.supply[molecule] * walk.exposure[molecule, axis]
            supply += walk.supply[molecule] if walk.exposure[molecule, axis] > 0 else 0.0
            chance = max(chance, walk.seen[molecule, axis])
        if not rest < _ENDLESS:
            return np.nan, 0.0
        if rest > 0.1 * error * min(walk.made[axis], 1.0):
            walk.peak[axis] = max(walk.peak[axis], supply * chance)
            weight = supply * chance / walk.peak[axis]
            pace = math.sqrt(_curvature(network.states, axis, walk) / chance)
            length = min(length, min(_FINEST / math.sqrt(weight), _COARSEST) / pace)
            unevenness = max(unevenness, min(max(weight, rest), 1.0) * pace * pace)
    return length, unevenness * length * length


@kernel
def _bound_supply(states: int, reach: float, walk: _Walk) -> None:
    """A state that is left much faster than it is entered is seldom occupied."""
    walk.supply[:] = 0
    for state in range(states):
        entering, leaving = 0.0, 0.0
        for other in range(states):
            entering = max(entering, walk.rates[other, state])
            leaving += walk.rates[state, other]
        occupied = min(1.0, (entering + 1 / reach) / leaving)
        for molecule in range(len(walk.supply)):
            walk.supply[molecule] += occupied * walk.rates[state, states + molecule]


@kernel
def _curvature(states: int, axis: int, walk: _Walk) -> float:
    """The largest second derivative of `seen`. It can only fall on the way back."""
    largest = 0.0
    for source, target in ((walk.seen, walk.later), (walk.later, walk.exposure)):
        largest = 0.0
        for molecule in range(len(source)):
            slope = 0.0
            for other in range(len(source)):
                after = source[other, axis] if other != molecule else 0.0
                rate = walk.rates[states + molecule, states + other]
                slope += rate * (after - source[molecule, axis])
            target[molecule, axis] = slope
            largest = max(largest, abs(slope))
    return largest


@kernel
def _survive(network: Network, length: float, walk: _Walk) -> None:
    """Set `exposure` and `later` for a step of this length."""
    molecules, axes = walk.seen.shape
    states = network.states
    if not network.converts:
        for molecule in range(molecules):
            fall = walk.rates[states + molecule, states + molecule] * length
            left = math.exp(-fall)
            mean = (1 - left) / fall if fall > 1e-4 else 1 - fall / 2 + fall * fall / 6
            for axis in range(axes):
                walk.exposure[molecule, axis] = walk.seen[molecule, axis] * mean * length
                walk.later[molecule, axis] = walk.seen[molecule, axis] * left
        return
    # The integral is the flow into a sink for each axis, too slow to deplete the molecules.
    trickle = 1e-17 / length
    rates = _zeros(molecules + axes + 1)
    for molecule in range(molecules):
        for other in range(molecules):
            column = other if other != molecule else -1
            rates[molecule, column] = walk.rates[states + molecule, states + other]
        for axis in range(axes):
            rates[molecule, molecules + axis] = trickle * walk.seen[molecule, axis]
    chances = transitions(rates, length)
    for molecule in range(molecules):
        for axis in range(axes):
            walk.exposure[molecule, axis] = chances[molecule, molecules + axis] / trickle
            walk.later[molecule, axis] = 0
            for other in range(molecules):
                walk.later[molecule, axis] += chances[molecule, other] * walk.seen[other, axis]


@kernel
def _add_cell(network: Network, length: float, walk: _Walk, room: Cells, cell: int) -> None:
    states = network.states
    molecules, axes = walk.seen.shape
    _survive(network, length, walk)
    for molecule in range(molecules):
        for axis in range(axes):
            walk.seen[molecule, axis] = walk.later[molecule, axis]
            walk.made[axis] += walk.supply[molecule] * walk.exposure[molecule, axis]
    for state in range(states if cell < len(room.jumps) else 0):
        room.jumps[cell, state] = state
        for other in range(states):
            # Of the endless past, the promoter needs only to stay at its steady state.
            room.switches[cell, state, other] = walk.rates[state, other] * length * (length < 1e24)
        for axis in range(axes):
            total = 0.0
            for molecule in range(molecules):
                total += walk.rates[state, states + molecule] * walk.exposure[molecule, axis]
            room.yields[cell, state, axis] = total
