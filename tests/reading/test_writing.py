"""What equirec writes stays text in a spreadsheet, and reads back unchanged."""

import csv
import io

import polars as pl
from hypothesis import example, given
from hypothesis import strategies as st

from equirec.data.writing import csv_bytes
from tests.reading.support import file, read_items, read_ratings, read_users
from tests.reading.test_formats import workbook

texts = st.text("=+-@'\"|\\,;[ a1", min_size=1, max_size=5).filter(lambda t: t == t.strip())


def is_harmless(cell):
    return not cell.startswith(("=", "+", "-", "@")) or cell[1:].isdigit()


@given(texts, texts, texts, st.lists(texts, max_size=3, unique_by=lambda tag: "".join(tag.split())))
@example("=1+1", "=h", "-2", ["rock|pop"])
@example("'=x", "@h", "+1+1", ["Folk, Rock"])
def test_ids_headers_attributes_and_tags_read_back(item, header, value, tags):
    frame = pl.DataFrame(
        [(item, value, tags, value)],
        {"item": str, "name": str, "tags": pl.List(str), header: str},
        orient="row",
    )
    content = csv_bytes(frame)
    assert all(
        is_harmless(cell) for row in csv.reader(io.StringIO(content.decode())) for cell in row
    )
    read = read_items(file(content))
    assert (read.columns, read.rows()) == (frame.columns, frame.rows())


def test_plain_numbers_stay_as_they_are():
    frame = pl.DataFrame({"user": ["-7", "=1+1"], "item": [-1, 2], "rating": [-0.5, -1e-7]})
    content = csv_bytes(frame.cast({"user": pl.Categorical}))
    assert content == b"user,item,rating\n-7,-1,-0.5\n'=1+1,2,-1e-7\n"
    assert read_ratings(file(content)).rows() == [("-7", "-1", -0.5), ("=1+1", "2", -1e-7)]


def test_other_apostrophes_and_backslashes_are_kept():
    assert read_users(file("user,band\n'Til,'-ish\n")).rows() == [("'Til", "-ish")]
    assert read_items(file("item,tags\n1,AC\\DC|Pop\n"))["tags"].to_list() == [["AC\\DC", "Pop"]]


def test_a_table_that_was_saved_again_as_a_workbook_reads_back():
    frame = pl.DataFrame({"user": ["=1+1", "ana"], "@home": ["-x", "y"]})
    rows = list(csv.reader(io.StringIO(csv_bytes(frame).decode())))
    assert read_users(file(workbook(Users=rows))).equals(frame)
