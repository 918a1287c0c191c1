"""`crnlang.discover` as users call it."""

import numpy as np
import pandas as pd
import pytest

import crnlang
from crnlang.model.priors import Uniform
from crnlang.model.sparse_priors import Sparse

X = np.linspace(-1, 1, 80)
Y = 1 + 2 * X - 3 * X**3 + 0.05 * np.random.default_rng(0).standard_normal(len(X))
POWERS = X[:, None] ** np.arange(4)
PRIORS = {"c": "uniform(-5, 5)"} | dict.fromkeys(["x1", "x2", "x3"], "sparse(-5, 5)")
QUICK = {"seed": 1, "max_evaluations": 3000, "draws": 200}


def rms(errors):
    return np.sqrt(np.mean(errors**2, axis=-1))


def by_position(theta):
    return rms(Y - POWERS @ theta)


def by_name(p):
    return rms(Y - POWERS @ [p["c"], p["x1"], p["x2"], p["x3"]])


def by_keyword(c, x1, x2, x3):
    return rms(Y - POWERS @ [c, x1, x2, x3])


@pytest.fixture(scope="module")
def fit():
    return crnlang.discover(by_position, PRIORS, **QUICK)


def test_the_terms_of_a_polynomial_are_found_with_no_tolerance(fit):
    links = fit.links.set_index("parameter")
    assert list(links.columns[:7]) == ["source", "target", "probability", "sign", "mean", "sd", "z"]
    assert list(links["probability"] > 0.5) == [True, False, True]
    assert list(links.loc[["x1", "x3"], "sign"]) == [1, -1]
    assert links.loc["x3", "mean"] == pytest.approx(-3, abs=4 * links.loc["x3", "sd"])
    assert links["agreement"].min() == 1
    best = fit.topologies.iloc[0]
    assert best["topology"] == "x1+ x3-"
    assert best["distance"] == pytest.approx(by_position(best[list(PRIORS)].to_numpy(float)))
    assert fit.topologies["share"].sum() == pytest.approx(1)
    assert len(fit.draws) == 200


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (by_name, {}),
        (by_keyword, {}),
        (lambda p: by_keyword(**p), {}),
        (lambda p: by_keyword(**dict(p.items())), {"workers": 2}),
    ],
)
def test_every_way_to_write_the_function_gives_the_same_draws(fit, function, options):
    pd.testing.assert_frame_equal(
        crnlang.discover(function, PRIORS, **QUICK | options).draws, fit.draws
    )


def test_prior_objects_in_a_list_equal_their_text(fit):
    other = crnlang.discover(by_position, [Uniform(-5, 5), *[Sparse(-5, 5)] * 3], **QUICK)
    assert list(other.draws) == [f"theta[{i}]" for i in range(4)]
    assert np.array_equal(other.draws, fit.draws)


def test_errors_give_the_intervals_of_least_squares():
    fit = crnlang.discover(lambda rows: Y - rows @ POWERS.T, PRIORS, vectorized=True, seed=1)
    true_terms = POWERS[:, [0, 1, 3]]
    estimate, squares, *_ = np.linalg.lstsq(true_terms, Y)
    sd = np.sqrt(squares[0] / (len(X) - 5) * np.linalg.inv(true_terms.T @ true_terms)[2, 2])
    assert fit.draws["x3"].mean() == pytest.approx(estimate[2], abs=4 * sd / np.sqrt(500))
    assert fit.draws["x3"].std() == pytest.approx(sd, rel=4 / np.sqrt(2 * 500))


def test_a_fit_without_noise_finds_only_the_true_terms():
    fit = crnlang.discover(lambda theta: rms(POWERS @ (theta - [1, 0, 0.5, 0])), PRIORS, **QUICK)
    assert fit.topologies["topology"][0] == "x2+"
    assert fit.draws["x2"].mean() == pytest.approx(0.5, abs=0.01)


def test_failures_are_rejected():
    fit = crnlang.discover(lambda p: np.nan if p["x3"] < -2 else by_position(p), PRIORS, seed=1)
    assert fit.draws["x3"].between(-2, -1.5).all()
    with pytest.raises(crnlang.RunError, match="finite distance"):
        crnlang.discover(lambda _: np.inf, PRIORS, **QUICK)


@pytest.mark.parametrize("limit", [{"max_evaluations": 1}, {"max_time": 1e-6}])
def test_a_budget_that_is_far_too_small_gives_a_warning(limit):
    assert crnlang.discover(by_position, PRIORS, **QUICK | limit).warnings


def test_two_indices_are_a_source_and_a_target(tmp_path):
    priors = dict.fromkeys(["w[a,b]", "w[b,a]", "share"], "sparse(-5, 5)")
    crnlang.discover(lambda p: abs(p["w[a,b]"] + 1), priors, **QUICK).save(tmp_path / "fit")
    links = pd.read_csv(tmp_path / "fit" / "links.csv")
    assert tuple(links.loc[0, ["source", "target", "probability", "sign"]]) == ("a", "b", 1, -1)
    assert crnlang.load_fit(tmp_path / "fit").topologies.columns.is_unique


@pytest.mark.parametrize(
    ("function", "priors", "options", "message"),
    [
        (lambda p: None, PRIORS, {}, "returned None"),
        (lambda p: -1.0, PRIORS, {}, "below zero"),
        (lambda p: "far", PRIORS, {}, "must return a number"),
        (lambda rows: 1.0, PRIORS, {"vectorized": True}, "for each row"),
        (PRIORS, by_name, {}, "must be a function"),
        (by_name, {"c": "sprase(-5, 5)"}, {}, "did you mean `sparse`"),
        (by_name, {"c": (-5, 5)}, {}, "not one of crnlang's priors"),
        (by_name, {}, {}, "no parameter has a prior"),
        (by_name, "sparse(-5, 5)", {}, "dict or a list"),
        (by_name, PRIORS, {"tolerance": 0}, "above zero"),
        (by_name, ["sparse(-1, 1)"] * 301, {}, "takes 300"),
    ],
)
def test_mistakes_are_named(function, priors, options, message):
    with pytest.raises(crnlang.CrnlangError, match=message):
        crnlang.discover(function, priors, **options)


def test_many_ordinary_parameters_each_escape_a_false_basin():
    """Nearly every draw of the prior has a few of the 20 beyond the ridge at 0.4."""
    noise = np.random.default_rng(0).normal(0, 0.01, (5, 21))

    def errors(p):
        link, levels = p[0], np.asarray(p[1:])
        misses = np.where(levels < 0.4, levels - 0.2, np.hypot(0.3, 30 * (levels - 0.9)))
        return (np.append(link - 1, misses) + noise).ravel()

    priors = ["sparse(-5, 5)", *["uniform(0, 1)"] * 20]
    fit = crnlang.discover(errors, priors, seed=1, quiet=True, max_evaluations=3000)
    # Each is the mean of five errors of SD 0.01, and 0.025 is over five standard errors.
    assert fit.draws.median().to_numpy() == pytest.approx([1, *[0.2] * 20], abs=0.025)
