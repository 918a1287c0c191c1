"""From a failed row's status and last state to an error that names the cause."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.ode import run
from crnlang.backends.ode.cycles import MAX_CYCLES
from crnlang.backends.ode.watchers import MAX_FIRINGS
from crnlang.errors import CrnlangError, ModelError, OptionError, RunError
from crnlang.model.evaluation import evaluate
from crnlang.model.network import Model, Reaction, TriggeredEvent
from crnlang.model.printing import scheme_text

# Statuses that are set outside the kernels.
NO_STEADY_START, NO_CYCLE, PAST_PERIOD = range(run.NEEDS_JACOBIAN + 1, run.NEEDS_JACOBIAN + 4)

_MOST_SHOWN = 8
_HUGE = 1e100


def explain(model: Model, status: int, values: Mapping[str, Any], max_steps: int) -> CrnlangError:
    """`values` holds the constants, the last amounts and the time `t`."""
    if status == PAST_PERIOD:
        return _past_period(model, values)
    if status == NO_CYCLE:
        message = f"the amounts at birth are still changing after {MAX_CYCLES} cell cycles"
        cure = "`start steady` needs a cycle that repeats: divide or degrade what piles up"
        return ModelError(message, model.division.span if model.division else None, cure)
    if status == run.BAD_AMOUNT:
        return _bad_amount(model, values)
    when = "before t = 0" if values["t"] < 0 else f"at t = {values['t']:.6g}"
    if status == run.TOO_MANY_EVENTS:
        spans = [event.span for event in model.events if isinstance(event, TriggeredEvent)]
        message = f"events have fired {MAX_FIRINGS:,} times {when}, with {_state(model, values)}"
        return RunError(message, spans[0], "look for events that keep setting each other off")
    if not model.reactions:
        return RunError(f"the run could not go on {when}")

    reaction, flux = _culprit(model, values, look_ahead=status == run.NOT_FINITE)
    name, state = f"`{scheme_text(reaction)}`", _state(model, values, reaction)
    huge = any(abs(values[species]) > _HUGE for species in model.species_names)
    if status in (NO_STEADY_START, run.UNSETTLED):
        message = f"the rate equations do not settle: {name} still drives a change, with {state}"
        cure = "`start steady` needs a stable steady state: the network oscillates or keeps growing"
        return ModelError(message, reaction.span, cure if status == NO_STEADY_START else "")
    if status == run.TOO_MANY_STEPS:
        message = f"the solver gave up {when} after {max_steps:,} steps; {name} is fastest, with"
        cure = "a rate that switches on and off at a threshold is easier to follow with `hill`"
        return RunError(f"{message} {state}", reaction.span, cure)
    if np.isfinite(flux) or huge:
        return RunError(f"the network explodes {when}, through {name}, with {state}", reaction.span)
    problem = "is not a number" if np.isnan(flux) else "is infinite"
    return ModelError(f"the rate of {name} {problem} {when}, with {state}", reaction.span)


def _culprit(model: Model, values: Mapping[str, Any], look_ahead: bool) -> tuple[Reaction, float]:
    """The first reaction whose flux is not finite here or just ahead, or else the fastest."""
    fluxes = _fluxes(model, values)
    slopes = dict.fromkeys(model.species_names, 0.0)
    for reaction, flux in zip(model.reactions, fluxes.tolist(), strict=True):
        for name, change in reaction.change.items():
            slopes[name] += change * flux
    ahead, time = fluxes, float(values["t"])
    for step in (abs(time) or 1.0) * np.logspace(-14, -4, 6) if look_ahead else ():
        if not np.isfinite(ahead).all():
            break
        moved = {name: float(values[name]) + float(step) * slope for name, slope in slopes.items()}
        ahead = _fluxes(model, {**values, **moved, "t": time + step * (time >= 0)})
    chosen = fluxes if np.isfinite(ahead).all() else ahead
    worst = int(np.argmax(np.where(np.isfinite(chosen), np.abs(chosen), np.inf)))
    return model.reactions[worst], float(chosen[worst])


def _fluxes(model: Model, values: Mapping[str, Any]) -> Floats:
    return np.array([evaluate(reaction.flux, values) for reaction in model.reactions])


def _bad_amount(model: Model, values: Mapping[str, Any]) -> CrnlangError:
    species = next(s for s in model.species if not np.isfinite(values[s.name]))
    value = values[species.name]
    if not np.isfinite(evaluate(species.initial, values)):
        return ModelError(f"the initial amount of `{species.name}` is {value}", species.span)
    setters = (e for e in model.events if any(a.name == species.name for a in e.assignments))
    message = f"an event sets `{species.name}` to {value} at t = {max(values['t'], 0):.6g}"
    return ModelError(message, next((event.span for event in setters), species.span))


def _past_period(model: Model, values: Mapping[str, Any]) -> CrnlangError:
    assert model.division
    period = float(evaluate(model.division.period, values))
    if not period > 0:
        return ModelError(f"the period must be above zero, not {period:g}", model.division.span)
    message = f"the time {values['t']:g} is past the division at {period:g}"
    return OptionError(message, model.division.span, "with `divide`, a time is the cell's age")


def _state(model: Model, values: Mapping[str, Any], reaction: Reaction | None = None) -> str:
    """The amounts; of a large network, those that matter to `reaction` come first."""
    near = {*map(str, reaction.flux.free_symbols), *reaction.change} if reaction else set()
    names = sorted(model.species_names, key=lambda name: name not in near)
    shown = ", ".join(f"{name} = {values[name]:.6g}" for name in names[:_MOST_SHOWN])
    return shown + (", ..." if len(names) > _MOST_SHOWN else "")
