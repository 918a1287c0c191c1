"""The whole joint law of a model's observables, for `simulate --engine cme`."""

from collections.abc import Mapping

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.cme.compile import compile_laws, explain_failure
from crnlang.backends.cme.outcomes import box, is_count
from crnlang.backends.cme.protocols import Query
from crnlang.errors import UnsupportedError
from crnlang.model.network import Model

_ERROR = 1e-9
_MOST_MISSING = 1e-6  # Mass that a solver's own error can account for.
_NEGLIGIBLE = 1e-10  # A tail that is left out.
_MAX_OUTCOMES = 4_000_000


def whole_law(
    model: Model, constants: Floats, time: float, inputs: Mapping[str, float] | None = None
) -> tuple[Floats, Floats]:
    """The outcomes (n, observable) and their probabilities, for one row of constants."""
    for observable in (o for o in model.measured if not is_count(model, o)):
        raise UnsupportedError(
            f"the `cme` engine lists counts, but `{observable.name}` is not one",
            observable.span,
            help="use `--species`, or `--engine ssa`",
        )

    def solve(names: tuple[str, ...], tops: list[int]) -> Floats:
        if (size := float(np.prod(np.add(tops, 1.0)))) > _MAX_OUTCOMES:
            message = f"the master equation is too large: about {size:,.0f} outcomes"
            raise UnsupportedError(message, help="use `--engine ssa`")
        laws = compile_laws(model, [Query(time, inputs or {}, names, box(tops), tails=False)])
        law = laws.probabilities(np.atleast_2d(constants), _ERROR)[0]
        if np.isnan(law).any():
            raise explain_failure(laws, np.atleast_2d(constants), _ERROR)
        return np.asarray(law)

    def top_of(name: str) -> int:
        top = 8
        while True:
            tails = np.cumsum(solve((name,), [top])[::-1])[::-1]
            if tails[0] > 1 - _MOST_MISSING and tails[-top // 8] < _NEGLIGIBLE:
                return int(np.count_nonzero(tails > _NEGLIGIBLE)) - 1
            top += top // 2

    names = tuple(observable.name for observable in model.measured)
    tops = [top_of(name) for name in names]
    law = solve(names, tops)
    return box(tops)[law > 0], law[law > 0]
