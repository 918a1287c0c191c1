"""The kernels' random generator, xoroshiro128+ (Blackman and Vigna 2021).

It needs no 64-bit multiplication, which AVX2 lacks. Only the upper bits of a word are used.
"""

from typing import Any

from numba.extending import register_jitable


def advance(low: Any, high: Any) -> tuple[Any, Any, Any]:
    """A random word and the next state, from unsigned 64-bit integers or vectors of them."""
    mixed = low ^ high
    rotated = (low << 24) | (low >> 40)
    return low + high, rotated ^ mixed ^ (mixed << 16), (mixed << 37) | (mixed >> 27)


register_jitable(advance)
