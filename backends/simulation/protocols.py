"""What inference and `simulate` ask of a simulator, whatever its engine."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from crnlang.arrays import Bools, Floats
from crnlang.backends.simulation.legs import Progress, stay_silent
from crnlang.errors import CrnlangError
from crnlang.streams import Stream

# Builds the error on demand: ABC only counts failures, and explaining one takes time.
Failure = Callable[[], CrnlangError]

MAX_EVENTS = 100_000_000  # Jumps, or Langevin steps, for one cell.


@dataclass(frozen=True)
class Settings:
    max_events: int = MAX_EVENTS
    step: float | None = None  # A fixed Langevin step; None: each cell chooses its own.
    # Every row meets the same random numbers, so that rows differ by their constants alone.
    # Results are smooth in the constants under `cle` with a fixed step.
    common_noise: bool = False


@dataclass(frozen=True)
class Runs:
    """A row fails as a whole if any of its cells does, and its amounts are then NaN."""

    amounts: Floats  # (row, cell, time, species); a view, which need not be contiguous.
    # Each of `Model.constant_names` as (row|1, cell|1), with the inputs that were drawn.
    constants: Mapping[str, Floats]
    failures: Mapping[int, Failure] = field(default_factory=dict)  # By row.
    warnings: tuple[str, ...] = ()

    @property
    def failed(self) -> Bools:
        failed = np.zeros(len(self.amounts), dtype=np.bool_)
        failed[list(self.failures)] = True
        return failed

    def raise_first_failure(self) -> None:
        if self.failures:
            raise self.failures[min(self.failures)]()


class Simulator(Protocol):
    def run(
        self,
        constants: Floats,
        cells: int,
        times: Floats,
        stream: Stream,
        workers: int = 1,
        inputs: Mapping[str, Floats] | None = None,
        progress: Progress = stay_silent,
    ) -> Runs:
        """Follow `cells` independent cells for each row of `constants`.

        `times` is (time,), or (cell, time) to give each cell its own; it ascends along its last
        axis. `inputs` overrides constants with a value for each cell. The result does not depend
        on `workers`.
        """
