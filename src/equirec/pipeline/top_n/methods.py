"""The methods through which users reach a trained ranker."""

import copy
from typing import Self

import numpy as np
import polars as pl

from equirec.compute.workers import connect
from equirec.pipeline.catalogue import Id, Ids
from equirec.pipeline.holder import Holder
from equirec.pipeline.query import Query, rank_candidates
from equirec.pipeline.tasks import in_tasks
from equirec.pipeline.top_n.trained import RankingLister, Served, TrainedRanker
from equirec.pipeline.top_n.view import ListView, Recent, barred_for, with_recent
from equirec.reading.formats.sources import Source


class ListServing(Holder[TrainedRanker]):
    """`recommend` and `for_user`, shared by the models that learn from interactions."""

    def recommend(
        self,
        users: Ids | None = None,
        n: int = 10,
        *,
        tag: str | None = None,
        candidates: Source | None = None,
        fair: bool = True,
        scheduler: str | None = None,
    ) -> pl.DataFrame:
        """The top-N lists of one user, several or all.

        No list holds an item that its user has had, unless the model was made with `repeats`.

        Args:
            users: One id or several; by default, everyone. An unknown user gets the most popular
                items.
            n: The most items in a list.
            tag: Only items with this tag.
            candidates: A frame or file of user and item. Only these pairs are ranked.
            fair: False leaves out the fairness step, if the model has one.
            scheduler: The address of a Dask scheduler to spread the work over.

        Returns:
            A row for each listed item: user, rank, item, score, source and any name. `source` is
            `fallback` for the popular items that fill a list where the model has no evidence.

        Example:
            >>> import equirec
            >>> clicks = [("ana", "soup"), ("ana", "pie"), ("rui", "pie"), ("eva", "tea")]
            >>> equirec.ItemKNN().fit(clicks).recommend("rui").drop("score").rows()
            [('rui', 1, 'soup', 'model'), ('rui', 2, 'tea', 'fallback')]
        """
        query, trained = Query(n, tag=tag), self.trained
        catalogue = trained.catalogue
        catalogue.require_tag(tag)
        if candidates is not None:
            return self._rank_given(candidates, users, query, fair)
        named, located = catalogue.users_to_list(users, query.n)
        closed = catalogue.closed_items(self._unavailable, tag)
        lister = RankingLister(trained.scorer(fair), query.n, closed)
        with connect(scheduler) as workers:
            blocks = in_tasks(workers, lister, located, trained.barred(located))
        lists, is_fallback = Served.stacked(blocks)
        scores = pl.Series("score", lists.scores)
        return catalogue.list_table(named, lists.lengths, lists.items, scores, is_fallback)

    def for_user(self, user: Id, *, interactions: Recent = ()) -> ListView:
        """Serve one user quickly, without frames, even if they are new since training.

        Args:
            user: Their id.
            interactions: What they have had since training: item ids, oldest first, or a mapping
                from item id to count. It is added to their history, for this view alone. Unknown
                items are ignored.

        Returns:
            A ListView, with `recommend`.

        Example:
            >>> import equirec
            >>> clicks = [("ana", "soup"), ("ana", "pie"), ("rui", "pie"), ("eva", "tea")]
            >>> new = equirec.ItemKNN().fit(clicks).for_user("new", interactions=["soup"])
            >>> new.recommend(1)[0].item
            'pie'
        """
        trained = self.trained
        scorer, position = trained.scorer(), trained.catalogue.user_positions[user]
        history = with_recent(trained, position, interactions)
        barred = barred_for(trained, position, history)
        if history is not None:
            scorer, position = scorer.fold_in(history, np.array([-1], np.int32)), 0
        return ListView(trained.catalogue, scorer, position, barred, self._unavailable)

    def knows(self, user: Id) -> bool:
        """Whether the model was trained on any interaction of this `user`."""
        return bool(self.trained.is_known[self.trained.catalogue.user_positions[user]])

    def without_users(self, users: Ids) -> Self:
        """Erase users, without training again.

        Args:
            users: One id or several. Unknown ones are ignored.

        Returns:
            A copy without their ids, interactions and vectors. What the items learnt from their
            interactions stays until the next training.
        """
        smaller = copy.copy(self)
        smaller._trained = self.trained.keep_users(self.trained.catalogue.others(users))
        return smaller

    def _rank_given(
        self, candidates: Source, users: Ids | None, query: Query, fair: bool
    ) -> pl.DataFrame:
        trained = self.trained
        pairs = trained.catalogue.locate(candidates)
        scores = trained.scorer(fair).score(pairs.users, pairs.items)
        is_fallback = np.isnan(scores)
        shares = np.append(trained.fallback.shares, 0)[pairs.items]
        # Fallbacks follow all that the model has scored, and show no higher score than those.
        lowest = np.full(trained.history.n_users + 1, np.inf)
        np.fmin.at(lowest, pairs.users, scores)
        shown = np.where(is_fallback, np.minimum(shares, lowest[pairs.users]), scores)
        keys = np.where(is_fallback, min(lowest.min(), 0) - 2 + shares, scores)
        keys[np.isin(pairs.items, self._unavailable)] = -np.inf
        scored = keys, shown, is_fallback
        lists = rank_candidates(pairs, scored, users, query, trained.catalogue, trained.repeats)
        return lists.rename({"prediction": "score"})
