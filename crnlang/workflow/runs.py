"""Carry out the fits of a run, keeping each outcome as it comes and skipping those already kept."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np

from crnlang.arrays import Floats
from crnlang.data.dataset import Dataset
from crnlang.errors import CrnlangError
from crnlang.inference.protocols import Context, NoJournal
from crnlang.results.folder import ResultFolder
from crnlang.results.records import Outcome
from crnlang.streams import Stream
from crnlang.workflow.console import Console
from crnlang.workflow.dispatch import Attempt, run_here, run_in_pool
from crnlang.workflow.job import Job, Task
from crnlang.workflow.journal import DiskJournal
from crnlang.workflow.methods import Choice, choose_method, unused_options
from crnlang.workflow.pools import Cluster, Processes


class Runner:
    def __init__(
        self, job: Job, dataset: Dataset | None, folder: ResultFolder | None, console: Console
    ) -> None:
        self._job, self._dataset, self._folder, self._console = job, dataset, folder, console
        self._genes = dataset.genes if dataset else ()
        self._groups = list(dataset.cells.groups) if dataset else [None]
        labels: list[str | None] = [gene.label for gene in self._genes] or [None]
        self._keys = [(label, group) for label in labels for group in self._groups]
        self._outcomes = {(o.gene, o.group): o for o in (folder.outcomes() if folder else ())}
        self._first_error: CrnlangError | None = None
        self.choice: Choice | None = None

    def run(self, workers: int, scheduler: Any, min_mean: float | None) -> list[Outcome]:
        if self._outcomes:
            self._console.note(f"Resuming: {len(self._outcomes):,} fits are already done.")
        job = self._job
        if job.many_genes or scheduler is not None:
            self._announce(choose_method(job.method, job.models, None, job.options))
            tasks = self._gene_tasks(min_mean) if job.many_genes else self._table_tasks()
            self._run_many(tasks, workers, scheduler)
        else:
            for task in self._table_tasks():
                self._run_one(task, workers)
        outcomes = [self._outcomes[key] for key in self._keys]
        if self._first_error and not any(outcome.status == "ok" for outcome in outcomes):
            raise self._first_error  # What fails for every gene is a fault of the run.
        return outcomes

    def _announce(self, choice: Choice) -> None:
        if choice != self.choice:
            self._console.note(f"Method: {choice}.")
            for note in unused_options(choice, self._job.options):
                self._console.note(note)
        self.choice = choice

    def _table_tasks(self) -> Iterator[Task]:
        gene = self._genes[0] if self._genes else None
        tasks = [
            Task(gene, g, self._dataset.table if self._dataset else None) for g in self._groups
        ]
        for task in tasks[1:]:
            self._job.observations(task)  # Bad data is reported before any time is spent.
        return (task for task in tasks if (task.label, task.group) not in self._outcomes)

    def _gene_tasks(self, min_mean: float | None) -> Iterator[Task]:
        """Made as they are needed, so that only a few genes are ever dense."""
        assert self._dataset is not None
        names = [need.name for need in self._dataset.cells.observables]

        def left(label: str) -> list[str | None]:
            return [group for group in self._groups if (label, group) not in self._outcomes]

        genes = [gene for gene in self._genes if left(gene.label)]
        for gene, values in zip(genes, self._dataset.gene_values(genes), strict=True):
            if isinstance(values, CrnlangError):
                for group in left(gene.label):
                    self._keep(Task(gene, group, None), values)
            elif reason := _reason_to_skip(values, names, min_mean):
                for group in left(gene.label):
                    self._keep(
                        Task(gene, group, None), Outcome(gene.label, group, "skipped", reason)
                    )
            else:
                yield from (Task(gene, group, values) for group in left(gene.label))

    def _run_one(self, task: Task, workers: int) -> None:
        with ExitStack() as stack:
            context = partial(Context, Stream(self._job.seed), workers)
            journal: DiskJournal | NoJournal = NoJournal()
            if self._folder:
                journal = stack.enter_context(DiskJournal(self._folder.scratch / "steps.sqlite"))
                if len(journal) and not self._outcomes:
                    self._console.note(f"Resuming: {len(journal):,} steps are already done.")
            outcome = self._job.fit(task, context(journal, self._console.progress), self._announce)
        self._outcomes[task.label, task.group] = outcome
        if self._folder and len(self._outcomes) < len(self._keys):
            self._folder.add(outcome)

    def _run_many(self, tasks: Iterator[Task], workers: int, scheduler: Any) -> None:
        """`scheduler` is a cluster's, or the processes that the command line started early."""
        here = Processes(workers, joining=True) if scheduler is None else scheduler
        if not isinstance(here, Processes):
            cluster = Cluster(scheduler)
            if not cluster.size():
                self._console.note("Waiting for workers to join the cluster.")
            results = run_in_pool(self._job, tasks, cluster)
        elif self._outcomes:  # If a gene killed the last attempt, it must not end this one too.
            here.close()
            results = run_in_pool(self._job, tasks, Processes(workers))
        else:
            results = run_here(self._job, tasks, len(self._keys), here)
        with closing(results):
            for task, attempt in results:
                self._keep(task, attempt)

    def _keep(self, task: Task, attempt: Attempt) -> None:
        if isinstance(attempt, CrnlangError):
            if not self._job.many_genes:
                raise attempt
            self._first_error = self._first_error or attempt
            attempt = task.failed(attempt)
        elif attempt.status == "ok" and self._folder:  # A failure is tried again on resuming.
            self._folder.add(attempt)
        self._outcomes[task.label, task.group] = attempt
        done, total = len(self._outcomes), len(self._keys)
        self._console.progress(f"{done:,} of {total:,} fits", done / total)


def _reason_to_skip(values: Floats, names: list[str], min_mean: float | None) -> str:
    means = values.mean(axis=0)
    if np.isnan(means).any():
        present = np.count_nonzero(~np.isnan(values), axis=0)
        if not present.any():
            return "every value is missing"
        values = np.where(np.isnan(values), 0.0, values)
        means = values.sum(axis=0) / np.maximum(present, 1)
    if not means.any() and not values.any():
        return "every count is zero"
    for name, mean in zip(names, means, strict=True):
        if min_mean is not None and mean < min_mean:
            return f"the mean of `{name}`, {mean:.3g}, is below --min-mean {min_mean:g}"
    return ""
