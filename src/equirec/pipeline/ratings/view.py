"""One user's predictions and list, without frames: the path that a server takes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.ranking.shortlist import Barred
from equirec.options import RankBy
from equirec.pipeline.catalogue import Catalogue, Id
from equirec.pipeline.query import Query
from equirec.pipeline.ratings.lists import Lister
from equirec.pipeline.ratings.scorer import Scorer


class Suggestion(NamedTuple):
    """One item of a `UserView`'s answer.

    Attributes:
        item: Its id, in the type that it was given in.
        prediction: The fair prediction of its rating.
        base: The base recommender's prediction.
        source: `model`, or `fallback` where the model has no evidence.

    Example:
        >>> import equirec
        >>> item, prediction, base, source = equirec.Suggestion("s1", 4.2, 4.1, "model")
    """

    item: Any
    prediction: float
    base: float
    source: str


@dataclass(frozen=True)
class UserView:
    """One user's predictions and lists, without frames. `FairRecommender.for_user` makes one.

    Use it where a request serves one user. It is safe to share between threads.

    Example:
        >>> import equirec
        >>> model = equirec.FairRecommender(group="gender", folds=2).fit(equirec.sample())
        >>> view = model.for_user("u1")
        >>> len(view.recommend(5))
        5
    """

    catalogue: Catalogue
    scorer: Scorer
    position: int
    """The user's position in `scorer`."""
    rated: Ints
    """The positions of the items that they rated."""
    unavailable: Ints

    def predict(self, items: Sequence[Id]) -> list[Suggestion]:
        """Predict this user's rating of some items.

        Args:
            items: Their ids, which may be unknown.

        Returns:
            A Suggestion for each, in order.

        Example:
            >>> [each.source for each in view.predict(["s1", "unknown"])]
            ['model', 'fallback']
        """
        known, items = self.catalogue.item_positions, [items] if isinstance(items, str) else items
        located = np.array([known[item] for item in items], np.int32)
        users = np.full(len(items), self.position, np.int32)
        return _suggestions(items, *self.scorer.predict(users, located))

    def recommend(
        self,
        n: int = 10,
        *,
        exclude: Iterable[Id] = (),
        tag: str | None = None,
        rank_by: RankBy = "relevance",
        min_rating: float | None = None,
        fair: bool = True,
    ) -> list[Suggestion]:
        """This user's top-N list, which holds no item that they rated.

        Args:
            n: The most items in the list.
            exclude: Further items to leave out.
            tag, rank_by, min_rating, fair: As for `FairRecommender.recommend`.

        Returns:
            The Suggestions, best first.

        Example:
            >>> first, second = view.recommend(2)
            >>> view.recommend(1, exclude=[first.item]) == [second]
            True
        """
        catalogue = self.catalogue
        closed = catalogue.closed_items(self.unavailable, tag, exclude)
        scorer = self.scorer if fair else Scorer(self.scorer.rater, None, self.scorer.ranker)
        barred = Barred.one(self.rated)
        lister = Lister(scorer, Query(n, rank_by, min_rating), closed)
        items, *figures = (
            row[0] for row in lister.top(np.array([self.position], np.int32), barred)
        )
        ids = [catalogue.item_list[item] for item in items.tolist() if item >= 0]
        return _suggestions(ids, *figures)


def _suggestions(
    items: Sequence[Id], base: Floats, predictions: Floats, is_fallback: Mask
) -> list[Suggestion]:
    sources = ["fallback" if each else "model" for each in is_fallback.tolist()]
    return list(map(Suggestion, items, predictions.tolist(), base.tolist(), sources))
