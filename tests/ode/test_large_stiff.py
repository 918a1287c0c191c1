"""Stiff networks that are large enough for the multistep method."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg, optimize

import crnlang
from crnlang.backends.ode import program
from crnlang.backends.ode.solver import TIGHT, OdeSolver
from support.ode_models import by_scipy, own_constants, solve

LEVELS = 3
CASCADE = "species A0 = 0.1\nparam bind = 1000\nparam loose = 500\nparam cat = 3\n" + "".join(
    f"species X{i} = 1, A{i}, C{i}, F{i} = 0.05, D{i}\n"
    f"X{i} + A{i - 1} <-> C{i} @ bind, loose\nC{i} -> A{i} + A{i - 1} @ cat\n"
    f"A{i} + F{i} <-> D{i} @ bind, loose\nD{i} -> X{i} + F{i} @ cat\n"
    for i in range(1, LEVELS + 1)
)
TIMES = np.linspace(0.1, 30, 300)

# Fast exchange within each pair of species, and a slow flow from each pair to the next.
SIZE = 12
CHAIN = (
    "".join(f"species X{i} = {int(i == 0)}\n" for i in range(SIZE))
    + "".join(f"X{i} <-> X{i + 1} @ 1e5, 1e5\n" for i in range(0, SIZE, 2))
    + "".join(f"X{i} -> X{i + 1} @ 2\n" for i in range(1, SIZE - 1, 2))
    + f"X{SIZE - 1} -> 0 @ 2\n"
)
CHAIN_RATES = linalg.block_diag(*[[[-1e5, 1e5], [1e5, -1e5 - 2]]] * (SIZE // 2))
CHAIN_RATES[range(2, SIZE, 2), range(1, SIZE - 1, 2)] = 2
FIRST = np.eye(SIZE)[0]


def cascade(t, y):
    x, a, c, f, d = y[1:].reshape(LEVELS, 5).T
    into_c, into_d = 1000 * x * np.append(y[0], a[:-1]) - 500 * c, 1000 * a * f - 500 * d
    freed = np.append(3 * c - into_c, 0)
    slopes = [3 * d - into_c, 3 * c - into_d + freed[1:], -freed[:-1], 3 * d - into_d]
    return np.append(freed[0], np.transpose([*slopes, into_d - 3 * d]))


def flow(time):
    return linalg.expm(CHAIN_RATES * time)


def near(expected):
    """A step errs by 1e-8 at most; a few hundred steps may add up to a hundred times that."""
    return pytest.approx(np.array(expected), rel=1e-6, abs=1e-12)


@pytest.mark.parametrize(("cat", "matches"), [(3, True), (3.00003, False)])
def test_a_cascade_matches_scipy_between_steps(cat, matches):
    exact = by_scipy(cascade, [0.1, *[1, 0, 0, 0.05, 0] * LEVELS], TIMES)
    assert (solve(CASCADE, TIMES, cat=cat) == near(exact)) == matches


def test_a_cascade_takes_fewer_steps_than_by_the_one_step_method(monkeypatch):
    model, budget = crnlang.parse(CASCADE), replace(TIGHT, max_steps=1100)
    assert not OdeSolver(model).solve(own_constants(model), TIMES, budget).failed[0]
    monkeypatch.setattr(program, "MULTISTEP_SPECIES", math.inf)
    assert OdeSolver(model).solve(own_constants(model), TIMES, budget).failed[0]


def test_a_row_inherits_no_past_from_the_rows_before_it():
    model = crnlang.parse(CASCADE)
    constants = own_constants(model, 40) * 10 ** np.random.default_rng(1).uniform(-3, 1, (40, 3))
    constants[::3, 2] *= -1000  # Some of these explode.
    solver, budget = OdeSolver(model), replace(TIGHT, max_steps=5000)
    together = solver.solve(constants, TIMES, budget)
    assert 0 < together.failed.sum() < 20
    alone = [solver.solve(row[None], TIMES, budget).amounts[0] for row in constants]
    assert np.array_equal(together.amounts, alone, equal_nan=True)


def test_the_past_is_forgotten_at_an_event():
    dosed = flow(3) @ FIRST + FIRST
    amounts = solve(CHAIN + "at t = 3: X0 = X0 + 1", [3, 3.00001, 7])
    assert amounts == near([dosed, flow(0.00001) @ dosed, flow(4) @ dosed])


def test_a_trigger_fires_on_time():
    crossing = optimize.brentq(lambda t: (flow(t) @ FIRST)[-1] - 0.05, 0.1, 5)
    amounts = solve(CHAIN + f"species At\nwhen X{SIZE - 1} > 0.05: At = t", [9])
    assert amounts[0] == near([*flow(9) @ FIRST, crossing])


def test_a_steady_start_balances_the_flows():
    amounts = solve(CHAIN + "0 -> X0 @ 1\nstart steady", [0])
    assert amounts[0] == near(linalg.solve(CHAIN_RATES, -FIRST))


def test_a_cyclo_stationary_start_repeats():
    text = CHAIN + "0 -> X0 @ 1\ndivide every 2: X0, X1\nstart steady"
    kept, steady = np.where(np.arange(SIZE) < 2, 0.5, 1), linalg.solve(CHAIN_RATES, -FIRST)
    gained = kept * (steady - flow(2) @ steady)
    newborn = linalg.solve(np.eye(SIZE) - kept[:, None] * flow(2), gained)
    assert solve(text, [0])[0] == near(newborn)
