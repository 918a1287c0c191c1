"""What printed code calls, on plain numbers under Numba. None of these raises."""

from math import inf, nan

from numba.extending import register_jitable
from numpy import ceil, cos, exp, floor, log, maximum, minimum, power, sin, sqrt

__all__ = [
    "ceil",
    "cos",
    "exp",
    "floor",
    "inf",
    "log",
    "maximum",
    "minimum",
    "nan",
    "power",
    "select",
    "sin",
    "sqrt",
]


def select(condition: bool, yes: float, no: float) -> float:
    return yes if condition else no


register_jitable(select)
