"""From simulated amounts to what is observed, measurement noise included."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.simulation import failures
from crnlang.backends.simulation.draws import draw
from crnlang.backends.simulation.protocols import Failure, Runs
from crnlang.model.evaluation import evaluate
from crnlang.model.network import Model, Observable
from crnlang.streams import Stream


def measure(
    model: Model,
    observables: Sequence[Observable],
    runs: Runs,
    times: Floats,
    stream: Stream,
    common_noise: bool = False,
) -> tuple[list[Floats], dict[int, Failure]]:
    """Each observable as (row, cell, time), and the rows that have failed, here or before."""
    shape = runs.amounts.shape[:-1]
    amounts = dict(zip(model.species_names, np.moveaxis(runs.amounts, -1, 0), strict=True))
    values = {name: column[..., None] for name, column in runs.constants.items()} | amounts
    values["t"] = np.asarray(times, dtype=np.float64)
    columns, failed = [], dict(runs.failures)
    for observable in observables:
        if (name := getattr(observable.value, "name", None)) in amounts:
            columns.append(amounts[name])
            continue
        arguments = [evaluate(expression, values) for expression in observable.expressions]
        if law := observable.noise:
            if model.dynamics != "jump" and law.name in ("binomial", "poisson"):
                # A continuous amount may stray just below zero, where it gives no counts.
                arguments[0] = np.maximum(arguments[0], 0)
            column = draw(law.name, arguments, shape, stream.child(observable.name), common_noise)
            explain = partial(failures.invalid_law, observable.name, law)
        else:
            column = np.broadcast_to(arguments[0], shape)
            explain = partial(failures.invalid_observable, model, observable.name, observable.value)
        columns.append(column)
        faulty = ~np.isfinite(column)
        for row in np.flatnonzero(faulty.any(axis=(1, 2))).tolist():
            if row not in failed:
                place = (row, *np.argwhere(faulty[row])[0])
                found = {n: float(np.broadcast_to(v, shape)[place]) for n, v in values.items()}
                failed[row] = partial(explain, found)
    return columns, failed
