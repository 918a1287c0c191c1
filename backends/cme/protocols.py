"""What inference and `simulate` ask of the master equation, stationary or not."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from crnlang.arrays import Floats


@dataclass(frozen=True)
class Query:
    """The outcomes whose probabilities are wanted, at one time and one setting of the inputs."""

    time: float
    inputs: Mapping[str, float]
    observables: tuple[str, ...]  # Of `Model.measured`; any others are summed out.
    outcomes: Floats  # (outcome, observable), all distinct.


class Laws(Protocol):
    """A model compiled for a list of queries. Their outcomes, end to end, are the columns."""

    def probabilities(self, constants: Floats, error: float, workers: int = 1) -> Floats:
        """(particle, outcome), each with a relative error near `error` or below.

        A row depends on its own constants alone. It is NaN where the rates are invalid, or where
        the law lies too far beyond the outcomes to be worth its truncation.
        """
