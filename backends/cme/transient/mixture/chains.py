"""Exponentials and limits of small Markov chains, without subtraction."""

import math

import numpy as np

from crnlang.arrays import Floats
from crnlang.jit import kernel

_TAYLOR_TERMS = 12
_TAYLOR_RADIUS = 0.25
_LIMIT_SQUARINGS = 100  # Enough for rates 30 decades apart.


@kernel
def multiply(left: Floats, right: Floats, product: Floats) -> None:
    for row in range(left.shape[0]):
        for column in range(right.shape[1]):
            total = 0.0
            for inner in range(left.shape[1]):
                total += left[row, inner] * right[inner, column]
            product[row, column] = total


@kernel
def _square(chances: Floats, spare: Floats) -> float:
    """Square a stochastic matrix in place. Returns the largest relative change of an entry."""
    multiply(chances, chances, spare)
    change = 0.0
    for row in range(len(chances)):
        total = 0.0
        for column in range(len(chances)):
            total += spare[row, column]
        for column in range(len(chances)):
            value = spare[row, column] / total  # Or rounding errors would double each time.
            change = max(change, abs(value - chances[row, column]) / (value + 1e-300))
            chances[row, column] = value
    return change


@kernel
def transitions(rates: Floats, duration: float) -> Floats:
    """The chance of going from each state to each. The diagonal of `rates` must be zero."""
    size = len(rates)
    work = np.zeros((3, size, size))
    step, chances, spare = work[0], work[1], work[2]
    fastest = 1e-300
    for row in range(size):
        spare[0, row] = rates[row].sum()
        fastest = max(fastest, spare[0, row])
    halvings = max(0, math.frexp(min(fastest * duration / _TAYLOR_RADIUS, 1e30))[1])
    span = min(duration / 2.0**halvings, _TAYLOR_RADIUS / fastest)
    for row in range(size):
        for column in range(size):
            step[row, column] = rates[row, column] * span
        step[row, row] = (fastest - spare[0, row]) * span
        chances[row, row] = 1
    for order in range(_TAYLOR_TERMS, 0, -1):
        multiply(step, chances, spare)
        shrink = 1 / order if order > 1 else math.exp(-fastest * span)
        for row in range(size):
            for column in range(size):
                chances[row, column] = spare[row, column] * shrink
            chances[row, row] += 1 if order > 1 else shrink
    for _ in range(halvings):
        if _square(chances, spare) < 1e-14:
            break
    return chances


@kernel
def limit(chances: Floats) -> Floats:
    """The average law after many steps from state 0, also of a periodic or reducible chain."""
    lazy, spare = 0.5 * (chances + np.eye(len(chances))), np.empty_like(chances)
    for _ in range(_LIMIT_SQUARINGS):
        if _square(lazy, spare) < 1e-14:
            break
    return lazy[0].copy()
