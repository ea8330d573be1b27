"""One user at a time, newcomers, and erasure."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import equirec
from equirec import FairRecommender
from equirec.recommenders import RECOMMENDERS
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
