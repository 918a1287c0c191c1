"""Choose the form of SFABC's feasibility test for a model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from crnlang.backends.cme.compile import compile_laws
from crnlang.backends.cme.cone import Cone
from crnlang.backends.cme.passive import simplify_passive
from crnlang.backends.cme.protocols import Query
from crnlang.backends.cme.scope import require_master_equation
from crnlang.backends.cme.statistics import Refinement, Relaxation, Statistics
from crnlang.backends.cme.steady import SteadyLaws
from crnlang.backends.cme.tight import ConvergedRelaxation, RayRelaxation
from crnlang.errors import UnsupportedError
from crnlang.model.network import Model
from crnlang.model.structure import is_stationary

if TYPE_CHECKING:
    from crnlang.backends.cme.lp import Constraints


def compile_relaxation(
    model: Model,
    queries: Sequence[Query],
    statistics: Statistics,
    kind: Literal["tight", "lp"],
    refinement: Refinement,
) -> Relaxation:
    if kind == "lp":
        from crnlang.backends.cme.lp import LpRelaxation

        return LpRelaxation(lp_constraints(model, queries, refinement), statistics)
    laws = compile_laws(model, [replace(query, tails=False) for query in queries])
    if isinstance(laws, SteadyLaws) and len(queries) == 1 and not laws.has_hidden_caps:
        return RayRelaxation(Cone(laws, np.array(laws.first_caps)), statistics)
    # With a hidden species there are hundreds of rays, and they coincide once its cap is right.
    return ConvergedRelaxation(laws, queries, statistics, refinement.error)


def lp_constraints(model: Model, queries: Sequence[Query], refinement: Refinement) -> "Constraints":
    require_master_equation(model)
    model = simplify_passive(model)
    for noisy in (observable for observable in model.observables if observable.noise):
        message = f"the LP cannot represent the noise of `{noisy.name}`"
        raise UnsupportedError(message, noisy.span, help="use `--relaxation tight`")
    if not is_stationary(model):
        from crnlang.backends.cme.transient.lp import transient_constraints

        return transient_constraints(model, queries, refinement)
    from crnlang.backends.cme.steady_lp import SteadyConstraints

    cones = []
    for query in queries:
        laws = SteadyLaws(model, [query])
        caps = np.array(laws.first_caps)
        if laws.has_hidden_caps:
            caps = np.quantile(laws.solve(refinement.typical(), refinement.error)[1], 0.9, axis=0)
        cones.append(Cone(laws, caps.astype(np.int64)))
    return SteadyConstraints(cones, queries)
