"""One truncation of a stationary chain, ready to solve for any rates."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from crnlang.arrays import Bools, Floats, Ints
from crnlang.backends.cme.chain import Chain
from crnlang.backends.cme.elimination import Entries, Fill, Pattern, dissection_order, entries
from crnlang.backends.cme.gth import into_lanes, long_run_sums, out_of_lanes
from crnlang.backends.cme.propensities import Propensities
from crnlang.backends.cme.states import StateSpace, enumerate_states, too_large
from crnlang.backends.lanes import LANES

MAX_FILL = 3_000_000  # Entries in one factor; the two take 128 bytes an entry in each thread.
_BATCH_VALUES = 1 << 19  # Coefficients held at once: few enough to stay in the processor's cache.
_BATCH_OPERATIONS = 2e7  # Enough work to be worth a thread.


class Truncation:
    """States under caps. A jump past a cap does not happen, but its rate is measured."""

    def __init__(self, space: StateSpace) -> None:
        self.space = space
        self.propensities = Propensities(space)
        self.reach = np.abs(space.chain.changes).max(axis=0, initial=1)
        self.ranks = ranks_of(dissection_order(space.states, self.reach))
        self._inside = np.flatnonzero(space.targets >= 0)
        self._rows = self.ranks[space.sources[self._inside]]
        self._columns = self.ranks[space.targets[self._inside]]
        self._fill = Fill(len(space), self._rows, self._columns)
        self.operations = self._fill.operations + 8 * len(space)
        self.capped: Bools = space.overflows().sum(axis=0) > 0  # The species held back by a cap.
        if self._fill.entries > MAX_FILL:
            raise too_large(space.chain, space.caps, self.capped, len(space))

    @cached_property
    def system(self) -> tuple[Entries, Pattern]:
        slots, factors = self.propensities.slots, self.propensities.factors
        inside, size = self._inside, len(self.space)
        rates = entries(size, self._rows, self._columns, slots[inside], factors[inside])
        return rates, self._fill.pattern()

    @property
    def batch_size(self) -> int:
        most = min(
            _BATCH_VALUES / self.propensities.slot_count, _BATCH_OPERATIONS / self.operations
        )
        return LANES * max(1, int(most) // LANES)

    @cached_property
    def overflow_terms(self) -> "Terms":
        """The rate of attempts to pass each species' cap, in that species' column."""
        jumps, species = np.nonzero(self.space.overflows())
        leaving = np.flatnonzero(self.space.targets < 0)[jumps]
        slots, factors = self.propensities.slots[leaving], self.propensities.factors[leaving]
        return Terms(self.space.sources[leaving], species, slots, factors)

    def sums(self, *parts: "Terms") -> Entries:
        states, columns, slots, factors = (
            np.concatenate(field) for field in zip(*(vars(p).values() for p in parts), strict=True)
        )
        return entries(len(self.space), self.ranks[states], columns, slots, factors)

    def expectations(self, coefficients: Floats, sums: Entries, columns: int) -> Floats:
        """(particle, column): each column of `sums`, averaged over the long-run law."""
        groups = into_lanes(coefficients)
        out = np.zeros((len(groups), columns, LANES))
        long_run_sums(*self.system, int(self.ranks[0]), sums, groups, out)
        return out_of_lanes(out, len(coefficients))


@dataclass(frozen=True)
class Terms:
    """Terms `probability[state] * factor * coefficient[slot]`, each added to a column."""

    states: Ints
    columns: Ints
    slots: Ints
    factors: Floats


def ranks_of(order: Ints) -> Ints:
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return ranks


@lru_cache(maxsize=48)
def truncate(chain: Chain, start: tuple[int, ...], caps: tuple[int, ...]) -> Truncation:
    """Cached, so that the genes of one run share their truncations."""
    starts = np.array([start], dtype=np.int64)
    return Truncation(enumerate_states(chain, starts, np.array(caps, dtype=np.int64)))
