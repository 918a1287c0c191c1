"""The summaries behind ABC's default distance: sums over cells, in units of their own noise."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crnlang.arrays import Bools, Floats, Ints
from crnlang.observations import Observations

_MOST_PAIRED = 16  # Observables; with more, their products are left out.
_FEW_CELLS = 8  # In a typical block: too few to show more than a mean and a spread.
_FEW_SUMMARIES = 8  # So few that more cost little.
_CELLS_FOR_A_TAIL = 50  # In a typical block.
_TAIL_START = 1.5  # Standard deviations above the mean.
_RIDGE = 1e-3  # Of one cell's variance, so that nearly equal features add no wild direction.


@dataclass(frozen=True)
class Cells:
    """Rows of the data, block after block."""

    rows: Ints
    blocks: Ints
    present: Bools  # (row, observable)

    @staticmethod
    def of(rows: Ints, labels: Ints, data: Observations) -> "Cells":
        rows = rows[np.argsort(labels[rows], kind="stable")]
        return Cells(rows, labels[rows], ~np.isnan(data.values[rows]))

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.blocks)

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.counts) - self.counts


def has_few_cells(counts: Ints) -> bool:
    return bool(np.median(counts) < _FEW_CELLS)


@dataclass(frozen=True)
class Recipe:
    """Which features a cell has, beyond its standardised scores themselves.

    Moments stop at the third: the noise of higher ones changes too much with the parameters.
    """

    rooted: Bools  # The square root evens out the noise of amounts, but distorts signed values.
    products: tuple[tuple[int, ...], ...]  # Each extends an earlier one by one observable.
    bumps: bool = False  # Two more for each observable, which see the middle of its law.
    tails: bool = False  # One more for each, which sees its largest values. These come first.

    @staticmethod
    def choose(data: Observations, counts: Ints, unknowns: int) -> "Recipe":
        """`counts` are the cells in each block."""
        observables, rooted = len(data.names), np.nanmin(data.values, axis=0, initial=0) >= 0
        own = range(observables)
        if has_few_cells(counts):
            return Recipe(rooted, tuple((i, i) for i in own))
        mixed = 3 if observables <= 2 else 2 if observables <= _MOST_PAIRED else 1
        products = tuple(
            product
            for degree in (2, 3)
            for product in (
                itertools.combinations_with_replacement(own, degree)
                if degree <= mixed
                else ((i,) * degree for i in own)
            )
        )
        few = len(counts) * (observables + len(products)) < max(unknowns, _FEW_SUMMARIES)
        return Recipe(rooted, products, few, few and bool(np.median(counts) >= _CELLS_FOR_A_TAIL))


@dataclass(frozen=True)
class Basis:
    """A missing value scores 0, in the data and in simulations alike, and so drops out of each."""

    centres: Floats  # (block, observable)
    spreads: Floats
    recipe: Recipe

    @staticmethod
    def around(values: Floats, cells: Cells, recipe: Recipe) -> "Basis":
        """For (replicate, row, observable) values, observed or simulated."""
        roots = np.where(cells.present, np.where(recipe.rooted, _roots(values), values), 0.0)
        counts = np.add.reduceat(cells.present, cells.starts, dtype=np.float64) * len(values)
        centres = np.add.reduceat(roots.sum(axis=0), cells.starts) / np.maximum(counts, 1)
        squares = (cells.present * (roots - centres[cells.blocks]) ** 2).sum(axis=0)
        # A block of one cell, or of equal cells, borrows a spread from the data as a whole.
        overall = np.sqrt((roots**2).mean(axis=(0, 1)))
        borrowed = np.where(overall > 0, 0.1 * overall, 1.0) ** 2
        variances = (np.add.reduceat(squares, cells.starts) + borrowed / len(values)) / np.maximum(
            counts, 1
        )
        return Basis(centres, np.sqrt(variances), recipe)

    def features(self, values: Floats, cells: Cells) -> Iterator[Floats]:
        """Each as (replicate, row)."""
        scores = [self._scores(values, cells, index) for index in range(values.shape[-1])]
        if self.recipe.tails:
            yield from (np.maximum(score - _TAIL_START, 0) ** 2 for score in scores)
        for score in scores:
            yield score
            if self.recipe.bumps:
                yield (bump := 1 / (1 + score**2))
                yield score * bump
        known: dict[tuple[int, ...], Floats] = {(i,): score for i, score in enumerate(scores)}
        for product in self.recipe.products:
            feature = known[product[:-1]] * known[product[-1:]]
            if len(product) == 2:
                known[product] = feature
            yield feature

    def sums(self, values: Floats, cells: Cells) -> Floats:
        """(replicate, block, feature)"""
        filled = np.flatnonzero(cells.counts)
        starts = cells.starts[filled]
        totals = [np.add.reduceat(f, starts, axis=1) for f in self.features(values, cells)]
        sums = np.zeros((len(values), len(self.centres), len(totals)))
        sums[:, filled] = np.stack(totals, axis=-1)
        return sums

    def table(self, values: Floats, cells: Cells) -> Floats:
        """(replicate, row, feature)"""
        return np.stack(list(self.features(values, cells)), axis=-1)

    def typical_tails(self, table: Floats, cells: Cells, sizes: Ints) -> Floats:
        """(block, tail): from `table`, the mean sum over `sizes` cells in each block."""
        tails = table[..., : self.centres.shape[1] * self.recipe.tails].mean(axis=0)
        return np.add.reduceat(tails, cells.starts) * (sizes / cells.counts)[:, None]

    def _scores(self, values: Floats, cells: Cells, index: int) -> Floats:
        own = _roots(values[..., index]) if self.recipe.rooted[index] else values[..., index]
        weights = cells.present[:, index] / self.spreads[cells.blocks, index]
        return np.asarray((own - self.centres[cells.blocks, index]) * weights)


def _roots(values: Floats) -> Floats:
    return np.copysign(np.sqrt(np.abs(values)), values)


def whitening(deviations: Floats, cells: Cells, sizes: Ints) -> Floats:
    """(block, feature, feature): to unit variance, for sums over `sizes` cells in each block.

    `deviations` is (replicate, row, feature), and has the covariance of one cell's features.
    """
    maps = []
    for own, size in zip(np.split(deviations, cells.starts[1:], axis=1), sizes, strict=True):
        own = own.reshape(-1, own.shape[-1])
        # What few cells cannot show may still vary by one cell's worth.
        covariance = own.T @ own / len(own) + (_RIDGE + 1 / len(own)) * np.eye(own.shape[1])
        maps.append(np.linalg.inv(np.linalg.cholesky(size * covariance)))
    return np.array(maps)
