"""`--method abc`: approximate Bayesian computation, for whatever can be simulated."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from crnlang.backends.simulation.compile import compile_simulator
from crnlang.errors import CrnlangError
from crnlang.inference.abc.blocks import Simulations, label_blocks
from crnlang.inference.abc.learning import Lesson, learnt_yardstick, plain_yardstick
from crnlang.inference.abc.summaries import Recipe, has_few_cells
from crnlang.inference.abc.targets import Nearness, Threshold, Yardstick
from crnlang.inference.abc.trend import Trend, tradable_variance
from crnlang.inference.coordinates import Coordinates
from crnlang.inference.population import Target
from crnlang.inference.predictive import with_predictive
from crnlang.inference.protocols import Context, Options
from crnlang.inference.sampling import PRIOR_LEVEL, Sample
from crnlang.inference.smc import NothingAcceptedError, Plan, run_smc
from crnlang.model.constants import constants_for
from crnlang.model.network import Model
from crnlang.observations import Observations
from crnlang.plugins import load_plugin
from crnlang.posterior import Posterior

BUDGETS = {"smc": 50, "rejection": 200}  # Simulations for each draw, of at least 1,000 draws.
# With fewer cells than this, the budget grows in proportion, up to `MOST_BUDGET_FACTOR` times.
CELLS_FOR_PLAIN_BUDGET = 200
MOST_BUDGET_FACTOR = 8
# With more cells than this, the final population shrinks in proportion, to `LEAST_ESS`.
CELLS_FOR_FULL_ESS = 2500
LEAST_ESS = 400

# In standard errors. The first widens a normal posterior by 4%, and the second by 17%.
_LEAST_TOLERANCE, _LEAST_KERNEL = 0.3, 0.6
_NOTABLE_TOLERANCE = 1.2  # It widens one by half.
_PILOT_TOLERANCE = 2.0
_LEARNABLE_TOLERANCE = 8.0
_PILOT_ESS = 150
_PILOTS_FOR_FEW_CELLS = 3
_PILOT_SHARE = 0.25  # Of the budget.
_LESSON_SIZE, _LARGEST_LESSON = 300, 2500
_MOST_ROUNDS = 5
_LEAST_SUPPORT = 1e-3  # Of a model that the distance is learnt from, against the best.


def fit(
    models: Sequence[Model], data: Observations | None, options: Options, context: Context
) -> list[Posterior]:
    assert data is not None
    job = _Job(models, data, options, context)
    try:
        samples = job.sample()
    except NothingAcceptedError as error:
        raise job.first_failure() or error from None
    return [job.posterior(index, sample) for index, sample in enumerate(samples)]


class _Job:
    def __init__(
        self, models: Sequence[Model], data: Observations, options: Options, context: Context
    ) -> None:
        self._models, self._data, self._options, self._context = models, data, options, context
        self._labels = label_blocks(models, data)
        self._simulations = [Simulations(model, data) for model in models]
        cheapness = min(max(CELLS_FOR_PLAIN_BUDGET / len(data), 1), MOST_BUDGET_FACTOR)
        budget = int(BUDGETS[options.sampler] * max(options.draws, 1000) * cheapness)
        self._budget = options.max_evaluations or budget
        self._spent = np.zeros(len(models), dtype=np.int64)  # Before the main run, as is the next.
        self._failed = np.zeros(len(models), dtype=np.int64)

    def sample(self) -> list[Sample]:
        options, began = self._options, time.monotonic()
        affordable = max(LEAST_ESS, options.draws * CELLS_FOR_FULL_ESS / len(self._data))
        ess = min(options.draws, affordable)
        targets: Sequence[Target]
        if options.distance == "adaptive":
            targets, guides = self._learn()
            least = math.sqrt(max(_LEAST_KERNEL**2 - targets[0].traded, _LEAST_TOLERANCE**2))
            budget = max(self._budget - int(self._spent.max()), 1)
            plan = Plan(least, ess, budget, first_level=guides[0].level, guides=guides)
        else:
            distance = load_plugin("distance", options.distance)()
            targets = [
                Threshold(own, distance, self._labels, self._data) for own in self._simulations
            ]
            plan = Plan(_LEAST_KERNEL * targets[0].unit, ess, self._budget)
        left = options.max_time and max(options.max_time - (time.monotonic() - began), 1e-3)
        options = replace(options, max_evaluations=None, max_time=left)
        return run_smc(self._models, targets, plan, options, self._context)

    def posterior(self, index: int, sample: Sample) -> Posterior:
        sample = replace(
            sample,
            evaluations=sample.evaluations + int(self._spent[index]),
            failures=sample.failures + int(self._failed[index]),
            warnings=(*sample.warnings, *self._warnings(sample)),
        )
        stream = self._context.stream.child("draws")
        posterior = sample.posterior(self._options.draws, stream, "failed simulations")
        return with_predictive(
            posterior, self._simulations[index].predict, self._data, self._context
        )

    def first_failure(self) -> CrnlangError | None:
        """Why a draw from the first model's prior fails on the last row, if it does."""
        model, data, stream = self._models[0], self._data, self._context.stream.child("failure")
        space = Coordinates.of(model)
        constants = constants_for(model, space.to_values(space.draw(1, stream.generator())))
        times = np.zeros((1, 1)) if data.times is None else data.times[:, None]
        inputs = {name: v for name, v in data.inputs.items() if name in model.constant_names}
        simulator = compile_simulator(model, settings=self._simulations[0].settings)
        failures = simulator.run(constants, len(data), times, stream, inputs=inputs).failures
        return failures[0]() if failures else None

    def _nearness(self, yardstick: Yardstick, trends: Mapping[int, Trend]) -> list[Nearness]:
        # A tolerance that was asked for is the kernel's own width.
        tradable = [] if self._options.tolerance else [*trends.values()]
        traded = tradable_variance(tradable, len(self._data))
        return [
            Nearness(own, yardstick, self._labels, self._data, trends.get(index), traded)
            for index, own in enumerate(self._simulations)
        ]

    def _learn(self) -> tuple[list[Nearness], list[Sample]]:
        """The targets, and the rough run that found each posterior. It only guides the next."""
        unknowns = max(len(model.fitted) for model in self._models) + len(self._models) - 1
        recipe = Recipe.choose(self._data, np.bincount(self._labels), unknowns)
        plain = plain_yardstick(recipe, self._labels, self._data)
        # The noise of many statistics together limits how narrow the kernel can usefully be.
        targets, level = self._nearness(plain, {}), max(_PILOT_TOLERANCE, plain.dimension**0.25)
        # A few cells do not show their own noise, so the first pilot favours quiet parameters.
        pilots = _PILOTS_FOR_FEW_CELLS if has_few_cells(np.bincount(self._labels)) else 1
        budget = max(int(_PILOT_SHARE * self._budget / pilots), 1)
        seconds = self._options.max_time and self._options.max_time * _PILOT_SHARE / pilots
        size = min(_LESSON_SIZE + 8 * plain.dimension + 20 * unknowns, _LARGEST_LESSON)
        size = max(min(size, budget // 2), 1)
        for number in range(pilots):
            context = replace(self._context.child("pilot", number), progress=self._pilot_progress)
            began, before = time.monotonic(), self._spent.max()
            samples = self._pilot(targets, Plan(level, _PILOT_ESS, budget), seconds, context)
            affordable: float = budget
            if seconds:
                pace = (self._spent.max() - before) / max(time.monotonic() - began, 1e-9)
                affordable = min(budget, pace * seconds)
            if (rounds := min(_MOST_ROUNDS, int(affordable / size))) < 2:
                break
            lessons = self._lessons(samples, size)
            request = [*lessons.values()], recipe, self._labels, self._data, rounds, context
            yardstick, trends, rounds = learnt_yardstick(*request)
            self._spent[list(lessons)] += rounds * size
            targets = self._nearness(yardstick, dict(zip(lessons, trends, strict=False)))
            level = _PILOT_TOLERANCE
        return targets, samples

    def _pilot(
        self, targets: Sequence[Target], plan: Plan, seconds: float | None, context: Context
    ) -> list[Sample]:
        """Directions that are learnt far from the data are useless, so a slow pilot gets longer."""

        def run(plan: Plan, context: Context) -> list[Sample]:
            samples = run_smc(self._models, targets, plan, Options(max_time=seconds), context)
            self._spent += [sample.evaluations for sample in samples]
            self._failed += [sample.failures for sample in samples]
            return samples

        samples = run(plan, context)
        if seconds or not _LEARNABLE_TOLERANCE < (level := samples[0].level) < PRIOR_LEVEL:
            return samples
        further = Plan(_LEARNABLE_TOLERANCE, plan.ess, 3 * plan.budget // 2, settles=False)
        return run(replace(further, first_level=level / 2, guides=samples), context.child("on"))

    def _lessons(self, samples: Sequence[Sample], size: int) -> dict[int, Lesson]:
        """By the index of each model that is still in the running."""
        least = max(sample.log_total for sample in samples) + math.log(_LEAST_SUPPORT)
        return {
            index: Lesson(
                self._simulations[index],
                Coordinates.of(self._models[index]),
                sample.posterior(size, self._context.stream.child("lesson", index)).draws,
            )
            for index, sample in enumerate(samples)
            if sample.log_total > least
        }

    def _pilot_progress(self, stage: str, done: float) -> None:
        self._context.progress("pilot", done)

    def _warnings(self, sample: Sample) -> list[str]:
        options = self._options
        chosen = options.distance == "adaptive" and not options.tolerance
        if not (chosen and len(sample.particles) and sample.level > _NOTABLE_TOLERANCE):
            return []
        return [
            f"The budget ended at a tolerance of {sample.level:.3g} standard errors, so intervals "
            f"may be up to {math.hypot(1, sample.level):.3g} times too wide. Raise "
            "--max-evaluations, and check that the model can fit the data."
        ]
