"""One truncation of a stationary chain, ready to solve for any rates."""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from crnlang.arrays import Bools, Floats, Ints
from crnlang.backends.cme.chain import Chain, reactions_before_start
from crnlang.backends.cme.elimination import Entries, Fill, Pattern, dissect, entries
from crnlang.backends.cme.fronts import laws_by_fronts
from crnlang.backends.cme.gth import LEAK, into_lanes, long_run_sums, out_of_lanes, room_for
from crnlang.backends.cme.modes import Descent
from crnlang.backends.cme.propensities import UNIT_SLOT, Propensities, clear_invalid, columns_of
from crnlang.backends.cme.states import StateSpace, enumerate_states, too_large
from crnlang.backends.cme.valleys import count_closed_classes, law_across_valleys
from crnlang.backends.lanes import LANES
from crnlang.backends.threads import map_threads, slices
from crnlang.errors import ModelError
from crnlang.model.constants import by_name
from crnlang.model.network import Model

MAX_FILL = 3_000_000  # Entries in one factor; the two take 128 bytes an entry in each thread.
MAX_SINGLE_FILL = 100_000_000  # For a single law, at 8 bytes an entry.
_BATCH_VALUES = 1 << 19  # Coefficients held at once: few enough to stay in the processor's cache.
_BATCH_OPERATIONS = 2e7  # Enough work to be worth a thread.
_REUSED_BYTES = 1 << 25  # The allocator keeps smaller arrays for the next batch.
_DENSE = 800  # Operations for each state, from which one particle is better solved by fronts.
_PASSING = 1e6 * LEAK
_FEW = 4  # Copies of a species that cannot by itself dig a valley, such as a promoter.

Caps = tuple[int, ...]


class Readout(NamedTuple):
    """Sums over a law: `width` probabilities, and after them the flux at each species' cap."""

    sums: Entries
    width: int


class Truncation:
    """States under caps. A jump past a cap does not happen, but its rate is measured."""

    def __init__(self, space: StateSpace, single: bool = False) -> None:
        """A `single` one serves one particle only, and so may be far larger."""
        self.space = space
        self.propensities = Propensities(space)
        blocks = dissect(space.states, space.chain.reach)
        self.ranks, self._edges = (
            ranks_of(np.concatenate(blocks)),
            np.cumsum([0, *map(len, blocks)]),
        )
        self._inside = np.flatnonzero(space.targets >= 0)
        self._rows = self.ranks[space.sources[self._inside]]
        self._columns = self.ranks[space.targets[self._inside]]
        self._fill = Fill(len(space), self._rows, self._columns)
        self.operations = self._fill.operations + 8 * len(space)
        self.capped: Bools = space.overflows().sum(axis=0) > 0  # The species held back by a cap.
        self._by_fronts = single and self.operations > _DENSE * len(space)
        if self._fill.entries > (MAX_SINGLE_FILL if self._by_fronts else MAX_FILL):
            raise too_large(space.chain, space.caps, self.capped, len(space))

    @cached_property
    def system(self) -> tuple[Entries, Pattern]:
        slots, factors = self.propensities.slots, self.propensities.factors
        inside, size = self._inside, len(self.space)
        rates = entries(size, self._rows, self._columns, slots[inside], factors[inside])
        return rates, self._fill.pattern()

    @property
    def batch_size(self) -> int:
        # Each batch maps its large arrays afresh, at the cost of two operations a byte.
        mapped = 128 * self._fill.entries + 256 * len(self.space)
        work = max(_BATCH_OPERATIONS, 6 * mapped * (mapped > _REUSED_BYTES))
        most = min(_BATCH_VALUES / self.propensities.slot_count, work / self.operations)
        return LANES * max(1, int(most) // LANES)

    def readout(self, states: Ints, columns: Ints, width: int) -> Readout:
        """Adds the probability of each of these states to its column."""
        space, propensities = self.space, self.propensities
        jumps, species = np.nonzero(space.overflows())
        leaving = np.flatnonzero(space.targets < 0)[jumps]
        sums = entries(
            len(space),
            self.ranks[np.append(states, space.sources[leaving])],
            np.append(columns, width + species),
            np.append(np.full(len(states), UNIT_SLOT), propensities.slots[leaving]),
            np.append(np.ones(len(states)), propensities.factors[leaving]),
        )
        return Readout(sums, width)

    @cached_property
    def every_state(self) -> Readout:
        states = np.arange(len(self.space))
        return self.readout(states, states, len(states))

    def long_run(
        self, model: Model, constants: Floats, readout: Readout, error: float, workers: int = 1
    ) -> tuple[Floats, Floats]:
        """(particle, column) probabilities, NaN where an invalid rate is reached; and (particle,
        species) a generous estimate of the mass beyond each cap.

        Far modes are sought only where the flux leaves that mass below `error`.
        """
        batches = slices(len(constants), self.batch_size)
        parts = map_threads(lambda b: self._solve(model, constants[b], readout), batches, workers)
        table = np.concatenate(parts) if parts[1:] else parts[0]
        laws, beyond = table[:, : readout.width], table[:, readout.width :]
        if not self._is_linear and self.capped.any() and (calm := (beyond <= error).all(1)).any():
            beyond[calm] += self._descent.beyond(by_name(model, constants[calm]), int(calm.sum()))
        return laws, beyond

    def explain_invalid(self, model: Model, constants: Floats) -> ModelError:
        """Name the first invalid rate of this one row of constants."""
        space, propensities = self.space, self.propensities
        rates = propensities.coefficients(columns_of(model, constants), 1)[0, propensities.slots]
        jump = int(np.argmax(clear_invalid(rates.copy())))
        amounts = zip(space.chain.species, space.states[space.sources[jump]], strict=True)
        state = ", ".join(f"{name} = {amount}" for name, amount in amounts)
        reaction = space.chain.reactions[space.reactions[jump]]
        # A cached chain may be that of an equal model, from another file.
        span = next(r.span for r in reactions_before_start(model) if r == reaction)
        return ModelError(f"this reaction's rate is {rates[jump]:g} at {state}", span)

    @cached_property
    def _is_linear(self) -> bool:
        """Whether the species that can be many act alone, so that their law has no valley."""
        space = self.space
        return space.chain.is_branching_in(self.capped | (space.states.max(axis=0) > _FEW))

    @cached_property
    def _can_end(self) -> bool:
        """Whether some state is never left, or some species is made for good."""
        changes = self.space.chain.changes
        lasting = (changes > 0).any(axis=0) & ~(changes < 0).any(axis=0)
        return bool(
            lasting.any() or not np.bincount(self.space.sources, None, len(self.space)).all()
        )

    @cached_property
    def _forgets_its_start(self) -> bool:
        return count_closed_classes(len(self.space), self._rows, self._columns) == 1

    @cached_property
    def _descent(self) -> Descent:
        return Descent(self.space.chain, self.space.states[0], self.space.caps, self.capped)

    def _solve(self, model: Model, constants: Floats, readout: Readout) -> Floats:
        propensities, (sums, width) = self.propensities, readout
        coefficients = propensities.coefficients(columns_of(model, constants), len(constants))
        invalid = clear_invalid(coefficients)
        columns = width + len(self.space.caps)
        found = self._sum(coefficients, sums, columns, spread=not self._is_linear)
        result = found[:, 0]
        alike = self._is_linear or np.isclose(found[:, 1], result, 1e-6, 1e-100)[:, :width].all(1)
        if not np.all(alike) and self._forgets_its_start:
            # Then some valley takes longer to cross than the leak allows.
            for row in np.flatnonzero(np.logical_not(alike)):
                law = law_across_valleys(*self.system, int(self.ranks[0]), coefficients[row])
                result[row] = _sum_over(law, coefficients[row], sums, columns)
        flux = result[:, width:]
        # What passes a cap stays beyond it no longer than the slowest reaction takes.
        lost = flux / propensities.slowest_rates(coefficients)[:, None]
        # A cap that is met only on the way can change where a chain ends. Its flux is then the
        # number of such meetings over the whole time before the leak.
        flux[:] = np.where(flux < _PASSING, flux / LEAK, lost) if self._can_end else lost
        if invalid.any():
            result[self._meets(coefficients, invalid)] = np.nan
        return result

    def _sum(self, coefficients: Floats, sums: Entries, columns: int, spread: bool) -> Floats:
        """(particle, start, column): see `long_run_sums`."""
        start = int(self.ranks[0])
        if self._by_fronts:
            rates = coefficients[0, self.propensities.slots] * self.propensities.factors
            laws = laws_by_fronts(
                self._rows, self._columns, rates[self._inside], self._edges, start
            )
            return np.array([[_sum_over(law, coefficients[0], sums, columns) for law in laws]])
        groups = into_lanes(coefficients)
        out = np.zeros((len(groups), 1 + spread, columns, LANES))
        long_run_sums(*self.system, start, sums, room_for(self.system[1]), groups, out)
        return out_of_lanes(out, len(coefficients))

    def _meets(self, coefficients: Floats, invalid: Bools) -> Bools:
        """Whether each particle reaches an invalid rate: `k * (9 - X)` is fine if X stops at 9."""
        flags = self.propensities.slots + self.propensities.slot_count
        sources = self.ranks[self.space.sources]
        sums = entries(len(self.space), sources, np.zeros_like(flags), flags, np.ones(len(flags)))
        return self._sum(np.hstack([coefficients, invalid]), sums, 1, spread=False)[:, 0, 0] > 0


def _sum_over(law: Floats, coefficients: Floats, sums: Entries, columns: int) -> Floats:
    terms = np.repeat(law, np.diff(sums.starts)) * sums.factors * coefficients[sums.slots]
    return np.bincount(sums.columns, terms, columns).astype(np.float64)


def ranks_of(order: Ints) -> Ints:
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return ranks


@lru_cache(maxsize=48)
def truncate(chain: Chain, start: Caps, caps: Caps) -> Truncation:
    """Cached, so that the genes of one run share their truncations."""
    starts = np.array([start], dtype=np.int64)
    return Truncation(enumerate_states(chain, starts, np.array(caps, dtype=np.int64)))
