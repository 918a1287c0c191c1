"""The newborn state that one cell cycle reproduces."""

from collections.abc import Callable

import numpy as np

from crnlang.arrays import Bools, Floats, Ints

MAX_CYCLES = 600
# Plain cycles come first: an early jump could leave the basin that the initial amounts lie in.
_PLAIN_CYCLES = 24
_MOST_MODES = 8
_NOISE = 1e-12


def settle_cycles(
    cycle: Callable[[Ints, Floats], Floats], rows: Ints, newborn: Floats, tolerance: float
) -> tuple[Floats, Bools]:
    """Repeat `cycle` on each row until it stands still. A row that turns NaN is dropped.

    Slow modes are extrapolated away, by a mix of successive states whose weights add up to one,
    so conserved totals are kept.
    """
    newborn, settled = newborn.copy(), np.zeros(len(rows), dtype=np.bool_)
    largest = np.abs(newborn)
    live, done = np.arange(len(rows)), 0
    while len(live) and done < MAX_CYCLES:
        states = [newborn[live]]
        for _ in range(min(newborn.shape[1], _MOST_MODES) + 1):
            states.append(cycle(rows[live], states[-1]))
        done += len(states) - 1
        history = np.stack(states, axis=-1)
        finite = np.isfinite(history).all(axis=(1, 2))
        live, history = live[finite], history[finite]
        last = history[..., -1]
        largest[live] = np.maximum(largest[live], np.abs(last))
        scale = np.abs(last) + 1e-6 * largest[live] + 1e-300
        limit = _extrapolate(history / scale[..., None]) * scale
        apart = np.maximum(np.abs(limit - last), np.abs(last - history[..., -2]))
        settled[live] = (apart <= 10 * tolerance * scale).all(axis=1)
        # A limit that lies behind the last move is one that the cycles are running away from.
        ahead = ((limit - last) * (last - history[..., -2]) / scale**2).sum(axis=1) > 0
        sound = ahead & ((limit >= -tolerance * scale) | (last < 0)).all(axis=1)
        limit = np.where(last < 0, limit, np.maximum(limit, 0))
        newborn[live] = np.where(sound[:, None] & (done >= _PLAIN_CYCLES), limit, last)
        live = live[~settled[live]]
    return newborn, settled


def _extrapolate(history: Floats) -> Floats:
    """Reduced rank extrapolation of (row, species, cycle): exact if the cycle is linear."""
    moves = np.diff(history)
    left, singular, right = np.linalg.svd(np.diff(moves), full_matrices=False)
    inverse = np.divide(1, singular, out=np.zeros_like(singular), where=singular > _NOISE)
    weights = np.einsum("rmc,rm,rsm,rs->rc", right, inverse, left, moves[..., -1])
    limit: Floats = history[..., -1] - np.einsum("rsc,rc->rs", moves[..., 1:], weights)
    return limit
