import numpy as np
import pandas as pd
import pytest
from scipy import stats

import crnlang
from crnlang.backends.cme.compile import compile_laws
from crnlang.backends.cme.outcomes import box, match_rows
from crnlang.backends.cme.protocols import Query
from crnlang.backends.cme.transient import compile_transient
from crnlang.backends.cme.transient.mixture.laws import MixtureLaws
from crnlang.backends.cme.transient.projection import ProjectionLaws
from crnlang.backends.cme.transient.reduction import reduce_model
from crnlang.backends.cme.whole_law import whole_laws
from crnlang.errors import DataError, UnsupportedError
from crnlang.inference.coordinates import Coordinates
from support.time_course import DenseOracle, boxes, constants_of, example, model_of, random_network

GENE = "species Off = 1, On, M; Off <-> On @ 0.7, 1.3; M -> 0 @ 0.8; observe n = M; "
MADE = "On -> On + M @ 5; "
TWO = (
    "species Off = 1, On, A, B; Off <-> On @ 0.7, 1.3; On -> On + A @ piecewise(1, 0: 2.5); "
    "A -> B @ 2; B -> 0 @ 1.5; start steady; "
)

# Each has its text, the oracle's settings, and the times.
MIXTURES = {
    "plain start": (GENE + MADE, {}, [0, 0.3, 4]),
    "steady start and a pulse": (
        GENE + "param on = 0.5; On -> On + M @ piecewise(2, on: 8, 1.5: 0); start steady",
        {"switches": (0.5, 1.5)},
        [-1, 0, 1, 1.5, 3],
    ),
    "a comparison of t": (GENE + "On -> On + M @ if(2 * t < 3, 6, 1)", {"switches": (1.5,)}, [2]),
    "smooth rates": (
        GENE + "On -> On + M @ 3 + 2 * sin(2 * t); Off -> On @ exp(-t); start steady",
        {"smooth": True, "cap": 24},
        [1, 3],
    ),
    "division": (GENE + MADE + "divide every 2: M; start steady", {}, [0, 1, 2]),
    "division, from a plain start": (GENE + MADE + "divide every 2: M", {}, [1, 2]),
    "a slow promoter through divisions": (
        "species Off = 1, On, M; Off <-> On @ 0.002, 0.001; On -> On + M @ 1; "
        "divide every 4: M; start steady; observe n = M",
        {},
        [1],
    ),
    "stiff switching": (
        "species Off = 1, On, M; Off <-> On @ 2000, piecewise(5000, 1: 1000); On -> On + M @ 8; "
        "M -> 0 @ 1; start steady; observe n = M",
        {"switches": (1,)},
        [2],
    ),
    "three promoter states": (
        "species A = 1, B, C, M; A -> B @ 1; B -> C @ 300; C -> A @ piecewise(2, 0: 0.5); "
        "C -> C + M @ 6; B -> B + M @ 50; M -> 0 @ 1; start steady; observe n = M",
        {},
        [0.5, 3],
    ),
    "gene replication": (
        GENE.replace("On, M", "On, Off2, On2, M")
        + "On -> On + M @ 3; Off2 <-> On2 @ 0.7, 1.3; On2 -> On2 + M @ 3; start steady; "
        "at t = 1: Off2 = Off, On2 = On; at t = 0: Off2 = 0, On2 = 0; divide every 3: M",
        {"cap": 28},
        [0, 1, 2.5],
    ),
    "export, seen jointly": (TWO + "observe a = A; observe b = B", {"cap": 14}, [1]),
    "a part and the total": (TWO + "observe a = A; observe total = A + B", {"cap": 14}, [1]),
    "a hidden precursor": (TWO + "observe b = B", {"cap": 14}, [0.5]),
}
OTHERS = {
    "initial molecules": (GENE.replace("On, M", "On, M = 6") + MADE, {}, [0, 1]),
    "molecules that a steady start keeps": (
        "species M = 9; M -> 0 @ piecewise(0, 0: 1); start steady",
        {"cap": 9},
        [1],
    ),
    "feedback": (
        GENE + MADE + "On => Off @ On * hill(M, 3, 2) * piecewise(0, 0: 4); start steady",
        {},
        [0, 2],
    ),
    "stiff feedback": (
        "species Off = 1, On, M; Off <-> On @ 1, 1e5; On => On + M @ On * 2e5 / (1 + M / 3); "
        "M -> 0 @ 1; divide every 2: M; start steady; observe n = M",
        {"cap": 45},
        [1],
    ),
    "smooth dimerisation": (
        "species M; 0 -> M @ 6 * exp(-t); 2 M -> 0 @ 0.3; observe n = M",
        {"smooth": True},
        [2],
    ),
    "events in file order": (
        GENE + MADE + "at t = 1: M = M + 3; at t = 1: M = 2 * M; at t = 2: M = 0",
        {"cap": 60},
        [1, 1.5, 2],
    ),
    "an observed promoter": (GENE + MADE + "observe on = On", {}, [1]),
    "a halved promoter": (
        "species M; 0 -> 2 M @ 1; divide every 2: M; start steady",
        {"cap": 45},
        [1],
    ),
    "a hidden mRNA": (
        "species M, P; 0 -> M @ 2; M -> 0 @ 2; M -> M + P @ 1; P -> 0 @ 1; observe n = P",
        {"cap": {"M": 15, "P": 22}},
        [2],
    ),
    "a rate that is negative out of reach": (
        "species M; 0 => M @ 2 * (5 - M); M -> 0 @ 1",
        {"cap": 5},
        [1],
    ),
}


def general(model, queries):
    return ProjectionLaws(reduce_model(model, queries), queries)


def assert_close(found, expected, error):
    """The contract of `Laws`, with the oracle's own absolute error allowed for."""
    depth = np.maximum(1, -np.log(np.abs(expected) + 1e-300) / 4)
    assert (np.abs(found - expected) <= 3 * error * depth * np.abs(expected) + 1e-9).all()
    assert (found >= 0).all()


@pytest.mark.parametrize("name", [*MIXTURES, *OTHERS])
def test_both_solvers_agree_with_matrix_exponentials(name):
    text, settings, times = (MIXTURES | OTHERS)[name]
    model = model_of(text)
    queries = boxes(model, times, [12] if len(model.measured) == 1 else [6, 6])
    expected = DenseOracle(model, **({"cap": 36} | settings)).probabilities(queries)
    laws = compile_transient(model, queries)
    assert isinstance(laws.solver, MixtureLaws) == (name in MIXTURES)
    for solver in (laws, general(model, queries)):
        for error in (1e-3, 1e-5):
            assert_close(solver.probabilities(constants_of(model), error)[0], expected, error)


@pytest.mark.parametrize("name", OTHERS)
def test_the_whole_law_agrees_with_matrix_exponentials(name):
    text, settings, times = OTHERS[name]
    model = model_of(text)
    queries = boxes(model, times, [12] * len(model.measured))
    expected = DenseOracle(model, **({"cap": 36} | settings)).probabilities(queries)
    found = np.zeros((len(times), len(queries[0].outcomes) + 1))
    for own, (outcomes, law) in zip(
        found, whole_laws(model, constants_of(model)[0], times), strict=True
    ):
        own[match_rows(outcomes, queries[0].outcomes)] = law
        assert law.sum() == pytest.approx(1, abs=1e-6)
    assert found[:, :-1].ravel() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_random_networks_agree_with_matrix_exponentials(seed):
    model = model_of(random_network(np.random.default_rng(seed)))
    queries = boxes(model, [0.7, 2], [15])
    expected = DenseOracle(model, 60, switches=(0.5, 1)).probabilities(queries)
    found = compile_transient(model, queries).probabilities(constants_of(model), 1e-5)[0]
    assert_close(found, expected, 1e-5)


@pytest.mark.parametrize(
    ("name", "file"), [("labelling", "labelling"), ("cycle_size", "cell_cycle")]
)
def test_reference_laws_are_reproduced(public_data, name, file):
    reference = pd.read_csv(public_data / "exact" / f"{file}.csv")
    found = crnlang.simulate(example(name), engine="cme", times=sorted(set(reference.time)))
    keys = list(reference.columns[:-1])
    both = reference.merge(found, on=keys, how="outer").fillna(0)
    distances = (both.probability_x - both.probability_y).abs().groupby(both.time).sum() / 2
    print(f"{name}: total variation {distances.max():.1e}")
    assert distances.max() < 1e-5


@pytest.mark.parametrize(("name", "time"), [("labelling", 2), ("cycle_size", 14)])
@pytest.mark.parametrize(("k_off", "matches"), [(1.0, True), (1.15, False)])
def test_gillespie_agrees(name, time, k_off, matches):
    model, cells = example(name), 20_000
    law = crnlang.simulate(model, engine="cme", times=time)
    changed = {"k_off": k_off * model.parameters[1].value}
    drawn = crnlang.simulate(model, cells=cells, times=time, seed=1, set=changed, workers=1)
    gaps = []
    for observable in model.measured:
        exact = law.groupby(observable.name).probability.sum().cumsum()
        gaps.append(
            np.abs(stats.ecdf(drawn[observable.name]).cdf.evaluate(exact.index) - exact).max()
        )
    # The DKW bound: a correct pair fails at most 1 seed in 10,000.
    assert (max(gaps) < np.sqrt(np.log(4 / 1e-4) / (2 * cells))) == matches


@pytest.mark.parametrize("solver", [compile_transient, general])
@pytest.mark.parametrize("birth", [0.02, 5, 300])
def test_far_tails_keep_their_relative_accuracy(solver, birth):
    model = model_of(f"species M; 0 -> M @ {birth}; M -> 0 @ 0.5")
    queries = boxes(model, [2], [60])
    found = solver(model, queries).probabilities(constants_of(model), 1e-6)[0]
    expected = stats.poisson.logpmf(np.arange(61), 2 * birth * (1 - np.exp(-1)))
    assert expected.min() < -70
    np.testing.assert_allclose(np.log(found), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("frequency", "size", "top"), [(2, 3, 150), (0.2, 200, 3000), (50, 1000, 9)]
)
def test_geometric_bursts_give_a_negative_binomial(frequency, size, top):
    model = model_of(
        f"species Off = 1, On, M; Off <-> On @ {frequency}, 1e9; On -> On + M @ {size} * 1e9; "
        "M -> 0 @ 1; observe n = M; divide every 5: M"
    )
    queries = boxes(model, [5], [top])
    found = compile_transient(model, queries).probabilities(constants_of(model), 1e-4)[0]
    # The generating function is ((1 - b u exp(-t)) / (1 - b u))^frequency, with u = z - 1. By
    # Panjer's recursion, that is a compound Poisson law with these jump weights:
    n = np.arange(1, top + 1)
    late = size * np.exp(-5)
    weights = frequency * ((size / (1 + size)) ** n - (late / (1 + late)) ** n)
    expected = [((1 + late) / (1 + size)) ** frequency]
    for count in n:
        expected.append(weights[:count] @ np.array(expected[::-1]) / count)
    np.testing.assert_allclose(np.log(found), np.log(expected), rtol=1e-4, atol=3e-4)


@pytest.mark.parametrize("name", ["cycle_frequency", "cycle_decay", "induction"])
def test_the_two_solvers_agree_across_a_wide_prior(name):
    model = example(name)
    space = Coordinates.of(model)
    constants = space.to_values(space.draw(16, np.random.default_rng(0)))
    made = [parameter.name for parameter in model.parameters].index("k_syn")
    constants[:, made] = constants[:, made].clip(max=3)  # Or a projection needs minutes.
    queries = boxes(model, [2, 18], [12])
    expected = general(model, queries).probabilities(constants, 1e-5)
    solved = ~np.isnan(expected[:, 0])
    assert solved.mean() > 0.8
    found = compile_transient(model, queries).probabilities(constants, 1e-4)
    assert_close(found[solved], expected[solved], 1e-4)


def test_joint_tails_of_constitutive_labelling_are_poisson():
    model = example("labelling")
    queries = boxes(model, [2], [25, 40])
    constants = constants_of(model, k_off=0, k_syn=0.5)
    found = compile_transient(model, queries).probabilities(constants, 1e-5)[0]
    new = 0.7 * 0.5 / 0.4 * (1 - np.exp(-0.8))
    expected = stats.poisson.logpmf(queries[0].outcomes, [new, 0.5 / 0.4 - new]).sum(axis=1)
    np.testing.assert_allclose(np.log(found), expected, atol=1e-4)


@pytest.mark.parametrize("solver", [compile_transient, general])
def test_a_likelihood_is_accurate_near_the_best_particle(solver):
    model, rng = example("cycle_size"), np.random.default_rng(0)
    plain = boxes(model, [2, 18], [70])
    law = compile_transient(model, plain).probabilities(constants_of(model), 1e-6)[0]
    counts = rng.poisson(500 * law).astype(float)
    counted = [
        Query(q.time, {}, q.observables, q.outcomes, c)
        for q, c in zip(plain, np.split(counts, 2), strict=True)
    ]
    constants = constants_of(model) * np.exp(rng.normal(0, 0.15, (24, 8)))
    expected = np.log(compile_transient(model, plain).probabilities(constants, 1e-6)) @ counts
    found = np.log(solver(model, counted).probabilities(constants, 0.1 / counts.sum())) @ counts
    gaps = expected.max() - expected
    assert (np.abs(found - expected) < 0.15 + 0.02 * gaps).all()


@pytest.mark.parametrize("solver", [compile_transient, general])
def test_each_particle_has_its_own_switching_time_and_period(solver):
    model = model_of(
        "species M; param on = 1; param period = 4; 0 -> M @ piecewise(0, on: 2); "
        "divide every period: M; start steady"
    )
    constants = np.array([[0.5, 4], [3, 4], [-1, 3], [5, 4], [1, 1.5]])
    queries = boxes(model, [2], [20])
    found = solver(model, queries).probabilities(constants, 1e-6)
    on, period = constants[:4].T
    means = 2 * (period - on.clip(0, period)) + 2 * (2 - on.clip(0, 2))
    np.testing.assert_allclose(found[:4], stats.poisson.pmf(np.arange(21), means[:, None]), 1e-5)
    assert np.isnan(found[4]).all()  # It divides before the age that is asked for.


@pytest.mark.parametrize("solver", [compile_transient, general])
def test_a_narrow_pulse_is_not_stepped_over(solver):
    model = model_of("species M; 0 -> M @ 40 * exp(-((t - 4.69) / 0.05)^2)")
    found = solver(model, boxes(model, [10], [10])).probabilities(constants_of(model), 1e-4)[0]
    assert_close(found, stats.poisson.pmf(np.arange(11), 2 * np.sqrt(np.pi)), 1e-4)


def test_inputs_may_differ_between_queries():
    model = model_of(
        "species M; input dose = 0; 0 -> M @ 1 + piecewise(0, 0: dose); M -> 0 @ 1; start steady"
    )
    settings = [(1, 5), (2, 0), (3, 5)]
    queries = [Query(time, {"dose": dose}, ("M",), box([9])) for time, dose in settings]
    found = compile_laws(model, queries).probabilities(constants_of(model), 1e-6).reshape(3, 10)
    means = [[1 + dose * (1 - np.exp(-time))] for time, dose in settings]
    np.testing.assert_allclose(found, stats.poisson.pmf(np.arange(10), means), 1e-5)


@pytest.mark.parametrize("solver", [compile_transient, general])
def test_invalid_rates_spoil_only_their_own_particle(solver):
    model = model_of(
        "species M; param k = 1; param d = 1; 0 -> M @ piecewise(k, 0: 1); M -> 0 @ d; start steady"
    )
    constants = np.array([[1, 1], [-1, 1], [np.nan, 1], [1, np.inf], [1, 0], [2, 1]])
    found = solver(model, boxes(model, [1], [5])).probabilities(constants, 1e-4)
    assert list(np.isnan(found).all(axis=1)) == [False, True, True, True, True, False]
    assert_close(found[0], stats.poisson.pmf(np.arange(6), 1), 1e-4)


@pytest.mark.parametrize("solver", [compile_transient, general])
def test_mass_beyond_the_outcomes_never_comes_back(solver):
    model = model_of("species M; 0 -> M @ 1e5; M -> 0 @ 1")
    found = solver(model, boxes(model, [1, 2], [20])).probabilities(constants_of(model), 1e-3)
    assert not np.nan_to_num(found).sum() > 1e-100


def test_an_overshoot_past_the_first_truncation_does_come_back():
    model = model_of("species M = 1; 0 -> M @ piecewise(2000, 0.2: 0); M -> 0 @ 1")
    found = compile_transient(model, boxes(model, [5], [8])).probabilities(
        constants_of(model), 1e-5
    )
    made = stats.poisson.pmf(np.arange(9), 2000 * (np.exp(-4.8) - np.exp(-5)))
    assert_close(found[0], np.convolve(made, [1 - np.exp(-5), np.exp(-5)])[:9], 1e-5)


@pytest.mark.parametrize("solver", [compile_transient, general])
def test_workers_do_not_change_the_result(solver):
    model = example("transient_telegraph")
    laws = solver(model, boxes(model, [1, 2], [15]))
    constants = constants_of(model) * np.exp(np.random.default_rng(0).normal(size=(300, 4)) / 2)
    assert (laws.probabilities(constants, 1e-3) == laws.probabilities(constants, 1e-3, 2)).all()


def test_an_unobserved_protein_costs_nothing():
    model = model_of(
        GENE.replace("On, M", "On, M, P") + MADE + "M -> M + P @ 1000; when P > 9: P = 0"
    )
    assert isinstance(compile_transient(model, boxes(model, [1], [9])).solver, MixtureLaws)


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        ("when M > 3: M = 0", UnsupportedError, "`when` event"),
        ("0 -> M @ floor(t)", UnsupportedError, "`piecewise`"),
        ("0 -> M @ sin(t) > 0", UnsupportedError, "`piecewise`"),
        ("at t = 1: M = k", UnsupportedError, "`k` is not known"),
        ("divide every 1.5: M", DataError, "no cell has the age 2"),
    ],
)
def test_refusals_name_their_line(text, error, words):
    model = model_of(f"species M; param k ~ uniform(0, 9); 0 -> M @ k; {text}")
    with pytest.raises(error, match=words) as caught:
        compile_transient(model, boxes(model, [2], [5]))
    assert caught.value.where.line == 4


def test_a_state_space_too_large_is_refused_with_its_size():
    model = model_of("species A, B, C; 0 -> A + B @ 1; 0 -> A @ 1; A -> C @ 1; B + C -> 0 @ 1")
    query = Query(1.0, {}, ("A", "B", "C"), np.full((1, 3), 500.0))
    with pytest.raises(UnsupportedError, match=r"about [\d,]{9,} states(.|\n)*--method abc"):
        compile_transient(model, [query])
