"""Hand a batch of laws to the kernel that suits it, for one stretch of constant rates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crnlang.arrays import Bools, Floats, Ints
from crnlang.backends.cme.elimination import Entries, Pattern, entries
from crnlang.backends.cme.gth import into_lanes, out_of_lanes
from crnlang.backends.cme.propensities import UNIT_SLOT, clear_invalid
from crnlang.backends.cme.protocols import Meter
from crnlang.backends.cme.transient.space import Space
from crnlang.backends.cme.transient.stepping import (
    Generator,
    advance,
    fastest_rates,
    implicit_work,
    uniformise_bulk,
)
from crnlang.backends.cme.truncation import Truncation
from crnlang.backends.lanes import LANES
from crnlang.errors import UnsupportedError

MAX_WORK = 3e10  # Multiplications for one piece of time: about a minute.
_STIFF_TICKS = 3000  # Past this many, times the square of the dimension, implicit steps are faster.


@dataclass
class Batch:
    constants: Floats
    laws: Floats  # (particle, state)
    attempts: Floats  # (particle, species): a bound on the mean number of jumps past its cap.
    exact: Bools  # (particle,): no time step has left an error.
    meter: Meter


class Stepper:
    def __init__(self, space: Space, tails: bool) -> None:
        self._jumps, self._propensities, self._tails = space.jumps, space.propensities, tails
        self._inside = space.jumps.targets >= 0
        passing, self._passed = np.nonzero(space.jumps.overflows())
        self._passing = np.flatnonzero(~self._inside)[passing]
        self._most_ticks = min(
            _STIFF_TICKS * max(len(set(self._passed.tolist())), 1) ** 2,
            MAX_WORK / (len(space.jumps.sources) + 1),
        )

    def advance(self, batch: Batch, coefficients: Floats, steps: int) -> None:
        """By unit time. `steps` counts the implicit ones, where those are taken."""
        invalid = clear_invalid(coefficients)
        if len(coefficients) > 1 or self._tails or not self._advance_one(batch, coefficients[0]):
            self._advance_in_lanes(batch, coefficients, steps)
        if invalid.any():  # `k * (10 - X)` is fine as long as X stops at 10.
            met = batch.laws[:, self._jumps.sources] * invalid[:, self._propensities.slots]
            batch.laws[met.any(axis=1)] = np.nan

    def _advance_one(self, batch: Batch, coefficients: Floats) -> bool:
        """A single law would leave seven lanes idle. False where it is too stiff for this."""
        jumps, law, inflows = self._jumps, batch.laws[0], self._plain_inflows
        rates = inflows.factors * coefficients[inflows.slots]
        leaving = np.bincount(inflows.columns, rates, len(law))
        ticks = max(float(leaving.max()), 1e-3)
        if ticks > self._most_ticks or np.isnan(law).any():
            return False
        law, occupation = law.copy(), np.zeros(len(law))
        chances = inflows._replace(factors=rates / ticks)
        uniformise_bulk(chances, 1 - leaving / ticks, ticks, law, occupation)
        slots, factors = self._propensities.slots, self._propensities.factors
        flux = factors[self._passing] * coefficients[slots[self._passing]]
        flux *= np.abs(occupation[jumps.sources[self._passing]])
        batch.laws[0] = law
        batch.attempts[0] += np.bincount(self._passed, flux, len(jumps.caps))
        return True

    def _advance_in_lanes(self, batch: Batch, coefficients: Floats, steps: int) -> None:
        (generator, ranks, order), count = self._generator, len(coefficients)
        fastest = out_of_lanes(fastest_rates(generator, into_lanes(coefficients)), count)
        # Lanes share their number of ticks, so like should sit with like.
        rows = np.argsort(fastest, kind="stable")
        laws = into_lanes(batch.laws[rows][:, order])
        attempts = into_lanes(batch.attempts[rows])
        groups, speeds = into_lanes(coefficients[rows]), into_lanes(fastest[rows, None])[:, 0]
        ticks = speeds.max(axis=1)
        explicit = (ticks + 6 * np.sqrt(ticks) + 10) * (len(self._jumps.sources) + 2 * len(order))
        implicit = implicit_work(generator, steps)
        exact, work = explicit <= implicit, np.minimum(explicit, implicit)
        laws[work > MAX_WORK] = np.nan
        batch.meter.spend(LANES * work[work <= MAX_WORK].sum())
        advance(generator, groups, np.where(exact, ticks, np.inf), steps, laws, attempts)
        batch.laws[rows] = out_of_lanes(laws, count)[:, ranks]
        batch.attempts[rows] = out_of_lanes(attempts, count)
        batch.exact[rows] &= np.repeat(exact | (work > MAX_WORK), laws.shape[2])[:count]

    @cached_property
    def _plain_inflows(self) -> Entries:
        return self._inflows(np.arange(len(self._jumps)))

    def _inflows(self, ranks: Ints) -> Entries:
        jumps, inside = self._jumps, self._inside
        slots, factors = self._propensities.slots[inside], self._propensities.factors[inside]
        targets, sources = ranks[jumps.targets[inside]], ranks[jumps.sources[inside]]
        return entries(len(jumps), targets, sources, slots, factors)

    @cached_property
    def _generator(self) -> tuple[Generator, Ints, Ints]:
        """With each state's rank in it, and the state of each rank."""
        jumps, size = self._jumps, len(self._jumps)
        slots, factors = self._propensities.slots, self._propensities.factors
        try:
            truncation = Truncation(jumps)
        except UnsupportedError:  # Uniformisation needs no factors.
            truncation = None
        ranks = truncation.ranks if truncation else np.arange(size)
        inflows, passing, inside = self._inflows(ranks), self._passing, self._inside
        sources = ranks[jumps.sources]
        overflows = entries(
            len(jumps.caps), self._passed, sources[passing], slots[passing], factors[passing]
        )
        outflows, pattern, work = inflows, Pattern(*[inflows.starts[:0]] * 4), np.inf
        if truncation:
            outflows = entries(
                size,
                np.r_[sources[inside], np.arange(size)],
                np.r_[ranks[jumps.targets[inside]], np.full(size, size)],
                np.r_[slots[inside], np.full(size, UNIT_SLOT)],
                np.r_[factors[inside], np.ones(size)],
            )
            pattern, work = truncation.system[1], float(truncation.operations)
        return Generator(inflows, overflows, outflows, pattern, work), ranks, np.argsort(ranks)
