"""What the samplers aim at: a misfit for each particle, and the loss that it stands for."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from crnlang.arrays import Bools, Floats, Ints
from crnlang.inference.protocols import Context, Journal, Options
from crnlang.streams import Stream

FINE_STEP = 1e-3


@dataclass(frozen=True)
class Scores:
    misfit: Floats  # Half a squared distance, or minus a log likelihood. NaN or inf rejects.
    residuals: Floats | None = None  # (particle, n): half their squares' sum is in the misfit.
    goal: Bools | None = None


Scorer = Callable[[Floats], Scores]
Predict = Callable[[Floats, Ints, Stream, int], Floats]  # Particles, rows, noise and workers.


@dataclass(frozen=True)
class Loss:
    """Minus the log weight of a misfit `q`: `q / scale`, or `power log(1 + q / (power scale))`.

    The second is the first for small misfits. Its heavy tail allows for an error in `scale`; with a
    tiny `scale` it is the likelihood of `2 power` measurements whose common noise is unknown.
    The tail begins at the misfit `knee`, so that no better fit can sharpen the posterior.
    """

    scale: float = 1.0
    power: float = math.inf
    knee: float = 0.0

    @classmethod
    def of_tolerance(cls, tolerance: float) -> "Loss":
        return cls(tolerance**2)

    def __call__(self, misfit: Floats) -> Floats:
        with np.errstate(over="ignore"):
            scaled = np.where(np.isfinite(misfit), misfit / self.scale, np.inf)
        if math.isinf(self.power):
            return scaled
        head = np.minimum(scaled, self.knee / self.scale)
        return np.asarray(head + self.power * np.log1p((scaled - head) / self.power))

    def heated(self, heat: float) -> "Loss":
        """This loss over `heat`."""
        return Loss(self.scale * heat, self.power / heat, self.knee)

    def slope(self, misfit: float) -> float:
        return 1 / (self.scale + max(misfit - self.knee, 0) / self.power)


@dataclass
class Budget:
    """A limit on evaluations and, optionally, on the clock."""

    limit: int
    seconds: float | None = None
    used: int = 0
    failed: int = 0
    _start: float = field(default_factory=time.monotonic)

    @classmethod
    def of(cls, effort: int, options: Options) -> "Budget":
        """`effort` is the default limit, and grows with a request for more than the usual draws."""
        default = round(effort * max(options.draws / Options().draws, 1))
        return cls(options.max_evaluations or default, options.max_time)

    def past(self, share: float) -> bool:
        """Whether that share of the evaluations, or of the time, has gone."""
        return self.used >= share * self.limit or self.late(share)

    def late(self, share: float = 1.0) -> bool:
        return self.seconds is not None and time.monotonic() - self._start > share * self.seconds


@dataclass(frozen=True)
class Target:
    scorer: Scorer
    loss: Loss
    budget: Budget
    # For each parameter or for all: the least relative change whose effect stands out from noise.
    step: Floats | float = FINE_STEP

    def score(self, particles: Floats) -> Scores:
        scores = self.scorer(particles)
        self.budget.used += len(particles)
        self.budget.failed += len(particles) - int(np.isfinite(scores.misfit).sum())
        return scores

    def journaled(self, context: Context, name: str) -> "Target":
        """This target without residuals, keeping every batch so that a repeated run replays it."""
        return replace(self, scorer=_Journaled(self.scorer, context.journal, context.stream, name))


@dataclass
class _Journaled:
    scorer: Scorer
    journal: Journal
    stream: Stream
    name: str
    batches: int = 0

    def __call__(self, particles: Floats) -> Scores:
        self.batches += 1
        step = self.stream.child(self.name, self.batches)
        stored = self.journal.recall(step, lambda: self._packed(particles))
        return Scores(stored[0], goal=stored[1] > 0 if len(stored) > 1 else None)

    def _packed(self, particles: Floats) -> Floats:
        scores = self.scorer(particles)
        return np.array([scores.misfit] if scores.goal is None else [scores.misfit, scores.goal])


@dataclass(frozen=True)
class Problem:
    """What a model and its data, or a function, hand to the sampler."""

    scorer: Scorer
    loss: Loss
    effort: int  # The default budget of evaluations.
    # The choices for `Target.step`, ascending. None at all where the misfit has no slopes.
    steps: tuple[float, ...] = (FINE_STEP,)
    # Given particles that fit well, best first, a scorer that is more accurate near them.
    refine: Callable[[Floats], Scorer] | None = None
    is_distance: bool = True  # Otherwise the misfit is minus a log likelihood.
