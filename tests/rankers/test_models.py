"""Each ranker and its kernels, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from equirec.arrays import Rows
from equirec.compute.ranking.shortlist import Barred
from equirec.compute.ranking.sparse import largest_products
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.models.ranking import neighbours
from equirec.models.ranking.als import learn_affinities
from equirec.models.ranking.neighbours import Damping, NeighbourRanker, learn_similarities
from equirec.models.ranking.parts import learn_spectrum
from equirec.models.ranking.popular import learn_popularity
from equirec.models.ranking.recency import DAY, Clock, emphasis
from equirec.pipeline.ordering import best_first
from equirec.pipeline.request import Allowed
from tests.rankers.support import dense, everyone, random_history, rows

HISTORY = random_history()
HAD = dense(HISTORY)


def sparse(table):
    found = np.nonzero(table)
    starts = np.searchsorted(found[0], np.arange(len(table) + 1))
    return Rows(starts, found[1].astype(np.int32), table[found].astype(np.float32))


def unpacked(similarities):
    table = np.zeros((len(similarities.starts) - 1,) * 2)
    owners = np.arange(len(table)).repeat(np.diff(similarities.starts))
    table[owners, similarities.items] = similarities.values
    return table


def expected_similarities(had, damping):
    items, users = had.sum(axis=0).clip(1), had.sum(axis=1).clip(1)
    table = (
        (had.T / users**damping.user) @ had / np.outer(items**damping.source, items**damping.target)
    )
    np.fill_diagonal(table, 0)
    return table


@given(st.integers(0, 99), st.integers(1, 40), st.integers(1, 700), st.sampled_from([2, 4, 200]))
def test_the_largest_products_are_the_head_of_a_stable_sort(seed, size, width, levels):
    random = np.random.default_rng(seed)
    left, right = random.integers(2, size=(4, 5)), random.integers(levels, size=(5, width))
    barred, is_open = random.random((4, width)) < 0.1, random.random(width) < 0.9
    bars = Barred.of(np.arange(4), sparse(barred))
    found = largest_products(sparse(left), sparse(right), size, bars, is_open)
    for row, products in enumerate(left @ right * is_open * ~barred):
        best = np.argsort(-products, kind="stable")[: min(size, np.count_nonzero(products))]
        entries = slice(*found.starts[row : row + 2])
        assert dict(zip(found.columns[entries], found.values[entries], strict=True)) == {
            column: products[column] for column in best
        }


@given(st.integers(0, 99), st.sampled_from([1, 3, 30, 401]))
def test_lists_are_ordered_by_score_and_then_by_item(seed, n):
    random = np.random.default_rng(seed)
    items = [random.permutation(600)[:length] for length in random.choice([0, 2, 40, 600], 4)]
    starts = np.cumsum([0, *map(len, items)])
    scores = random.choice([np.nan, -np.inf, -1, 0, 0.5, 2], starts[-1])
    lists = RankedLists(starts, np.concatenate(items).astype(np.int32), scores)
    for found, own, values in zip(
        rows(best_first(lists, n)), items, rows(lists, scores), strict=True
    ):
        ranked = sorted(
            (-value, item) for item, value in zip(own, values, strict=True) if not np.isnan(value)
        )
        assert found.tolist() == [item for _, item in ranked[:n]]


@pytest.mark.parametrize(
    "damping", [Damping(0.5, 0.25, 0.5), Damping(0.8, 0.5, 1), Damping(0, 0, 0)]
)
def test_similarities_keep_the_largest_of_each_row(damping):
    found = unpacked(learn_similarities(HISTORY.pairs, {Damping(1, 0, 0): 30, damping: 12})[1])
    expected = expected_similarities(HAD, damping)
    np.testing.assert_allclose(found[found > 0], expected[found > 0], rtol=1e-5)
    np.testing.assert_allclose(np.sort(found)[:, -12:], np.sort(expected)[:, -12:], rtol=1e-5)
    assert np.count_nonzero(found, axis=1).max() == 12


def test_a_crawler_is_sampled_down(monkeypatch):
    monkeypatch.setattr(neighbours, "MOST_ITEMS_OF_A_USER", 50)
    items = np.append(np.arange(1000), [1000, 1001]).astype(np.int32)
    history = Interactions((items >= 1000).astype(np.int32), items, np.ones(1002), 2, 1002)
    lengths = np.diff(learn_similarities(history.pairs, {Damping(0, 0, 0): 200})[0].starts)
    assert 25 < np.count_nonzero(lengths[:1000]) < 75
    assert lengths[1000:].tolist() == [1, 1]


def test_every_item_of_a_long_history_keeps_some_partners():
    items = np.arange(1000, dtype=np.int32)
    history = Interactions(np.zeros_like(items), items, np.ones(1000), 1, 1000)
    lengths = np.diff(learn_similarities(history.pairs, {Damping(0, 0, 0): 200}, 50)[0].starts)
    assert 25 < lengths.min() <= lengths.max() < 75


@pytest.mark.parametrize("recency", [False, True])
def test_neighbour_scores_are_the_history_times_the_similarities(recency):
    similarities, users = (
        *learn_similarities(HISTORY.pairs, {Damping(0.5, 0.25, 0.5): 12}),
        everyone(HISTORY),
    )
    ranker, had = NeighbourRanker(similarities, HISTORY, recency), HAD.copy()
    if recency:
        had[HAD > 0] = emphasis(HISTORY)
    expected = had @ unpacked(similarities) * (1 - HAD)
    top = ranker.top(users, 5, Allowed.of(users, HISTORY))
    for user, scores in enumerate(rows(top, top.scores)):
        best = -np.sort(-expected[user])[:5]
        np.testing.assert_allclose(scores, best[best > 0], rtol=1e-5)
    np.testing.assert_array_equal(ranker.score(users, top), top.scores)


def test_the_latest_items_weigh_the_most_and_ties_the_same():
    times = np.array([5, 9, 5, 1, 7])
    users, items = np.array([0, 0, 0, 0, 1], np.int32), np.arange(5, dtype=np.int32)
    weights = emphasis(Interactions(users, items, np.ones(5), 2, 5, times))
    np.testing.assert_allclose(1 / weights - 3, [2.5, 1, 2.5, 4, 1], rtol=1e-6)


def test_popularity_counts_users_and_fades():
    np.testing.assert_array_equal(learn_popularity(HISTORY, None).scores, HAD.sum(axis=0))
    clock, latest = Clock.of(HISTORY, days=30), np.full(HAD.shape, -np.inf)
    np.maximum.at(latest, (HISTORY.users, HISTORY.items), HISTORY.times)
    expected = 0.5 ** ((clock.now - latest).clip(0) / DAY / 30)
    np.testing.assert_allclose(learn_popularity(HISTORY, clock).scores, expected.sum(axis=0))


def test_a_wrong_date_does_not_set_the_clock():
    times = HISTORY.times.copy()
    times[0], times[-1] = 0, 4 * 10**15
    wrong = Interactions(HISTORY.users, HISTORY.items, HISTORY.counts, *HAD.shape, times)
    assert Clock.of(wrong).half_life == pytest.approx(Clock.of(HISTORY).half_life, rel=0.01)
    assert abs(Clock.of(wrong).now - Clock.of(HISTORY).now) < DAY


@pytest.mark.parametrize("weight", [1.01, 9, 1000])
def test_als_users_solve_least_squares_with_the_given_weight(weight):
    ranker = learn_affinities(HISTORY.pairs, factors=7, ridge=3, weight=weight)
    items, users = ranker.items[:, :7].astype(float), everyone(HISTORY)[1:]
    for user in users[:10]:
        weights = 1 + (weight - 1) * HAD[user]
        system = items.T * weights @ items + 3 * np.eye(7)
        expected = np.linalg.solve(system, weight * HAD[user] @ items)
        np.testing.assert_allclose(ranker.users[user, :7], expected, atol=1e-4)
    scores = np.where(HAD[users], -np.inf, ranker.users[users, :7] @ items.T)
    top = ranker.top(users, 5, Allowed.of(users, HISTORY))
    np.testing.assert_allclose(top.scores.reshape(-1, 5), -np.sort(-scores)[:, :5], atol=1e-5)


def test_the_spectrum_holds_the_leading_singular_vectors():
    items, users = HAD.sum(axis=0).clip(1), HAD.sum(axis=1).clip(1)
    exact = np.linalg.svd(HAD / np.sqrt(np.outer(users, items)))[2]
    vectors = learn_spectrum(HISTORY.pairs, 0, 16) * np.sqrt(items)[:, None]
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(16), atol=1e-3)
    assert np.linalg.norm(exact[:4] @ vectors, axis=1).min() > 0.99
    assert np.linalg.norm(exact[:4] @ vectors[:, :4], axis=1).min() > 0.9
