"""The states that a chain can reach under a cap on each species, and the jumps between them."""

import math
from dataclasses import dataclass

import numpy as np

from crnlang.arrays import Bools, Ints
from crnlang.backends.cme.chain import Chain
from crnlang.backends.cme.compiling import lean_kernel, routine
from crnlang.errors import UnsupportedError

MAX_STATES = 250_000
_LEAVES = -1  # In the table of successors: the jump passes a cap.
_CANNOT = -2  # The reaction cannot fire.


@dataclass(frozen=True)
class StateSpace:
    """Conservation laws need no special care: the search never meets a state that breaks one."""

    chain: Chain
    caps: Ints
    states: Ints  # (state, species); the starting states come first.
    # One entry for each possible jump, ordered by source:
    sources: Ints
    reactions: Ints
    targets: Ints  # Negative where the jump passes a cap.

    def __len__(self) -> int:
        return len(self.states)

    def boundary(self) -> Bools:
        """The states that can be entered from one that is not here."""
        before = self.states[:, None] - self.chain.changes
        ways_in = (before >= self.chain.needs).all(axis=2).sum(axis=1)
        return np.asarray(
            np.bincount(self.targets[self.targets >= 0], minlength=len(self)) < ways_in
        )

    def overflows(self) -> Bools:
        """(jump that passes a cap, species): which caps it passes."""
        leaving = self.targets < 0
        arrival = self.states[self.sources[leaving]] + self.chain.changes[self.reactions[leaving]]
        return arrival > self.caps


def enumerate_states(chain: Chain, starts: Ints, caps: Ints, limit: int = MAX_STATES) -> StateSpace:
    """Search from the distinct `starts`, and refuse as soon as `limit` states are passed."""
    room = min(limit + 1, math.prod(int(cap) + 1 for cap in caps))
    # States are told apart by a random linear hash, which a jump changes by a constant.
    salts = np.random.default_rng(0).integers(1 << 63, size=len(caps)) | 1
    states = np.empty((room, len(caps)), dtype=np.int64)
    states[: len(starts)] = starts
    successors = np.empty((room, len(chain.reactions)), dtype=np.int64)
    slots = np.full(1 << (2 * room).bit_length(), -1, dtype=np.int64)
    hashes = np.zeros(room, dtype=np.int64)
    hashes[: len(starts)] = starts @ salts
    rules = (chain.changes, chain.needs, caps, chain.changes @ salts)
    found = _search(states, len(starts), rules, hashes, slots, successors)
    if found > limit:
        raise too_large(chain, caps, states.max(axis=0) > starts.sum(axis=1).max(), found)
    sources, reactions = np.nonzero(successors[:found] != _CANNOT)
    targets = successors[sources, reactions]
    return StateSpace(chain, caps, states[:found].copy(), sources, reactions, targets)


def too_large(chain: Chain, caps: Ints, growing: Bools, found: int) -> UnsupportedError:
    axes = [
        (name, int(cap)) for name, cap, on in zip(chain.species, caps, growing, strict=True) if on
    ]
    size = max(found, math.prod(cap + 1 for _, cap in axes))
    extent = ", ".join(f"{name} up to {cap:,}" for name, cap in axes[:6])
    return UnsupportedError(
        f"the master equation is too large: about {size:,} states" + (extent and f" ({extent})"),
        help="use `--method abc` to infer, or `--engine ssa` to simulate",
    )


@lean_kernel
def _search(
    states: Ints,
    found: int,
    rules: tuple[Ints, Ints, Ints, Ints],
    hashes: Ints,
    slots: Ints,
    successors: Ints,
) -> int:
    """Breadth-first search. Returns the number of states, or stops when `states` is full."""
    changes, needs, caps, shifts = rules
    for state in range(found):
        slots[_slot_of(hashes[state], hashes, slots)] = state
    state = 0
    while state < found:
        for reaction in range(len(changes)):
            target, code = 0, hashes[state] + shifts[reaction]
            for species in range(len(caps)):
                if states[state, species] < needs[reaction, species]:
                    target = _CANNOT
                    break
                if states[state, species] + changes[reaction, species] > caps[species]:
                    target = _LEAVES
            if target == 0:
                slot = _slot_of(code, hashes, slots)
                if slots[slot] < 0:
                    if found == len(states):
                        return found
                    for species in range(len(caps)):
                        states[found, species] = states[state, species] + changes[reaction, species]
                    slots[slot], hashes[found] = found, code
                    found += 1
                target = slots[slot]
            successors[state, reaction] = target
        state += 1
    return found


@routine
def _slot_of(code: int, hashes: Ints, slots: Ints) -> int:
    """Where `code` is, or belongs, in an open-addressed table whose size is a power of two."""
    slot = (code >> 32) & (len(slots) - 1)
    while slots[slot] >= 0 and hashes[slots[slot]] != code:
        slot = (slot + 1) & (len(slots) - 1)
    return slot
