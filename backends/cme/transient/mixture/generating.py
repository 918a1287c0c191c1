"""The generating function of the counts, at eight points at once, from a list of cells.

In a cell the rates are constant, so the function gains one matrix exponential. Those are exact
however fast the promoter switches. Their size is kept apart as a logarithm, and cannot overflow.
"""

from typing import NamedTuple

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.backends.cme.compiling import inlined, routine
from crnlang.backends.cme.transient.mixture import lane_math as lm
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
    layers = np.empty((5, max(2 * blocks, states**2), 2, LANES))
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
    """Two states, by the eigenvalues of [[x - away, away], [back, y - back]].

    Each stage is a loop of its own, short enough for the processor to overlap its blocks.
    """
    switches, yields, jumps = cells
    values, scales, layers = space
    blocks = len(points)
    vector, logarithm, gaps, fades = layers[0], layers[1], layers[2], layers[3]
    for block in range(blocks):
        _put(vector, 2 * block, (fill(1.0), fill(0.0)))
        _put(vector, 2 * block + 1, (fill(1.0), fill(0.0)))
        _put(logarithm, block, (fill(0.0), fill(0.0)))
    for cell in range(len(yields)):
        away, back = fill(switches[cell, 0, 1]), fill(switches[cell, 1, 0])
        for block in range(blocks):
            x, y = _births(yields, cell, 0, points, block), _births(yields, cell, 1, points, block)
            _put(fades, 2 * block, x)
            _put(fades, 2 * block + 1, y)
            # The tiny term parts equal eigenvalues.
            skew = lm.scaled(((x[0] - away) - (y[0] - back) + fill(1e-60), x[1] - y[1]), fill(0.5))
            square = lm.times(skew, skew)
            _put(gaps, 2 * block, lm.complex_root((square[0] + away * back, square[1])))
            _put(gaps, 2 * block + 1, skew)
        for block in range(blocks):
            x, y = _get(fades, 2 * block), _get(fades, 2 * block + 1)
            leading = _leading_eigenvalue(away, back, x, y, _get(gaps, 2 * block))
            _put(logarithm, block, lm.plus(_get(logarithm, block), leading))
        for block in range(blocks):
            gap = _get(gaps, 2 * block)
            _put(fades, block, lm.complex_exp(fill(-2.0) * gap[0], fill(-2.0) * gap[1]))
        for block in range(blocks):
            gap, skew = _get(gaps, 2 * block), _get(gaps, 2 * block + 1)
            first, second = _get(vector, 2 * block), _get(vector, 2 * block + 1)
            first, second = _project(away, back, gap, skew, _get(fades, block), first, second)
            _put(vector, 2 * block, second if jumps[cell, 0] else first)
            _put(vector, 2 * block + 1, second if jumps[cell, 1] else first)
        for block in range(blocks if cell % 4 == 3 else 0):
            pair, before = vector[2 * block : 2 * block + 2], _get(logarithm, block)
            shift = _normalise(pair, 2, pair) * fill(lm.LOG_2)
            _put(logarithm, block, (before[0] + shift, before[1]))
    for block in range(blocks):
        _close(vector, 2 * block, start, _get(logarithm, block), values, scales, block)


@inlined
def _leading_eigenvalue(away: Lanes, back: Lanes, x: Complex, y: Complex, gap: Complex) -> Complex:
    """If the smaller in size, it comes from the determinant: a sum would lose it when stiff."""
    bottom = (y[0] - back, y[1])
    mean = lm.scaled(lm.plus((x[0] - away, x[1]), bottom), fill(0.5))
    determinant = lm.minus(lm.times(x, bottom), lm.scaled(y, away))
    quotient = lm.times(determinant, lm.over(fill(1.0), lm.minus(mean, gap)))
    return lm.either(lm.dot(mean, gap), quotient, lm.plus(mean, gap))


@inlined
def _project(
    away: Lanes,
    back: Lanes,
    gap: Complex,
    skew: Complex,
    fade: Complex,
    first: Complex,
    second: Complex,
) -> tuple[Complex, Complex]:
    """Keep a vector's part along the leading eigenvector, and scale the other part by `fade`."""
    opposed = lm.dot(gap, skew)
    large = lm.either(opposed, lm.minus(gap, skew), lm.plus(gap, skew))
    small = lm.over(away * back, large)  # Again, a difference would lose it.
    upper, lower = lm.either(opposed, small, large), lm.either(opposed, large, small)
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
    return lm.times(new_first, norm), lm.times(new_second, norm)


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
