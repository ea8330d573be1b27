"""A user's own class as a ranker."""

import numpy as np
import polars as pl
import pytest

from equirec import InputError
from equirec.models.ranking.own import OwnRanker
from equirec.models.ranking.popular import learn_popularity
from equirec.pipeline.request import Allowed
from tests.rankers.support import everyone, random_history

HISTORY = random_history()
USERS = everyone(HISTORY)
UNTRAINED = OwnRanker(
    pl.Series([f"u{user:03}" for user in USERS]),
    pl.Series([f"i{item:03}" for item in range(90)]),
    HISTORY,
)


class Charts:
    def __init__(self, shape=lambda lists: lists):
        self.shape = shape

    def fit(self, interactions):
        assert interactions.columns == ["user", "item", "count", "timestamp"]
        fans = interactions.group_by("item").agg(score=pl.col("user").n_unique())
        self.charts = fans.sort("score", "item", descending=[True, False])

    def recommend(self, users, n):
        assert "u000" not in users
        lists = pl.DataFrame({"user": users}).join(
            self.charts[:n], how="cross", maintain_order="left_right"
        )
        return self.shape(lists)


@pytest.mark.parametrize(
    "shape",
    [
        lambda lists: lists.reverse(),
        lambda lists: lists.drop("score").to_pandas(),
        lambda lists: lists.with_columns(rank=pl.int_range(pl.len()), score=0).reverse(),
        lambda lists: pl.concat([lists, lists]).to_dict(as_series=False),
    ],
)
def test_its_lists_are_filtered_and_still_full(shape):
    own, popular = UNTRAINED.trained_by(Charts(shape)), learn_popularity(HISTORY, None)
    allowed = Allowed.of(USERS, HISTORY)._replace(is_open=np.arange(90) % 7 == 1)
    found = own.top(USERS, 4, allowed)
    assert found.lengths[0] == 0
    np.testing.assert_array_equal(found.top(4)[1:], popular.top(USERS, 4, allowed).top(4)[1:])
    np.testing.assert_array_equal(own.score(USERS, found), found.scores)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (lambda lists: lists["item"].to_list(), "a list without the columns"),
        (lambda lists: lists.with_columns(item=pl.lit("x")), "an item that it was not trained on"),
        (lambda lists: lists.with_columns(score=np.nan), "a score that is missing"),
        (lambda lists: lists.with_columns(rank=pl.lit("a")), "a rank that is not a number"),
    ],
)
def test_a_bad_answer_is_explained(shape, message):
    with pytest.raises(InputError, match=message):
        UNTRAINED.trained_by(Charts(shape)).top(USERS, 4, Allowed.of(USERS, HISTORY))


def test_a_class_without_the_two_methods_is_told_of_them():
    class OneUser(Charts):
        def recommend(self, user): ...

    with pytest.raises(InputError, match=r"recommend\(user\) cannot be called with users and n"):
        UNTRAINED.trained_by(OneUser())


def test_it_has_no_lists_for_newcomers_and_cannot_erase():
    own = UNTRAINED.trained_by(Charts())
    assert not len(own.fold_in(HISTORY).top(USERS, 4, Allowed.of(USERS, HISTORY)))
    with pytest.raises(InputError, match="cannot be erased"):
        own.keep_users(USERS > 3)
