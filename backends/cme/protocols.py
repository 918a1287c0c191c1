"""What inference and `simulate` ask of the master equation, stationary or not."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from crnlang.arrays import Floats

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


class Laws(Protocol):
    """A model compiled for a list of queries. Their outcomes, end to end, are the columns."""

    def probabilities(self, constants: Floats, error: float, workers: int = 1) -> Floats:
        """(particle, outcome), each with a relative error near `error` or below.

        A row does not depend on `workers`. It is NaN where the rates are invalid, or where
        the law lies too far beyond the outcomes to be worth its truncation.
        """
