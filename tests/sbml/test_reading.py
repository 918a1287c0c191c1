import io
import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import crnlang
from crnlang.errors import ModelError, UnsupportedError
from crnlang.model.evaluation import evaluate
from crnlang.model.printing import to_text
from crnlang.sbml.reading import from_sbml
from crnlang.sbml.writing import to_sbml
from support.cli import run
from support.sbml_files import SbmlFile, fill


def at_start(model, **values):
    """Each SBML species' amount, by id."""
    values |= {parameter.name: parameter.value for parameter in model.parameters} | {"t": 0}
    values |= {species.name: evaluate(species.initial, values) for species in model.species}
    return {amount.name: float(evaluate(amount.value, values)) for amount in model.every_species}


def lines_of(file):
    return [" ".join(line.split()) for line in to_text(from_sbml(file.text)).splitlines()]


@pytest.fixture
def file():
    file = SbmlFile()
    file.species("A", initialConcentration=10.0)
    file.species("B", initialAmount=3.0, hasOnlySubstanceUnits=True)
    file.parameter("k", value=0.5)
    return file


@pytest.mark.parametrize("edition", [(2, 1), (2, 4), (3, 1), (3, 2)])
def test_a_concentration_becomes_an_amount_and_stays_one(edition):
    file = SbmlFile(*edition)
    file.species("A", initialConcentration=10.0)
    file.parameter("k", value=100.0)
    file.reaction("A", "", "V * k * A", k=0.25)
    model = from_sbml(file.text)
    assert "A -> 0 @ r1_k" in lines_of(file)
    assert {p.name: p.value for p in model.parameters} == {"V": 2, "k": 100, "r1_k": 0.25}
    for copy in (model, crnlang.parse(to_text(model)), from_sbml(to_sbml(model))):
        assert at_start(copy) == {"A": 20}


def test_a_reversible_law_is_split_only_where_it_plainly_has_two_parts(file):
    file.reaction("A", "B", "V * (k * A - 3 * B)", reversible=True)
    file.reaction("B B", "A", "k * B * (B - 1) / 2", reversible=True)
    assert {"A -> B @ k", "B -> A @ 3 * V", "2 B => A @ k * B * (B - 1) / 2"} <= set(lines_of(file))


@pytest.mark.parametrize(
    ("amount", "reversible", "dynamics"),
    [(4.0, False, "jump"), (0.3, False, "ode"), (4.0, True, "ode")],
)
def test_dynamics_follow_the_amounts(file, amount, reversible, dynamics):
    file.species("C", initialAmount=amount)
    file.reaction("C", "", "C", reversible=reversible)
    assert from_sbml(file.text).dynamics == dynamics


def test_every_species_is_listed_by_its_id(file):
    file.species("t", initialAmount=7.0, boundaryCondition=True)
    file.species("t_", initialAmount=1.0)
    file.species("twice")
    file.rule("twice", "2 * A + t + time")
    file.reaction("t", "B", "t")
    model = from_sbml(file.text)
    assert at_start(model) == {"A": 20, "B": 3, "t": 7, "t_": 1, "twice": 2 * (20 + 3.5)}
    assert model.reactions[0].change == {"B": 1}
    assert crnlang.parse(to_text(model)) == model


def test_initial_assignments_are_read_in_any_order_and_only_at_the_start(file):
    file.parameter("p")
    file.parameter("clock", constant=False)
    file.initially("B", "p + clock")
    file.initially("p", "A * r1")
    file.rule("clock", "time + 1")
    file.reaction("A", "", "k * A")
    file.reaction("", "A", "p")
    model = from_sbml(file.text)
    assert at_start(model)["B"] == 10 * 5 + 1
    assert evaluate(model.reactions[1].rate, {"k": 0.5, "V": 2}) == 50


def test_a_parameter_without_a_value_must_be_given_one(file):
    file.parameter("unknown")
    file.reaction("", "B", "unknown")
    assert [(i.name, i.value) for i in from_sbml(file.text).inputs] == [("unknown", None)]


@pytest.mark.parametrize(
    ("formula", "function"),
    [
        *(
            (f"{name}(B)", getattr(math, name))
            for name in ("tan", "sinh", "cosh", "tanh", "log10", "sqrt")
        ),
        ("sec(B) + csc(B) + cot(B)", lambda x: 1 / math.cos(x) + 1 / math.sin(x) + 1 / math.tan(x)),
        (
            "sech(B) + coth(B) + csch(B)",
            lambda x: 1 / math.cosh(x) + 1 / math.tanh(x) + 1 / math.sinh(x),
        ),
        (
            "arcsinh(-B) + arccosh(B) + arccoth(B)",
            lambda x: math.asinh(-x) + math.acosh(x) + math.atanh(1 / x),
        ),
        ("root(3, B) + log(2, B) + ln(B)", lambda x: x ** (1 / 3) + math.log2(x) + math.log(x)),
        ("rem(-B, 2) + 10 * quotient(-B, 2)", lambda x: math.fmod(-x, 2) + 10 * int(-x / 2)),
        (
            "xor(B > 1, B > 2, B > 3) + 2 * lt(1, B, 3)",
            lambda x: ((x > 1) ^ (x > 2) ^ (x > 3)) + 2 * (1 < x < 3),
        ),
        (
            "implies(B > 2, B > 3) + and() + or() + plus() + times()",
            lambda x: (x <= 2 or x > 3) + 2,
        ),
        (
            "piecewise(1, B < 2, 2, B < 3, max(B, 0, 1))",
            lambda x: 1 if x < 2 else 2 if x < 3 else x,
        ),
        ("factorial(3) + arctan(1) * 4 - pi + exponentiale + 1.5e-3", lambda x: 6.0015 + math.e),
        ("f(B, f(2, B))", lambda x: x - 2 * (2 - 2 * x)),
    ],
)
def test_mathml_agrees_with_python(file, formula, function):
    fill(file.model.createFunctionDefinition(), "lambda(k, B, k - 2 * B)", id="f")
    file.reaction("", "A", formula)
    points = np.array([1.25, 2.5, 3.75])
    values = evaluate(from_sbml(file.text).reactions[0].rate, {"B": points})
    assert values + 0 * points == pytest.approx([function(x) for x in points], rel=1e-12)


@pytest.mark.parametrize("engine", ["ode", "ssa"])
def test_a_piecewise_is_undefined_where_no_case_holds(file, engine):
    reaction = file.reaction("", "B", "piecewise(2, time < 1, 0, time < 3)")
    options = {"engine": engine, "workers": 1, "quiet": True, "seed": 1}
    assert crnlang.simulate(from_sbml(file.text), times=[2], **options)["B"].mean() > 4
    with pytest.raises(crnlang.CrnlangError, match=r"(?i)nan|not a number"):
        crnlang.simulate(from_sbml(file.text), times=[4], **options)
    fill(reaction.getKineticLaw(), "piecewise(2, 1 > 2)")
    with pytest.raises(ModelError, match="`r1` is undefined"):
        from_sbml(file.text)


def test_cases_that_leave_no_gap_need_no_otherwise(file):
    file.reaction("", "B", "piecewise(2, B < 1, k, B >= 1)")
    assert "0 -> B @ if(B < 1, 2, k)" in lines_of(file)


def vary_stoichiometry(file):
    fill(file.reaction("A", "", "k").getReactant(0), id="n", constant=False)
    file.rule("n", "time")


def prioritise(file):
    file.event("A > 1", B="1")
    fill(file.event("A > 1", B="2").createPriority(), "k")


def tie(file):
    for trigger, value in (("A > 1", "1"), ("time > 1", "2")):
        fill(file.event(trigger, B=value).createPriority(), "1")


REFUSALS = {
    "rate rule": lambda f: fill(f.model.createRateRule(), "1", variable="A"),
    "algebraic rule": lambda f: fill(f.model.createAlgebraicRule(), "A - B"),
    "constraint": lambda f: fill(f.model.createConstraint(), "A > 0"),
    "conversion factor": lambda f: f.model.setConversionFactor("k"),
    "event with a delay": lambda f: fill(f.event("A > 1", B="1").createDelay(), "1"),
    "priority is not a plain number": prioritise,
    "equal priority": tie,
    "`delay` function": lambda f: f.reaction("A", "", "delay(A, 1)"),
    "`rateOf` function": lambda f: f.reaction("A", "", "rateOf(B)"),
    "arctan": lambda f: f.reaction("A", "", "arctan(A)"),
    "stoichiometry 0.5": lambda f: f.reaction("A", "", "k").getReactant(0).setStoichiometry(0.5),
    "variable stoichiometry": vary_stoichiometry,
    "compartment's size": lambda f: f.event("time > 1", A="1", V="3"),
}
FAULTS = {
    "`nothing`, which is not declared": lambda f: f.reaction("A", "", "nothing"),
    "`C` is not a declared species": lambda f: f.reaction("C", "", "k"),
    "no kinetic law": lambda f: f.reaction("A", "", "k").unsetKineticLaw(),
    "no initial amount": lambda f: f.species("C"),
    "in terms of itself": lambda f: (f.initially("A", "B"), f.initially("B", "A")),
    "used twice": lambda f: f.parameter("A", value=1.0),
    "set by a rule": lambda f: (f.rule("A", "1"), f.reaction("A", "", "k")),
    "limit": lambda f: (
        fill(f.model.createFunctionDefinition(), "lambda(x, f(x))", id="f"),
        f.reaction("A", "", "f(A)"),
    ),
}


@pytest.mark.parametrize("case", [*REFUSALS, *FAULTS])
def test_what_cannot_be_read_is_named_with_its_line(file, case):
    (REFUSALS | FAULTS)[case](file)
    with pytest.raises(ModelError, match=rf"m\.xml:\d+:1: error: .*{case}") as caught:
        from_sbml(file.text, file="m.xml")
    assert isinstance(caught.value, UnsupportedError) == (case in REFUSALS)


def test_a_decimal_comma_is_not_read_as_the_end_of_the_number(file):
    file.reaction("A", "", "1.5")
    with pytest.raises(ModelError, match="`1,5` is not a number"):
        from_sbml(file.text.replace("> 1.5 <", "> 1,5 <"))


def test_a_stoichiometry_written_as_a_fraction_keeps_its_denominator():
    file = SbmlFile(2, 4)
    file.species("A", initialAmount=1.0)
    fill(file.reaction("", "A", "1").getProduct(0).createStoichiometryMath(), "(4/2)")
    assert from_sbml(file.text).reactions[0].change == {"A": 2}
    with pytest.raises(UnsupportedError, match=r"stoichiometry 1\.5"):
        from_sbml(file.text.replace("> 4 <", "> 3 <"))


def test_a_fast_reaction_is_refused():
    file = SbmlFile(2, 4)
    file.species("A", initialAmount=1.0)
    file.reaction("A", "", "A").setFast(True)
    with pytest.raises(UnsupportedError, match="fast reaction"):
        from_sbml(file.text)


@pytest.mark.parametrize("package", ["comp", "qual", "distrib", "future"])
def test_a_required_package_is_refused(file, package):
    uri = f"http://www.sbml.org/sbml/level3/version1/{package}/version1"
    text = file.text.replace("<sbml ", f'<sbml xmlns:{package}="{uri}" {package}:required="true" ')
    with pytest.raises(UnsupportedError, match=f"package `{package}`"):
        from_sbml(text)


def test_a_package_that_changes_no_mathematics_is_no_obstacle(file):
    uri = "http://www.sbml.org/sbml/level3/version1/layout/version1"
    text = file.text.replace("<sbml ", f'<sbml xmlns:layout="{uri}" layout:required="false" ')
    assert from_sbml(text) == from_sbml(file.text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not well-formed"),
        ("<sbml><model></sbml>", "not well-formed"),
        ("<html/>", "not SBML"),
        ("<sbml/>", "not valid SBML"),
        ('<!DOCTYPE sbml [<!ENTITY a "b">]><sbml/>', "DOCTYPE"),
        ("<sbml>" + "<a>" * 100_000, "limit"),
    ],
    ids=range(6),
)
def test_other_files_are_refused(text, message):
    with pytest.raises(ModelError, match=message):
        from_sbml(text)


def test_a_file_saved_on_windows(file, tmp_path):
    (tmp_path / "m.XML").write_bytes(file.text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert crnlang.load(tmp_path / "m.XML") == from_sbml(file.text)


def test_without_libsbml_the_error_gives_the_install_command(file, tmp_path):
    (tmp_path / "m.xml").write_text(file.text)
    script = (
        "import sys; sys.modules['libsbml'] = None; import crnlang.cli as c; sys.exit(c.main())"
    )
    command = [sys.executable, "-c", script, "check", "m.xml"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 2
    assert "pip install 'crnlang[sbml]'" in result.stderr


def test_simulate_writes_a_species_called_t_beside_the_time(file, tmp_path):
    file.species("t", initialAmount=7.0, boundaryCondition=True)
    file.species("total")
    file.rule("total", "A + t")
    file.reaction("A", "B", "k * A * V")
    (tmp_path / "m.xml").write_text(file.text)
    result = run("simulate", tmp_path / "m.xml", "--species", "--engine", "ode", "--times", "2")
    row = pd.read_csv(io.StringIO(result.out)).drop(columns="cell").iloc[0].to_dict()
    left = 20 * math.exp(-1)
    assert row == pytest.approx({"time": 2, "A": left, "B": 23 - left, "t": 7, "total": left + 7})
