"""`start steady` against exact stationary and cyclo-stationary laws."""

import numpy as np
import pytest
from scipy import stats

from crnlang import ModelError, OptionError
from crnlang.workflow.simulation import SimulationWarning
from support.master_equation import random_network, stationary_law
from support.simulated import follows_counts, follows_joint, has_moments, law_at

TELEGRAPH = """species Off = 1, On, M; param on = 0.8; param off = 2; param make = 20
Off <-> On @ on, off; On -> On + M @ make; M -> 0 @ 1; start steady"""


def telegraph_jumps(on, off, make):
    return [
        ((1, 0), lambda g, m: on * (1 - g)),
        ((-1, 0), lambda g, m: off * g),
        ((0, 1), lambda g, m: make * g),
        ((0, -1), lambda g, m: m),
    ]


@pytest.mark.parametrize(("on", "off"), [(0.8, 2), (0.03, 0.03), (1e-7, 2e-7)])
def test_the_telegraph_model_at_any_speed_of_switching(simulate, on, off):
    cells = simulate(TELEGRAPH, set={"on": on, "off": off})[["On", "M"]]
    assert follows_joint(cells, stationary_law((2, 70), telegraph_jumps(on, off, 20)))
    assert not follows_joint(cells, stationary_law((2, 70), telegraph_jumps(1.2 * on, off, 20)))


def test_a_fast_promoter_gives_geometric_bursts(simulate):
    counts = simulate(TELEGRAPH, set={"on": 2, "off": 1e6, "make": 5e6}).M
    assert follows_counts(counts, stats.nbinom(2, 1 / 6))


def test_a_long_cascade_fills_to_its_end(simulate):
    text = """index i = 1..20
    for k in i { species X[k] }
    for a in i, b in i if b == a + 1 { X[a] -> X[b] @ 1 }
    0 -> X[1] @ 5; X[20] -> 0 @ 1; start steady; observe last = X[20]"""
    text = text.replace("{ ", "{\n").replace(" }", "\n}")
    assert follows_counts(simulate(text, cells=4000)["last"], stats.poisson(5))


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("trigger", ["", "when X > 1000: X = 0"], ids=["exact start", "burn-in"])
def test_random_networks(simulate, seed, trigger):
    text, jumps = random_network(np.random.default_rng(seed))
    cells = simulate(f"{text}\n{trigger}", species=True)
    assert follows_joint(cells[["On", "X", "Y"]], stationary_law((2, 50, 30), jumps))


TOGGLE = """species A = 30, B; start steady
0 => A @ 30 / (1 + (B / 6)^2); 0 => B @ 30 / (1 + (A / 6)^2); A -> 0 @ 1; B -> 0 @ 1"""


def test_a_bistable_switch_forgets_the_side_it_started_on(simulate):
    cells = simulate(TOGGLE)
    assert follows_counts((cells.A > cells.B)[cells.A != cells.B], stats.bernoulli(0.5))


def test_cells_that_never_mix_give_a_warning(simulate):
    text = TOGGLE.replace("A = 30", "A").replace("30", "300") + "; when A > 1e6: A = 0"
    with pytest.warns(SimulationWarning, match="steady start is uncertain"):
        simulate(text, cells=4)


SWITCH = "species X; 0 => X @ 20 + 3000 * hill(X, 300, 8); X -> 0 @ 1; start steady"


def test_a_mode_behind_a_deep_valley_is_drawn(simulate):
    # By detailed balance the upper mode, near 3,020, outweighs the lower one by over 10^500.
    assert follows_counts(simulate(SWITCH, cells=2000).X, stats.poisson(3020))


@pytest.mark.parametrize("engine", ["ssa", "cle"])
@pytest.mark.parametrize("start", [0, 3000])
def test_a_mode_that_cannot_be_drawn_is_not_missed_in_silence(simulate, engine, start):
    text = SWITCH + "; when X > 1e9: X = 0"  # It never fires, but rules out the master equation.
    with pytest.warns(SimulationWarning, match="steady start is uncertain"):
        simulate(text, cells=30, engine=engine, set={"X": start})


def test_the_start_is_within_the_class_of_the_initial_amounts(simulate):
    cells = simulate("species A = 7, B, X; A <-> B @ 1, 3; X -> 2 X @ 1; start steady")
    assert follows_counts(cells.B, stats.binom(7, 0.25))
    assert not cells.X.any()


def test_rates_before_zero_set_the_start(simulate):
    text = """species X; input dose = 30; 0 -> X @ 5 + t + piecewise(0, 0: dose)
    X -> 0 @ 1; start steady"""
    cells = simulate(text, times=[0, 1])
    assert follows_counts(cells.X[cells.time == 0], stats.poisson(5))
    assert follows_counts(cells.X[cells.time == 1], stats.poisson(35 - 29 * np.exp(-1)))


def test_each_cell_settles_under_its_own_input(simulate):
    text = """species X; input speed ~ loguniform(0.001, 10); 0 -> X @ 8 * speed
    X -> 0 @ speed; start steady"""
    assert follows_counts(simulate(text).X, stats.poisson(8))


@pytest.mark.parametrize(
    "reactions",
    [
        "0 -> X @ 1",
        "X -> 2 X @ 1; 0 -> X @ 1",
        "0 -> X @ 0.0001; 0 <-> Y @ 5, 1",
        "0 -> X @ 2; X => 0 @ X / (3 + X)",
        "0 -> X @ 1; 0 -> Y @ 1; divide every 1: Y",
    ],
)
def test_a_network_with_no_stationary_law_is_an_error(simulate, reactions):
    with pytest.raises(ModelError, match="does not settle"):
        simulate(f"species X, Y; {reactions}; start steady", times=0, max_events=300_000)


def halved(law):
    counts = np.arange(law.shape[-1])
    return law @ stats.binom.pmf(counts[None, :], counts[:, None], 0.5)


@pytest.mark.parametrize("on", [0.5, 0.02])
def test_the_cell_cycle_is_cyclo_stationary(simulate, on):
    text = TELEGRAPH.replace("@ make", "@ piecewise(make, 1: 2 * make)") + "; divide every 2: M"
    early, late = telegraph_jumps(on, on, 8), telegraph_jumps(on, on, 16)
    law = np.outer([0.5, 0.5], np.eye(1, 50))
    for _ in range(10):
        law = halved(law_at(1, (2, 50), late, law_at(1, (2, 50), early, law)))
    cells = simulate(text, times=[0, 1], set={"on": on, "off": on, "make": 8}, cells=5000)
    assert follows_joint(cells[cells.time == 0][["On", "M"]], law)
    assert follows_joint(cells[cells.time == 1][["On", "M"]], law_at(1, (2, 50), early, law))
    assert not follows_joint(cells[cells.time == 1][["On", "M"]], law)


def test_gene_replication_repeats_every_cycle(simulate):
    text = """species G = 1, G2, M; G -> G + M @ 5; G2 -> G2 + M @ 5; start steady
    at t = 1: G2 = G; at t = 0: G2 = 0; divide every 2: M"""
    cells = simulate(text, times=[0, 2])
    assert follows_counts(cells.M[cells.time == 0], stats.poisson(15))
    assert follows_counts(cells.M[cells.time == 2], stats.poisson(30))
    assert list(cells.groupby("time").G2.mean()) == [0, 1]


def test_an_age_past_the_division_is_refused(simulate):
    with pytest.raises(OptionError, match="time 3 is past the division at 2"):
        simulate("species M; 0 -> M @ 5; divide every 2: M", times=3)


def test_extrinsic_noise_and_capture(simulate):
    text = """species X; input size ~ gamma(4, 0.25); 0 -> X @ 20 * size; X -> 0 @ 1; start steady
    observe n ~ binomial(X, 0.3); observe glow ~ normal(X, 2)"""
    cells = simulate(text)
    assert follows_counts(cells.n, stats.nbinom(4, 1 / (1 + 1.5)))
    assert has_moments(cells.glow, 20, 20 + 100 + 4)
