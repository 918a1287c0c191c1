"""Columns are matched to observables, inputs and times, and data of the wrong kind is refused."""

import numpy as np
import pandas as pd
import pytest

import crnlang
from crnlang.data.loading import Layout, load_dataset, observe
from crnlang.errors import CrnlangError, DataError, ModelError, OptionError
from support.tables import birth_death, steady

TIMED = "observe count = X"


@pytest.mark.parametrize(
    "data",
    [
        [7, 0, 3],
        np.array([[7], [0], [3]], dtype=np.uint8),
        np.ma.masked_array([7, 0, 99, 3], mask=[0, 0, 1, 0]),
        pd.Series([7, 0, None, 3], dtype="Int64"),
        pd.DataFrame({"Count ": ["7", "0", "NA", "3"], "other": 1}),
        pd.DataFrame({"n": [7, 0, 3], "well": [*"abc"]}, index=[*"xyz"]),
        {"count": [7, 0, 3 + 1e-12], "other": [1, 2, 3]},
    ],
)
def test_data_in_memory(data):
    assert observe(steady(), data).values.tolist() == [[7], [0], [3]]


def test_columns_by_name_and_by_expression():
    model = birth_death("input dose = 1", TIMED)
    table = pd.DataFrame(
        {"a": [1, 2, None], "b": [10, 20, 30], "theta": [0.1, 2.6, 1.3], "Dose (nM)": [5, 6, 7]}
    )
    column = {"count": "a + b", "time": "2+4*floor(theta/1.2567)", "dose": "Dose (nM)"}
    data = observe(model, table, column=column)
    assert data.values.tolist() == [[11], [22]]
    assert (data.times.tolist(), data.inputs["dose"].tolist()) == ([2, 10], [5, 6])


def test_a_comparison_of_a_missing_value_is_missing():
    data = observe(steady(), {"a": [1, None, 5]}, column={"count": "a > 2"})
    assert data.values.tolist() == [[0], [1]]


def test_an_expression_is_never_run(tmp_path):
    mark = tmp_path / "mark"
    with pytest.raises(CrnlangError):
        observe(steady(), {"a": [1]}, column={"count": f"open('{mark}', 'w')"})
    assert not mark.exists()


def test_names_that_differ_only_in_case():
    model = birth_death("species x, T", "start steady")
    data = observe(model, {"x": [1], "X": [2], "T": [3]})
    assert dict(zip(data.names, data.values[0], strict=True)) == {"x": 1, "X": 2, "T": 3}
    assert observe(model, {"x": [1], "other": [2]}).names == ("x",)


def test_members_of_one_family_match_plain_labels():
    model = crnlang.parse(
        "index g = a, b\nfor i in g {\nspecies M[i]\nobserve level[i] = M[i]\n}\nparam k = 1"
    )
    data = observe(model, {"b": [2], "level[a]": [1]}, time=1)
    assert (data.names, data.values.tolist()) == (("level[a]", "level[b]"), [[1, 2]])


@pytest.mark.parametrize(
    ("lines", "data", "layout", "message"),
    [
        ([TIMED], {"count": [1], "time_min": [2]}, {}, "--column time=time_min"),
        ([TIMED], {"count": [1, 2], "time": [2, None]}, {}, "row 2: error: `time` is missing"),
        ([TIMED], {"count": [1], "time": [-2]}, {}, "time starts at 0"),
        ([TIMED], {"count": [1], "time": [2]}, {"time": 3}, "--time is 3"),
        ([TIMED, "divide every 20: X"], {"count": [1], "t": [21]}, {}, "divide at age 20"),
        ([TIMED, "input dose = 1"], {"count": [1]}, {"time": 1}, "--set dose=VALUE"),
        ([TIMED], {"total": [1]}, {"column": {"count": "totl"}}, "did you mean `total`"),
        ([TIMED], {"total": [1]}, {"column": {"count": "totl/2"}}, "`total`"),
        ([TIMED], {"total": [1]}, {"column": {"cont": "total"}}, "did you mean `count`"),
        ([TIMED], {"a": [-1]}, {"column": {"count": "sqrt(a)"}, "time": 1}, "not a finite"),
        ([TIMED, "observe twice = 2 * X"], {"count": [1]}, {"time": 1}, "observable `twice`"),
        (["observe y ~ lognormal(X, 1)"], {"y": [0]}, {"time": 1}, "only positive"),
        (["observe y ~ poisson(X)", "dynamics ode"], {"y": [0.5]}, {"time": 1}, "whole count"),
        ([TIMED], np.ones((3, 2)), {"time": 1}, "shape (3, 2)"),
        ([TIMED], object(), {"time": 1}, "not a table"),
        ([TIMED], "absent.csv", {"time": 1}, "no such file"),
    ],
)
def test_a_mismatch_names_its_cause(lines, data, layout, message):
    with pytest.raises((DataError, OptionError)) as refusal:
        observe(birth_death(*lines), data, **layout)
    assert message in str(refusal.value)


@pytest.mark.parametrize("line", ["dynamics langevin", "observe y ~ normal(X, 1)"])
def test_fractions_are_fine_where_counts_are_not_needed(line):
    assert observe(birth_death(line), [2.37], time=1).values.tolist() == [[2.37]]


_AGES = np.random.default_rng(1).uniform(0, 20, 60)


@pytest.mark.parametrize(
    ("extra", "table", "refused"),
    [
        ("", {"time": np.arange(50)}, True),
        ("", {"time": [0, 1, 2, 5, 10]}, True),
        ("", {"time": np.sort(_AGES)}, True),
        ("dynamics langevin", {"time": np.arange(50)}, True),
        ("", {"time": [1, 2, 3] * 2, "cell": [*"aaabbb"]}, True),
        ("input dose = 1", {"time": [1, 2, 3] * 2, "dose": [0, 0, 0, 9, 9, 9]}, True),
        ("dynamics ode", {"time": np.arange(50)}, False),
        ("", {"time": [1, 2, 3] * 2, "cell": [*"abcdef"]}, False),
        ("", {"time": [1, 2, 3] * 2}, False),
        ("", {"time": _AGES}, False),
        ("divide every 20: X", {"time": np.sort(_AGES)}, False),
        ("", {"time": np.arange(50), "cell": np.arange(50)}, False),
    ],
)
def test_a_trajectory_is_not_taken_for_snapshots(extra, table, refused):
    model, table = birth_death(TIMED, extra), pd.DataFrame(table).assign(count=3)
    if refused:
        with pytest.raises(DataError, match=r"(?s)trajectory.*dynamics ode"):
            observe(model, table)
    else:
        assert len(observe(model, table)) == len(table)


@pytest.mark.parametrize("time", ["time", "Time (min)"])
def test_times_that_a_stationary_model_ignores_are_warned_of(time):
    table = {"count": [1, 2, 3, 4], time: [1, 1, 2, 2]}
    pooled = load_dataset([steady()], table, Layout())
    assert pooled.cells.times is None
    assert "cannot change" in pooled.warnings[0]
    assert not load_dataset([steady()], table, Layout(group=time)).warnings


def test_a_regression_has_no_dynamics():
    head = "param a ~ normal(0, 1)\ninput x\n"
    table = {"x": [1, 1, 1], "y": [2, 4, 6]}
    assert observe(crnlang.parse(head + "observe y ~ normal(a * x, 1)"), table).times is None
    curve = crnlang.parse(head + "observe y ~ normal(a * t, 1)")
    assert observe(curve, table | {"time": [1, 2, 3]}).times.tolist() == [1, 2, 3]


def test_a_group_spelt_two_ways_is_not_two_groups():
    def groups(*labels):
        table = {"count": [1, 2, 3], "kind": labels}
        return [*load_dataset([steady()], table, Layout(group="kind")).cells.groups]

    assert groups("CD4+", "CD4-", "CD4+") == ["CD4+", "CD4-"]
    assert groups("trait\u00e9", "traite\u0301", "none") == ["trait\u00e9", "none"]
    for labels in [("ctrl", "dex", "Ctrl"), ("1", "2", "1.0")]:
        with pytest.raises(DataError, match=r"row 3.*spelt two ways"):
            groups(*labels)


def test_compared_models_must_observe_the_same():
    with pytest.raises(ModelError, match="same data"):
        load_dataset([steady(), birth_death("observe other = X")], [1], Layout())
