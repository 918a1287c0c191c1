"""From SBML's undelayed events to the IR's."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import sympy

from crnlang.model import expressions as ex
from crnlang.model.algebra import Value, as_expression, is_number
from crnlang.model.network import Definition, TimedEvent, TriggeredEvent
from crnlang.sbml.document import Element
from crnlang.sbml.quantities import Quantities

Event = TimedEvent | TriggeredEvent


def read_events(quantities: Quantities, own: bool) -> Iterator[Event]:
    """In a file that is crnlang's `own`, priorities are there only to keep the file's order."""
    document = quantities.document
    events = [event for event in document.model.getListOfEvents() if _has_math(event.getTrigger())]
    together: dict[tuple[Value, bool, int | None], list[Element]] = {}
    for number, event in enumerate(events):
        if _has_math(event.getDelay()):
            raise document.refusal("an event with a delay", event)
        if _has_math(event.getPriority()) and len(events) > 1 and not own:
            raise document.refusal("an event with a priority", event)
        trigger = event.getTrigger()
        condition = quantities.formula(trigger, "the trigger")
        # Events with one trigger all read the state before any of them changes it.
        alone = None if event.getUseValuesFromTriggerTime() else number
        together.setdefault((condition, trigger.getInitialValue(), alone), []).append(event)
    groups = sorted(together.items(), key=lambda group: group[0][2] is not None)
    _check_persistence(groups, quantities)
    for (condition, initially_true, _), members in groups:
        changes = {c.name: c for event in members for c in _assignments(event, quantities)}
        if changes:
            yield from _events(
                condition, initially_true, tuple(changes.values()), members[0], quantities
            )


def _has_math(element: Element) -> bool:
    return element is not None and element.getMath() is not None


def _check_persistence(groups: Sequence[tuple[Any, list[Element]]], quantities: Quantities) -> None:
    counts = Counter(key[0] for key, members in groups for _ in members)
    for (condition, *_), members in groups:
        of_state = not is_number(condition) and ex.names_in(condition) - {
            "t",
            *quantities.constants,
        }
        for event in members:
            if of_state and counts[condition] > 1 and not event.getTrigger().getPersistent():
                feature = "a trigger that is not persistent, and that another event shares"
                raise quantities.document.refusal(feature, event)


def _assignments(event: Element, quantities: Quantities) -> Iterator[Definition]:
    document = quantities.document
    assignments = list(filter(_has_math, event.getListOfEventAssignments()))
    changed = {quantities.names.get(assignment.getVariable()) for assignment in assignments}
    for assignment in assignments:
        id, what = assignment.getVariable(), "the event's assignment"
        if id not in quantities.elements or id in quantities.rules or id in quantities.reactions:
            raise document.error(f"an event sets `{id}`, which is not a free variable", assignment)
        with quantities.blaming(what, assignment):
            size = quantities.size(id)
            amount = as_expression(
                quantities.algebra.multiply(quantities.formula(assignment, what), size)
            )
        if not is_number(size) and ex.names_in(size) & changed:
            feature = "an event that sets both a concentration and its compartment's size"
            raise document.refusal(feature, assignment)
        yield Definition(quantities.names[id], amount, span=document.span(assignment))


def _events(
    condition: Value,
    initially_true: bool,
    changes: tuple[Definition, ...],
    element: Element,
    quantities: Quantities,
) -> Iterator[Event]:
    span = quantities.document.span(element)
    time = quantities.mathematics.start_time(condition)
    if time > 0 or (time == 0 and not initially_true):
        yield TimedEvent(condition.args[0], changes, span=span)
        return
    if not initially_true:
        yield from _at_start(condition, changes, element, quantities)
    if not is_number(condition):
        yield TriggeredEvent(condition, changes, span=span)


def _at_start(
    condition: Value, changes: tuple[Definition, ...], element: Element, quantities: Quantities
) -> Iterator[Event]:
    """A trigger that is false before the start fires at 0 if it holds then; `when` does not."""
    algebra = quantities.algebra
    with quantities.blaming("the trigger", element):
        holds = algebra.substitute(condition, {ex.TIME: 0})
        if is_number(holds) and not holds:
            return
        values = (
            algebra.apply(ex.If, holds, algebra.take(c.value), ex.symbol(c.name)) for c in changes
        )
        guarded = tuple(
            replace(c, value=as_expression(v)) for c, v in zip(changes, values, strict=True)
        )
    yield TimedEvent(sympy.S.Zero, guarded, span=quantities.document.span(element))
