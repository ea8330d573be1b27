"""Tables as pandas, databases, shops and surveys export them."""

import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from equirec import InputError, inspect, load
from equirec.data.writing import csv_bytes
from equirec.errors import Option
from tests.reading.support import file, read_items, read_users, refusal, triples

ROWS = [(u, 101 + (u + 2 * k) % 8, 1 + (u * u + k) % 5) for u in range(1, 13) for k in range(4)]
RATINGS = pd.DataFrame(ROWS, columns=["user", "item", "rating"])
RIGHT = sorted((str(user), str(item), rating) for user, item, rating in ROWS)
SHEET = RATINGS.pivot_table(index="user", columns="item", values="rating")


def read(source, **options):
    return sorted(triples(load(source, **options)))


def as_csv(frame, **options):
    return file(frame.to_csv(**options))


def as_xlsx(frame):
    frame.to_excel(out := io.BytesIO())
    return file(out.getvalue(), "table.xlsx")


def first_advice(call):
    with pytest.raises(InputError) as caught:
        call()
    option = next(part for part in caught.value.args if isinstance(part, Option))
    return {option.name: option.value}


@pytest.mark.parametrize("save", [as_csv, as_xlsx, lambda frame: frame])
@pytest.mark.parametrize(
    "frame",
    [
        RATINGS.pivot_table(index="user", columns="item"),
        RATINGS.pivot_table(index="item", columns="user"),
        RATINGS.pivot_table(index="user", columns="item", values="rating", margins=True),
        RATINGS.groupby(["user", "item"]).agg({"rating": ["mean"]}),
        SHEET.rename_axis(index=None),
    ],
    ids=["two levels", "items down", "margins", "agg", "unnamed index"],
)
def test_reshaped_by_pandas(frame, save):
    assert read(save(frame)) == RIGHT


def test_an_unnamed_series_keeps_the_names_of_its_index():
    series = SHEET.T.stack().dropna()
    assert read(series, **first_advice(lambda: load(series))) == RIGHT


def test_numbers_of_columns_are_no_rating():
    assert read(as_csv(pd.DataFrame(np.array(ROWS)), index=False)) == RIGHT
    real = "0,1,2\n0,2,4\n" + RATINGS.to_csv(index=False, header=False)
    assert read(file(real)) == [("0", "1", 2), ("0", "2", 4), *RIGHT]


def test_a_dict_of_dicts_is_no_sheet_unless_it_has_a_column_of_users():
    by_user = SHEET.T.to_dict()
    assert "layout" not in refusal(by_user)
    assert "which keys are the users" in refusal(by_user, layout="matrix")
    assert read(SHEET.reset_index().to_dict()) == RIGHT


@pytest.mark.parametrize("header", ["index", "Unnamed: 0"])
def test_row_numbers_are_no_item(header):
    frame = SHEET.reset_index().rename_axis(header)
    assert read(as_csv(frame.set_axis(frame.index + 1))) == RIGHT


def test_arrays_of_no_dimension_are_numbers():
    rated = {"user": [1, 1, 2], "item": [1, 2, 1], "rating": [np.array(3.0), 2.5, np.float32(4)]}
    assert load(rated).ratings.values.tolist() == [3, 2.5, 4]


def test_the_first_advice_does_not_take_row_numbers_for_users():
    source = as_csv(RATINGS, header=False)
    assert read(source, **first_advice(lambda: load(source))) == RIGHT


def test_predictions_before_ratings_without_a_header():
    rows = [(user, item, 2.37 + rating / 10, rating) for user, item, rating in ROWS]
    advice = first_advice(lambda: inspect(predictions=rows))
    assert advice == {"columns": {"user": 1, "item": 2, "rating": 4, "prediction": 3}}
    assert inspect(predictions=rows, **advice).scale == (1, 5)


@pytest.mark.parametrize("word", ["NULL", "\\N", "NA", "#N/A"])
def test_guests_are_not_pooled_as_one_user(word):
    text = RATINGS.to_csv(index=False)
    assert f"line 50: the user id {word!r}" in refusal(file(f"{text}{word},101,3\n"))
    assert load(file(f"user,item,rating\nAna,1,2\n{word},1,3\n")).user_ids.len() == 2


def test_a_databases_null_is_no_group():
    users = read_users(file("user\tgender\n1\tF\n2\t\\N\n3\t<NA>\n"))
    assert users["gender"].to_list() == ["F", None, None]


@pytest.mark.parametrize("closing", ['a 12"', "fine"])
def test_a_stray_quote_swallows_no_rows_of_tab_separated_text(closing):
    words = {3: '"Best ever', 9: closing}
    lines = [f"{u}\t{i}\t{r}\t{words.get(n, 'ok')}\n" for n, (u, i, r) in enumerate(ROWS)]
    assert read(file("user\titem\trating\treview\n" + "".join(lines))) == RIGHT


def test_tab_separated_text_may_still_quote_a_line_break():
    assert read(as_csv(RATINGS.assign(review="a\nb"), sep="\t", index=False)) == RIGHT


@pytest.mark.parametrize(
    "headers",
    [
        ["Kundennummer", "title", "Artikelnummer", "Bewertung"],
        ["customer_id", "title", "product_handle", "rating"],
    ],
)
def test_a_reviews_title_is_not_the_item(headers):
    frame = RATINGS.assign(title=["Great", "Bad", "Fine"] * 16)[["user", "title", "item", "rating"]]
    assert read(as_csv(frame.set_axis(headers, axis=1), index=False)) == RIGHT


def test_shopifys_handle_is_the_item():
    items = read_items(file("Handle,Title,Vendor\nred-hat,Red hat,A\ncap,A cap,B\n"))
    assert items.select("item", "name").rows() == [("red-hat", "Red hat"), ("cap", "A cap")]


def test_qualtrics():
    about = {"StartDate": "2024-03-25 10:00:00", "Status": 0, "Progress": 100, "Finished": 1}
    about |= {"Duration (in seconds)": 75, "ResponseId": "R_" + SHEET.index.astype(str)}
    frame = pd.DataFrame(about, index=SHEET.index).join(SHEET.add_prefix("Q"))
    header, rows = frame.to_csv(index=False).split("\n", 1)
    ids = ",".join(f'"{{""ImportId"":""{name}""}}"' for name in frame)
    found = read(file(f"{header}\n{header.replace('Q', 'Film ')}\n{ids}\n{rows}"))
    assert found == [(f"R_{user}", f"Q{item}", rating) for user, item, rating in RIGHT]


def test_microsoft_forms():
    about = {"ID": SHEET.index, "Start time": "3/25/24 10:00", "Email": "anonymous", "Name": None}
    assert read(as_csv(pd.DataFrame(about, index=SHEET.index).join(SHEET), index=False)) == RIGHT


def test_a_surveys_questions_are_no_user():
    rows = "".join(f"u{n},{'FM'[n % 2]},{20 + n}\n" for n in range(12))
    asked = file(f"user,gender,age\nYour id,Your gender?,Your age?\n{rows}")
    assert "line 2: this is a second header" in refusal(asked, reader=read_users)
    assert len(read_users(file(f"user,gender,age\nadmin,F,unknown\n{rows}"))) == 13


@pytest.mark.parametrize("count", ['"1,200"', "1.200"])
def test_thousands_among_small_counts_are_no_fractions(count):
    assert "thousands" in refusal(file(f"user,item,plays\n1,a,{count}\n1,b,15\n2,a,3\n"))


def test_dislikes_are_no_interactions():
    source = file("user,item,action\n1,a,like\n1,b,dislike\n2,b,like\n")
    assert read(source) == [("1", "a", 1), ("2", "b", 1)]


@pytest.mark.parametrize(
    "cells",
    [
        ["{'Folk, Rock', 'Pop'}", "{'Pop'}", "set()"],
        ["('Folk, Rock', 'Pop')", "('Pop',)", "()"],
        ['{"Folk, Rock",Pop}', "{Pop}", "{}"],
        ['[{"id": 1, "name": "Folk, Rock"}, {"id": 2, "name": "Pop"}]', "[{'name': 'Pop'}]", "[]"],
        [[{"id": 1, "name": "Folk, Rock"}, {"id": 2, "name": "Pop"}], [{"name": "Pop"}], []],
    ],
)
def test_tags_in_brackets(cells):
    items = read_items({"item": [1, 2, 3], "genres": cells})
    assert items["tags"].to_list() == [["Folk, Rock", "Pop"], ["Pop"], []]


@pytest.mark.parametrize("tag", ["{Pop}", "('Pop')", "['Pop']", "()", "Pop (live)"])
def test_a_tag_in_brackets_reads_back(tag):
    written = csv_bytes(pl.DataFrame({"item": ["a"], "tags": [[tag]]}))
    assert read_items(file(written))["tags"].to_list() == [[tag]]


LISTS = {f"u{user}": [100 + user + place for place in range(40)] for user in range(6)}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(LISTS),
        pd.DataFrame(LISTS).T.rename_axis("user").to_csv(),
        pd.DataFrame(LISTS).T.rename_axis("user").add_prefix("rec_").to_csv(),
        "user,items\n" + "".join(f"{u},{' '.join(map(str, ids))}\n" for u, ids in LISTS.items()),
    ],
    ids=["json", "numbered places", "named places", "spaces"],
)
def test_a_list_for_each_user(text):
    found = inspect(lists=file(text))
    assert (found.users, found.items, found.tables[0].rows) == (6, 45, 240)
    assert found.tables[0].first_rows[1] == ("u0", "101", "2")


@pytest.mark.parametrize(("first", "gapped"), [(0, 0), (1, 0), (6, 2)])
def test_ranks_that_skip_places_are_counted(first, gapped):
    lists = {"user": [1, 1, 2], "item": [7, 8, 9], "rank": [first, first + 1, first]}
    counts = inspect(lists=lists, feedback={"user": [1, 2], "item": [7, 7]}).counts
    assert (counts.get("gapped_lists", 0), "unknown_items" in counts) == (gapped, False)


def test_an_array_of_ids_alone_is_told_what_it_lacks():
    ids = np.arange(100, 130).reshape(6, 5)
    assert "{user: items}" in refusal(lists=ids, reader=inspect)
    assert inspect(lists=dict(enumerate(ids))).tables[0].rows == 30
