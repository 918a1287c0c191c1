"""The direct method for large sparse networks, where a jump changes few of the propensities.

A dependency graph (Gibson and Bruck 2000) says which to recompute, and a tree of running sums
finds the next reaction. Sums are recomputed and never patched, so rounding errors do not build up.
Mass action is read from tables; only other rates are generated and compiled.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crnlang.arrays import Floats, Ints
from crnlang.backends.codegen.entries import call
from crnlang.backends.codegen.vector_math import compile_entry
from crnlang.backends.codegen.xoroshiro import advance
from crnlang.backends.simulation.driving import (
    aligned,
    as_uniform,
    driver,
    entry_of,
    fail,
    first_output,
    helper,
    new_queue,
    next_run,
    seed_word,
)
from crnlang.backends.simulation.gillespie import checked, jump_rate
from crnlang.backends.simulation.legs import Leg, Progress, run_in_turns
from crnlang.backends.simulation.slots import (
    BUDGET,
    END,
    EXHAUSTED,
    INVALID,
    NEXT,
    STATE,
    STOP,
    TIME,
)
from crnlang.backends.simulation.steps import Writer
from crnlang.model.expressions import TIME as CLOCK
from crnlang.model.expressions import Expr, names_in
from crnlang.model.network import Model

_FAN = 8  # Children of a node in the tree.
_JUMPS_PER_TURN = 2_000_000
_UNIT = NEXT  # A slot that always holds 1, for the factors that a reaction lacks.
_RESULT = STOP  # Where a generated rate leaves its value.

Indices = NDArray[np.uint32]  # Unsigned, so that Numba does not look for negative indices.


class _Lists(NamedTuple):
    """A list for each reaction, end to end. One more follows, for a cell's start."""

    starts: Indices
    items: Indices


class _Network(NamedTuple):
    # (reaction, [constant, first factor, second factor, what the second factor lacks]), as slots.
    # Where the constant's slot is 0, the first factor is the number of a generated rate.
    factors: Indices
    changed: _Lists
    changes: Floats  # Beside `changed.items`.
    stale_rates: _Lists
    stale_nodes: _Lists  # Children before parents.
    first_leaf: int  # Node n has children 8n + 1 to 8n + 8, as in a heap.


class _Cell(NamedTuple):
    """One thread's workspace. It lasts from turn to turn."""

    work: Floats
    totals: Floats  # For each node; for a leaf, its propensity.
    sums: Floats  # (node, child): the running sums of the children's totals.
    words: NDArray[np.uint64]
    place: Ints  # The run, its next output, its row of times, and the last reaction.
    claimed: Ints


class SparseMover:
    def __init__(self, model: Model, still: bool) -> None:
        self._writer = writer = Writer(model, still)
        slot = {name: STATE + i for i, name in enumerate(model.species_names)}
        self._generated: list[int] = []
        self._rates = []
        self._factors = []
        readers = defaultdict(list)
        for number, reaction in enumerate(model.reactions):
            rate = writer.rate(reaction.rate)
            self._rates.append(rate)
            self._factors.append(self._factors_of(number, slot))
            for name in names_in(rate) | {term.species for term in reaction.reactants}:
                readers[name].append(number)
        self._changes = [{slot[n]: c for n, c in r.change.items()} for r in model.reactions]
        self._stale = [
            sorted({n for name in r.change for n in readers[name]}) for r in model.reactions
        ]
        self._depth = max(1, math.ceil(math.log(max(len(model.reactions), 2), _FAN) - 1e-9))
        self.applies = not writer.triggers and not any(rate.has(CLOCK) for rate in self._rates)

    @property
    def updates_per_jump(self) -> float:
        """Rates and nodes to recompute after a typical jump."""
        lists = self._network.stale_rates, self._network.stale_nodes
        return sum(int(listed.starts[-2]) for listed in lists) / max(len(self._stale), 1)

    @cached_property
    def constants(self) -> tuple[Expr, ...]:
        self._source  # noqa: B018  # Writing the rates collects their constants.
        return self._writer.hoister.constants

    def advance(self, leg: Leg, workers: int, progress: Progress) -> None:
        runs = len(leg.budget)
        workers = min(workers, runs)
        queue = new_queue(runs, workers)
        turn = partial(_turn, leg, self._network, self._entry, queue)
        turns = [partial(turn, self._workspace()) for _ in range(workers)]
        run_in_turns(list(turns), lambda: progress(min(queue[0] / runs, 1.0)))

    def _factors_of(self, number: int, slot: dict[str, int]) -> list[int]:
        writer, reaction = self._writer, self._writer.model.reactions[number]
        rate, order = self._rates[number], sum(term.count for term in reaction.reactants)
        if not reaction.mass_action or order > 2 or writer.hoister.varies(rate):
            self._generated.append(number)
            return [0, len(self._generated) - 1, 0, 0]
        used = [slot[term.species] for term in reaction.reactants for _ in range(term.count)]
        paired = order == 2 and len(reaction.reactants) == 1
        constant = writer.hoister.hoist(checked(rate / 2 if paired else rate))
        first, second = [*used, _UNIT, _UNIT][:2]
        return [writer.first_constant + int(constant.name[1:]), first, second, paired]

    @cached_property
    def _source(self) -> str:
        writer = self._writer
        for index, number in enumerate(self._generated):
            rate = writer.rate(jump_rate(writer.model.reactions[number]))
            amounts = [f"w[{STATE + i}]" for i in range(len(writer.model.species))]
            writer.write(_RESULT, writer.values([checked(rate)], amounts, "")[0])
            writer.finish(f"rate{index}", arguments="w")
        return writer.source

    @cached_property
    def _entry(self) -> int:
        names = ", ".join(f"rate{index}" for index in range(len(self._generated)))
        return compile_entry(self._source, f"switched([{names}])") if names else 0

    @cached_property
    def _network(self) -> _Network:
        first_leaf = (_FAN**self._depth - 1) // (_FAN - 1)
        stale = [*self._stale, range(len(self._stale))]
        return _Network(
            np.array(self._factors, dtype=np.uint32).reshape(-1, 4),
            _joined([*self._changes, []]),
            np.array([c for change in self._changes for c in change.values()], dtype=np.float64),
            _joined(stale),
            _joined([_ancestors(first_leaf + n for n in numbers) for numbers in stale]),
            first_leaf,
        )

    def _workspace(self) -> _Cell:
        nodes = self._network.first_leaf
        return _Cell(
            aligned((self._writer.first_constant + len(self.constants),), np.float64, 1),
            aligned((nodes * _FAN + 1,), np.float64),
            aligned((nodes, _FAN), np.float64),
            aligned((2,), np.uint64),
            aligned((4,), np.int64, -1),
            aligned((2,), np.int64),
        )


def _joined(lists: Sequence[Iterable[int]]) -> _Lists:
    rows = [list(items) for items in lists]
    starts = np.cumsum([0, *map(len, rows)]).astype(np.uint32)
    return _Lists(starts, np.array([item for row in rows for item in row], dtype=np.uint32))


def _ancestors(leaves: Iterable[int]) -> list[int]:
    nodes, level = [], set(leaves)
    while level := {(node - 1) // _FAN for node in level if node}:
        nodes += sorted(level)
    return nodes


@driver
def _turn(leg: Leg, network: _Network, entry: int, queue: Ints, cell: _Cell) -> bool:
    """Make a limited number of jumps, and say whether all work is done."""
    work, place = cell.work, cell.place
    for _ in range(_JUMPS_PER_TURN):
        if place[0] < 0 and not _load(leg, cell, queue, len(network.factors)):
            return True
        run, output, times = place[0], place[1], leg.times[place[2]]
        _refresh(network, entry, cell, place[3])
        total, end = abs(cell.totals[0]), work[END]
        reach = work[TIME] - math.log(_uniform(cell.words)) / total
        if not total < math.inf:
            fail(leg, run, INVALID, work[TIME])
        elif reach <= end and work[BUDGET] <= 0:
            fail(leg, run, EXHAUSTED, work[TIME])
        else:
            while times[output] < min(reach, end):
                for i in range(len(leg.outputs)):
                    leg.outputs[i, run, output] = work[STATE + i]
                output += 1
            if reach <= end:
                place[1], place[3] = output, _jump(network, cell, _uniform(cell.words) * total)
                work[TIME] = reach
                work[BUDGET] -= 1
                continue
        for i in range(len(leg.state)):
            leg.state[i, run] = work[STATE + i]
        leg.budget[run], place[0] = work[BUDGET], -1
    return False


@helper
def _load(leg: Leg, cell: _Cell, queue: Ints, reactions: int) -> bool:
    run, row, number = next_run(leg, queue, cell.claimed)
    if run < 0:
        return False
    work, place = cell.work, cell.place
    constants, span = (
        leg.table[entry_of(leg.table, row, number)],
        leg.spans[entry_of(leg.spans, row, number)],
    )
    for i in range(len(leg.state)):
        work[STATE + i] = leg.state[i, run]
    for i in range(len(constants)):
        work[STATE + len(leg.state) + i] = constants[i]
    for i in range(2):
        cell.words[i] = seed_word(leg, row, number, i)
    work[TIME], work[END], work[BUDGET] = span[0], span[1], leg.budget[run]
    place[0], place[2], place[3] = run, min(number, len(leg.times) - 1), reactions
    place[1] = first_output(leg.times[place[2]], span[0])
    return True


@helper
def _refresh(network: _Network, entry: int, cell: _Cell, fired: int) -> None:
    work, totals, rates, nodes = cell.work, cell.totals, network.stale_rates, network.stale_nodes
    for i in range(rates.starts[fired], rates.starts[fired + 1]):
        reaction = rates.items[np.uint64(i)]
        factors = network.factors[reaction]
        if factors[0]:
            rate = work[factors[0]] * work[factors[1]] * (work[factors[2]] - factors[3])
        else:
            call(entry, work.ctypes.data, factors[1])
            rate = work[_RESULT]
        totals[np.uint64(network.first_leaf + reaction)] = rate
    for i in range(nodes.starts[fired], nodes.starts[fired + 1]):
        node, total = nodes.items[np.uint64(i)], 0.0
        for child in range(_FAN):
            total += totals[np.uint64(_FAN * node + 1 + child)]
            cell.sums[node, child] = total
        totals[node] = total


@helper
def _jump(network: _Network, cell: _Cell, mark: float) -> int:
    """Fire the first reaction whose running sum reaches `mark`, which is above zero."""
    node = 0
    while node < network.first_leaf:
        sums, passed = cell.sums[np.uint64(node)], 0
        mark = min(mark, sums[_FAN - 1])  # Rounding must not lead to a reaction that cannot fire.
        for child in range(_FAN):
            passed += mark > sums[child]
        mark -= sums[np.uint64(max(passed - 1, 0))] * (passed > 0)
        node = _FAN * node + 1 + passed
    fired, changed = node - network.first_leaf, network.changed
    for i in range(changed.starts[fired], changed.starts[fired + 1]):
        cell.work[changed.items[np.uint64(i)]] += network.changes[np.uint64(i)]
    return fired


@helper
def _uniform(words: NDArray[np.uint64]) -> float:
    word, words[0], words[1] = advance(words[0], words[1])
    return as_uniform(word)
