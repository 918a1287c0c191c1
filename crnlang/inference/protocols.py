"""The seam between the workflow and a method, built in or plugged in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

from crnlang.arrays import Floats
from crnlang.model.network import Model
from crnlang.observations import Observations
from crnlang.posterior import Posterior
from crnlang.streams import Stream


@dataclass(frozen=True)
class Options:
    """The settings that can change a posterior, under their command-line names."""

    sampler: Literal["smc", "rejection"] = "smc"
    draws: int = 1000
    tolerance: tuple[float, ...] = ()  # Empty: chosen adaptively.
    distance: str = "adaptive"
    relaxation: Literal["tight", "lp"] = "tight"
    kernel: str = "fitted"  # Or a published one: "uniform:2.5,1", "scale:0.25", "log10:0.5,0.25".
    mesh: float | None = None  # The longest interval of the time-resolved LP.
    rho: tuple[float, ...] = ()  # Its exponential weights.
    max_evaluations: int | None = None  # None: the method's own budget.
    max_time: float | None = None
    time: float | None = None  # How long a design search runs; None: until it settles.


class Journal(Protocol):
    """Keeps the results of slow steps, so that a repeated run replays them and goes on."""

    def recall(self, step: Stream, compute: Callable[[], Floats]) -> Floats:
        """The stored result of `step`, or else `compute()`, which must have no other effect."""


class NoJournal:
    def recall(self, step: Stream, compute: Callable[[], Floats]) -> Floats:
        return compute()


def _stay_silent(stage: str, done: float) -> None:
    """The default for `Context.progress`."""


@dataclass(frozen=True)
class Context:
    """What a run provides. Only `stream` may change a method's result."""

    stream: Stream
    workers: int = 1
    journal: Journal = field(default_factory=NoJournal)
    progress: Callable[[str, float], None] = _stay_silent  # The stage, and the share of it done.
    # Whether another method will take over if `fit` raises `UnsupportedError` for its cost.
    has_fallback: bool = False

    def child(self, *steps: int | str) -> "Context":
        return replace(self, stream=self.stream.child(*steps))


class Method(Protocol):
    """A way to a posterior. Registered in `crnlang.methods`, and built with no arguments."""

    def check(self, model: Model, data: Observations | None, options: Options) -> None:
        """Raise `UnsupportedError`, quickly, if this method does not apply or is not affordable.

        Without data, judge the model alone.
        """

    def fit(
        self, models: Sequence[Model], data: Observations | None, options: Options, context: Context
    ) -> list[Posterior]:
        """One posterior for each model. `data` is None only for a model with a `distance`."""
