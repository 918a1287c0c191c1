"""The stationary law of any network, on a truncation that grows for each particle as it needs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from crnlang.arrays import Bools, Floats, Ints
from crnlang.backends.cme.chain import Chain, chain_for
from crnlang.backends.cme.elimination import Entries
from crnlang.backends.cme.outcomes import known_values, match_rows, observed_expressions, shown_by
from crnlang.backends.cme.propensities import UNIT_SLOT, columns_of
from crnlang.backends.cme.protocols import HOPELESS, Query
from crnlang.backends.cme.states import too_large
from crnlang.backends.cme.truncation import Terms, Truncation, truncate
from crnlang.backends.threads import map_threads, slices
from crnlang.errors import ModelError, UnsupportedError
from crnlang.model.constants import with_inputs
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import names_in
from crnlang.model.network import Model, Reaction
from crnlang.model.structure import before_start

MAX_OPERATIONS = 3e7  # For one particle at the first truncation: some 10 ms.
_CHEAP_OPERATIONS = 4e4  # A truncation that costs little, however needless it is.
_LEAST_CAP = 12
_FIRST_REFINED = 8  # Where no particle has converged, the best few set the bar for the rest.

Caps = tuple[int, ...]


class SteadyLaws:
    """The `Laws` of a stationary model, for queries that share their inputs."""

    def __init__(self, model: Model, queries: Sequence[Query]) -> None:
        self.model, self.queries = model, queries
        self.inputs = queries[0].inputs
        self._known = known_values(model, self.inputs) | {"t": 0.0}
        self._expressions = [observed_expressions(model, query.observables) for query in queries]
        wanted = {name for some in self._expressions for e in some for name in names_in(e)}
        self.chain = _stationary_chain(model, frozenset(wanted))
        self.observed: Bools = np.array([name in wanted for name in self.chain.species], dtype=bool)
        self.start = initial_state(model, self.chain.species, self._known)
        self._width = sum(len(query.outcomes) for query in queries)
        counts = [query.counts for query in queries if query.counts is not None]
        self._counts = np.concatenate(counts) if len(counts) == len(queries) else None
        self._sums: dict[Caps, Entries] = {}
        self._affordable: dict[Caps, bool] = {}
        self._most_states = 0
        self.first_caps = self._choose_first_caps()

    def truncation(self, caps: Caps) -> Truncation:
        return truncate(self.chain, self.start, caps)

    def outcome_columns(self, states: Ints) -> list[Ints]:
        """For each query, the place of each state's outcome among that query's, or -1."""
        return [
            match_rows(self.shown(index, states), query.outcomes)
            for index, query in enumerate(self.queries)
        ]

    def shown(self, query: int, states: Ints) -> Floats:
        return shown_by(self._expressions[query], self.chain.species, states, self._known)

    def largest_outcomes(self) -> Floats:
        """For each species, the largest outcome of any observable that it is part of."""
        largest = np.zeros(len(self.chain.species))
        for query, expressions in zip(self.queries, self._expressions, strict=True):
            for expression, top in zip(expressions, query.outcomes.max(axis=0), strict=True):
                named = [name in names_in(expression) for name in self.chain.species]
                largest = np.maximum(largest, top * np.array(named))
        return largest

    def probabilities(self, constants: Floats, error: float, workers: int = 1) -> Floats:
        return self.solve(constants, error, workers)[0]

    def solve(self, constants: Floats, error: float, workers: int = 1) -> tuple[Floats, Ints]:
        """The probabilities, and the caps at which each particle's were found."""
        constants = with_inputs(self.model, constants, self.inputs)
        laws = np.empty((len(constants), self._width))
        caps = np.tile(np.array(self.first_caps, dtype=np.int64), (len(constants), 1))
        overflowing = np.zeros(caps.shape, dtype=bool)
        pending = np.arange(len(constants))
        while len(pending):
            for shared, rows in _by_caps(caps, pending).items():
                if self._can_afford(shared):
                    laws[rows], lost = self._solve_at(shared, constants[rows], workers)
                    overflowing[rows] = lost > error
                else:
                    laws[rows], overflowing[rows] = np.nan, False
            doubling = self._caps_to_double(laws, overflowing)
            caps *= 1 + doubling
            pending = np.flatnonzero(doubling.any(axis=1))
        return laws, caps

    @property
    def has_hidden_caps(self) -> bool:
        return bool((self.truncation(self.first_caps).capped & ~self.observed).any())

    @cached_property
    def _is_branching(self) -> bool:
        return self.chain.is_branching_in(self.truncation(self.first_caps).capped)

    def explain_failure(self, constants: Floats, error: float) -> ModelError:
        """Why the probabilities are NaN for this one row of constants."""
        caps = tuple(self.solve(constants, error)[1][0].tolist())
        if not self._can_afford(caps):
            grown = zip(self.chain.species, caps, self.first_caps, strict=True)
            extent = ", ".join(
                f"{name} passes {cap // 2:,}" for name, cap, first in grown if cap > first
            )
            return UnsupportedError(
                "the master equation is too large: no stationary law fits in the "
                f"{self._most_states:,} states that it can afford ({extent})",
                help="check that every species can be removed, or use `--method abc` to infer "
                "and `--engine ssa` to simulate",
            )
        truncation = self.truncation(caps)
        space = truncation.space
        columns = columns_of(self.model, with_inputs(self.model, constants, self.inputs))
        rates = truncation.propensities.coefficients(columns, 1)[0, truncation.propensities.slots]
        jump = int(np.argmax(_invalid(rates)))
        amounts = zip(self.chain.species, space.states[space.sources[jump]], strict=True)
        state = ", ".join(f"{name} = {amount}" for name, amount in amounts)
        line = next(
            r for r in _stationary(self.model) if r == space.chain.reactions[space.reactions[jump]]
        )
        return ModelError(f"this reaction's rate is {rates[jump]:g} at {state}", line.span)

    def _choose_first_caps(self) -> Caps:
        reach = np.abs(self.chain.changes).max(axis=0, initial=1)
        # Conserved species can gather all that the start holds; their caps then never bind.
        least = np.maximum(2.5 * self.largest_outcomes(), sum(self.start)) + reach
        # Rounded up to a power of sqrt(2), so that genes share truncations.
        steps = np.ceil(2 * np.log2(np.maximum(least / _LEAST_CAP, 1)))
        caps = tuple(int(min(_LEAST_CAP * 2 ** (step / 2), 2**40)) for step in steps)
        first = self.truncation(caps)
        if first.operations > MAX_OPERATIONS:
            raise too_large(self.chain, first.space.caps, first.capped, len(first.space))
        if _is_affine(self.chain, tuple(first.capped)):
            return caps
        # Feedback can hide a second mode behind a valley, where no flux at the cap reveals it.
        while self.truncation(caps).operations < _CHEAP_OPERATIONS:
            wider = tuple(int(cap) for cap in caps * (1 + self.truncation(caps).capped))
            if wider == caps or not self._can_afford(wider):
                break
            caps = wider
        return caps

    def _can_afford(self, caps: Caps) -> bool:
        if caps not in self._affordable:
            try:
                # A fit solves thousands of times; a single law may take all that memory allows.
                most = np.inf if self._counts is None else 2 * MAX_OPERATIONS
                self._affordable[caps] = self.truncation(caps).operations <= most
            except UnsupportedError:
                self._affordable[caps] = False
        return self._affordable[caps]

    def _sums_at(self, caps: Caps) -> Entries:
        """The outcomes' probabilities, and after them the flux at each species' cap."""
        if caps not in self._sums:
            truncation = self.truncation(caps)
            overflow = truncation.overflow_terms
            parts, offset = [replace(overflow, columns=overflow.columns + self._width)], 0
            columns = self.outcome_columns(truncation.space.states)
            for query, places in zip(self.queries, columns, strict=True):
                states = np.flatnonzero(places >= 0)
                slots = np.full(len(states), UNIT_SLOT)
                parts.append(Terms(states, places[states] + offset, slots, np.ones(len(states))))
                offset += len(query.outcomes)
            self._sums[caps] = truncation.sums(*parts)
        return self._sums[caps]

    def _solve_at(self, caps: Caps, constants: Floats, workers: int) -> tuple[Floats, Floats]:
        """The probabilities, and a generous estimate of the mass beyond each cap."""
        truncation, sums = self.truncation(caps), self._sums_at(caps)
        propensities = truncation.propensities
        self._most_states = max(self._most_states, len(truncation.space))

        def solve_batch(batch: slice) -> Floats:
            rows = constants[batch]
            coefficients = propensities.coefficients(columns_of(self.model, rows), len(rows))
            invalid = _invalid(coefficients)
            coefficients[invalid] = 0.0
            result = truncation.expectations(coefficients, sums, self._width + len(caps))
            # What passes a cap stays beyond it no longer than the slowest reaction takes.
            result[:, self._width :] /= propensities.slowest_rates(coefficients)[:, None]
            if invalid.any():
                result[_meets(truncation, coefficients, invalid)] = np.nan
            return result

        batches = slices(len(constants), truncation.batch_size)
        result = np.concatenate(map_threads(solve_batch, batches, workers))
        return result[:, : self._width], result[:, self._width :]

    def _caps_to_double(self, laws: Floats, overflowing: Bools) -> Bools:
        """(particle, species): where a cap binds, unless the data has ruled the particle out.

        Holding an observed species at a cap far above the data adds probability to the data's
        range, so a hopeless rough likelihood stays hopeless. A hidden species' cap can err either
        way and is settled first, unless more of that species can only mean more of the others.
        """
        if self._counts is None or not overflowing.any():
            return overflowing
        rough, hidden = overflowing.any(axis=1), overflowing & ~self.observed
        scores = np.log(np.maximum(laws, 1e-300)) @ self._counts
        settled = scores[~rough & ~np.isnan(scores)]
        if len(settled):
            bar = settled.max() - HOPELESS
        else:
            bar = np.sort(scores[rough])[-_FIRST_REFINED:][0]
        doubtful = (scores < bar) & (overflowing & self.observed).any(axis=1)
        return np.where(doubtful[:, None], hidden & (not self._is_branching), overflowing)


def _by_caps(caps: Ints, rows: Ints) -> dict[Caps, Ints]:
    if (caps[rows] == caps[rows[0]]).all():
        return {tuple(caps[rows[0]].tolist()): rows}
    groups = defaultdict(list)
    for row, own in zip(rows.tolist(), caps[rows].tolist(), strict=True):
        groups[tuple(own)].append(row)
    return {own: np.array(members) for own, members in groups.items()}


def _invalid(rates: Floats) -> Bools:
    return ~((rates >= 0) & (rates < np.inf))


def _meets(truncation: Truncation, coefficients: Floats, invalid: Bools) -> Bools:
    """Whether each particle can reach an invalid rate: `k * (10 - X)` is fine if X stops at 10."""
    space, propensities = truncation.space, truncation.propensities
    flags = propensities.slots + propensities.slot_count
    terms = Terms(space.sources, np.zeros_like(flags), flags, np.ones(len(flags)))
    both = np.hstack([coefficients, invalid])
    return truncation.expectations(both, truncation.sums(terms), 1)[:, 0] > 0


def _stationary(model: Model) -> list[Reaction]:
    return [replace(reaction, rate=before_start(reaction.rate)) for reaction in model.reactions]


@lru_cache(maxsize=64)
def _stationary_chain(model: Model, wanted: frozenset[str]) -> Chain:
    return chain_for(model, _stationary(model), wanted)


@lru_cache(maxsize=64)
def _is_affine(chain: Chain, capped: tuple[bool, ...]) -> bool:
    return chain.is_affine_in(name for name, on in zip(chain.species, capped, strict=True) if on)


def initial_state(model: Model, species: Sequence[str], known: Mapping[str, float]) -> Caps:
    """The whole-number initial amounts of these species."""
    amounts = []
    for declared in (s for s in model.species if s.name in species):
        if unknown := names_in(declared.initial) - known.keys():
            raise UnsupportedError(
                f"the master equation needs the initial amount of `{declared.name}`, "
                f"but `{min(unknown)}` is not known",
                declared.span,
                help="fix it with `--set`, or use `--method abc`",
            )
        amount = float(evaluate(declared.initial, known))
        if not (0 <= amount < 2**53 and abs(amount - round(amount)) <= 1e-9 * max(1, amount)):
            message = f"`{declared.name}` starts at {amount:g}, but jumps need a whole number"
            raise ModelError(message, declared.span, help="round it, or use `dynamics ode`")
        amounts.append(round(amount))
    return tuple(amounts)
