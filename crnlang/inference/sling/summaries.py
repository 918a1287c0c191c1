"""Summaries of tables of cells: means of products of their columns, up to the third degree."""

import itertools
from dataclasses import dataclass

import numpy as np

from crnlang.arrays import Bools, Floats, Ints
from crnlang.observations import Observations

LEAST_GROUP = 40  # Rows that share a time and inputs. Rarer conditions are pooled.
MAX_GROUPS = 24
_ROWS_FOR_COVARIANCE = 20_000
_LEAST_HEAP = 5  # Cells.
_EDGE = 1.5  # In SDs below the mean of the cells that are not in the heap.
_ROWS_PER_SUMMARY = 4  # With fewer, the summaries' covariance is too noisy to invert.


def group_rows(data: Observations) -> list[tuple[Ints, Floats]]:
    """The rows of each common condition; then the rest, with their conditions as covariates."""
    known = [] if data.times is None else [data.times]
    conditions = np.column_stack([np.zeros(len(data)), *known, *data.inputs.values()])
    _, labels, counts = np.unique(conditions, axis=0, return_inverse=True, return_counts=True)
    labels, common = labels.ravel(), np.flatnonzero(counts >= LEAST_GROUP)
    if len(common) > MAX_GROUPS:
        common = common[:0]
    if 0 < (~np.isin(labels, common)).sum() < LEAST_GROUP and len(common):
        common = np.delete(common, counts[common].argmin())  # So that the pool is large enough.
    groups = [np.flatnonzero(labels == label) for label in common]
    groups.append(np.flatnonzero(~np.isin(labels, common)))
    return [(rows, _ranked(conditions[rows])) for rows in groups if len(rows)]


def _ranked(conditions: Floats) -> Floats:
    """The columns that vary, as centred ranks with an SD near 1."""
    varying = conditions[:, np.ptp(conditions, axis=0) > 0]
    ranks = np.array([np.searchsorted(np.sort(column), column) for column in varying.T])
    ranks = ranks.reshape(-1, len(conditions))
    return np.asarray((ranks - ranks.mean(axis=1, keepdims=True)) * 12**0.5 / len(conditions)).T


@dataclass(frozen=True)
class Dropouts:
    """The columns with a heap of cells at their least value, and a gap before the others begin.

    That gap would swamp every moment. So it is closed, and the heap's share is a summary.
    """

    columns: Ints
    heaps: Floats  # (column, 1)
    edges: Floats  # Where the other values begin.

    @classmethod
    def of(cls, values: Floats) -> "Dropouts":
        found = []
        for column, own in enumerate(values.T):
            measured = own[~np.isnan(own)]
            rest = measured[measured > measured.min(initial=np.inf)]
            heaped = len(measured) - len(rest) >= _LEAST_HEAP
            if heaped and (rest % 1).any():  # Counts have no gap: their zeros are just low.
                edge = rest.mean() - _EDGE * rest.std()
                if measured.min() < edge and np.ptp(rest):
                    found.append((column, measured.min(), edge))
        columns, heaps, edges = np.reshape(found, (-1, 3)).T
        return cls(columns.astype(np.int64), heaps[:, None], edges[:, None])

    def split(self, columns: Floats) -> tuple[Floats, Floats]:
        """From (table, column, cell) to the same without gaps, and how far up each gap it lay."""
        own = columns[:, self.columns]
        if len(self.columns):
            columns = columns.copy()
            columns[:, self.columns] = np.maximum(own, self.edges)
        return columns, np.clip((own - self.heaps) / (self.edges - self.heaps), 0, 1)


@dataclass(frozen=True)
class Scaling:
    """Standardises each column; one that is skewed to the right, as counts are, after a root."""

    origin: Floats
    rooted: Bools
    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, values: Floats, roots: bool) -> "Scaling":
        filled = np.ma.masked_invalid(values)
        mean, spread = filled.mean(axis=0), filled.std(axis=0)
        rooted = np.ma.filled(((filled - mean) ** 3).mean(axis=0) > 0, False) & roots
        origin = np.ma.filled(filled.min(axis=0) - spread / 2, 0.0)
        raw = cls(origin, rooted, np.zeros(len(origin)), np.ones(len(origin)))
        scaled = np.ma.masked_invalid(raw.apply((values - origin).T).T)
        spread = np.ma.filled(scaled.std(axis=0), 0.0)
        centre = np.ma.filled(scaled.mean(axis=0), 0.0)
        return cls(origin, rooted, centre, np.where(spread > 0, spread, 1.0))

    def apply(self, columns: Floats) -> Floats:
        """In place, on (..., column, cell) measured from the origin, which spares precision."""
        for column in np.flatnonzero(self.rooted):
            values = columns[..., column, :]
            np.copysign(np.sqrt(np.abs(values)), values, out=values)
        columns -= self.centre[:, None].astype(columns.dtype)
        columns /= self.spread[:, None].astype(columns.dtype)
        return columns


class Moments:
    """The summaries of one group of rows.

    A missing value counts as zero after scaling, in the data and in every cell that is simulated
    for that row, so that both are summarised alike.
    """

    def __init__(self, values: Floats, covariates: Floats, published: bool) -> None:
        self._missing, self._covariates = np.isnan(values), covariates
        self._dropouts = Dropouts.of(values[:0] if published else values)
        self.scaling = Scaling.of(self._dropouts.split(values.T[None])[0][0].T, not published)
        measured = np.flatnonzero(~self._missing.all(axis=0)) + 1
        width = 1 + values.shape[1] + covariates.shape[1]
        products = _terms(measured, range(1 + values.shape[1], width), len(values), published)
        shares = [(0, 0, width + heap) for heap in range(len(self._dropouts.columns))]
        self.terms = np.array([*products, *shares], dtype=np.int64).reshape(-1, 3)
        self._pairs, self._pair_of = np.unique(self.terms[:, 1:], axis=0, return_inverse=True)

    def variables(self, values: Floats, rows: Ints) -> Floats:
        """From (table, cell, observable) to (table, variable, cell); variable 0 is the number 1."""
        count, observables = len(values), values.shape[2]
        width = 1 + observables + self._covariates.shape[1]
        columns, detected = self._dropouts.split(values.transpose(0, 2, 1))
        table: Floats = np.empty((count, width + detected.shape[1], len(rows)), np.dtype("float32"))
        table[:, 0] = 1
        measured = table[:, 1 : 1 + observables]
        np.subtract(columns, self.scaling.origin[:, None], out=measured)
        self.scaling.apply(measured)
        if self._missing.any():
            blank = self._missing[rows].T
            measured[:, blank] = detected[:, blank[self._dropouts.columns]] = 0
        table[:, 1 + observables : width], table[:, width:] = self._covariates[rows].T, detected
        return table

    def means(self, values: Floats, rows: Ints) -> Floats:
        """(table, summary), for cells that stand for the given rows of the group."""
        with np.errstate(over="ignore", invalid="ignore"):
            table = self.variables(values, rows)
            pairs = np.empty((len(table), len(self._pairs), len(rows)), table.dtype)
            for place, (one, other) in enumerate(self._pairs):
                np.multiply(table[:, one], table[:, other], out=pairs[:, place])
            sums = pairs @ table.transpose(0, 2, 1)
        return sums[:, self._pair_of.ravel(), self.terms[:, 0]].astype(np.float64) / len(rows)

    def covariance(self, values: Floats, rows: Ints) -> Floats:
        """Of one cell's products."""
        kept = slice(None, None, 1 + len(rows) // _ROWS_FOR_COVARIANCE)
        table = self.variables(values[None, kept], rows[kept])[0].astype(np.float64)
        return np.atleast_2d(np.cov(table[self.terms].prod(axis=1), bias=True))


def central(means: Floats, terms: Ints) -> Floats:
    """From means of products up to the second degree, to means and covariances."""
    firsts = np.zeros((len(means), terms.max() + 1))
    linear = terms[:, 1] == 0
    firsts[:, terms[linear, 2]] = means[:, linear]
    return np.asarray(means - firsts[:, terms[:, 1]] * firsts[:, terms[:, 2]])


def published_weights(moments: Moments, covariance: Floats, rows: int) -> Floats:
    """For SLInG's d² = (Σ Δmean² / se + Σ Δcov² / se) / cells, summed over the whole matrix."""
    terms, spread = moments.terms, moments.scaling.spread
    units = np.concatenate([[1], spread, np.ones(terms.max())])[terms].prod(axis=1)
    errors = units * np.sqrt(np.maximum(covariance.diagonal(), 1 / rows) / rows)
    copies = np.where((terms[:, 1] > 0) & (terms[:, 1] < terms[:, 2]), 2, 1)
    return np.asarray(units * np.sqrt(copies / errors / rows))


def _terms(measured: Ints, covariates: range, rows: int, published: bool) -> Ints:
    """The richest set of products that the rows can support, as sorted triples of variables."""
    triples = itertools.combinations_with_replacement([0, *measured, *covariates], 3)
    terms = np.array([triple for triple in triples if set(triple) & set(measured)])
    degree = (terms > 0).sum(axis=1)
    distinct = (np.diff(terms, axis=1, prepend=0) > 0).sum(axis=1)
    choices = [distinct <= 3, distinct <= 2, (degree <= 2) | (distinct == 1)] * (not published)
    for chosen in choices:
        if chosen.sum() * _ROWS_PER_SUMMARY <= rows:
            return np.asarray(terms[chosen])
    return np.asarray(terms[degree <= 2])


def whitener(covariance: Floats, rows: int, shrinkage: float) -> Floats:
    """Maps differences of summaries to standard normals; `covariance` rests on that many rows."""
    count = len(covariance)
    # A product that never varies in the data still may in a simulation, by about one row's worth.
    spread = np.sqrt(np.maximum(covariance.diagonal(), 1 / rows))
    shrinkage = min(max(shrinkage, (count / rows) ** 2), 1)
    correlation = (1 - shrinkage) * covariance / np.outer(spread, spread)
    np.fill_diagonal(correlation, 1)
    return np.linalg.inv(np.linalg.cholesky(correlation)).T / spread[:, None]
