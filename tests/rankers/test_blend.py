"""The blend's steps, against plain NumPy and SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

import equirec
from equirec.compute.ranking.signals import ALS, LOG_USERS, OWN, POPULARITY
from equirec.data.ranked import RankedLists
from equirec.data.splits import split_interactions
from equirec.models.ranking import blend as mixing
from equirec.models.ranking.blend import BlendRanker
from equirec.models.ranking.candidates import RIDGE, fit_weights
from equirec.models.ranking.parts import learn_parts
from equirec.models.ranking.recency import emphasis
from equirec.models.ranking.recommenders import RANKERS, Blend, ImplicitALS
from equirec.models.ranking.signals import SignalPart
from equirec.models.ranking.sources import outside_signals, scaled_scores
from equirec.pipeline.ordering import entries_in, rows_of
from equirec.pipeline.request import Allowed, Query, Request
from equirec.pipeline.stages import Pipeline
from tests.rankers.support import dense, everyone, random_history, rows
from tests.rankers.test_models import unpacked

PAST, LATER = split_interactions(random_history(), 0.2, "random", 0)
USERS, HAD = everyone(PAST), dense(PAST)
SIZE = 30


class Hints(SignalPart):
    """Twenty signals, which take two more vectors. Only the last knows what users chose later."""

    names = tuple(f"hint {number}" for number in range(20))

    def write(self, users, lists, signals):
        owners = users.positions[rows_of(lists)]
        signals[:] = (owners[:, None] + lists.items[:, None] * np.arange(20)) % 7
        signals[:, -1] = LATER.pairs.holds(owners, lists.items)


@pytest.fixture(scope="module", params=[(), (Hints(),)], ids=["16 signals", "36 signals"])
def parts(request):
    return replace(learn_parts(PAST, candidates=SIZE, neighbours=20), more=request.param)


@pytest.fixture(scope="module")
def found(parts):
    return parts.describe(USERS)[0]


def features(found):
    signals, levels = found.signals.astype(float), found.activity[rows_of(found.lists), None]
    table = np.hstack((signals, signals * signals[:, [LOG_USERS]], signals * levels))
    return table.reshape(len(found.users), SIZE, -1)


def test_signals_are_the_roots_of_each_parts_scaled_scores(parts, found):
    emphasised, broad, close = HAD.copy(), unpacked(parts.broad), unpacked(parts.close)
    emphasised[HAD > 0] = emphasis(PAST)
    spectrum, counts = parts.spectrum.astype(float), HAD.sum(axis=0)
    scores = [
        *(HAD @ broad, HAD @ broad**2, emphasised @ broad**2),
        *(HAD @ close**2, emphasised @ close**2),
        parts.affinities.users[:-1] @ parts.affinities.items.T,
        HAD @ spectrum @ spectrum.T * counts,
        HAD @ spectrum[:, :16] @ spectrum[:, :16].T * counts,
        np.tile(parts.popularity.scores, (len(HAD), 1)),
    ]
    items, lanes = found.lists.items.reshape(-1, SIZE), [*range(OWN), *range(ALS, POPULARITY + 1)]
    assert not np.take_along_axis(HAD, items, 1).any()
    for lane, table in zip(lanes, scores, strict=True):
        own = np.take_along_axis(table, items, 1).clip(0)
        norms = ((own**4).sum(axis=1, keepdims=True) / 10) ** 0.25
        squares = found.signals[:, lane].reshape(own.shape) ** 2
        np.testing.assert_allclose(squares, own / norms.clip(1e-12), atol=1e-3)


def test_chances_are_a_softmax(found):
    weights = np.random.default_rng(0).normal(size=(3, found.signals.shape[1])).astype(np.float32)
    expected = softmax(features(found) @ weights.ravel(), axis=1)
    np.testing.assert_allclose(found.chances(weights).scores, expected.ravel(), rtol=1e-3)


def test_newton_finds_what_scipy_does(parts, found):
    table, hits = features(found), found.hits(LATER.pairs).reshape(-1, SIZE)
    targets, usual = hits / hits.sum(axis=1, keepdims=True).clip(1), parts.usual_weights.ravel()

    def loss(weights):
        logs, away = log_softmax(table @ weights, axis=1), weights - usual
        errors = np.exp(logs) * targets.sum(axis=1, keepdims=True) - targets
        gradient = np.einsum("uc,ucf->f", errors, table) + RIDGE * away
        return RIDGE * away @ away / 2 - np.sum(targets * logs), gradient

    best = minimize(loss, usual.astype(float), jac=True).fun
    assert loss(usual)[0] > best + 5
    assert loss(fit_weights([found], LATER.pairs, parts.usual_weights).ravel())[0] == pytest.approx(
        best, abs=0.1
    )


def test_a_list_keeps_the_signals_of_its_items_by_name(parts, found):
    ranker = BlendRanker(parts, fit_weights([found], LATER.pairs, parts.usual_weights))
    lists, details = Pipeline(ranker).run(Request(Query(3), USERS, Allowed.of(USERS, PAST)))
    places = entries_in(lists, found.lists, PAST.n_items)
    np.testing.assert_array_equal(details["signals"], found.signals[places])
    if parts.more:
        hinted = details["signals"][:, parts.signal_names.index("hint 19")] > 0
        assert np.array_equal(hinted, LATER.pairs.holds(rows_of(lists), lists.items))
        assert (
            hinted.sum() > 0.9 * found.hits(LATER.pairs).reshape(-1, SIZE).sum(1).clip(max=3).sum()
        )


def test_weights_ignore_the_feedback_of_other_users(parts, found):
    chosen = USERS % 2 == 0
    alone = fit_weights([found], LATER.take(chosen[LATER.users]).pairs, parts.usual_weights)
    np.testing.assert_array_equal(
        fit_weights([found], LATER.pairs, parts.usual_weights, chosen), alone
    )
    np.testing.assert_array_equal(
        fit_weights([found], LATER.pairs, parts.usual_weights, USERS < 0), parts.usual_weights
    )


def test_given_pairs_join_without_changing_the_others(parts, found):
    items = np.argsort(np.random.default_rng(0).random(HAD.shape))[:, :8].astype(np.int32)
    both, places = parts.describe(USERS, RankedLists(np.arange(len(USERS) + 1) * 8, items.ravel()))
    assert np.array_equal(both.lists.items[places], items.ravel())
    for user in USERS:
        assert sorted(rows(both.lists)[user]) == sorted({*rows(found.lists)[user], *items[user]})
    is_own = np.arange(len(both.lists)) < both.ends[rows_of(both.lists)]
    assert np.array_equal(both.signals[is_own], found.signals)
    own = both.chances(parts.usual_weights).scores[is_own]
    assert np.array_equal(own, found.chances(parts.usual_weights).scores)


def test_an_outside_list_gives_its_ranks_and_its_scaled_scores():
    lists = RankedLists(np.array([0, 5]), np.arange(5, dtype=np.int32), np.array([9.0, 7, 5, 3, 1]))
    ranks, scores = outside_signals(lists).T
    np.testing.assert_allclose(ranks, 2 / np.log2([2, 3, 4, 5, 6]), rtol=1e-6)
    assert scores.tolist() == [1, 0.75, 0.5, 0.25, 0]


def test_outside_scores_that_cannot_be_scaled_follow_the_usual_ones():
    scores = np.array([4, 2, 1, 1, 0, -3, 1, 2, 0, 5, 5, 5, 3, np.nan, 1])
    lists = RankedLists(np.array([0, 3, 3, 6, 9, 12, 15]), np.arange(15, dtype=np.int32), scores)
    scaled, usual = [1, 0.5, 0.25, 1, 0.75, 0], [0.9, 0.6, 0.6 * np.log2(3) / 2]
    np.testing.assert_allclose(scaled_scores(lists), scaled + 9 * [np.nan])
    np.testing.assert_allclose(scaled_scores(lists, np.array(usual[:2])), scaled + 3 * usual)


def test_an_items_best_users_have_the_most_of_its_neighbours(parts):
    items = np.array([40, 0, 7], np.int32)
    lists = parts.best_users(items, 4)
    closest = unpacked(parts.close)
    closest[closest < np.sort(closest)[:, [-8]]] = 0
    closeness = closest @ (HAD.T / np.sqrt(HAD.sum(axis=1).clip(1))) * (1 - HAD.T)
    for item in items:
        best = -np.sort(-closeness[item])[:4]
        users = rows_of(lists)[lists.items == item]
        np.testing.assert_allclose(-np.sort(-closeness[item, users]), best[best > 0], rtol=1e-5)


def test_the_blend_matches_its_best_part_and_beats_popularity():
    past, later = split_interactions(random_history(1, 600, 300, times=False), 0.2, "random", 0)
    users, hits = everyone(past), {}
    for name, kind in RANKERS.items():
        top = kind().learn(past, 0).top(users, 10, Allowed.of(users, past))
        hits[name] = later.pairs.holds(users[rows_of(top)], top.items).sum()
    assert hits["blend"] > 0.98 * max(hits.values())
    assert hits["blend"] > 1.5 * hits["popular"]


def in_sessions(users=500, items=200):
    """Each user has six genres in turn, so that the latest say much of the next and little else."""
    random = np.random.default_rng(0)
    genres = np.argsort(random.random((users, items // 10)))[:, :6, None]
    chosen = (10 * genres + np.argsort(random.random((users, 6, 10)))[:, :, :7]).reshape(users, -1)
    table = {"user": np.arange(users).repeat(42), "item": chosen.ravel()}
    times = np.tile(1_600_000_000 + 60 * np.arange(42), users)
    return equirec.load(table | {"timestamp": times, "count": np.arange(42 * users) % 2 + 1})


def test_it_leads_als_by_time_and_without_recency_keeps_near_it_on_a_random_split():
    def found(model, split):
        past, later = split_interactions(in_sessions().history, 0.1, split, 1)
        top = model.learn(past, 0).top(everyone(past), 10, Allowed.of(everyone(past), past))
        return later.pairs.holds(rows_of(top), top.items).sum()

    assert found(Blend(recency=False), "random") > 0.9 * found(ImplicitALS(), "random")
    assert found(Blend(), "time") > 1.2 * found(ImplicitALS(), "time")


@pytest.mark.parametrize(("split", "is_used"), [("random", False), ("time", True)])
def test_the_base_of_a_run_uses_recency_only_if_it_is_judged_by_time(split, is_used):
    model = equirec.Reranker("item-knn", split=split).fit(in_sessions(60))
    assert model.trained.ranker.base.recency is is_used


@pytest.mark.parametrize("times", [True, False])
def test_with_repeats_it_learns_that_users_come_back(times):
    history = random_history(times=times)
    users = everyone(history)
    top = Blend(repeats=True).learn(history, 0).top(users, 1, Allowed.of(users, history, True))
    assert history.pairs.holds(users, top.items).mean() > 0.9


def test_a_small_hidden_share_is_folded_in_without_a_second_training(monkeypatch):
    monkeypatch.setattr(mixing, "USERS_TO_LEARN_FROM", 4)
    monkeypatch.setattr(mixing, "_MOST_USERS", 4)
    sizes = []
    ranker = mixing.learn_blend(PAST, lambda shown: sizes.append(len(shown)) or learn_parts(shown))
    assert len(sizes) == 1
    assert sizes[0] < len(ranker.parts.history) == len(PAST)
    assert not ranker.parts.describe(USERS)[0].hits(PAST.pairs).any()
