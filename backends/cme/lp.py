"""`--relaxation lp`: SFABC's test as published, as a linear program in OR-Tools."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from ortools.linear_solver.python import model_builder_helper as ortools
from scipy import sparse

from crnlang.arrays import Floats
from crnlang.backends.cme.statistics import Nearest, Statistics, Targets
from crnlang.backends.threads import map_threads

# The equations fix probabilities that span hundreds of decades, on which a simplex basis can turn
# singular. Another path through the vertices usually avoids that basis.
_SIMPLEX = (
    "use_preprocessing:false use_scaling:false use_dual_simplex:true",
    "use_preprocessing:false initial_basis:NONE",
)
_INTERIOR_POINT = "output_flag=false\nsolver=ipm\nrun_crossover=off\nipm_optimality_tolerance=1e-6"
_LARGE = 1000  # Variables, beyond which the simplex method stalls on time-resolved programs.


@dataclass(frozen=True)
class Polytope:
    """The variables `x >= 0` with `lower <= matrix @ x <= upper`. It must not be empty."""

    matrix: sparse.csr_array
    lower: Floats
    upper: Floats
    outcomes: sparse.csr_array  # From x to the probability of each row of `Statistics.features`.


class Constraints(Protocol):
    def polytope(self, constants: Floats) -> Polytope | None:
        """For one row of constants; None where its rates are invalid."""


class LpRelaxation:
    def __init__(self, constraints: Constraints, statistics: Statistics) -> None:
        self._constraints, self._statistics = constraints, statistics

    def nearest(self, constants: Floats, targets: Targets, ceiling: float, workers: int) -> Nearest:
        """The blocks share one LP, so each is given the largest of their distances."""
        statistics = self._statistics
        distances = np.full((len(constants), statistics.block_count, targets.count), np.nan)
        nearest = np.full((len(constants), statistics.features.shape[1]), np.nan)

        def solve(particle: int) -> None:
            polytope = self._constraints.polytope(constants[particle])
            if polytope is None:
                return
            for n in reversed(range(targets.count)):
                target = targets.pool[targets.firsts[particle] + n]
                solution = solve_program(distance_program(polytope, statistics, target))
                if solution is not None:
                    law = polytope.outcomes @ solution[: polytope.matrix.shape[1]]
                    total = max(law.sum() / statistics.block_count, 1e-12)
                    nearest[particle] = law @ statistics.features / total
                    distances[particle, :, n] = solution[-1]

        map_threads(solve, range(len(constants)), workers)
        return Nearest(distances, nearest)


def distance_program(
    polytope: Polytope, statistics: Statistics, target: Floats
) -> ortools.ModelBuilderHelper:
    """Minimise the last variable, the distance from the polytope's statistics to `target`."""
    values, count = (polytope.outcomes.T @ statistics.features).T, len(target)
    if statistics.norm == "max":
        slacks, totals = np.ones((count, 1)), np.empty((0, 1))
    else:
        members = np.repeat(np.eye(statistics.block_count), np.diff(statistics.blocks), axis=1)
        slacks, totals = (
            np.eye(count, count + 1),
            np.column_stack([-members, np.ones(len(members))]),
        )
    unused = np.zeros((len(totals), values.shape[1]))
    added = sparse.csr_array(np.block([[values, slacks], [-values, slacks], [unused, totals]]))
    # Joined by hand, since SciPy's block assembly takes longer than a small program's solve.
    own = polytope.matrix
    starts = np.concatenate([own.indptr, added.indptr[1:] + own.nnz])
    parts = np.concatenate([own.data, added.data]), np.concatenate([own.indices, added.indices])
    matrix = sparse.csr_matrix((*parts, starts), (len(starts) - 1, added.shape[1]))
    lower = np.concatenate([polytope.lower, target, -target, np.zeros(len(totals))])
    upper = np.concatenate([polytope.upper, np.full(len(lower) - len(polytope.upper), np.inf)])
    cost = np.zeros(matrix.shape[1])
    cost[-1] = 1.0
    program = ortools.ModelBuilderHelper()
    program.fill_model_from_sparse_data(0 * cost, cost + np.inf, cost, lower, upper, matrix)
    return program


def solve_program(program: ortools.ModelBuilderHelper) -> Floats | None:
    """The optimal variables, or None if every attempt fails. A failure is never a verdict."""
    steps = 5 * (program.num_variables() + program.num_constraints())
    attempts = [("glop", f"{settings} max_number_of_iterations:{steps}") for settings in _SIMPLEX]
    attempts.insert(0 if program.num_variables() > _LARGE else 2, ("highs", _INTERIOR_POINT))
    for name, parameters in attempts:
        solver = ortools.ModelSolverHelper(name)
        solver.set_solver_specific_parameters(parameters)
        solver.solve(program)
        if solver.status() == ortools.SolveStatus.OPTIMAL:
            return np.asarray(solver.variable_values(), dtype=np.float64)
    return None
