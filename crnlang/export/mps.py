"""The linear program of the master equation, as SFABC builds it, for any LP solver."""

import numpy as np
from ortools.linear_solver.python import model_builder_helper as ortools
from scipy import sparse

from crnlang.arrays import Floats
from crnlang.backends.cme.lp import Polytope
from crnlang.backends.cme.outcomes import box
from crnlang.backends.cme.protocols import Query
from crnlang.backends.cme.relaxations import Refinement, lp_constraints
from crnlang.backends.cme.whole_law import whole_law
from crnlang.errors import ModelError, OptionError
from crnlang.model.network import Model
from crnlang.model.structure import is_stationary

_TRUNCATION_ERROR = 1e-9


def to_mps(model: Model, time: float | None = None) -> str:
    """At the model's own values. The objective is a lower bound on the first observable's mean."""
    if time is None and not is_stationary(model):
        raise OptionError("the LP of a model that changes needs a time", help="add `--time 2`")
    constants = _constants(model)
    outcomes = box(whole_law(model, constants, time or 0.0)[0].max(axis=0))
    query = Query(
        time or 0.0, {}, tuple(observable.name for observable in model.measured), outcomes
    )
    refinement = Refinement(_TRUNCATION_ERROR, lambda: constants[None])
    polytope = lp_constraints(model, [query], refinement).polytope(constants)
    if polytope is None:
        raise ModelError("a rate is negative or not finite within the LP's states")
    return str(_program(polytope, outcomes).export_to_mps_string())


def _constants(model: Model) -> Floats:
    for constant in (*model.parameters, *model.inputs):
        if constant.value is None:
            message = f"the LP needs a value for `{constant.name}`"
            raise ModelError(message, constant.span, f"add `--set {constant.name}=1`")
    return np.array([*(p.value for p in model.parameters), *(i.value for i in model.inputs)], float)


def _program(polytope: Polytope, outcomes: Floats) -> ortools.ModelBuilderHelper:
    """The polytope in `x`, and a variable `p_...` that equals each outcome's probability."""
    count, size = len(outcomes), polytope.matrix.shape[1]
    blocks = [[polytope.matrix, None], [polytope.outcomes[:count], -sparse.eye_array(count)]]
    lower, upper = (np.append(side, np.zeros(count)) for side in (polytope.lower, polytope.upper))
    cost = np.append(np.zeros(size), outcomes[:, 0])
    program = ortools.ModelBuilderHelper()
    matrix = sparse.csr_matrix(sparse.block_array(blocks))
    program.fill_model_from_sparse_data(0 * cost, cost + np.inf, cost, lower, upper, matrix)
    probabilities = ["_".join(["p", *map(str, row)]) for row in outcomes.astype(int)]
    for column, name in enumerate([*(f"x{i}" for i in range(size)), *probabilities]):
        program.set_var_name(column, name)
    rows = [f"c{i}" for i in range(len(polytope.lower))]
    for row, name in enumerate([*rows, *(f"define_{name}" for name in probabilities)]):
        program.set_constraint_name(row, name)
    return program
