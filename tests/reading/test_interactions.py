"""Clicks, plays and purchases."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import equirec
from equirec import load
from tests.reading.support import file, refusal, triples

small = st.integers(0, 3)


@given(st.lists(st.tuples(small, small, st.integers(0, 3), small)), st.booleans())
def test_pairs_add_up_and_counts_of_zero_are_left_out(rows, timed):
    rows = [*rows, (0, 0, 1, 0)]
    frame = pl.DataFrame(rows, ["user", "item", "plays", "timestamp"], orient="row")
    data = load(frame if timed else frame.drop("timestamp"))
    kept, sums = [row for row in rows if row[2] > 0], Counter()
    for user, item, plays, _ in kept:
        sums[str(user), str(item)] += plays
    assert triples(data) == sorted((*pair, total) for pair, total in sums.items())
    assert data.counts.get("uncounted", 0) == len(rows) - len(kept)
    assert data.counts["merged"] == len(kept) - len(sums)
    if timed:
        events = sorted(kept, key=lambda row: (*row[:2], row[3]))
        assert data.history.times.tolist() == [row[3] * 10**6 for row in events]
        assert data.history.counts.tolist() == [row[2] for row in events]


@pytest.mark.parametrize(
    ("content", "options", "counts"),
    [
        ("user,item\n1,a\n2,a\n", {}, [1, 1]),
        ("1,a\n2,a\n", {}, [1, 1]),
        ("1,a,1700000000\n2,a,1700000001\n", {}, [1, 1]),
        (",user,item,store_id,page\n0,1,a,7,home\n1,2,a,8,cart\n", {}, [1, 1]),
        *((f"user,item,{n}\n1,a,3\n2,a,5\n", {}, [3, 5]) for n in ("clicks", "count", "weight")),
        ("user,item,quantity,week\n1,a,3,1\n2,a,5,2\n", {}, [3, 5]),
        ("user;item;plays\n1;a;1 468\n2;a;2 034\n", {}, [1468, 2034]),
        ("user,item,clicked\n1,a,True\n2,a,False\n", {}, [1]),
        ("user,item,minutes\n1,a,3\n2,a,5\n", {"columns": {"count": "minutes"}}, [3, 5]),
        ("user,item,minutes\n1,a,3\n2,a,5\n", {"implicit": True}, [1, 1]),
        ("user,item,rating\n1,a,3\n2,a,5\n", {"implicit": True}, [1, 1]),
        ("user,a,b,c\n1,3,0,\n2,,,5\n", {"implicit": True}, [3, 5]),
    ],
)
def test_what_makes_a_table_interactions(content, options, counts):
    assert load(file(content), **options).history.counts.tolist() == counts


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("user,item,stars\n1,a,4/5\n2,a,3/5\n", "the rating '4/5' is not a number"),
        ("user;item;plays\n1;a;468\n2;a;2.034\n", "decimals or thousands"),
    ],
)
def test_numbers_that_cannot_be_read_are_not_passed_over(content, words):
    assert words in refusal(file(content))


def test_ratings_can_be_demanded():
    content = file("user,item,weight\n1,a,3\n2,a,5\n")
    assert "--rating-column weight" in refusal(content, implicit=False)
    assert "--rating-column weight" in refusal(content, scale=(1, 5))
    assert load(content, columns={"rating": "weight"}).history is None


def test_a_sparse_matrix_holds_ratings_or_counts():
    matrix = sparse.csr_matrix([[0, 4], [2, 0]])
    assert load(matrix).history is None
    assert triples(load(matrix, implicit=True)) == [("0", "1", 4), ("1", "0", 2)]


def test_feedback_that_is_in_the_history_stays_and_is_counted():
    later = {"user": [1, 1], "item": ["a", "b"], "rating": [5, 2]}
    data = load({"user": [1, 2], "item": ["a", "b"]}, feedback=later)
    assert triples(data) == [("1", "a", 1), ("2", "b", 1)]
    assert triples(data, data.feedback) == [("1", "a", 1), ("1", "b", 1)]
    assert (data.counts["repeats"], len(data.later)) == (1, 2)


def test_calls_that_need_ratings_refuse_interactions():
    data = load({"user": [1, 2], "item": ["a", "b"]})
    assert "needs ratings" in refusal(data, reader=equirec.ALS().fit)


@pytest.mark.parametrize("ids", [[3, 10**12, 20], ["3", "1000000000000", "20"], [3, -1, 20]])
def test_ids_are_ordered_alike_whatever_their_type(ids):
    data = load({"user": ids, "item": ["a"] * 3}, users={"user": ["20", "new"], "age": [1, 2]})
    alone = load({"user": ids, "item": ["a"] * 3})
    assert alone.user_ids.to_list() == ["3", "20", str(ids[1])]
    assert data.user_attributes["age"].to_list() == [None, "1", None, "2"]


def test_real_plays_check_ins_and_purchases(real_data):
    plays = load(real_data / "lastfm/user_artists.dat")
    assert (len(plays.history), plays.history.counts.max()) == (92_834, 352_698)
    visits = load(real_data / "gowalla/train.parquet", feedback=real_data / "gowalla/test.parquet")
    assert (len(visits.history), len(visits.later)) == (810_128, 217_242)
    names = ("transactions.parquet", "demographics.csv", "products.parquet")
    bought = load(*(real_data / "complete-journey" / name for name in names))
    assert len(bought.history) + bought.counts["uncounted"] == 1_469_307
    assert bought.user_attributes["age"].count() == 801
    assert np.ptp(bought.history.times) // (86_400 * 10**6) == 364
