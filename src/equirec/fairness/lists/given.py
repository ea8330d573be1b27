"""The fair order of given candidates, which may hold new items, for users who may be new."""

from typing import Any, NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.parallel import map_blocks
from equirec.data.ranked import RankedLists
from equirec.models.ranking.ranker import USERS_IN_A_BLOCK, Allowed
from equirec.models.ranking.sources import Rescored
from equirec.pipeline.ordering import best_entries, filtered, permitted, rows_of
from equirec.pipeline.top_n.trained import ListScorer


class Ordered(NamedTuple):
    """The lists stand end to end. `entries` are places in the given candidates."""

    lengths: Ints
    entries: Ints
    scores: Floats
    is_fallback: Mask


def order_given(
    scorer: ListScorer,
    users: Ints,
    lists: RankedLists,
    n: int,
    allowed: Allowed,
    keep_order: bool = False,
) -> Ordered:
    """Row r of `lists` belongs to `users[r]`. `allowed.is_open` has a last entry for new items."""

    def block(start: int, stop: int) -> Ordered:
        first, last = lists.starts[start], lists.starts[stop]
        scores = None if lists.scores is None else lists.scores[first:last]
        part = RankedLists(lists.starts[start : stop + 1] - first, lists.items[first:last], scores)
        rows = slice(start, stop)
        found = _order(scorer, users[rows], part, n, allowed.of_rows(rows), keep_order)
        return found._replace(entries=found.entries + first)

    if len(users) <= USERS_IN_A_BLOCK:
        return _order(scorer, users, lists, n, allowed, keep_order)
    blocks = map_blocks(block, len(users), USERS_IN_A_BLOCK)
    return Ordered(*map(np.concatenate, zip(*blocks, strict=True)))


def _order(
    scorer: ListScorer, users: Ints, lists: RankedLists, n: int, allowed: Allowed, keep_order: bool
) -> Ordered:
    # Closed items go only after scoring, so that closing one moves no other.
    is_free = permitted(lists, allowed.barred, np.ones_like(allowed.is_open))
    lists = filtered(lists, is_free)
    pricing: Any = scorer.adjustment
    is_given = isinstance(scorer.ranker, Rescored) and scorer.ranker.weights is None
    if keep_order and pricing is not None and not is_given:
        scores, is_fallback = pricing.keep_order(users, lists), np.zeros(len(lists), np.bool_)
    else:
        scores, is_fallback = _scores(scorer, users, lists)
    scores[~allowed.is_open[lists.items]] = np.nan
    # A tie keeps the given order.
    places = np.arange(len(lists), dtype=np.int32)
    starts, best = best_entries(RankedLists(lists.starts, places, scores), min(n, len(lists) + 1))
    entries = is_free.nonzero()[0][best]
    return Ordered(starts[1:] - starts[:-1], entries, scores[best], is_fallback[best])


def _scores(scorer: ListScorer, users: Ints, lists: RankedLists) -> tuple[Floats, Mask]:
    ranker, rows = scorer.ranker, rows_of(lists)
    if isinstance(ranker, Rescored):
        scores = ranker.score(users, lists)
        if scorer.adjustment is not None:
            scores = scorer.adjustment.rescore(ranker, users, lists.scored(scores))
        return scores, ~ranker.has_evidence(users, lists)
    # What the model has no evidence on follows the rest, by popularity.
    scores, lowest = scorer.score(users[rows], lists.items), np.ones(len(users))
    np.fmin.at(lowest, rows, scores)
    shares = np.where(lists.items < 0, 0, scorer.fallback.shares[lists.items])
    behind = lowest[rows] - (1 - shares) * abs(lowest[rows])
    return np.where(np.isnan(scores), behind, scores), np.isnan(scores)
