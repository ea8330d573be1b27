"""Ranked lists and candidates, in the forms that rankers give them."""

import json
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from equirec.reading.loading import load_lists
from tests.reading.support import file, refusal

LISTS = {"0": ["7", "5", "9"], "1": ["5"]}
LONG = {"user_id": [1, 0, 0, 0], "item_id": [5, 9, 7, 5], "score": [0.1, 0.2, 0.9, 0.5]}
RANKS = {"rank": [1, 3, 1, 2]}
STRUCTS = [[{"movieId": i, "rating": 4 - n / 2} for n, i in enumerate(x)] for x in ([7, 5, 9], [5])]
SPARK = pl.DataFrame({"userId": [0, 1], "recommendations": STRUCTS})
LOWEST = np.finfo(np.float32).min
IMPLICIT = np.array([[7, 5, 9], [5, -1, -1]]), np.float32([[3, 2, 1], [1, LOWEST, LOWEST]])

FORMS = {
    "scores": LONG,
    "RecTools": pd.DataFrame(LONG | RANKS),
    "rank beats score": LONG | RANKS | {"score": [0, 9, 1, 2]},
    "ranks without scores": LONG | RANKS | {"score": [np.nan] * 4},
    "LensKit": SimpleNamespace(to_df=lambda: pd.DataFrame(LONG | RANKS)),
    "implicit": IMPLICIT,
    "implicit, with users": ([1, 0], IMPLICIT[0][::-1], IMPLICIT[1][::-1]),
    "Spark": SPARK,
    "Spark's JSON": file(SPARK.write_ndjson()),
    "a dict": {0: [7, 5, 9], 1: [5]},
    "a dict of pairs": {0: [(7, 0.9), (5, 0.5), (9, 0.2)], 1: [(5, 0.1)]},
    "two columns of lists": {"user": [0, 1], "items": [[7, 5, 9], [5]], "scores": [[3, 2, 1], [1]]},
    "a sparse matrix": sparse.coo_matrix((LONG["score"], (LONG["user_id"], LONG["item_id"]))),
    "a sparse dict": sparse.dok_array(
        np.array([[0] * 5 + [2, 0, 3, 0, 1], [0] * 5 + [1] + [0] * 4])
    ),
    "bars": file("user,items\n0,7|5|9\n1,5\n"),
    "spaces": file("customer_id,prediction\n0,7 5 9\n1,5\n"),
    "printed lists": file(pd.DataFrame({"user": [0, 1], "recs": [[7, 5, 9], [5]]}).to_csv()),
    "printed arrays": file("user,items\n0,[7 5 9]\n1,[5]\n"),
    "JSON": file(json.dumps([{"user": user, "items": items} for user, items in LISTS.items()])),
    "no header": file("0,7,1\n0,5,2\n0,9,3\n1,5,1\n"),
    "our own": file("user,rank,item,prediction\n0,1,7,3\n0,2,5,4\n0,3,9,5\n1,1,5,2\n"),
}


def as_dict(data, lists=None):
    lists = lists or data.lists
    items = data.item_ids.gather(lists.items).to_list()
    spans = zip(data.user_ids, pairwise(lists.starts), strict=True)
    return {user: items[start:stop] for user, (start, stop) in spans}


@pytest.mark.parametrize("source", FORMS.values(), ids=FORMS)
def test_each_form_gives_the_same_lists(source):
    assert as_dict(load_lists(source)) == LISTS


@pytest.mark.parametrize("length", [3, 400])
def test_lists_go_by_score_and_then_by_item_id(length):
    random = np.random.default_rng(length)
    pairs = random.permutation(20 * length)[: 15 * length]
    frame = pl.DataFrame({"user": pairs % 20, "item": pairs // 20, "score": pairs * 7 % 11})
    data, expected = load_lists(frame), frame.sort("user", -pl.col("score"), "item")
    assert data.item_ids.gather(data.lists.items).cast(int).to_list() == expected["item"].to_list()
    assert data.lists.scores.tolist() == expected["score"].to_list()


def test_all_tables_share_one_order_of_ids():
    data = load_lists(
        LONG,
        baseline={0: [7, 8]},
        history=file("user,item,rating\n0,3,4\n0,9,2\n"),
        feedback={"user": [0, 0, 2], "item": [9, 7, 5]},
        users={"user": [2, 0, 1], "gender": ["F", "M", "F"]},
    )
    assert as_dict(data) == LISTS | {"2": []}
    assert as_dict(data, data.baseline_lists) == {"0": ["7", "8"], "1": [], "2": []}
    assert data.item_ids.gather(data.history.items).to_list() == ["3", "9"]
    assert data.user_attributes["gender"].to_list() == ["M", "F", "F"]
    counted = [data.counts[what] for what in ("repeats", "users_without_lists", "unknown_items")]
    assert (counted, data.id_types.user) == ([1, 1, 1], "Int64")


@pytest.mark.parametrize(
    ("lists", "others", "words"),
    [
        (LONG, {"feedback": {"user": ["u0"], "item": [7]}}, "No user id in the lists table"),
        (LONG, {"feedback": {"user": [0], "item": ["i7"]}}, "No item id in the lists table"),
        (LONG, {"history": {"user": [0], "item": ["i7"]}}, "No item id in the lists table"),
        (LONG, {"items": {"item": ["i7"]}}, "No item id in the items table"),
        (LONG, {"baseline": {"u0": [7]}}, "No user id in the baseline table"),
        (IMPLICIT, {"history": {"user": [0, 5], "item": [7, 7]}}, "(users, ids, scores)"),
        (file("user,item,rank\n1,a,1\n1,b,2\n1,a,3\n"), {}, "line 4: the item 'a' stands twice"),
        (file("user,items\n1,a|b\n2,c|c\n"), {}, "line 3: the item 'c' stands twice"),
        (file("user,item,rank\n1,a,1\n1,b,2\n1,c,1\n1,d,2\n"), {}, "line 4: this user already"),
        (file("user,item,rank\n1,a,0.93\n1,b,0.4\n"), {}, "no place in a list"),
        (file("user,item,rank\n1,a,1\n1,b,\n"), {}, "line 3: the rank"),
        (file("user,item\n1,a\n1,b\n"), {}, "no rank and no score"),
        (file('user,items\n1,"[(7, 0.5), (8, 0.2)]"\n'), {}, "no plain list"),
    ],
)
def test_faults_are_named(lists, others, words):
    assert words in refusal(lists, reader=load_lists, **others)


def test_a_few_tied_ranks_go_by_item_id_and_are_counted():
    data = load_lists({"user": [1] * 4, "item": [10, 9, 3, 4], "rank": [1, 1, 3, 4]})
    assert (as_dict(data), data.counts["tied_ranks"]) == ({"1": ["9", "10", "3", "4"]}, 1)


def test_candidates_may_repeat_an_item_or_have_no_order():
    repeated = {"user": [1, 1, 1, 2], "item": ["a", "b", "a", "a"], "score": [1, 2, 3, 0]}
    data = load_lists(repeated, as_candidates=True)
    assert as_dict(data) == {"1": ["a", "b"], "2": ["a"]}
    assert (data.lists.scores.tolist(), data.counts["repeated_candidates"]) == ([3, 2, 0], 1)
    plain = load_lists(file("user,item\n1,b\n1,a\n"), as_candidates=True)
    assert (as_dict(plain), plain.lists.scores) == ({"1": ["b", "a"]}, None)


def test_an_empty_row_is_skipped_beside_the_ids_of_lists():
    data = load_lists(file("user,item,rank,request_id\n1,a,1,x\n1,b,2,x\n,,,\n2,a,1,y\n"))
    assert as_dict(data) == {"1": ["a", "b"], "2": ["a"]}


def test_a_row_with_nothing_but_the_id_of_a_list_is_not_empty():
    lists = file("user,item,rank,request_id\n1,a,1,x\n,,,y\n2,a,1,z\n")
    assert "line 3: the user ('user') is empty" in refusal(lists, reader=load_lists)
