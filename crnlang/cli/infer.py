"""`crnlang infer`."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from crnlang.cli.options import (
    EngineOption,
    IndexOption,
    QuietOption,
    SeedOption,
    SetOption,
    WorkersOption,
    parse_index,
    parse_pairs,
    parse_set,
)
from crnlang.errors import OptionError
from crnlang.workflow.settings import count_processes

_MODEL_SUFFIXES = (".crn", ".xml", ".sbml")
_LARGE_BYTES = 100_000  # Such a matrix has about a hundred genes, or more.


def _option(metavar: str, help: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, show_default=False)


def infer(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL... [DATA...]",
            help="Several models ask for model selection. DATA is a table or a count matrix, or "
            "NAME=FILE for each observable.",
        ),
    ],
    output: Annotated[
        Path | None,
        _option("DIR", "Default: fits/<model>-<n>. Repeat a command to resume.", "--output", "-o"),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite other results in DIR.")] = False,
    method: Annotated[
        str, _option("NAME", "auto (the default), exact, sfabc, abc, sling or a plug-in.")
    ] = "auto",
    column: Annotated[
        list[str] | None,
        _option("NAME=COLUMN", "Where an observable, an input or `time` is; or an expression."),
    ] = None,
    time: Annotated[
        float | None, _option("T", "The time of every row; or how long a design search runs.")
    ] = None,
    gene: Annotated[str | None, _option("NAME", "Fit this gene of a count matrix.")] = None,
    genes: Annotated[str | None, _option("all|A,B,C|@FILE", "Fit each gene separately.")] = None,
    min_mean: Annotated[float | None, _option("X", "Skip genes with a lower mean count.")] = None,
    genes_in: Annotated[
        str | None, _option("rows|columns", "Where a table's orientation cannot be known.")
    ] = None,
    cell_table: Annotated[
        Path | None, _option("FILE", "Times, inputs and groups, joined by cell name.")
    ] = None,
    group: Annotated[
        str | None, _option("COLUMN", "Fit each group of cells, and report their ratios.")
    ] = None,
    set_: SetOption = None,
    index: IndexOption = None,
    engine: EngineOption = None,
    draws: Annotated[int | None, _option("N", "Posterior draws; 1000 by default.")] = None,
    sampler: Annotated[str | None, _option("smc|rejection", "For sfabc and abc.")] = None,
    tolerance: Annotated[str | None, _option("10,5,2", "A schedule; adaptive by default.")] = None,
    distance: Annotated[
        str | None, _option("NAME", "adaptive (the default), or the published moments or l1.")
    ] = None,
    relaxation: Annotated[
        str | None, _option("tight|lp", "For sfabc: the fast test, or the published LP.")
    ] = None,
    kernel: Annotated[
        str | None, _option("SPEC", "The SMC proposal: fitted, or a published one, as scale:0.25.")
    ] = None,
    mesh: Annotated[float | None, _option("DT", "The time-resolved LP's longest step.")] = None,
    rho: Annotated[str | None, _option("R1,R2", "The time-resolved LP's weights.")] = None,
    max_evaluations: Annotated[int | None, _option("N", "The budget of each fit.")] = None,
    max_time: Annotated[float | None, _option("SECONDS", "A clock limit for each fit.")] = None,
    seed: SeedOption = None,
    workers: WorkersOption = None,
    scheduler: Annotated[str | None, _option("ADDRESS", "Run on this Dask cluster.")] = None,
    quiet: QuietOption = False,
) -> None:
    """Fit a model's parameters to data, or choose between models.

    \b
    Examples:
      crnlang infer telegraph.crn telegraph.csv
      crnlang infer telegraph.crn counts.h5ad --genes all --min-mean 1 -o bursts
      crnlang infer labelling.crn new=new.csv old=old.csv --gene MYC --time 2
      crnlang infer one.crn other.crn cells.csv --column count=total
    """
    models, data = _models_and_data(files)
    values, labels = parse_set(set_), parse_index(index)
    columns = parse_pairs(column, "--column", "count=total")

    many = genes == "all" and _is_large(data)
    with _scheduler(scheduler, workers, many) as pool, _folder(output, models[0]) as folder:
        from crnlang.workflow import inference

        fit = inference.infer(
            models,
            data,
            method=method,
            output=folder,
            force=force,
            set=values or None,
            index=labels or None,
            engine=engine,
            column=columns,
            time=time,
            gene=gene,
            genes=genes,
            min_mean=min_mean,
            genes_in=genes_in,
            cell_table=cell_table,
            group=group,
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
            seed=seed,
            workers=workers,
            scheduler=pool,
            quiet=quiet,
        )
    print(fit)
    if not quiet:
        print(f"Saved in {folder}; open {folder / 'report.html'} for the plots.", file=sys.stderr)


def _is_large(data: str | dict[str, str] | None) -> bool:
    paths = map(Path, data.values() if isinstance(data, dict) else filter(None, [data]))
    return any(p.is_dir() or (p.is_file() and p.stat().st_size > _LARGE_BYTES) for p in paths)


@contextmanager
def _scheduler(address: str | None, workers: int | None, many: bool) -> Iterator[object]:
    """Processes that are sure to be needed start now, and import while this one does."""
    if address is not None or not many or (count := count_processes(workers)) == 1:
        yield address
        return
    from crnlang.workflow.pools import Processes

    with closing(Processes(count, joining=True)) as pool:
        pool.start()
        yield pool


@contextmanager
def _folder(output: Path | None, model: str) -> Iterator[Path]:
    from crnlang.results.folder import next_free_folder, recorded_seed

    folder = output or next_free_folder(Path(model).stem)
    try:
        yield folder
    except BaseException as error:
        if output is None:
            with suppress(OSError):  # Only empty folders go.
                folder.rmdir()
                folder.parent.rmdir()
        if isinstance(error, KeyboardInterrupt) and recorded_seed(folder) is not None:
            resume = f"repeat the command with -o {shlex.quote(str(folder))}"
            print(f"Interrupted. To resume, {resume}", file=sys.stderr)
        raise


def _models_and_data(files: list[str]) -> tuple[list[str], str | dict[str, str] | None]:
    """Models are known by their extension; failing that, the first file is the model."""
    named = [file for file in files if "=" in file and not Path(file).exists()]
    paths = [file for file in files if file not in named]
    models = [path for path in paths if path.lower().endswith(_MODEL_SUFFIXES)] or paths[:1]
    tables = [path for path in paths if path not in models]
    if not models or models[0].lower().endswith((".csv", ".tsv", ".gz", ".xlsx", ".h5ad", ".h5")):
        raise OptionError(
            "no model is named", help="`crnlang new telegraph` makes one to start from"
        )
    if len(tables) + bool(named) > 1:
        message = f"{tables[0]} is one of several data files, so it must say what it holds"
        advice = "write NAME=FILE for each observable, or join the files' rows into one table"
        raise OptionError(message, help=advice)
    return models, parse_pairs(named, "DATA", "new=new.csv") or next(iter(tables), None)
