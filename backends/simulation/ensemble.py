"""A batch of cells on their way: their constants, their state, and the rows that have failed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from crnlang.arrays import Bools, Floats, Ints
from crnlang.backends.simulation import failures
from crnlang.backends.simulation.draws import draw
from crnlang.backends.simulation.protocols import Failure
from crnlang.backends.simulation.schedule import JUST_BEFORE_ZERO, triggers_of
from crnlang.backends.simulation.steps import MAX_COUNT, as_amount
from crnlang.errors import CrnlangError
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import TIME, Expr
from crnlang.model.network import Definition, Model
from crnlang.streams import Stream

Explanation = Callable[[failures.Values], CrnlangError]


@dataclass
class Ensemble:
    model: Model
    constants: dict[str, Floats]  # Each (row|1, cell|1).
    state: Floats  # (amount or trigger, row, cell)
    common_noise: bool
    failures: dict[int, Failure] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, int]:
        return self.state.shape[1], self.state.shape[2]

    @property
    def amounts(self) -> Floats:
        return self.state[: len(self.model.species)]

    @property
    def sound(self) -> Bools:
        """Whether each row has yet to fail."""
        sound = np.ones(self.shape[0], dtype=np.bool_)
        sound[list(self.failures)] = False
        return sound

    def take(self, rows: Ints, cells: Ints | slice = slice(None)) -> "Ensemble":
        """A copy of some sound rows."""
        constants = {n: c[rows] if len(c) > 1 else c for n, c in self.constants.items()}
        constants = {n: c[:, cells] if c.shape[1] > 1 else c for n, c in constants.items()}
        state = np.ascontiguousarray(self.state[:, rows][:, :, cells])
        return Ensemble(self.model, constants, state, self.common_noise)

    def put(self, rows: Ints, part: "Ensemble") -> None:
        self.state[:, rows] = part.state
        self.failures |= {int(rows[row]): why for row, why in part.failures.items()}

    def values(self, time: ArrayLike) -> dict[str, ArrayLike]:
        amounts = zip(self.model.species_names, self.state, strict=False)
        return {**self.constants, **dict(amounts), TIME.name: time}

    def evaluate(self, expression: Expr, time: ArrayLike = 0.0) -> Floats:
        """(row|1, cell|1)"""
        return np.atleast_2d(evaluate(expression, self.values(time)))

    def values_of(self, row: int, cell: int, time: ArrayLike) -> dict[str, float]:
        values = self.values(time).items()
        return {name: float(np.broadcast_to(v, self.shape)[row, cell]) for name, v in values}

    def fail(self, faulty: Bools, explain: Explanation, time: ArrayLike = 0.0) -> None:
        """Fail each row with a faulty cell, unless it has failed already."""
        if faulty.any():
            faulty = np.broadcast_to(faulty, self.shape)
            for row in np.flatnonzero(faulty.any(axis=1)).tolist():
                if row not in self.failures:
                    values = self.values_of(row, int(faulty[row].argmax()), time)
                    self.failures[row] = partial(explain, values)

    def assign(self, assignments: tuple[Definition, ...], due: Bools, time: Floats) -> None:
        whole = self.model.dynamics == "jump"
        results = [self.evaluate(as_amount(a.value, whole), time) for a in assignments]
        for assignment, result in zip(assignments, results, strict=True):
            explain = partial(failures.invalid_assignment, self.model, assignment)
            self.fail(due & np.isnan(result), explain, time)
        for assignment, result in zip(assignments, results, strict=True):
            amounts = self.state[self.model.species_names.index(assignment.name)]
            np.copyto(amounts, result, where=due)

    def divide(self, stream: Stream) -> None:
        assert self.model.division
        for name in self.model.division.species:
            index = self.model.species_names.index(name)
            amounts = self.state[index]
            if self.model.dynamics == "jump":
                law, arguments = "binomial", (amounts, np.array(0.5))
            else:
                law, arguments = "normal", (amounts / 2, np.sqrt(np.maximum(amounts, 0)) / 2)
            amounts[:] = draw(law, arguments, self.shape, stream.child(index), self.common_noise)

    def note_conditions(self, time: float) -> None:
        """Record which triggers' conditions hold, so that those do not fire for it."""
        for index, trigger in enumerate(triggers_of(self.model), len(self.model.species)):
            self.state[index] = self.evaluate(trigger.condition, time) != 0


def new_ensemble(
    model: Model,
    constants: Floats,
    cells: int,
    inputs: Mapping[str, Floats],
    stream: Stream,
    common_noise: bool,
) -> Ensemble:
    """Cells with their inputs drawn, and no amounts yet."""
    columns = {name: constants[:, i, None] for i, name in enumerate(model.constant_names)}
    columns |= {name: np.asarray(v, dtype=np.float64)[None, :] for name, v in inputs.items()}
    size = len(model.species) + len(triggers_of(model))
    ensemble = Ensemble(model, columns, np.zeros((size, len(constants), cells)), common_noise)
    for index, declared in enumerate(model.inputs):
        if declared.law and declared.name not in inputs:
            arguments = [ensemble.evaluate(argument) for argument in declared.law.arguments]
            own = stream.child("input", index)
            drawn = draw(declared.law.name, arguments, ensemble.shape, own, common_noise)
            ensemble.fail(
                np.isnan(drawn), partial(failures.invalid_law, declared.name, declared.law)
            )
            ensemble.constants[declared.name] = drawn
    return ensemble


def set_initial_amounts(ensemble: Ensemble) -> None:
    model = ensemble.model
    for amounts, species in zip(ensemble.state, model.species, strict=False):
        if species.initial.is_Integer and 0 <= species.initial.p <= MAX_COUNT:
            amounts.fill(species.initial.p)
            continue
        initial = evaluate(as_amount(species.initial, model.dynamics == "jump"), ensemble.constants)
        ensemble.fail(~(initial >= 0), partial(failures.invalid_start, model, species))
        amounts[:] = initial
    ensemble.note_conditions(JUST_BEFORE_ZERO if model.steady_start and not model.division else 0)
