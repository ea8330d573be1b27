"""Ids, scales, duplicates, and how the tables fit together."""

import shutil

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from equirec import load
from equirec.data.ids import as_ids, positions
from equirec.reading import ordering
from tests.reading.support import (
    CLEAN,
    CLEAN_ROWS,
    file,
    read_pairs,
    read_ratings,
    refusal,
    triples,
)


def ratings_file(*values):
    return file("user,item,rating\n" + "".join(f"1,{n},{v}\n" for n, v in enumerate(values)))


@pytest.mark.parametrize("values", [(0, 1), (0, 0.25, 1), (-10, 0, 10), (0.5, 3.5, 5), (0, 100)])
def test_every_number_is_a_rating_and_sets_the_scale(values):
    data = load(ratings_file(*values, ""))
    assert data.ratings.values.tolist() == list(values)
    assert (data.scale.low, data.scale.high, data.scale.declared) == (values[0], values[-1], False)
    assert data.counts["unrated"] == 1


@pytest.mark.parametrize("value", ["good", "NaN", "inf", "-Infinity", "N/A", "?", "1e300", "4/5"])
def test_what_is_not_a_rating_is_refused_with_line_and_value(value):
    assert f"table.csv, line 3: the rating '{value}'" in refusal(ratings_file(1, value, 2))


def test_a_declared_scale_is_kept_and_enforced():
    for scale in ("-10:10", (-10, 10), " −10 : 10,0"):
        assert load(ratings_file(1, 2), scale=scale).scale.span == 20
    assert "line 3: the rating 7 is outside" in refusal(ratings_file(1, 7), scale="1:5")
    assert "--scale" in refusal(ratings_file(3, 3))


@pytest.mark.parametrize("scale", ["5:1", "1-5", "1:inf", "a:b", (1,), 5, (1, 1)])
def test_a_scale_must_be_two_rising_numbers(scale):
    assert "LOW:HIGH" in refusal(ratings_file(1, 2), scale=scale)


def test_codes_for_not_rated_can_be_declared():
    data = load(ratings_file(0, 4, "0.0", "skip", 2), scale="1:5", missing={"Rating": [0, "SKIP"]})
    assert triples(data) == [("1", "1", 4), ("1", "4", 2)]
    assert data.counts["unrated"] == 3
    assert "'ratng'" in refusal(ratings_file(1, 2), missing={"ratng": 0})


def test_ids_come_back_unchanged_and_in_a_natural_order():
    ids = [
        "0",
        "2",
        "007",
        "7",
        "10",
        "9" * 20,
        "+7",
        "034545104X",
        "1.0",
        "1e3",
        "NA",
        "null",
        "é",
    ]
    content = "user,item,rating\n" + "".join(f"{i},{i},{n}\n" for n, i in enumerate(ids[::-1]))
    data = load(file(content))
    assert data.user_ids.to_list() == data.item_ids.to_list() == ids


@pytest.mark.parametrize(
    "late", ["007", "+7", "-0", "7.5", "x", "4294967295", "123456789", " 08", "\t09"]
)
def test_an_odd_id_after_many_plain_ones_is_kept_apart(late):
    pairs = read_pairs(file("user,item\n" + "7,0\n" * 500 + f"{late},0\n"))
    assert pairs["user"].to_list() == ["7"] * 500 + [late.strip()]


@pytest.mark.parametrize(
    "users",
    [
        pl.DataFrame({"user": [2.0, 1.0], "sex": ["M", "F"]}),
        pl.DataFrame({"user": ["2", "1"], "sex": ["M", "F"]}),
        pd.DataFrame({"user": [2.0, "1"], "sex": ["M", "F"]}),
        file("user,sex\n2.0,M\n1.0,F\n"),
        file("user,sex\n2,M\n1.0,F\n"),
    ],
)
def test_integers_match_text_and_whole_floats(users):
    data = load(pl.DataFrame({"user": [1, 2], "item": [1.0, 1.0], "rating": [1, 2]}), users)
    assert triples(data) == [("1", "1", 1), ("2", "1", 2)]
    assert data.user_attributes["sex"].to_list() == ["F", "M"]


@pytest.mark.parametrize("before", [1, 3000])
def test_a_file_written_in_parts_has_each_id_once(before):
    """pandas writes a part's integers as floats if that part has an empty cell."""
    rows = "user,item,rating\n" + "7,1,2\n" * before + "7.0,2.0,4\n8.0,1.0,5\n"
    assert triples(load(file(rows))) == [("7", "1", 2), ("7", "2", 4), ("8", "1", 5)]
    versions = load(file("user,item,rating\n7,1,2\n7,1.0,4\n7,1.1,5\n"))
    assert versions.item_ids.to_list() == ["1", "1.0", "1.1"]


def test_ids_and_positions():
    assert as_ids([7, 7.0, " 007", 1.5, None]).to_list() == ["7", "7", "007", "1.5", None]
    assert as_ids(np.array([3.0, 1e15])).to_list() == ["3", "1000000000000000"]
    found = positions(as_ids(["b", "z", None, "a"]), pl.Series(["a", "b"]))
    assert (found.tolist(), found.dtype) == ([1, -1, -1, 0], np.int32)
    assert "lost digits" in refusal(pl.DataFrame({"user": [1.2345678e19], "item": 1, "rating": 1}))


def test_a_table_that_matches_no_id_is_refused_with_ids_of_each():
    message = refusal(file(CLEAN), file("user,age\nu1,3\nu2,4\n", "people.csv"))
    assert all(word in message for word in ("people.csv", "'u1', 'u2'", "'007', '7'"))


def test_members_of_only_one_table_keep_a_place():
    data = load(file(CLEAN), file("user,age\n7,30\nnew,40\n"))
    assert data.user_ids.to_list() == ["007", "7", "João", "new"]
    assert data.user_attributes["age"].to_list() == [None, "30", None, "40"]
    assert data.counts["unlisted_users"] == 2


small = st.integers(0, 4)


@given(st.lists(st.tuples(small, small, small, st.none() | small), min_size=1), st.booleans())
def test_of_duplicates_the_latest_wins_and_else_the_last(rows, timed):
    winners = {}
    for user, item, rating, _ in sorted(
        rows, key=lambda row: timed * (row[3] or 0) - (timed and row[3] is None)
    ):
        winners[str(user), str(item)] = rating
    frame = pl.DataFrame(
        rows, dict.fromkeys(["user", "item", "rating", "timestamp"], int), orient="row"
    )
    data = load(frame if timed else frame.drop("timestamp"), scale=(0, 4))
    assert triples(data) == sorted((*pair, rating) for pair, rating in winners.items())
    assert data.counts["duplicates"] == len(rows) - len(winners)
    assert any("duplicate" in note for note in data.notes) == (len(rows) > len(winners))


@pytest.mark.parametrize("key_bits", [63, 8])
def test_row_order_changes_nothing(key_bits, monkeypatch):
    monkeypatch.setattr(ordering, "_KEY_BITS", key_bits)
    pairs = np.arange(300_000)
    frame = pl.DataFrame(
        {"user": pairs // 500, "item": pairs % 500, "rating": pairs, "timestamp": pairs}
    )
    ratings = load(file(frame.sample(fraction=1, shuffle=True, seed=0).write_csv())).ratings
    for found, expected in [
        (ratings.users, pairs // 500),
        (ratings.items, pairs % 500),
        (ratings.values, pairs),
        (ratings.times, pairs * 10**6),
    ]:
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("ids", ["{}", "{}0000", "a-long-id-of-some-shop-{}"])
def test_repeats_across_blocks_are_ordered_by_time_whatever_the_ids(ids):
    draws = np.random.default_rng(0).integers(1, (4_000, 40, 6, 30), (280_000, 4))
    frame = pl.DataFrame(draws, ["user", "item", "count", "timestamp"], orient="row")
    frame = frame.with_columns(user=pl.format(ids, "user"), item=pl.col("item").cast(str))
    data = load(file(frame.write_csv()))

    def rows(part, values):
        users, items = data.user_ids[part.users], data.item_ids[part.items]
        return pl.DataFrame([users, items, pl.Series("count", values).cast(int)])

    by_time = frame.sort("user", "item", "timestamp", maintain_order=True).drop("timestamp")
    assert (
        rows(data.history, data.history.counts)
        .sort("user", "item", maintain_order=True)
        .equals(by_time)
    )
    sums = by_time.group_by("user", "item", maintain_order=True).sum()
    assert rows(data.ratings, data.ratings.values).sort("user", "item").equals(sums)


def test_judged_pairs_are_dropped_from_training_and_counted():
    predictions = file("uid,iid,r_ui,est,details\n7,new,2,1.5,{}\n007,10,1,9.5,{}\n")
    data = load(file(CLEAN), predictions=predictions)
    assert triples(data) == CLEAN_ROWS[1:]
    assert triples(data, data.feedback) == [("007", "10", 1), ("7", "new", 2)]
    assert data.predictions.tolist() == [9.5, 1.5]
    assert data.counts["overlap"] == 1
    assert "none is left" in refusal(file(CLEAN), feedback=file(CLEAN))


def test_feedback_about_other_ids_altogether_is_refused():
    assert "No item id" in refusal(file(CLEAN), feedback=file("user,item,rating\n7,i10,2\n"))


def test_predictions_alone():
    data = load(predictions=file("user,item,score,rating\n1,1,3.5,4\n2,1,2.5,1\n"))
    assert (len(data.ratings), data.predictions.tolist()) == (0, [3.5, 2.5])
    empty = file("user,item,rating,prediction\n1,1,4,\n")
    assert "has no predictions" in refusal(predictions=empty)


def test_tables_keep_their_rows_in_order():
    content = file("item,user,prediction\nb,2,1\na,1,2\nb,2,3\n")
    assert read_pairs(content).rows() == [("2", "b"), ("1", "a"), ("2", "b")]
    assert read_pairs(content, with_prediction=True)["prediction"].to_list() == [1, 2, 3]
    assert read_pairs(file("user,item\n")).schema == {"user": pl.String, "item": pl.String}
    assert read_ratings(ratings_file(2, 1)).rows() == [("1", "0", 2), ("1", "1", 1)]


@pytest.mark.parametrize(
    ("name", "ratings", "users", "attributes"),
    [
        ("ml-100k", 100_000, 943, {"age", "gender", "occupation", "zip"}),
        ("ml-1m", 1_000_209, 6_040, {"age", "gender", "occupation", "zip"}),
        ("ml-latest-small", 100_004, 671, set()),
    ],
)
def test_movielens(real_data, name, ratings, users, attributes):
    data = load(real_data / name)
    assert (len(data.ratings), len(data.user_ids)) == (ratings, users)
    assert all("Misérables" in note for note in data.notes)
    assert set(data.user_attributes.columns) == attributes
    assert data.item_attributes["name"][0] == "Toy Story (1995)"
    tags = {data.tags.names[code] for code in data.tags.codes[: data.tags.starts[1]]}
    assert {"Animation", "Comedy"} < tags
    assert "(no genres listed)" not in data.tags.names
    assert name == "ml-100k" or "Misérables, Les (1995)" in data.item_attributes["name"]


def test_a_movielens_zip_is_the_same_as_its_folder(real_data, tmp_path):
    archive = shutil.make_archive(tmp_path / "ml", "zip", real_data, "ml-100k")
    zipped, unpacked = load(archive), load(real_data / "ml-100k")
    assert triples(zipped) == triples(unpacked)
    assert zipped.user_attributes.equals(unpacked.user_attributes)
    assert zipped.item_attributes.equals(unpacked.item_attributes)


@pytest.mark.parametrize(("rated", "listed"), [("Zo\xeb", "Zoe\u0308"), ("Zoe\u0308", "Zo\xeb")])
def test_an_accent_matches_however_it_is_stored(rated, listed):
    data = load(
        {"user": [rated, "Zof"], "item": [rated, rated], "rating": [1, 2]},
        users={"user": [listed, "Zof", rated], "team": ["a", "b", None]},
        items={"item": [listed], "tags": ["old"]},
    )
    assert triples(data) == [("Zof", rated, 2), (rated, rated, 1)]
    assert (data.user_attributes["team"].to_list(), data.tags.names) == (["b", "a"], ("old",))
    twice = load({"user": [rated, listed, "x"], "item": [1, 1, 1], "rating": [1, 2, 3]})
    assert triples(twice) == [("Zo\xeb", "1", 2), ("x", "1", 3)]
