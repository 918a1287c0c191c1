import random
from dataclasses import replace

import numpy as np
import pytest

import crnlang
from crnlang.errors import ModelError, UnsupportedError
from crnlang.model.evaluation import evaluate
from crnlang.sbml.annotation import stand_in
from crnlang.sbml.reading import from_sbml
from crnlang.sbml.writing import left_out, to_sbml
from support.model_text import EXAMPLES, HEADER, VALUES, model_or_none, random_expression
from support.sbml_files import validation_errors

EVERYTHING = """
index g = "<b>&", 2
species A = 30, B = k * 20, λ = 1 / 3, time, pi = 1, cell
param k = 0.30000000000000004 ~ loguniform(0.01, 10), hill = 2, r1 ~ uniform(1, 2)
input dose = 2
let crowding = 1 / (1 + A)
2 A <-> B @ k / 100, crowding
A -> λ @ crowding
0 => time @ hill(B, 3, hill) + min(pi, A) * (A > 25 and not B < 1)
0 -> pi @ piecewise(0, 0: dose, 2.2: r1)
for i in g {
    species M[i] = 1
    M[i] => cell @ M[i] / (1 + M[i])
}
at t = 1.1: A = A + 10, B = A
at t = 1.1: B = 2 * B
when λ > 2: λ = 0
observe y ~ normal(A, k)
report half = k / 2
dynamics ode
"""


def expressible(path):
    model = crnlang.load(path)
    if model.division or any(given.law for given in model.inputs):
        with pytest.raises(UnsupportedError, match="SBML cannot hold"):
            to_sbml(model)
        return None
    return model


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_is_valid_and_survives_a_round_trip_or_is_refused(path):
    if model := expressible(path):
        text = to_sbml(model)
        assert validation_errors(text) == []
        assert from_sbml(text) == model


def test_awkward_names_and_every_construct_survive():
    model = crnlang.parse(EVERYTHING, name="my model <1>")
    text = to_sbml(model)
    assert validation_errors(text) == []
    assert from_sbml(text) == model


def test_random_rates_keep_their_values():
    compared = 0
    for seed in range(120):
        text, expected = random_expression(random.Random(seed), list(VALUES), 3)
        if np.isfinite(expected) and (model := model_or_none(f"{HEADER}0 => A @ {text}")):
            rate = from_sbml(to_sbml(model)).reactions[0].rate
            assert evaluate(rate, VALUES) == pytest.approx(expected, rel=1e-5, abs=1e-7), text
            compared += 1
    assert compared > 60


def test_an_edit_in_another_program_takes_effect():
    text = to_sbml(
        crnlang.parse("species A = 7\nparam k = 2 ~ uniform(0, 9)\nA -> 0 @ k\nobserve A")
    )
    edited = from_sbml(text.replace('value="2"', 'value="5"').replace('Amount="7"', 'Amount="8"'))
    assert edited == crnlang.parse(
        "species A = 8\nparam k = 5 ~ uniform(0, 9)\nA -> 0 @ k\nobserve A"
    )
    renamed = text.replace('"A"', '"Z"').replace(">A<", ">Z<")
    with pytest.raises(ModelError, match="annotation uses `A`"):
        from_sbml(renamed)


def test_the_notes_say_what_other_programs_will_miss():
    assert not list(left_out(crnlang.parse("species A\n0 <-> A @ 1, 2")))
    notes = " ".join(left_out(crnlang.parse(f"{EVERYTHING}start steady")))
    for part in ("priors", "`observe`", "`report`", "`start steady`", "median", "A (A - 1) / 2"):
        assert part in notes


def test_a_note_says_when_other_programs_may_order_events_otherwise():
    text = "species A, B\nwhen B > 0: A = 0\nat t = 1: B = 1\nat t = {}: B = 0"
    assert "another order" in " ".join(left_out(crnlang.parse(text.format(1))))
    assert not list(left_out(crnlang.parse(text.format(2))))


def roadrunner_gap(model):
    """The largest difference from libRoadRunner, relative to each species' largest amount."""
    roadrunner = pytest.importorskip("roadrunner")
    rng = np.random.default_rng(1)
    # Links are switched on, so that their terms are compared too.
    values = {p.name: stand_in(p) or rng.uniform(0.2, 1) for p in model.parameters}
    model = replace(model.with_values(values), steady_start=False, dynamics="ode")
    times = np.linspace(0, 5, 11)
    ours = crnlang.simulate(model, times=times, species=True, workers=1, quiet=True)
    peer = roadrunner.RoadRunner(to_sbml(model))
    peer.integrator.relative_tolerance, peer.integrator.absolute_tolerance = 1e-10, 1e-12
    peer.timeCourseSelections = peer.model.getFloatingSpeciesIds()
    theirs = np.asarray(peer.simulate(times=times.tolist()))
    amounts = ours.iloc[:, 2 : 2 + len(model.species)].to_numpy()
    return (np.abs(amounts - theirs) / (1e-6 + np.abs(theirs).max(axis=0))).max()


def test_libroadrunner_finds_the_same_solution():
    # Both solvers work to 1e-8 or better, and an event's time adds an error of that size.
    assert roadrunner_gap(crnlang.parse(EVERYTHING.replace("time", "hours"))) < 1e-5


@pytest.mark.study
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_libroadrunner_solves_each_example_alike(path):
    if (model := expressible(path)) and model.species:
        gap = roadrunner_gap(model)
        print(f"{path.stem}: largest relative difference {gap:.1e}")
        assert gap < 1e-5
