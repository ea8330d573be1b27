"""A trained model, and the methods through which users reach it."""

from dataclasses import replace

import numpy as np
import polars as pl

from equirec.arrays import Mask
from equirec.compute.ranking.shortlist import Barred
from equirec.compute.workers import connect
from equirec.models.ranking.als import Affinities, learn_affinities
from equirec.models.ratings.predictor import Rater
from equirec.options import RankBy
from equirec.pipeline.adjustment import Adjustment
from equirec.pipeline.catalogue import Catalogue, Ids, prediction_table
from equirec.pipeline.holder import Holder, keep_users_of
from equirec.pipeline.query import Query, rank_candidates
from equirec.pipeline.ratings.lists import Lister
from equirec.pipeline.ratings.scorer import Scorer
from equirec.reading.formats.sources import Source
from equirec.storable import storable


@storable("Trained")
class Trained:
    """A trained model with its ids, ready to predict and list."""

    catalogue: Catalogue
    rater: Rater
    adjustment: Adjustment | None = None
    ranker: Affinities | None = None
    seed: int = 0

    def scorer(self, fair: bool = True) -> Scorer:
        return Scorer(self.rater, self.adjustment if fair else None, self.ranker)

    def keep_users(self, kept: Mask) -> "Trained":
        return keep_users_of(self, ("catalogue", "rater", "adjustment", "ranker"), kept)


class Serving(Holder[Trained]):
    """`predict` and `recommend`, shared by fair and plain models of ratings."""

    def predict(self, pairs: Source) -> pl.DataFrame:
        """Predict the rating of given pairs. For top-N lists, use `recommend`.

        Args:
            pairs: A frame or file with the columns user and item. Ids may be unknown.

        Returns:
            A row for each pair, in order: `user` and `item` in the types given; the recommender's
            own prediction as `base`; the fair `prediction`; and `source`, which is `model`, or
            `fallback` where the model has no evidence.

        Example:
            >>> import equirec
            >>> model = equirec.ALS().fit(equirec.sample())
            >>> model.predict({"user": ["u1", "new"], "item": ["s1", "s1"]})["source"].to_list()
            ['model', 'fallback']
        """
        located = self.trained.catalogue.locate(pairs)
        scorer = self.trained.scorer()
        return prediction_table(located, *scorer.predict(located.users, located.items))

    def recommend(
        self,
        users: Ids | None = None,
        n: int = 10,
        *,
        rank_by: RankBy = "relevance",
        min_rating: float | None = None,
        tag: str | None = None,
        candidates: Source | None = None,
        fair: bool = True,
        scheduler: str | None = None,
    ) -> pl.DataFrame:
        """The top-N lists of one user, several or all. No list holds an item that its user rated.

        Args:
            users: One id or several; by default, everyone. An unknown user gets an average user's
                list.
            n: The most items in a list.
            rank_by: `relevance` favours items that the user would both pick and like. `rating`
                sorts by the prediction alone.
            min_rating: Leave out items that are predicted lower.
            tag: Only items with this tag.
            candidates: A frame or file of user and item. Only these pairs are ranked.
            fair: False gives the base recommender's lists.
            scheduler: The address of a Dask scheduler to spread the work over.

        Returns:
            A row for each listed item: user, rank, item, prediction, source and any name. Ids have
            the types of `candidates`, or else those of the training frame.

        Example:
            >>> import equirec
            >>> model = equirec.ALS().fit(equirec.sample())
            >>> model.recommend(["u1", "u2"], n=2).select("user", "rank").rows()
            [('u1', 1), ('u1', 2), ('u2', 1), ('u2', 2)]
        """
        query = Query(n, rank_by, min_rating, tag)
        self.trained.catalogue.require_tag(tag)
        if rank_by == "relevance" and self.trained.ranker is None:
            ranker = learn_affinities(self.trained.catalogue.rated, self.trained.seed)
            self._trained = replace(self.trained, ranker=ranker)
        catalogue, scorer = self.trained.catalogue, self.trained.scorer(fair)
        if candidates is not None:
            pairs = catalogue.locate(candidates)
            _, predicted, is_fallback = scorer.predict(pairs.users, pairs.items)
            scores = predicted
            if rank_by == "relevance":
                scores = scorer.relevance(pairs.users, pairs.items, predicted)
            scores = np.where(np.isin(pairs.items, self._unavailable), -np.inf, scores)
            return rank_candidates(pairs, (scores, predicted, is_fallback), users, query, catalogue)

        named, located = catalogue.users_to_list(users, query.n)
        lister = Lister(scorer, query, catalogue.closed_items(self._unavailable, tag))
        with connect(scheduler) as workers:
            lists = lister.top_on(workers, located, Barred.of(located, catalogue.rated.by_user))
        listed = lists.items >= 0
        figures = pl.Series("prediction", lists.predictions[listed]), lists.is_fallback[listed]
        return catalogue.list_table(named, listed.sum(axis=1), lists.items[listed], *figures)
