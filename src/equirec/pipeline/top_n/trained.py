"""A trained ranker with its ids, and its lists by position: adjusted, and filled up if short."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.parallel import map_blocks
from equirec.compute.ranking.shortlist import Barred
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.models.ranking.popular import Popularity
from equirec.models.ranking.ranker import USERS_IN_A_BLOCK, Allowed, Ranker, block_size
from equirec.pipeline.adjustment import ListAdjustment
from equirec.pipeline.catalogue import Catalogue
from equirec.pipeline.holder import keep_users_of
from equirec.pipeline.ordering import (
    best_first,
    entries_in,
    filtered,
    joined,
    places_of,
    rows_of,
    stacked,
)
from equirec.storable import storable


class Served(NamedTuple):
    """Lists, best first, and which of their entries come from the fallback."""

    lists: RankedLists
    is_fallback: Mask

    @classmethod
    def stacked(cls, blocks: list["Served"]) -> "Served":
        if len(blocks) == 1:
            return blocks[0]
        marks = [np.empty(0, np.bool_), *(block.is_fallback for block in blocks)]
        return cls(stacked([block.lists for block in blocks]), np.concatenate(marks))


@dataclass(frozen=True)
class ListScorer:
    """A ranker, its adjustment and its fallback. Only the users in `is_known` have a history."""

    ranker: Ranker
    adjustment: ListAdjustment | None
    fallback: Popularity
    is_known: Mask
    """It ends with one more False, for the position -1."""

    def top(self, users: Ints, n: int, allowed: Allowed) -> Served:
        known = self.is_known[users]
        asked, limits = (users, allowed) if known.all() else (users[known], allowed.of_rows(known))
        if self.adjustment is None:
            lists = self.ranker.candidates(asked, n, limits)
        else:
            lists = self._adjusted(asked, self.ranker.shortlist(asked, n, limits))
        lists = best_first(lists, n)
        if len(lists) == n * len(users):
            return Served(lists, np.zeros(len(lists), np.bool_))
        lists = replace(lists, starts=lists.starts[np.append(0, known.cumsum())])
        return self._filled(users, lists, n, allowed)

    def score(self, users: Ints, items: Ints) -> Floats:
        """A score for each pair, on threads; NaN where there is nothing to go on."""
        usable = np.flatnonzero(self.is_known[users] & (items >= 0))
        usable = usable[np.argsort(users[usable], kind="stable")]
        asked, firsts = np.unique(users[usable], return_index=True)
        starts, scores = np.append(firsts, len(usable)), np.full(len(users), np.nan)

        def block(start: int, stop: int) -> None:
            pairs = usable[starts[start] : starts[stop]]
            lists = RankedLists(starts[start : stop + 1] - starts[start], items[pairs])
            lists = replace(lists, scores=self.ranker.score(asked[start:stop], lists))
            scores[pairs] = self._adjusted(asked[start:stop], lists).scores

        map_blocks(block, len(asked), USERS_IN_A_BLOCK)
        return scores

    def fold_in(self, newcomers: Interactions, codes: Ints) -> "ListScorer":
        """A scorer whose users are those of `newcomers`, in the groups that `codes` gives."""
        adjustment = self.adjustment and self.adjustment.fold_in(newcomers.pairs, codes)
        return ListScorer(
            self.ranker.fold_in(newcomers), adjustment, self.fallback, _known(newcomers)
        )

    def _adjusted(self, users: Ints, lists: RankedLists) -> RankedLists:
        if self.adjustment is None:
            return lists
        return lists.scored(self.adjustment.rescore(self.ranker, users, lists))

    def _filled(self, users: Ints, lists: RankedLists, n: int, allowed: Allowed) -> Served:
        """Add popular items to the short lists. A row's `n` most popular are enough for that."""
        popular, n_items = self.fallback.candidates(users, n, allowed), len(allowed.is_open)
        popular = filtered(popular, entries_in(popular, lists, n_items) < 0)
        owners = rows_of(popular)
        places = places_of(popular) + lists.lengths[owners]
        # No score may be above the one before it.
        lowest = np.append(np.asarray(lists.scores), np.inf)
        lowest = lowest[np.where(lists.lengths > 0, lists.starts[1:] - 1, -1)]
        scores = np.minimum(self.fallback.shares[popular.items], lowest[owners])
        return Served(*joined(lists, filtered(replace(popular, scores=scores), places < n)))


@dataclass(frozen=True)
class RankingLister:
    """Answers one query for any users, on threads. No list holds a `closed` item."""

    scorer: ListScorer
    n: int
    closed: Ints

    def top(self, users: Ints, barred: Barred) -> Served:
        is_open = np.ones(len(self.scorer.fallback.scores), np.bool_)
        is_open[self.closed] = False
        n, allowed = min(self.n, len(is_open)), Allowed(barred, is_open)

        def block(start: int, stop: int) -> Served:
            return self.scorer.top(users[start:stop], n, allowed.of_rows(slice(start, stop)))

        return Served.stacked(map_blocks(block, len(users), block_size(n)))


@storable("TrainedRanker")
class TrainedRanker:
    """A trained ranker with its ids and the history that it learnt from, ready to list."""

    catalogue: Catalogue
    history: Interactions
    ranker: Ranker
    fallback: Popularity
    repeats: bool
    adjustment: ListAdjustment | None = None

    def scorer(self, fair: bool = True) -> ListScorer:
        adjustment = self.adjustment if fair else None
        return ListScorer(self.ranker, adjustment, self.fallback, self.is_known)

    def barred(self, users: Ints) -> Barred:
        """What these users' lists may not hold."""
        if self.repeats:
            return Barred.nothing(len(users))
        return Barred.of(users, self.catalogue.rated.by_user)

    def keep_users(self, kept: Mask) -> "TrainedRanker":
        return keep_users_of(self, ("catalogue", "history", "ranker", "adjustment"), kept)

    @cached_property
    def is_known(self) -> Mask:
        return _known(self.history)

    @cached_property
    def latest_time(self) -> int:
        return 0 if self.history.times is None else int(self.history.times.max(initial=0))


def _known(history: Interactions) -> Mask:
    return np.concatenate((history.pairs.user_counts, [0])) > 0
