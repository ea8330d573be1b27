"""Users and items files, and CSV output."""

import csv
import io
import re

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from equirec import load
from equirec.data.writing import csv_bytes
from equirec.reading.state import Reading
from tests.reading.support import CLEAN, file, read_items, read_users, refusal


def test_missing_attributes():
    users = file("user,age,region\n1,,NA\n2,?,None\n3,N/A,n/a\n4,-1,x\n5,-1.0,x\n6,30.0,x\n")
    frame = read_users(users, Reading(missing={"AGE": "-1"}))
    assert frame["age"].to_list() == [None] * 5 + ["30"]
    assert frame["region"].to_list()[:3] == ["NA", "None", None]


@pytest.mark.parametrize(
    "content",
    [
        "id,sex\n1,F\n2,M\n",
        "sex,User ID\nF,1\nM,2\n",
        "matrícula;sex\n1;F\n2;M\n",
        ",sex\n1,F\n2,M\n",
    ],
)
def test_the_id_column_is_found(content):
    assert read_users(file(content)).to_dicts() == [
        {"user": "1", "sex": "F"},
        {"user": "2", "sex": "M"},
    ]


def test_a_first_column_with_repeats_is_not_taken_for_ids():
    assert "--user-column" in refusal(file("age,badge\n7,1\n7,2\n"), reader=read_users)


def test_users_without_a_header_keep_their_first_row():
    frame = read_users(file("u1,F,30\nu2,M,41\n"))
    assert frame.to_dicts()[0] == {"user": "u1", "column 2": "F", "column 3": "30"}


@pytest.mark.parametrize("value", ["student", "artist", "member"])
def test_a_value_that_could_be_a_header_is_not_one(value):
    assert len(read_users(file(f"1,F,{value}\n2,M,writer\n"))) == 2


def test_a_user_whose_rows_disagree_is_reported():
    data = load(file(CLEAN), file("user,sex\n7,F\n007,F\n007,f\n7,M\n"))
    assert data.user_attributes["sex"].to_list() == ["f", "M", None]
    assert data.counts["conflicting_users"] == 1


def test_one_row_for_each_tag():
    items = file("item,title,genre\n10,Ten,Rock\nForró,,Folk | rock\n10,Ten,Pop\n10,,Rock\nx,X,\n")
    assert read_items(items).rows() == [
        ("10", "Ten", ["Rock", "Pop"]),
        ("Forró", None, ["Folk", "Rock"]),
        ("x", "X", []),
    ]
    data = load(file(CLEAN), items=items)
    assert data.tags.names == ("Folk", "Pop", "Rock")
    assert (data.tags.starts.tolist(), data.tags.codes.tolist()) == ([0, 2, 4, 4], [1, 2, 0, 2])
    assert data.item_attributes["genre"].to_list() == ["Pop|Rock", "Folk|Rock", None]


@pytest.mark.parametrize(
    ("content", "row"),
    [
        ("1,Ten,a|b\n2,Two,c\n", ("1", "Ten", ["a", "b"])),
        ("1,a|b\n2,c\n", ("1", None, ["a", "b"])),
        ("1,Ten\n2,Two\n", ("1", "Ten", [])),
        ("item,tags\n1,a|b|c\n2,d|e|f\n3,a|e|g\n", ("1", None, ["a", "b", "c"])),
        (
            "item,tags\n" + "".join(f"{n},a|b|c\n" for n in range(1, 99)),
            ("1", None, ["a", "b", "c"]),
        ),
        ("id,title,tags\n1,Ten,a\n2,Two,b\n", ("1", "Ten", ["a"])),
        ("song_id,song\n1,Ten\n2,Two\n", ("1", "Ten", [])),
        ("id,song\n1,Ten\n2,Two\n", ("1", "Ten", [])),
        ("item\n1\n2\n", ("1", None, [])),
    ],
)
def test_items_in_short_forms(content, row):
    assert read_items(file(content)).row(0) == row


texts = st.text("=+-@'a1<>\",", min_size=1, max_size=5)


@given(st.lists(st.tuples(texts, texts, texts), min_size=1, unique_by=lambda row: row[0]))
def test_csv_output_starts_no_formula_and_reads_back_unchanged(rows):
    rows = [(item, name, [tag]) for item, name, tag in rows]
    content = csv_bytes(pl.DataFrame(rows, ["item", "name", "tags"], orient="row"))
    for _, *cells in csv.reader(io.StringIO(content.decode())):
        assert not any(re.match(r"[=@]|[+-](?!1+$)", cell) for cell in cells)
    assert read_items(file(content)).rows() == rows


def test_attributes_may_stand_beside_the_ratings():
    table = file("user,item,rating,gender,genre\n1,a,1,F,Pop\n1,b,2,F,Ska\n2,a,3,M,Pop\n")
    data = load(table, users=table, items=table)
    assert data.user_attributes.to_dict(as_series=False) == {"gender": ["F", "M"]}
    assert data.item_attributes.to_dict(as_series=False) == {"genre": ["Pop", "Ska"]}
    assert data.notes == ()


def test_an_uploaded_movielens_file_is_known_by_its_name():
    assert read_users(file("1::F::1::10::48067\n", "users.dat"))["gender"].to_list() == ["F"]
