import os
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest

import crnlang
from crnlang.workflow.loading import load_models
from support.cli import run
from support.model_text import EXAMPLES

CLEAN = "# Décay\nspecies Protéine = 5\nparam k = 1 ~ uniform(0,\n 2)\nProtéine -> 0 @ k\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace("\n", "  \n\n\t"),
        CLEAN.replace(" ", "\N{NO-BREAK SPACE}"),
        CLEAN.replace(" ", "\t\N{ZERO WIDTH SPACE}"),
        unicodedata.normalize("NFD", CLEAN),
    ],
)
def test_a_file_as_people_save_it_is_the_clean_model(text):
    Path("m.crn").write_bytes(text.encode())
    assert crnlang.load("m.crn") == crnlang.parse(CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("latin-1"), "m.crn:1: error: the model is not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("species A".encode("utf-16-le"), "UTF-8"),
        (b"", "the model is empty"),
        (b"count\n3\n5\n", "m.crn:1:"),
        (b" " * 5_000_001, "limit of 5 MB"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_read_says_why(content, message):
    Path("m.crn").write_bytes(content)
    result = run("check", "m.crn")
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_a_missing_file_suggests_its_neighbour():
    Path("telegraph.crn").touch()
    assert "did you mean `telegraph.crn`" in run("check", "telegrph.crn").err
    assert run("check", ".").status == 2


def test_an_index_applies_to_the_models_that_have_it():
    Path("a.crn").write_text("index g = x\nfor i in g { species M[i] }")
    Path("b.crn").write_text("species M")
    models = load_models(["a.crn", "b.crn"], index={"g": ["y"]})
    assert [model.species_names for model in models] == [("M[y]",), ("M",)]
    with pytest.raises(crnlang.OptionError, match="no index `h`"):
        load_models(["a.crn", "b.crn"], index={"h": ["y"]})


def test_new_lists_every_example_with_a_summary():
    rows = [line.split(maxsplit=1) for line in run("new").out.splitlines()]
    assert [name for name, _ in rows] == sorted(path.stem for path in EXAMPLES)


def test_new_copies_an_example_and_never_overwrites():
    assert run("new", "telegraph").status == run("new", "telegraph").status == 0
    assert crnlang.load("telegraph.crn").species_names == ("Off", "On", "mRNA")
    Path("telegraph.crn").write_text("mine")
    assert run("new", "telegraph").status == 2
    assert Path("telegraph.crn").read_text() == "mine"


@pytest.mark.parametrize("name", ["telegrph", "../examples/telegraph"])
def test_new_knows_only_its_examples(name):
    result = run("new", name)
    assert result.status == 2
    assert "did you mean `telegraph`" in result.err
    assert not list(Path().iterdir())


def test_check_describes_the_network_and_the_methods():
    run("new", "telegraph")
    lines = [
        " ".join(line.split())
        for line in run("check", "telegraph.crn", "--set", "On=2").out.splitlines()
    ]
    assert lines[0] == "telegraph: 3 species, 4 reactions, jump dynamics, stationary"
    assert {"On -> On + mRNA @ k_syn", "Off + On = 3", "exact yes", "sfabc yes"} <= set(lines)
    assert any(line.startswith("sling no: ") for line in lines)


def test_check_prints_the_smallest_size_of_a_sparse_prior():
    Path("m.crn").write_text("species A = 1\nparam a ~ sparse(-5, 20)\nat t = 1: A = 2")
    out = run("check", "m.crn").out
    assert "sparse(-5, 20) (smallest = 0.1)" in out
    assert "is constant between events" in out


def test_check_and_convert_import_no_solver_and_survive_damaged_tables(tmp_path):
    run("new", "telegraph")
    script = (
        "import sys, crnlang.cli as cli\n"
        "assert not cli.main(['check', 'telegraph.crn'])\n"
        "assert not cli.main(['convert', 'telegraph.crn', 'm.xml'])\n"
        "assert not {'numba', 'scipy', 'pandas', 'libsbml'} & sys.modules.keys()"
    )
    environment = os.environ | {"CRNLANG_CACHE": str(tmp_path / "cache")}
    for _ in range(2):
        subprocess.run([sys.executable, "-c", script], env=environment, check=True)
        [tables] = (tmp_path / "cache").iterdir()
        tables.write_bytes(tables.read_bytes()[:1000])
