"""Take out the error that common random numbers freeze into a small simulation.

At each anchor, a particle that fits well, a large simulation measures that error. Other particles
borrow the errors of the anchors whose simulated cells are most like their own: having met the same
noise in the same way, they err alike. One anchor would not do, as it would favour its own topology.
"""

from dataclasses import dataclass

import numpy as np

from crnlang.arrays import Floats


@dataclass(frozen=True)
class Anchors:
    """Those of one group of rows."""

    scales: Floats  # (observable, 1)
    cells: Floats  # (value, anchor): each anchor's small simulation, flattened and scaled.
    errors: Floats  # (anchor, summary): the small simulation's summaries, less the large one's.

    @classmethod
    def of(cls, tables: Floats, errors: Floats) -> "Anchors":
        spread = tables.std(axis=(0, 1))[:, None]
        scales = 1 / np.where(spread > 0, spread, 1.0)
        return cls(scales, _flattened(tables, scales).T, errors)

    def errors_at(self, tables: Floats) -> Floats:
        """By Shepard's interpolation, which is smooth, and exact at the anchors."""
        with np.errstate(all="ignore"):
            # A product for each particle, so that the rounding does not depend on the batch.
            own = _flattened(tables, self.scales)[:, None]
            gaps = own @ own.transpose(0, 2, 1) - 2 * own @ self.cells + (self.cells**2).sum(axis=0)
            weights = np.maximum(gaps, 1e-6) ** -2.0
            return np.asarray((weights @ self.errors)[:, 0] / weights.sum(axis=2))


def _flattened(tables: Floats, scales: Floats) -> Floats:
    return (tables.transpose(0, 2, 1) * scales).reshape(len(tables), -1)
