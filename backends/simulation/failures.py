"""Say why a cell failed, in the model's own words: which line, at what time, in what state."""

import math
from collections.abc import Iterable, Mapping

from crnlang.backends.simulation.diffusion import diffusion_rate
from crnlang.backends.simulation.draws import requirement
from crnlang.backends.simulation.gillespie import jump_rate
from crnlang.backends.simulation.schedule import triggers_of
from crnlang.backends.simulation.steps import MAX_COUNT, as_amount
from crnlang.errors import CrnlangError, ModelError, OptionError, RunError
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import Expr, names_in
from crnlang.model.network import Definition, Law, Model, Reaction, Species
from crnlang.model.printing import reaction_text

_SHOWN_VALUES = 8

Values = Mapping[str, float]  # One cell's amounts and constants, and `t`.


def invalid_step(model: Model, values: Values, held: Iterable[float]) -> CrnlangError:
    """A kernel met NaN. `held` says whether each trigger's condition held before."""
    after = dict(values)
    for trigger, before in zip(triggers_of(model), held, strict=True):
        if not before and _value(trigger.condition, values):
            results = {a.name: _amount(model, a.value, after) for a in trigger.assignments}
            for assignment in trigger.assignments:
                if math.isnan(results[assignment.name]):
                    return invalid_assignment(model, assignment, after)
            after |= results
    for reaction in model.reactions:
        rate = _rate(model, reaction, values)
        if rate == 0 and names_in(reaction.rate).isdisjoint(model.species_names):
            rate = min(_value(reaction.rate, values), 0.0)
        if not math.isfinite(rate) or (rate < 0 and model.dynamics == "jump"):
            found = "not a number" if math.isnan(rate) else f"{rate:g}"
            found = "infinite" if math.isinf(rate) else f"negative ({found})" if rate < 0 else found
            where = _moment(model, values, reaction.propensity)
            message = f"the rate of `{reaction_text(reaction)}` is {found} {where}"
            cure = (
                "a jump needs a rate of zero or more; `max(0, ...)` clamps it" if rate < 0 else ""
            )
            return ModelError(message, reaction.span, cure)
    busiest = _busiest(model, values)
    return RunError(
        f"the amounts grew without bound {_moment(model, values, busiest.propensity)}; "
        f"the fastest reaction was `{reaction_text(busiest)}`",
        busiest.span,
        "the network explodes or, where `--step` is given, that step is too long",
    )


def too_many_events(model: Model, values: Values, limit: int) -> CrnlangError:
    unit = "events" if model.dynamics == "jump" else "Langevin steps"
    message = f"a cell reached the limit of {limit:,} {unit} "
    for trigger in triggers_of(model):
        if not any(_rate(model, reaction, values) for reaction in model.reactions):
            cure = "do its `when` events set each other off without end?"
            return RunError(message + _moment(model, values, trigger.condition), trigger.span, cure)
    if not model.reactions:
        return RunError(message + _moment(model, values))
    busiest = _busiest(model, values)
    faster = "`--engine cle` or `--engine ode`" if model.dynamics == "jump" else "`--engine ode`"
    return RunError(
        f"{message}{_moment(model, values, busiest.propensity)}; "
        f"the fastest reaction was `{reaction_text(busiest)}`",
        busiest.span,
        f"the network may be exploding; if it is only fast, raise `--max-events`, or use {faster}",
    )


def no_steady_state(model: Model, values: Values, limit: int | None = None) -> CrnlangError:
    message = "`start steady` needs a stationary law, but the network does not settle"
    cure = "add the missing decay, or remove `start steady` to start from the initial amounts"
    if limit:
        message += f" within {limit:,} events"
        cure += "; if it is only slow to settle, raise `--max-events`"
    if not model.reactions:
        return ModelError(message, help=cure)
    largest = max(model.species_names, key=lambda name: abs(values[name]))
    makers = [reaction for reaction in model.reactions if reaction.change.get(largest, 0) > 0]
    source = max(makers or model.reactions, key=lambda r: abs(_rate(model, r, values)))
    message += f": `{largest}` had reached {values[largest]:g}, by `{reaction_text(source)}`"
    return ModelError(message, source.span, cure)


def invalid_start(model: Model, species: Species, values: Values) -> CrnlangError:
    amount = _value(species.initial, values)
    fractional = model.dynamics == "jump" and 0 < amount < math.inf
    need = "jump dynamics count whole molecules" if fractional else "an amount is zero or more"
    cure = "round it with `floor`, or use `dynamics langevin` or `dynamics ode`"
    if fractional and amount > MAX_COUNT:
        need, cure = f"jump dynamics count at most {MAX_COUNT:g}", "use `dynamics ode`"
    message = f"`{species.name}` starts at {amount:.12g}, but {need}"
    return ModelError(message, species.span, cure if fractional else "")


def invalid_assignment(model: Model, assignment: Definition, values: Values) -> CrnlangError:
    need = (
        f"a whole number from 0 to {MAX_COUNT:g}" if model.dynamics == "jump" else "a finite number"
    )
    return ModelError(
        f"an event sets `{assignment.name}` to {_value(assignment.value, values):.12g} "
        f"{_moment(model, values, assignment.value)}, but it must be {need}",
        assignment.span,
        "`floor(...)` and `max(0, ...)` keep it so" if model.dynamics == "jump" else "",
    )


def invalid_law(name: str, law: Law, values: Values) -> CrnlangError:
    arguments = ", ".join(f"{_value(argument, values):g}" for argument in law.arguments)
    message = f"`{name}` is drawn from `{law.name}({arguments})`, which needs "
    return ModelError(message + requirement(law.name), law.span)


def invalid_observable(model: Model, name: str, value: Expr, values: Values) -> CrnlangError:
    span = next(observable.span for observable in model.measured if observable.name == name)
    message = f"`{name}` is {_value(value, values):g} {_moment(model, values, value)}"
    return ModelError(message, span)


def invalid_time(time: Expr, values: Values) -> CrnlangError:
    names = ", ".join(f"{name} = {values[name]:g}" for name in sorted(names_in(time)))
    return ModelError(f"the time of an event or a switch is not a number, with {names}")


def outside_cycle(model: Model, values: Values) -> CrnlangError:
    assert model.division
    period = _value(model.division.period, values)
    if not 0 < period < math.inf:
        return ModelError(f"the period of division is {period:g}", model.division.span)
    return OptionError(
        f"time {values['t']:g} is past the division at {period:g}",
        model.division.span,
        "with `divide`, time is the cell's age, from 0 to the period",
    )


def _value(expression: Expr, values: Values) -> float:
    return float(evaluate(expression, values))


def _amount(model: Model, expression: Expr, values: Values) -> float:
    return _value(as_amount(expression, model.dynamics == "jump"), values)


def _rate(model: Model, reaction: Reaction, values: Values) -> float:
    if model.dynamics == "jump":
        return _value(jump_rate(reaction), values)
    return _value(diffusion_rate(reaction, model.species_names), values)


def _busiest(model: Model, values: Values) -> Reaction:
    return max(model.reactions, key=lambda reaction: abs(_rate(model, reaction, values)))


def _moment(model: Model, values: Values, about: Expr | None = None) -> str:
    """The time, and the values that `about` names, before those of other species."""
    named = set() if about is None else names_in(about)
    names = [name for name in (*model.species_names, *model.constant_names) if name in named]
    names += [name for name in model.species_names if name not in named]
    listed = ", ".join(f"{name} = {values[name]:.12g}" for name in names[:_SHOWN_VALUES])
    listed += ", ..." if len(names) > _SHOWN_VALUES else ""
    when = "before the steady start" if values["t"] < 0 else f"at t = {values['t']:g}"
    return f"{when}, with {listed}" if listed else when
