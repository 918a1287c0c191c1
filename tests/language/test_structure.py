import random

import numpy as np
import pytest

import crnlang
from crnlang.model import conservation, structure
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import symbol

ENZYME = "species E, S, C, P\nE + S <-> C @ 1, 2\nC -> E + P @ 3"


def rate(text):
    return crnlang.parse(f"species X\nparam k = 1\n0 => X @ {text}").reactions[0].rate


def test_stoichiometry():
    matrix = structure.stoichiometry(crnlang.parse(ENZYME))
    assert matrix.tolist() == [[-1, 1, 1], [-1, 1, 0], [1, -1, -1], [0, 0, 1]]


@pytest.mark.parametrize(
    ("text", "laws"),
    [
        (ENZYME, [{"E": 1, "C": 1}, {"S": 1, "C": 1, "P": 1}]),
        ("species M, D\n2 M <-> D @ 1, 1", [{"M": 1, "D": 2}]),
        ("species G, M\nG -> G + M @ 1", [{"G": 1}]),
        ("species A\n0 -> A @ 1", []),
        ("species A, B\nA + B -> 0 @ 1", [{"A": 1, "B": -1}]),
    ],
)
def test_conservation_laws_are_the_textbook_ones(text, laws):
    assert conservation.conservation_laws(crnlang.parse(text)) == laws


@pytest.mark.parametrize("seed", range(40))
def test_conservation_laws_span_the_left_null_space(seed):
    rng, names = random.Random(seed), "ABCDEFG"

    def side():
        return " + ".join(rng.choices(names, k=rng.randint(0, 3))) or "0"

    reactions = (f"{side()} -> {side()} @ 1" for _ in range(rng.randint(1, 6)))
    model = crnlang.parse("\n".join([f"species {', '.join(names)}", *reactions]))
    matrix = structure.stoichiometry(model)
    laws = np.array(
        [[law.get(name, 0) for name in names] for law in conservation.conservation_laws(model)]
    )
    assert not (laws @ matrix).any()
    assert len(laws) == np.linalg.matrix_rank(laws) == len(names) - np.linalg.matrix_rank(matrix)


def test_a_network_too_entangled_is_checked_without_its_laws(monkeypatch):
    monkeypatch.setattr(conservation, "MAX_SPARE_STEPS", -1000)
    assert "Conservation laws: not listed" in crnlang.check(crnlang.parse(ENZYME))


def test_the_graph_tells_reactants_from_modifiers():
    graph = structure.reaction_graph(crnlang.parse("species A, B, R\n2 A -> B @ 1 / (1 + R)"))
    assert {(a, b, e["role"], e["count"]) for a, b, e in graph.edges(data=True)} == {
        ("A", 0, "reactant", 2),
        ("R", 0, "modifier", 0),
        (0, "B", "product", 1),
    }


@pytest.mark.parametrize(
    ("extra", "stationary"),
    [
        ("start steady", True),
        ("", False),
        ("start steady\n0 -> X @ piecewise(0, 0: 1)", False),
        ("start steady\nobserve y = X * t", False),
        ("start steady\nat t = 1: X = 0", False),
        ("start steady\ndivide every 1: X", False),
    ],
)
def test_stationarity(extra, stationary):
    assert (
        structure.is_stationary(crnlang.parse(f"species X\n0 <-> X @ 1, 1\n{extra}")) == stationary
    )


@pytest.mark.parametrize(
    "text",
    [
        "piecewise(5, 0: 6)",
        "piecewise(5, -1: 6, k + 2: 7)",
        "piecewise(5, k: 6)",
        "if(t >= k, X, 3)",
        "(t < 0) + 2 * (t <= 0) + 4 * (t == 0) + 8 * (-t > 0) + 16 * (t^2 > 0)",
        "floor(t / 12) + 10 * ceil(t) + 100 * floor(k - t) + 1000 * floor(t + 0.5)",
        "X * (1 + sin(t)) * (sin(t) >= 0 or abs(t) > 0)",
    ],
)
def test_before_start_is_the_limit_from_below(text):
    values = {"k": np.array([-1.0, 0.0, 2.5]), "X": 4.0}
    nearly = evaluate(rate(text), values | {"t": -1e-9})
    assert evaluate(structure.before_start(rate(text)), values) == pytest.approx(nearly, abs=1e-6)


def test_switch_times():
    rates = [
        rate("piecewise(1, 2: 0, k + 2: 1)"),
        rate("(2 * t > k) * (t >= 2) * (sin(t) > 0) * (X > 1)"),
    ]
    assert set(structure.switch_times(rates)) == {2, symbol("k") + 2, symbol("k") / 2}


def test_set_may_not_put_switching_times_out_of_order():
    model = crnlang.parse("species X\nparam on = 1\n0 -> X @ piecewise(0, on: 1, 5: 0)")
    structure.check_switch_order(model.with_values({"on": 4}))
    with pytest.raises(crnlang.OptionError, match="become 6, 5"):
        structure.check_switch_order(model.with_values({"on": 6}))
