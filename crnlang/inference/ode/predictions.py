"""What the rate equations predict for each row of the data, for a batch of particles."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import sympy

from crnlang.arrays import Floats, Ints
from crnlang.backends.ode.solver import FITTING, OdeSolver
from crnlang.backends.rows import label_rows
from crnlang.backends.threads import map_threads, slices
from crnlang.errors import UnsupportedError
from crnlang.model.constants import by_name, constants_for
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import Expr, names_in
from crnlang.model.network import Model, Observable, TimedEvent
from crnlang.observations import Observations

_VALUES_PER_PART = 1 << 15  # Keeps the arrays of one part in the processor's cache.
_PARTICLES_PER_PART = 256

# An expression's value as an array that broadcasts to (particle, condition).
Evaluator = Callable[[Expr], Floats]


class OdePredictor:
    """Rows with the same time and inputs share a condition, and are predicted once.

    Conditions whose inputs agree wherever the dynamics read them share a run.
    """

    def __init__(self, model: Model, data: Observations) -> None:
        self.model = model
        measured = {observable.name: observable for observable in model.measured}
        self.observables = [measured[name] for name in data.names]
        read = _names(e for observable in self.observables for e in observable.expressions)
        self._species = {n: i for i, n in enumerate(model.species_names) if n in read}
        self._solver = OdeSolver(model) if self._species else None
        driving = _names(_dynamic_expressions(model)) if self._species else set()
        _refuse_drawn_inputs(model, read | driving)

        inputs = {name: v for name, v in data.inputs.items() if name in read | driving}
        known = {"t": np.zeros(len(data)) if data.times is None else data.times, **inputs}
        self.conditions, firsts = label_rows(known.values())
        self._known = {name: column[firsts] for name, column in known.items()}
        self._count = len(firsts)

        varied = [name for name in inputs if name in driving]
        self._runs, firsts = label_rows([np.zeros(self._count), *(self._known[n] for n in varied)])
        self._run_inputs = {model.constant_names.index(n): self._known[n][firsts] for n in varied}
        self._times, self._outputs = _schedule(self._runs, self._known["t"])
        self._products: dict[Expr, tuple[list[Expr], Floats] | None] = {}

    def means(self, particles: Floats, workers: int = 1) -> Floats:
        """(particle, row, observable); NaN for a particle whose run failed."""
        means = [_mean(observable) for observable in self.observables]

        def predict(value_of: Evaluator, count: int) -> Floats:
            table = np.empty((count, len(self.conditions), len(means)))
            for column, mean in enumerate(means):
                table[..., column] = self.spread(value_of(mean), self.conditions)
            return table

        return self.map(predict, particles, workers)

    def spread(self, values: Floats, conditions: Ints) -> Floats:
        """An evaluator's result at the listed conditions, still ready to broadcast."""
        return values.take(conditions, axis=-1) if values.shape[-1:] > (1,) else values

    def map(
        self, work: Callable[[Evaluator, int], Floats], particles: Floats, workers: int
    ) -> Floats:
        """`work` on parts of the batch, given their size. A failed particle's result is NaN."""
        per_particle = max(self._count, self._times.size * len(self._species) // 8)
        size = max(1, min(_PARTICLES_PER_PART, _VALUES_PER_PART // per_particle))

        def one(part: slice) -> Floats:
            constants = constants_for(self.model, particles[part])
            values, failed = self._values(constants)
            with np.errstate(all="ignore"):
                result = work(lambda e: self._evaluate(e, values), len(constants))
            result[failed] = np.nan
            return result

        parts = slices(len(particles), size) or [slice(0, 0)]
        return np.concatenate(map_threads(one, parts, workers))

    def _values(self, constants: Floats) -> tuple[dict[str, Floats], Ints]:
        """Every name's value, and the particles whose runs failed."""
        values = by_name(self.model, constants[:, None]) | self._known
        if self._solver is None:
            return values, np.empty(0, dtype=np.int64)
        runs, outputs = self._times.shape
        rows = np.repeat(constants, runs, axis=0)
        for column, settings in self._run_inputs.items():
            rows[:, column] = np.tile(settings, len(constants))
        times = self._times if runs == 1 else np.tile(self._times, (len(constants), 1))
        solution = self._solver.solve(rows, times, FITTING)
        amounts = solution.amounts.reshape(len(constants), runs * outputs, len(self.model.species))
        places = self._runs * outputs + self._outputs
        values |= {name: amounts[:, places, i] for name, i in self._species.items()}
        return values, np.flatnonzero(solution.failed) // runs

    def _evaluate(self, expression: Expr, values: Mapping[str, Floats]) -> Floats:
        if expression not in self._products:
            self._products[expression] = self._as_product(expression)
        if (product := self._products[expression]) is None:
            return evaluate(expression, values)
        factors, design = product
        weights = np.broadcast_arrays(*(np.atleast_2d(evaluate(f, values)) for f in factors))
        return np.asarray(np.hstack(weights) @ design)

    def _as_product(self, expression: Expr) -> tuple[list[Expr], Floats] | None:
        """A regression as its coefficients and its design matrix, which multiply much faster."""
        if not expression.is_Add or names_in(expression) & set(self._species):
            return None
        known = [free for free in expression.free_symbols if free.name in self._known]
        terms = [term.as_independent(*known, as_Add=False) for term in expression.args]
        if not all(names_in(column) <= set(self._known) for _, column in terms):
            return None
        design = np.array(
            [np.broadcast_to(evaluate(c, self._known), self._count) for _, c in terms]
        )
        return [factor for factor, _ in terms], design


def _names(expressions: Iterable[Expr]) -> set[str]:
    return {name for expression in expressions for name in names_in(expression)}


def _dynamic_expressions(model: Model) -> Iterable[Expr]:
    yield from (species.initial for species in model.species)
    yield from (reaction.rate for reaction in model.reactions)
    for event in model.events:
        yield event.time if isinstance(event, TimedEvent) else event.condition
        yield from (assignment.value for assignment in event.assignments)
    if model.division:
        yield model.division.period


def _refuse_drawn_inputs(model: Model, used: set[str]) -> None:
    for drawn in model.inputs:
        if drawn.law and drawn.name in used:
            message = f"`{drawn.name}` is drawn for each cell, so a row has no single prediction"
            raise UnsupportedError(message, drawn.span, "`--method abc` can fit this model")


def _schedule(runs: Ints, times: Floats) -> tuple[Floats, Ints]:
    """Each run's distinct times, padded with its last; and each condition's place among them."""
    pairs, inverse = np.unique(np.column_stack([runs, times]), axis=0, return_inverse=True)
    owners = pairs[:, 0].astype(np.int64)
    places = np.arange(len(pairs)) - np.searchsorted(owners, owners)
    table = np.zeros((owners[-1] + 1, places.max() + 1))
    table[owners, places] = pairs[:, 1]
    return np.maximum.accumulate(table, axis=1), places[inverse.ravel()]


def _mean(observable: Observable) -> Expr:
    if observable.noise is None:
        return observable.value
    first, second = observable.noise.arguments[0], observable.noise.arguments[-1]
    if observable.noise.name == "binomial":
        return first * second
    return sympy.exp(first + second**2 / 2) if observable.noise.name == "lognormal" else first
