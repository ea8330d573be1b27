"""Files that could be misread, and the evidence by which they are not."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

from equirec import load
from equirec.data.ids import Index, positions
from equirec.groups.forming import form_groups
from equirec.reading.state import Reading
from tests.reading.support import file, read_items, read_ratings, read_users, refusal, triples
from tests.reading.test_doubts import MEANS, PEOPLE, PLAIN, ROWS, sheet, table, workbook

EXPECTED = [(str(user), str(item), rating) for user, item, rating in ROWS]
GENDERS = ["F", "M"] * 6


def people(header, cells):
    return file(table(header, cells, list(enumerate(GENDERS, start=1))), "users.csv")


@pytest.mark.parametrize(
    "content",
    [
        table("user,item,rating,user_rating", lambda n, u, i, r: (u, i, MEANS[i], r)),
        table("email,item,rating,member", lambda n, u, i, r: (u, i, r, "Yes" if u % 2 else "No")),
        table("userID,placeID,rating,food_rating", lambda n, u, i, r: (u, i, r, n % 3)),
        table("review_id,user,dish,rating,year", lambda n, *row: (n * 7, *row, 2001)),
        table("name,song,rating,year", lambda n, *row: (*row, 2000 + n % 2)),
        table("reviewerID,asin,vote,overall", lambda n, u, i, r: (u, i, n, r)),
        table("user,item,note,rating", lambda n, u, i, r: (u, i, "fine", r)),
        table("user,item,rating,kind", lambda n, u, i, r: (u, i, r, "user" if n % 2 else "item")),
    ],
)
def test_each_role_goes_to_the_column_with_evidence(content):
    assert triples(load(file(content))) == EXPECTED


@pytest.mark.parametrize(
    ("read", "content", "ids"),
    [
        (read_users, "user,job,premium\nu1,student,No\nu2,nurse,No\nu3,cook,Yes\n", "u1 u2 u3"),
        (read_users, "email,gender,member\na@x.org,F,Yes\nb@x.org,M,No\n", "a@x.org b@x.org"),
        (read_users, "email,role\na@x.org,user\nb@x.org,admin\n", "a@x.org b@x.org"),
        (read_users, "u1,student,No\nu2,nurse,Yes\n", "u1 u2"),
        (read_users, "u1,\nu2,F\nu3,M\n", "u1 u2 u3"),
        (read_users, "Users, as of May\nuser,age,sex\n1,30,F\n2,41,M\n", "1 2"),
        (read_users, "user,gender,age\nu1,F,30\nu2,M,40\nTotal\n", "u1 u2"),
        (read_users, "user,age\nu1,30\nu2,40\nTotal,70\n", "u1 u2"),
        (read_users, "user,gender,age\nu1,F,30\nu2,M,40\nTotal,2 users,\n", "u1 u2"),
        (read_items, "sku,category,type,sale\nA1,Book,Product,No\nA2,Toy,Product,Yes\n", "A1 A2"),
        (read_items, "A1,Book,Product\nA2,Toy,Kit\n", "A1 A2"),
        (read_items, "item,artist\nFado,Ana\nMean,Tay\n", "Fado Mean"),
    ],
)
def test_words_in_a_data_row_count_for_nothing(read, content, ids):
    assert read(file(content)).to_series().to_list() == ids.split()


@pytest.mark.parametrize(
    "users",
    [
        people(",login,gender", lambda n, user, gender: (n, user, gender)),
        people(",badge,gender", lambda n, user, gender: (n, user, gender)),
        people("id,login,gender", lambda n, user, gender: (n, user, gender)),
        people("name,gender,badge", lambda n, user, gender: (f"N{n}", gender, user)),
        people(",gender,age", lambda n, user, gender: (user, gender, 12 - n)),
    ],
)
def test_the_users_id_is_the_column_that_matches_the_ratings(users):
    ratings = file(table("login,item,rating", lambda n, *row: row))
    assert load(ratings, users).user_attributes["gender"].to_list() == GENDERS


def test_a_first_row_with_a_known_id_is_no_header():
    data = load([("ana", "pie", 1), ("rui", "pie", 2)], file("ana,North\nrui,South\n"))
    assert data.user_attributes.to_series().to_list() == ["North", "South"]


def test_an_option_names_a_column_of_whichever_table_has_it():
    users = people("user,badge,gender", lambda n, user, gender: (f"x{n}", user, gender))
    assert load(file(PLAIN), users, columns={"user": "badge"}).user_attributes.height == 12
    assert "no column 'bagde'" in refusal(file(PLAIN), users, columns={"user": "bagde"})


@pytest.mark.parametrize(
    ("content", "users", "left_out"),
    [
        (sheet("user,Age", lambda user: (user, 20 + user)), "{}", "'Age'"),
        (sheet(",user", lambda user: (user - 1, user)), "{}", "'column 1'"),
        (sheet("user,City", lambda user: (user, "Porto")), "{}", "'City'"),
        (
            sheet("Timestamp,Name", lambda u: (f"2026/03/{u:02} 5:01:20 PM GMT-3", f"Guest {u}")),
            "Guest {}",
            "'Timestamp'",
        ),
        (
            sheet(
                "Timestamp,Name,Email Address", lambda u: (f"3/{u}/2026 5:01", "Ana", f"{u}@x.org")
            ),
            "{}@x.org",
            "'Timestamp', 'Name'",
        ),
    ],
)
def test_a_sheets_other_columns_are_no_items(content, users, left_out):
    data = load(file(content))
    expected = {(users.format(user), f"Film {item}", rating) for user, item, rating in ROWS}
    assert set(triples(data)) == expected
    assert f"no items: {left_out}." in data.notes[0]


@pytest.mark.parametrize(
    "question", ["How many hours do you watch a day?", "Q2. Quantos filhos você tem?", "Semester"]
)
def test_a_question_about_the_person_is_no_item(question):
    content = sheet(f"user,{question}", lambda user: (user, 1 + user % 4))
    for text in (content, re.sub(r"Film \d+", r"How much do you like \g<0>?", content)):
        data = load(file(text))
        assert (len(data.ratings), len(data.item_ids)) == (len(ROWS), 8)
        assert f"no items: {question!r}." in data.notes[0]


@pytest.mark.parametrize("header", ["Do you go to the cinema?", "How Many More Times?"])
def test_a_column_that_may_be_a_question_or_an_item_stops(header):
    content = sheet(f"user,{header}", lambda user: (user, 1 + user % 4))
    assert "If it is an item, add --layout matrix" in refusal(file(content))
    assert header in load(file(content), layout="matrix").item_ids


def test_a_title_with_a_question_mark_is_an_item():
    data = load(file(sheet("user,Who Framed Roger Rabbit?", lambda user: (user, 1 + user % 4))))
    assert len(data.item_ids) == 9


def test_notes_name_files_without_their_folders(tmp_path):
    paths = [tmp_path / name for name in ("train/data.csv", "test/data.csv", "train/people.csv")]
    for path, text in zip(paths, ("1,a,1\n2,b,5\n", "1,b,2\n", "1,F\n"), strict=True):
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    notes = load(paths[0], feedback=str(paths[1]), users=paths[2]).notes
    assert [note.split()[0] for note in notes[:3]] == [
        "train/data.csv",
        "test/data.csv",
        "people.csv",
    ]
    assert tmp_path.name not in " ".join(notes)


def test_a_matrix_without_ids_is_numbered():
    content, options = sheet("", lambda user: (), 0), {"layout": "matrix", "missing": {"rating": 0}}
    expected = [(str(user - 1), str(item - 101), rating) for user, item, rating in ROWS]
    array = np.loadtxt(content.split(), delimiter=",")
    for source in (file(content), array, file(pd.DataFrame(array).to_csv(index=False))):
        assert triples(load(source, **options)) == expected
    from_one = people("user,gender", lambda n, *row: row)
    assert "numbers them from 1" in refusal(file(content), from_one, **options)


@pytest.mark.parametrize("absent", ["NaN", "", "NA"])
def test_rows_without_a_prediction_are_kept_apart(absent):
    cells = lambda n, *row: (*row, absent if n in (1, 47) else n / 10)  # noqa: E731
    data = load(predictions=file(table("user,item,rating,prediction", cells)))
    assert triples(data, data.unpredicted) == [EXPECTED[1], EXPECTED[47]]
    assert triples(data, data.feedback) == [EXPECTED[0], *EXPECTED[2:47]]
    assert data.predictions.tolist() == [n / 10 for n in (0, *range(2, 47))]
    assert data.counts["unpredicted"] == 2


def test_a_bare_na_is_no_gender_and_no_age_but_may_be_a_region():
    reading = Reading()
    users = read_users(file("user,gender,height,region\n1,NA,NA,NA\n2,F,170,EU\n"), reading)
    assert users.row(0) == ("1", None, None, "NA")
    assert reading.counts["not_available"] == 2
    assert "'NA' under 'region' was taken as a value" in reading.notes[-1]


def test_lookalikes_are_merged_and_named():
    ratings = {
        "user": [1, 2, 3, 4],
        "item": ["a b", "a\xa0b", "c", "c\u200b"],
        "rating": [1, 2, 3, 4],
    }
    data = load(
        ratings, {"user": [1, 2, 3, 4], "gender": ["female.", "ｆｅｍａｌｅ", "female", "m"]}
    )
    assert data.item_ids.to_list() == ["a b", "c"]
    assert (data.counts["lookalike_items"], data.counts["spellings"]) == (2, 2)
    assert form_groups("gender", data, data.ratings).codes.tolist() == [0, 0, 0, 1]


def test_full_width_ids_are_their_plain_ones():
    ratings = {"user": ["12", "１２", "３"], "item": ["Ａ１", "b", "A1"], "rating": [1, 2, 3]}
    data = load(ratings, {"user": [3, 12], "gender": ["F", "M"]})
    assert triples(data) == [("３", "A1", 3), ("12", "A1", 1), ("12", "b", 2)]
    assert data.user_attributes["gender"].to_list() == ["F", "M"]
    assert [Index.of(data.user_ids)[each] for each in (3, "１２")] == [0, 1]


def test_an_accent_after_a_full_width_letter_is_part_of_the_plain_one():
    data = load({"user": ["ｅ\u0301", "é"], "item": ["a", "b"], "rating": [1, 2]})
    assert len(data.user_ids) == 1
    assert [Index.of(data.user_ids)[each] for each in ("ｅ\u0301", "é", "e\u0301")] == [0, 0, 0]


def test_a_few_ids_are_found_among_many():
    known = pl.Series([*map(str, range(50)), "５０", "７"])
    for ids, expected in (
        [["50", None, "x", "9"], [50, -1, -1, 9]],
        [["７", "7"], [51, 7]],
        [[], []],
    ):
        assert positions(pl.Series(ids, dtype=pl.String), known).tolist() == expected


def test_a_saved_models_lookalike_ids_keep_their_own_places():
    known = pl.Series(["a b", "a\xa0b", "c"])
    assert positions(pl.Series(["a\xa0b", "a b", "c\u200b", "d"]), known).tolist() == [1, 0, 2, -1]
    assert [Index.of(known)[each] for each in known] == [0, 1, 2]


@pytest.mark.parametrize(
    ("cells", "tags"),
    [
        (["Thai, Bars", "Bars"], [["Thai", "Bars"], ["Bars"]]),
        (["Folk, Rock; Pop", None], [["Folk, Rock", "Pop"], []]),
        (["Folk, Rock|Pop", "a, b"], [["Folk, Rock", "Pop"], ["a, b"]]),
        (["['Music', \"Kid's\"]", "[]"], [["Music", "Kid's"], []]),
        ([[["Music", "Strings"], ["Music", "Cases"]], None], [["Music", "Strings", "Cases"], []]),
        ([["a, b", "c|d"], []], [["a, b", "c|d"], []]),
    ],
)
def test_tags_however_they_are_listed(cells, tags):
    assert read_items({"item": [1, 2], "categories": cells})["tags"].to_list() == tags


def test_attributes_as_rectools_holds_them():
    features = {"id": [1, 1, 1, 2], "feature": ["genre", "genre", "year", "genre"]}
    items = read_items(pd.DataFrame(features | {"value": ["Pop", "Ska", 1999, "Pop"]}))
    assert items.rows() == [("1", None, ["Pop", "Ska"], "1999"), ("2", None, ["Pop"], None)]


def test_each_table_finds_its_sheet():
    later, staff = "user,item,rating 1,101,5", "user,gender s1,F s2,M"
    book = file(workbook(Notes="Draft", Feedback=later, Ratings=PLAIN, Staff=staff, Buyers=PEOPLE))
    data = load(book, book, feedback=book)
    assert (len(data.ratings), len(data.feedback), data.user_attributes["gender"].count()) == (
        48,
        1,
        2,
    )
    assert read_users(book, Reading(sheet="Staff"))["user"].to_list() == ["s1", "s2"]
    assert len(read_ratings(book, Reading(sheet="Feedback"))) == 1
    assert "sheet 'Staff' lacks a column" in refusal(book, sheet="Staff")


def test_a_row_that_was_read_can_be_traced_to_its_source():
    reading = Reading()
    read_items(file("Catalogue\n\nitem,name\nb1,A\nb1,A\n,\nb3,C\n"), reading)
    assert reading.locate(1) == "table.csv, line 7"
    assert reading.counts["repeated_items"] == 1
    read_ratings(file("user,item,rating\n1,1,\n1,2,3\n"), reading)
    assert reading.locate(0) == "table.csv, line 3"


def test_a_dataset_names_its_files(tmp_path):
    (tmp_path / "people.csv").write_text(PEOPLE)
    data = load({"user": [1, 2], "item": [1, 1], "rating": [1, 2]}, tmp_path / "people.csv")
    assert data.files == {"users": "people.csv"}
