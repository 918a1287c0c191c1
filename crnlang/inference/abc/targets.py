"""How ABC weighs a particle: by the default distance, or by a named one."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.backends.rows import label_rows
from crnlang.inference.abc.blocks import Simulations
from crnlang.inference.abc.summaries import Basis, Cells
from crnlang.inference.abc.trend import Trend
from crnlang.inference.comparison import Distance, Features
from crnlang.observations import Observations
from crnlang.streams import Stream

_FIRST_CELLS = 24
_STAGE_GROWTH = 4
_CELLS_IN_CACHE = 1 << 14
_EMPTY_TAIL = 0.05  # Keeps the slope of a tail's root finite.


@dataclass(frozen=True)
class Yardstick:
    """Turns simulated cells into a distance from the data, in standard errors.

    With `directions`, only they count, unless the rest is further off than `allowance`: a
    particle far from those that chose the directions could match them by chance.
    """

    basis: Basis
    whitening: Floats  # (block, feature, feature)
    typical_tails: Floats  # (block, tail)
    directions: Floats | None = None  # (block * feature, direction), orthonormal.
    allowance: float = 0.0
    rescaling: Floats | None = None  # (direction, direction): a last correction of their noise.

    @property
    def dimension(self) -> int:
        if self.directions is None:
            return math.prod(self.whitening.shape[:2])
        return int(self.directions.shape[1])

    def whitened(self, simulated: Floats, observed: Floats) -> Floats:
        """The gaps between (particle, block, feature) sums, as (particle, block * feature)."""
        gaps, tails = simulated - observed, self.typical_tails.shape[1]
        # A tail's noise grows with its size. Between roots, a law that could never give the data's
        # outliers stands as far off as it should.
        ours, theirs = (np.sqrt(sums[..., :tails] + _EMPTY_TAIL) for sums in (simulated, observed))
        gaps[..., :tails] = 2 * np.sqrt(self.typical_tails + _EMPTY_TAIL) * (ours - theirs)
        by_block = gaps.transpose(1, 0, 2) @ self.whitening.transpose(0, 2, 1)
        return by_block.transpose(1, 0, 2).reshape(len(gaps), -1)

    def offsets(self, whitened: Floats) -> tuple[Floats, Floats]:
        """The gaps along the directions, and the square of the rest beyond its allowance."""
        along = whitened if self.directions is None else whitened @ self.directions
        rest = (whitened**2).sum(axis=1) - (along**2).sum(axis=1)
        along = along if self.rescaling is None else along @ self.rescaling
        return along, np.maximum(rest - self.allowance, 0)


def _stage_sizes(sizes: Ints) -> list[Ints]:
    """The rows of each block that have been simulated after each stage."""
    stages = [sizes]
    while stages[0].max() > 1 and stages[0].sum() >= _STAGE_GROWTH * _FIRST_CELLS:
        stages.insert(0, -(-stages[0] // _STAGE_GROWTH))
    return stages


class Nearness:
    """A Gaussian kernel on a yardstick's distance, which adds the tolerance's square in variance.

    Cells are simulated in stages. A particle stops once its distance stands clear of the noise of
    the cells so far, so only those near the data cost a whole data set.
    """

    def __init__(
        self,
        simulations: Simulations,
        yardstick: Yardstick,
        labels: Ints,
        data: Observations,
        trend: Trend | None = None,
        traded: float = 0.0,
    ) -> None:
        """The variance `traded` moves from the scatter around `trend` into the kernel."""
        self._simulations, self._yardstick = simulations, yardstick
        self._labels, self._data = labels, data
        self._trend, self.traded = trend, traded
        self._sizes = _stage_sizes(np.bincount(labels))
        # Twice, for both sides are noisy, a chi-square that is passed about once in a thousand.
        self._clear = 2 * (yardstick.dimension + 4.5 * math.sqrt(yardstick.dimension) + 6)

    def score(self, particles: Floats, stream: Stream, ceiling: float, workers: int) -> Floats:
        basis = self._yardstick.basis
        squares, live = np.empty(len(particles)), np.arange(len(particles))
        sums, seen = np.zeros((len(particles), 1, 1)), np.zeros((1, 1))
        for number, (cells, scale) in enumerate(self._stages(ceiling, stream.child("rows"))):
            request = particles[live], cells.rows, stream.child(number), workers
            summary = partial(simulated_sums, basis, cells)
            sums = sums + self._simulations.summarise(summary, *request)
            seen = seen + observed_sums(basis, self._data, cells)
            with np.errstate(all="ignore"):
                gaps = self._yardstick.whitened(sums * scale[:, None], seen * scale[:, None])
                squares[live] = self._squares(particles[live], gaps, whole=scale.max() == 1)
            near = squares[live] <= self._clear * scale.max()
            live, sums = live[near], sums[near]
            if not len(live):
                break
        return np.sqrt(squares)[:, None]

    def _squares(self, particles: Floats, gaps: Floats, whole: bool) -> Floats:
        """The trend and the allowance hold for `whole` data sets, and not for parts of them."""
        offsets, excess = self._yardstick.offsets(gaps)
        if whole and self._trend and self.traded:
            return self._trend.squares(particles, offsets, self.traded) + excess
        return np.asarray((offsets**2).sum(axis=1) + whole * excess)

    def _stages(self, ceiling: float, stream: Stream) -> Iterator[tuple[Cells, Floats]]:
        """Each stage's rows, and for each block all of its rows over those so far.

        They are drawn anew for each batch, so that an odd first few cannot mislead a whole run.
        """
        labels, data, whole = self._labels, self._data, self._sizes[-1]
        shuffled = Cells.of(stream.generator().permutation(len(data)), labels, data)
        ranks = np.arange(len(data)) - shuffled.starts[shuffled.blocks]
        # Particles are proposed within a few tolerances: a stage that would stop none is no use.
        reach = 4 * self._yardstick.dimension * (ceiling**2 + self.traded)
        useful = [size for size in self._sizes[:-1] if self._clear * (whole / size).max() < reach]
        for low, high in itertools.pairwise([0 * whole, *useful, whole]):
            chosen = (low[shuffled.blocks] <= ranks) & (ranks < high[shuffled.blocks])
            yield Cells.of(shuffled.rows[chosen], labels, data), whole / high

    def log_weights(self, scores: Floats, level: float) -> Floats:
        return -0.5 * scores[:, 0] ** 2 / (level**2 + self.traded)


def observed_sums(basis: Basis, data: Observations, cells: Cells) -> Floats:
    """(block, feature)"""
    sums: Floats = basis.sums(np.nan_to_num(data.values[None, cells.rows]), cells)[0]
    return sums


def simulated_sums(basis: Basis, cells: Cells, values: Floats) -> Floats:
    return _in_cache(partial(basis.sums, cells=cells), values)


def _in_cache(work: Callable[[Floats], Floats], values: Floats) -> Floats:
    step = max(1, _CELLS_IN_CACHE // values.shape[1])
    return np.concatenate([work(values[i : i + step]) for i in range(0, len(values), step)])


@dataclass(frozen=True)
class _Group:
    rows: slice
    observables: Ints
    features: Features
    means: Floats
    errors: Floats


class Threshold:
    """Accepts a particle if no block of its simulated data is further off than the tolerance."""

    def __init__(
        self, simulations: Simulations, distance: Distance, labels: Ints, data: Observations
    ) -> None:
        self._simulations = simulations
        self._norm = np.max if distance.norm == "max" else np.sum
        labels, _ = label_rows([labels, *np.isnan(data.values).T])
        self._rows = np.argsort(labels, kind="stable")
        sizes, self._groups = np.bincount(labels), []
        for end, size in zip(np.cumsum(sizes), sizes, strict=True):
            rows = slice(end - size, end)
            values = data.values[self._rows[rows]]
            observables = np.flatnonzero(~np.isnan(values[0]))
            seen, counts = np.unique(values[:, observables], axis=0, return_counts=True)
            features = distance.features(seen, counts.astype(np.float64))
            table = features(seen)
            means = counts @ table / size
            errors = np.sqrt(counts @ (table - means) ** 2) / size
            self._groups.append(_Group(rows, observables, features, means, errors))

    @property
    def unit(self) -> float:
        """The sampling error, in the distance's own units."""
        return max(float(self._norm(group.errors)) for group in self._groups) or 1.0

    def score(self, particles: Floats, stream: Stream, ceiling: float, workers: int) -> Floats:
        summary = partial(_in_cache, self._distances)
        return self._simulations.summarise(summary, particles, self._rows, stream, workers)[:, None]

    def log_weights(self, scores: Floats, level: float) -> Floats:
        return np.where(scores[:, 0] <= level, 0.0, -np.inf)

    def _distances(self, values: Floats) -> Floats:
        distances = np.full(len(values), np.nan)
        sound = ~np.isnan(values[:, 0, 0])
        values, largest = values[sound], np.zeros(sound.sum())
        for group in self._groups if sound.any() else ():
            own = values[:, group.rows][..., group.observables]
            table = group.features(own.reshape(-1, own.shape[-1]))
            means = table.T.reshape(-1, *own.shape[:2]).mean(axis=2).T
            largest = np.maximum(largest, self._norm(np.abs(means - group.means), axis=1))
        distances[sound] = largest
        return distances
