"""`--method sling` on models with data: likelihoods, time courses and snapshots."""

from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

import crnlang
from crnlang.data.loading import observe
from crnlang.inference.methods import Sling
from crnlang.inference.protocols import Context, Options
from crnlang.inference.sling.method import space_of
from crnlang.inference.sling.search import Search
from crnlang.inference.sling.shortcuts import Shortcut
from crnlang.inference.sling.snapshots import Snapshots, snapshot_problem
from crnlang.inference.sling.summaries import Moments
from crnlang.inference.sling.survey import survey
from crnlang.inference.sling.targets import Budget
from crnlang.streams import Stream
from support import discovery as oracle
from support.cli import run

EXAMPLES = files("crnlang.examples")
QUIET = {"seed": 1, "workers": 1, "quiet": True}
# Two treatments may each add transcription. The counts are Poisson, at any time.
TREATED = """
species X
input drug = 0, heat = 0
param k ~ loguniform(1, 100)
param by_drug ~ sparse(0, 40)
param by_heat ~ sparse(0, 40)
0 -> X @ k + by_drug * drug + by_heat * heat
X -> 0 @ 1
start steady
observe n = X
"""


def called(fit):
    links = fit.links[fit.links["probability"] > 0.5]
    return dict(zip(links["parameter"], links["sign"], strict=True))


def treated_cells(drug, heat, by_drug):
    counts = np.random.default_rng(2).poisson(30 + by_drug * drug)
    return pd.DataFrame({"drug": drug, "heat": heat, "n": counts})


def test_the_gene_network_example_gives_its_links_and_files(tmp_path):
    example = [EXAMPLES / f"gene_network.{suffix}" for suffix in ("crn", "csv")]
    assert run("infer", *example, "-o", tmp_path, "--seed", "1", "--workers", "1").status == 0
    fit = crnlang.load_fit(tmp_path)
    assert called(fit) == {"a[m1,m2]": 1, "a[m1,m3]": -1, "a[m4,m3]": 1}
    links = pd.read_csv(tmp_path / "links.csv").set_index(["source", "target"])
    assert abs(links.loc[("m1", "m2"), "mean"] - 6) < 3 * links.loc[("m1", "m2"), "sd"]
    topologies = pd.read_csv(tmp_path / "topologies.csv")["topology"]
    assert topologies[0] == "a[m1,m2]+ a[m1,m3]- a[m4,m3]+"


def test_the_expression_example_gives_its_links_through_dropout():
    model = crnlang.load(EXAMPLES / "expression_network.crn")
    fit = crnlang.infer(model, EXAMPLES / "expression_network.csv", max_evaluations=5000, **QUIET)
    assert called(fit) == {"a[g1,g2]": 1, "a[g2,g3]": -1}


@pytest.mark.parametrize("noise_law", [True, False])
def test_a_mass_action_network_is_recovered_from_its_library(noise_law):
    text = (EXAMPLES / "reaction_library.crn").read_text()
    if not noise_law:
        text = text.replace("~ normal(X[i], noise)", "= X[i]").replace("param noise", "#")
    data = oracle.library_courses(oracle.LIBRARY_TRUTH, seed=7)
    fit = crnlang.infer(crnlang.parse(text), data, max_evaluations=8000, **QUIET)
    assert set(called(fit)) == set(oracle.LIBRARY_TRUTH)
    for name, rate in oracle.LIBRARY_TRUTH.items():
        assert abs(fit.draws[name].mean() - rate) < 4 * fit.draws[name].std() < rate / 2


def test_the_diabetes_example_needs_no_species():
    model = crnlang.load(EXAMPLES / "diabetes.crn")
    fit = crnlang.infer(model, EXAMPLES / "diabetes.csv", max_evaluations=5000, **QUIET)
    assert set(called(fit)) == {"effect[bmi]", "effect[bp]", "effect[s5]"}


def poisson_posterior(data, effects):
    """The likelihood of each effect of the drug in TREATED, with `k` summed out on a grid."""
    means = np.geomspace(20, 45, 200)[:, None, None] + effects[:, None] * data["drug"].to_numpy()
    log_likelihood = (data["n"].to_numpy() * np.log(means) - means).sum(axis=2)
    return np.exp(log_likelihood - log_likelihood.max()).sum(axis=0)


def test_the_master_equation_gives_the_exact_probability_of_a_link():
    data = treated_cells(np.repeat([0, 1], 40), 0, by_drug=3)
    model = crnlang.parse(TREATED).with_values({"by_heat": 0})
    fit = crnlang.infer(model, data, max_evaluations=8000, **QUIET)
    effects = np.append(0, 0.2 * 200 ** ((np.arange(200) + 0.5) / 200))
    evidence = poisson_posterior(data, effects) * np.append(0.75, [0.25 / 200] * 200)
    exact = 1 - evidence[0] / evidence.sum()
    assert 0.35 < exact < 0.85  # Far from both the prior and certainty.
    assert fit.links["probability"][0] == pytest.approx(exact, abs=4 * 0.5 / np.sqrt(600))


@pytest.mark.parametrize("design", ["conditions", "a dose for each cell", "blanks"])
def test_perturbed_cells_give_the_exact_posterior(design):
    rng = np.random.default_rng(0)
    drug, heat = rng.random((2, 600)) if "dose" in design else rng.integers(0, 2, (2, 600))
    data, text = treated_cells(drug, heat, by_drug=12), TREATED + "dynamics langevin\n"
    effects = np.geomspace(7, 18, 80)
    weights = poisson_posterior(data, effects)
    mean, sd = (
        np.average(effects, weights=weights),
        np.cov(effects, aweights=weights, ddof=0) ** 0.5,
    )
    if design == "blanks":  # Blank where the drug acts: read as zeros, they would hide its effect.
        text += "observe twice = 2 * X\n"  # So most summaries repeat others, and fit too well.
        data["twice"] = 2.0 * data["n"]
        data["n"] = data["n"].mask((drug == 1) & (rng.random(600) < 0.5))
    fit = crnlang.infer(crnlang.parse(text), data, max_evaluations=2500, **QUIET)
    assert called(fit) == {"by_drug": 1}
    # Moments of small groups are less efficient, and the simulation adds noise, each worth up to
    # half the variance. Only chance may narrow it: four standard errors at 400 effective draws.
    assert fit.draws["by_drug"].mean() == pytest.approx(mean, abs=sd)
    assert 1 - 4 / np.sqrt(2 * 400) < fit.draws["by_drug"].std() / sd < 2**0.5


def test_a_link_that_the_data_cannot_see_keeps_its_prior():
    """Only `k (1 + twin)` is known, along a narrow ridge. A coarse slope would cut that short."""
    text = TREATED.replace("k + by_drug * drug + by_heat * heat", "k * (1 + twin)")
    text = text.replace("by_drug ~ sparse(0, 40)", "twin ~ sparse(0, 20)").replace(
        "param by_h", "#"
    )
    model = crnlang.parse(text.replace("input", "#") + "dynamics langevin")
    data = observe(model, pd.DataFrame({"n": np.random.default_rng(0).poisson(60, 2000)}))
    space, context = space_of(model, Options()), Context(Stream(1))
    problem, _ = snapshot_problem(model, data, space, Options(), context)
    target, _ = survey(space, problem, Budget(500), context)
    mode = Search(space, target).visit(np.array([10.0, 5.0]))
    assert np.linalg.inv(mode.precision)[1, 1] > space.spread[1] ** 2 / 4


def test_dropouts_do_not_swamp_the_moments():
    rng = np.random.default_rng(0)
    levels = rng.multivariate_normal([8, 8], [[1, 0.8], [0.8, 1]], 4000)
    seen = levels * (rng.random(levels.shape) < 0.9)
    variables = Moments(seen, np.empty((4000, 0)), False).variables(seen[None], np.arange(4000))[0]
    assert np.corrcoef(seen.T)[0, 1] < 0.15
    assert np.corrcoef(variables[1:3])[0, 1] > 0.5  # A tenth at -1.5 SD leaves about 0.55.
    assert variables[3:].mean(axis=1) == pytest.approx(0.9, abs=0.025)


def test_jumps_are_simulated_where_a_distance_is_asked_for():
    drug, heat = np.random.default_rng(0).integers(0, 2, (2, 400))
    data = treated_cells(drug, heat, by_drug=12)
    fit = crnlang.infer(
        crnlang.parse(TREATED), data, distance="moments", max_evaluations=600, **QUIET
    )
    assert fit.links["probability"][0] > 0.9
    assert fit.draws["by_drug"].median() == pytest.approx(12, abs=3)


def test_the_published_distance_follows_its_formula():
    model = crnlang.load(EXAMPLES / "gene_network.crn")
    data = observe(model, EXAMPLES / "gene_network.csv")
    shortcut, rng = Shortcut(model, data, step=1.0), np.random.default_rng(0)
    snapshots = Snapshots(shortcut, True, Context(Stream(1)))
    particle = np.array([[parameter.value + 0.5 for parameter in model.fitted]])
    simulated = snapshots.summariser(shortcut).tables(particle)[0][0]

    def moments(cells):
        return np.append(cells.mean(axis=0), np.cov(cells.T, bias=True))

    errors = np.std([moments(rng.choice(data.values, len(data))) for _ in range(2000)], axis=0)
    squared = ((moments(simulated) - moments(data.values)) ** 2 / errors).sum() / len(data)
    # A bootstrap of 2,000 gives each standard error to 1.6%.
    assert 2 * snapshots.published_scorer()(particle).misfit[0] == pytest.approx(squared, rel=0.05)


def test_a_step_that_is_too_long_for_the_rates_is_shortened():
    model = crnlang.parse(TREATED.replace("start steady", "dynamics langevin"))
    data = observe(model, treated_cells(np.zeros(50), 0, 0), time=400)
    shortcut = Shortcut(model, data).suited_to(np.array([30.0, 0, 0]), Context(Stream(1)))
    assert shortcut.step <= 1  # Fifty steps would be of 8, and Heun's method explodes above 2.


class Interrupted(Exception):  # noqa: N818
    pass


class FragileJournal:
    """Keeps every step, and is interrupted once."""

    def __init__(self, lifetime):
        self.steps, self.lifetime, self.computed = {}, lifetime, 0

    def recall(self, step, compute):
        if step not in self.steps:
            self.computed += 1
            if self.computed == self.lifetime:
                raise Interrupted
            self.steps[step] = compute()
        return self.steps[step].copy()


def test_workers_and_interruptions_do_not_change_the_draws():
    model = crnlang.load(EXAMPLES / "gene_network.crn")
    data, journal = observe(model, EXAMPLES / "gene_network.csv"), FragileJournal(20)

    def draws(**context):
        options = Options(max_evaluations=1000)
        return Sling().fit([model], data, options, Context(Stream(3), **context))[0].draws

    with pytest.raises(Interrupted):
        draws(journal=journal)
    assert np.array_equal(draws(journal=journal, workers=2), draws())
    assert journal.computed == len(journal.steps) + 1


@pytest.mark.parametrize(
    ("text", "rows", "options", "message"),
    [
        (TREATED + "dynamics langevin", 10, {}, "at least 40 cells"),
        (TREATED, 50, {"distance": "l1"}, "cannot use the distance"),
        (TREATED.replace("sparse", "uniform"), 50, {"method": "sling"}, "no prior is `sparse`"),
    ],
)
def test_what_it_cannot_fit_is_refused(text, rows, options, message):
    with pytest.raises(crnlang.CrnlangError, match=message):
        crnlang.infer(crnlang.parse(text), treated_cells(np.zeros(rows), 0, 0), **QUIET | options)
