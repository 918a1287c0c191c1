"""Tables as people save them give the clean file's values, or a message that names the cause."""

import csv
import gzip
import io

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crnlang.data import fields, files
from crnlang.data.fields import split_fields
from crnlang.data.loading import Layout, load_dataset, observe
from crnlang.errors import DataError
from support.tables import birth_death, steady

COUNTS = [7, 0, 12, 3]
TIMES = [0.5, 0.5, 2.25, 2.25]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


ONE_COLUMN = {
    "clean": "count\n7\n0\n12\n3\n",
    "no final line break": "count\n7\n0\n12\n3",
    "no header": "7\n0\n12\n3\n",
    "another name": "Mbnl2\n7\n0\n12\n3\n",
    "byte-order mark and CRLF": "\ufeffcount\r\n7\r\n0\r\n12\r\n3\r\n",
    "byte-order mark, no header": "\ufeff7\n0\n12\n3\n",
    "carriage returns": "count\r7\r0\r12\r3\r",
    "floats": "count\n7.0\n0.0\n12.0\n3.0\n",
    "decimal commas": "count\n7,0\n0,0\n12,0\n3,0\n",
    "numpy": "# count\n" + "".join(f"{n:.18e}\n" for n in COUNTS),
    "title": "Counts of Mbnl2, plate 3\n\nMbnl2\n7\n0\n12\n3\n",
    "title with a number": "Plate 3\ncount\n7\n0\n12\n3\n",
    "missing values": 'count\n7\n\nNA\n0\n""\nnan\n12\n#N/A\n3\n',
    "R": '"","x"\n"1",7\n"2",0\n"3",NA\n"4",12\n"5",3\n',
    "R without a corner": "count\n1,7\n2,0\n3,12\n4,3\n",
    "R with spaces": '"count"\n"1" 7\n"2" 0\n"3" 12\n"4" 3\n',
    "R in Europe": '"";"count"\n"1";7\n"2";0\n"3";12\n"4";3\n',
    "pandas": ",0\n0,7\n1,0\n2,12\n3,3\n",
    "pandas twice": "Unnamed: 0,n\n0,7\n1,0\n2,12\n3,3\n",
    "numbered cells": "cell,n\n1,7\n2,0\n3,12\n4,3\n",
    "names, no header": "c1,7\nc2,0\nc3,12\nc4,3\n",
    "trailing separators": "count,\n7,\n0,\n12,\n3,\n",
    "margins": ",,\n,count,\n,7,\n,0,\n,12,\n,3,\n",
}


@pytest.mark.parametrize("form", ONE_COLUMN)
def test_one_column_of_counts(form, saved):
    assert observe(steady(), saved(ONE_COLUMN[form])).values[:, 0].tolist() == COUNTS


TWO_COLUMNS = {
    "clean": "time,count\n0.5,7\n0.5,0\n2.25,12\n2.25,3\n",
    "tabs": "time\tcount\n0.5\t7\n0.5\t0\n2.25\t12\n2.25\t3\n",
    "tabs and a blank": "time\tcount\n1\t\n0.5\t7\n0.5\t0\n2.25\t12\n2.25\t3\n",
    "semicolons": "time;count\n0,5;7\n0,5;0\n2,25;12\n2,25;3\n",
    "three decimals": "time;count\n0,500;7,000\n0,500;0,000\n2,250;12,000\n2,250;3,000\n",
    "quoted decimal commas": 'time,count\n"0,5",7\n"0,5",0\n"2,25",12\n"2,25",3\n',
    "separator line": "sep=;\ntime;count\n0,5;7\n0,5;0\n2,25;12\n2,25;3\n",
    "aligned": "  time   count\n  0.5    7 \n  0.5    0\n  2.25   12\n  2.25   3\n",
    "spaces and case": " Time , COUNT \n0.5, 7\n0.5, 0\n 2.25 ,12\n2.25,3\n",
    "padded title": "My cells,\nExported,2024\n,\ntime,count\n0.5,7\n0.5,0\n2.25,12\n2.25,3\n",
    "empty rows": "\n\ntime,count\n\n0.5,7\n,\n0.5,0\n2.25,12\n2.25,3\n,\n\n",
    "comments": "# a, b\ntime,count\n0.5,7\n0.5,0\n# later\n2.25,12\n2.25,3\n",
    "notes": 'note,time,count\n"a, ""b""\nc",0.5,7\n5" dish,0.5,0\nx;y,2.25,12\n,2.25,3\n',
    "R's row names": '"time","count"\n"a",0.5,7\n"b",0.5,0\n"c",2.25,12\n"d",2.25,3\n',
    "blank count without a time": "id,time,count\na,0.5,7\nb,,\nc,0.5,0\nd,2.25,12\ne,2.25,3\n",
}


@pytest.mark.parametrize("form", TWO_COLUMNS)
def test_times_and_counts(form, saved):
    data = observe(birth_death("observe count = X"), saved(TWO_COLUMNS[form]))
    assert (data.times.tolist(), data.values[:, 0].tolist()) == (TIMES, COUNTS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("count\n", "no rows"),
        ("count\n7\nseven\n3\n", "row 3: error: `seven` in column `count` is not a number"),
        ("count\nseven\n3\n4\n", "row 2: error: `seven`"),
        ("7\nseven\n3\n4\n", "row 2: error: `seven`"),
        ("count\n7\n#DIV/0!\n3\n", "row 3: error: `#DIV/0!`"),
        ("count\n7\n2.37\n", "row 3: error: `count` is 2.37, which is not a whole count"),
        ("count\n7\n-1\n", "cannot be negative"),
        ("count\n7\n1e15\n", "the limit on a count"),
        ("count\n7\ninf\n", "`inf`"),
        ("count\nNA\nNA\n", "no rows with values"),
        ("cell;count\na;7\nb;1.000\n", "row 3: error: `1.000` in column `count` may have a thous"),
        ('cell,count\na,7\nb,"1,000"\n', "thousands"),
        ("cell,count\na,7\nb,1,000\nc,3\n", "row 3: error: the row has 3 fields"),
        ("cell,count\na,7\nb,3\nTotal,10\n", "row 4: error: the row `Total`"),
        ("cell,count\na,7\ncell,count\nb,3\n", "row 3: error: `count` in column `count`"),
        ("cell,gene,count\na,A,7\na,B,3\n", "names 2 genes"),
        ("count,count\n7,8\n", "2 columns are named `count`"),
        ('cell,count\n"a,7\nb,3\n', "row 2: error: a quotation mark"),
        ("a,b\n1,2\n3,4\n", "no column holds the observable `count`"),
        ("count\n7\n".encode("utf-16"), "UTF-8"),
        ("count\n7\n".encode("utf-16-le"), "no column holds"),
    ],
)
def test_what_cannot_be_read_is_named(content, message, saved):
    with pytest.raises(DataError) as refusal:
        observe(steady(), saved(content))
    assert message in str(refusal.value)


@pytest.mark.parametrize("again", ["a", '"a"', " a\u00a0"])
def test_a_tracked_cell_is_known_however_its_name_is_padded(again, saved):
    model = birth_death("observe count = X")
    with pytest.raises(DataError, match="row 3: error: cell `a` is measured at several times"):
        observe(model, saved(f"time,cell,count\n1,a,7\n2,{again},3\n"))
    assert len(observe(model, saved(f"time,cell,count\n1,b,7\n2,{again},3\n"))) == 2


def test_compressed_files(saved):
    packed = gzip.compress(ONE_COLUMN["clean"].encode())
    assert observe(steady(), saved(packed, "data.csv.gz")).values[:, 0].tolist() == COUNTS
    with pytest.raises(DataError, match="damaged"):
        observe(steady(), saved(packed[:-9], "data.csv.gz"))


def test_a_workbook_is_searched_for_its_one_table(tmp_path, saved):
    book = openpyxl.Workbook()
    book.active.append(["Plate", 3])
    sheet = book.create_sheet("cells")
    for row in [["My cells"], [], [None, "Count"], *([None, n] for n in COUNTS)]:
        sheet.append(row)
    book.save(path := tmp_path / "data.xlsx")
    assert observe(steady(), path).values[:, 0].tolist() == COUNTS
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(DataError, match="several sheets"):
        observe(steady(), path)
    with pytest.raises(DataError, match="not a readable"):
        observe(steady(), saved("count\n7\n", "text.xlsx"))


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    for row in [[], ["dose", "count", "note"], [1, 7, "a\r\nb"], [2.5, "#N/A"], [2.5, 3]]:
        book.active.append(row)
    hidden = book.copy_worksheet(book.active)
    hidden.sheet_state = "hidden"
    book.save(path := tmp_path / "data.xlsx")
    dataset = load_dataset([steady()], path, Layout(group="dose"))
    assert (dataset.table.tolist(), [*dataset.cells.groups]) == ([[7], [3]], ["1", "2.5"])
    for place, value, message in [("B5", "#DIV/0!", "row 5.*#DIV/0!"), ("XFD99999", 1, "limit")]:
        book.active[place] = value
        book.save(path)
        with pytest.raises(DataError, match=message):
            observe(steady(), path)


def test_limits_on_size(saved, monkeypatch):
    monkeypatch.setattr(fields, "MAX_FIELDS", 4)
    with pytest.raises(DataError, match="limit of 4 fields"):
        observe(steady(), saved(ONE_COLUMN["clean"]))
    monkeypatch.setattr(files, "MAX_TEXT_BYTES", 1000)
    with pytest.raises(DataError, match="limit of 1,000 bytes"):
        observe(steady(), saved(gzip.compress(b"7\n" * 501), "data.csv.gz"))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.floats(-1e200, 1e200).filter(lambda x: x == 0 or abs(x) > 1e-200), st.data())
def test_numbers_are_read_as_python_reads_them(number, data):
    written = format(number, data.draw(st.sampled_from(["", ".18e", ".6g", ".3f", "+.10E"])))
    (read,) = split_fields(written + "\n", ",", "").numbers[0]
    assert read == pytest.approx(float(written), rel=1e-15, abs=0)
    if len(written) < 16 and "e" not in written.lower():
        assert read == float(written)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.lists(st.text('a1," \né', max_size=4), min_size=3, max_size=3), min_size=1))
def test_fields_are_split_as_the_csv_module_wrote_them(rows):
    csv.writer(written := io.StringIO(), lineterminator="\n").writerows(rows)
    grid = split_fields(written.getvalue(), ",", "")
    for column in range(3):
        assert grid.column(column, np.arange(len(rows))) == [row[column].strip() for row in rows]


def test_any_text_gives_values_or_a_message(saved):
    pieces = ["count", "time", "cell", *'1230,,;\t "#.\n\n\n', "NA", "x", "-", "1,234", "é"]
    rng = np.random.default_rng(1)
    model, readable = steady(), 0
    for _ in range(600):
        try:
            readable += bool(observe(model, saved("".join(rng.choice(pieces, rng.integers(30))))))
        except DataError:
            continue
    assert readable > 5
