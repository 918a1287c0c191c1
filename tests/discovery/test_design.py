"""Searches for designs that meet a goal, with no data."""

from importlib.resources import files

import numpy as np
import pytest

import crnlang
from crnlang.backends.ode.design import Design
from crnlang.inference.protocols import Context, Options
from crnlang.inference.sling.design import search_designs
from crnlang.inference.sling.space import Space
from crnlang.inference.sling.targets import Budget, Loss, Scores, Target
from crnlang.model.constants import constants_for
from crnlang.model.sparse_priors import Sparse
from crnlang.streams import Stream
from support import discovery as oracle

QUIET = {"seed": 1, "workers": 1, "quiet": True}
# `a` reaches 3 alone, and `b c` with either sign; `d` needs all of `e` and `f`.
ARITHMETIC = """
param a ~ PRIOR(-5, 5)
param b ~ PRIOR(-5, 5)
param c ~ PRIOR(-5, 5)
param d ~ PRIOR(0, 1.2)
param e ~ PRIOR(0, 1.2)
param f ~ PRIOR(0, 1.2)
let miss = abs(a + b * c + d + e + f - 3)
distance miss
goal miss < 0.2
dynamics ode
"""


def test_the_minimal_designs_are_exactly_those_worked_out_by_hand():
    model = crnlang.parse(ARITHMETIC.replace("PRIOR", "sparse"))
    table = crnlang.infer(model, max_evaluations=100_000, **QUIET).topologies
    assert set(table["topology"][table["minimal"]]) == {"a+", "b+ c+", "b- c-", "d+ e+ f+"}
    designs = table[table["goal"]]
    assert len(designs) > 20
    assert (designs.eval("abs(a + b * c + d + e + f - 3)") < 0.2).all()
    assert table["share"].sum() == pytest.approx(1)


def test_a_design_under_lasso_meets_the_goal_without_its_uncounted_links():
    model = crnlang.parse(ARITHMETIC.replace("PRIOR", "lasso"))
    table = crnlang.infer(model, max_evaluations=30_000, tolerance=[0.5, 0.1], **QUIET).topologies
    designs = table[table["goal"]]
    assert "a+" in set(designs["topology"][designs["minimal"]])
    assert ((designs[list("abcdef")] != 0).sum(axis=1) == designs["links"]).all()


def test_an_impossible_goal_is_reported():
    model = crnlang.parse(ARITHMETIC.replace("PRIOR", "sparse").replace("- 3)", "- 300)"))
    fit = crnlang.infer(model, max_evaluations=5000, **QUIET)
    assert not fit.topologies["goal"].any()
    assert "No design met the goal" in " ".join(fit.warnings)


@pytest.mark.parametrize("goal", ["", "goal abs(k - 3) < 0.1"])
def test_a_design_needs_no_sparse_prior(goal):
    model = crnlang.parse(f"param k ~ uniform(0, 10)\ndistance abs(k - 3)\ndynamics ode\n{goal}")
    fit = crnlang.infer(model, max_evaluations=20_000, **QUIET)
    assert fit.draws["k"].median() == pytest.approx(3, abs=0.1)


def test_a_hit_that_fails_its_recheck_is_not_listed():
    def scorer(reach):
        def score(particles):
            miss = np.abs(particles @ [1, reach] - 3)
            return Scores(miss**2 / 2, goal=miss < 0.2)

        return score

    quick = Target(scorer(1), Loss(), Budget(20_000))  # It wrongly lets the second link act.
    space = Space([Sparse(0, 5)] * 2)
    designs = search_designs(space, quick, scorer(0), Options(), Context(Stream(1)))
    assert (np.abs(designs.particles[:, 0] - 3) < 0.2).all()
    assert space.signs(designs.particles[designs.minimal]).tolist() == [[1, 0]]


def test_a_design_whose_output_all_but_vanishes_is_followed_back():
    """On the way to its steady state, C dips to 1e-29."""
    model = crnlang.load(files("crnlang.examples") / "adaptation.crn")
    links = {"_enzyme[A]": (0.6149, 0.6863), "[A,B]": (0.06504, 5.456), "[A,C]": (-2.359, 0.6507)}
    links |= {"[B,A]": (-2.789, 0.114), "[C,B]": (-2.36, 0.1542), "[C,C]": (0.8852, 0.7609)}
    links["_signal"] = 0.8189, 5.653
    row = {p.name: float(p.name[0] == "K") for p in model.fitted}
    for name, (rate, half) in links.items():
        row |= {f"k{name}".replace("k_enzyme", "enzyme"): rate, f"K{name}": half}
    scores = Design(model).evaluate(constants_for(model, np.array([list(row.values())])))
    sensitivity, precision = oracle.adaptation_response(row)
    expected = 1 - 1 / (1 + sensitivity**-2) / (1 + 100 * precision**-2)
    assert scores.goal[0]
    assert scores.distance[0] == pytest.approx(expected, abs=1e-3)


def test_adapting_networks_adapt_under_scipy():
    model = crnlang.load(files("crnlang.examples") / "adaptation.crn")
    table = crnlang.infer(model, max_evaluations=30_000, **QUIET).topologies
    assert table["minimal"].any()
    for _, row in table[table["goal"]].head(3).iterrows():
        sensitivity, precision = oracle.adaptation_response(row)
        assert sensitivity > 1
        assert precision > 10
    # The oracle can fail: without its links to the output, the last design does not respond.
    cut = dict(row) | {f"k[{source},C]": 0 for source in "ABC"} | {"enzyme[C]": 0}
    assert oracle.adaptation_response(cut)[0] < 1
