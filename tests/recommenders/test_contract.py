"""What every recommender must do. Registering a new one adds it here."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import equirec
from equirec.data.ratings import Ratings
from equirec.models.ratings import RECOMMENDERS, create
from equirec.models.ratings.predictor import Training
from tests.examples import all_pairs, dataset, tables

DATA = dataset()
PAIRS = all_pairs(DATA)
RANKINGS = pytest.mark.parametrize("rank_by", ["relevance", "rating"])


@pytest.fixture(scope="module", params=RECOMMENDERS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def model(name):
    return create(name).fit(DATA)


@pytest.fixture(scope="module")
def predictor(model):
    return model.trained.rater.model


def test_is_exported_under_its_class_name(name):
    assert getattr(equirec, RECOMMENDERS[name]).name == name


def test_predicts_each_row_in_order_and_on_the_scale(model):
    pairs = pl.concat([PAIRS.sample(200, seed=0)] * 2)
    predicted = model.predict(pairs)
    assert predicted.columns == ["user", "item", "base", "prediction", "source"]
    assert_frame_equal(predicted.select("user", "item"), pairs)
    assert predicted["prediction"].is_between(1, 5).all()


def test_a_prediction_does_not_depend_on_what_else_is_asked(model):
    assert_frame_equal(model.predict(PAIRS[77]), model.predict(PAIRS)[77], check_exact=True)


def test_strangers_get_a_marked_fallback(model):
    pairs = pl.DataFrame({"user": ["new", "u001", "new"], "item": ["i001", "new", "new"]})
    predicted = model.predict(pairs)
    assert predicted["source"].to_list() == ["fallback"] * 3
    assert predicted["prediction"][2] == pytest.approx(DATA.ratings.values.mean())


@RANKINGS
def test_a_stranger_gets_a_full_marked_list(model, rank_by):
    assert model.recommend("new", 5, rank_by=rank_by)["source"].to_list() == ["fallback"] * 5


@RANKINGS
def test_a_long_list_is_exactly_the_unrated_items(model, rank_by):
    lists = model.recommend(n=1000, rank_by=rank_by)
    unrated = PAIRS.join(tables()["ratings"], ["user", "item"], "anti")
    assert_frame_equal(lists.select("user", "item"), unrated, check_row_order=False)
    assert_frame_equal(model.predict(lists).select("prediction"), lists.select("prediction"))


@RANKINGS
def test_a_short_list_is_the_head_of_a_long_one(model, rank_by):
    long = model.recommend(n=1000, rank_by=rank_by).filter(pl.col("rank") <= 3)
    assert_frame_equal(model.recommend(n=3, rank_by=rank_by), long)


@RANKINGS
def test_the_pass_mark_and_the_tag_filter_lists(model, rank_by):
    lists = model.recommend(n=1000, rank_by=rank_by, min_rating=3.3, tag="CALM")
    calm = tables()["items"].filter(pl.col("tags").str.contains("calm"))["item"].to_list()
    expected = model.recommend(n=1000).filter(
        pl.col("prediction") >= 3.3, pl.col("item").is_in(calm)
    )
    assert len(expected)
    assert_frame_equal(lists.drop("rank"), expected.drop("rank"), check_row_order=False)


def test_nothing_asked_gives_an_empty_table(model):
    assert model.recommend([]).columns == ["user", "rank", "item", "prediction", "source", "name"]
    assert model.predict(PAIRS.clear()).is_empty()


def test_row_order_and_threads_change_nothing(name, monkeypatch):
    given = tables(n_users=1500, n_items=300)
    answers = []
    for threads in (1, 3):
        monkeypatch.setenv("EQUIREC_THREADS", str(threads))
        shuffled = {
            key: table.sample(fraction=1, shuffle=True, seed=threads)
            for key, table in given.items()
        }
        answers.append(create(name).fit(equirec.load(**shuffled)).recommend(n=3))
    assert_frame_equal(*answers, check_exact=True)


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-10, 10), (0, 100)])
def test_rescaled_ratings_give_rescaled_predictions(name, model, low, high):
    given = tables()
    step = (high - low) / 4
    given["ratings"] = given["ratings"].with_columns((pl.col("rating") - 1) * step + low)
    rescaled = create(name).fit(equirec.load(**given)).predict(PAIRS)["prediction"]
    np.testing.assert_allclose(
        (rescaled - low) / step + 1, model.predict(PAIRS)["prediction"], atol=2e-3
    )


def test_awkward_users_and_items_stay_finite(name):
    given = tables()
    everything = given["items"].select(user=pl.lit("all"), item="item", rating=4.0)
    given["ratings"] = pl.concat([given["ratings"].drop("timestamp"), everything])
    given["items"] = given["items"].with_columns(pl.when(pl.col("item") > "i005").then("tags"))
    data = equirec.load(**given)
    model = create(name).fit(data)
    assert model.predict(all_pairs(data))["prediction"].is_between(1, 5).all()
    assert model.recommend("all").is_empty()


@pytest.mark.parametrize("size", [1, 30])
def test_ratings_that_are_all_equal_predict_that_value(name, size):
    given = tables()
    given["ratings"] = given["ratings"].head(size).with_columns(rating=4.0)
    model = create(name).fit(equirec.load(**given, scale=(1, 5)))
    np.testing.assert_allclose(model.predict(PAIRS)["prediction"], 4)
    assert len(model.recommend("u100")) == 10


def test_rows_agree_with_pairs(predictor):
    users, n_items = np.array([5, 0, 77], np.int32), DATA.ratings.n_items
    pairs = predictor.predict(users.repeat(n_items), np.tile(np.arange(n_items, dtype=np.int32), 3))
    np.testing.assert_allclose(predictor.predict_rows(users, n_items).ravel(), pairs, atol=1e-5)


def test_a_folded_in_user_is_much_like_a_trained_one(name, predictor):
    ratings = DATA.ratings
    kept = np.arange(ratings.n_users) >= 10
    without = create(name).learn(Training(ratings.keep_users(kept), DATA.tags, DATA.scale))
    users, items = np.indices((10, ratings.n_items), np.int32).reshape(2, -1)
    folded = without.fold_in(ratings.keep_users(~kept)).predict(users, items)
    assert np.nanmean(np.abs(folded - predictor.predict(users, items))) < 0.2


def test_a_newcomer_without_ratings_gives_nothing_to_go_on(predictor):
    none, first = np.empty(0, np.int32), np.zeros(1, np.int32)
    empty = Ratings(none, none, np.empty(0), 1, DATA.ratings.n_items)
    assert np.isnan(predictor.fold_in(empty).predict(first, first)).all()


def test_dropping_a_user_closes_up_positions(predictor):
    items = np.arange(DATA.ratings.n_items, dtype=np.int32)
    smaller = predictor.keep_users(np.arange(DATA.ratings.n_users) != 3)
    before, after = predictor.predict(items * 0 + 9, items), smaller.predict(items * 0 + 8, items)
    np.testing.assert_allclose(after, before, atol=0.25)


def test_asking_before_training_says_so(name):
    with pytest.raises(equirec.InputError, match="fit first"):
        create(name).predict(PAIRS)
