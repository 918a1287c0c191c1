"""`crnlang.discover`: SLInG on any Python function."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import sympy

from crnlang.errors import ModelError, OptionError
from crnlang.inference.protocols import Context
from crnlang.inference.sling.distance import SquaredErrors, distance_problem
from crnlang.inference.sling.function import BatchFunction
from crnlang.inference.sling.method import space_of
from crnlang.inference.sling.running import find_links
from crnlang.model.names import split_name
from crnlang.model.network import Law, Model, Parameter
from crnlang.model.parsing import parse
from crnlang.model.priors import Prior
from crnlang.plugins import installed
from crnlang.results.assessment import assess
from crnlang.results.fit import Fit
from crnlang.results.records import Run
from crnlang.streams import Stream
from crnlang.workflow.console import Console
from crnlang.workflow.options import checked_options
from crnlang.workflow.settings import choose_seed, count_workers, one_blas_thread

_EXAMPLE = 'write priors as {"a": "sparse(-5, 5)", "k": "loguniform(0.1, 10)"}'


def discover(
    distance: Callable[..., Any],
    priors: Mapping[str, str | Prior] | Sequence[str | Prior],
    *,
    tolerance: float | Sequence[float] | None = None,
    draws: int = 1000,
    seed: int | None = None,
    workers: int = 1,
    vectorized: bool = False,
    max_evaluations: int | None = None,
    max_time: float | None = None,
    quiet: bool = False,
) -> Fit:
    """Find which parameters are needed to make `distance` small.

    `priors` maps names to priors, such as `"sparse(-5, 5)"`; a plain list is named `theta[0]`,
    `theta[1]`, and so on. `distance` receives one array in that order, which can also be indexed
    by name; a function whose arguments are those names receives them as keywords. It returns a
    distance, where 0 is perfect, or an array of signed errors, which is more informative. NaN and
    inf reject. With `vectorized`, it receives a row for each particle and answers for each.
    `workers` above 1 calls it from that many threads.
    """
    if not callable(distance):
        raise OptionError("`distance` must be a function", help="call discover(distance, priors)")
    model = Model(parameters=tuple(_parameters(priors)), name="discover")
    options = checked_options(
        tolerance=tolerance, draws=draws, max_evaluations=max_evaluations, max_time=max_time
    )
    seed, workers, space = choose_seed(seed), count_workers(workers), space_of(model, options)
    scorer = SquaredErrors(BatchFunction(distance, model.constant_names, vectorized, workers))
    with Console(quiet) as console, one_blas_thread():
        context = Context(Stream(seed), workers, progress=console.progress)
        problem = distance_problem(space, scorer, options, context)
        posterior = find_links(model.fitted, space, problem, options, context)
    settings = {"method": "sling", **dataclasses.asdict(options)}
    run = Run.of([model], seed=seed, options=settings, data_hash=None)
    return Fit(run, [assess([model], None, [posterior], method="sling")])


def _parameters(priors: object) -> Iterable[Parameter]:
    if isinstance(priors, Mapping):
        named = {str(name): prior for name, prior in priors.items()}
    elif isinstance(priors, list | tuple):
        named = {f"theta[{position}]": prior for position, prior in enumerate(priors)}
    else:
        raise OptionError("`priors` must be a dict or a list", help=_EXAMPLE)
    for name, prior in named.items():
        yield Parameter(name, None, _law(name, prior), tuple(split_name(name)[1]))


def _law(name: str, prior: object) -> Law:
    place = f"the prior of {name}"
    if isinstance(prior, str):
        law = parse(f"param x ~ {' '.join(prior.split())}", file=place).parameters[0].prior
        assert law is not None
        return law
    for written, point in installed("prior").items():
        if dataclasses.is_dataclass(prior) and type(prior) is point.load():
            values = (getattr(prior, field.name) for field in dataclasses.fields(prior))
            return Law(written, tuple(map(sympy.Float, values)))
    raise ModelError(f"a {type(prior).__name__} is not one of crnlang's priors", place, _EXAMPLE)
