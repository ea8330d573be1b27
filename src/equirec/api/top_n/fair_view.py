"""One user's fair list, without frames: the path that a server takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from equirec.arrays import Ints
from equirec.compute.ranking.shortlist import Barred
from equirec.data.ranked import RankedLists
from equirec.fairness.lists.given import order_given
from equirec.models.ranking.ranker import Allowed
from equirec.models.ranking.sources import Rescored
from equirec.options import require_number, require_whole
from equirec.pipeline.catalogue import Catalogue, Id, Ids, each_id
from equirec.pipeline.top_n.trained import ListScorer
from equirec.pipeline.top_n.view import ListView, ScoredItem

Given = Sequence[Id] | Mapping[Any, float]
"""Items, best first; or each item's score."""


@dataclass(frozen=True)
class FairListView(ListView):
    """One user's fair lists. `Reranker.for_user` makes one. It is safe to share between threads."""

    def recommend(
        self,
        n: int = 10,
        *,
        exclude: Ids = (),
        tag: str | None = None,
        fair: bool = True,
        candidates: Given | None = None,
        keep_order: bool = False,
    ) -> list[ScoredItem]:
        """This user's top-N list.

        Args:
            n: The most items in the list.
            exclude: Further items to leave out.
            tag, fair: As for `Reranker.recommend`.
            candidates: Only these items: their ids, best first, or each one's score. They may be
                new. After `rerank`, the default is the candidates that the user had then.
            keep_order: Keep the ranking of the candidates, so that only prices move it.

        Returns:
            The items, best first.
        """
        require_whole("n", n, 1)
        scorer, catalogue = self.scorer if fair else of_base(self.scorer), self.catalogue
        users, excluded = np.array([self.position], np.int32), [*each_id(exclude)]
        if candidates is not None:
            ids, lists = _read(candidates, excluded, catalogue)
        elif isinstance(scorer.ranker, Rescored):
            ids, lists = None, scorer.ranker.offers.rows(users)
        else:
            return ListView.recommend(replace(self, scorer=scorer), n, exclude=excluded, tag=tag)
        is_open = open_items(catalogue, self.unavailable, tag, excluded)
        allowed = Allowed(Barred.one(self.barred), is_open)
        found = order_given(scorer, users, lists, int(n), allowed, keep_order)
        places = lists.items[found.entries] if ids is None else found.entries
        items = [(ids or catalogue.item_list)[place] for place in places.tolist()]
        sources = ["fallback" if each else "model" for each in found.is_fallback.tolist()]
        return list(map(ScoredItem, items, found.scores.tolist(), sources))


def of_base(scorer: ListScorer) -> ListScorer:
    """The scorer of the lists before the blend and the prices."""
    return replace(scorer, ranker=scorer.ranker.base, adjustment=None)  # type: ignore[attr-defined]


def open_items(catalogue: Catalogue, unavailable: Ints, tag: str | None, exclude: Ids = ()) -> Any:
    """Which items a list may hold. The last entry is for new items, which have no tags."""
    is_open = np.ones(len(catalogue.item_ids) + 1, np.bool_)
    is_open[catalogue.closed_items(unavailable, tag, exclude)] = False
    is_open[-1] = tag is None
    return is_open


def _read(
    candidates: Given, excluded: list[Id], catalogue: Catalogue
) -> tuple[list[Id], RankedLists]:
    """Each item once, in order. An excluded new item has no position to close, so it goes here."""
    known, scores = catalogue.item_positions, None
    if isinstance(candidates, Mapping):
        if not all(type(score) is float and abs(score) < np.inf for score in candidates.values()):
            for item, score in candidates.items():
                require_number(f"The score of {item!r}", score, -np.inf)
        ids = sorted(candidates, key=candidates.__getitem__, reverse=True)
    else:
        ids = [*each_id(candidates)]
    first: dict[Any, Any] = {}
    for item in ids:
        position = known[item]
        first.setdefault(position if position >= 0 else str(item), item)
    for item in excluded:
        first.pop(str(item), None)
    ids = [*first.values()]
    if isinstance(candidates, Mapping):
        scores = np.array([candidates[item] for item in ids], np.float64)
    items = np.array([-1 if isinstance(key, str) else key for key in first], np.int32)
    return ids, RankedLists(np.array([0, len(ids)]), items, scores)
