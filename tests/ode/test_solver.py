"""The solver against closed forms and SciPy."""

import numpy as np
import pytest
from scipy import special

import crnlang
from crnlang.backends.ode import program
from crnlang.backends.ode.solver import OdeSolver
from crnlang.backends.ode.sparsity import lu_pattern
from support.ode_models import ROBERTSON, by_scipy, own_constants, random_network, robertson, solve

pytestmark = pytest.mark.usefixtures("either_stiff_method")

# A step errs by 1e-8 at most; a few hundred steps may add up to a hundred times that.
CLOSE = 1e-6
DECADES = 0.4 * 10.0 ** np.arange(9)


@pytest.mark.parametrize(("slow", "matches"), [(0.04, True), (0.0400004, False)])
def test_a_stiff_model_matches_scipy(slow, matches):
    exact = by_scipy(robertson, [1, 0, 0], DECADES)
    assert np.allclose(solve(ROBERTSON, DECADES, slow=slow), exact, CLOSE, 0) == matches


@pytest.mark.parametrize(
    ("seed", "species", "reactions"), [(1, 3, 6), (2, 4, 9), (3, 6, 14), (4, 8, 25), (5, 40, 150)]
)
def test_random_networks_match_scipy(seed, species, reactions):
    text, slope, start = random_network(np.random.default_rng(seed), species, reactions)
    times = np.array([0.01, 0.3, 1, 5, 20])
    exact = by_scipy(slope, start, times, atol=1e-16)
    error = np.abs(solve(text, times) - exact)
    assert (error <= CLOSE * (np.abs(exact) + 1e-6 * np.maximum(exact.max(axis=0), start))).all()


@pytest.mark.parametrize("reactants", ["2 A", "A + A"])
def test_a_dimerisation_runs_at_half_the_square(reactants):
    amounts = solve(f"species A = 2\n{reactants} -> 0 @ 1", [0, 0.5, 100])
    assert amounts[:, 0] == pytest.approx(2 / (1 + 2 * np.array([0, 0.5, 100])), rel=CLOSE)


def test_nothing_is_clamped():
    assert solve("species X = 2\nX => 0 @ 5", [1]).item() == pytest.approx(-3)


@pytest.mark.parametrize("other", [0, 1, 1e9])
@pytest.mark.parametrize("scale", [1e-25, 1e-13, 1e-5, 1, 1e18])
def test_each_species_is_accurate_at_its_own_scale(scale, other):
    text = """
    species Big, X, Y
    param scale = 1
    Big -> 0 @ 0.001
    0 -> X @ scale
    X -> Y @ 3
    Y -> 0 @ 3
    """
    t = np.array([0.1, 1, 4])
    exact = scale / 3 * special.gammainc([1, 2], 3 * t[:, None])
    amounts = solve(text, t, scale=scale, Big=other)
    assert amounts[:, 1:] == pytest.approx(exact, rel=CLOSE, abs=0)


def test_a_species_that_is_only_rounding_noise_does_no_harm():
    text = "species A = 1, D\nA -> 0 @ 1\n0 => D @ sin(A)^2 + cos(A)^2 - 1"
    assert solve(text, [3])[0] == pytest.approx([np.exp(-3), 0], rel=CLOSE, abs=1e-12)


def test_a_slaved_species_is_right_between_long_steps():
    text = "species U, X\n0 -> U @ 1\n0 => X @ 1e9 * (hill(U, 50, 8) - X)"
    t = np.linspace(20, 100, 41)
    assert solve(text, t)[:, 1] == pytest.approx(1 / (1 + (50 / t) ** 8), rel=CLOSE)


def test_a_stiff_system_follows_smooth_forcing():
    t = np.linspace(1, 10, 7)
    amounts = solve("species X\n0 => X @ cos(t) - 1e6 * (X - sin(t))", t)
    assert amounts[:, 0] == pytest.approx(np.sin(t), rel=CLOSE)


def test_the_jacobian_of_abs_floor_and_roots_is_usable():
    text = "species X = 4, Y\nX => Y @ 1e6 * (abs(sqrt(X)) - 1) * (1 + floor(X / 10))"
    assert solve(text, [100])[0] == pytest.approx([1, 3], rel=CLOSE)


@pytest.mark.parametrize(
    ("rate", "expected"), [("sqrt(X)", [0.25, 0]), ("if(X > 0, 0.75, 0)", [0.25, 0])]
)
def test_a_species_may_run_out_in_finite_time(rate, expected):
    amounts = solve(f"species X = 1\nX => 0 @ {rate}", [1, 5])
    assert amounts[:, 0] == pytest.approx(expected, rel=CLOSE, abs=1e-12)


def test_a_decay_never_ends_below_zero():
    assert (solve("species A = 1, B = 1\nA -> B @ 1", np.arange(0, 400, 0.37)) >= 0).all()


def test_a_row_depends_on_nothing_but_its_own_constants():
    model = crnlang.parse(ROBERTSON)
    constants = own_constants(model, 200) * 10 ** np.random.default_rng(1).uniform(-7, 0, (200, 3))
    solver = OdeSolver(model)
    together = solver.solve(constants, DECADES[:4], workers=2).amounts
    assert np.array_equal(together, solver.solve(constants, DECADES[:4]).amounts)
    assert np.array_equal(together[7], solver.solve(constants[7:8], DECADES[:4]).amounts[0])


def test_rows_may_have_their_own_times():
    model = crnlang.parse("species A = 1, B = 1\nA -> B @ 1")
    times = np.array([[0, 1, 1], [0.5, 2, 3]])
    amounts = OdeSolver(model).solve(own_constants(model, 2), times).amounts
    assert amounts[..., 0] == pytest.approx(np.exp(-times), rel=CLOSE)


def test_new_values_compile_nothing(monkeypatch):
    solve(ROBERTSON, DECADES)
    monkeypatch.setattr(program, "load_module", None)
    assert solve(ROBERTSON, DECADES, slow=1, A=3).sum(axis=1) == pytest.approx(3)


@pytest.mark.parametrize("seed", range(5))
def test_the_pattern_holds_every_entry_of_the_factors(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.random((12, 12)) * (rng.random((12, 12)) < 0.2) + 9 * np.eye(12)
    pattern = lu_pattern(12, zip(*np.nonzero(matrix), strict=True))
    factors = matrix[np.ix_(pattern.order, pattern.order)]
    for i in range(12):
        factors[i + 1 :, i + 1 :] -= np.outer(
            factors[i + 1 :, i], factors[i, i + 1 :] / factors[i, i]
        )
    assert set(pattern.slots()) == set(map(tuple, pattern.order[np.argwhere(factors)].tolist()))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("X => 0 @ log(X - 2)", r"rate of `X => 0` is not a number at t = 0, with X = 1"),
        ("X => 0 @ 1 + sqrt(X)", r"rate of `X => 0` is not a number at t = 0\.61"),
        ("0 => X @ 1 / (X - 1)", r"rate of `0 => X` is infinite at t = 0"),
        ("2 X -> 3 X @ 2", r"explodes at t = 1, through `2 X -> 3 X`"),
        ("X -> 2 X @ 1000", r"explodes at t = 0\.\d+, through `X -> 2 X`"),
        ("at t = 1: X = log(X - 2)", r"an event sets `X` to nan at t = 1"),
    ],
)
def test_a_failure_names_its_line_and_the_state(statement, message):
    with pytest.raises(crnlang.CrnlangError, match=message) as caught:
        solve(f"species X = 1, Y = 1\nY -> 0 @ 1\n{statement}", [3])
    assert caught.value.where.line == 3


def test_a_failed_row_leaves_the_others_alone():
    model = crnlang.parse("species X = 1\nparam k = 1\n2 X -> 3 X @ k")
    solution = OdeSolver(model).solve(np.array([[0.5], [4.0], [np.nan], [1.0]]), np.array([1.0]))
    assert solution.failed.tolist() == [False, True, True, False]
    assert solution.amounts.ravel() == pytest.approx([4 / 3, np.nan, np.nan, 2], nan_ok=True)


def test_a_slow_decay_is_not_carried_below_zero_where_it_would_explode():
    assert solve("species A = 2\nA + A -> 0 @ 1", [1e25]).item() == pytest.approx(0, abs=1e-13)
