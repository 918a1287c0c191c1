"""The source of one step of Gillespie's direct method, with no branch in it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import sympy

from crnlang.backends.simulation import slots
from crnlang.backends.simulation.intervals import bounds
from crnlang.backends.simulation.steps import REACH, Program, Writer
from crnlang.model import expressions as ex
from crnlang.model.expressions import TIME, Expr, symbol
from crnlang.model.network import Model, Reaction

_BLOCK = 8


def jump_rate(reaction: Reaction) -> Expr:
    """The propensity, or 0 where a jump would take a species below zero."""
    rate = reaction.propensity
    if not reaction.mass_action:
        for name, change in reaction.change.items():
            if change < 0:
                rate = ex.If(ex.LessOrEqual(-change, symbol(name)), rate, 0)
    return rate


def checked(rate: Expr) -> Expr:
    """NaN in place of a negative value. For a constant rate, no step then pays for the check."""
    return ex.If(ex.Less(rate, 0), sympy.nan, rate)


def gillespie_program(model: Model, still: bool) -> Program:
    writer = Writer(model, still)
    rates, doubtful = [], []
    for index, reaction in enumerate(model.reactions):
        rate = writer.rate(reaction.rate)
        if writer.hoister.varies(rate):
            doubtful.append(index)
        else:
            rate = checked(rate)
        rates.append(jump_rate(replace(reaction, rate=rate)))
    smooth = any(expression.has(TIME) for expression in (*rates, *writer.conditions))
    (_write_thinned_step if smooth else _write_direct_step)(writer, rates, doubtful)
    return writer.program()


def _write_direct_step(writer: Writer, rates: Sequence[Expr], doubtful: Sequence[int]) -> None:
    let, time = writer.let, writer.read(slots.TIME)
    (for_wait, for_choice), random_state = writer.random_words(2)
    sums, valid = _running_sums(writer, rates, doubtful, time)
    wait = let(f"{writer.read(slots.WAIT)} / abs({sums[-1]})")  # The sum may be minus zero.
    next_time = let(f"select({valid}, {time} + {wait}, nan)")
    jumps = writer.may_move(next_time)
    writer.write_if(jumps, slots.WAIT, let(f"exponential({for_wait})"))
    mark = let(f"select({jumps}, uniform({for_choice}) * {sums[-1]}, -inf)")
    writer.commit(next_time, _jumped(writer, jumps, mark, sums[:-1]), random_state)


def _write_thinned_step(writer: Writer, rates: Sequence[Expr], doubtful: Sequence[int]) -> None:
    """Propose jumps at a rate that bounds the true one over a window (Lewis and Shedler 1979)."""
    let, time, end = writer.let, writer.read(slots.TIME), writer.read(slots.END)
    (for_wait, for_choice), random_state = writer.random_words(2)
    window, shortest = writer.window()
    reach = let(f"minimum({time} + {window}, {end})")
    highs = writer.values([bounds(r, REACH)[1] for r in rates], writer.amounts(), time, reach)
    bound = let(f"abs({writer.total([(1, high) for high in highs])})")
    usable = let(f"({bound} < inf) & {writer.triggers_hold_still(reach)}")
    # An unusable window is halved until it is usable, or so short that it is crossed unseen.
    retry = let(f"({usable} ^ True) & ({window} > {shortest})")
    proposal = let(f"{time} + {writer.read(slots.WAIT)} / {bound}")
    proposed = let(f"{usable} & ({proposal} <= {reach})")
    reached = let(f"select({retry}, {time}, select({proposed}, {proposal}, {reach}))")

    sums, valid = _running_sums(writer, rates, doubtful, reached)
    # At its very end a rate belongs to the next leg, if there is one.
    valid = let(f"{valid} | {retry} | ({reached} >= {end})")
    next_time = let(f"select({time} < {end}, select({valid}, {reached}, nan), inf)")
    moves = writer.may_move(next_time)
    writer.write_if(moves, slots.WAIT, let(f"exponential({for_wait})"))
    mark = let(f"uniform({for_choice}) * {bound}")
    accepted = let(f"{proposed} & ({mark} <= {sums[-1]})")
    jumps = let(f"{moves} & {accepted}")
    growth = let(f"select({accepted}, 1.0, select({retry} | {proposed}, 0.5, 2.0))")
    writer.write_if(moves, slots.WINDOW, f"minimum({window}, {end}) * {growth}")
    amounts = _jumped(writer, jumps, let(f"select({jumps}, {mark}, -inf)"), sums[:-1])
    writer.commit(next_time, amounts, random_state, reached)


def _running_sums(
    writer: Writer, rates: Sequence[Expr], doubtful: Sequence[int], time: str
) -> tuple[list[str], str]:
    """The cumulative propensities, and whether all are valid."""
    values = writer.values(rates, writer.amounts(), time)
    sums: list[str] = []
    # In blocks, so that additions wait less for each other. A zero term still adds exactly nothing.
    for first in range(0, len(values), _BLOCK):
        block = accumulate(values[first : first + _BLOCK], lambda a, b: writer.let(f"{a} + {b}"))
        sums += [writer.let(f"{sums[-1]} + {part}") if sums else part for part in block]
    sums = sums or ["0.0"]
    if not sums[-1].isidentifier():  # Python would refuse to divide by a plain zero.
        sums[-1] = writer.let(f"0.0 * {time} + {sums[-1]}")
    lowest = writer.fold("select({0} < {1}, {0}, {1})", [values[i] for i in doubtful], "0.0")
    return sums, writer.let(f"({sums[-1]} < inf) & ({lowest} >= 0.0)")


def _jumped(writer: Writer, jumps: str, mark: str, thresholds: Sequence[str]) -> list[str]:
    """The amounts after the first reaction whose cumulative propensity reaches `mark`.

    Each threshold that the mark passes swaps one reaction's change for the next one's.
    """
    model = writer.model
    amounts = zip(model.species_names, writer.amounts(), strict=True)
    terms = {name: [(1, amount)] for name, amount in amounts}
    tests = [jumps, *(f"{mark} > {threshold}" for threshold in thresholds)]
    previous: dict[str, int] = {}
    for reaction, test in zip(model.reactions, tests, strict=False):
        change = reaction.change
        for name in previous | change:
            if difference := change.get(name, 0) - previous.get(name, 0):
                terms[name].append((difference, writer.let(f"select({test}, 1.0, 0.0)")))
        previous = change
    return [writer.total(sum_) for sum_ in terms.values()]
