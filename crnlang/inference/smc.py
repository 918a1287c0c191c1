"""The one sequential sampler, behind the exact method, SFABC, ABC and model selection.

Each generation is an importance sample from a proposal fitted to the one before (Toni et al. 2009;
Cappé et al. 2008), at a level that falls from the prior's towards the posterior's. Rejection
sampling is the case of one generation that never leaves the prior.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from crnlang.errors import RunError
from crnlang.inference.population import Target
from crnlang.inference.proposals import parse_kernel
from crnlang.inference.protocols import Context, Options
from crnlang.inference.sampling import PRIOR_LEVEL, Sample, Sampler
from crnlang.model.network import Model

_LEAST_STEP = 0.95  # Ties among distances must not stall the schedule.
_NEGLIGIBLE_SHARE = 1e-4  # Of a model that is no longer worth sampling in full.


@dataclass(frozen=True)
class Plan:
    """A method's own settings. `Options` can override the first three."""

    least_level: float  # Where an adaptive schedule ends, if the budget lasts.
    ess: float  # Wanted of the final population.
    budget: int  # Evaluations for each model.
    # Whether to stop above `least_level` in time to fill the final population.
    settles: bool = True
    breadth: float = 1.0  # Scales the intermediate populations: more finds narrower modes.
    # An adaptive schedule can begin at this level, around a guide for each model.
    first_level: float = PRIOR_LEVEL
    guides: Sequence[Sample] = ()


class NothingAcceptedError(RunError):
    """No particle had any weight. A method may know why, and say so instead."""


def run_smc(
    models: Sequence[Model],
    targets: Sequence[Target],
    plan: Plan,
    options: Options,
    context: Context,
) -> list[Sample]:
    """Sample every model down to one shared level, so that their total weights can be compared."""
    return _Run(models, targets, plan, options, context).finish()


class _Run:
    def __init__(
        self,
        models: Sequence[Model],
        targets: Sequence[Target],
        plan: Plan,
        options: Options,
        context: Context,
    ) -> None:
        self.plan, self.options, self.context = plan, options, context
        budget = options.max_evaluations or plan.budget
        deadline = time.monotonic() + (options.max_time or math.inf)
        kernel = parse_kernel(options.kernel) if options.sampler == "smc" else None
        self.samplers = [
            Sampler(model, target, kernel, plan.breadth, budget, deadline, context.child("smc", n))
            for n, (model, target) in enumerate(zip(models, targets, strict=True))
        ]
        self.alive = list(self.samplers)
        self.level = PRIOR_LEVEL
        self.shortfall = ""

    def finish(self) -> list[Sample]:
        if self.options.sampler == "rejection":
            self._follow(self.options.tolerance[-1:] or (self.plan.least_level,))
        elif self.options.tolerance:
            self._follow(self.options.tolerance)
        else:
            self._adapt()
        self.context.progress("sampling", 1.0)
        samples = [
            s.result(self.level if s in self.alive else None, self.shortfall) for s in self.samplers
        ]
        if all(sample.log_total == -np.inf for sample in samples):
            tried = sum(sample.evaluations for sample in samples)
            raise NothingAcceptedError(
                f"none of {tried:,} parameter sets could produce the data",
                help="check that the priors allow it, and that the model simulates",
            )
        return [replace(sample, least_level=self.plan.least_level) for sample in samples]

    def _follow(self, schedule: Sequence[float]) -> None:
        for index, level in enumerate(schedule):
            self.context.progress("sampling", index / len(schedule))
            if not self._advance(level, final=True):
                if self.options.tolerance or not self.plan.settles:
                    self.shortfall = f"The budget ran out before tolerance {level:g} was reached."
                return

    def _adapt(self) -> None:
        least = self.plan.least_level
        level, first = max(self.plan.first_level, least), None
        for sampler, guide in zip(self.samplers, self.plan.guides, strict=False):
            sampler.start_near(guide)
        while self._advance(level, final=level == least):
            leader = self._leader()
            if level == least:
                return
            if self.plan.settles and not leader.can_afford_another(self.plan.ess):
                break
            level = max(least, min(leader.next_level(least), _LEAST_STEP * level))
            first = first or 2 * max(level, 1e-9)
            done = math.log(first / max(level, 1e-9)) / math.log(first / max(least, 1e-9))
            self.context.progress("sampling", 0.7 * done)
        for sampler in self.alive:
            sampler.top_up(self.plan.ess)

    def _advance(self, level: float, final: bool) -> bool:
        """Make a generation of every model. If none can, keep the one before."""
        best = self._leader().log_total()
        for sampler in self.alive:
            # A trailing model may be unable to fit at all, and must not hold up the run for long.
            trailing = sampler.log_total() - best < math.log(_NEGLIGIBLE_SHARE)
            sampler.generate(level, self.plan.ess if final else None, patient=not trailing)
        reached = [s for s in self.alive if s.filled]
        if not reached and any(sampler.generations for sampler in self.alive):
            return False
        if not reached:
            level = min(sampler.salvage(level) for sampler in self.alive)
        for sampler in self.alive:
            sampler.accept(level)
        self.level = level
        best = self._leader().log_total()
        self.alive = [
            s
            for s in self.alive
            if s.filled or s.log_total() - best > math.log(_NEGLIGIBLE_SHARE) or not reached
        ]
        return bool(reached)

    def _leader(self) -> Sampler:
        return max(self.alive, key=Sampler.log_total)
