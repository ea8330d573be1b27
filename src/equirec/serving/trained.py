"""A trained model, and the methods through which users reach it."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl

from equirec.arrays import Ints, Mask
from equirec.compute.workers import connect
from equirec.data.ids import as_ids, positions
from equirec.errors import InputError, TooLargeError
from equirec.options import RankBy
from equirec.predictors.ranker import Ranker, learn_ranker
from equirec.predictors.rater import Rater
from equirec.reading.single import locate_pairs, read_pairs
from equirec.serving.catalogue import Catalogue, prediction_table, source_column
from equirec.serving.lists import NO_ITEMS, Barred, Lister
from equirec.serving.query import Query, rank_candidates
from equirec.serving.scorer import Adjustment, Scorer
from equirec.storable import storable

MAX_LIST_ROWS = 200_000_000


@storable("Trained")
class Trained:
    """Everything that answering takes."""

    catalogue: Catalogue
    rater: Rater
    adjustment: Adjustment | None = None
    ranker: Ranker | None = None
    seed: int = 0

    def scorer(self, fair: bool = True) -> Scorer:
        return Scorer(self.rater, self.adjustment if fair else None, self.ranker)

    def keep_users(self, kept: Mask) -> "Trained":
        parts: dict[str, Any] = {
            name: part.keep_users(kept)
            for name in ("catalogue", "rater", "adjustment", "ranker")
            if (part := getattr(self, name)) is not None
        }
        return replace(self, **parts)


class Serving:
    """`predict` and `recommend`, for every class that ends its `fit` with a Trained."""

    _trained: Trained | None = None
    _unavailable: Ints = NO_ITEMS

    @property
    def trained(self) -> Trained:
        if self._trained is None:
            raise InputError(f"This {type(self).__name__} is not trained yet. Call fit first.")
        return self._trained

    def _take(self, trained: Trained) -> None:
        """Answer from a new training, in which the unavailable items have other positions."""
        old, self._trained = self._trained, trained
        if old is not None:
            found = positions(old.catalogue.item_ids[self._unavailable], trained.catalogue.item_ids)
            self._unavailable = found[found >= 0]

    def without_items(self, items: Iterable[Any]) -> Self:
        """A light copy whose lists never hold these items. That is not saved with it."""
        found = positions(as_ids(items), self.trained.catalogue.item_ids)
        limited = copy.copy(self)
        limited._unavailable = np.union1d(self._unavailable, found[found >= 0])
        return limited

    def predict(self, pairs: Any) -> pl.DataFrame:
        """A row for each row of `pairs`, in order: user, item, base, prediction and source.

        `pairs` is a frame or file with `user` and `item`. `source` is `model`, or `fallback`
        where the model has nothing to go on.
        """
        catalogue = self.trained.catalogue
        table, users, items, _ = locate_pairs(pairs, catalogue.user_ids, catalogue.item_ids)
        return prediction_table(table, *self.trained.scorer().predict(users, items))

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        rank_by: RankBy = "relevance",
        min_rating: float | None = None,
        tag: str | None = None,
        candidates: Any = None,
        fair: bool = True,
        scheduler: str | None = None,
    ) -> pl.DataFrame:
        """Lists for one user, several or all: user, rank, item, prediction, source and any name.

        A list never holds an item that its user rated. `candidates` limits it to given pairs,
        and `fair=False` gives the base recommender's.
        """
        query = Query(n, rank_by, min_rating, tag)
        self.trained.catalogue.require_tag(tag)
        if rank_by == "relevance" and self.trained.ranker is None:
            ranker = learn_ranker(self.trained.catalogue.rated, self.trained.seed)
            self._trained = replace(self.trained, ranker=ranker)
        catalogue, scorer = self.trained.catalogue, self.trained.scorer(fair)
        if candidates is not None:
            table = read_pairs(candidates)
            table = table.filter(
                positions(table["item"], catalogue.item_ids[self._unavailable]) < 0
            )
            pair = catalogue.locate(table)
            base, scores, is_fallback = scorer.predict(*pair)
            predicted = prediction_table(table, base, scores, is_fallback)
            if rank_by == "relevance":
                scores = scorer.relevance(*pair, scores)
            return rank_candidates(predicted, pair, scores, users, query, catalogue)

        named = catalogue.named_users(users)
        if (rows := len(named) * min(query.n, scorer.n_items)) > MAX_LIST_ROWS:
            raise TooLargeError(
                f"These lists would hold {rows:,} rows, and the limit is {MAX_LIST_ROWS:,}. "
                "Ask for fewer users at a time, or a smaller n."
            )
        located = positions(named, catalogue.user_ids)
        lister = Lister(scorer, query, catalogue.closed_items(self._unavailable, tag))
        with connect(scheduler) as workers:
            lists = lister.top_on(workers, located, Barred.rated_by(located, catalogue.rated))
        listed = lists.items >= 0
        owners, places = np.nonzero(listed)
        items = lists.items[listed]
        table = pl.DataFrame(
            {
                "user": named.gather(owners),
                "rank": places + 1,
                "item": catalogue.item_ids.gather(items),
                "prediction": lists.predictions[listed],
                "source": source_column(lists.is_fallback[listed]),
            }
        )
        return catalogue.with_names(table, items)
