"""The part of a network that can affect some species, as a jump process in arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from crnlang.arrays import Bools, Ints
from crnlang.model.expressions import names_in
from crnlang.model.network import Model, Reaction
from crnlang.model.structure import before_start


@dataclass(frozen=True)
class Chain:
    species: tuple[str, ...]
    reactions: tuple[Reaction, ...]  # They may also change other species, which are ignored.

    @cached_property
    def changes(self) -> Ints:
        """(reaction, species)"""
        return self._table([reaction.change for reaction in self.reactions])

    @cached_property
    def orders(self) -> Ints:
        """(reaction, species): the mass-action orders, which are 0 for a whole propensity."""
        return self._table(
            [{t.species: t.count for t in r.reactants if r.mass_action} for r in self.reactions]
        )

    @cached_property
    def needs(self) -> Ints:
        """(reaction, species): the least amounts at which each reaction can fire."""
        return np.maximum(self.orders, -self.changes)

    @cached_property
    def reach(self) -> Ints:
        """(species,): its largest jump, or 1."""
        return np.asarray(np.abs(self.changes).max(axis=0, initial=1))

    def is_branching_in(self, chosen: Bools) -> bool:
        """Whether each molecule of these species acts alone, and on none but these species."""
        names = {name for name, on in zip(self.species, chosen, strict=True) if on}
        involved = self.needs[:, chosen].any(axis=1)
        return not (
            any(names & names_in(reaction.rate) for reaction in self.reactions)
            or (self.needs[involved].sum(axis=1) > 1).any()
            or self.changes[involved][:, ~chosen].any()
        )

    def _table(self, rows: list[dict[str, int]]) -> Ints:
        entries = [[row.get(name, 0) for name in self.species] for row in rows]
        return np.array(entries, dtype=np.int64).reshape(len(rows), len(self.species))


def reactions_before_start(model: Model) -> list[Reaction]:
    return [replace(reaction, rate=before_start(reaction.rate)) for reaction in model.reactions]


def chain_for(model: Model, reactions: Sequence[Reaction], wanted: Iterable[str]) -> Chain:
    """The smallest closed chain that holds the wanted species.

    Whatever lies downstream of them, such as an unobserved protein, cannot change their law.
    """
    known = set(model.species_names)
    kept = set(wanted) & known
    while True:
        relevant = tuple(r for r in reactions if r.rate != 0 and kept & r.change.keys())
        upstream = known & {name for reaction in relevant for name in _controls(reaction)}
        if upstream <= kept:
            return Chain(tuple(name for name in model.species_names if name in kept), relevant)
        kept |= upstream


def _controls(reaction: Reaction) -> set[str]:
    """The names that decide when a reaction fires."""
    consumed = {name for name, change in reaction.change.items() if change < 0}
    return names_in(reaction.propensity) | consumed
