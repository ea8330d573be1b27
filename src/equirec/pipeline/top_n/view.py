"""One user's list from a ranker, without frames, and with what they have done since training."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from equirec.arrays import Ints
from equirec.compute.ranking.shortlist import Barred
from equirec.data.interactions import Interactions
from equirec.options import require_number, require_whole
from equirec.pipeline.catalogue import Catalogue, Ids, each_id
from equirec.pipeline.top_n.trained import ListScorer, RankingLister, TrainedRanker

Recent = Ids | Mapping[Any, float]
"""Items, oldest first; or each item's count."""

_LARGEST_COUNT = 1e12


class ScoredItem(NamedTuple):
    """One item of a `ListView`'s answer.

    Attributes:
        item: Its id, in the type that it was given in.
        score: The ranker's score. It compares items for one user.
        source: `model`, or `fallback` where the model has no evidence.

    Example:
        >>> import equirec
        >>> item, score, source = equirec.ScoredItem("s1", 0.04, "model")
    """

    item: Any
    score: float
    source: str


@dataclass(frozen=True)
class ListView:
    """One user's lists from interactions, without frames. A ranker's `for_user` makes one.

    Use it where a request serves one user. It is safe to share between threads.

    Example:
        >>> import equirec
        >>> clicks = [("ana", "soup"), ("ana", "pie"), ("rui", "pie"), ("eva", "tea")]
        >>> view = equirec.ItemKNN().fit(clicks).for_user("rui")
        >>> [(each.item, each.source) for each in view.recommend(2)]
        [('soup', 'model'), ('tea', 'fallback')]
    """

    catalogue: Catalogue
    scorer: ListScorer
    position: int
    """The user's position in `scorer`."""
    barred: Ints
    unavailable: Ints

    def recommend(
        self, n: int = 10, *, exclude: Ids = (), tag: str | None = None, fair: bool = True
    ) -> list[ScoredItem]:
        """This user's top-N list.

        Args:
            n: The most items in the list.
            exclude: Further items to leave out.
            tag, fair: As for the model's `recommend`.

        Returns:
            The items, best first.

        Example:
            >>> view.recommend(1, exclude=["soup"])[0].item
            'tea'
        """
        require_whole("n", n, 1)
        scorer = self.scorer if fair else replace(self.scorer, adjustment=None)
        closed = self.catalogue.closed_items(self.unavailable, tag, exclude)
        lists, is_fallback = RankingLister(scorer, int(n), closed).top(
            np.array([self.position], np.int32), Barred.one(self.barred)
        )
        ids = [self.catalogue.item_list[item] for item in lists.items.tolist()]
        sources = ["fallback" if each else "model" for each in is_fallback.tolist()]
        return list(map(ScoredItem, ids, np.asarray(lists.scores).tolist(), sources))


def barred_for(trained: TrainedRanker, position: int, history: Interactions | None) -> Ints:
    """What one user's list may not hold, given any `history` from `with_recent`."""
    first, last, had = trained.barred(np.array([position], np.int32))
    barred = had[first[0] : last[0]]
    return barred if trained.repeats or history is None else np.concatenate((barred, history.items))


def with_recent(trained: TrainedRanker, position: int, recent: Recent) -> Interactions | None:
    """The user's history and then the recent events; None if no known item is among those."""
    known, history = trained.catalogue.item_positions, trained.history
    if isinstance(recent, Mapping):
        for item, count in recent.items():
            require_number(f"The count of {item!r}", count, -_LARGEST_COUNT, _LARGEST_COUNT)
        recent = {item: count for item, count in recent.items() if count > 0}
    if not (added := [known[item] for item in each_id(recent)]) or max(added) < 0:
        return None
    amounts, steps = np.ones(len(added)), np.arange(1, len(added) + 1)
    if isinstance(recent, Mapping):
        amounts[:], steps[:] = [*recent.values()], 1
    own = slice(*history.users.searchsorted(np.array([position, position + 1], np.int32)))
    items = np.concatenate((history.items[own], np.array(added, np.int32)))
    counts = np.concatenate((history.counts[own], amounts))
    # Unknown items, at the position -1, sort first.
    order = items.argsort(kind="stable")[added.count(-1) :]
    items, counts, users = items[order], counts[order], np.zeros(len(order), np.int32)
    if history.times is not None:
        times = np.concatenate((history.times[own], steps + trained.latest_time))
        return Interactions(users, items, counts, 1, history.n_items, times[order])
    events = Interactions(users, items, counts, 1, history.n_items)
    if len(pairs := events.pairs) == len(events):
        return events
    return Interactions(pairs.users, pairs.items, pairs.values, 1, history.n_items)
