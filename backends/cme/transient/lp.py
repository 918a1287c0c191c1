"""The constraints of the time-resolved LP (equation S6 of the SFABC paper).

The variables are the law at each point of a mesh and, for each interval and each rho, its mean
over that interval with the weight exp(-rho t), where t counts from the interval's start.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise

import numpy as np
from scipy import sparse, special
from scipy.sparse.csgraph import breadth_first_order

from crnlang.arrays import Floats
from crnlang.backends.cme.chain import Chain, reactions_before_start
from crnlang.backends.cme.lp import Polytope
from crnlang.backends.cme.outcomes import largest_counts
from crnlang.backends.cme.propensities import Propensities, columns_of
from crnlang.backends.cme.protocols import Query
from crnlang.backends.cme.statistics import Refinement
from crnlang.backends.cme.transient.projection import ProjectionLaws, first_caps
from crnlang.backends.cme.transient.reduction import reduce_model
from crnlang.backends.cme.transient.space import Space, start_of
from crnlang.backends.cme.transient.timeline import NO_EVENT, Timeline
from crnlang.errors import UnsupportedError
from crnlang.model.constants import with_inputs
from crnlang.model.expressions import TIME
from crnlang.model.network import Model

MAX_VARIABLES = 2_000_000
MAX_WEIGHT_EXPONENT = 30.0  # Of rho times an interval's length; no solver can scale more.
_DEFAULT_INTERVALS = 8
_DEFAULT_RHO = (0.0, 2.0, 4.0, 6.0)  # Over the length of the whole experiment.

Matrix = sparse.csr_array


def transient_constraints(
    model: Model, queries: Sequence[Query], refinement: Refinement
) -> "TransientConstraints":
    settings = dict.fromkeys(frozenset(query.inputs.items()) for query in queries)
    groups = [[i for i, q in enumerate(queries) if q.inputs == dict(each)] for each in settings]
    courses = [_Course(model, [queries[i] for i in group], refinement) for group in groups]
    return TransientConstraints(courses, groups)


class TransientConstraints:
    """One time course for each setting of the inputs; `groups` holds the places of its queries."""

    def __init__(self, courses: Sequence["_Course"], groups: Sequence[Sequence[int]]) -> None:
        self._courses, self._groups = courses, groups

    def polytope(self, constants: Floats) -> Polytope | None:
        program = _Program()
        readouts: dict[int, tuple[int, Matrix]] = {}
        for course, places in zip(self._courses, self._groups, strict=True):
            laws = course.constrain(program, constants)
            if laws is None:
                return None
            readouts.update(zip(places, zip(laws, course.readouts, strict=True), strict=True))
        return program.finish([readouts[place] for place in sorted(readouts)])


class _Program:
    """Collects rows. A vector of variables is known by the place of its first."""

    def __init__(self) -> None:
        self.width = 0
        self._rows: list[Sequence[tuple[int, Matrix]]] = []
        self._bounds: list[Floats] = []

    def vector(self, size: int, total: float) -> int:
        """New variables that sum to at most `total`."""
        self.width += size
        self.require([(self.width - size, Matrix(np.ones((1, size))))], -np.inf, total)
        return self.width - size

    def require(
        self, terms: Sequence[tuple[int, Matrix]], lower: float | Floats, upper: float | Floats
    ) -> None:
        """Bound the sum of each matrix times its vector."""
        self._rows.append(terms)
        self._bounds.append(np.zeros((2, terms[0][1].shape[0])))
        self._bounds[-1][0], self._bounds[-1][1] = lower, upper

    def finish(self, readouts: Sequence[tuple[int, Matrix]]) -> Polytope:
        lower, upper = np.hstack(self._bounds)
        return Polytope(self._stack(self._rows), lower, upper, self._stack([[r] for r in readouts]))

    def _stack(self, blocks: Sequence[Sequence[tuple[int, Matrix]]]) -> Matrix:
        values, rows, columns, height = [], [], [], 0
        for terms in blocks:
            for vector, matrix in terms:
                values.append(matrix.data)
                rows.append(height + np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr)))
                columns.append(vector + matrix.indices)
            height += terms[0][1].shape[0]
        places = (np.concatenate(rows), np.concatenate(columns))
        return Matrix((np.concatenate(values), places), (height, self.width))


class _Course:
    def __init__(self, model: Model, queries: Sequence[Query], refinement: Refinement) -> None:
        self._model = model = reduce_model(model, queries)
        self._inputs, self._refinement = queries[0].inputs, refinement
        self._times = [float(query.time) for query in queries]
        self._timeline = Timeline(model)
        for reaction in self._timeline.smooth_reactions:
            message = "the LP needs rates that are constant between switching times"
            raise UnsupportedError(message, reaction.span, "use `--relaxation tight`")
        self.space = _published_space(model, queries, refinement)
        self.readouts = self.space.readouts(queries)
        self._identity = Matrix(sparse.eye_array(len(self.space)))
        boundary = self.space.jumps.boundary()
        self._balanced = self._identity[np.flatnonzero(~boundary)]
        # Nothing may return from beyond a hidden cap as time passes: it could stand at that cap
        # with any count of the observed species, and so pass for any data.
        reach = self.space.jumps.chain.reach
        near = (self.space.states + reach > self.space.caps) & (
            largest_counts(model, model.species_names, queries) >= 0
        )
        self._interior = self._identity[np.flatnonzero(~(boundary & near.any(axis=1)))]
        before = Chain(model.species_names, tuple(reactions_before_start(model)))
        self._before = Propensities(replace(self.space.jumps, chain=before))

    def constrain(self, program: _Program, constants: Floats) -> list[int] | None:
        """Add this course's variables and rows. Returns the law that each query reads."""
        rows = with_inputs(self._model, constants[None], self._inputs)
        pieces = self._timeline.cut(rows, max(self._times), self._times)
        edges, values = pieces.edges[0], columns_of(self._model, rows)
        if np.isnan(edges).any() or (first := self._start(program, values)) is None:
            return None
        law, laws, events = first, [first] * len(self._times), self.space.events
        for (opens, closes), mark in zip(pairwise(edges), pieces.marks[0], strict=True):
            if mark >= len(events):
                laws[mark - len(events)] = law
            elif mark != NO_EVENT:
                before, law = law, program.vector(len(self.space), 1.0)
                self._receive(program, law, events[mark].matrix, before)
            if closes > opens:
                middle = {TIME.name: np.array((opens + closes) / 2)}
                if (rates := self._generator(self.space.propensities, values | middle)) is None:
                    return None
                law = self._evolve(program, law, rates, closes - opens, edges[-1])
        if self._model.division and self._model.steady_start:
            halving = reduce(Matrix.__matmul__, self.space.division, self._identity)
            self._receive(program, first, halving, law)
        return laws

    def _start(self, program: _Program, values: dict[str, Floats]) -> int | None:
        size, model = len(self.space), self._model
        law = program.vector(size, 1.0)
        if not model.steady_start:
            program.require([(law, self._identity[:1])], 1.0, 1.0)
        elif not model.division:
            if (rates := self._generator(self._before, values)) is None:
                return None
            program.require([(law, _scaled(self._balanced @ rates)[0])], 0.0, 0.0)
            # States that only later rates can reach, such as labelled ones, start empty.
            unreached = np.ones((1, size))
            unreached[0, breadth_first_order(Matrix((rates > 0).T), 0)[0]] = 0
            program.require([(law, Matrix(unreached))], 0.0, 0.0)
        return law

    def _receive(self, program: _Program, after: int, change: Matrix, before: int) -> None:
        """Only an inequality: states outside the truncation, such as large mothers, add theirs."""
        program.require([(after, self._identity), (before, -change)], 0.0, np.inf)

    def _evolve(self, program: _Program, law: int, rates: Matrix, length: float, end: float) -> int:
        size, identity, interior = len(self.space), self._identity, self._interior
        # Halving, so that the points of a finer mesh always include those of a coarser one.
        mesh = self._refinement.mesh or end / _DEFAULT_INTERVALS
        intervals = 2 ** max(0, math.ceil(math.log2(length / mesh) - 1e-9))
        rho = sorted({0.0, *(self._refinement.rho or (each / end for each in _DEFAULT_RHO))})
        exponents = [each * length / intervals for each in rho]
        _check_size(program.width + intervals * (1 + len(rho)) * size, exponents)
        balances = []
        for exponent in exponents:
            flow = interior @ (exponent * identity - length / intervals * rates)
            balances.append(_scaled(flow, math.exp(-exponent) * interior, -interior))
        for _ in range(intervals):
            before, law = law, program.vector(size, 1.0)
            means = [program.vector(size, float(special.exprel(-each))) for each in exponents]
            for mean, balance in zip(means, balances, strict=True):
                program.require(list(zip((mean, law, before), balance, strict=True)), 0.0, 0.0)
            # The paper prints these two bounds the other way round, which no true law can meet.
            for (slow, low), (fast, high) in pairwise(zip(means, exponents, strict=True)):
                program.require([(slow, identity), (fast, -identity)], 0.0, np.inf)
                least = -math.exp(low - high) * identity
                program.require([(fast, identity), (slow, least)], 0.0, np.inf)
        return law

    def _generator(self, propensities: Propensities, values: dict[str, Floats]) -> Matrix | None:
        """(target, source); None if a rate is not finite. A negative one counts as 0."""
        jumps, size = self.space.jumps, len(self.space)
        rates = propensities.coefficients(values, 1)[0, propensities.slots] * propensities.factors
        if not np.isfinite(rates).all():
            return None
        rates, inside = np.maximum(rates, 0), jumps.targets >= 0
        inflow = Matrix(
            (rates[inside], (jumps.targets[inside], jumps.sources[inside])), (size, size)
        )
        return Matrix(inflow - sparse.diags_array(np.bincount(jumps.sources, rates, size)))


def _scaled(*terms: Matrix) -> list[Matrix]:
    """The terms of some equations, each divided by its largest coefficient."""
    largest = np.max([abs(term).max(axis=1).toarray().ravel() for term in terms], axis=0)
    scale = sparse.diags_array(1 / np.where(largest > 0, largest, 1.0))
    return [Matrix(scale @ term) for term in terms]


def _check_size(variables: int, exponents: list[float]) -> None:
    if variables > MAX_VARIABLES:
        message = f"the LP is too large: more than {MAX_VARIABLES:,} variables"
        raise UnsupportedError(message, help="use `--relaxation tight`, or a longer `--mesh`")
    if exponents[-1] - exponents[0] > MAX_WEIGHT_EXPONENT:
        message = "the LP's weights exp(-rho t) span too many decades within one interval"
        raise UnsupportedError(message, help="use a smaller `--rho`, or a shorter `--mesh`")


def _published_space(model: Model, queries: Sequence[Query], refinement: Refinement) -> Space:
    """Observed species are cut at twice their largest outcome, and hidden ones to fit the data."""
    largest, caps = (
        largest_counts(model, model.species_names, queries),
        np.array(first_caps(model, queries)),
    )
    hidden, start = largest < 0, start_of(model, queries)
    caps[~hidden] = np.maximum(2 * largest, max(sum(start), 2))[~hidden]
    space = Space(model, queries[0].inputs, caps.tolist())
    if space.jumps.overflows()[:, hidden].any():
        typical = with_inputs(model, refinement.typical(), queries[0].inputs)
        needed = ProjectionLaws(model, queries).solve(typical, refinement.error)[1]
        caps[hidden] = np.quantile(needed, 0.9, axis=0)[hidden]
        space = Space(model, queries[0].inputs, caps.tolist())
    return space
