"""How a model depends on time: where the clock must stop, and what holds between the stops."""

from dataclasses import replace
from functools import lru_cache
from itertools import dropwhile

import sympy

from crnlang.model import expressions as ex
from crnlang.model.expressions import TIME, Expr, names_in, symbol
from crnlang.model.network import Model, TimedEvent, TriggeredEvent
from crnlang.model.structure import crossing_time, switch_times

# A time within the current leg. No name in a model can hold a space.
MID_LEG = symbol("mid leg")
# The time at which rates are read for a steady start: "as `t` rises to 0".
JUST_BEFORE_ZERO = -1e-300


def triggers_of(model: Model) -> list[TriggeredEvent]:
    """The events that a kernel fires."""
    if _shares_instants(model):
        return [e if isinstance(e, TriggeredEvent) else _as_trigger(e) for e in model.events]
    return [event for event in model.events if isinstance(event, TriggeredEvent)]


def timed_events_of(model: Model) -> list[TimedEvent]:
    """The events that run between legs."""
    timed = [event for event in model.events if isinstance(event, TimedEvent)]
    if _shares_instants(model):  # No trigger fires at the start, so those events stay.
        return [replace(e, time=ex.If(ex.Less(0, e.time), sympy.oo, e.time)) for e in timed]
    return timed


def _shares_instants(model: Model) -> bool:
    """Whether an `at` can fall due with a later `when`. The kernel must then run both, in order."""
    return any(
        isinstance(later, TriggeredEvent) and later.condition.has(TIME)
        for later in dropwhile(lambda event: isinstance(event, TriggeredEvent), model.events)
    )


def _as_trigger(event: TimedEvent) -> TriggeredEvent:
    due = ex.And(ex.Less(0, event.time), ex.LessOrEqual(event.time, TIME))
    return TriggeredEvent(due, event.assignments, span=event.span)


def stops_of(model: Model) -> list[Expr]:
    """The times of timed events, and those that rates and triggers compare `t` with."""
    watched = [*(r.rate for r in model.reactions), *(e.condition for e in triggers_of(model))]
    switches = switch_times(expression for expression in watched if expression.has(TIME))
    fixed = [time for time in switches if names_in(time).isdisjoint(model.species_names)]
    return list(dict.fromkeys([*(event.time for event in timed_events_of(model)), *fixed]))


def without_steps(expression: Expr) -> Expr:
    if not expression.has(ex.Steps):
        return expression
    return expression.replace(lambda node: isinstance(node, ex.Steps), ex.Steps.as_conditions)


def within_leg(rate: Expr, model: Model) -> Expr:
    """`rate` between two stops, where comparisons of `t` with a fixed time do not change."""
    if not rate.has(TIME):
        return rate
    rate = without_steps(rate)
    settled = {
        test: frozen(test)
        for test in rate.atoms(ex.Less, ex.LessOrEqual, ex.Equal)
        if names_in(test).isdisjoint(model.species_names) and _has_crossing(test)
    }
    return rate.xreplace(settled)


def frozen(expression: Expr) -> Expr:
    """`expression` with the clock held still."""
    return expression.xreplace({TIME: MID_LEG})


@lru_cache(maxsize=1024)
def _has_crossing(test: Expr) -> bool:
    return crossing_time(*test.args) is not None
