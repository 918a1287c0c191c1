"""From SBML's undelayed events to the IR's."""

import math
from collections.abc import Container, Iterable, Iterator

from crnlang.model.expressions import names_in
from crnlang.model.literals import as_expression, is_number
from crnlang.model.network import Definition, Species
from crnlang.sbml.document import Element, listed
from crnlang.sbml.interference import Event
from crnlang.sbml.quantities import Quantities
from crnlang.sbml.scheduling import Scheduled, Scheduler, by_priority


def read_events(quantities: Quantities, own: bool) -> tuple[list[Scheduled], list[Species]]:
    """The events, and the species that they need to keep their order.

    In a file that is crnlang's `own`, events that are as it writes them mean what the model's did.
    """
    elements = [event for event in quantities.document.events if _has_math(event.getTrigger())]
    if not elements:
        return [], []
    ranked = [event for event in elements if _has_math(event.getPriority()) and len(elements) > 1]
    set_by_ranked = _targets(ranked, quantities) if ranked else None
    events = [_event(e, number, set_by_ranked, quantities) for number, e in enumerate(elements, 1)]
    variables = {name for id, name in quantities.names.items() if quantities.is_state(id)}
    scheduler = Scheduler(quantities.algebra, variables, quantities.unused)
    with quantities.blaming("an event", elements[0]):
        if own and all(event.persistent and not event.reads_when_triggered for event in events):
            return [part for event in by_priority(events) for part in scheduler.plain(event)], []
        return scheduler.schedule([event for event in events if event.changes]), scheduler.helpers


def _has_math(element: Element) -> bool:
    return element is not None and element.getMath() is not None


def _event(
    element: Element, number: int, set_by_ranked: set[str] | None, quantities: Quantities
) -> Event:
    document, trigger = quantities.document, element.getTrigger()
    if _has_math(element.getDelay()):
        raise document.refusal("an event with a delay", element)
    priority, rivals = math.nan, _targets([element], quantities)
    if set_by_ranked is not None and _has_math(element.getPriority()):
        priority, rivals = quantities.formula(element.getPriority(), "the priority"), set_by_ranked
        if not is_number(priority):
            raise document.refusal("an event whose priority is not a plain number", element)
    condition = quantities.formula(trigger, "the trigger")
    time, starts_false = quantities.mathematics.start_time(condition), not trigger.getInitialValue()
    timed = time > 0 or (time == 0 and starts_false)
    with quantities.blaming("the trigger", trigger):
        condition = as_expression(condition)
    return Event(
        element.getId() or f"event{number}",
        condition,
        tuple(_assignments(element, rivals, quantities)),
        document.span(element),
        timed,
        at_start=starts_false and not timed,
        persistent=trigger.getPersistent(),
        reads_when_triggered=element.getUseValuesFromTriggerTime(),
        priority=float(priority),
    )


def _assignments(
    event: Element, rivals: Container[str], quantities: Quantities
) -> Iterator[Definition]:
    """`rivals` are the names that may change at the same instant, in no order that is open."""
    document = quantities.document
    for assignment in _effects(event):
        id, what = assignment.getVariable(), "the event's assignment"
        if id not in quantities.elements or id in quantities.rules or id in quantities.reactions:
            raise document.error(f"an event sets `{id}`, which is not a free variable", assignment)
        with quantities.blaming(what, assignment):
            value, size = quantities.formula(assignment, what), quantities.size(id)
            amount = as_expression(quantities.algebra.multiply(value, size))
        if not is_number(size) and any(name in rivals for name in names_in(size)):
            feature = "events that set both a concentration and its compartment's size"
            raise document.refusal(feature, assignment)
        yield Definition(quantities.names[id], amount, span=document.span(assignment))


def _effects(event: Element) -> Iterator[Element]:
    return filter(_has_math, listed(event.getListOfEventAssignments()))


def _targets(events: Iterable[Element], quantities: Quantities) -> set[str]:
    ids = (assignment.getVariable() for event in events for assignment in _effects(event))
    return {quantities.names.get(id, id) for id in ids}
