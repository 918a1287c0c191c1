"""What inference and `simulate` ask of the master equation, stationary or not."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from crnlang.arrays import Floats
from crnlang.errors import CrnlangError, RunError, UnsupportedError

HOPELESS = 40.0


@dataclass(frozen=True)
class Query:
    """The outcomes whose probabilities are wanted, at one time and one setting of the inputs."""

    time: float
    inputs: Mapping[str, float]
    observables: tuple[str, ...]  # Of `Model.measured`; any others are summed out.
    outcomes: Floats  # (outcome, observable), all distinct.
    # How often each was seen, where the probabilities are wanted for a likelihood. A solver may
    # then leave rough the particles whose log-likelihood is `HOPELESS` below the batch's best.
    counts: Floats | None = None
    tails: bool = True  # False where only the total variation need be below the error.

    @property
    def tally(self) -> Floats:
        """The counts of a query that was made from data."""
        assert self.counts is not None
        return self.counts


class Meter:
    """Counts the multiplications spent on a batch, and refuses to pass a limit."""

    def __init__(self, limit: float = math.inf) -> None:
        self._limit, self._spent = limit, list[float]()

    def spend(self, operations: float) -> None:
        self._spent.append(operations)  # Unlike `+=`, this is safe among threads.
        if math.fsum(self._spent) > self._limit:
            raise UnsupportedError("the master equation would take too long over the whole fit")


class Laws(Protocol):
    """A model compiled for a list of queries. Their outcomes, end to end, are the columns."""

    def probabilities(
        self, constants: Floats, error: float, workers: int = 1, meter: Meter | None = None
    ) -> Floats:
        """(particle, outcome), each with a relative error near `error` or below.

        A row does not depend on `workers`. It is NaN where the rates are invalid, or where
        the law lies too far beyond the outcomes to be worth its truncation.
        """

    def explain_failure(self, constants: Floats, error: float) -> CrnlangError:
        """Why the probabilities are NaN for this one row of constants."""


def no_solution() -> RunError:
    """For a solver that knows no more of its failure."""
    return RunError(
        "the master equation has no solution here: a rate, an event or a noise argument is "
        "invalid, or the counts grow past its limits",
        help="`crnlang simulate --engine ssa` names the reaction at fault",
    )
