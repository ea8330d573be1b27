"""Lists made without the held-out ratings, so that those can judge them."""

from dataclasses import replace

import numpy as np

from equirec.compute.workers import Workers
from equirec.data.ratings import Ratings
from equirec.evaluation.lists import ListTrial
from equirec.measures.lists import user_auc
from equirec.serving.lists import NO_ITEMS, Barred, Lister
from equirec.serving.query import Query
from equirec.serving.scorer import Scorer

RELEVANT_FROM = 0.75
"""How far up the scale a held-out rating must be for its item to count as a hit."""
MAX_USERS = 20_000
_RIVALS_PER_USER = 30


def try_lists(
    scorer: Scorer, seen: Ratings, unseen: Ratings, seed: int, workers: Workers
) -> ListTrial | None:
    """Base and fair top 10s for the users who have a relevant held-out item, or for a sample."""
    random, scale = np.random.default_rng([seed, 3]), scorer.rater.baseline.scale
    relevant = unseen.take(unseen.values >= scale.low + (RELEVANT_FROM - 1e-9) * scale.span)
    users = np.flatnonzero(relevant.user_counts).astype(np.int32)
    if not len(users):
        return None
    if len(users) > MAX_USERS:
        users = np.sort(random.choice(users, MAX_USERS, replace=False))
        relevant = relevant.take(np.isin(relevant.users, users))
    barred = Barred.rated_by(users, seen)
    scorers = {"base": replace(scorer, adjustment=None), "fair": scorer}
    lists = {
        variant: Lister(each, Query(), NO_ITEMS).top_on(workers, users, barred).items
        for variant, each in scorers.items()
    }

    rival_users = users.repeat(_RIVALS_PER_USER)
    rivals = random.integers(scorer.n_items, size=len(rival_users), dtype=np.int32)
    unrated = ~(seen.holds(rival_users, rivals) | unseen.holds(rival_users, rivals))
    pair_users = np.concatenate((relevant.users, rival_users[unrated]))
    pair_items = np.concatenate((relevant.items, rivals[unrated]))
    base, fair, _ = scorer.predict(pair_users, pair_items)
    is_relevant, auc = np.arange(len(pair_users)) < len(relevant), {}
    for variant, predictions in (("base", base), ("fair", fair)):
        scores = scorer.relevance(pair_users, pair_items, predictions)
        auc[variant] = user_auc(pair_users, is_relevant, scores, seen.n_users)[users]
    return ListTrial(users, lists, relevant, auc)
