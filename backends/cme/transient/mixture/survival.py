"""The chance that a molecule is counted at the end, followed backwards in time."""

import math
from typing import NamedTuple

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.cme.compiling import inlined, routine
from crnlang.backends.cme.transient.mixture.chains import transitions

_FINEST = 0.25  # On the coarsest mesh, the fall in log survival across a cell that matters most,
_COARSEST = 2.5  # and across one that hardly does.
_ENDLESS = 1e18  # So many molecules mean that nothing removes them.

# Layers of `Walk.chances`, each (molecule, axis): the chance that a molecule alive now is counted,
# its integral over a step, and its value after that step.
SEEN, EXPOSURE, LATER = range(3)
# Layers of `Walk.totals`, each (axis,): the highest rate of counted births so far, a bound on their
# number, and that bound and the sum of SEEN as they were a cell cycle ago.
PEAK, MADE, MADE_BEFORE, SEEN_BEFORE = range(4)


class Walk(NamedTuple):
    """What changes on the way back."""

    states: int
    converts: bool
    rates: Floats  # The table that `Mixture` describes.
    chances: Floats
    totals: Floats
    supply: Floats  # (molecule,): a bound on its mean rate of birth.
    work: Floats


def new_walk(states: int, converts: bool, molecules: int, axes: int) -> Walk:
    rates, size = np.zeros((states + molecules,) * 2), molecules + axes + 1
    chances, totals = np.zeros((3, molecules, axes)), np.zeros((4, axes))
    work = np.zeros((4, size, size))
    return Walk(states, converts, rates, chances, totals, np.zeros(molecules), work)


@inlined
def survive(walk: Walk, length: float) -> None:
    """Set EXPOSURE and LATER for a step of this length."""
    states, rates, chances = walk.states, walk.rates, walk.chances
    if walk.converts:
        _survive_conversions(states, rates, chances, walk.work, length)
        return
    for molecule in range(chances.shape[1]):
        fall = rates[states + molecule, states + molecule] * length
        left = math.exp(-fall)
        mean = (1 - left) / fall if fall > 1e-4 else 1 - fall / 2 + fall * fall / 6
        for axis in range(chances.shape[2]):
            chances[EXPOSURE, molecule, axis] = chances[SEEN, molecule, axis] * mean * length
            chances[LATER, molecule, axis] = chances[SEEN, molecule, axis] * left


@routine
def _survive_conversions(
    states: int, rates: Floats, chances: Floats, work: Floats, length: float
) -> None:
    _, molecules, axes = chances.shape
    # The integral is the flow into a sink for each axis, too slow to deplete the molecules.
    trickle, size = 1e-17 / length, molecules + axes + 1
    for molecule in range(molecules):
        for other in range(molecules):
            column = other if other != molecule else size - 1
            work[3, molecule, column] = rates[states + molecule, states + other]
        for axis in range(axes):
            work[3, molecule, molecules + axis] = trickle * chances[SEEN, molecule, axis]
    transitions(work[3], size, length, work)
    for molecule in range(molecules):
        for axis in range(axes):
            later = 0.0
            for other in range(molecules):
                later += work[0, molecule, other] * chances[SEEN, other, axis]
            chances[EXPOSURE, molecule, axis] = work[0, molecule, molecules + axis] / trickle
            chances[LATER, molecule, axis] = later


@inlined
def next_length(walk: Walk, reach: float, error: float) -> tuple[float, float]:
    """The length of the next coarse cell, and the error that it would cause if left whole.

    Cells are about even in the square root of the count, the scale of Poisson noise. `survive`
    must have been called for `reach`, the most that a cell may span.
    """
    chances, totals = walk.chances, walk.totals
    _bound_supply(walk, reach)
    length, unevenness = reach, 0.0
    for axis in range(chances.shape[2]):
        rest, supply, chance = 0.0, 0.0, 1e-300
        for molecule in range(len(walk.supply)):
            rest += walk.supply[molecule] * chances[EXPOSURE, molecule, axis]
            supply += walk.supply[molecule] if chances[EXPOSURE, molecule, axis] > 0 else 0.0
            chance = max(chance, chances[SEEN, molecule, axis])
        if not rest < _ENDLESS:
            return np.nan, 0.0
        if rest > 0.1 * error * min(totals[MADE, axis], 1.0):
            totals[PEAK, axis] = max(totals[PEAK, axis], supply * chance)
            weight = supply * chance / totals[PEAK, axis]
            pace = math.sqrt(_curvature(walk, axis) / chance)
            length = min(length, min(_FINEST / math.sqrt(weight), _COARSEST) / pace)
            unevenness = max(unevenness, min(max(weight, rest), 1.0) * pace * pace)
    return length, unevenness * length * length


@inlined
def _bound_supply(walk: Walk, reach: float) -> None:
    """A state that is left much faster than it is entered is seldom occupied."""
    for molecule in range(len(walk.supply)):
        walk.supply[molecule] = 0
    for state in range(walk.states):
        entering, leaving = 0.0, 0.0
        for other in range(walk.states):
            entering = max(entering, walk.rates[other, state])
            leaving += walk.rates[state, other]
        occupied = min(1.0, (entering + 1 / reach) / leaving)
        for molecule in range(len(walk.supply)):
            walk.supply[molecule] += occupied * walk.rates[state, walk.states + molecule]


@inlined
def _curvature(walk: Walk, axis: int) -> float:
    """The largest second derivative of SEEN, which can only fall on the way back."""
    chances, largest = walk.chances, 0.0
    for source, target in ((SEEN, LATER), (LATER, EXPOSURE)):
        largest = 0.0
        for molecule in range(len(walk.supply)):
            slope = 0.0
            for other in range(len(walk.supply)):
                after = chances[source, other, axis] if other != molecule else 0.0
                rate = walk.rates[walk.states + molecule, walk.states + other]
                slope += rate * (after - chances[source, molecule, axis])
            chances[target, molecule, axis] = slope
            largest = max(largest, abs(slope))
    return largest
