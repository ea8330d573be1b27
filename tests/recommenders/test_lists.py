import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy.stats import norm

import equirec
from equirec.compute.algebra.products import widen
from equirec.compute.ranking.shortlist import Barred, shortlist
from equirec.models.ranking.als import learn_affinities
from tests.examples import all_pairs, dataset, random_ratings

DATA = dataset(n_users=700, n_items=400, density=0.1)


@pytest.fixture(scope="module")
def model():
    return equirec.ALS().fit(DATA)


@given(
    st.integers(0, 10_000), st.integers(1, 60), st.integers(1, 300), st.sampled_from([3, 10_000])
)
def test_a_shortlist_is_the_head_of_a_stable_sort(seed, size, n_items, levels):
    rated = random_ratings(seed, 5, n_items)
    keys = np.random.default_rng(seed).integers(-levels, levels, (5, n_items)).astype(float)
    columns = np.full((5, size), -1, np.int32)
    barred, closed = Barred.of(np.arange(5), rated.by_user), np.array([n_items - 1], np.int32)

    shortlist(widen(keys), n_items, *barred, closed, closed[:0], columns)

    keys[rated.users, rated.items] = keys[:, -1] = -np.inf
    for found, row in zip(columns, keys, strict=True):
        expected = [item for item in np.argsort(-row, kind="stable")[:size] if row[item] > -np.inf]
        assert found[found >= 0].tolist() == sorted(expected)


@pytest.mark.parametrize("rank_by", ["relevance", "rating"])
def test_lists_match_plain_numpy(model, rank_by):
    lists = model.recommend(n=10, rank_by=rank_by)
    scores = model.predict(all_pairs(DATA))["prediction"].to_numpy().reshape(700, 400).copy()
    if rank_by == "relevance":
        ranker = learn_affinities(DATA.ratings)
        affinity = ranker.users[:-1] @ ranker.items.T
        affinity[DATA.ratings.users, DATA.ratings.items] = 0
        affinity[affinity < np.sort(affinity)[:, [-100]]] = 0
        scores = affinity * norm.cdf((scores - 3.5) / 0.9)
    scores[DATA.ratings.users, DATA.ratings.items] = -np.inf
    listed = scores[model.trained.catalogue.locate(lists)[1:3]].reshape(700, 10)
    np.testing.assert_allclose(listed, -np.sort(-scores)[:, :10], atol=1e-5)


def test_a_high_pass_mark_still_fills_the_list(model):
    passing = model.recommend(n=400).filter(pl.col("prediction") >= 3.6)
    expected = passing.group_by("user").agg(pl.len().clip(0, 4))
    found = model.recommend(n=4, min_rating=3.6).group_by("user").len()
    assert_frame_equal(found, expected, check_row_order=False)


@pytest.mark.parametrize("rank_by", ["relevance", "rating"])
def test_every_pair_as_a_candidate_gives_the_same_lists(model, rank_by):
    asked = {"users": ["u009", "u002"], "n": 5, "rank_by": rank_by, "tag": "old", "min_rating": 3}
    candidates = pl.concat([all_pairs(DATA).head(4000)] * 2)
    assert_frame_equal(model.recommend(**asked, candidates=candidates), model.recommend(**asked))


def test_candidates_may_name_strangers(model):
    candidates = pl.DataFrame({"user": ["u001", "new"], "item": ["new", "i001"]})
    lists = model.recommend(candidates=candidates)
    assert lists.select("user", "item", "source", "name").rows() == [
        ("u001", "new", "fallback", None),
        ("new", "i001", "fallback", "Song 1"),
    ]


def test_mixed_interleaves_its_parts():
    def items(kind):
        return kind().fit(DATA).recommend("u001", 8, rank_by="rating")["item"].to_list()

    turns = zip(items(equirec.Collaborative), items(equirec.Content), strict=True)
    assert items(equirec.Mixed) == list(dict.fromkeys(item for turn in turns for item in turn))[:8]


def test_numbers_match_ids_that_are_text():
    ratings = pl.DataFrame({"user": ["7", "007", "007"], "item": [1, 1, 2], "rating": [1, 3, 5]})
    model = equirec.Baseline().fit(ratings)
    assert model.recommend(7).select("user", "item").rows() == [("7", 2)]
    assert model.recommend(["007"]).is_empty()


@pytest.mark.parametrize("bad", [{"n": 0}, {"n": 2.5}, {"rank_by": "x"}, {"min_rating": np.nan}])
def test_bad_queries_are_refused(model, bad):
    with pytest.raises(equirec.InputError, match=next(iter(bad))):
        model.recommend(**bad)
