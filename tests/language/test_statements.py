import pickle
from dataclasses import dataclass

import pytest
import sympy

import crnlang
from crnlang.model import distributions, priors
from crnlang.model import expressions as ex
from crnlang.model.expressions import symbol
from crnlang.model.network import Definition, Law, Term, TimedEvent, TriggeredEvent
from crnlang.model.parsing import parse_expression

A, B, k = map(symbol, "ABk")


def test_statements_come_in_any_order():
    lines = ["A -> B @ r", "let r = 2 * s", "let s = k", "species A = k, B", "param k = 3"]
    model = crnlang.parse("\n".join(lines))
    assert model == crnlang.parse("\n".join(reversed(lines)))
    assert model.reactions[0].rate == 2 * k
    assert [species.initial for species in model.species] == [k, 0]


@pytest.mark.parametrize("left", ["2 A + B", "2A + B", "A + A + B", "A + B + 1A"])
def test_mass_action_counts_distinct_combinations(left):
    [reaction] = crnlang.parse(f"species A, B\nparam k = 1\n{left} -> 0 @ k").reactions
    assert reaction.reactants == (Term("A", 2), Term("B", 1))
    assert sympy.expand(reaction.propensity - k * A * (A - 1) / 2 * B) == 0
    assert reaction.flux == k * A**2 / 2 * B


def test_a_coefficient_is_never_read_as_an_exponent():
    [reaction] = crnlang.parse("species E2F1, E2, e3\n2E2F1 + 2E2 -> 1e3 @ 2E2").reactions
    assert reaction.reactants == (Term("E2F1", 2), Term("E2", 2))
    assert reaction.products == (Term("e3", 1),)
    assert reaction.rate == 200


def test_arrows():
    model = crnlang.parse("species A, B\nparam k = 1\nA <-> B @ k, 2\nA => 0 @ k * A^2")
    forward, reverse, whole = model.reactions
    assert (forward.propensity, reverse.propensity, whole.propensity) == (k * A, 2 * B, k * A**2)
    assert (forward.change, reverse.change) == ({"A": -1, "B": 1}, {"A": 1, "B": -1})


def test_a_reactant_may_reach_a_mass_action_rate_through_a_let():
    model = crnlang.parse("species A, B\nlet crowding = A + B\nA -> 0 @ crowding")
    assert model.reactions[0].propensity == A * (A + B)


@pytest.mark.parametrize(
    "name",
    [
        "S",
        "Sa",
        "E",
        "I",
        "N",
        "gamma",
        "beta",
        "lambda",
        "λ",
        "every",
        "steady",
        "ode",
        "sum",
        "exp",
        "format",
        "tt",
        "k₁",
        "速度",
        "_x",
        "inf",
    ],
)
def test_only_reserved_words_are_special(name):
    as_species = crnlang.parse(f"species {name} = 2\n{name} -> 2{name} @ 1\nobserve {name}")
    assert as_species.reactions[0].propensity == as_species.observables[0].value == symbol(name)
    as_parameter = crnlang.parse(f"species A\nparam {name} ~ gamma(1, 2)\n0 -> A @ exp({name})")
    assert as_parameter.reactions[0].rate == sympy.exp(symbol(name))


def test_parameters_and_inputs():
    model = crnlang.parse(
        """
        let top = 10^2
        param a = log(1), b ~ uniform(high = top, low = -1), c = .5 ~ sparse(0, 5, smallest = 0.1)
        input dose = 2, batch
        input size ~ gamma(1 / b, b)
        """
    )
    a, b, c = model.parameters
    assert (a.value, a.prior, b.value, c.value) == (0, None, None, 0.5)
    assert b.prior == Law("uniform", (-1, 100))
    assert [float(argument) for argument in c.prior.arguments] == [0, 5, 0.25, 0.1]
    assert [(i.name, i.value) for i in model.inputs] == [
        ("dose", 2),
        ("batch", None),
        ("size", None),
    ]
    assert model.inputs[2].law == Law("gamma", (1 / symbol("b"), symbol("b")))


def test_a_plugged_in_prior_is_read_by_its_signature(monkeypatch):
    @dataclass
    class Triangle:
        left: float
        mode: float = 1.5
        right: float = 3

        def __post_init__(self):
            priors.require(self.left < self.right, "is upside down")

    monkeypatch.setattr(distributions, "installed", lambda kind: {"triangle": None})
    for module in (distributions, priors):
        monkeypatch.setattr(module, "load_plugin", lambda kind, name: Triangle)
    prior = crnlang.parse("param k ~ triangle(0, right = 9)").parameters[0].prior
    assert list(map(float, prior.arguments)) == [0, 1.5, 9]
    with pytest.raises(crnlang.ModelError, match="1:11: error: `triangle` is upside down"):
        crnlang.parse("param k ~ triangle(4)")


def test_events_keep_their_order_in_the_file():
    model = crnlang.parse(
        "species A, B\nparam k = 1\nwhen A > 30: A = 0\nat t = 2 * k: A = B, B = A + 1"
    )
    assert model.events == (
        TriggeredEvent(ex.Less(30, A), (Definition("A", 0),)),
        TimedEvent(2 * k, (Definition("A", B), Definition("B", A + 1))),
    )


def test_the_experiment():
    model = crnlang.parse(
        """
        species I, A, B
        param k = 1
        divide every 20: A, B
        start steady
        dynamics langevin
        observe I ~ poisson(I)
        observe total = A + B
        report twice = 2 * k
        report more = twice + 1
        """
    )
    assert (model.division.period, model.division.species) == (20, ("A", "B"))
    assert (model.steady_start, model.dynamics) == (True, "langevin")
    assert model.observables[0].noise == Law("poisson", (symbol("I"),))
    assert model.observables[1].value == A + B
    assert model.reports[1].value == 2 * k + 1


def test_run_summaries_pass_through_lets():
    model = crnlang.parse(
        "species A\nlet rise = peak(A) - initial(A)\ndistance abs(final(A))\ngoal rise > 1"
    )
    assert model.distance.value == sympy.Abs(ex.Final(A))
    assert model.goal.value == ex.Less(1, ex.Peak(A) - ex.Initial(A))


def test_a_statement_continues_inside_brackets():
    text = "species A\nparam k ~ uniform(  # bounds\n\n  0,\n  1,\n)\n0 -> A @ (k\n + 1) # end"
    model = crnlang.parse(text)
    assert model.reactions[0].rate == k + 1
    assert model.reactions[0].span.line == 7


def test_a_model_survives_pickling():
    model = crnlang.parse(
        "species A\nparam k = 1\n0 => A @ abs(A^k) + floor((A + 1) / 3) / (k + A)"
    )
    assert pickle.loads(pickle.dumps(model)) == model


def test_an_expression_of_columns():
    names = ["t", "index", "time (min)", "floor"]
    parsed = parse_expression('2 * floor(t) + index / "time (min)"', names)
    assert parsed == 2 * sympy.floor(symbol("t")) + symbol("index") / symbol("time (min)")
    with pytest.raises(crnlang.ModelError, match=r"(?s)--column:1:5.*did you mean `index`"):
        parse_expression("2 * indx", names)
    for broken in ("2 *", "t t", "", "t\nspecies A"):
        with pytest.raises(crnlang.ModelError):
            parse_expression(broken, names)
