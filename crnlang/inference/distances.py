"""The built-in distances: `adaptive`, and the SFABC paper's `moments` and `l1`."""

import itertools
from dataclasses import dataclass

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.backends.cme.outcomes import match_rows
from crnlang.backends.cme.protocols import Query
from crnlang.backends.cme.statistics import Norm
from crnlang.inference.comparison import Comparison, Features, Pilot
from crnlang.inference.conditions import Conditions
from crnlang.inference.principal import principal_comparison


def exponents(observables: int, degree: int) -> Ints:
    """(monomial, observable): every monomial from degree 1 to `degree`."""
    picks = (
        np.bincount(pick, minlength=observables)
        for order in range(1, degree + 1)
        for pick in itertools.combinations_with_replacement(range(observables), order)
    )
    return np.array(list(picks))


def monomials(values: Floats, powers: Ints) -> Floats:
    """(cell, monomial)"""
    result = np.ones((len(powers), len(values)))
    for row, own in zip(result, powers, strict=True):
        for observable in np.repeat(np.arange(len(own)), own):
            row *= values[:, observable]
    return result.T


def _standard_errors(features: Floats, weights: Floats, size: float) -> Floats:
    gaps = features - np.average(features, axis=0, weights=weights)
    errors = np.sqrt(np.average(gaps**2, axis=0, weights=weights) / size)
    # Where the data has no spread, one cell's worth of change is the unit.
    return np.where(errors > 0, errors, 1 / size)


@dataclass(frozen=True)
class _ScaledMonomials:
    powers: Ints
    errors: Floats

    def __call__(self, values: Floats) -> Floats:
        return monomials(values, self.powers) / self.errors


class Moments:
    """Raw moments in standard errors: equation S11 for ABC, and S12 for SFABC.

    The paper estimates each standard error from 1,000 resamples; these are their limits.
    """

    norm: Norm = "max"

    def features(self, seen: Floats, counts: Floats) -> Features:
        powers = self._powers(seen)
        return _ScaledMonomials(
            powers, _standard_errors(monomials(seen, powers), counts, counts.sum())
        )

    def compare_laws(self, conditions: Conditions, pilot: Pilot) -> Comparison:
        queries = conditions.binned.queries
        return Comparison.by_query(
            queries, list(map(self._over_seen, queries)), "max", published=True
        )

    def _over_seen(self, query: Query) -> Floats:
        moments = monomials(query.outcomes, self._powers(query.outcomes))
        features = np.pad(np.column_stack([np.ones(len(moments)), moments]), ((0, 1), (0, 0)))
        concentrations = np.append(query.tally, 0.0) + 1
        errors = _standard_errors(features, concentrations, concentrations.sum() + 1)
        errors[0] *= 3  # As published: the zeroth moment is far from normal.
        return np.asarray(features / errors)

    @staticmethod
    def _powers(seen: Floats) -> Ints:
        return exponents(seen.shape[1], 5 if seen.shape[1] == 1 else 3)


@dataclass(frozen=True)
class _Indicators:
    outcomes: Floats

    def __call__(self, values: Floats) -> Floats:
        places = match_rows(values, self.outcomes)
        return np.asarray((places[:, None] == np.arange(len(self.outcomes))).astype(np.float64))


class L1:
    """The summed differences of the probabilities of the outcomes that were seen."""

    norm: Norm = "sum"

    def features(self, seen: Floats, counts: Floats) -> Features:
        return _Indicators(seen)

    def compare_laws(self, conditions: Conditions, pilot: Pilot) -> Comparison:
        queries = conditions.binned.queries
        features = [np.eye(len(query.outcomes) + 1, len(query.outcomes)) for query in queries]
        return Comparison.by_query(queries, features, "sum", published=True)


class Adaptive:
    """The default: statistics learnt from the model. ABC learns its own from simulations."""

    def compare_laws(self, conditions: Conditions, pilot: Pilot) -> Comparison:
        return principal_comparison(conditions.boxed, *pilot.laws(conditions.boxed))
