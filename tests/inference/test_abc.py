"""ABC against conjugate and tabulated posteriors, and against ABC written by hand."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import crnlang
from crnlang.errors import UnsupportedError
from crnlang.examples import __path__ as examples
from crnlang.inference.abc.blocks import MAX_BLOCKS, Simulations, label_blocks
from crnlang.inference.abc.learning import plain_yardstick
from crnlang.inference.abc.summaries import Recipe
from crnlang.inference.abc.targets import Nearness
from crnlang.inference.abc.trend import Trend, tradable_variance
from crnlang.inference.coordinates import Coordinates
from crnlang.inference.methods import Abc
from crnlang.inference.protocols import Context, Options
from crnlang.inference.sampling import PRIOR_LEVEL
from crnlang.observations import Observations
from crnlang.streams import Stream
from support.known_answers import KNOWN_ANSWERS, beta_poisson, ks_distance

TARGET_KS = 0.25
# The last tolerance widens a normal posterior by 17%, a KS of 0.04. An ESS of 400 adds at most
# 0.11, but for one seed in 10,000 (the DKW bound).
NORMAL_KS = 0.15

BIRTHS = "species X\nparam k ~ gamma(2, 3)\n0 -> X @ k\nX -> 0 @ 1\nstart steady"


def fit(models, data, workers=1, **options):
    models = [crnlang.parse(m) if isinstance(m, str) else m for m in np.atleast_1d(models).tolist()]
    for model in models:
        Abc().check(model, data, Options(**options))
    posteriors = Abc().fit(models, data, Options(**options), Context(Stream(1), workers))
    return posteriors if len(models) > 1 else posteriors[0]


def poisson_cells(count, mean=5.0):
    return Observations(("X",), np.random.default_rng(3).poisson(mean, (count, 1)).astype(float))


def ks_from_gamma(draws, total, exposure, shape=2, scale=3):
    """Against the posterior of a Poisson rate under a gamma prior."""
    return stats.kstest(draws, stats.gamma(shape + total, scale=1 / (1 / scale + exposure)).cdf)[0]


@pytest.mark.parametrize("name", KNOWN_ANSWERS)
def test_defaults_are_near_the_known_posterior(name):
    known = KNOWN_ANSWERS[name]
    draws = crnlang.infer(
        known.model, known.counts, method="abc", seed=1, workers=1, quiet=True
    ).draws
    print(f"{name}: KS {known.ks(draws):.3f}")
    assert known.ks(draws) < TARGET_KS


@pytest.mark.parametrize(("shift", "matches"), [(0, True), (0.25, False)])
@pytest.mark.parametrize("sampler", ["smc", "rejection"])
def test_both_samplers_give_the_conjugate_posterior(sampler, shift, matches):
    data = poisson_cells(200)
    posterior = fit(BIRTHS, data, sampler=sampler)
    distance = ks_from_gamma(posterior.draws[:, 0], data.values.sum() + 200 * shift, 200)
    assert (distance < NORMAL_KS) == matches
    assert posterior.predictive.values.mean() == pytest.approx(data.values.mean(), abs=0.2)


def test_times_capture_real_values_and_gaps_together():
    text = """
    species X, Y
    input capture = 1
    param a ~ gamma(2, 3)
    param b ~ gamma(2, 3)
    0 -> X @ a
    0 -> Y @ b
    observe count ~ binomial(X, capture)
    observe level = Y / 3 - 1.1
    """
    rng = np.random.default_rng(4)
    times, capture = rng.choice([0.5, 1, 3], 400), rng.uniform(0.05, 0.6, 400)
    counts, hidden = rng.poisson(6 * times * capture), rng.poisson(2 * times)
    kept = rng.random(400) < 0.6
    values = np.column_stack([counts, np.where(kept, hidden / 3 - 1.1, np.nan)])
    a, b = fit(text, Observations(("count", "level"), values, times, {"capture": capture})).draws.T
    # Two directions learnt among a hundred summaries are not quite sufficient.
    assert ks_from_gamma(a, counts.sum(), times @ capture) < TARGET_KS
    assert ks_from_gamma(b, hidden[kept].sum(), times[kept].sum()) < TARGET_KS


def test_a_time_course_with_one_row_for_each_time():
    text = """
    species X = 100
    param k ~ loguniform(0.01, 10)
    param sd ~ loguniform(0.1, 30)
    X -> 0 @ k
    observe y ~ normal(X, sd)
    dynamics ode
    """
    times = np.linspace(0.5, 10, 20)
    y = np.random.default_rng(2).normal(100 * np.exp(-0.3 * times), 3)
    k, sd = np.geomspace(0.25, 0.36, 300), np.geomspace(1, 10, 300)
    logs = stats.norm.logpdf(y, 100 * np.exp(-k[:, None, None] * times), sd[:, None]).sum(axis=2)
    draws = fit(text, Observations(("y",), y[:, None], times)).draws
    for column, grid, axis in ((0, k, 1), (1, sd, 0)):
        exact = special.softmax(logs).sum(axis=axis).cumsum()
        assert np.abs(stats.ecdf(draws[:, column]).cdf.evaluate(grid) - exact).max() < TARGET_KS


def test_many_cells_give_the_conjugate_posterior():
    data = poisson_cells(10_000)
    assert ks_from_gamma(fit(BIRTHS, data).draws[:, 0], data.values.sum(), 10_000) < NORMAL_KS


def test_only_particles_near_the_data_cost_a_whole_data_set():
    model, data = crnlang.parse(BIRTHS), poisson_cells(10_000)
    labels, simulations, cells = label_blocks([model], data), Simulations(model, data), Counter()
    predict = simulations.predict

    def counting(particles, rows, *rest):
        cells.update(dict.fromkeys(particles[:, 0], len(rows)))
        return predict(particles, rows, *rest)

    simulations.predict = counting
    yardstick = plain_yardstick(Recipe.choose(data, np.bincount(labels), 1), labels, data)
    target = Nearness(simulations, yardstick, labels, data)
    target.score(np.array([[0.5], [5.0], [30.0]]), Stream(2), PRIOR_LEVEL, 1)
    assert cells == {0.5: 40, 5.0: 10_000, 30.0: 40}


@pytest.mark.parametrize(("curvature", "trusted"), [(0.0, True), (3.0, False)])
def test_the_kernel_gets_the_variance_that_the_simulations_give_up(curvature, trusted):
    rng, space = np.random.default_rng(5), Coordinates.of(crnlang.parse(BIRTHS))
    logs = rng.normal(size=(2000, 1))
    # No polynomial follows the ripple, so it must not pass for noise.
    means = 2 * logs + curvature * np.sin(30 * logs)
    trend = Trend.fit(space, np.exp(logs), means + rng.normal(size=(2, 2000, 1)))
    traded = tradable_variance([trend], rows=500)
    assert (traded > 0.8) == trusted
    assert tradable_variance([trend], rows=20) == 0
    if trusted:  # At a mean of 1, the mean square is 1 plus the variance, to within 0.03.
        at_one, offsets = np.full((20_000, 1), np.exp(0.5)), rng.normal(1, 1, (20_000, 1))
        assert trend.squares(at_one, offsets, traded).mean() + traded == pytest.approx(2, abs=0.12)


def test_a_smooth_problem_needs_few_simulations():
    assert fit(BIRTHS, poisson_cells(200)).evaluations < 5000


def test_setup_s2_matches_rejection_on_the_closed_form():
    text = """
    species Off = 1, On, M
    param on ~ gamma(10, 0.75)
    param off ~ gamma(3, 1)
    param made ~ gamma(5, 1)
    Off <-> On @ on, off
    On -> On + M @ made
    M -> 0 @ 1
    start steady
    observe X = M
    """
    rng = np.random.default_rng(0)
    counts, levels, powers = rng.poisson(5 * rng.beta(8, 2, 500)), np.arange(40), np.arange(1, 6)
    rates = rng.gamma([10, 3, 5], [0.75, 1, 1], (30_000, 3))
    laws = beta_poisson(*rates.T[..., None], counts=levels)
    moments = (
        rng.multinomial(500, laws / laws.sum(axis=1)[:, None]) @ levels[:, None] ** powers / 500
    )
    seen = counts[:, None] ** powers
    distances = (np.abs(moments - seen.mean(axis=0)) / seen.std(axis=0)).max(axis=1) * np.sqrt(500)
    data = Observations(("X",), counts[:, None].astype(float))
    ours = fit(text, data, distance="moments", tolerance=(10, 5, 2), kernel="uniform:2.5,1").draws

    def gap(tolerance):
        """In the mean count, which is what the data pins down; and then in each rate."""
        a, b = (
            np.column_stack([r[:, 2] / (1 + r[:, 1] / r[:, 0]), r])
            for r in (ours, rates[distances <= tolerance])
        )
        return stats.ks_2samp(a, b).statistic.max()

    # Effective sizes of 800 and 2,000 differ by 0.1 about once in 10,000.
    assert gap(2) < 0.1 < gap(5)


def test_model_probabilities_match_the_evidence_and_a_hopeless_model_stays_listed():
    data, priors = poisson_cells(100), [(2, 3), (40, 0.11), (400, 0.1)]
    texts = [BIRTHS.replace("gamma(2, 3)", f"gamma{prior}") for prior in priors]
    total = data.values.sum()
    exact = special.softmax([stats.nbinom.logpmf(total, a, 1 / (1 + 100 * b)) for a, b in priors])
    ours = special.softmax([posterior.log_support for posterior in fit(texts, data)])
    assert 0.1 < exact[0] < 0.9
    assert ours == pytest.approx(exact, abs=0.05)
    assert ours[2] == 0


def test_selection_tells_bursts_from_a_constant_rate():
    bursts = BIRTHS.replace("0 -> X", "0 -> 2 X")
    steady, bursty = fit([BIRTHS, bursts], poisson_cells(500))
    assert steady.log_support - bursty.log_support > np.log(100)


@pytest.mark.parametrize("distance", ["adaptive", "moments"])
def test_a_simulation_whose_distance_is_nan_is_rejected_and_counted(distance):
    text = BIRTHS + "\nobserve X = X + 0.01 * sqrt(k - 5)"
    posterior = fit(text, poisson_cells(100), distance=distance, draws=200, max_evaluations=4000)
    assert posterior.draws.min() >= 5
    assert posterior.counts["failed simulations"] > 100


def test_an_exploding_particle_is_a_counted_rejection():
    text = "species X = 5\nparam k ~ uniform(0, 4)\nX => 2 X @ if(k > 3.9, X^2, 0)\n0 -> X @ k"
    data = replace(poisson_cells(1000, 2.0), times=np.ones(1000))
    posterior = fit(text, replace(data, values=data.values + 5), draws=200)
    assert posterior.counts["failed simulations"] > 0
    assert posterior.draws.mean() == pytest.approx(data.values.mean(), abs=0.05)


def test_when_every_simulation_fails_the_reaction_is_named():
    text = "species X\nparam k ~ uniform(1, 2)\n0 -> X @ sqrt(-k)"
    with pytest.raises(crnlang.CrnlangError) as caught:
        fit(text, replace(poisson_cells(20), times=np.ones(20)), max_evaluations=400)
    assert caught.value.where.line == 3


@pytest.mark.parametrize("distance", ["adaptive", "moments"])
def test_an_unreachable_tolerance_ends_at_the_budget_with_the_last_population(distance):
    options = {"tolerance": (5, 1e-9), "max_evaluations": 6000, "draws": 200}
    posterior = fit(BIRTHS, poisson_cells(200), distance=distance, **options)
    assert (posterior.tolerance, posterior.evaluations, len(posterior.draws)) == (5, 6000, 200)
    assert "budget ran out" in posterior.warnings[0]


def test_a_small_budget_is_reported():
    assert "too wide" in fit(BIRTHS, poisson_cells(5000), max_evaluations=600).warnings[0]


def test_one_worker_or_two_give_identical_draws():
    data = poisson_cells(300)
    one, two = (
        fit(BIRTHS + "\nat t = 1: X = 2 * X", replace(data, times=np.full(300, 2.0)), n, draws=100)
        for n in (1, 2)
    )
    assert np.array_equal(one.draws, two.draws)


def test_a_repeated_run_replays_its_journal():
    class Memory(dict):
        def recall(self, step, compute):
            return self[step] if step in self else self.setdefault(step, compute())

    whole, request = Memory(), ([crnlang.parse(BIRTHS)], poisson_cells(200), Options(draws=200))
    (unbroken,) = Abc().fit(*request, Context(Stream(1), journal=whole))
    half = Memory(list(whole.items())[: len(whole) // 2])
    (resumed,) = Abc().fit(*request, Context(Stream(1), journal=half))
    assert np.array_equal(unbroken.draws, resumed.draws)


def test_priors_twenty_two_decades_apart():
    text = """
    species X, Y
    param tiny ~ gamma(2, 3e-13)
    param huge ~ gamma(2, 3e9)
    0 <-> X @ tiny * 1e13, 1
    0 <-> Y @ huge / 1e9, 1
    start steady
    """
    values = np.random.default_rng(1).poisson([5, 2], (200, 2)).astype(float)
    draws = fit(text, Observations(("X", "Y"), values)).draws * [1e13, 1e-9]
    for own, total in zip(draws.T, values.sum(axis=0), strict=True):
        assert ks_from_gamma(own, total, 200) < NORMAL_KS


def test_a_gene_with_only_zeros():
    draws = fit(BIRTHS, poisson_cells(50, 0.0)).draws[:, 0]
    assert ks_from_gamma(draws, 0, 50) < TARGET_KS


def test_rate_equations_with_nothing_random_are_refused():
    with pytest.raises(UnsupportedError, match="no noise law"):
        fit(BIRTHS + "\ndynamics ode", poisson_cells(10))


@pytest.mark.parametrize("seed", range(5))
def test_blocks_are_few_and_keep_discrete_settings_apart(seed):
    rng = np.random.default_rng(seed)
    inputs = {f"u{i}": rng.integers(rng.choice([2, 5, 10**6]), size=500) * 1.0 for i in range(seed)}
    times = rng.choice([1.0, 2, 4], 500)
    data = Observations(("X",), np.ones((500, 1)), times, inputs)
    labels = label_blocks([crnlang.parse("species X\n0 -> X @ 1")], data)
    assert set(labels) == set(range(labels.max() + 1))
    assert labels.max() < MAX_BLOCKS
    if seed < 2:
        assert pd.Series(times).groupby(labels).nunique().max() == 1


@pytest.mark.parametrize("genes", [2, pytest.param(20, marks=pytest.mark.study)])
def test_real_genes_under_wide_priors(public_data, genes):
    reference = pd.read_csv(public_data / "larsson/cast_exact_posterior.csv", index_col=[0, 1])
    names = reference.index.unique("gene")[:genes]
    counts = pd.read_csv(public_data / "larsson/cast.csv", usecols=names)
    model, distances = crnlang.load(f"{examples[0]}/telegraph.crn"), []
    for gene in names:
        posterior = fit(model, Observations(("count",), counts[[gene]].dropna().to_numpy(float)))
        known = reference.loc[gene].loc[list(posterior.names), "q1":"q99"].to_numpy(float)
        pairs = zip(posterior.draws.T, known, strict=True)
        distances.append(np.mean([ks_distance(*pair, np.arange(1, 100) / 100) for pair in pairs]))
        print(f"{gene}: KS {distances[-1]:.3f}, {posterior.evaluations} simulations")
    print(f"mean KS {np.mean(distances):.3f}")
    assert np.mean(distances) < TARGET_KS
