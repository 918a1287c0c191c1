"""New data sets drawn from a posterior, for the check of fit and the plots."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.inference.protocols import Context
from crnlang.observations import Observations
from crnlang.posterior import Posterior, Predictive
from crnlang.streams import Stream

_REPLICATES = 40
_MOST_ROWS = 2000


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
    particles = posterior.draws[np.arange(_REPLICATES) % len(posterior.draws)]
    values = predict(particles, rows, stream, context.workers)
    return replace(posterior, predictive=Predictive(rows, values))
