"""Events of one instant, against the specification's own procedure and against libRoadRunner."""

import operator
import random

import pytest

import crnlang
from crnlang.model.evaluation import evaluate
from crnlang.model.network import TimedEvent
from crnlang.model.printing import to_text
from crnlang.sbml.reading import from_sbml
from support.sbml_files import SbmlFile, fill


def file_with(**amounts):
    file = SbmlFile()
    for name, amount in amounts.items():
        file.species(name, initialAmount=float(amount), hasOnlySubstanceUnits=True)
    return file


def add_event(file, trigger, priority=None, early=True, persistent=True, start=True, **changes):
    event = file.event(trigger, initial_value=start, **changes)
    fill(event, useValuesFromTriggerTime=early)
    fill(event.getTrigger(), persistent=persistent)
    if priority is not None:
        fill(event.createPriority(), str(priority))


def lines_of(file):
    return [line for line in to_text(from_sbml(file.text)).splitlines() if ":" in line]


def test_events_that_need_no_help_stay_plain():
    file = file_with(A=1, B=3, X=5)
    file.parameter("dose", value=0.0, constant=False)
    file.event("time >= 5", A="1", dose="B")
    file.event("time >= 5", B="A")
    file.event("time >= 6", A="A + B")
    file.event("B > 2", initial_value=False, B="0")
    file.event("X > 10", X="X / 2")
    file.event("X < 1", X="X + 3")
    assert lines_of(file) == [
        "at t = 5: A = 1, dose = B, B = A",  # Both read the state before either fires.
        "at t = 6: A = A + B",
        "at t = 0: B = if(B > 2, 0, B)",
        "when B > 2: B = 0",
        "when X > 10: X = X / 2",
        "when X < 1: X = X + 3",
    ]


def test_a_trigger_that_holds_before_the_start_never_fires():
    file = file_with(B=3)
    file.event("time >= 0", B="99")
    assert lines_of(file) == ["when t >= 0: B = 99"]


@pytest.mark.parametrize(("second", "expected"), [(2, [7, 1]), (3, [7, 7])])
def test_times_that_are_set_equal_swap_their_values(second, expected):
    file = file_with(A=1, B=7)
    file.parameter("t1", value=2.0)
    file.parameter("t2", value=4.0)
    file.event("time >= t1", A="B")
    file.event("time >= t2", B="A")
    model = from_sbml(file.text)
    assert all(isinstance(event, TimedEvent) for event in model.events)
    options = {"set": {"t2": second}, "engine": "ode", "times": [5], "workers": 1, "quiet": True}
    assert crnlang.simulate(model, **options).iloc[0, 2:].tolist() == expected


@pytest.mark.parametrize("engine", ["ode", "ssa", "cle"])
@pytest.mark.filterwarnings("ignore")
def test_a_queue_runs_as_in_libroadrunner(engine):
    roadrunner = pytest.importorskip("roadrunner")
    file = file_with(Go=0, A=1, B=7, Log=0, Spared=1)
    add_event(file, "time >= 1", Go="5")
    add_event(file, "Go > 1", 1, early=False, Log="10 * Log + 1")
    add_event(file, "Go > 2", 5, early=True, A="B")
    add_event(file, "Go > 3", 3, early=True, B="A")
    add_event(file, "A > 2", 4, early=False, Log="10 * Log + B")  # It jumps the queue.
    add_event(file, "Go > 4 && A < 2", 2, persistent=False, Spared="0")
    ours = crnlang.simulate(
        from_sbml(file.text), engine=engine, times=[1], cells=1, workers=1, quiet=True
    )
    peer = roadrunner.RoadRunner(file.text)
    peer.simulate(0, 2, 3)
    assert (
        ours.iloc[0, 2:].tolist() == [peer[name] for name in ours.columns[2:]] == [5, 7, 1, 71, 1]
    )


NAMES = "ABC"
COMPARISONS = {">": operator.gt, "<": operator.lt}
MOST_FIRINGS = 12


def random_events(rng):
    """Each is set off by `Go`, or by a species that another may set."""
    priorities = rng.sample(range(9), 4) if rng.random() < 0.5 else [None] * 4
    return [
        {
            "trigger": ("Go", ">", rng.randint(0, 1))
            if rng.random() < 0.6
            else (rng.choice(NAMES), rng.choice("<>"), rng.randint(2, 5)),
            "change": (rng.choice(NAMES), rng.choice([*NAMES, "Go"]), rng.randint(0, 3)),
            "priority": priority,
            "early": rng.random() < 0.6,
            "persistent": rng.random() < 0.7,
        }
        for priority in priorities[: rng.randint(2, 4)]
    ]


def allowed_outcomes(events, before, state, queue=(), firings=0):
    """Every final state that section 4.12.7 of Level 3 Version 2 allows."""

    def holds(event, amounts):
        name, comparison, level = event["trigger"]
        return COMPARISONS[comparison](amounts[name], level)

    def value(event):
        return state[event["change"][1]] + event["change"][2]

    queue = [(e, saved) for e, saved in queue if e["persistent"] or holds(e, state)]
    queue += [(e, value(e)) for e in events if holds(e, state) and not holds(e, before)]
    if firings > MOST_FIRINGS:
        raise RecursionError
    if not queue:
        yield state
    for place, (event, saved) in enumerate(queue):
        if event["priority"] is None or event["priority"] == max(e["priority"] for e, _ in queue):
            after = state | {event["change"][0]: saved if event["early"] else value(event)}
            rest = queue[:place] + queue[place + 1 :]
            yield from allowed_outcomes(events, state, after, rest, firings + 1)


def outcome(model, before, state):
    """What docs/language.md says of `when`, without compiling an engine for each model."""
    before, state = (dict.fromkeys(model.species_names, 0) | amounts for amounts in (before, state))
    for _ in range(10 * MOST_FIRINGS):
        conditions = ((event, event.condition) for event in model.events)
        due = [e for e, c in conditions if evaluate(c, state) and not evaluate(c, before)]
        if not due:
            break
        before = dict(state)
        for event in due:
            state |= {a.name: float(evaluate(a.value, state)) for a in event.assignments}
    return state


def test_random_events_end_as_the_specification_allows():
    plain = queued = 0
    for seed in range(150):
        rng = random.Random(seed)
        events, before = random_events(rng), {name: rng.randint(0, 6) for name in NAMES} | {"Go": 0}
        try:
            allowed = list(allowed_outcomes(events, before, before | {"Go": 2}))
        except RecursionError:
            continue
        file = file_with(**before)
        for event in events:
            name, source, step = event["change"]
            flags = {key: event[key] for key in ("priority", "early", "persistent")}
            trigger = " ".join(map(str, event["trigger"]))
            add_event(file, trigger, **flags, **{name: f"{source} + {step}"})
        model = from_sbml(file.text)
        final = outcome(model, before, before | {"Go": 2})
        assert {name: final[name] for name in before} in allowed, seed
        plain += len(model.species) == len(before)
        queued += len(model.species) > len(before)
    assert min(plain, queued) > 30
