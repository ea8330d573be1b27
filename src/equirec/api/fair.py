"""FairRecommender: one door to the fair model of ratings and to that of interactions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any, Self

import numpy as np
import polars as pl

from equirec.api.fitted import FairModel, steps_for
from equirec.data.dataset import Dataset
from equirec.errors import InputError, Option, TooLargeError
from equirec.fairness.lists.options import RerankOptions
from equirec.models.own import instance_of
from equirec.models.ratings import RECOMMENDERS
from equirec.models.ratings.own import is_native
from equirec.models.ratings.recommender import Predicting
from equirec.options import GroupLoss, Method, Objective, RunOptions, Solver, Split, Target
from equirec.progress import Progress, silent
from equirec.reading.formats.sources import Source
from equirec.reading.loading import load

MAX_MATRIX_CELLS = 50_000_000

Keywords = Mapping[str, Any]

_RATINGS, _LISTS = (
    {f.name: f.default for f in fields(kind)} for kind in (RunOptions, RerankOptions)
)
_LISTS["floors"] = None
del _LISTS["keep_order"]


class FairRecommender(FairModel, Predicting):
    """A recommender that closes the gap between groups of users, on ratings or on interactions.

    Use it to train, repair and serve in one step. Its `report` gives the gap before and after, on
    held-out ratings. For a model that you already have, see `audit` and `adjust`.

    On interactions, such as clicks, it makes top-N lists fairer instead, for providers too. It
    then works as a `Reranker`.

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
        recommender: Any = None,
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
        self._keywords: Keywords = given | {"recommender": instance_of(recommender)}
        self.title, given = title, dict(self._keywords)
        is_ratings = (group or _option_of_ratings(given)) and not _option_of_lists(given)
        self.recommender, self.options = (_for_ratings if is_ratings else _for_lists)(given)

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
        kind = "ratings" if data.history is None else "interactions"
        configured = (_for_ratings if data.history is None else _for_lists)(self._keywords)
        return self._fit(kind, configured, data, progress, scheduler)

    def adjusted_matrix(self) -> pl.DataFrame:
        """The whole users × items matrix, of up to 50 million cells.

        Returns:
            The column `user`, and a column for each item, named by its id as text. A cell holds the
            user's rating where there is one, and else the fair prediction.

        Example:
            >>> model.adjusted_matrix().columns[:2]
            ['user', 's1']
        """
        trained = self._rater
        catalogue = trained.catalogue
        users, items = len(catalogue.user_ids), len(catalogue.item_ids)
        if users * items > MAX_MATRIX_CELLS:
            raise TooLargeError(
                f"{users:,} users × {items:,} items is past the {MAX_MATRIX_CELLS:,} cells that a "
                "whole matrix may have. Use predict for the pairs that you need."
            )
        cells = np.vstack(list(trained.scorer().matrix_blocks(catalogue.ratings)))
        # An item may itself be called `user`.
        header = "user"
        while header in catalogue.item_positions:
            header += "_"
        matrix = pl.DataFrame(cells, catalogue.item_ids.to_list(), orient="row")
        return matrix.insert_column(0, catalogue.as_given("user", catalogue.user_ids).alias(header))

    @classmethod
    def _restore(cls, state: dict[str, Any], recommender: Any) -> Self:
        loaded = super()._restore(state, recommender)
        options = {
            name: value for name, value in asdict(loaded.options).items() if value not in (None, {})
        }
        base = loaded.recommender or loaded.options.recommender
        loaded._keywords = _LISTS | _RATINGS | {"split": None} | options | {"recommender": base}
        return loaded


def _for_ratings(given: Keywords) -> tuple[Any, RunOptions]:
    if option := _option_of_lists(given):
        raise InputError(
            option,
            " belongs to interactions, and this data is ratings. To take each rating as one "
            "interaction, read them with ",
            Option("implicit", True),
            ".",
        )
    if not given["group"]:
        option = _option_of_ratings(given)
        cause = [option, " belongs to ratings, not to interactions. "] if option else []
        raise InputError(
            *cause, "On ratings, ", Option("group"), " must say whose errors to compare."
        )
    return steps_for("ratings").configure(**{name: given[name] for name in _RATINGS})


def _for_lists(given: Keywords) -> tuple[Any, RerankOptions]:
    from equirec.models.ranking.recommenders import RANKERS

    if option := _option_of_ratings(given):
        cause = _option_of_lists(given)
        reason = [cause, " belongs to interactions"] if cause else ["this data is interactions"]
        rankers = f" Their recommenders are {', '.join(RANKERS)}." * (option.name == "recommender")
        raise InputError(option, " belongs to ratings, and ", *reason, f".{rankers}")
    options: Any = {name: given[name] for name in _LISTS} | {"max_harm": given["max_harm"] or None}
    return steps_for("interactions").configure(**options)


def _option_of_lists(given: Keywords) -> Option | None:
    """A keyword that is set, and that only interactions have."""
    recommender = given["recommender"]
    if isinstance(recommender, str) and recommender not in RECOMMENDERS:
        from equirec.models.ranking.recommenders import RANKERS

        if recommender in RANKERS:
            return Option("recommender", recommender)
    if hasattr(recommender, "recommend") and not hasattr(recommender, "predict"):
        return Option("recommender", getattr(recommender, "name", type(recommender).__name__))
    return _changed(given, _LISTS, _RATINGS)


def _option_of_ratings(given: Keywords) -> Option | None:
    """A keyword that is set, and that only ratings have."""
    recommender = given["recommender"]
    if is_native(recommender):
        return Option("recommender", recommender.name)
    if isinstance(recommender, str) and recommender in RECOMMENDERS:
        return Option("recommender", recommender)
    return _changed(given, _RATINGS, _LISTS)


def _changed(given: Keywords, own: dict[str, Any], other: dict[str, Any]) -> Option | None:
    return next((Option(n) for n in own if n not in other and given[n] != own[n]), None)
