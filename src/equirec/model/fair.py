"""FairRecommender: any recommender, with the gap between groups measured and closed."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields, replace
from typing import Any, Self

import numpy as np
import polars as pl

from equirec.compute.workers import connect
from equirec.data.ids import as_ids, cell_text, positions
from equirec.data.ratings import Ratings
from equirec.errors import InputError, Option
from equirec.evaluation.figures import plain
from equirec.groups.forming import Groups
from equirec.mitigation.calibrated import Calibration
from equirec.model.matrix import MAX_REPORTED_CELLS, adjusted_matrix, polarisation
from equirec.model.saving import Saveable
from equirec.model.training import train_fairly
from equirec.options import RunOptions, require_number
from equirec.progress import Progress, silent
from equirec.reading.values.numbers import LARGEST
from equirec.recommenders import RECOMMENDERS, create
from equirec.recommenders.base import as_dataset
from equirec.recommenders.own import Own, OwnPredictor, import_own, is_native, reference_to
from equirec.serving.scorer import Scorer
from equirec.serving.trained import Serving
from equirec.serving.view import UserView
from equirec.storage.archive import refusing_damage


class FairRecommender(Serving, Saveable):
    """Trains `recommender`, closes the gap between the groups, and reports on held-out ratings.

    `recommender` is a built-in one or its name, or an object of your own with `fit` and
    `predict`. `group` is a SPEC such as "gender" or "95-5". The other options are those of
    `equirec run`: see `equirec.options.RunOptions`.
    """

    kind = "FairRecommender"
    groups: Groups

    def __init__(self, recommender: Any = "als", *, group: str, **options: Any) -> None:
        allowed = [field.name for field in fields(RunOptions)]
        if unknown := options.keys() - allowed:
            raise InputError(f"There is no option {min(unknown)!r}. Use {', '.join(allowed)}.")
        self.recommender = _resolve(
            "als" if recommender is None else recommender, options.get("as_published", False)
        )
        native = is_native(self.recommender)
        options["as_published"] = getattr(self.recommender, "as_published", False) and native
        name = self.recommender.name if native else reference_to(self.recommender)
        self.options = RunOptions(group=group, recommender=name, **options)

    @classmethod
    def from_options(cls, options: RunOptions) -> Self:
        return cls(**asdict(options))

    def fit(self, data: Any, *, progress: Progress = silent, scheduler: str | None = None) -> Self:
        """Do the whole job on a Dataset from `equirec.load`; on a Dask cluster, if one is named."""
        data, recommender = as_dataset(data), self.recommender
        if is_native(recommender):
            settings, recommender = asdict(recommender), replace(recommender)
        else:
            settings, recommender = {}, Own(recommender, data.user_ids, data.item_ids)
        with connect(scheduler) as workers:
            trained, groups, report = train_fairly(
                recommender, data, self.options, workers, progress
            )
        report["method"]["recommender"] = plain(settings)
        if len(data.user_ids) * len(data.item_ids) <= MAX_REPORTED_CELLS:
            report["method"]["r_pol"] = plain(polarisation(trained))
        self._take(trained)
        self.groups, self._report = groups, report
        self._settings = asdict(self.recommender) if is_native(self.recommender) else {}
        return self

    def adjusted_matrix(self) -> pl.DataFrame:
        """A row for each user and a column for each item: the rating, else the fair prediction."""
        return adjusted_matrix(self.trained)

    def knows(self, user: str) -> bool:
        """Whether the model was trained on any rating of this user's."""
        position = self.trained.catalogue.user_positions[user]
        return position >= 0 and not np.isnan(self.trained.rater.baseline.users[position])

    def for_user(
        self,
        user: str,
        *,
        ratings: Mapping[str, float] | None = None,
        attributes: Mapping[str, str] | None = None,
    ) -> UserView:
        """One user's predictions and lists, quickly. Items in `ratings` leave their lists.

        A user who is new to the model is folded in from `ratings`, and gets the step of the group
        that `attributes` and those ratings put them in.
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
            ends = (
                (catalogue.scale.low, catalogue.scale.high)
                if catalogue.scale.declared
                else (-LARGEST, LARGEST)
            )
            for item, value in given.items():
                require_number(f"The rating of {catalogue.item_list[item]!r}", value, *ends)
            values = np.array([given[item] for item in items.tolist()], np.float64)
            newcomer = Ratings(np.zeros_like(items), items, values, 1, scorer.n_items)
            if attributes is None and position >= 0:
                code = int(self.groups.codes[position])
            else:
                code = self.groups.place(cell_text(user) or "", attributes or {}, values)
            scorer, position = _fold_in(scorer, newcomer, code), 0
        rated = np.concatenate((rated, items))
        return UserView(catalogue, scorer, position, rated, self._unavailable)

    def without_users(self, users: Iterable[Any]) -> Self:
        """A copy that holds neither the ids nor the ratings of these users."""
        known = self.trained.catalogue.user_ids
        kept = positions(known, self.trained.catalogue.named_users(as_ids(users))) < 0
        smaller = copy.copy(self)
        smaller._trained, smaller.groups = (
            self.trained.keep_users(kept),
            self.groups.keep_users(kept),
        )
        smaller._report = self.report.without_users(known.filter(~kept))
        return smaller

    def __repr__(self) -> str:
        return f"FairRecommender({self.options.recommender!r}, group={self.options.group!r})"

    def _state(self) -> dict[str, Any]:
        return {
            "options": asdict(self.options),
            "settings": self._settings,
            "trained": self.trained,
            "groups": self.groups,
        }

    @classmethod
    def _restore(cls, state: dict[str, Any], recommender: Any) -> Self:
        options, trained = RunOptions(**state["options"]), state["trained"]
        loaded = cls.__new__(cls)
        loaded.options, loaded.groups = options, state["groups"]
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
        return loaded


def _resolve(recommender: Any, as_published: bool) -> Any:
    if isinstance(recommender, str):
        recommender = import_own(recommender) if ":" in recommender else create(recommender)
    elif isinstance(recommender, type):
        recommender = recommender()
    if not as_published:
        return recommender
    if not is_native(recommender):
        raise InputError("as_published belongs to the book's five recommenders, not to your own.")
    return recommender.published()


def _fold_in(scorer: Scorer, newcomer: Ratings, code: int) -> Scorer:
    """Under `perturb` a newcomer has no loss to be moved by, so they get the base prediction."""
    adjustment = None
    if isinstance(scorer.adjustment, Calibration):
        adjustment = scorer.adjustment.fold_in(newcomer, np.array([code], np.int32))
    ranker = scorer.ranker and scorer.ranker.fold_in(newcomer)
    return Scorer(scorer.rater.fold_in(newcomer), adjustment, ranker)
