"""Time dependence, events, division and steady starts under the rate equations."""

import numpy as np
import pytest
from scipy import linalg

from crnlang.errors import ModelError, OptionError, RunError, UnsupportedError
from support.ode_models import solve

pytestmark = pytest.mark.usefixtures("either_stiff_method")


def near(expected, rel=1e-6):
    return pytest.approx(np.array(expected, dtype=float), rel=rel, abs=1e-12)


@pytest.mark.parametrize(
    ("rate", "total"),
    [
        ("t", 5000),
        ("piecewise(0, 40: 1e6, 40.000001: 0)", 1),
        ("if(t > 40 and 2 * t <= 80.002, 1000, 0)", 1),
        ("exp(-(t - 61)^2 / 0.02)", np.sqrt(0.02 * np.pi)),
        ("if(t - 24 * floor(t / 24) < 0.001, 1000, 0)", 5),
        ("sin(t) > 0.99999", 16 * 2 * np.arccos(0.99999)),
    ],
)
def test_a_rate_that_depends_on_time_is_integrated_whole(rate, total):
    assert solve(f"species X\n0 -> X @ {rate}", [100]).item() == near(total)


def test_switching_times_may_be_parameters():
    text = "species X\nparam on = 1\n0 -> X @ piecewise(0, on: 2)\nat t = 2 * on: X = 10 * X"
    assert solve(text, [1, 4, 6, 7], on=3)[:, 0] == near([0, 2, 60, 62])


def test_timed_events_fire_where_no_reaction_can():
    text = "species X\n" + "".join(f"at t = {t}: X = X + 10\n" for t in (1, 2, 3))
    assert solve(text, [0, 0.5, 1, 2.5, 3, 9])[:, 0].tolist() == [0, 0, 10, 20, 30, 30]


def test_simultaneous_events_run_in_order_and_read_before_they_write():
    text = """
    species X = 1, Y = 2
    at t = 0: X = Y, Y = X
    at t = 1: X = 10 * X
    when t >= 1: X = X + 1
    when X > 20: Y = 7
    """
    assert solve(text, [0, 1]).tolist() == [[2, 1], [21, 7]]


def test_a_trigger_fires_each_time_and_on_time():
    text = "species X, N, At\n0 -> X @ 40\nX -> 0 @ 1\nwhen X > 30: X = 0, N = N + 1, At = t"
    period = np.log(4)
    assert solve(text, [100])[0, 1:] == near([100 // period, 100 // period * period], rel=1e-7)


def test_a_trigger_does_not_fire_for_being_true_at_the_start():
    text = "species X = 1, N\n0 => X @ -sin(t)\nwhen X > 0.5: N = N + 1"
    assert solve(text, [0, 3, 6, 13])[:, 1].tolist() == [0, 0, 1, 2]


def test_brief_crossings_are_seen():
    text = """
    species X, V = 1, Grazed, Window
    0 => X @ V
    0 => V @ -X
    when X > 0.999999: Grazed = Grazed + 1
    when X > 0.5 and X < 0.500001: Window = Window + 1
    """
    assert solve(text, [20 * np.pi])[0, 2:].tolist() == [10, 20]


def test_an_exact_value_of_a_flowing_species_is_refused():
    with pytest.raises(UnsupportedError, match="passes any exact value"):
        solve("species X\n0 -> X @ 1\nwhen X == 3: X = 0", [5])


def test_events_that_set_each_other_off_end_in_an_error():
    text = "species X\nat t = 1: X = 1\nwhen X == 1: X = 2\nwhen X == 2: X = 1"
    with pytest.raises(RunError, match="events have fired"):
        solve(text, [2])


def test_the_output_grid_does_not_change_the_final_state():
    text = "species X, N, At\n0 -> X @ 40\nX -> 0 @ 1\nwhen X > 30: X = 0, N = N + 1, At = t"
    assert solve(text, np.linspace(0, 9, 500))[-1].tolist() == solve(text, [9])[0].tolist()


TELEGRAPH = """
species Off = 1, On, M
param on = 1
param off = 3
Off <-> On @ on, off
On -> On + M @ piecewise(8, 0: 16, 5: 40)
M -> 0 @ 0.5
start steady
"""


@pytest.mark.parametrize("speed", [1e-7, 1, 1e7])
def test_a_steady_start_holds_at_any_speed_of_switching(speed):
    amounts = solve(TELEGRAPH, [0, 2], on=speed, off=3 * speed)
    assert amounts == near([[0.75, 0.25, 4], [0.75, 0.25, 8 - 4 * np.exp(-1)]])


@pytest.mark.parametrize(("start", "state"), [(0.9, 0), (1.1, 3)])
def test_a_steady_start_stays_in_its_basin(start, state):
    text = "species X\n0 => X @ -X * (X - 1) * (X - 3)\nstart steady"
    assert solve(text, [0], X=start).item() == near(state)


@pytest.mark.parametrize(
    "reactions",
    ["0 -> X @ 1", "X -> 2 X @ 1\nX + Y -> 2 Y @ 1\nY -> 0 @ 1"],
    ids=["grows", "cycles"],
)
def test_a_network_that_never_settles_has_no_steady_start(reactions):
    with pytest.raises(ModelError, match="do not settle"):
        solve(f"species X = 2, Y = 1\n{reactions}\nstart steady", [1])


@pytest.mark.parametrize("speed", [1e-5, 1e-2, 1e3])
def test_a_cyclo_stationary_start_matches_the_matrix_exponential(speed):
    def flow(synthesis, time):
        rates = [[-speed, 3 * speed, 0], [speed, -3 * speed, 0], [0, synthesis, -0.5]]
        return linalg.expm(np.array(rates) * time)

    cycle = np.diag([1, 1, 0.5]) @ flow(40, 1) @ flow(16, 5)
    newborn = np.array([0.75, 0.25, cycle[2, :2] @ [0.75, 0.25] / (1 - cycle[2, 2])])
    amounts = solve(TELEGRAPH + "divide every 6: M", [0, 3, 6], on=speed, off=3 * speed)
    assert amounts == near([newborn, flow(16, 3) @ newborn, newborn * [1, 1, 2]])


def test_events_repeat_in_every_cycle():
    text = """
    species Copies = 1, P
    Copies -> Copies + P @ 1
    at t = 4: Copies = 2
    at t = 0: Copies = 1
    divide every 10: P
    start steady
    """
    assert solve(text, [0, 4, 10]) == near([[1, 16], [2, 20], [2, 32]])


def test_what_piles_up_over_cycles_has_no_steady_start():
    with pytest.raises(ModelError, match="still changing"):
        solve("species X, Y\n0 -> X + Y @ 1\ndivide every 1: X\nstart steady", [0])


def test_a_time_past_the_division_is_refused():
    with pytest.raises(OptionError, match="past the division at 6"):
        solve(TELEGRAPH + "divide every 6: M", [7])
