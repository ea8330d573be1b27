"""One user at a time, newcomers, and erasure."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import equirec
from equirec import FairRecommender
from equirec.models.ratings import RECOMMENDERS
from tests.examples import all_pairs, dataset, tables

DATA = dataset()
ITEMS = DATA.item_ids.to_list()


def ratings_of(user):
    return dict(tables()["ratings"].filter(user=user).select("item", "rating").iter_rows())


@pytest.fixture(scope="module")
def model():
    return FairRecommender("collaborative", group="team").fit(DATA)


@pytest.mark.parametrize("user", ["u000", "u001", "stranger"])
@pytest.mark.parametrize(
    "query", [{}, {"rank_by": "rating", "min_rating": 3.2}, {"tag": "old", "fair": False}]
)
def test_a_view_agrees_with_the_tables(model, user, query):
    view, columns = model.for_user(user), ("item", "prediction", "source")
    listed = [(each.item, each.prediction, each.source) for each in view.recommend(5, **query)]
    assert listed == model.recommend(user, 5, **query).select(columns).rows()
    predicted = model.predict(pl.DataFrame({"user": user, "item": ["i004", "new"]}))
    assert (
        view.predict(["i004", "new"])
        == predicted.select("item", "prediction", "base", "source").rows()
    )


def test_excluded_and_newly_rated_items_leave_the_list(model):
    first, second, *rest = (each.item for each in model.for_user("u001").recommend(5))
    view = model.for_user("u001", ratings={first: 5, "unknown": 1})
    assert [each.item for each in view.recommend(3, exclude=[second, "unknown"])] == rest


def test_unavailable_items_leave_every_kind_of_list(model):
    first, *rest = model.recommend("u001", 4)["item"]
    limited = model.without_items([first, "unknown"])
    assert [each.item for each in limited.for_user("u001").recommend(3)] == rest
    for candidates in (None, all_pairs(DATA)):
        assert limited.recommend("u001", 3, candidates=candidates)["item"].to_list() == rest
    assert model.recommend("u001", 1)["item"][0] == first


def test_a_newcomer_gets_their_groups_step(model):
    def moves(**attributes):
        view = model.for_user("new", ratings=ratings_of("u001"), attributes=attributes)
        assert not {each.item for each in view.recommend(50)} & set(ratings_of("u001"))
        assert {each.source for each in view.predict(ITEMS)} == {"model"}
        return np.array([each.prediction - each.base for each in view.predict(ITEMS)])

    steps = model.report["method"]["steps"]
    assert steps["a"] != steps["b"]
    for team, step in steps.items():
        np.testing.assert_allclose(moves(team=team.upper()), step * moves(), atol=1e-12)


@pytest.mark.parametrize(("method", "group"), [("calibrated", "team"), ("perturb", "user")])
@pytest.mark.parametrize("base", RECOMMENDERS)
def test_an_erased_user_leaves_neither_id_nor_rating(base, method, group):
    given, mark = tables(), 3.123456789
    secret = pl.DataFrame({"user": "secret-id", "item": ITEMS[:9], "rating": mark})
    given["ratings"] = pl.concat([given["ratings"].drop("timestamp"), secret])
    model = FairRecommender(base, group=group, method=method, k=3, folds=2).fit(
        equirec.load(**given)
    )
    traces = b"secret-id", np.float64(mark).tobytes(), np.float32(mark).tobytes()
    assert all(trace in model.to_bytes() for trace in traces[:2])

    smaller = model.without_users(["secret-id", "never-seen"])

    assert not any(trace in smaller.to_bytes() for trace in traces)
    assert (model.knows("secret-id"), smaller.knows("secret-id")) == (True, False)
    assert set(smaller.recommend("secret-id")["source"]) == {"fallback"}
    if base in ("als", "bayes", "baseline", "content"):
        assert_frame_equal(smaller.predict(all_pairs(DATA)), model.predict(all_pairs(DATA)))


def test_a_model_with_everyone_erased_still_answers(model):
    empty = FairRecommender.from_bytes(model.without_users(DATA.user_ids).to_bytes())
    assert len(empty.for_user("u001").recommend(3)) == len(empty.recommend("u001", 3)) == 3


@pytest.mark.parametrize(
    ("stored", "asked"),
    [("{}".format, int), ("{}".format, np.float64), ("e\u0301{}".format, "\xe9{}".format)],
)
def test_every_call_matches_ids_as_the_reader_does(stored, asked):
    ids = pl.col("user", "item").str.slice(1).cast(int).map_elements(stored, pl.String)
    model = FairRecommender(group="50-50", folds=2).fit(tables()["ratings"].with_columns(ids))
    listed = model.recommend(stored(7), 3)["item"].to_list()
    first = asked(int(listed[0].lstrip("e\u0301")))
    assert model.knows(asked(7))
    assert not model.without_users(asked(7)).knows(stored(7))
    assert model.without_items(first).recommend(asked(7), 2)["item"].to_list() == listed[1:]
    view = model.for_user(asked(7))
    assert [each.item for each in view.recommend(2, exclude=[first])] == listed[1:]
    assert [each.item for each in view.recommend(2, exclude=listed[0])] == listed[1:]
    assert view.predict([first])[0].source == "model"
    assert model.predict({"user": [asked(7)], "item": [first]})["source"][0] == "model"
    assert model.for_user(asked(999), ratings={first: 5}).recommend(1)[0].source == "model"


@pytest.mark.parametrize("rating", [float("nan"), float("inf"), "good", None])
def test_a_newcomers_rating_must_be_a_number(model, rating):
    with pytest.raises(equirec.InputError, match="The rating of 'i001' must be a number"):
        model.for_user("new", ratings={"i001": rating})


def test_a_table_is_not_taken_for_ids(model):
    with pytest.raises(equirec.InputError, match="not a table"):
        model.recommend(tables()["users"].to_pandas())


def test_items_stay_unavailable_after_training_on_other_ids():
    ratings = tables()["ratings"]
    limited = equirec.Baseline().fit(ratings).without_items(["i000", "i049"])
    limited.fit(ratings.filter(pl.col("item") > "i046"))
    assert set(limited.recommend("new")["item"]) == {"i047", "i048"}


def test_an_attribute_that_only_an_erased_user_had_is_gone():
    given = tables()
    job = pl.col("user").replace_strict({"u001": "astronaut"}, default=pl.col("team"))
    data = equirec.load(**given | {"users": given["users"].with_columns(job=job)})
    model = FairRecommender(group="team", folds=2).fit(data)
    assert b"astronaut" in model.to_bytes()
    smaller = model.without_users("u001")
    assert b"astronaut" not in smaller.to_bytes()
    assert list(smaller.report["attributes"]["job"]["fair"]["groups"]) == ["a", "b"]
