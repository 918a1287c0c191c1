import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from ortools.linear_solver.python import model_builder
from scipy import stats

import crnlang
from crnlang.export.dot import to_dot
from crnlang.export.latex import to_latex
from support.cli import run
from support.model_text import EXAMPLES

BIRTH_DEATH = "species X\nparam k = 7 / 3\n0 <-> X @ k, 1\n"
LABELS = ["<script>", r"\input{x}", '"]; evil [', "a_b & 100%$#^~", "&lt;\\N", "α"]
FAMILY = "index g = a\nspecies R\nfor i in g {\nspecies M[i]\n2 M[i] -> 0 @ 1 / (1 + R)\n}"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.crn").write_text(BIRTH_DEATH + "start steady")


@pytest.fixture
def hostile():
    return crnlang.parse(FAMILY, name='<b>"x"_}', index={"g": LABELS})


def test_a_model_goes_to_sbml_and_back():
    there = run("convert", "m.crn", "m.xml", "--set", "k=3")
    assert (there.status, there.out) == (0, "")
    assert "SBML cannot hold `start steady`" in there.err
    assert run("convert", "m.xml", "back.crn").status == 0
    assert crnlang.load("back.crn") == crnlang.load("m.crn").with_values({"k": 3})


@pytest.mark.parametrize("name", ["out.crn", "out.xml"])
def test_only_an_unedited_conversion_is_replaced_unasked(name):
    assert run("convert", "m.crn", name).status == 0
    assert run("convert", "m.crn", name, "--set", "k=1234").status == 0
    edited = Path(name).read_text().replace("1234", "4321")
    Path(name).write_text(edited)
    assert "--force" in run("convert", "m.crn", name).err
    assert Path(name).read_text() == edited
    assert run("convert", "m.crn", name, "--force").status == 0
    assert crnlang.load(name) == crnlang.load("m.crn")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["m.pdf"], ".tex"),
        (["m.crn"], "--force"),
        (["no/m.tex"], "cannot write"),
        (["m.dot", "--time", "1"], ".mps"),
    ],
)
def test_a_wrong_output_is_refused(arguments, message):
    result = run("convert", "m.crn", *arguments)
    assert result.status == 2
    assert message in result.err
    assert [path.name for path in Path().iterdir()] == ["m.crn"]


def test_latex_has_the_reactions_and_the_rate_equations():
    text = to_latex(
        crnlang.parse("species A, B\nparam k_on = 1, λ = 2\n2 A -> B @ k_on\nB => 0 @ λ / (1 + B)")
    )
    assert r"2 \, A &\xrightarrow{k_{\text{on}}} B" in text
    assert r"\frac{d\,A}{dt} &= - k_{\text{on}} \, A^{2}" in text
    assert r"\frac{d\,B}{dt} &= \frac{k_{\text{on}} \, A^{2}}{2} - \frac{\lambda}{B + 1}" in text


def test_names_stay_text_in_latex(hostile):
    text = to_latex(hostile)
    assert r"\textbackslash{}input\{x\}" in text
    assert r"a\_b \& 100\%\$\#\^{}\~{}" in text
    assert r"\input" not in text
    assert text.isascii()


def test_names_stay_text_in_dot_and_html(hostile):
    outside_strings = re.sub(r'"(?:[^"\\]|\\.)*"', "", to_dot(hostile))
    assert not re.search('evil|script|"', outside_strings)
    assert "<script>" not in hostile._repr_html_()
    assert "&lt;script&gt;" in hostile._repr_html_()


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_shows_each_name_as_it_is(hostile):
    svg = subprocess.run(
        ["dot", "-Tsvg"], input=to_dot(hostile).encode(), capture_output=True, check=True
    )
    shown = {node.text for node in ElementTree.fromstring(svg.stdout).findall(".//{*}text")}
    assert shown == {*hostile.species_names, "2", "1 / (R + 1)"}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles(hostile):
    documents = [to_latex(model) for model in (hostile, *map(crnlang.load, EXAMPLES))]
    bodies = [
        text.partition(r"\begin{document}")[2].rpartition(r"\end{document}")[0]
        for text in documents
    ]
    Path("all.tex").write_text(documents[0].replace(bodies[0], "".join(bodies)), encoding="utf-8")
    result = subprocess.run(
        ["pdflatex", "-halt-on-error", "all.tex"], input=b"", capture_output=True
    )
    assert result.returncode == 0, result.stdout[-1000:]


def admits_poisson(path, mean):
    program, solver = model_builder.Model(), model_builder.Solver("highs")
    assert program.import_from_mps_file(path)
    columns = {variable.name: variable for variable in program.get_variables()}
    for count, probability in enumerate(stats.poisson(mean).pmf(range(8))):
        program.add_linear_constraint(columns[f"p_{count}"], probability - 1e-6, probability + 1e-6)
    # The probabilities span dozens of decades, which leads presolve to call a true law infeasible.
    solver.set_solver_specific_parameters("output_flag=false\npresolve=off")
    return solver.solve(program) == model_builder.SolveStatus.OPTIMAL


def test_the_steady_lp_admits_the_true_law_and_no_other():
    assert run("convert", "m.crn", "m.mps").status == 0
    assert admits_poisson("m.mps", 7 / 3)
    assert not admits_poisson("m.mps", 7 / 3 + 0.001)


def test_the_time_resolved_lp_admits_the_true_law_but_not_the_steady_one():
    Path("m.crn").write_text(BIRTH_DEATH)
    assert "--time" in run("convert", "m.crn", "m.mps").err
    assert run("convert", "m.crn", "m.mps", "--time", "1").status == 0
    assert admits_poisson("m.mps", 7 / 3 * (1 - np.exp(-1)))
    assert not admits_poisson("m.mps", 7 / 3)
