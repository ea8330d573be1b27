"""The fair model of ratings, which FairRecommender holds as it holds a Reranker for lists."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np

from equirec.api.grouped import GroupedModel, require_own_class
from equirec.api.ratings.training import train_fairly
from equirec.compute.workers import connect
from equirec.data.dataset import Dataset
from equirec.data.ids import cell_text
from equirec.data.ratings import Ratings
from equirec.errors import InputError
from equirec.models.ratings import RECOMMENDERS, create
from equirec.models.ratings.own import Own, OwnPredictor, instance_of, is_native, reference_to
from equirec.models.ratings.recommender import as_dataset
from equirec.options import RunOptions, require_number
from equirec.pipeline.catalogue import Id
from equirec.pipeline.ratings.trained import Serving, Trained
from equirec.pipeline.ratings.view import UserView
from equirec.progress import Progress
from equirec.reading.values.numbers import LARGEST
from equirec.storage.archive import refusing_damage


class RatingModel(GroupedModel[Trained], Serving):
    """Predictions and lists with the gap in error closed. FairRecommender documents its methods."""

    kind = "FairRecommender"
    options: RunOptions

    def __init__(
        self, recommender: Any, *, as_published: bool, title: str | None, **options: Any
    ) -> None:
        base = _resolve("als" if recommender is None else recommender, as_published)
        self.recommender, self.title, native = base, title, is_native(base)
        self.options = RunOptions(
            recommender=base.name if native else reference_to(base),
            as_published=native and getattr(base, "as_published", False),
            **options,
        )

    def fit(self, data: Dataset, *, progress: Progress, scheduler: str | None) -> Self:
        data, recommender = as_dataset(data), self.recommender
        if recommender is None:
            recommender = create(self.options.recommender)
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

    def knows(self, user: Id) -> bool:
        position = self.trained.catalogue.user_positions[user]
        return position >= 0 and not np.isnan(self.trained.rater.baseline.users[position])

    def for_user(
        self,
        user: Id,
        *,
        ratings: Mapping[Any, float] | None = None,
        attributes: Mapping[str, Any] | None = None,
    ) -> UserView:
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

    @classmethod
    def _restore(cls, state: dict[str, Any], recommender: Any) -> Self:
        loaded = cls._from_state(state, RunOptions(**state["options"]))
        built_on, rater = loaded.options.recommender, loaded.trained.rater
        if isinstance(rater.model, OwnPredictor):
            loaded.recommender = None if recommender is None else _resolve(recommender, False)
            require_own_class(built_on, loaded.recommender, reference_to)
            rater = replace(rater, model=rater.model.trained_by(loaded.recommender))
            loaded._trained = replace(loaded.trained, rater=rater)
        elif isinstance(recommender, str) and recommender != built_on:
            raise InputError(
                f"This model is built on {built_on!r}. For {recommender!r}, train another one with "
                "`equirec run`."
            )
        elif built_on in RECOMMENDERS:
            with refusing_damage("This file"):
                loaded.recommender = replace(create(built_on), **state["settings"])
        return loaded


def _resolve(recommender: Any, as_published: bool) -> Any:
    recommender = instance_of(recommender)
    recommender = create(recommender) if isinstance(recommender, str) else recommender
    if not as_published:
        return recommender
    if not is_native(recommender):
        raise InputError("as_published belongs to the book's five recommenders, not to your own.")
    return recommender.published()
