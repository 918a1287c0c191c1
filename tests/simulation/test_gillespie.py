"""Jump dynamics against closed forms and the matrix exponential."""

import numpy as np
import pytest
from scipy import integrate, stats

import crnlang
from crnlang import ModelError, RunError
from support.master_equation import random_network
from support.simulated import follows_counts, follows_joint, has_moments, law_at

BIRTH_DEATH = "species X; param birth = 10; 0 -> X @ birth; X -> 0 @ 1"


@pytest.mark.parametrize(("birth", "matches"), [(10.0, True), (10.4, False)])
def test_birth_and_death_give_poisson_counts(simulate, birth, matches):
    cells = simulate(BIRTH_DEATH, times=2, set={"birth": birth})
    assert follows_counts(cells.X, stats.poisson(10 * (1 - np.exp(-2)))) == matches


def test_one_cell_at_a_time_has_the_same_law(simulate):
    path = simulate(BIRTH_DEATH, cells=1, times=np.arange(1, 10_001) * 12.0, track=True)
    assert follows_counts(path.X, stats.poisson(10))  # Twelve lifetimes apart: independent.


@pytest.mark.parametrize("seed", range(4))
def test_random_networks_follow_the_matrix_exponential(simulate, seed):
    text, jumps = random_network(np.random.default_rng(seed))
    cells = simulate(text.replace("start steady", ""), times=1.5, species=True)
    amounts = cells[["On", "X", "Y"]]
    assert follows_joint(amounts, law_at(1.5, (2, 40, 20), jumps, (0, 0, 0)))
    assert not follows_joint(amounts, law_at(1.2, (2, 40, 20), jumps, (0, 0, 0)))


@pytest.mark.parametrize("left", ["2 A", "A + A"])
def test_a_pair_reacts_at_the_rate_constant(simulate, left):
    cells = simulate(f"species A = 2; {left} -> 0 @ 1", times=0.5)
    assert follows_counts(cells.A // 2, stats.bernoulli(np.exp(-0.5)))
    assert not follows_counts(cells.A // 2, stats.bernoulli(np.exp(-1)))


def test_third_order_and_nonlinear_rates(simulate):
    text = """species X = 3; param n = 2.5; 3 X -> X @ 0.05
    0 => X @ 4 * hill(X, 3, n) + exp(-X) + log(1 + X) + X^n / (1 + X^3)"""

    def births(x):
        return 4 * x**2.5 / (3**2.5 + x**2.5) + np.exp(-x) + np.log1p(x) + x**2.5 / (1 + x**3)

    jumps = [((-2,), lambda x: 0.05 * x * (x - 1) * (x - 2) / 6), ((1,), births)]
    assert follows_counts(simulate(text, times=2).X, law_at(2, (60,), jumps, (3,)))


def test_a_jump_never_takes_a_species_below_zero(simulate):
    cells = simulate("species X = 2, Y = 3; X => 0 @ 5; 2 Y => 0 @ 5", times=20, cells=500)
    assert set(cells.X) == {0}
    assert set(cells.Y) == {1}


def test_initial_amounts_must_be_whole(simulate):
    text = "species X = a / 0.1; param a = 0.3; X -> 0 @ 1"
    assert set(simulate(text, times=0, cells=3).X) == {3}
    with pytest.raises(ModelError, match=r"`X` starts at 0\.3, but jump dynamics count whole"):
        simulate(text, times=0, set={"a": 0.03})
    with pytest.raises(ModelError, match="count at most"):  # Adding 1 would change nothing.
        simulate("species X = 1e17; X -> 0 @ 1e-16", times=1)


def test_awkward_names_are_ordinary(simulate):
    text = """species S = 5, Sa, E = 1, I, N, w, r; param gamma = 1; param lambda = 2
    S + E -> Sa + E @ gamma; Sa -> I + N + w + r @ lambda"""
    cells = simulate(text, times=100, cells=9)
    assert (cells[["S", "Sa", "E", "I", "N", "w", "r"]] == [0, 0, 1, 5, 5, 5, 5]).all(axis=None)


@pytest.mark.parametrize(
    ("rate", "mean"),
    [
        ("t", 50),
        ("3 + 3 * sin(2 * t)", 30 + 1.5 * (1 - np.cos(20))),
        ("2000 * exp(-((t - 7) / 0.001)^2)", 2 * np.sqrt(np.pi)),  # Easily stepped over.
        ("floor(t) + if(cos(t) > 0, 1, 0)", 45 + 1.5 * np.pi),
        ("piecewise(1, 2: 0, 5: 4) + (t > 9)", 23),
        ("10 - t", 50),  # Negative only after the run has ended.
    ],
)
def test_rates_that_vary_in_time_are_exact(simulate, rate, mean):
    counts = simulate(f"species X; 0 -> X @ {rate}", times=10).X
    assert follows_counts(counts, stats.poisson(mean))
    assert not follows_counts(counts, stats.poisson(mean + 0.15 * np.sqrt(mean)))


def test_tracked_cells_under_a_varying_decay(simulate):
    text = "species X = 30; X -> 0 @ hill(t, 1, 3) / (1 + t)"
    cells = simulate(text, times=[1, 2, 4], track=True)
    for time, group in cells.groupby("time"):
        hazard = integrate.quad(lambda t: t**3 / (1 + t**3) / (1 + t), 0, time)[0]
        assert follows_counts(group.X, stats.binom(30, np.exp(-hazard)))
    assert (np.diff(cells.X.to_numpy().reshape(-1, 3)) <= 0).all()


@pytest.mark.parametrize("engine", ["ssa", "cle", "ode"])
def test_timed_events_fire_when_no_reaction_can(simulate, engine):
    text = (
        "species X, Y; Y -> 0 @ 1; at t = 1: X = X + 10; at t = 2: X = X + 10; at t = 3: X = X + 10"
    )
    for track in (False, True):
        cells = simulate(text, times=[0, 1, 2.5, 3], cells=1, engine=engine, track=track)
        assert list(cells.X) == [0, 10, 20, 30]


def test_simultaneous_events_run_in_order_and_read_before_they_assign(simulate):
    text = "species X = 1, Y = 2; at t = 0: X = Y, Y = X; at t = 0: X = 10 * X + Y"
    assert simulate(text, times=0, cells=1)[["X", "Y"]].to_numpy().tolist() == [[21, 1]]


def test_event_times_may_differ_between_cells(simulate):
    text = (
        "species X; input wait ~ uniform(0, 2); 0 -> X @ piecewise(0, wait: 9); at t = wait: X = 5"
    )
    cells = simulate(text, times=1)
    assert set(cells.X[cells.wait > 1]) == {0}
    early = cells[cells.wait <= 1]
    expected = 9 * (1 - early.wait)
    assert has_moments(early.X - 5 - expected, 0, expected.mean())


def test_a_trigger_fires_each_time_its_condition_turns_true(simulate):
    text = "species X, Resets; 0 -> X @ 10; when X > 6: X = 0, Resets = Resets + 1"
    cells = simulate(text, times=3)
    assert cells.X.max() == 6
    assert follows_counts(cells.X + 7 * cells.Resets, stats.poisson(30))


def test_triggers_cascade_and_ignore_the_start(simulate):
    text = """species A = 5, B, C, D; when A > 1: D = 1; at t = 2: B = 1
    when C > 0: C = 7; when B > 0: C = 1
    when t >= 3: D = D + 10; when sin(t) < -0.5: D = D + 100"""
    cells = simulate(text, times=[1, 2, 3, 3.66, 3.67, 10], cells=1, track=True)
    assert list(cells.C) == [0, 7, 7, 7, 7, 7]
    assert list(cells.D) == [0, 0, 10, 10, 110, 210]


@pytest.mark.parametrize("engine", ["ssa", "cle"])
@pytest.mark.parametrize("birth", ["500", "piecewise(500, 1: 200) + 50 * t"])
def test_the_output_grid_does_not_change_tracked_cells(simulate, engine, birth):
    text = f"species X = 100; 0 -> X @ {birth}; X -> 0 @ 1; at t = 2: X = X + 50"
    finals = [
        simulate(text, times=times, cells=40, track=True, engine=engine).query("time == 3").X
        for times in ("3", "0:3:1", "0:3:0.01")
    ]
    assert finals[0].nunique() > 10
    for final in finals[1:]:
        np.testing.assert_allclose(final, finals[0], rtol=1e-12)


@pytest.mark.parametrize(
    ("reaction", "complaint"),
    [
        ("0 => X @ 5.5 - X", r"`0 => X @ .*` is negative \(-0\.5\) at t = .*, with X = 6"),
        ("0 => X @ sqrt(5.5 - X)", r"is not a number at t = .*, with X = 6"),
        ("0 => X @ 1 / (6 - X)", r"is infinite at t = .*, with X = 6"),
        ("0 -> X @ k", r"is negative \(-1\) at t = 0, with k = -1, X = 0"),
        ("0 -> X @ 3 - t", r"is negative"),
    ],
)
def test_an_invalid_rate_names_its_line_and_the_state(simulate, reaction, complaint):
    with pytest.raises(ModelError, match=complaint) as caught:
        simulate(f"species X; param k = -1; {reaction}", times=100, cells=50)
    assert caught.value.where.line == 3


@pytest.mark.parametrize("event", ["at t = 1: X = X / 2", "when Y > 0: X = X / 2"])
def test_an_event_cannot_make_half_a_molecule(simulate, event):
    with pytest.raises(ModelError, match=r"sets `X` to 1\.5") as caught:
        simulate(f"species X = 3, Y; 0 -> Y @ 9; {event}", times=2, cells=5)
    assert caught.value.where.line == 3


def test_an_explosion_ends_and_names_the_reaction(simulate):
    with pytest.raises(RunError, match=r"limit of 50,000 events.*`X -> 2 X @ 2`") as caught:
        simulate("species X = 50; X -> 0 @ 1; X -> 2 X @ 2", times=100, max_events=50_000)
    assert caught.value.where.line == 3


def test_events_that_set_each_other_off_end(simulate):
    text = "species X; at t = 1: X = 1; when X > 0: X = 0; when X < 1: X = 1"
    with pytest.raises(RunError, match="set each other off"):
        simulate(text, times=2, cells=1, max_events=1000)


@pytest.mark.filterwarnings("ignore::crnlang.workflow.simulation.SimulationWarning")
@pytest.mark.parametrize("engine", ["ssa", "cle", "ode"])
@pytest.mark.parametrize("order", [1, -1])
def test_an_at_and_a_when_at_one_instant_run_in_file_order(engine, order):
    events = ["at t = k: X = X + 1", "when t >= k: X = 2 * X"][::order]
    model = crnlang.parse("\n".join(["species X", "param k = 5", *events, "at t = 0: X = X + 1"]))
    after = 4 if order == 1 else 3
    for track in (True, False):
        cells = crnlang.simulate(model, times=[0, 4, 5, 6], cells=1, engine=engine, track=track)
        assert cells["X"].tolist() == [1, 1, after, after]
