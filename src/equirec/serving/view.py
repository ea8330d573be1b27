"""One user's predictions and list, without frames: the path that a server takes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.options import RankBy
from equirec.serving.catalogue import Catalogue
from equirec.serving.lists import Barred, Lister
from equirec.serving.query import Query
from equirec.serving.scorer import Scorer


class Suggestion(NamedTuple):
    item: str
    prediction: float
    base: float
    source: str


@dataclass(frozen=True)
class UserView:
    """`position` addresses the user in `scorer`; `rated` holds the positions of their items."""

    catalogue: Catalogue
    scorer: Scorer
    position: int
    rated: Ints
    unavailable: Ints

    def predict(self, items: Sequence[str]) -> list[Suggestion]:
        known, items = self.catalogue.item_positions, [items] if isinstance(items, str) else items
        located = np.array([known[item] for item in items], np.int32)
        users = np.full(len(items), self.position, np.int32)
        return _suggestions(items, *self.scorer.predict(users, located))

    def recommend(
        self,
        n: int = 10,
        *,
        exclude: Iterable[str] = (),
        tag: str | None = None,
        rank_by: RankBy = "relevance",
        min_rating: float | None = None,
        fair: bool = True,
    ) -> list[Suggestion]:
        """As the model's `recommend`, and without the items in `exclude`."""
        catalogue, known = self.catalogue, self.catalogue.item_positions
        closed = catalogue.closed_items(self.unavailable, tag)
        located = (known[item] for item in ([exclude] if isinstance(exclude, str) else exclude))
        if excluded := [item for item in located if item >= 0]:
            closed = np.append(closed, np.array(excluded, np.int32))
        scorer = self.scorer if fair else Scorer(self.scorer.rater, None, self.scorer.ranker)
        barred = Barred(np.zeros(1, np.int64), np.array([len(self.rated)]), self.rated)
        lister = Lister(scorer, Query(n, rank_by, min_rating), closed)
        items, *figures = (
            row[0] for row in lister.top(np.array([self.position], np.int32), barred)
        )
        ids = [catalogue.item_list[item] for item in items.tolist() if item >= 0]
        return _suggestions(ids, *figures)


def _suggestions(
    items: Sequence[str], base: Floats, predictions: Floats, is_fallback: Mask
) -> list[Suggestion]:
    sources = ["fallback" if each else "model" for each in is_fallback.tolist()]
    return list(map(Suggestion, items, predictions.tolist(), base.tolist(), sources))
