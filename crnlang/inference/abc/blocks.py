"""Which rows ABC summarises together, and the simulation of rows in bounded memory."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.backends.rows import label_rows
from crnlang.backends.simulation.predictor import Predictor
from crnlang.backends.simulation.protocols import Settings
from crnlang.backends.threads import slices
from crnlang.model.network import Model
from crnlang.model.structure import is_stationary
from crnlang.observations import Observations
from crnlang.streams import Stream

MAX_BLOCKS = 64
# Events for each cell, past which a simulation is a counted failure. Between these bounds a whole
# data set gets `EVENTS_PER_DATA_SET`, which is about a second of work.
EVENTS_PER_CELL = (200_000, 10_000_000)
EVENTS_PER_DATA_SET = 200_000_000

_TIME_BINS, _INPUT_BINS = 12, 4
_VALUES_PER_CALL = 1 << 20


def label_blocks(models: Sequence[Model], data: Observations) -> Ints:
    """(row,): rows share a block if they share a time and inputs or, where those are many, a bin.

    Every row is simulated at its own time and inputs, so bins cost precision and never bias.
    """
    columns = [(column, _INPUT_BINS) for column in data.inputs.values()]
    if data.times is not None and not all(map(is_stationary, models)):
        columns.append((data.times, _TIME_BINS))
    distinct = [len(np.unique(column)) for column, _ in columns]
    bins = [n if n <= MAX_BLOCKS else most for n, (_, most) in zip(distinct, columns, strict=True)]
    while True:
        binned = [
            column if count == whole else _bin(column, count)
            for (column, _), count, whole in zip(columns, bins, distinct, strict=True)
        ]
        labels, _ = label_rows([np.zeros(len(data)), *binned])
        if labels.max() < MAX_BLOCKS:
            return labels
        bins[int(np.argmax(bins))] //= 2


def _bin(column: Floats, count: int) -> Ints:
    return np.searchsorted(np.quantile(column, np.arange(1, count) / count), column)


class Simulations:
    def __init__(self, model: Model, data: Observations) -> None:
        events = int(np.clip(EVENTS_PER_DATA_SET // len(data), *EVENTS_PER_CELL))
        self.settings = Settings(max_events=events)
        self.predict = Predictor(model, data, self.settings).predict
        self._width = len(model.species) + len(data.names)

    def summarise(
        self,
        summary: Callable[[Floats], Floats],
        particles: Floats,
        rows: Ints,
        stream: Stream,
        workers: int,
    ) -> Floats:
        """`summary` of (particle, row, observable) values, a part of the particles at a time."""

        def parts() -> Iterator[Floats]:
            size = max(1, 4 * _VALUES_PER_CALL // (len(rows) * max(self._width, 8)))
            for part in slices(len(particles), size):
                values = self.predict(particles[part], rows, stream.child(part.start), workers)
                with np.errstate(all="ignore"):
                    yield summary(values)

        return np.concatenate(list(parts()))
