"""What the generated Gillespie and Langevin steps share: slots, randomness and triggers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import sympy

from crnlang.backends.codegen.hoisting import Hoister
from crnlang.backends.codegen.printer import Printer, indented
from crnlang.backends.simulation import schedule, slots
from crnlang.backends.simulation.intervals import truth_bounds
from crnlang.model import expressions as ex
from crnlang.model.expressions import TIME, Expr, symbol
from crnlang.model.network import Model

REACH = symbol("window end")
# Of the leg's end: a window this short is taken whatever happens within it.
_SHORTEST_WINDOW = 1e-13
MAX_COUNT = 1e15  # Doubles count one by one only up to 9e15.
_WHOLE_NUMBER_SLACK = 1e-9  # So that 0.3 / 0.1 is 3.


@dataclass(frozen=True)
class Program:
    """The source of `step(w, r)` and perhaps `peek(w, r)`, and the constants that they read."""

    source: str
    constants: tuple[Expr, ...]
    size: int  # Of the workspace.
    shown: int = slots.STATE  # Where the amounts at an output time stand, after any `peek`.


@lru_cache(maxsize=4096)
def as_amount(value: Expr, whole: bool) -> Expr:
    """`value` where a species can take it, and otherwise NaN."""
    if not whole:
        return ex.If(ex.Less(sympy.Abs(value, evaluate=False), sympy.oo), value, sympy.nan)
    nearest = sympy.floor(value + 0.5, evaluate=False)
    gap = sympy.Abs(value - nearest, evaluate=False)
    close = ex.LessOrEqual(gap, _WHOLE_NUMBER_SLACK * ex.Min(nearest + 1, 1e6))
    countable = ex.And(ex.LessOrEqual(0, nearest), ex.LessOrEqual(nearest, MAX_COUNT))
    return ex.If(ex.And(close, countable), nearest, sympy.nan)


class Writer:
    """Writes the functions of one program. Values are the names of variables in its source."""

    def __init__(self, model: Model, still: bool) -> None:
        """With `still`, rates and triggers do not see the clock move."""
        self.model = model
        self.still = still
        self.triggers = schedule.triggers_of(model)
        self.first_constant = slots.STATE + len(model.species) + len(self.triggers)
        self.hoister = Hoister({"t", REACH.name, *model.species_names})
        self.conditions = [self.prepared(trigger.condition) for trigger in self.triggers]
        self.source = ""
        self._begin()

    def _begin(self) -> None:
        self._printer = Printer({})
        self._stores: list[str] = []
        self.let = self._printer.let
        self.total = self._printer.total

    def prepared(self, expression: Expr) -> Expr:
        return schedule.frozen(expression) if self.still else schedule.without_steps(expression)

    def rate(self, expression: Expr) -> Expr:
        if self.still:
            return schedule.frozen(expression)
        return schedule.within_leg(expression, self.model)

    def read(self, slot: int) -> str:
        return self.let(f"w[{slot}]")

    def write(self, slot: int, value: str, memory: str = "w") -> None:
        """Takes effect at the function's end, so that `read` always gives the old value."""
        self._stores.append(f"{memory}[{slot}] = {value}")

    def write_if(self, condition: str, slot: int, value: str, memory: str = "w") -> None:
        self.write(slot, f"select({condition}, {value}, {self.let(f'{memory}[{slot}]')})", memory)

    def finish(self, name: str, result: str = "None", arguments: str = "w, r") -> None:
        lines = [*self._printer.lines, *self._stores, f"return {result}"]
        self.source += f"def {name}({arguments}):\n{indented(lines)}\n"
        self._begin()

    def amounts(self) -> list[str]:
        return [self.read(slots.STATE + i) for i in range(len(self.model.species))]

    def values(
        self, expressions: Sequence[Expr], amounts: Sequence[str], time: str, reach: str = ""
    ) -> list[str]:
        hoisted = [self.hoister.hoist(sympy.S(expression)) for expression in expressions]
        names = dict(zip(self.model.species_names, amounts, strict=True))
        for index in range(len(self.hoister.constants)):
            names[f"#{index}"] = f"w[{self.first_constant + index}]"
        self._printer.rebind({**names, "t": time, REACH.name: reach})
        return [self._printer.number(expression) for expression in hoisted]

    def fold(self, template: str, values: Sequence[str], empty: str) -> str:
        """Combine `values` two at a time, by a template such as `{} & {}`."""
        result = values[0] if values else empty
        for value in values[1:]:
            result = self.let(template.format(result, value))
        return result

    def random_words(self, count: int, first: int = 0) -> tuple[list[str], dict[int, str]]:
        """Fresh words, and the state that follows them, by its index in `r`."""
        low, high = self.let(f"r[{first}]"), self.let(f"r[{first + 1}]")
        words = []
        for _ in range(count):
            drawn = self.let(f"advance({low}, {high})")
            word, low, high = (self.let(f"{drawn}[{i}]") for i in range(3))
            words.append(word)
        return words, {first: low, first + 1: high}

    def window(self) -> tuple[str, str]:
        """The length to try for this step, and the shortest that is worth trying."""
        shortest = self.let(f"{self.read(slots.END)} * {_SHORTEST_WINDOW}")
        return self.let(f"maximum({self.read(slots.WINDOW)}, {shortest})"), shortest

    def triggers_hold_still(self, reach: str) -> str:
        """Whether time alone cannot change any trigger's condition before `reach`."""
        ends = [truth_bounds(c, REACH) for c in self.conditions if c.has(TIME)]
        agreed = [ex.Equal(*pair) for pair in ends]
        values = self.values(agreed, self.amounts(), self.read(slots.TIME), reach)
        return self.fold("{} & {}", [self.let(f"{value} != 0.0") for value in values], "True")

    def commit(
        self,
        next_time: str,
        amounts: Sequence[str],
        random_state: dict[int, str],
        read_at: str = "",
    ) -> None:
        """End `step`. Triggers that have just turned true fire in place of the move.

        `amounts` must be the old ones wherever `may_move` is false. `read_at` is when the rates
        were last read, if that is later than the step's start.
        """
        time, budget = self.read(slots.TIME), self.read(slots.BUDGET)
        went = self.may_move(next_time)
        if self.triggers:
            fired, valid, after = self._fire_triggers()
            read_at = read_at and f"select({fired}, {time}, {read_at})"
            next_time = self.let(f"select({fired}, select({valid}, {time}, nan), {next_time})")
            firing = self.let(f"{fired} & {valid} & ({budget} > 0.0)")
            went = self.let(f"{went} | {firing}")
            amounts = [f"select({firing}, {a}, {b})" for a, b in zip(after, amounts, strict=True)]
            for index, holds in enumerate(self._conditions_now()):
                self.write_if(went, slots.STATE + len(amounts) + index, holds)
        for index, amount in enumerate(amounts):
            self.write(slots.STATE + index, amount)
        for index, word in random_state.items():
            self.write_if(went, index, word, "r")
        if read_at:
            self.write(slots.FAULT_TIME, read_at)
        self.write(slots.NEXT, next_time)
        self.write_if(went, slots.TIME, next_time)
        self.write(slots.BUDGET, f"{budget} - select({went}, 1.0, 0.0)")
        self.finish("step", went)

    def may_move(self, next_time: str) -> str:
        """Whether the cell may go on to `next_time`, which is NaN after a fault."""
        stop, budget = self.read(slots.STOP), self.read(slots.BUDGET)
        allowed = self.let(f"({next_time} <= {stop}) & ({budget} > 0.0)")
        if self.triggers:
            allowed = f"{allowed} & ({self.fold('{} | {}', self._rising(), '')} ^ True)"
        return self.let(f"likely({allowed})")

    def program(self, extra: int = 0) -> Program:
        """`extra` slots follow the constants, the first of them holding what `peek` shows."""
        constants = self.hoister.constants
        end = self.first_constant + len(constants)
        return Program(self.source, constants, end + extra, end if extra else slots.STATE)

    def _conditions_now(self) -> list[str]:
        tests = [ex.Not(ex.Not(condition)) for condition in self.conditions]
        return self.values(tests, self.amounts(), self.read(slots.TIME))

    def _rising(self) -> list[str]:
        held = slots.STATE + len(self.model.species)
        now = self._conditions_now()
        return [self.let(f"{holds} > {self.read(held + i)}") for i, holds in enumerate(now)]

    def _fire_triggers(self) -> tuple[str, str, list[str]]:
        """Whether any fires, whether their values are valid, and the amounts afterwards."""
        amounts, rising, checks = self.amounts(), self._rising(), []
        whole = self.model.dynamics == "jump"
        for trigger, fires in zip(self.triggers, rising, strict=True):
            sides = [as_amount(self.prepared(a.value), whole) for a in trigger.assignments]
            values = self.values(sides, amounts, self.read(slots.TIME))
            for assignment, value in zip(trigger.assignments, values, strict=True):
                index = self.model.species_names.index(assignment.name)
                amounts[index] = self.let(f"select({fires}, {value}, {amounts[index]})")
                checks.append(self.let(f"{amounts[index]} == {amounts[index]}"))
        return self.fold("{} | {}", rising, ""), self.fold("{} & {}", checks, "True"), amounts
