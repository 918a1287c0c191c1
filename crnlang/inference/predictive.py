"""New data sets drawn from a posterior, for the check of fit and the plots."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.inference.protocols import Context
from crnlang.observations import Observations
from crnlang.posterior import Posterior, Predictive
from crnlang.streams import Stream

# The check's power comes from its rows, and its cost from rows times replicates.
_MOST_ROWS = 10_000
_LEAST_REPLICATES, _MOST_REPLICATES = 20, 40
_SIMULATED_ROWS = 80_000


def with_predictive(
    posterior: Posterior,
    predict: Callable[[Floats, Ints, Stream, int], Floats],
    data: Observations,
    context: Context,
) -> Posterior:
    if not len(posterior.draws):
        return posterior
    stream = context.stream.child("predictive")
    rows = np.arange(len(data))
    if len(rows) > _MOST_ROWS:
        rows = np.sort(
            stream.child("rows").generator().choice(len(data), _MOST_ROWS, replace=False)
        )
    replicates = np.clip(_SIMULATED_ROWS // len(rows), _LEAST_REPLICATES, _MOST_REPLICATES)
    particles = posterior.draws[np.arange(replicates) % len(posterior.draws)]
    values = predict(particles, rows, stream, context.workers)
    return replace(posterior, predictive=Predictive(rows, values))
