import numpy as np
import pytest
from sklearn import metrics

from equirec.data.ratings import Ratings
from equirec.measures import lists


def relevant_ratings(liked):
    users, items = np.array(np.nonzero(liked), np.int32)
    return Ratings(users, items, np.ones(len(users)), *liked.shape)


def test_ndcg_matches_scikit_learn():
    random = np.random.default_rng(0)
    scores = random.random((50, 40))
    liked = random.random((50, 40)) < random.uniform(0.1, 0.5, (50, 1))
    liked[:, 0] = True
    found = lists.hits(np.arange(50), np.argsort(-scores)[:, :10], relevant_ratings(liked))
    expected = metrics.ndcg_score(liked, scores, k=10)
    assert lists.ndcg(found, liked.sum(axis=1)).mean() == pytest.approx(expected)


def test_padding_is_no_hit_and_a_user_who_liked_nothing_has_no_figure():
    liked = np.array([[1, 0, 1, 1], [0, 1, 0, 0], [0, 0, 0, 0]])
    # User 1's padding, -1, would be the key of user 0's last item.
    listed = np.array([[2, 1], [1, -1], [3, 0]])
    found = lists.hits(np.arange(3), listed, relevant_ratings(liked))
    counts = liked.sum(axis=1)
    np.testing.assert_allclose(lists.precision(found, counts), [0.5, 0.5, np.nan])
    np.testing.assert_allclose(lists.recall(found, counts), [1 / 3, 1, np.nan])
    assert np.isnan(lists.ndcg(found, counts)[2])
    assert not lists.hits(np.arange(3), listed, relevant_ratings(liked * 0)).any()


def test_auc_matches_scikit_learn_with_ties_and_in_any_order():
    random = np.random.default_rng(0)
    users, scores = random.integers(10, size=600), random.integers(6, size=600).astype(np.float32)
    relevant = (random.random(600) < 0.3) & (users != 9)
    expected = [metrics.roc_auc_score(relevant[users == u], scores[users == u]) for u in range(9)]
    measured = lists.user_auc(users, relevant, scores, 11)
    np.testing.assert_allclose(measured, [*expected, np.nan, np.nan])


def test_coverage_and_change_ignore_order_and_padding():
    before = np.array([[0, 1, 2], [3, 4, -1], [-1, -1, -1]])
    after = np.array([[2, 1, 0], [3, 7, -1], [-1, -1, -1]])
    np.testing.assert_array_equal(lists.changed_share(before, after), [0, 0.5, np.nan])
    assert lists.coverage(after, 10) == 0.5


def test_map_mrr_and_novelty_by_their_definitions():
    random = np.random.default_rng(0)
    liked, had = random.random((2, 50, 40)) < 0.15
    liked[:, 0], had[:, 1], had[0] = True, False, False
    listed = np.argsort(random.random((50, 40)))[:, :10]
    found, counts = lists.hits(np.arange(50), listed, relevant_ratings(liked)), liked.sum(axis=1)
    ranks = [np.flatnonzero(row) + 1 for row in found]
    precisions = [sum(n / rank for n, rank in enumerate(each, 1)) for each in ranks]
    np.testing.assert_allclose(lists.average_precision(found, counts), precisions / counts)
    firsts = [1 / each[0] if len(each) else 0 for each in ranks]
    np.testing.assert_allclose(lists.reciprocal_rank(found, counts), firsts)
    surprise = np.log2(had.any(axis=1).sum() / had.sum(axis=0).clip(1))
    np.testing.assert_allclose(
        lists.novelty(listed, relevant_ratings(had)), surprise[listed].mean(axis=1)
    )
