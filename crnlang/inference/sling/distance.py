"""Problems that are stated as one distance: a Python function's, or a model's `distance`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from crnlang.arrays import Floats
from crnlang.inference.protocols import Context, Options
from crnlang.inference.sling.space import Space
from crnlang.inference.sling.targets import FINE_STEP, Loss, Problem, Scorer, Scores

IMPLIED_MEASUREMENTS = 100  # A bare distance counts as the root mean square of this many errors.
_PERFECT = 1e-3  # Beside the least distance that the prior gives, a smaller one is as good as zero.
_PILOT = 64


def asks_for_published(options: Options) -> bool:
    return bool(options.tolerance) or options.distance == "moments"


def effort_for(space: Space, per_pair: int, least: int, most: int) -> int:
    """A default budget. Links, and the work of fitting each, both grow with the parameters."""
    return min(max(per_pair * space.size**2, least), most)


@dataclass(frozen=True)
class SquaredErrors:
    """Scores a function whose rows are distances, or errors whose RMS is the distance."""

    errors: Callable[[Floats], Floats]

    def __call__(self, particles: Floats) -> Scores:
        errors = self.errors(particles)
        with np.errstate(over="ignore"):
            if errors.ndim == 1:
                return Scores(errors**2 / 2)
            residuals = errors / np.sqrt(errors.shape[1])
            return Scores((residuals**2).sum(axis=1) / 2, residuals)


def distance_problem(space: Space, scorer: Scorer, options: Options, context: Context) -> Problem:
    """Under the given tolerance or, without one, with the size of the errors unknown."""
    pilot = space.draw(context.stream.child("pilot").generator(), _PILOT)
    scores = scorer(pilot)
    usable = np.flatnonzero(np.isfinite(scores.misfit))[:4]
    repeats = not len(usable) or np.allclose(
        scorer(pilot[usable]).misfit, scores.misfit[usable], rtol=1e-6, atol=0
    )
    steps = (FINE_STEP,) if repeats else ()
    effort = effort_for(space, 600, 30_000, 600_000)
    if options.tolerance:
        return Problem(scorer, Loss.of_tolerance(options.tolerance[-1]), effort, steps)
    power = (IMPLIED_MEASUREMENTS if scores.residuals is None else scores.residuals.shape[1]) / 2
    positive = scores.misfit[np.isfinite(scores.misfit) & (scores.misfit > 0)]
    floor = _PERFECT**2 * positive.min() if len(positive) else 1.0
    return Problem(scorer, Loss(floor / power, power), effort, steps)
