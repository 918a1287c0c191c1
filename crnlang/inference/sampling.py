"""Make the generations of one model, and turn the last into a posterior."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from crnlang.arrays import Floats
from crnlang.inference.coordinates import Coordinates
from crnlang.inference.population import Population, Target, clipped, effective_size, normalised
from crnlang.inference.proposals import Kernel, Proposal
from crnlang.inference.protocols import Context
from crnlang.model.network import Model
from crnlang.posterior import Generation, Posterior
from crnlang.streams import Stream

PRIOR_LEVEL = 1e30  # So high that every particle with a finite score has its prior's weight.
_LEAST_BATCH, _LARGEST_BATCH = 128, 2048
_HOPELESS_DRAWS = 20_000  # So many with no weight at all: more will not help.
_IMPATIENT_COST = 15  # Evaluations for each effective draw.
_SURPLUS = 2.5  # An intermediate generation's ESS over what must be left of it at the next level.
_USABLE_SHARE = 0.25  # Of the ESS wanted, for a generation that the budget cut short.
_NOTABLE_FAILURES = 0.01


@dataclass(frozen=True)
class Sample:
    """A model's last generation. It has no particles if the model died out."""

    names: tuple[str, ...]
    particles: Floats
    scores: Floats
    log_weights: Floats
    level: float
    generations: tuple[Generation, ...]
    evaluations: int
    failures: int
    warnings: tuple[str, ...]
    notable_failure: Floats | None = None  # A particle that failed, if many did at the end.
    least_level: float | None = None  # Where the method's own schedule would end.

    @staticmethod
    def empty(model: Model, warning: str) -> "Sample":
        names = tuple(parameter.name for parameter in model.fitted)
        none = np.empty((0, len(names)))
        return Sample(names, none, none, np.empty(0), np.inf, (), 0, 0, (warning,))

    @property
    def log_total(self) -> float:
        return _log_sum(self.log_weights)

    def reweighted(self, log_factors: Floats) -> "Sample":
        return replace(self, log_weights=self.log_weights + log_factors)

    def posterior(self, draws: int, stream: Stream, failure: str = "failed") -> Posterior:
        """Equally weighted draws, by systematic resampling. `failure` names a failed evaluation."""
        chosen, ess = np.empty(0, dtype=np.int64), 0.0
        if len(self.particles):
            rng = stream.generator()
            # In order along one axis, evenly spaced picks also stratify that axis.
            order = np.argsort(self.particles[:, 0])
            ends = np.cumsum(normalised(self.log_weights)[order])
            picks = np.searchsorted(ends, (np.arange(draws) + rng.random()) / draws * ends[-1])
            chosen = rng.permutation(order[picks])
            ess = min(
                draws**2 / float((np.bincount(chosen) ** 2).sum()), effective_size(self.log_weights)
            )
        return Posterior(
            self.names,
            self.particles[chosen],
            np.full(len(self.names), ess),
            self.evaluations,
            log_support=self.log_total,
            tolerance=self.level,
            target_tolerance=self.least_level,
            generations=self.generations,
            warnings=self.warnings,
            counts={failure: self.failures} if self.failures else {},
        )


class Sampler:
    def __init__(
        self,
        model: Model,
        target: Target,
        kernel: Kernel | None,
        breadth: float,
        budget: int,
        deadline: float,
        context: Context,
    ) -> None:
        """Without a kernel, every particle comes from the prior."""
        self._names = tuple(parameter.name for parameter in model.fitted)
        self._space = Coordinates.of(model)
        self._target, self._kernel, self._context = target, kernel, context
        self._budget, self._deadline = budget, deadline
        self._stream = context.stream
        # Enough to fit a proposal; the level falls as far as leaves this much.
        self.training_ess = breadth * (60 + 20 * len(self._space) + len(self._space) ** 2)
        self._clip = int(self.training_ess / 10)
        self.generations: list[Generation] = []
        self.filled = False  # Whether the latest attempt reached a usable ESS.
        self._fallback_level = PRIOR_LEVEL  # The lowest at which that attempt holds enough.
        self._accepted = self._attempt = Population(target, np.empty((0, len(self._space))))
        self._proposal: Proposal = self._space
        self._level, self._log_total = PRIOR_LEVEL, 0.0
        self._evaluations = self._failures = self._batches = 0
        self._latest_failures = 0.0  # Their share of the latest batch.
        self._failure: Floats | None = None
        self._efficiency = 1.0  # ESS for each draw.

    def start_near(self, guide: Sample) -> None:
        """Draw the first generation around these particles, in place of the prior."""
        self._log_total = guide.log_total
        self._fit_proposal(self._space.from_values(guide.particles), guide.log_weights)

    def log_total(self) -> float:
        return self._log_total

    def next_level(self, least: float) -> float:
        return self._accepted.level_for(self.training_ess, least, self._level, self._clip)

    def can_afford_another(self, final_ess: float) -> bool:
        """Whether the budget would fill a final population if efficiency halved once more."""
        efficiency = self.generations[-1].ess / self._accepted.drawn
        cost = (final_ess + 2 * self.training_ess) * 2 / max(efficiency, 1e-9)
        return self._evaluations + cost < self._budget and time.monotonic() < self._deadline

    def generate(self, level: float, final_ess: float | None, patient: bool) -> None:
        """Attempt a generation, which `accept` makes current: a result, or a step towards one."""
        ess, clip = (final_ess, 0) if final_ess else (_SURPLUS * self.training_ess, self._clip)
        self._attempt = Population(self._target, np.empty((0, len(self._space))))
        self._fallback_level = self._level
        if self._kernel and self.generations:
            view = self.next_level(level) if self._kernel.adapts else self._level
            self._refit(self._accepted, view)
        allowance = math.inf if patient else _IMPATIENT_COST * ess
        self._fill(level, ess, clip, min(self._budget, self._evaluations + allowance))
        self.filled = self._attempt.ess(level, clip) >= _USABLE_SHARE * ess

    def salvage(self, level: float) -> float:
        """The level for a first generation that was cut short; the prior's is no result at all."""
        if self._fallback_level < PRIOR_LEVEL:
            return self._fallback_level
        ess = min(self.training_ess, _USABLE_SHARE * self._attempt.ess(PRIOR_LEVEL, self._clip))
        return self._attempt.level_for(ess, level, PRIOR_LEVEL, self._clip)

    def top_up(self, ess: float) -> None:
        self._attempt, self._fallback_level = self._accepted, self._level
        self._fill(self._level, ess, 0, self._budget)
        self.generations.pop()
        self.accept(self._level)

    def accept(self, level: float) -> None:
        self._accepted, self._level = self._attempt, level
        log_weights = self._accepted.log_weights(level)
        self._log_total = _log_sum(log_weights)
        quartiles = self._space.to_values(
            _quartiles(self._accepted.points, normalised(log_weights))
        )
        self.generations.append(
            Generation(level, self._evaluations, effective_size(log_weights), quartiles)
        )

    def result(self, level: float | None, shortfall: str) -> Sample:
        """The current generation; without a level, that of a model that died out."""
        population = self._accepted
        log_weights = population.log_weights(self._level)
        kept = (log_weights > -np.inf) & (level is not None)
        warnings = []
        if shortfall:
            warnings.append(
                f"{shortfall} The result is the last full population, at {self._level:.3g}. "
                "Raise --max-evaluations, or leave --tolerance out."
            )
        if self._failure is not None and level is not None:
            warnings.append(
                f"{self._latest_failures:.0%} of the last parameter sets tried could not be "
                "evaluated, and were left out. Check the rates there, or narrow the priors."
            )
        return Sample(
            self._names,
            self._space.to_values(population.points[kept]),
            population.scores[kept],
            log_weights[kept],
            self._level,
            tuple(
                g for g in self.generations if g.level < PRIOR_LEVEL or len(self.generations) == 1
            ),
            self._evaluations,
            self._failures,
            tuple(warnings),
            self._failure,
        )

    def _fill(self, level: float, ess: float, clip: int, limit: float) -> None:
        """Draw until the attempt has this ESS at `level`, or `limit` evaluations are spent."""
        population, reviewed, refitted = self._attempt, 0, 0
        adapts = self._kernel is not None and self._kernel.adapts
        have = population.ess(level, clip)
        while have < ess and not self._must_stop(limit):
            if population.drawn > 1.25 * reviewed:
                reviewed = population.drawn
                reserve, own = (min(ess, self.training_ess), self._clip) if adapts else (ess, clip)
                self._fallback_level = population.level_for(
                    reserve, level, self._fallback_level, own
                )
                population.drop_above(self._fallback_level)
                # A fit is worth repeating once it can learn much more than the last one did.
                if adapts and population.drawn >= 2 * refitted and have < 0.8 * ess:
                    self._refit(population, self._fallback_level)
                    refitted = population.drawn
            wanted = 1.1 * (ess - have) / max(self._efficiency, 1e-9)
            # A short first batch lets a large generation improve its proposal early.
            most = max(population.drawn, 6 * self.training_ess) if adapts else _LARGEST_BATCH
            size = min(max(min(wanted, most), _LEAST_BATCH), _LARGEST_BATCH)
            self._draw(int(min(size, max(limit - self._evaluations, 1))))
            have = population.ess(level, clip)
            self._efficiency = have / population.drawn

    def _must_stop(self, limit: float) -> bool:
        population = self._attempt
        if not self.generations and not population.drawn:
            return False
        return (
            self._evaluations >= limit
            or time.monotonic() >= self._deadline
            or (
                population.drawn >= _HOPELESS_DRAWS
                and not self.generations
                and not len(population.points)
            )
            or population.drawn > 20 * self._budget  # Draws outside the prior cost no evaluation.
        )

    def _draw(self, count: int) -> None:
        self._batches += 1
        stream = self._stream.child(self._batches)
        points = self._proposal.draw(count, stream.generator())
        log_priors = self._space.log_density(points)
        allowed = log_priors > -np.inf
        points, log_priors = points[allowed], log_priors[allowed]
        scores = self._attempt.scores[:0]
        if len(points):
            scores = self._score(self._space.to_values(points), stream.child("score"))
            valid = ~np.isnan(scores[:, 0])
            self._evaluations += len(points)
            self._failures += int((~valid).sum())
            self._latest_failures = 1 - float(valid.mean())
            notable = self._latest_failures > _NOTABLE_FAILURES
            self._failure = self._space.to_values(points[~valid])[0] if notable else None
            points, log_priors, scores = points[valid], log_priors[valid], scores[valid]
        self._attempt.add(self._proposal, count, points, log_priors, scores)

    def _score(self, particles: Floats, stream: Stream) -> Floats:
        ceiling, workers = self._fallback_level, self._context.workers
        return self._context.journal.recall(
            stream, lambda: self._target.score(particles, stream, ceiling, workers)
        )

    def _refit(self, population: Population, level: float) -> None:
        self._fit_proposal(population.points, population.log_weights(level))

    def _fit_proposal(self, points: Floats, log_weights: Floats) -> None:
        weights = normalised(clipped(log_weights, self._clip))
        weighty = weights > 1e-3 / max(len(weights), 1)
        if self._kernel and weighty.sum() > len(self._space) + 2:
            weights = weights[weighty] / weights[weighty].sum()
            rng = self._stream.child(self._batches, "fit").generator()
            points, generation = points[weighty], len(self.generations)
            self._proposal = self._kernel.fit(self._space, points, weights, generation, rng)


def _log_sum(logs: Floats) -> float:
    top = float(logs.max(initial=-np.inf))
    return top + math.log(np.exp(logs - top).sum()) if top > -np.inf else top


def _quartiles(points: Floats, weights: Floats) -> Floats:
    if not weights.any():
        return np.full((3, points.shape[1]), np.nan)
    order = np.argsort(points, axis=0)  # `np.quantile` takes five times as long with weights.
    below = (weights[order].cumsum(axis=0)[:, None] < np.array([[0.25], [0.5], [0.75]])).sum(axis=0)
    return np.take_along_axis(points, np.take_along_axis(order, below, 0), 0)
