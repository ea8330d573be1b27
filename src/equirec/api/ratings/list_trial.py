"""Lists made without the held-out ratings, so that those can judge them."""

from dataclasses import replace

import numpy as np

from equirec.arrays import Ints
from equirec.compute.ranking.shortlist import Barred
from equirec.compute.workers import Workers
from equirec.data.ratings import Ratings
from equirec.evaluation.ratings.lists import HeldOutLists
from equirec.measures.lists import user_auc
from equirec.pipeline.holder import NO_ITEMS
from equirec.pipeline.query import Query
from equirec.pipeline.ratings.lists import Lister
from equirec.pipeline.ratings.scorer import Scorer

RELEVANT_FROM = 0.75
"""How far up the scale a held-out rating must be for its item to count as a hit."""
MAX_USERS = 20_000
_RIVALS_PER_USER = 30


def try_lists(
    scorer: Scorer, seen: Ratings, unseen: Ratings, seed: int, workers: Workers
) -> HeldOutLists | None:
    """Base, fair and popular top 10s for the users who have a relevant held-out item, or some."""
    random, scale = np.random.default_rng([seed, 3]), scorer.rater.baseline.scale
    relevant = unseen.take(unseen.values >= scale.low + (RELEVANT_FROM - 1e-9) * scale.span)
    users = np.flatnonzero(relevant.user_counts).astype(np.int32)
    if not len(users):
        return None
    if len(users) > MAX_USERS:
        users = np.sort(random.choice(users, MAX_USERS, replace=False))
        relevant = relevant.take(np.isin(relevant.users, users))
    barred = Barred.of(users, seen.by_user)
    scorers = {"base": replace(scorer, adjustment=None), "fair": scorer}
    lists = {
        variant: Lister(each, Query(), NO_ITEMS).top_on(workers, users, barred).items
        for variant, each in scorers.items()
    }
    lists["popular"] = _most_rated(seen, users, lists["fair"].shape[1])

    # An item that nobody rated is too easy to outrank.
    rated = np.flatnonzero(seen.item_counts + unseen.item_counts).astype(np.int32)
    rival_users = users.repeat(_RIVALS_PER_USER)
    rivals = rated[random.integers(len(rated), size=len(rival_users), dtype=np.int32)]
    unrated = ~(seen.holds(rival_users, rivals) | unseen.holds(rival_users, rivals))
    pair_users = np.concatenate((relevant.users, rival_users[unrated]))
    pair_items = np.concatenate((relevant.items, rivals[unrated]))
    base, fair, _ = scorer.predict(pair_users, pair_items)
    scores = {
        "base": scorer.relevance(pair_users, pair_items, base),
        "fair": scorer.relevance(pair_users, pair_items, fair),
        "popular": seen.item_counts[pair_items].astype(float),
    }
    is_relevant = np.arange(len(pair_users)) < len(relevant)
    auc = {
        variant: user_auc(pair_users, is_relevant, each, seen.n_users)[users]
        for variant, each in scores.items()
    }
    return HeldOutLists(users, lists, relevant, auc)


def _most_rated(seen: Ratings, users: Ints, n: int) -> Ints:
    """For each user, the `n` items with the most ratings that they have not rated."""
    order = np.argsort(-seen.item_counts, kind="stable")[: np.count_nonzero(seen.item_counts)]
    lists, filled = np.full((len(users), n), -1, np.int32), np.zeros(len(users), np.intp)
    for start in range(0, len(order), 2 * n):
        if not len(rows := np.flatnonzero(filled < n)):
            break
        items = order[start : start + 2 * n].astype(np.int32)
        is_new = ~seen.holds(users[rows].repeat(len(items)), np.tile(items, len(rows)))
        is_new = is_new.reshape(len(rows), -1)
        places = filled[rows, None] + is_new.cumsum(axis=1) - 1
        row, column = np.nonzero(is_new & (places < n))
        lists[rows[row], places[row, column]] = items[column]
        filled[rows] += is_new.sum(axis=1)
    return lists
