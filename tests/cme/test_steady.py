"""The stationary solver against closed forms and an independent master equation."""

import numpy as np
import pytest
from scipy import special, stats

import crnlang
from crnlang.backends.cme.chain import Chain
from crnlang.backends.cme.compile import compile_laws
from crnlang.backends.cme.modes import Descent
from crnlang.backends.cme.outcomes import box
from crnlang.backends.cme.passive import simplify_passive
from crnlang.backends.cme.protocols import Query
from crnlang.backends.cme.whole_law import whole_laws
from crnlang.errors import UnsupportedError
from crnlang.model.constants import constants_for
from support.known_answers import KNOWN_ANSWERS, beta_poisson
from support.master_equation import random_network, stationary_law

TELEGRAPH = "species Off = 1, On, X; Off <-> On @ {}, {}; On -> On + X @ {}; X -> 0 @ 1"


def steady(text):
    return crnlang.parse("\n".join(["start steady", *text.split("; ")]))


def values_of(model):
    return constants_for(model, np.array([[p.value for p in model.fitted]]))


def whole_law(model):
    return whole_laws(model, values_of(model)[0], [0.0])[0]


def law(model, outcomes, error=1e-10):
    names = tuple(observable.name for observable in model.measured)
    query = Query(0.0, {}, names, np.array(outcomes, dtype=float).reshape(-1, len(names)))
    return compile_laws(model, [query]).probabilities(values_of(model), error)[0]


@pytest.mark.parametrize("name", KNOWN_ANSWERS)
def test_laws_of_networks_with_known_answers(name):
    known = KNOWN_ANSWERS[name]
    assert law(known.model, range(20)) == pytest.approx(known.law(*known.truth)[:20], rel=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_random_networks_match_an_independent_solver(seed):
    text, jumps = random_network(np.random.default_rng(seed))
    expected = stationary_law((2, 50, 30), jumps).sum(axis=(0, 2))
    assert law(crnlang.parse(text), range(12)) == pytest.approx(expected[:12], abs=1e-8)


def test_tiny_probabilities_keep_their_relative_accuracy():
    found = law(steady("species X; 0 <-> X @ 2, 1"), [0, 60, 150])
    assert np.log(found) == pytest.approx(stats.poisson.logpmf([0, 60, 150], 2), abs=1e-9)


@pytest.mark.parametrize("rate", [0.03, 1e-5])
def test_the_truncation_covers_a_mode_far_above_the_data(rate):
    found = law(steady(TELEGRAPH.format(rate, rate, 500) + "; observe n = X"), range(5), 1e-4)
    assert found == pytest.approx(beta_poisson(rate, rate, 500, np.arange(5)), rel=1e-3)
    assert found.sum() < 0.51  # Renormalising over a short truncation would give nearly 1.


def one_step_law(births, deaths):
    """Detailed balance, given the rates up from 0, 1, ... and down from 1, 2, ..."""
    return special.softmax(np.append(0, np.cumsum(np.log(births / deaths))))


def self_activation(most, half):
    n = np.arange(2.0 * most)
    text = f"species X; 0 => X @ 1 + {most} * hill(X, {half}, 6); X -> 0 @ 1"
    return text, one_step_law(1 + most * n**6 / (half**6.0 + n**6), n + 1)


def schloegl(volume, feed):
    n, a, b = np.arange(1500.0 * volume), 0.03 / volume, 1e-4 / volume**2
    text = f"species X; 2 X <-> 3 X @ {a}, {b}; 0 <-> X @ {feed * volume}, 3.5"
    return text, one_step_law(
        feed * volume + a * n * (n - 1) / 2, (n + 1) * (3.5 + b * n * (n - 1) / 6)
    )


@pytest.mark.parametrize(
    ("network", "far"),
    [
        (self_activation(400, 90), True),
        (self_activation(20_000, 3000), True),  # Its valley is 10^-3800 deep.
        (self_activation(20_000, 6000), False),
        (schloegl(1, 200), True),
        (schloegl(60, 215), True),
        (schloegl(60, 185), False),
    ],
)
def test_feedback_cannot_hide_a_mode_behind_a_valley(network, far):
    text, exact = network
    assert (exact[len(exact) // 6 :].sum() > 0.4) == far
    outcomes, found = whole_law(steady(text))
    assert found.sum() == pytest.approx(1, abs=1e-6)
    assert found == pytest.approx(exact[outcomes[:, 0].astype(int)], rel=1e-5, abs=1e-12)


# Y only follows X, so X has the law of a single species.
FOLLOWED = "; species Y; X -> X + Y @ 0.01; Y -> 0 @ 1; observe x = X; observe y = Y"


def test_a_far_mode_of_two_species_takes_the_mass_from_the_data():
    text, exact = self_activation(900, 200)
    found = law(steady(text + FOLLOWED), box([3, 5]), 1e-4).reshape(4, 6).sum(axis=1)
    assert exact[:4].sum() < 1e-19
    assert found == pytest.approx(exact[:4], rel=1e-3, abs=0)


def test_a_time_course_starts_from_a_far_mode():
    text, exact = self_activation(900, 200)
    model = steady(text + "; X -> 0 @ piecewise(0, 0: 1e-9)")
    found = crnlang.simulate(model, engine="cme", times=0.01)
    assert found.probability @ found.X == pytest.approx(exact @ np.arange(len(exact)), rel=1e-5)


def test_a_far_mode_behind_a_promoter_and_a_conservation_law():
    # The bound promoter is as rare as hill(X, 100, 3), and switches fast enough to average.
    model = steady(
        "species Off = 1, On, X; Off + 3 X -> On + 3 X @ 6; On -> Off @ 1e6; 0 -> X @ 1; "
        "On -> On + X @ 400; X -> 0 @ 1; observe n = X"
    )
    n = np.arange(1600.0)
    ways = n * (n - 1) * (n - 2)
    exact = one_step_law(1 + 400 * ways / (1e6 + ways), n + 1)
    assert exact[:3].sum() < 1e-30
    assert np.log(law(model, range(3), 1e-4)) == pytest.approx(np.log(exact[:3]), abs=0.3)


ACTIVATION = "0 => M @ 0.1 + a * hill({}, K, n); M -> 0 @ 10; M -> M + P @ 10; P -> 0 @ 1; "


@pytest.mark.parametrize(
    "network",
    [
        "species M, P; " + ACTIVATION.format("P"),
        "species M, P, D; 2 P <-> D @ 2e3, 1e4; " + ACTIVATION.format("sqrt(10 * D)"),
    ],
)
def test_the_descent_finds_every_upper_fixed_point_and_no_other(network):
    rng = np.random.default_rng(0)
    most, power = 10 ** rng.uniform(2.5, 4.5, 400), rng.uniform(2, 8, 400)
    half = most * rng.uniform(0.2, 1, 400)
    amounts = np.geomspace(100, 1e5, 5000)[:, None]
    excess = (most / amounts / (1 + (half / amounts) ** power)).max(axis=0)
    model = steady("param a = 1; param K = 1; param n = 1; " + network)
    chain, ones = Chain(model.species_names, model.reactions), np.ones(len(model.species), int)
    found = Descent(chain, 0 * ones, 30 * ones, ones > 0).beyond(
        {"a": most, "K": half, "n": power}, 400
    )
    clear = np.abs(excess - 1) > 0.02
    assert 0.2 < (excess > 1).mean() < 0.8
    assert (found[:, 1] == (excess > 1))[clear].all()


def test_three_species_match_an_independent_solver():
    model = steady("species A, B, C; 0 <-> A @ 2, 1; 0 <-> B @ 1, 1; A + B -> C @ 0.1; C -> 0 @ 1")
    jumps = [
        ((1, 0, 0), lambda a, b, c: 2),
        ((0, 1, 0), lambda a, b, c: 1),
        ((-1, 0, 0), lambda a, b, c: a),
        ((0, -1, 0), lambda a, b, c: b),
        ((0, 0, -1), lambda a, b, c: c),
        ((-1, -1, 1), lambda a, b, c: 0.1 * a * b),
    ]
    outcomes, found = whole_law(model)
    expected = stationary_law((18, 15, 10), jumps)[tuple(outcomes.astype(int).T)]
    assert np.abs(found - expected).sum() + abs(1 - found.sum()) < 1e-8


def test_a_fast_promoter_gives_geometric_bursts():
    found = law(steady(TELEGRAPH.format(2, 1e6, 5e6) + "; observe n = X"), range(30))
    assert found == pytest.approx(stats.nbinom.pmf(range(30), 2, 1 / 6), rel=1e-4)


def test_a_closed_network_keeps_its_total():
    model = steady("species A = 40, B; A <-> B @ 1, 3; observe n = B")
    assert law(model, range(42)) == pytest.approx(stats.binom.pmf(range(42), 40, 0.25))


def test_absorbing_states_share_the_start_between_them():
    model = steady("species A = 3, B, C; A -> B @ 1; A -> C @ 3; observe n = B")
    assert law(model, range(4)) == pytest.approx(stats.binom.pmf(range(4), 3, 0.25))


def test_a_cap_met_only_on_the_way_does_not_change_the_end():
    # An epidemic with no shortage of hosts ends with a Catalan number of cases.
    model = steady("species I = 1, R; I -> 2 I @ 0.3; I -> R @ 0.7; observe n = R")
    n = np.arange(1, 61)
    exact = special.comb(2 * n - 2, n - 1) / n * 0.3 ** (n - 1) * 0.7**n
    assert law(model, n) == pytest.approx(exact, abs=1e-10)
    assert whole_law(model)[1][:60] == pytest.approx(exact, abs=1e-9)


def test_pairs_are_counted_once():
    # Two molecules meet at rate k, not 2k: the dimer's odds are 1 * 1 / 3.
    model = steady("species A = 2, D; A + A <-> D @ 1, 3; observe n = D")
    assert law(model, [0, 1]) == pytest.approx([0.75, 0.25])


def test_a_jump_stops_at_zero_and_an_unreached_rate_may_be_negative():
    model = steady("species X = 2; X => 0 @ 5; 0 => X @ 5 * (2 - X)")
    assert law(model, range(4)) == pytest.approx([0.2, 0.4, 0.4, 0])


def test_a_downstream_species_costs_no_states():
    model = steady("species M, P; 0 <-> M @ 4, 1; M -> M + P @ 1e6; P -> 0 @ 1; observe n = M")
    assert law(model, range(9)) == pytest.approx(stats.poisson.pmf(range(9), 4))


@pytest.mark.parametrize("decay", [1, 3])  # Only alike species can be counted as one.
def test_the_sum_of_two_alleles(decay):
    model = steady(
        "species Off = 1, On, A, B; Off <-> On @ 0.5, 2; On -> On + A @ 12; A -> 0 @ 1; "
        f"0 -> B @ 6; B -> 0 @ {decay}; observe n ~ binomial(A + B, 0.5)"
    )
    expected = np.convolve(beta_poisson(0.5, 2, 6), stats.poisson.pmf(range(90), 3 / decay))
    assert law(model, range(12)) == pytest.approx(expected[:12], rel=1e-6)


def test_alike_species_seen_as_a_sum_cost_one_axis():
    model = steady("species A, B; 0 <-> A @ 900, 1; 0 <-> B @ 600, 1; observe n = A + B")
    assert law(model, [1400, 1500]) == pytest.approx(stats.poisson.pmf([1400, 1500], 1500))


def test_joint_observables_and_sums():
    model = steady(
        "species U, L; 0 -> U @ 3; U -> L @ 1; L -> 0 @ 2; observe u = U; observe s = U + L"
    )
    u, total = box([6, 8]).T
    expected = stats.poisson.pmf(u, 3) * stats.poisson.pmf(total - u, 1.5)
    assert law(model, box([6, 8])) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("network", ["bursts", "feedback"])  # Capture folds into the first only.
def test_binomial_capture(network):
    known = KNOWN_ANSWERS[network]
    a, b = known.truth
    model = steady(f"param a = {a}; param b = {b}; {known.network}; observe n ~ binomial(X, 0.3)")
    expected = stats.binom.pmf(np.arange(10)[:, None], np.arange(90), 0.3) @ known.law(a, b)
    assert law(model, range(10)) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("spliced", "share", "folds"), [("S", 0.3, True), ("S", 0.6, False), ("U + S", 0.3, False)]
)
def test_capture_of_molecules_that_convert(spliced, share, folds):
    model = steady(
        "species U, S; 0 -> U @ 6; U -> S @ 2; S -> 0 @ 1; "
        f"observe u ~ binomial(U, 0.3); observe s ~ binomial({spliced}, {share})"
    )
    u, s = box([40, 40]).T
    seen_u, seen_s = box([4, 6]).T[..., None]
    noise = stats.binom.pmf(seen_u, u, 0.3) * stats.binom.pmf(
        seen_s, s + u * (spliced != "S"), share
    )
    expected = noise @ (stats.poisson.pmf(u, 3) * stats.poisson.pmf(s, 6))
    assert law(model, box([4, 6]), 1e-7) == pytest.approx(expected, rel=1e-5)
    assert all(o.noise is None for o in simplify_passive(model).observables) == folds


@pytest.mark.parametrize(
    ("noise", "density"),
    [
        ("poisson(X / 4)", lambda seen, x: stats.poisson.pmf(seen, x / 4)),
        ("normal(X / 10, 2)", lambda seen, x: stats.norm.pdf(seen, x / 10, 2)),
        (
            "lognormal(log(1 + X / 9), 0.3)",
            lambda seen, x: stats.lognorm.pdf(seen, 0.3, scale=1 + x / 9),
        ),
    ],
)
def test_other_noise(noise, density):
    model = steady(f"species X; 0 <-> X @ 80, 1; observe n ~ {noise}")
    seen, hidden = np.array([3.0, 9.0, 25.0]), np.arange(400)
    expected = density(seen[:, None], hidden) @ stats.poisson.pmf(hidden, 80)
    assert law(model, seen) == pytest.approx(expected, rel=1e-6)


def test_the_whole_law_has_all_the_mass():
    model = steady(TELEGRAPH.format(0.5, 2, 60) + "; observe n = X")
    outcomes, found = whole_law(model)
    assert found.sum() == pytest.approx(1, abs=1e-9)
    assert found == pytest.approx(beta_poisson(0.5, 2, 60, outcomes[:, 0]), abs=1e-10)


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        ("species X; 0 -> X @ 1", UnsupportedError, "no stationary law"),
        ("species X; 0 => X @ 2.5 - X; X -> 0 @ 1", crnlang.ModelError, r"(?s):3:.* -0.5 at X = 3"),
        ("species X = 0.3; X -> 0 @ 1", crnlang.ModelError, "whole number"),
        ("species X; input s ~ gamma(2, 1); 0 <-> X @ s, 1", UnsupportedError, "`s` for each cell"),
    ],
)
def test_what_has_no_law_is_refused_with_its_cause(text, error, words):
    with pytest.raises(error, match=words):
        whole_law(steady(text))


def test_too_many_states_are_refused_with_their_size():
    model = steady("species A, B, C; 0 -> A @ 1; A -> B @ 1; B -> C @ 1; C -> 0 @ 1")
    with pytest.raises(UnsupportedError, match=r"(?s)about [\d,]{13,} states.*--method abc"):
        law(model, [[900, 900, 900]])
