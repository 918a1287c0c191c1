"""The kernels' random generator, xoroshiro128+ (Blackman and Vigna 2021).

It needs no 64-bit multiplication, which AVX2 lacks. Only the upper bits of a word are used.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER, _SECOND_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def advance(low: Any, high: Any) -> tuple[Any, Any, Any]:
    """A random word and the next state, from unsigned 64-bit integers or vectors of them."""
    mixed = low ^ high
    rotated = (low << 24) | (low >> 40)
    return low + high, rotated ^ mixed ^ (mixed << 16), (mixed << 37) | (mixed >> 27)


def split_mix(key: np.uint64, index: int) -> np.uint64:
    """A seed: word `index` of the SplitMix64 sequence (Steele, Lea and Flood 2014)."""
    bits = key + np.uint64(index) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MULTIPLIER
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MULTIPLIER
    return bits ^ (bits >> np.uint64(31))


register_jitable(advance)
register_jitable(split_mix)
