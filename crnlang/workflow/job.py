"""One fit, from values to an outcome. It is the same code in every process and on every cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from crnlang.arrays import Floats
from crnlang.data.cells import Cells
from crnlang.data.dataset import Gene
from crnlang.errors import CrnlangError, RunError, UnsupportedError
from crnlang.inference.protocols import Context, Options
from crnlang.model.network import Model
from crnlang.observations import Observations
from crnlang.posterior import Posterior
from crnlang.results.assessment import assess
from crnlang.results.records import Outcome
from crnlang.streams import Stream
from crnlang.workflow.methods import Choice, choose_fallback, choose_method
from crnlang.workflow.pools import stop_if_abandoned


@dataclass(frozen=True)
class Task:
    """One gene, or the one table, in one group of cells."""

    gene: Gene | None
    group: str | None
    values: Floats | None  # (cell, observable), for the cells of every group.

    @property
    def label(self) -> str | None:
        return None if self.gene is None else self.gene.label

    def failed(self, error: CrnlangError) -> Outcome:
        place = f"{error.where}: " if isinstance(error.where, str) else ""
        advice = f" ({error.help})" if error.help else ""
        return Outcome(self.label, self.group, "failed", f"{place}{error.message}{advice}")


@dataclass(frozen=True)
class Job:
    """What all the fits of one run share."""

    models: Sequence[Model]
    method: str
    options: Options
    seed: int
    cells: Cells | None  # None for a model with a `distance` in place of data.
    many_genes: bool = False

    def fit(
        self,
        task: Task,
        context: Context,
        announce: Callable[[Choice], object] = lambda choice: None,
    ) -> Outcome:
        """`context` is the run's; the fit gets a stream of its own, keyed by gene and group."""
        data = self.observations(task)
        if data is not None and not len(data):
            return Outcome(task.label, task.group, "skipped", "every value is missing")
        path = [] if task.gene is None else ["gene", task.gene.name]
        path += [] if task.group is None else ["group", task.group]
        choice, posteriors = self._sample(data, context.child(*path), announce)
        outcome = assess(
            self.models,
            data,
            posteriors,
            method=choice.name,
            gene=task.label,
            group=task.group,
            brief=self.many_genes,
        )
        if outcome.status == "failed":
            advice = "widen the priors, or check the model against the data"
            raise RunError(outcome.reason, None if data is None else data.source, advice)
        return outcome

    def _sample(
        self, data: Observations | None, context: Context, announce: Callable[[Choice], object]
    ) -> tuple[Choice, list[Posterior]]:
        announce(choice := choose_method(self.method, self.models, data, self.options))
        context = replace(context, has_fallback=(self.method, choice.name) == ("auto", "exact"))
        try:
            return choice, choice.method.fit(self.models, data, self.options, context)
        except UnsupportedError as refusal:
            # Only sampling shows whether the posterior lies where the states are too many.
            if not context.has_fallback:
                raise
            announce(choice := choose_fallback(refusal, self.models, data, self.options))
        # A stream of its own keeps the journal from replaying the first method's steps.
        return choice, choice.method.fit(self.models, data, self.options, context.child("fallback"))

    def attempt(self, task: Task, workers: int = 1) -> Outcome | CrnlangError:
        """A fit among many, whose failure of any kind must not stop the others."""
        try:
            return self.fit(task, Context(Stream(self.seed), workers, progress=stop_if_abandoned))
        except CrnlangError as error:
            return error
        except Exception as error:
            return RunError(f"the fit ended with {type(error).__name__}: {error}")

    def observations(self, task: Task) -> Observations | None:
        if self.cells is None or task.values is None:
            return None
        return self.cells.observations(task.values, task.group, task.label)
