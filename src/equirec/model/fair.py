"""FairRecommender: any recommender, with the gap between groups measured and closed."""

import copy
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from typing import Any, Self

import numpy as np
import polars as pl

from equirec.compute.workers import connect
from equirec.data.dataset import Dataset
from equirec.data.ids import as_ids, cell_text, positions
from equirec.data.ratings import Ratings
from equirec.errors import InputError, Option
from equirec.groups.combinations import Groupings
from equirec.model.ratings.matrix import adjusted_matrix
from equirec.model.ratings.training import train_fairly
from equirec.model.saving import RecommenderLike, Saveable
from equirec.model.top_n import either
from equirec.model.top_n.reranker import Reranker
from equirec.options import (
    GroupLoss,
    Method,
    Objective,
    RunOptions,
    Solver,
    Split,
    Target,
    require_number,
)
from equirec.progress import Progress, silent
from equirec.reading.formats.sources import Source
from equirec.reading.loading import load
from equirec.reading.values.numbers import LARGEST
from equirec.recommenders import RECOMMENDERS, create
from equirec.recommenders.base import as_dataset
from equirec.recommenders.own import Own, OwnPredictor, import_own, is_native, reference_to
from equirec.report.result import Report
from equirec.serving.catalogue import Id, Ids
from equirec.serving.holder import NO_ITEMS
from equirec.serving.trained import Serving, Trained
from equirec.serving.view import UserView
from equirec.storage.archive import refusing_damage


class FairRecommender(Serving, Saveable):
    """A recommender that closes the gap in prediction error between groups of users.

    Use it to train, repair and serve in one step. Its `report` gives the gap before and after, on
    held-out ratings. For a model that you already have, see `audit` and `adjust`.

    On interactions, such as clicks, it makes top-N lists fairer instead, for providers too. Its
    methods are then those of `Reranker`, which it holds as `reranker`.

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
        split: Hold out `random` ratings, or by `time` each user's latest.
        folds: The folds for the out-of-fold predictions that the repair is chosen on, 2 to 20.
        seed: The same seed and data give the same result.
        k: The number of candidates for each user (`perturb`).
        solver, time_limit: What chooses among those candidates, as in `equirec.assign`.
        as_published: Keep the flaws of the book's service, in one of its five recommenders.
        n, providers, target, spend, repeats: For interactions only, as in `equirec.rerank`.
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
    groupings: Groupings
    options: Any
    reranker: Reranker | None = None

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
        split: Split = "random",
        folds: int = 5,
        seed: int = 0,
        k: int = 100,
        solver: Solver = "auto",
        time_limit: float = 60.0,
        as_published: bool = False,
        n: int = 10,
        providers: str | None = None,
        target: Target = "demand",
        spend: float | None = None,
        repeats: bool = False,
        title: str | None = None,
    ) -> None:
        given, self.title = dict(locals()), title
        del given["self"]
        self._given = given | {"recommender": _instance(recommender)}
        is_open = not group and not either.option_of_ratings(self._given)
        if is_open or either.option_of_lists(self._given):
            self._hold(either.reranker_for(self._given))
        else:
            self._prepare_for_ratings()

    @classmethod
    def from_options(cls, options: RunOptions) -> Self:
        """An untrained model with these `options`, such as those of another model."""
        return cls(**asdict(options))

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
        if data.history is not None:
            lists = either.reranker_for(self._given | {"title": self.title})
            if self.reranker is not None:
                lists._trained, lists._unavailable = (
                    self.reranker._trained,
                    self.reranker._unavailable,
                )
            return self._hold(lists.fit(data, progress=progress, scheduler=scheduler))
        if self.reranker is not None:
            self._prepare_for_ratings()
        data, recommender = as_dataset(data), self.recommender
        if is_native(recommender):
            settings, recommender = asdict(recommender), replace(recommender)
        else:
            settings, recommender = {}, Own(recommender, data.user_ids, data.item_ids)
        with connect(scheduler) as workers:
            trained, self.groupings, self._report = train_fairly(
                recommender, data, self.options, workers, progress, self.title
            )
        self._take(trained)
        self._settings = settings
        return self

    recommend = either.or_of_lists(Serving.recommend)
    without_items = either.or_of_lists(Serving.without_items)

    @property
    def trained(self) -> Trained:
        """The arrays behind the answers, addressed by position. It is not a stable interface."""
        if self.reranker is not None and self._report is not None:
            raise InputError("This model learnt from interactions, so it has lists and no ratings.")
        return super().trained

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

    @either.or_of_lists
    def knows(self, user: Id) -> bool:
        """Whether the model was trained on any rating by `user`.

        Example:
            >>> model.knows("u1"), model.knows("new")
            (True, False)
        """
        position = self.trained.catalogue.user_positions[user]
        return position >= 0 and not np.isnan(self.trained.rater.baseline.users[position])

    @either.or_of_lists
    def for_user(
        self,
        user: Id,
        *,
        ratings: Mapping[Any, float] | None = None,
        attributes: Mapping[str, Any] | None = None,
    ) -> UserView:
        """Serve one user quickly, without frames, even if they are new since training.

        Args:
            user: Their id.
            ratings: Their rating of each item id. These items leave their lists, and a new user is
                folded in from them. A known user's predictions change only at the next training.
            attributes: A new user's value of each attribute, which decides their group.

        Returns:
            A UserView, with `predict` and `recommend`.

        Example:
            >>> new = model.for_user("new", ratings={"s1": 5, "s2": 2}, attributes={"gender": "F"})
            >>> [each.source for each in new.recommend(2)]
            ['model', 'model']
        """
        catalogue, scorer = self.trained.catalogue, self.trained.scorer()
        position, known = catalogue.user_positions[user], catalogue.item_positions
        starts = catalogue.rated.by_user.starts
        rated = catalogue.rated.items[starts[max(position, 0)] : starts[position + 1]]
        given = {} if ratings is None else {known[item]: value for item, value in ratings.items()}
        given.pop(-1, None)
        if not given:
            return UserView(catalogue, scorer, position, rated, self._unavailable)
        items = np.array(sorted(given), np.int32)
        if not self.knows(user):
            scale = catalogue.scale
            ends = (scale.low, scale.high) if scale.declared else (-LARGEST, LARGEST)
            for item, value in given.items():
                require_number(f"The rating of {catalogue.item_list[item]!r}", value, *ends)
            values = np.array([given[item] for item in items.tolist()], np.float64)
            newcomer = Ratings(np.zeros_like(items), items, values, 1, scorer.n_items)
            if attributes is None and position >= 0:
                code = int(self.groupings.codes[position])
            else:
                code = self.groupings.place(cell_text(user) or "", attributes or {}, values)
            scorer, position = scorer.fold_in(newcomer, np.array([code], np.int32)), 0
        rated = np.concatenate((rated, items))
        return UserView(catalogue, scorer, position, rated, self._unavailable)

    @either.or_of_lists
    def without_users(self, users: Ids) -> Self:
        """Erase users, without training again.

        Args:
            users: One id or several. Unknown ones are ignored.

        Returns:
            A copy without their ids, ratings, vectors and groups. What the items learnt from their
            ratings stays until the next training.

        Example:
            >>> model.without_users(["u1"]).knows("u1")
            False
        """
        known = self.trained.catalogue.user_ids
        kept = positions(known, self.trained.catalogue.named_users(as_ids(users))) < 0
        smaller = copy.copy(self)
        smaller._trained, smaller.groupings = (
            self.trained.keep_users(kept),
            self.groupings.keep_users(kept),
        )
        smaller._report = self.report.without_users(known.filter(~kept))
        return smaller

    def __repr__(self) -> str:
        return f"FairRecommender({self.options.recommender!r}, group={self.options.group!r})"

    def _prepare_for_ratings(self) -> None:
        either.refuse_on_ratings(given := dict(self._given))
        recommender = "als" if given["recommender"] is None else given["recommender"]
        self.recommender = _resolve(recommender, given["as_published"])
        native = is_native(self.recommender)
        given["as_published"] = native and getattr(self.recommender, "as_published", False)
        given["recommender"] = self.recommender.name if native else reference_to(self.recommender)
        self.options = RunOptions(**{each.name: given[each.name] for each in fields(RunOptions)})
        self.reranker = self._report = None

    def _hold(self, lists: Reranker) -> Self:
        self.reranker, self._report, self._trained = lists, lists._report, None
        self.options, self.recommender = lists.options, lists.recommender
        self.groupings, self._unavailable = getattr(lists, "groupings", None), NO_ITEMS  # type: ignore[assignment]
        return self

    def _around(self, lists: Reranker) -> Self:
        return copy.copy(self)._hold(lists)

    @either.or_of_lists
    def _content(self) -> dict[str, Any]:
        return super()._content()

    def _state(self) -> dict[str, Any]:
        return {
            "options": asdict(self.options),
            "settings": self._settings,
            "trained": self.trained,
            "groups": self.groupings if len(self.groupings) > 1 else self.groupings.each[0],
        }

    @classmethod
    def _restore(cls, state: dict[str, Any], recommender: Any) -> Self:
        if state["kind"] == "Reranker":
            lists = Reranker._restore(state, recommender)
            lists._report = Report(json.loads(state["report"]))
            given: Any = asdict(lists.options) | {
                "recommender": lists.recommender,
                "title": lists.title,
            }
            return cls(**given)._hold(lists)
        options, trained = RunOptions(**state["options"]), state["trained"]
        loaded = cls.__new__(cls)
        groups = state["groups"]
        loaded.groupings = groups if isinstance(groups, Groupings) else Groupings.of([groups])
        loaded.options, loaded.title = options, json.loads(state["report"]).get("title")
        loaded._settings = state["settings"]
        if isinstance(trained.rater.model, OwnPredictor):
            if recommender is None:
                raise InputError(
                    f"This model is built on the class {options.recommender}, and opening a model "
                    "never runs code by itself. If you trust that class, name it: ",
                    Option("recommender", options.recommender),
                    ".",
                )
            loaded.recommender = _resolve(recommender, as_published=False)
            # The module may differ: a class of a script is saved as one of __main__.
            built_on, named = options.recommender, reference_to(loaded.recommender)
            if built_on.partition(":")[2] != named.partition(":")[2]:
                raise InputError(f"This model is built on the class {built_on}, not on {named}.")
            model = trained.rater.model.trained_by(loaded.recommender)
            trained = replace(trained, rater=replace(trained.rater, model=model))
        elif recommender not in (None, options.recommender) and isinstance(recommender, str):
            raise InputError(
                f"This model is built on {options.recommender!r}. For {recommender!r}, train "
                "another one with `equirec run`."
            )
        elif options.recommender in RECOMMENDERS:
            with refusing_damage("This file"):
                loaded.recommender = replace(create(options.recommender), **state["settings"])
        loaded._trained = trained
        loaded._given = either.usual(asdict(options), getattr(loaded, "recommender", None))
        return loaded


def _instance(recommender: Any) -> Any:
    """An object, a built-in name or None."""
    if isinstance(recommender, str) and ":" in recommender:
        return import_own(recommender)
    return recommender() if isinstance(recommender, type) else recommender


def _resolve(recommender: Any, as_published: bool) -> Any:
    recommender = _instance(recommender)
    recommender = create(recommender) if isinstance(recommender, str) else recommender
    if not as_published:
        return recommender
    if not is_native(recommender):
        raise InputError("as_published belongs to the book's five recommenders, not to your own.")
    return recommender.published()
