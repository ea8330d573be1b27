"""FairRecommender: one door to the fair model of ratings and to that of interactions."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import polars as pl

import equirec
from equirec.api import choice
from equirec.api.ratings.matrix import adjusted_matrix
from equirec.api.ratings.model import RatingModel
from equirec.api.saving import RecommenderLike, Saveable
from equirec.data.dataset import Dataset
from equirec.errors import InputError, Option
from equirec.groups.combinations import Groupings
from equirec.models.ratings.own import instance_of
from equirec.options import GroupLoss, Method, Objective, RankBy, Solver, Split, Target
from equirec.pipeline.catalogue import Id, Ids
from equirec.pipeline.ratings.trained import Trained
from equirec.progress import Progress, silent
from equirec.reading.formats.sources import Source
from equirec.reading.loading import load
from equirec.report.result import Report

if TYPE_CHECKING:
    from equirec.api.reranker import Reranker
    from equirec.pipeline.top_n.view import Recent


class FairRecommender(Saveable):
    """A recommender that closes the gap between groups of users, on ratings or on interactions.

    Use it to train, repair and serve in one step. Its `report` gives the gap before and after, on
    held-out ratings. For a model that you already have, see `audit` and `adjust`.

    On interactions, such as clicks, it makes top-N lists fairer instead, for providers too. It
    then holds a `Reranker`, and hands each call to that.

    Args:
        recommender: The base model: a built-in one such as `ALS(factors=14)`, its name, or your own
            object with `fit(ratings)` and `predict(pairs)`, or its `"module:Class"`. The default is
            `als`. For interactions it is `implicit-als`, and `Reranker` names the others.
        group: Which users to compare, such as `"gender"`, `"age:25,40"` or `"95-5"` (by activity).
            With a list of them, each one's groups are levelled at once. Ratings need it.
        method: `calibrated` moves each group towards a more accurate prediction, as far as keeps
            the losses level. `perturb` is the random search of Massolari & Santos (2024).
        objective: `fairness` seeks the least gap. `accuracy` gives everyone the least loss.
        tolerance: Accept a gap such as `"5%"`, or this much R_grp (the variance of the group
            losses), for more accuracy.
        max_harm: The percentage by which a better-served group's RMSE may rise (`calibrated`).
        group_loss: Whether a group's loss counts each of its `users` or of its `ratings` once.
        split: Hold out `random` ratings, or by `time` each user's latest. The default is `time` for
            interactions with timestamps, and else `random`.
        folds: The folds for the out-of-fold predictions that the repair is chosen on, 2 to 20.
        seed: The same seed and data give the same result.
        k: The number of candidates for each user (`perturb`).
        solver, time_limit: What chooses among those candidates, as in `equirec.assign`.
        as_published: Keep the flaws of the book's service, in one of its five recommenders.
        n, providers, target, floors, visits, spend, repeats: For interactions only, as in
            `equirec.rerank`.
        title: What the report is about. By default, the files' names.

    Attributes:
        report: The held-out evidence, once `fit` has run.

    Example:
        >>> import equirec
        >>> model = equirec.FairRecommender(group="gender", folds=2).fit(equirec.sample())
        >>> model.report.verdict
        'reduced'
        >>> model.recommend("u1", n=3).columns
        ['user', 'rank', 'item', 'prediction', 'source', 'name']
    """

    kind = "FairRecommender"
    _also_opens = ("Reranker",)

    def __init__(
        self,
        recommender: RecommenderLike | None = None,
        *,
        group: str | Sequence[str] | None = None,
        method: Method = "calibrated",
        objective: Objective = "fairness",
        tolerance: float | str | None = None,
        max_harm: float = 0.0,
        group_loss: GroupLoss = "users",
        split: Split | None = None,
        folds: int = 5,
        seed: int = 0,
        k: int = 100,
        solver: Solver = "auto",
        time_limit: float = 60.0,
        as_published: bool = False,
        n: int = 10,
        providers: str | Sequence[str] | None = None,
        target: Target = "demand",
        floors: Mapping[str, float] | None = None,
        visits: str = "auto",
        spend: float | None = None,
        repeats: bool = False,
        title: str | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name != "self"}
        self._keywords: choice.Keywords = given | {"recommender": instance_of(recommender)}
        self._model, self.title = choice.likely_model(self._keywords), title

    def fit(
        self, data: Dataset | Source, *, progress: Progress = silent, scheduler: str | None = None
    ) -> Self:
        """Choose the repair, judge it on held-out ratings, and then train on all of them.

        Args:
            data: A Dataset from `equirec.load`. Ratings alone will do for a grouping such as
                `"95-5"`, which needs no attributes.
            progress: Called with each stage's name and the share done. Raising in it cancels.
            scheduler: The address of a Dask scheduler to train on.

        Returns:
            This model, trained and with its `report`.

        Example:
            >>> stages = set()
            >>> model = model.fit(equirec.sample(), progress=lambda stage, done: stages.add(stage))
            >>> "Training" in stages
            True
        """
        data = data if isinstance(data, Dataset) else load(data)
        model, is_ratings = copy.copy(self._model), data.history is None
        if is_ratings != isinstance(model, RatingModel):
            model = (choice.for_ratings if is_ratings else choice.for_lists)(self._keywords)
        model.title = self.title
        self._model = model.fit(data, progress=progress, scheduler=scheduler)
        return self

    def predict(self, pairs: Source) -> pl.DataFrame:
        """Predict the rating of given pairs. For top-N lists, use `recommend`.

        Args:
            pairs: A frame or file with the columns user and item. Ids may be unknown.

        Returns:
            A row for each pair, in order: `user` and `item` in the types given; the recommender's
            own prediction as `base`; the fair `prediction`; and `source`, which is `model`, or
            `fallback` where the model has no evidence.

        Example:
            >>> model.predict({"user": ["u1", "new"], "item": ["s1", "s1"]})["source"].to_list()
            ['model', 'fallback']
        """
        return self._of_ratings.predict(pairs)

    def recommend(
        self,
        users: Ids | None = None,
        n: int | None = None,
        *,
        rank_by: RankBy = "relevance",
        min_rating: float | None = None,
        tag: str | None = None,
        candidates: Source | None = None,
        keep_order: bool = False,
        fair: bool = True,
        scheduler: str | None = None,
    ) -> pl.DataFrame:
        """The top-N lists of one user, several or all. No list holds an item that its user has
        rated or had, unless the model was made with `repeats`.

        Args:
            users: One id or several; by default, everyone. An unknown user gets an average user's
                list or, after interactions, the most popular items.
            n: The most items in a list. By default, the model's own `n`.
            rank_by: For ratings: `relevance` favours items that the user would both pick and like,
                and `rating` sorts by the prediction alone.
            min_rating: For ratings: leave out items that are predicted lower.
            tag: Only items with this tag.
            candidates: A frame or file of user and item; after interactions, also rank or score.
                Only these pairs are ranked.
            keep_order: After interactions: let only prices move the candidates' ranking.
            fair: False gives the base recommender's lists.
            scheduler: The address of a Dask scheduler to spread the work over.

        Returns:
            A row for each listed item: user, rank, item, prediction (after interactions, score),
            source and any name. Ids have the types of `candidates`, or else those of training.

        Example:
            >>> model.recommend(["u1", "u2"], n=2).select("user", "rank").rows()
            [('u1', 1), ('u1', 2), ('u2', 1), ('u2', 2)]
        """
        model, n = self._fitted, self._keywords["n"] if n is None else n
        query: Any = {"tag": tag, "candidates": candidates, "fair": fair, "scheduler": scheduler}
        if isinstance(model, RatingModel):
            _refuse("interactions", keep_order=keep_order)
            return model.recommend(users, n, rank_by=rank_by, min_rating=min_rating, **query)
        _refuse("ratings", rank_by=rank_by != "relevance", min_rating=min_rating is not None)
        return model.recommend(users, n, keep_order=keep_order, **query)

    def for_user(
        self,
        user: Id,
        *,
        ratings: Mapping[Any, float] | None = None,
        interactions: Recent | None = None,
        attributes: Mapping[str, Any] | None = None,
    ) -> Any:
        """Serve one user quickly, without frames, even if they are new since training.

        Args:
            user: Their id.
            ratings: Their rating of each item id. These items leave their lists, and a new user is
                folded in from them. A known user's predictions change only at the next training.
            interactions: For a model of those: the item ids that they have had since training,
                oldest first, or a mapping from item id to count.
            attributes: A new user's value of each attribute, which decides their group.

        Returns:
            A UserView, with `predict` and `recommend`; or after interactions a ListView.

        Example:
            >>> new = model.for_user("new", ratings={"s1": 5, "s2": 2}, attributes={"gender": "F"})
            >>> [each.source for each in new.recommend(2)]
            ['model', 'model']
        """
        if isinstance(model := self._fitted, RatingModel):
            _refuse("interactions", interactions=interactions is not None)
            return model.for_user(user, ratings=ratings, attributes=attributes)
        _refuse("ratings", ratings=ratings is not None)
        recent = () if interactions is None else interactions
        return model.for_user(user, interactions=recent, attributes=attributes)

    def knows(self, user: Id) -> bool:
        """Whether the model was trained on any rating or interaction of `user`.

        Example:
            >>> model.knows("u1"), model.knows("new")
            (True, False)
        """
        return self._fitted.knows(user)

    def with_interactions(
        self, interactions: Source | Dataset, users: Source | None = None
    ) -> Self:
        """For a model of interactions: take in newer ones, without training again.

        Args:
            interactions: A frame or file of user, item, and any count and timestamp.
            users: A user column, and the attributes that decide the new users' groups.

        Returns:
            A copy whose lists follow those interactions, as from `Reranker.with_interactions`.
        """
        if isinstance(model := self._fitted, RatingModel):
            raise InputError(
                "This model learnt from ratings. Give newer ones to for_user, or fit again."
            )
        return self._holding(model.with_interactions(interactions, users))

    def without_users(self, users: Ids) -> Self:
        """Erase users, without training again.

        Args:
            users: One id or several. Unknown ones are ignored.

        Returns:
            A copy without their ids, ratings or interactions, vectors and groups. What the items
            learnt from them stays until the next training.

        Example:
            >>> model.without_users(["u1"]).knows("u1")
            False
        """
        return self._holding(self._fitted.without_users(users))

    def without_items(self, items: Ids) -> Self:
        """Keep items out of all lists, such as those that are out of stock.

        Args:
            items: One id or several. Unknown ones are ignored.

        Returns:
            A copy that shares this model's arrays. The exclusion is not saved with it, and
            `predict` still answers for those items.

        Example:
            >>> best = model.recommend("u1")["item"][0]
            >>> best in model.without_items([best]).recommend("u1")["item"]
            False
        """
        return self._holding(self._fitted.without_items(items))

    def adjusted_matrix(self) -> pl.DataFrame:
        """The whole users × items matrix, of up to 50 million cells.

        Returns:
            The column `user`, and a column for each item, named by its id as text. A cell holds the
            user's rating where there is one, and else the fair prediction.

        Example:
            >>> model.adjusted_matrix().columns[:2]
            ['user', 's1']
        """
        return adjusted_matrix(self.trained)

    @property
    def report(self) -> Report:
        """The gap before and after, and what closing it cost, on held-out data."""
        return self._fitted.report

    @property
    def reranker(self) -> Reranker | None:
        """The model of interactions that answers the calls; None with ratings."""
        return None if isinstance(self._model, RatingModel) else self._model

    @property
    def recommender(self) -> Any:
        """The base recommender, untrained, with its settings."""
        return self._model.recommender

    @property
    def options(self) -> Any:
        """The checked options, as the report gives them."""
        return self._model.options

    @property
    def groupings(self) -> Groupings:
        """Each user's group, by position. It is not a stable interface."""
        return self._fitted.groupings

    @property
    def trained(self) -> Trained:
        """The arrays behind predictions, addressed by position. It is not a stable interface."""
        return self._of_ratings.trained

    def __repr__(self) -> str:
        return f"FairRecommender({self.options.recommender!r}, group={self.options.group!r})"

    @property
    def _fitted(self) -> RatingModel | Reranker:
        if self._model._report is None:
            raise InputError("This FairRecommender is not trained yet. Call fit first.")
        return self._model

    @property
    def _of_ratings(self) -> RatingModel:
        if not isinstance(model := self._fitted, RatingModel):
            raise InputError("This model learnt from interactions, so it has lists and no ratings.")
        return model

    def _holding(self, model: RatingModel | Reranker) -> Self:
        changed = copy.copy(self)
        changed._model = model
        return changed

    def _state(self) -> dict[str, Any]:
        return {"kind": self._fitted.kind, **self._fitted._state()}

    @classmethod
    def _restore(cls, state: dict[str, Any], recommender: Any) -> Self:
        kind = RatingModel if state["kind"] == RatingModel.kind else equirec.Reranker
        loaded, model = cls.__new__(cls), kind._restore(state, recommender)
        loaded._model, loaded._keywords = model, choice.keywords_of(model)
        loaded.title = model.title
        return loaded


def _refuse(data: str, **is_given: bool) -> None:
    """Refuse the arguments that only a model of the other kind of `data` takes."""
    for name, given in is_given.items():
        if given:
            raise InputError(Option(name), f" needs a model that was trained on {data}.")
