"""SFABC's targets: the chance that a resampling of the data lies within the tolerance of a law."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from crnlang.arrays import Floats
from crnlang.backends.cme.statistics import Relaxation, Targets
from crnlang.backends.cme.tight import ConvergedRelaxation
from crnlang.inference.principal import GUARDS
from crnlang.model.constants import constants_for
from crnlang.model.network import Model
from crnlang.streams import Stream

_FARTHEST = 30.0  # Standard errors, beyond which a normal tail nears underflow.


@dataclass(frozen=True)
class Feasibility:
    """By counting. Scores are the distances, by block and resampling, then a law's statistics."""

    model: Model
    relaxation: Relaxation
    pool: Floats
    blocks: int
    count: int

    def score(self, particles: Floats, stream: Stream, ceiling: float, workers: int) -> Floats:
        firsts = stream.generator().integers(len(self.pool) - self.count, size=len(particles))
        constants = constants_for(self.model, particles)
        nearest = self.relaxation.nearest(
            constants, Targets(self.pool, firsts, self.count), ceiling, workers
        )
        scores = np.hstack([nearest.distances.reshape(len(particles), -1), nearest.statistics])
        scores[np.isnan(scores).any(axis=1)] = np.nan
        return scores

    def log_weights(self, scores: Floats, level: float) -> Floats:
        # Blocks are resampled independently, so their shares multiply.
        accepted = (scores[:, : self.blocks * self.count] <= level).reshape(
            -1, self.blocks, self.count
        )
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(np.count_nonzero(accepted, axis=2) / self.count).sum(axis=1))


@dataclass(frozen=True)
class NormalFeasibility:
    """In closed form, for learnt statistics, whose resamplings are near independent unit normals.

    Counting fails as they grow many: with eight, one resampling in 600 comes within 0.6 of even
    the best law. Scores are the least tolerance that gives any weight, and then each gap.
    """

    model: Model
    relaxation: ConvergedRelaxation
    centre: Floats

    def score(self, particles: Floats, stream: Stream, ceiling: float, workers: int) -> Floats:
        points = self.relaxation.points(constants_for(self.model, particles), workers)
        gaps, guards = np.hsplit(np.abs(points - self.centre), [-GUARDS])
        return np.column_stack([np.maximum(guards.max(axis=1), gaps.max(axis=1) - _FARTHEST), gaps])

    def log_weights(self, scores: Floats, level: float) -> Floats:
        gaps = scores[:, 1:]
        with np.errstate(divide="ignore"):
            logs = np.log(special.ndtr(level - gaps) - special.ndtr(-level - gaps)).sum(axis=1)
        return np.where(scores[:, 0] <= level, logs, -np.inf)
