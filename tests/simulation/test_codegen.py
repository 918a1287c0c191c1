"""Generated code against the expression's own value, and the cache that holds it."""

import ctypes
import os
import subprocess
import sys

import numpy as np
import pytest
import sympy
from scipy import stats

import crnlang
from crnlang.backends.codegen import cache, entries
from crnlang.backends.codegen.hoisting import Hoister
from crnlang.backends.codegen.printer import Printer, indented
from crnlang.backends.codegen.vector_math import compile_entry
from crnlang.backends.simulation.intervals import bounds
from crnlang.model import expressions as ex
from crnlang.model.evaluation import evaluate
from support.simulated import follows_density

X, K = ex.symbol("x"), ex.symbol("k")
BINARY = [
    *(sympy.Add, sympy.Mul, ex.Min, ex.Max, ex.Less, ex.LessOrEqual, ex.And, ex.Or),
    lambda a, b: a - b,
    lambda a, b: a / (1 + b**2),
    lambda a, b: ex.If(ex.Less(a, 0.5), a, b),
    lambda a, b: ex.Hill(a, 1 + b**2, 2.5),
    lambda a, b: sympy.sin(a) + sympy.cos(b),
    lambda a, b: sympy.exp(-(a**2)) * b**3,
    lambda a, b: sympy.log(1 + sympy.Abs(a, evaluate=False)) + sympy.floor(b + 0.123),
    lambda a, b: (1 + a**2) ** ex.Min(b, 2),
]


def random_expression(rng, leaves, depth=3):
    if not depth:
        return leaves[rng.integers(len(leaves))] * sympy.Float(round(rng.uniform(-2, 2), 3))
    parts = [random_expression(rng, leaves, depth - 1) for _ in range(2)]
    return BINARY[rng.integers(len(BINARY))](*parts)


def in_lanes(lines, table, width=8):
    """Runs lines that read and write `w` and `r`, on a table of (group, slot, lane)."""
    address = compile_entry(f"def step(w, r):\n{indented(lines)}", f"vectorised(step, {width}, 8)")
    entry = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)(address)
    for group in table:
        entry(group.ctypes.data, group.ctypes.data)
    return table


def test_printed_and_hoisted_expressions_keep_their_values(monkeypatch):
    rng = np.random.default_rng(1)
    expressions = [random_expression(rng, [X, K]) for _ in range(40)]
    x, k = rng.normal(size=(2, 50, 8))
    hoister = Hoister({"x"})
    hoisted = [hoister.hoist(expression) for expression in expressions]
    inputs = [x, *(evaluate(constant, {"k": k}) + 0 * k for constant in hoister.constants)]
    printer = Printer({"x": "w[0]"} | {f"#{i}": f"w[{i + 1}]" for i in range(len(inputs))})
    stores = [f"w[{len(inputs) + i}] = {printer.number(e)}" for i, e in enumerate(hoisted)]
    table = np.stack([*inputs, *np.zeros((len(stores), 50, 8))], axis=1)
    vectors = in_lanes(printer.lines + stores, table.copy())
    plain = in_lanes(printer.lines + stores, table.copy(), width=1)
    monkeypatch.setattr(entries, "_WHOLE_LENGTH", 50)
    parted = in_lanes([*printer.lines, *stores, "# In parts."], table.copy())
    np.testing.assert_allclose(parted, vectors, rtol=1e-9, atol=1e-12)
    for slot, expression in enumerate(expressions, len(inputs)):
        expected = evaluate(expression, {"x": x, "k": k}) + 0 * x
        np.testing.assert_allclose(vectors[:, slot], expected, rtol=1e-9, atol=1e-12)
        np.testing.assert_allclose(plain[:, slot, 0], expected[:, 0], rtol=1e-9, atol=1e-12)


def test_vector_functions_match_numpy_at_special_values_too():
    rng = np.random.default_rng(2)
    special = [0, 1, -1, 2, -2, 3, 0.5, 10, np.inf, np.nan, 1e-300, 700]
    x = np.r_[np.repeat(special, 12), 10 ** rng.uniform(-9, 9, 800)].reshape(-1, 8)
    y = np.r_[np.tile(special, 12), rng.uniform(-30, 30, 800)].reshape(-1, 8)
    lines = ["x, y = w[0], w[1]", "w[0], w[1], w[2] = log(x), exp(y), power(x, y)"]
    results = in_lanes(lines, np.stack([x, y, x], axis=1)).swapaxes(0, 1)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(results[:2], [np.log(x), np.exp(y)], rtol=2e-15)
        np.testing.assert_allclose(results[2], x**y, rtol=3e-13)
    assert results[2][(x == 10) & (y == 3)] == 1000


def test_random_words_become_the_right_laws():
    words = np.random.default_rng(3).integers(2**64, size=(20_000, 4, 8), dtype=np.uint64)
    lines = ["x = r[0]", "w[0], w[1] = normals(x)", "w[2], w[3] = exponential(x), uniform(x)"]
    first, second, waits, shares = in_lanes(lines, words.view(np.float64)).swapaxes(0, 1)
    for normal in (first, second, (first + second) / np.sqrt(2)):
        assert follows_density(normal, stats.norm())
    assert follows_density(waits, stats.expon())
    assert follows_density(shares, stats.uniform())
    assert not follows_density(first, stats.norm(0, 1.05))


def test_a_quotient_under_floor_is_a_true_division():
    hoister = Hoister({"x"})
    printer = Printer({"x": "x", "#0": "k"})
    results = [printer.number(hoister.hoist(sympy.floor(X / by))) for by in (49, K)]
    values = {"floor": np.floor, "x": 49.0, "k": float(evaluate(hoister.constants[0], {"k": 49}))}
    exec("\n".join(printer.lines), values)
    assert [values[name] for name in results] == [1, 1]


def test_interval_bounds_hold_and_close_in():
    rng, until = np.random.default_rng(4), ex.symbol("until")
    starts = rng.uniform(0, 3, (20, 1))
    for _ in range(40):
        expression = random_expression(rng, [ex.TIME, sympy.S.One], depth=2)
        low, high = bounds(expression, until)
        for width in (1, 1e-9):
            window = {"t": starts, "until": starts + width}
            values = evaluate(expression, {"t": starts + np.linspace(0, width, 50)})
            assert (evaluate(low, window) <= values + 1e-11).all()
            assert (evaluate(high, window) >= values - 1e-11).all()
        assert (evaluate(high, window) - evaluate(low, window) < 1e-3).all()


def kernels_loaded():
    return {name for name in sys.modules if name.startswith("crnlang_kernel_")}


@pytest.mark.parametrize("engine", ["ssa", "cle"])
def test_new_values_and_new_names_compile_nothing(engine):
    text = "species X = 50\nparam birth = 400\n0 -> X @ birth\nX -> 0 @ 1"
    crnlang.simulate(crnlang.parse(text), times=1, engine=engine)
    before = kernels_loaded()
    crnlang.simulate(crnlang.parse(text), times=2, engine=engine, set={"birth": 70, "X": 20})
    edited = text.replace("400", "300").replace("X", "os")
    crnlang.simulate(crnlang.parse(edited), times=1, engine=engine)
    assert kernels_loaded() == before


def test_an_unwritable_cache_folder_still_works(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CRNLANG_CACHE", str(tmp_path / "file" / "below"))
    assert cache.load_module(f"place = {len(str(tmp_path))}  # {tmp_path}").place > 0


def test_a_changed_helper_expires_the_module():
    assert cache.load_module("a = 1", [cache]) is cache.load_module("a = 1", [cache])
    assert cache.load_module("a = 1", [cache]) is not cache.load_module("a = 1", [ex])


def test_first_runs_may_race_and_later_runs_do_not_compile(tmp_path):
    (tmp_path / "m.crn").write_text("species X\n0 -> X @ 5\n")
    script = "import sys; from crnlang.cli import main; main(); "
    script += "print(*{'pandas', 'scipy.linalg'} & set(sys.modules), end='', file=sys.stderr)"
    command = [sys.executable, "-c", script]
    command += ["simulate", "m.crn", "--times", "1", "--seed", "1"]
    environment = os.environ | {"CRNLANG_CACHE": str(tmp_path / "cache")}
    environment.pop("NUMBA_CACHE_DIR", None)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}

    def start():
        return subprocess.Popen(command, cwd=tmp_path, env=environment, **pipes)

    first, second = (process.communicate() for process in [start(), start()])
    compiled = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")}
    later = start().communicate()
    assert first[0] == second[0] == later[0] != ""
    assert compiled
    assert compiled == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")}
    assert later[1] == ""  # No notice of compiling, and no import that only compiling needs.
