"""The linear program of the master equation, as SFABC builds it, for any LP solver."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from crnlang.arrays import Floats
from crnlang.backends.cme.lp import Polytope
from crnlang.backends.cme.outcomes import box
from crnlang.backends.cme.protocols import Query
from crnlang.backends.cme.relaxations import lp_constraints
from crnlang.backends.cme.statistics import Refinement
from crnlang.backends.cme.whole_law import whole_laws
from crnlang.errors import ModelError, OptionError
from crnlang.model.network import Input, Model, Parameter
from crnlang.model.structure import is_stationary

_TRUNCATION_ERROR = 1e-9


def to_mps(model: Model, time: float | None = None) -> str:
    """At the model's own values. The objective is to hold as much probability as possible."""
    if time is None and not is_stationary(model):
        raise OptionError("the LP of a model that changes needs a time", help="add `--time 2`")
    constants = _constants(model)
    outcomes = box(whole_laws(model, constants, [time or 0.0])[0][0].max(axis=0))
    query = Query(
        time or 0.0, {}, tuple(observable.name for observable in model.measured), outcomes
    )
    refinement = Refinement(_TRUNCATION_ERROR, lambda: constants[None])
    polytope = lp_constraints(model, [query], refinement).polytope(constants)
    if polytope is None:
        raise ModelError("a rate is negative or not finite within the LP's states")
    return "".join(f"{line}\n" for line in _lines(polytope, outcomes))


def _constants(model: Model) -> Floats:
    constants: list[Parameter | Input] = [*model.parameters, *model.inputs]
    for constant in constants:
        if constant.value is None:
            message = f"the LP needs a value for `{constant.name}`"
            raise ModelError(message, constant.span, f"add `--set {constant.name}=1`")
    return np.array([constant.value for constant in constants], dtype=np.float64)


def _lines(polytope: Polytope, outcomes: Floats) -> Iterator[str]:
    """The polytope in `x`, and a variable `p_...` that equals each outcome's probability.

    This is free MPS. OR-Tools can write it too, but keeps only six digits.
    """
    count, (height, width) = len(outcomes), polytope.matrix.shape
    probabilities = ["_".join(["p", *map(str, row)]) for row in outcomes.astype(int)]
    columns = [*(f"x{i}" for i in range(width)), *probabilities]
    rows = [
        "minus_mass",
        *(f"c{i}" for i in range(height)),
        *(f"def_{name}" for name in probabilities),
    ]
    blocks: list[list[sparse.csr_array | None]] = [
        [None, sparse.csr_array(-np.ones((1, count)))],
        [polytope.matrix, None],
        [polytope.outcomes[:count], -sparse.eye_array(count, format="csr")],
    ]
    matrix = sparse.coo_array(sparse.csc_array(sparse.block_array(blocks)))
    lower, upper = ([*side.tolist(), *[0.0] * count] for side in (polytope.lower, polytope.upper))
    bounds = list(zip(rows[1:], lower, upper, strict=True))
    yield from ("NAME crnlang", "ROWS", " N minus_mass")
    yield from (f" {_sense(low, high)} {row}" for row, low, high in bounds)
    yield "COLUMNS"
    for i, j, value in zip(matrix.row, matrix.col, matrix.data.tolist(), strict=True):
        yield f" {columns[j]} {rows[i]} {value!r}"
    yield "RHS"
    for row, low, high in bounds:
        if (side := low if low > -math.inf else high) not in (0, math.inf):
            yield f" rhs {row} {side!r}"
    yield "RANGES"
    yield from (
        f" range {r} {high - low!r}" for r, low, high in bounds if 0 < high - low < math.inf
    )
    yield "ENDATA"


def _sense(low: float, high: float) -> str:
    if low > -math.inf:
        return "E" if low == high else "G"
    return "L" if high < math.inf else "N"
