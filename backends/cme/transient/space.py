"""A truncated state space that is closed under events and division, with the maps of both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special

from crnlang.arrays import Bools, Floats, Ints
from crnlang.backends.cme.chain import Chain
from crnlang.backends.cme.outcomes import (
    known_values,
    match_rows,
    observed_expressions,
    shown_by,
)
from crnlang.backends.cme.propensities import Propensities
from crnlang.backends.cme.protocols import Query
from crnlang.backends.cme.states import MAX_STATES, StateSpace, enumerate_states, too_large
from crnlang.backends.cme.steady import initial_state, stationary_chain
from crnlang.backends.cme.transient.reduction import OTHER_ENGINES
from crnlang.backends.cme.truncation import Truncation, truncate
from crnlang.errors import UnsupportedError
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import TIME, names_in, symbol
from crnlang.model.network import Model, TimedEvent

MAX_DIVISION_ENTRIES = 20_000_000


@dataclass(frozen=True)
class EventMap:
    targets: Ints  # (state,): the state after the event; negative where it lies outside the space.
    overflows: Bools  # (state, species): which caps the event would pass.
    invalid: Bools  # (state,): the event gives an amount that is negative or not whole.

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """(state after, state before), without the states that it takes outside."""
        inside, size = np.flatnonzero(self.targets >= 0), len(self.targets)
        return sparse.csr_array(
            (np.ones(len(inside)), (self.targets[inside], inside)), (size, size)
        )


class Space:
    """For a reduced model, at one setting of its inputs. State 0 is the initial one."""

    def __init__(
        self,
        model: Model,
        inputs: Mapping[str, float],
        caps: Sequence[int],
        limit: int = MAX_STATES,
    ) -> None:
        self.model, self._known = model, known_values(model, inputs)
        self._events = [event for event in model.events if isinstance(event, TimedEvent)]
        halved = model.division.species if model.division else ()
        self._halved = [model.species_names.index(name) for name in halved]
        self.caps = np.array(caps, dtype=np.int64)
        self.jumps = self._enumerate(limit)
        self.states = self.jumps.states
        self.propensities = Propensities(self.jumps)

    def __len__(self) -> int:
        return len(self.states)

    @cached_property
    def events(self) -> list[EventMap]:
        maps = []
        for event in self._events:
            after, invalid = self._after(event, self.states)
            targets = np.where(invalid, -1, _places(after, self.states))
            maps.append(EventMap(targets, (after > self.caps) & ~invalid[:, None], invalid))
        return maps

    @cached_property
    def division(self) -> list[sparse.csr_array]:
        """(daughter, mother) for each halved species; they act one after another."""
        maps = []
        for species in self._halved:
            mothers, daughters = self._daughters(self.states, species)
            had, kept = self.states[mothers, species], daughters[:, species]
            factorials = special.gammaln(np.arange(1.0, had.max() + 2))
            logs = factorials[had] - factorials[kept] - factorials[had - kept] - had * np.log(2)
            places = (_places(daughters, self.states), mothers)
            maps.append(sparse.csr_array((np.exp(logs), places), (len(self), len(self))))
        return maps

    def readouts(self, queries: Sequence[Query]) -> list[sparse.csr_array]:
        """(outcome, state) for each query, with a last row for all other outcomes."""
        maps = []
        for query in queries:
            expressions = observed_expressions(self.model, query.observables)
            known = self._known | {TIME.name: query.time}
            shown = shown_by(expressions, self.model.species_names, self.states, known)
            rows = match_rows(shown, query.outcomes) % (len(query.outcomes) + 1)
            entries = (np.ones(len(self)), (rows, np.arange(len(self))))
            maps.append(sparse.csr_array(entries, (len(query.outcomes) + 1, len(self))))
        return maps

    def before_start(self) -> tuple[Truncation, Ints]:
        """What a steady start can reach under these caps, and the places of its states here."""
        chain = stationary_chain(self.model, frozenset(self.model.species_names))
        truncation = truncate(chain, tuple(self.states[0].tolist()), tuple(self.caps.tolist()))
        return truncation, _places(truncation.space.states, self.states)

    def _enumerate(self, limit: int) -> StateSpace:
        model = self.model
        chain = Chain(model.species_names, model.reactions)
        starts = np.array([initial_state(model, model.species_names, self._known)], dtype=np.int64)
        space = enumerate_states(chain, starts, self.caps, limit)
        rounds = 0  # Without earlier cycles, each event fires only once.
        while rounds < len(self._events) or (model.division and model.steady_start):
            rounds += 1
            found = len(space)
            sources: list[TimedEvent | int] = [*self._events, *self._halved]
            for source in sources:
                images = self._images(source, space.states)
                new = np.unique(images[_places(images, space.states) < 0], axis=0)
                if len(space) + len(new) > limit:
                    raise too_large(chain, self.caps, new.max(axis=0) > 0, len(space) + len(new))
                if len(new):
                    space = enumerate_states(
                        chain, np.vstack([space.states, new]), self.caps, limit
                    )
            if len(space) == found:
                break
        return space

    def _images(self, source: TimedEvent | int, states: Ints) -> Ints:
        """The states under the caps that an event, or the halving of a species, can give."""
        if isinstance(source, int):
            return self._daughters(states, source)[1]
        after, invalid = self._after(source, states)
        return after[~invalid & (after <= self.caps).all(axis=1)]

    def _daughters(self, states: Ints, species: int) -> tuple[Ints, Ints]:
        """Every state with no more of the species, and the place of its mother."""
        choices = states[:, species] + 1
        if choices.sum() * states.shape[1] > MAX_DIVISION_ENTRIES:
            chain = Chain(self.model.species_names, self.model.reactions)
            raise too_large(chain, self.caps, states.max(axis=0) == self.caps, len(states))
        mothers = np.repeat(np.arange(len(states)), choices)
        daughters = states[mothers]
        daughters[:, species] = np.arange(len(mothers)) - (np.cumsum(choices) - choices)[mothers]
        return mothers, daughters

    def _after(self, event: TimedEvent, states: Ints) -> tuple[Ints, Bools]:
        names = self.model.species_names
        values: Mapping[str, Floats | Ints | float] = self._known | dict(
            zip(names, states.T, strict=True)
        )
        after = states.astype(np.float64)
        for assignment in event.assignments:
            value = assignment.value.xreplace({symbol(TIME.name): event.time})
            if unknown := names_in(value) - values.keys():
                message = (
                    f"the master equation needs the amount that this event gives "
                    f"`{assignment.name}`, but `{min(unknown)}` is not known"
                )
                raise UnsupportedError(message, event.span, f"fix it with `--set`; {OTHER_ENGINES}")
            after[:, names.index(assignment.name)] = evaluate(value, values)
        whole = np.rint(np.nan_to_num(after, nan=-1, posinf=-1, neginf=-1))
        wrong = (whole < 0) | ~np.isclose(after, whole, rtol=1e-9, atol=1e-9)
        return whole.clip(0, 2**53).astype(np.int64), np.count_nonzero(wrong, axis=1) > 0


def _places(rows: Ints, states: Ints) -> Ints:
    return match_rows(rows.astype(np.float64), states.astype(np.float64))


def start_of(model: Model, queries: Sequence[Query]) -> tuple[int, ...]:
    return initial_state(model, model.species_names, known_values(model, queries[0].inputs))
