"""Exponentials and limits of small Markov chains, without subtraction."""

import math

from crnlang.arrays import Floats
from crnlang.backends.cme.compiling import routine

LIMIT_SQUARINGS = 100  # Enough for rates 30 decades apart.
_TAYLOR_TERMS = 11
_TAYLOR_RADIUS = 0.25


@routine
def multiply(left: Floats, right: Floats, size: int, product: Floats) -> None:
    for row in range(size):
        for column in range(size):
            total = 0.0
            for inner in range(size):
                total += left[row, inner] * right[inner, column]
            product[row, column] = total


@routine
def square(chances: Floats, size: int, times: int, spare: Floats) -> None:
    """Square a stochastic matrix in place, so many times or until it no longer changes."""
    for _ in range(times):
        multiply(chances, chances, size, spare)
        settled = True
        for row in range(size):
            total = 0.0
            for column in range(size):
                total += spare[row, column]
            for column in range(size):
                value = spare[row, column] / total  # Or rounding errors would double each time.
                settled &= abs(value - chances[row, column]) <= 1e-14 * value
                chances[row, column] = value
        if settled:
            return


@routine
def transitions(rates: Floats, size: int, duration: float, work: Floats) -> None:
    """Set `work[0]` to the chance of going from each of the first `size` states to each.

    The diagonal of `rates` must be zero. `work[1]` and `work[2]` are overwritten.
    """
    chances, step, spare = work[0], work[1], work[2]
    fastest = 1e-300
    for row in range(size):
        spare[0, row] = 0
        for column in range(size):
            spare[0, row] += rates[row, column]
        fastest = max(fastest, spare[0, row])
    halvings, span = 0, min(duration, 2.0**LIMIT_SQUARINGS / fastest, 1e300)
    while span * fastest > _TAYLOR_RADIUS:
        halvings, span = halvings + 1, span / 2
    for row in range(size):
        for column in range(size):
            step[row, column], chances[row, column] = rates[row, column] * span, row == column
        step[row, row] = (fastest - spare[0, row]) * span
    for order in range(_TAYLOR_TERMS, 0, -1):
        multiply(step, chances, size, spare)
        shrink = 1 / order if order > 1 else math.exp(-fastest * span)
        for row in range(size):
            for column in range(size):
                chances[row, column] = spare[row, column] * shrink
            chances[row, row] += 1 if order > 1 else shrink
    square(chances, size, halvings, spare)
