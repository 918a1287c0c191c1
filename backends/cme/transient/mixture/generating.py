"""The generating function of the counts, at eight points at once, from a list of cells.

In a cell the rates are constant, so the function gains one matrix exponential. Those are exact
however fast the promoter switches. Their size is kept apart as a logarithm, and cannot overflow.
"""

from typing import NamedTuple

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.backends.cme.transient.mixture import lane_math as lm
from crnlang.backends.cme.transient.mixture.compiling import inlined, routine
from crnlang.backends.cme.transient.mixture.history import Cells
from crnlang.backends.cme.transient.mixture.lane_math import Complex
from crnlang.backends.lanes import LANES, Lanes, any_above, fill, larger, load, store

_TAYLOR_RADIUS = 2.0
_TINY = 1e-280


class Workspace(NamedTuple):
    values: Floats  # (block, 2, lane)
    scales: Floats  # (block, lane)
    layers: Floats


def new_workspace(blocks: int, states: int) -> Workspace:
    layers = np.empty((1, 3 * blocks, 2, LANES) if states == 2 else (5, states**2, 2, LANES))
    return Workspace(np.empty((blocks, 2, LANES)), np.empty((blocks, LANES)), layers)


@inlined
def _get(array: Floats, row: int) -> Complex:
    return load(array, 2 * row), load(array, 2 * row + 1)


@inlined
def _put(array: Floats, row: int, value: Complex) -> None:
    store(array, 2 * row, value[0])
    store(array, 2 * row + 1, value[1])


@inlined
def _extent(value: Complex) -> Lanes:
    return larger(lm.size(value[0]), lm.size(value[1]))


@inlined
def _births(yields: Floats, cell: int, state: int, points: Floats, block: int) -> Complex:
    """The exponent of the Poisson generating function, were the promoter to stay in `state`."""
    axes = yields.shape[2]
    total = (fill(0.0), fill(0.0))
    for axis in range(axes):
        point = _get(points, block * axes + axis)
        total = lm.plus(total, lm.scaled(point, fill(yields[cell, state, axis])))
    return total


@routine
def evaluate(
    cells: Cells, start: Floats, points: Floats, space: Workspace, links: Ints | None
) -> None:
    """At `points` (block, axis, 2, lane), which hold z - 1, it is `values * exp(scales)`.

    `links` lists the possible switches, or is None for two states: Numba then compiles less.
    """
    if links is None:
        _evaluate_pair(cells, start, points, space)
    else:
        _evaluate_any(cells, start, points, space, links)


@routine
def _evaluate_pair(cells: Cells, start: Floats, points: Floats, space: Workspace) -> None:
    """Two states, by eigenvalues. Cells are the outer loop, so that blocks overlap in the CPU."""
    switches, yields, jumps = cells
    values, scales, layers = space
    blocks, work = len(points), layers[0]  # The function from each state, and its logarithm.
    for row in range(3 * blocks):
        _put(work, row, (fill(0.0 if row % 3 == 2 else 1.0), fill(0.0)))
    for cell in range(len(yields)):
        away, back = fill(switches[cell, 0, 1]), fill(switches[cell, 1, 0])
        for block in range(blocks):
            x = _births(yields, cell, 0, points, block)
            y = _births(yields, cell, 1, points, block)
            first, second = _get(work, 3 * block), _get(work, 3 * block + 1)
            first, second, growth = _pair_step(away, back, x, y, first, second)
            power = lm.exponent(larger(larger(_extent(first), _extent(second)), fill(_TINY)))
            shrink = lm.two_to(fill(0.0) - power)
            _put(work, 3 * block, lm.scaled(second if jumps[cell, 0] else first, shrink))
            _put(work, 3 * block + 1, lm.scaled(second if jumps[cell, 1] else first, shrink))
            growth = (growth[0] + power * fill(lm.LOG_2), growth[1])
            _put(work, 3 * block + 2, lm.plus(_get(work, 3 * block + 2), growth))
    for block in range(blocks):
        _close(work, 3 * block, start, _get(work, 3 * block + 2), values, scales, block)


@inlined
def _pair_step(
    away: Lanes, back: Lanes, x: Complex, y: Complex, first: Complex, second: Complex
) -> tuple[Complex, Complex, Complex]:
    """Apply exp([[x - away, away], [back, y - back]]), less its leading eigenvalue, also returned.

    Of two numbers with a known product, the smaller is found by division: a difference would lose
    it when one rate is a million times another.
    """
    top, bottom = (x[0] - away, x[1]), (y[0] - back, y[1])
    mean = lm.scaled(lm.plus(top, bottom), fill(0.5))
    tilt = lm.scaled(lm.minus(top, bottom), fill(0.5))
    tilt = (tilt[0] + fill(1e-60), tilt[1])  # Parts equal eigenvalues.
    square = lm.times(tilt, tilt)
    gap = lm.complex_root((square[0] + away * back, square[1]))
    determinant = lm.minus(lm.times(x, bottom), lm.scaled(y, away))
    quotient = lm.times(determinant, lm.over(fill(1.0), lm.minus(mean, gap)))
    leading = lm.either(lm.dot(mean, gap), quotient, lm.plus(mean, gap))
    opposed = lm.dot(gap, tilt)
    large = lm.either(opposed, lm.minus(gap, tilt), lm.plus(gap, tilt))
    small = lm.over(away * back, large)
    upper, lower = lm.either(opposed, small, large), lm.either(opposed, large, small)
    fade = lm.complex_exp(fill(-2.0) * gap[0], fill(-2.0) * gap[1])
    gone = (fill(1.0) - fade[0], fill(0.0) - fade[1])
    new_first = lm.plus(
        lm.times(lm.plus(upper, lm.times(fade, lower)), first),
        lm.scaled(lm.times(gone, second), away),
    )
    new_second = lm.plus(
        lm.times(lm.plus(lower, lm.times(fade, upper)), second),
        lm.scaled(lm.times(gone, first), back),
    )
    norm = lm.over(fill(0.5), gap)
    return lm.times(new_first, norm), lm.times(new_second, norm), leading


@inlined
def _close(
    vector: Floats,
    offset: int,
    start: Floats,
    logarithm: Complex,
    values: Floats,
    scales: Floats,
    block: int,
) -> None:
    """Average over the state in which the history began."""
    total = (fill(0.0), fill(0.0))
    for state in range(len(start)):
        total = lm.plus(total, lm.scaled(_get(vector, offset + state), fill(start[state])))
    _put(values, block, lm.times(total, lm.complex_exp(fill(0.0), logarithm[1])))
    store(scales, block, logarithm[0])


@routine
def _evaluate_any(
    cells: Cells, start: Floats, points: Floats, space: Workspace, links: Ints
) -> None:
    """Any number of states, by Taylor series, and by squaring where a cell is long or stiff."""
    switches, yields, jumps = cells
    states = len(start)
    values, scales, work = space
    diagonal, vector, matrix, spare, term = work[0], work[1], work[2], work[3], work[4]
    for block in range(len(points)):
        for state in range(states):
            _put(vector, state, (fill(1.0), fill(0.0)))
        logarithm = (fill(0.0), fill(0.0))
        for cell in range(len(yields)):
            centre, radius, halvings = _centre(switches, yields, cell, points, block, diagonal)
            step = 0.5 ** float(halvings)
            generator = (diagonal, switches[cell], links, step, radius * step)
            power = fill(0.0)
            if halvings < 8 and 1 << halvings <= states * (1 + halvings / 3):
                for _ in range(1 << halvings):
                    _taylor(generator, states, 1, vector, term, spare)
                for state in range(states):
                    _put(spare, state, _get(vector, state))
            else:
                for entry in range(states * states):
                    _put(matrix, entry, (fill(0.0 if entry % (states + 1) else 1.0), fill(0.0)))
                _taylor(generator, states, states, matrix, term, spare)
                for _ in range(halvings):
                    _multiply(matrix, matrix, states, states, spare)
                    power = power + power + _normalise(spare, states * states, matrix)
                _multiply(matrix, vector, states, 1, spare)
            for state in range(states):
                _put(term, state, _get(spare, jumps[cell, state]))
            power = power + _normalise(term, states, vector)
            logarithm = lm.plus(logarithm, (centre[0] + power * fill(lm.LOG_2), centre[1]))
        _close(vector, 0, start, logarithm, values, scales, block)


@inlined
def _centre(
    switches: Floats, yields: Floats, cell: int, points: Floats, block: int, diagonal: Floats
) -> tuple[Complex, float, int]:
    """Fill `diagonal` less its mean. Returns that, a bound on the norm, and halvings to tame it."""
    states = yields.shape[1]
    centre, fastest = (fill(0.0), fill(0.0)), 0.0
    for state in range(states):
        leaving = 0.0
        for other in range(states):
            leaving += switches[cell, state, other]
        births = _births(yields, cell, state, points, block)
        _put(diagonal, state, (births[0] - fill(leaving), births[1]))
        centre = lm.plus(centre, lm.scaled(_get(diagonal, state), fill(1 / states)))
        fastest = max(fastest, leaving)
    spread = fill(0.0)
    for state in range(states):
        entry = lm.minus(_get(diagonal, state), centre)
        _put(diagonal, state, entry)
        spread = larger(spread, lm.dot(entry, entry))
    norm, radius, halvings = lm.root(spread) + fill(fastest), _TAYLOR_RADIUS / 2**10, -10
    while any_above(norm, radius) and halvings < 200:
        radius, halvings = 2 * radius, halvings + 1
    return centre, radius, max(halvings, 0)


@routine
def _taylor(
    generator: tuple[Floats, Floats, Ints, float, float],
    states: int,
    columns: int,
    total: Floats,
    term: Floats,
    spare: Floats,
) -> None:
    """Multiply `total` (state, column) by the exponential of one step of the generator."""
    diagonal, switches, links, step, norm = generator
    for entry in range(states * columns):
        _put(term, entry, _get(total, entry))
    order, bound = 0, 1.0
    while bound > 1e-15:
        order += 1
        bound *= norm / order
        factor = step / order
        for state in range(states):
            rate = lm.scaled(_get(diagonal, state), fill(factor))
            for entry in range(state * columns, (state + 1) * columns):
                _put(spare, entry, lm.times(rate, _get(term, entry)))
        for link in range(len(links)):
            source, target = links[link, 0], links[link, 1]
            weight = fill(factor * switches[source, target])
            for column in range(columns):
                flow = lm.scaled(_get(term, target * columns + column), weight)
                entry = source * columns + column
                _put(spare, entry, lm.plus(_get(spare, entry), flow))
        for entry in range(states * columns):
            _put(term, entry, _get(spare, entry))
            _put(total, entry, lm.plus(_get(total, entry), _get(spare, entry)))


@routine
def _multiply(left: Floats, right: Floats, states: int, columns: int, product: Floats) -> None:
    for row in range(states):
        for column in range(columns):
            total = (fill(0.0), fill(0.0))
            for inner in range(states):
                a, b = _get(left, row * states + inner), _get(right, inner * columns + column)
                total = lm.plus(total, lm.times(a, b))
            _put(product, row * columns + column, total)


@inlined
def _normalise(source: Floats, entries: int, target: Floats) -> Lanes:
    """Copy, divided by the power of two that is returned."""
    largest = fill(_TINY)
    for entry in range(entries):
        largest = larger(largest, _extent(_get(source, entry)))
    power = lm.exponent(largest)
    shrink = lm.two_to(fill(0.0) - power)
    for entry in range(entries):
        _put(target, entry, lm.scaled(_get(source, entry), shrink))
    return power
