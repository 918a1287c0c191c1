"""The stationary law of any network, on a truncation that grows for each particle as it needs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, partial

import numpy as np

from crnlang.arrays import Bools, Floats, Ints
from crnlang.backends.cme.chain import Chain, chain_for, reactions_before_start
from crnlang.backends.cme.outcomes import (
    known_values,
    largest_counts,
    match_rows,
    observed_expressions,
    shown_by,
)
from crnlang.backends.cme.protocols import HOPELESS, Meter, Query
from crnlang.backends.cme.states import too_large
from crnlang.backends.cme.truncation import Caps, Readout, Truncation, truncate
from crnlang.backends.lanes import LANES
from crnlang.errors import ModelError, UnsupportedError
from crnlang.model.constants import with_inputs
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import names_in
from crnlang.model.network import Model

MAX_OPERATIONS = 3e7  # For one particle at the first truncation: some 10 ms.
_LEAST_CAP = 12
_FIRST_REFINED = 8  # Where no particle has converged, the best few set the bar for the rest.


class SteadyLaws:
    """The `Laws` of a stationary model, for queries that share their inputs."""

    def __init__(self, model: Model, queries: Sequence[Query]) -> None:
        self.model, self.queries = model, queries
        self.inputs = queries[0].inputs
        self._known = known_values(model, self.inputs) | {"t": 0.0}
        self._expressions = [observed_expressions(model, query.observables) for query in queries]
        wanted = {name for some in self._expressions for e in some for name in names_in(e)}
        self.chain = stationary_chain(model, frozenset(wanted))
        self.observed: Bools = np.array([name in wanted for name in self.chain.species], dtype=bool)
        self.start = initial_state(model, self.chain.species, self._known)
        self._width = sum(len(query.outcomes) for query in queries)
        counts = [query.counts for query in queries if query.counts is not None]
        self._counts = np.concatenate(counts) if len(counts) == len(queries) else None
        self._truncations: dict[Caps, Truncation] = {}
        self._readouts: dict[Caps, Readout] = {}
        self._affordable: dict[Caps, bool] = {}
        self._most_states = 0
        self.first_caps = self._choose_first_caps()

    def truncation(self, caps: Caps) -> Truncation:
        if caps not in self._truncations:  # The shared cache must hash the whole chain.
            self._truncations[caps] = truncate(self.chain, self.start, caps)
        return self._truncations[caps]

    def outcome_columns(self, states: Ints) -> list[Ints]:
        """For each query, the place of each state's outcome among that query's, or -1."""
        return [
            match_rows(shown_by(own, self.chain.species, states, self._known), query.outcomes)
            for own, query in zip(self._expressions, self.queries, strict=True)
        ]

    def probabilities(
        self, constants: Floats, error: float, workers: int = 1, meter: Meter | None = None
    ) -> Floats:
        return self.solve(constants, error, workers, meter)[0]

    def solve(
        self, constants: Floats, error: float, workers: int = 1, meter: Meter | None = None
    ) -> tuple[Floats, Ints]:
        """The probabilities, and the caps at which each particle's were found."""
        constants = with_inputs(self.model, constants, self.inputs)
        meter = meter or Meter()
        laws = np.empty((len(constants), self._width))
        caps = np.tile(np.array(self.first_caps, dtype=np.int64), (len(constants), 1))
        overflowing = np.zeros(caps.shape, dtype=bool)
        pending = np.arange(len(constants))
        while len(pending):
            for shared, rows in _by_caps(caps, pending).items():
                if self._can_afford(shared):
                    laws[rows], lost = self._solve_at(
                        shared, constants[rows], error, workers, meter
                    )
                    overflowing[rows] = lost > error
                else:
                    laws[rows], overflowing[rows] = np.nan, False
            doubling = self._caps_to_double(laws, overflowing)
            caps *= 1 + doubling
            pending = np.flatnonzero(doubling.any(axis=1))
        return laws, caps

    @property
    def capped(self) -> Bools:
        return self.truncation(self.first_caps).capped

    @property
    def has_hidden_caps(self) -> bool:
        return bool((self.capped & ~self.observed).any())

    @cached_property
    def _is_branching(self) -> bool:
        return self.chain.is_branching_in(self.capped)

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
        constants = with_inputs(self.model, constants, self.inputs)
        return self.truncation(caps).explain_invalid(self.model, constants)

    def _choose_first_caps(self) -> Caps:
        largest = partial(largest_counts, self.model, self.chain.species, self.queries)
        least = largest()
        if self._counts is not None:  # `_caps_to_double` needs room above the data.
            least = np.maximum(least, 2.5 * largest(seen=True))
        # Conserved species can gather all that the start holds; their caps then never bind.
        least = np.maximum(least, sum(self.start)) + self.chain.reach
        # Rounded up to a power of sqrt(2), so that genes share truncations.
        steps = np.ceil(2 * np.log2(np.maximum(least / _LEAST_CAP, 1)))
        caps = tuple(int(min(_LEAST_CAP * 2 ** (step / 2), 2**40)) for step in steps)
        first = self.truncation(caps)
        if first.operations > MAX_OPERATIONS:
            raise too_large(self.chain, first.space.caps, first.capped, len(first.space))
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

    def _solve_at(
        self, caps: Caps, constants: Floats, error: float, workers: int, meter: Meter
    ) -> tuple[Floats, Floats]:
        truncation = self.truncation(caps)
        meter.spend(truncation.operations * max(len(constants), LANES))
        self._most_states = max(self._most_states, len(truncation.space))
        if caps not in self._readouts:
            places = np.array(self.outcome_columns(truncation.space.states))
            queries, states = np.nonzero(places >= 0)
            firsts = np.cumsum([0, *(len(query.outcomes) for query in self.queries)])
            columns = firsts[queries] + places[queries, states]
            self._readouts[caps] = truncation.readout(states, columns, int(firsts[-1]))
        return truncation.long_run(self.model, constants, self._readouts[caps], error, workers)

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


@lru_cache(maxsize=64)
def stationary_chain(model: Model, wanted: frozenset[str]) -> Chain:
    return chain_for(model, reactions_before_start(model), wanted)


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
