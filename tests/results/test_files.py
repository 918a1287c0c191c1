import json
import resource
import signal
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote

import h5netcdf
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from crnlang import DataError, OptionError, RunError, load_fit
from crnlang.posterior import Predictive
from crnlang.results import writing
from crnlang.results.files import csv_safe, write_atomically
from crnlang.results.fit import Fit
from crnlang.results.folder import ResultFolder, next_free_folder, recorded_seed
from crnlang.results.netcdf import variable_name
from support.fits import grid_fit, network_fit, single_fit

STORED = Path(__file__).with_name("format_1")
ALWAYS = {"summary.csv", "posterior.nc", "run.json", "report.html"}
TABLES = ("draws", "models", "links", "topologies", "genes", "ratios")
SHAPES = {
    "one": (single_fit, {"draws.csv"}),
    "some rows predicted": (
        lambda: single_fit(predictive=Predictive(np.arange(3, 9), np.full((2, 6, 1), 9.0))),
        {"draws.csv"},
    ),
    "at a bound": (lambda: single_fit(draws=np.full((200, 2), 100.0)), {"draws.csv"}),
    "network": (network_fit, {"draws.csv", "links.csv", "topologies.csv"}),
    "models": (lambda: grid_fit(supports=(0, -1, None)), {"draws.csv", "models.csv"}),
    "groups": (lambda: grid_fit(groups=("a", "b")), {"draws.csv", "ratios.csv"}),
    "genes": (lambda: grid_fit(genes=("A", "NA", "007")), {"genes.csv"}),
    "no gene fitted": (lambda: grid_fit(genes=()), {"genes.csv"}),
    "all at once": (
        lambda: grid_fit(("A", "B"), ("a", "b"), (-1, None, 0)),
        {"genes.csv", "models.csv", "ratios.csv"},
    ),
}


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def assert_same_fit(first, second):
    pd.testing.assert_frame_equal(first.summary(), second.summary(), check_exact=True)
    for name in TABLES:
        ours, theirs = getattr(first, name), getattr(second, name)
        assert (ours is None and theirs is None) or ours.equals(theirs), name
    assert [e.estimate.findings for e in first.entries] == [
        e.estimate.findings for e in second.entries
    ]
    assert (first.run, first.warnings, str(first)) == (second.run, second.warnings, str(second))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_saved_fit_opens_whole(shape, tmp_path):
    build, extra = SHAPES[shape]
    fit = build()
    first = contents(fit.save(tmp_path / "first"))
    assert set(first) == ALWAYS | extra
    opened = load_fit(tmp_path / "first")
    assert_same_fit(fit, opened)
    # The report draws on the data, the predictions and the trace, so those came back too.
    second = contents(opened.save(tmp_path / "second"))
    assert [name for name in first if first[name] != second[name]] in ([], ["posterior.nc"])


def test_columns_and_keys(tmp_path):
    grid_fit(("A", "B"), ("a", "b"), (0, -1)).save(tmp_path / "many")
    headers = {f.name: f.read_text().splitlines()[0] for f in (tmp_path / "many").glob("*.csv")}
    assert headers == {
        "summary.csv": "gene,group,model,parameter,mean,sd,q2.5,q50,q97.5,ess",
        "ratios.csv": "gene,group,model,reference,parameter,mean,sd,q2.5,q50,q97.5,ess",
        "models.csv": "gene,group,model,probability",
        "genes.csv": "gene,status,reason",
    }
    run = json.loads((single_fit(seed=5).save(tmp_path / "one") / "run.json").read_text())
    expected = {"format_version": 1, "seed": 5, "method": "exact", "log_evidence": -123.25}
    assert run.items() >= (expected | {"warnings": [], "data_hash": "abc"}).items()
    assert "0 -> X @ birth" in run["model"]
    assert run["options"] == {"draws": 1000}
    assert run["versions"]["numpy"] == np.__version__


def test_netcdf_has_the_groups_and_dimensions_of_arviz(tmp_path):
    fit = grid_fit(genes=("A", "B"))
    with h5netcdf.File(fit.save(tmp_path / "many") / "posterior.nc") as file:
        assert file["posterior/level"].dimensions == ("chain", "draw", "gene")
        assert file["observed_data/count"].dimensions == ("gene", "row")
        assert file["posterior_predictive/count"].dimensions == ("chain", "draw", "gene", "row")
        assert np.array_equal(file["posterior/birth"][0, :, 1], fit.draws["birth"][1000:])
        assert np.array_equal(file["observed_data/count"][1], fit.outcomes[1].data.values[:, 0])
    with h5netcdf.File(network_fit().save(tmp_path / "chains") / "posterior.nc") as file:
        assert file["posterior"]["a[Nanog,Sox2]"].shape == (4, 100)


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.glob("*")))
def test_fits_saved_by_the_first_release_still_open(name):
    """Never regenerate these folders: they stand for the ones that users have."""
    fit = load_fit(STORED / name)
    pd.testing.assert_frame_equal(fit.summary(), pd.read_csv(STORED / name / "summary.csv"))
    assert fit.warnings == json.loads((STORED / name / "run.json").read_text())["warnings"]
    first = fit.summary().iloc[0]
    draws = fit.entries[0].estimate.posterior.draws
    assert draws[:, 0].mean() == pytest.approx(first["mean"], rel=1e-5)
    assert fit.plot().axes


def test_what_cannot_be_opened_says_why(tmp_path):
    with pytest.raises(DataError, match="no saved fit"):
        load_fit(tmp_path)
    fit = single_fit()
    ResultFolder(tmp_path, fit.run)
    with pytest.raises(DataError, match="not finished"):
        load_fit(tmp_path)
    fit.save(tmp_path)
    (tmp_path / "posterior.nc").write_bytes((tmp_path / "posterior.nc").read_bytes()[:5000])
    with pytest.raises(DataError, match="damaged"):
        load_fit(tmp_path)
    (tmp_path / "run.json").write_text('{"format_version": 2}')
    with pytest.raises(DataError, match="upgrade"):
        load_fit(tmp_path)


def test_a_folder_with_anything_else_needs_force_which_deletes_only_results(tmp_path):
    (tmp_path / "genes.csv").write_text("my list")
    with pytest.raises(OptionError, match=r"genes\.csv"):
        single_fit().save(tmp_path)
    assert contents(tmp_path) == {"genes.csv": b"my list"}
    network_fit().save(tmp_path, force=True)
    network_fit().save(tmp_path)
    with pytest.raises(OptionError, match="--force"):
        single_fit().save(tmp_path)
    single_fit().save(tmp_path, force=True)
    assert set(contents(tmp_path)) == ALWAYS | {"draws.csv", "genes.csv"}
    with pytest.raises(OptionError, match="cannot write"):
        single_fit().save(tmp_path / "genes.csv", force=True)


def test_other_draws_under_the_same_settings_do_not_replace_a_fit(tmp_path):
    single_fit().save(tmp_path)
    with pytest.raises(OptionError, match="--force"):
        single_fit(draws=np.ones((200, 2))).save(tmp_path)


@pytest.fixture
def limit_file_size():
    """The system then refuses longer writes, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)

    def under(size, job):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            with pytest.raises(RunError, match="could not finish writing"):
                job()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return under


@pytest.mark.parametrize("size", [10, 200, 3000, 30_000])
def test_a_full_disk_leaves_earlier_results_whole(tmp_path, limit_file_size, size):
    before = contents(single_fit().save(tmp_path))
    fit = grid_fit(genes=("A", "B", "C"))
    limit_file_size(size, lambda: fit.save(tmp_path, force=True))
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_a_single_file_whole(tmp_path, limit_file_size):
    (path := tmp_path / "out.csv").write_text("old")
    limit_file_size(10, lambda: write_atomically(path, lambda file: file.write_text("x" * 99)))
    assert contents(tmp_path) == {"out.csv": b"old"}


def test_ctrl_c_leaves_the_old_fit_or_the_new_one_and_never_a_mixture(tmp_path, monkeypatch):
    old, new = single_fit(seed=1), single_fit(seed=2)
    before = contents(old.save(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(writing, "report_page", lambda _: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            new.save(tmp_path, force=True)
    assert contents(tmp_path) == before

    rename = Path.replace

    def interrupted_rename(source, target):
        if target.name == "summary.csv":
            signal.raise_signal(signal.SIGINT)
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", interrupted_rename)
    with pytest.raises(KeyboardInterrupt):
        new.save(tmp_path, force=True)
    assert recorded_seed(tmp_path) == 2
    assert_same_fit(load_fit(tmp_path), new)


def test_outcomes_kept_as_they_come_survive_a_torn_write(tmp_path):
    fit = grid_fit(("A", "B"), supports=(0, None))
    first, second, skipped = fit.outcomes
    folder = ResultFolder(tmp_path, fit.run)
    folder.add(first)
    folder.add(second)
    log = tmp_path / ".unfinished" / "outcomes.jsonl"
    log.write_bytes(log.read_bytes()[:-100])
    with pytest.raises(OptionError, match="unfinished"):
        ResultFolder(tmp_path, replace(fit.run, seed=2))
    folder = ResultFolder(tmp_path, replace(fit.run, seed=recorded_seed(tmp_path)))
    assert (folder.complete, [o.gene for o in folder.outcomes()]) == (False, ["A"])
    folder.add(second)
    folder.add(skipped)
    assert_same_fit(Fit(fit.run, folder.outcomes()), fit)
    fit.save(tmp_path)
    assert ResultFolder(tmp_path, fit.run).complete
    assert not (tmp_path / ".unfinished").exists()


def test_default_folders_are_numbered_and_stay_under_fits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = [next_free_folder(name) for name in ("gene", "gene", "../x")]
    assert made == [Path("fits/gene-1"), Path("fits/gene-2"), Path("fits/_x-1")]


NAMES = ("<script>alert(1)</script>", "=cmd()", "../x", "a\"b,'c", "draw", "$\\x$ λ", "\x1b[2J")


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_everywhere_and_come_back_as_they_were(tmp_path):
    plain = grid_fit(genes=NAMES[:3], groups=NAMES[3:5])
    (card,) = plain.run.models
    unknowns = tuple(replace(u, name=name) for u, name in zip(card.unknowns, NAMES, strict=False))
    card = replace(card, name=NAMES[6], text=NAMES[0], unknowns=unknowns, reports=(NAMES[5],))
    fit = Fit(replace(plain.run, models=(card,)), plain.outcomes)
    folder = fit.save(tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert_same_fit(load_fit(folder), fit)
    assert list(pd.read_csv(folder / "genes.csv")["gene"][:3]) == [NAMES[0], "'=cmd()", "../x"]
    page = Tags((folder / "report.html").read_text())
    assert page.tags.count("script") == 1  # The one that sorts the table.
    assert not page.attributes & {"src", "href"}
    assert all(name in page.text for name in NAMES)
    assert "script" not in Tags(fit._repr_html_()).tags
    assert "\x1b" not in str(fit)
    fit.plot("marginals", gene="../x").savefig(tmp_path / "marginals.svg")


def test_only_formulas_are_escaped_in_csv():
    frame = pd.DataFrame({"@x": ["=1", "+IFN", "-1", "-1+A1", " =1", "a=b", None], "y": -1.5})
    safe = csv_safe(frame)
    assert list(safe) == ["'@x", "y"]
    assert list(safe["'@x"][:6]) == ["'=1", "'+IFN", "-1", "'-1+A1", "' =1", "a=b"]
    assert frame["@x"][0] == "=1"


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(min_size=1))
@example("gene")
@example("a/%2F")
def test_netcdf_names_are_legal_and_reversible(name):
    stored = variable_name(name)
    assert unquote(stored) == name
    assert stored not in (".", "gene", "draw")
    assert not set(stored) & {"/", "\0"}
