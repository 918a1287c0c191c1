"""`crnlang.infer`: from models, data and options to a fit."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from crnlang.data.dataset import Dataset
from crnlang.data.files import read_text
from crnlang.data.loading import Layout, load_dataset
from crnlang.data.sources import Data
from crnlang.data.table import fold, listing
from crnlang.errors import ModelError, OptionError
from crnlang.labels import unique_names
from crnlang.model.families import IndexOption
from crnlang.model.names import canonical
from crnlang.model.network import Model
from crnlang.results.fit import Fit
from crnlang.results.folder import ResultFolder, recorded_seed
from crnlang.results.records import Run
from crnlang.workflow.console import Console
from crnlang.workflow.job import Job
from crnlang.workflow.loading import load_models
from crnlang.workflow.methods import check_method_name
from crnlang.workflow.options import checked_options
from crnlang.workflow.runs import Runner
from crnlang.workflow.settings import (
    choose_seed,
    count_processes,
    count_workers,
    one_blas_thread,
    one_of,
    real_number,
    with_settings,
)

ModelSource = Model | str | PathLike[str]


def infer(
    model: ModelSource | Sequence[ModelSource],
    data: Data = None,
    *,
    method: str = "auto",
    output: str | PathLike[str] | None = None,
    force: bool = False,
    set: Mapping[str, float] | None = None,
    index: IndexOption | None = None,
    engine: str | None = None,
    column: Mapping[str, str] | None = None,
    time: float | None = None,
    gene: str | None = None,
    genes: str | Iterable[str] | None = None,
    min_mean: float | None = None,
    genes_in: str | None = None,
    cell_table: Data = None,
    group: str | None = None,
    sampler: str | None = None,
    draws: int | None = None,
    tolerance: float | Sequence[float] | str | None = None,
    distance: str | None = None,
    relaxation: str | None = None,
    kernel: str | None = None,
    mesh: float | None = None,
    rho: Sequence[float] | str | None = None,
    max_evaluations: int | None = None,
    max_time: float | None = None,
    seed: int | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    quiet: bool = False,
) -> Fit:
    """Fit the parameters that have priors. Several models ask for model selection.

    `data` is a path, a DataFrame, an array or an AnnData, or a mapping from each observable to its
    own matrix. The options are those of `crnlang infer`. Nothing is written without `output`; with
    it, results are saved as they come, and the same call resumes a run that was stopped.
    """
    models = with_settings(_models(model, index), set, engine)
    _check_problem(models, data)
    check_method_name(method)
    workers = count_workers(workers) if genes is None else count_processes(workers)
    options = checked_options(
        sampler=sampler,
        draws=draws,
        tolerance=tolerance,
        distance=distance,
        relaxation=relaxation,
        kernel=kernel,
        mesh=mesh,
        rho=rho,
        max_evaluations=max_evaluations,
        max_time=max_time,
        time=time if data is None else None,
    )
    layout = Layout(
        {canonical(name): str(text) for name, text in (column or {}).items()},
        None if time is None else real_number(time, "--time"),
        None if gene is None else str(gene),
        _gene_names(genes),
        genes_in,
        cell_table,
        group,
    )
    min_mean = None if min_mean is None else real_number(min_mean, "--min-mean")
    _check_layout(layout, min_mean, data)
    seed = choose_seed(recorded_seed(output) if seed is None and output is not None else seed)
    asked = {"method": method, "set": set, "index": index, "engine": engine, "min_mean": min_mean}
    asked |= asdict(options) | {k: v for k, v in vars(layout).items() if k != "cell_table"}
    asked["values_hash"] = _hash_of_values(models)

    with Console(quiet) as console, one_blas_thread():
        dataset = None if data is None else load_dataset(models, data, layout)
        if dataset:
            _describe(dataset, console)
        cells, many_genes = dataset.cells if dataset else None, layout.genes is not None
        job = Job(models, method, options, seed, cells, many_genes)
        digest = dataset.digest() if dataset else None
        run = Run.of(models, seed=seed, options=asked, data_hash=digest, many_genes=many_genes)
        folder = None if output is None else ResultFolder(output, run, force)
        if folder and folder.complete:
            from crnlang.results.reading import load_fit

            console.note(f"This run has already finished in {folder.path}.")
            return load_fit(folder.path)
        try:
            runner = Runner(job, dataset, folder, console)
            outcomes = runner.run(workers, scheduler, min_mean)
        except BaseException:
            if folder:
                folder.abandon()
            raise
    details = {"reason": runner.choice.reason if runner.choice else ""}
    fit = Fit(run, outcomes, dataset.warnings if dataset else (), details | _provenance(dataset))
    if folder:
        fit.save(folder.path)
    return fit


def _models(given: ModelSource | Sequence[ModelSource], index: IndexOption | None) -> list[Model]:
    sources: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if not sources or not all(isinstance(each, Model | str | PathLike) for each in sources):
        raise OptionError("the first argument must be a model, a path, or a list of them")
    paths = [each for each in sources if not isinstance(each, Model)]
    if any("\n" in str(path) for path in paths):
        raise OptionError("a model's text is not a path", help="read it with `crnlang.parse(text)`")
    if index and not paths:
        raise OptionError("an index applies as a model is read", help="pass it to `crnlang.load`")
    loaded = iter(load_models(paths, index=index) if paths else ())
    models = [each if isinstance(each, Model) else next(loaded) for each in sources]
    names = unique_names([each.name for each in models])
    return [m if m.name == n else replace(m, name=n) for m, n in zip(models, names, strict=True)]


def _hash_of_values(models: Sequence[Model]) -> str:
    """What Python code may have changed in the models since their text was read."""
    values = [
        [m.dynamics, *(p.value for p in m.parameters), *(i.value for i in m.inputs)]
        + [str(species.initial) for species in m.species]
        for m in models
    ]
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def _check_problem(models: Sequence[Model], data: Data) -> None:
    if not any(model.fitted for model in models) and len(models) == 1:
        advice = "give a parameter a prior, as in `param k ~ loguniform(0.01, 100)`"
        raise ModelError(f"{models[0].name} has nothing to fit", help=advice)
    for model in models:
        if model.distance and data is not None:
            advice = "leave out the data, or remove the `distance`"
            raise ModelError("a `distance` takes the place of data", model.distance.span, advice)
        if not model.distance and data is None:
            advice = "name a data file after the model: `crnlang infer model.crn counts.csv`"
            raise OptionError(f"there is no data to fit {model.name} to", help=advice)


def _gene_names(genes: str | Iterable[str] | None) -> list[str] | Literal["all"] | None:
    if genes is None:
        return None
    if isinstance(genes, str):
        if genes == "all":
            return "all"
        listed = genes.startswith("@")
        text = re.sub(r"(?m)^#.*", "", read_text(Path(genes[1:]))) if listed else genes
        genes = [name.strip(' "') for name in re.split(r"[,;\t\n]", text)]
        if listed and fold(genes[0]) in ("gene", "genes", "gene_id", "gene_name", "symbol"):
            genes = genes[1:]
    if not (names := [str(name) for name in genes if name != ""]):
        raise OptionError("--genes names no gene", help="give `all`, `A,B,C` or `@FILE`")
    return names


def _check_layout(layout: Layout, min_mean: float | None, data: Data) -> None:
    if layout.gene is not None and layout.genes is not None:
        raise OptionError("give --gene for one gene, or --genes for several, but not both")
    if min_mean is not None and layout.genes is None:
        raise OptionError("--min-mean chooses among many genes", help="add --genes all")
    if layout.genes_in is not None:
        one_of(layout.genes_in, "--genes-in", ("rows", "columns"))
    given = [name for name, value in vars(layout).items() if value is not None and name != "time"]
    if data is None and (given := [name for name in given if name != "column" or layout.column]):
        raise OptionError(f"--{given[0].replace('_', '-')} describes data, and there is none")


def _describe(dataset: Dataset, console: Console) -> None:
    cells, genes = dataset.cells, dataset.genes
    what = f"{len(cells.row_numbers):,} {'cells' if genes else 'rows'}"
    if genes:
        what = (
            f"{listing([genes[0].label]) if len(genes) == 1 else f'{len(genes):,} genes'} in {what}"
        )
    if None not in cells.groups:
        what += f" and {len(cells.groups)} groups"
    lone = bool(genes) and [*dataset.used.values()].count("X") == 1
    used = [f"{n} = {'the matrix' if lone and t == 'X' else t}" for n, t in dataset.used.items()]
    shown = ", ".join(used[:12]) + (f" and {len(used) - 12} more" if len(used) > 12 else "")
    console.note(f"Data: {what} from {cells.source}, with {shown}.")


def _provenance(dataset: Dataset | None) -> dict[str, object]:
    return {"data": dataset.cells.source, "columns": dataset.used} if dataset else {}
