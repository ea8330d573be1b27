"""Workbooks, Parquet, JSON, archives and frames; and the limits on them."""

import bz2
import gzip
import io
import json
import lzma
import subprocess
import sys
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from equirec import load
from equirec.errors import TooLargeError
from equirec.reading.formats.files import UPLOAD_LIMITS, Upload
from tests.reading.support import (
    CLEAN,
    CLEAN_ROWS,
    file,
    read_items,
    read_pairs,
    read_ratings,
    read_users,
    refusal,
    triples,
)

COLUMNS = ["user", "item", "rating"]
FRAME = pl.DataFrame(CLEAN_ROWS, {"user": str, "item": str, "rating": float}, orient="row")


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def zipped(members):
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return saved.getvalue()


def parquet(frame):
    frame.write_parquet(saved := io.BytesIO())
    return saved.getvalue()


FORMATS = {
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped({"export.csv": CLEAN, "__MACOSX/._export.csv": "x"}),
    "parquet": parquet(FRAME),
    "json lines": FRAME.write_ndjson().encode(),
    "json lines, gzip": gzip.compress(FRAME.write_ndjson().encode()),
    "json array": json.dumps(FRAME.to_dicts(), indent=1).encode(),
    "xlsx": workbook(Notes=[["Read me"]], Data=[["Survey"], [], COLUMNS, *CLEAN_ROWS]),
}


@pytest.mark.parametrize("content", FORMATS.values(), ids=FORMATS)
def test_content_tells_the_format_on_disk_and_in_uploads(content, tmp_path):
    (path := tmp_path / "[any] name*").write_bytes(content)
    assert triples(load(path)) == triples(load(Upload("upload", content))) == CLEAN_ROWS


@pytest.mark.parametrize("content", FORMATS.values(), ids=FORMATS)
def test_a_file_that_was_cut_short_is_refused(content):
    assert refusal(Upload("short", content[:-20])).startswith("short")


def test_a_missing_file_is_named(tmp_path):
    assert "nowhere.csv does not exist" in refusal(tmp_path / "nowhere.csv")
    assert "is a folder" in refusal(tmp_path)
    assert "must be a path" in refusal(42)


PANDAS = pd.DataFrame(CLEAN_ROWS, columns=COLUMNS)
OBJECTS = {
    "polars": FRAME,
    "lazy": FRAME.lazy(),
    "categories": FRAME.cast({"user": pl.Categorical, "item": pl.Enum(["Forró", "10", "unused"])}),
    "pandas": PANDAS,
    "pandas objects": PANDAS.astype(object),
    "pandas categories": PANDAS.astype("category"),
    "pandas nullable": PANDAS.convert_dtypes(),
    "pandas index": PANDAS.set_index(["user", "item"]),
    "pandas without names": pd.DataFrame(CLEAN_ROWS),
    "pandas pivot": PANDAS.pivot(index="user", columns="item", values="rating").assign(
        unrated=np.nan
    ),
    "arrow": FRAME.to_arrow(),
    "columns": FRAME.to_dict(as_series=False),
    "records": FRAME.to_dicts(),
    "tuples": CLEAN_ROWS,
}


@pytest.mark.parametrize("source", OBJECTS.values(), ids=OBJECTS)
def test_frames_and_lists(source):
    data = load(source)
    assert triples(data) == CLEAN_ROWS
    assert data.item_ids.to_list() == ["10", "Forró"]


def test_pandas_needs_no_pyarrow():
    script = (
        "import sys; sys.modules['pyarrow'] = None\n"
        "import pandas as pd\n"
        "from equirec.reading.columns.kinds import ITEMS\n"
        "from equirec.reading.single import read_table\n"
        "items = pd.DataFrame({'item': ['a', 7], 'name': ['A', None], 'tags': [['x', 2], None]})\n"
        "print(read_table(ITEMS, items).rows())"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert printed.stdout.strip() == "[('a', 'A', ['x', '2']), ('7', None, [])]", printed.stderr


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nan_and_infinity_in_a_frame_are_refused(frame, value):
    ratings = frame({"user": [1, 2, 3], "item": [1, 1, 1], "rating": [1.0, value, 2.0]})
    assert "row 2: the rating" in refusal(ratings)
    assert load(ratings, missing={"rating": value}).counts["unrated"] == 1


def test_json_keeps_long_and_mixed_ids_and_names_lines():
    lines = '{"user": 12345678901234567890, "item": 1}\n\n{"user": 5, "item": "x"}\n'
    assert read_pairs(file(lines)).rows() == [("12345678901234567890", "1"), ("5", "x")]
    assert "line 4: the item" in refusal(file(lines + '{"user": 6}'), reader=read_pairs)
    assert "line 4: this is not valid JSON" in refusal(file(lines + '{"user"}'), reader=read_pairs)


def test_json_may_nest_attributes_and_tags():
    users = [{"user": "a", "attributes": {"age": 30}}, {"user": "b", "attributes": {"plan": "x"}}]
    for content in (json.dumps(users), "\n".join(map(json.dumps, users))):
        assert read_users(file(content)).rows() == [("a", "30", None), ("b", None, "x")]
    assert read_items(file('{"item": 1, "tags": ["a", "b"]}'))["tags"].to_list() == [["a", "b"]]


def test_one_workbook_can_hold_every_table():
    book = file(
        workbook(
            Old=[COLUMNS, (1, 1, 1), (1, 2, 2)],
            Ratings=[[*COLUMNS, "date"], (1, 1, 4.5, datetime(2024, 1, 2, 3, 4)), (2, 1, 3)],
            People=[("user", "age"), (1, 30), (2, 40.5)],
        )
    )
    data = load(book, users=book)
    assert triples(data) == [("1", "1", 4.5), ("2", "1", 3)]
    assert data.user_attributes["age"].to_list() == ["30", "40.5"]
    assert read_ratings(book)["timestamp"].to_list() == [1704164640, None]
    assert triples(load(book, sheet="Old")) == [("1", "1", 1), ("1", "2", 2)]
    assert "Old" in refusal(book, sheet="New")


def test_a_fault_in_a_workbook_names_its_row():
    content = workbook(Data=[[], [], [None, *COLUMNS], (None, 1, 1, 2), (None, 1, 2, "good")])
    assert "row 5: the rating 'good'" in refusal(file(content))


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!"])
def test_a_formulas_error_is_no_rating_and_no_id(error):
    def book(*rows):
        return file(workbook(Data=rows))

    rated = book(COLUMNS, (1, 1, 2), (1, 2, error), (2, 1, 3))
    assert f"row 3: the rating '{error}' is not a number" in refusal(rated)
    assert load(rated, missing={"rating": error}).counts["unrated"] == 1
    sheet = book(["user", "a", "b", "c"], (1, 2, 3, 4), (2, 5, error, 1))
    assert f"row 3, column 'b': the rating '{error}'" in refusal(sheet)
    assert f"row 3: the user id '{error}'" in refusal(book(COLUMNS, (1, 1, 2), (error, 2, 3)))
    items = book(["item", "name", "year"], (1, error, error), (2, "Fado", 1970))
    assert read_items(items).select("name", "year").rows() == [(None, None), ("Fado", "1970")]


@pytest.mark.parametrize(
    ("source", "rows"),
    [
        ([("u1", "s1")], [("u1", "s1")]),
        (file("u1,s1\n"), [("u1", "s1")]),
        ([("ana", "pie"), ("rui", "soup")], [("ana", "pie"), ("rui", "soup")]),
        ([("item", "user"), ("pie", "ana")], [("ana", "pie")]),
    ],
)
def test_the_first_pair_is_not_taken_for_a_header(source, rows):
    assert read_pairs(source).rows() == rows


def test_a_series_and_an_array_serve_where_pandas_users_expect():
    teams = pd.Series({"7": "a", "007": "b"}, name="team").rename_axis("user")
    data = load(FRAME, users=teams, missing={"rating": np.array([-1, 4.5])})
    assert (data.user_attributes["team"].to_list(), len(data.ratings)) == (["b", "a"], 2)
    assert "must be a dict" in refusal(FRAME, columns=COLUMNS)


def far_cell():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["ZZZ1000000"] = "user", 1
    book.save(saved := io.BytesIO())
    return saved.getvalue()


TOO_LARGE = {
    "plain": lambda: CLEAN.encode() * 20_000,
    "gzip": lambda: gzip.compress(b"0" * 10**7),
    "zip": lambda: zipped({"a.csv": b"0" * 10**7}),
    "columns": lambda: b"user,item,rating" + b",x" * 20_000 + b"\n1,2,3\n",
    "empty cells": lambda: b"user,item,rating" + b",x" * 500 + b"\n1" * 5_000,
    "parquet rows": lambda: parquet(pl.select(user=pl.repeat(1, 10**6), item=1, rating=1)),
    "json keys": lambda: "\n".join(f'{{"k{n}": 1}}' for n in range(2_000)).encode(),
    "json lines nesting": lambda: b'{"a":' * 50_000 + b"1" + b"}" * 50_000,
    "json array nesting": lambda: b"[" * 100_000,
    "far cell": far_cell,
    "repeated text in parquet": lambda: parquet(pl.select(user=pl.repeat("u" * 999, 2_000))),
    "repeated text in a workbook": lambda: zipped(
        {
            "xl/workbook.xml": "",
            "xl/sharedStrings.xml": f"<sst><si><t>{'u' * 999}</t></si></sst>",
            "xl/sheet.xml": "<sheetData>" + '<c r="A1" t="s"><v>0</v></c>' * 2_000,
        }
    ),
    "far cell with no reference": lambda: zipped(
        {
            "xl/workbook.xml": "",
            "xl/sheet.xml": '<sheetData><row r="1000000">' + "<c><v>1</v></c>" * 999 + "</row>",
        }
    ),
}


@pytest.mark.parametrize("make", TOO_LARGE.values(), ids=TOO_LARGE)
def test_limits(make):
    limits = UPLOAD_LIMITS._replace(size=10**6, cells=10**6)
    with pytest.raises(TooLargeError, match=r"^large"):
        read_ratings(Upload("large", make(), limits))
