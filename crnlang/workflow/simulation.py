"""`crnlang.simulate`: from a model and options to a table of cells."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.simulation.compile import compile_simulator
from crnlang.backends.simulation.measurement import measure
from crnlang.backends.simulation.protocols import MAX_EVENTS, Runs, Settings
from crnlang.errors import ModelError, OptionError
from crnlang.model.constants import constants_for
from crnlang.model.evaluation import evaluate
from crnlang.model.families import IndexOption
from crnlang.model.network import Input, Model, Parameter
from crnlang.model.structure import depends_on_time
from crnlang.streams import Stream
from crnlang.workflow import settings as options
from crnlang.workflow.console import Console
from crnlang.workflow.loading import load
from crnlang.workflow.simulation_files import Columns, check_destinations, write_files
from crnlang.workflow.time_grid import Times, time_grid

if TYPE_CHECKING:
    import pandas as pd

MAX_VALUES = 400_000_000  # Amounts held at once, at eight bytes each.
DEFAULT_CELLS = 100
_LOW_COUNT = 10  # Below this, the Langevin equation is a poor guide to the jumps.

PathArgument = str | PathLike[str]


class SimulationWarning(UserWarning):
    """The simulation finished, but its result may mislead."""


@dataclass(frozen=True)
class Request:
    """The options of `simulate` that decide its table."""

    cells: int | None
    times: Times | None
    engine: str | None
    track: bool
    species: bool
    set: Mapping[str, float] | None
    index: IndexOption | None
    seed: int | None
    max_events: int | None
    step: float | None


def simulate(
    model: Model | PathArgument,
    *,
    cells: int | None = None,
    times: Times | None = None,
    engine: str | None = None,
    track: bool = False,
    species: bool = False,
    set: Mapping[str, float] | None = None,
    index: IndexOption | None = None,
    seed: int | None = None,
    workers: int | None = None,
    max_events: int | None = None,
    step: float | None = None,
    output: PathArgument | None = None,
    plot: PathArgument | None = None,
    quiet: bool = True,
) -> "pd.DataFrame":
    """Simulate `cells` cells at each of `times`: a table of `cell`, `time` and the observables.

    Cells are independent at each time, as in a snapshot experiment; `track` follows the same cells
    instead. `times` is a number, a list, or text such as `"0:50:1"`. The `cme` engine gives the
    probability of each outcome in place of cells. The seed is kept in the table's `attrs`.
    """
    import pandas as pd

    request = Request(cells, times, engine, track, species, set, index, seed, max_events, step)
    columns, used_seed = simulate_columns(model, request, workers, output, plot, quiet)
    table = pd.DataFrame(columns, copy=False)
    if engine != "cme":
        table.attrs["seed"] = used_seed
    return table


def simulate_columns(
    model: Model | PathArgument,
    request: Request,
    workers: int | None,
    output: PathArgument | None,
    plot: PathArgument | None,
    quiet: bool,
) -> tuple[Columns, int]:
    """The table and the seed. The command stops here, and so never waits to import pandas."""
    model = _prepared(model, request)
    grid = _default_times(model) if request.times is None else time_grid(request.times)
    stream, cores = Stream(options.choose_seed(request.seed)), options.count_workers(workers)
    settings = _settings(model, request.max_events, request.step)
    count = _count_cells(model, request.cells, len(grid))
    check_destinations(output, plot)
    with Console(quiet) as console:
        if request.engine == "cme":
            columns = _law_columns(model, grid)
        else:
            asked = grid if request.track or len(grid) == 1 else np.repeat(grid, count)[:, None]
            runs = compile_simulator(model, settings=settings).run(
                _constants(model),
                count if asked.ndim == 1 else len(asked),
                asked,
                stream,
                cores,
                progress=partial(console.progress, "Simulating"),
            )
            columns = _cell_columns(model, runs, asked, stream)
            for warning in (*runs.warnings, *_low_counts(model, runs, asked)):
                warnings.warn(warning, SimulationWarning, stacklevel=3)
            if request.seed is None and _is_random(model):
                console.note(f"Seed: {stream.seed}")
    write_files(model, columns, output, plot)
    return columns, stream.seed


def _prepared(model: Model | PathArgument, request: Request) -> Model:
    if isinstance(model, str | PathLike):
        model = load(model, index=request.index)
    elif not isinstance(model, Model):
        raise OptionError(f"`simulate` needs a model or a path, not {type(model).__name__}")
    elif request.index:
        raise OptionError("`index` applies when a model is read; give it to `load` or `parse`")
    (model,) = options.with_settings([model], request.set, request.engine)
    if request.species:
        model = replace(model, observables=model.every_species)
    if not model.measured:
        raise ModelError(f"{model.name} has no species and observes nothing")
    needed: list[Parameter | Input] = [*model.parameters, *(i for i in model.inputs if not i.law)]
    for declared in needed:
        if declared.value is None:
            cure = f"write `{declared.name} = ...` in the model, or `--set {declared.name}=...`"
            raise ModelError(
                f"`{declared.name}` has no value to simulate with", declared.span, cure
            )
    return model


def _default_times(model: Model) -> Floats:
    if (model.steady_start or not model.species) and not depends_on_time(model):
        return np.zeros(1)
    cure = "for example `--times 10`, `--times 2,6,10` or `--times 0:50:1`"
    raise OptionError(f"{model.name} changes with time, so it needs `--times`", help=cure)


def _settings(model: Model, max_events: int | None, step: float | None) -> Settings:
    if step is not None and model.dynamics != "langevin":
        raise OptionError("--step applies to the Langevin equation only", help="add `--engine cle`")
    if step is not None and (step := options.real_number(step, "--step")) <= 0:
        raise OptionError(f"--step must be above zero, not {step:g}")
    limit = MAX_EVENTS if max_events is None else max_events
    limit = options.whole_number(limit, "--max-events", 1, 10**15)
    return Settings(limit, step)


def _is_random(model: Model) -> bool:
    drawn = any(given.law for given in model.inputs) or any(o.noise for o in model.measured)
    return drawn or model.dynamics != "ode"


def _count_cells(model: Model, cells: int | None, times: int) -> int:
    if cells is None:
        differ = model.dynamics != "ode" or any(given.law for given in model.inputs)
        cells = DEFAULT_CELLS if differ else 1
    cells = options.whole_number(cells, "--cells", 1)
    size = cells * times * (len(model.species) + len(model.measured) + len(model.inputs) + 2)
    if size > MAX_VALUES:
        raise OptionError(
            f"{cells:,} cells at {times:,} times make {size:,} values; the limit is {MAX_VALUES:,}",
            help="simulate fewer at once, with a seed for each part",
        )
    return cells


def _constants(model: Model) -> Floats:
    return constants_for(model, np.array([[p.value for p in model.fitted]], dtype=np.float64))


def _cell_columns(model: Model, runs: Runs, times: Floats, stream: Stream) -> Columns:
    runs.raise_first_failure()
    observed, failures = measure(model, model.measured, runs, times, stream.child("noise"))
    if failures:
        raise failures[0]()
    shape = runs.amounts.shape[1:3]
    columns = {
        "cell": np.repeat(np.arange(1, shape[0] + 1), shape[1]),
        "time": np.broadcast_to(times, shape).flatten(),
    }
    for observable, values in zip(model.measured, observed, strict=True):
        counted = (
            observable.noise.name in ("binomial", "poisson")
            if observable.noise
            else model.dynamics == "jump"
        )
        _add(columns, observable.name, _as_counts(values.ravel()) if counted else values.flatten())
    for given in model.inputs:
        values = np.broadcast_to(runs.constants[given.name][0, :, None], shape)
        _add(columns, given.name, values.flatten())
    return columns


def _law_columns(model: Model, times: Floats) -> Columns:
    from crnlang.backends.cme.whole_law import whole_laws

    inputs = {given.name: given.value for given in model.inputs if given.value is not None}
    laws = whole_laws(model, _constants(model)[0], times.tolist(), inputs)
    outcomes, probabilities = (np.concatenate(parts) for parts in zip(*laws, strict=True))
    columns = {
        "time": np.repeat(times, [len(law[1]) for law in laws]),
        "probability": probabilities,
    }
    for observable, values in zip(model.measured, outcomes.T, strict=True):
        _add(columns, observable.name, _as_counts(values))
    columns["probability"] = columns.pop("probability")
    return columns


def _add(columns: Columns, name: str, values: Any) -> None:
    """A name that is taken, such as `time`, gains an underscore."""
    while name in columns:
        name += "_"
    columns[name] = values


def _as_counts(values: Floats) -> Any:
    """Integers where every value is whole, so that a file shows 7 and not 7.0."""
    with np.errstate(invalid="ignore"):
        counts = values.astype(np.int64)
    return counts if np.array_equal(counts, values) else values.copy()


def _low_counts(model: Model, runs: Runs, times: Floats) -> Sequence[str]:
    if model.dynamics != "langevin":
        return ()
    changing = {name for reaction in model.reactions for name in reaction.change}
    later = np.broadcast_to(times, runs.amounts.shape[1:3]) > 0
    low = []
    for declared, amounts in zip(model.species, np.moveaxis(runs.amounts[0], -1, 0), strict=True):
        seen = amounts if model.steady_start else amounts[later]
        start = evaluate(declared.initial, runs.constants)
        starts_low = not model.steady_start and ((start > 0) & (start < _LOW_COUNT)).any()
        stays_low = seen.any() and np.count_nonzero(seen < _LOW_COUNT) > seen.size / 10
        if declared.name in changing and (starts_low or stays_low):
            low.append(f"`{declared.name}`")
    if not low:
        return ()
    names = ", ".join(low[:5]) + (f" and {len(low) - 5} more" if len(low) > 5 else "")
    return (
        f"counts of {names} are too low for the Langevin equation (under {_LOW_COUNT}); "
        "`--engine ssa` is exact",
    )
