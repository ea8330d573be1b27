"""What every recommender offers: `fit`, `predict` and `recommend`, on the user's own ids."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import polars as pl

from equirec.data.dataset import Dataset
from equirec.errors import InputError
from equirec.models.ratings.predictor import (
    BIAS_RIDGE,
    Biases,
    Predictor,
    Training,
    learn_biases,
    learn_rater,
)
from equirec.models.ratings.trained import TrainedRater
from equirec.models.standalone import Standalone
from equirec.options import MAX_SEED, require_number, require_whole
from equirec.pipeline.catalogue import Catalogue, prediction_table
from equirec.pipeline.recommending import Listing
from equirec.reading.formats.sources import Source
from equirec.reading.loading import load


class Predicting(Listing[Any]):
    """`predict`, for the models of ratings."""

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
        trained = self._rater
        located = trained.catalogue.locate(pairs)
        return prediction_table(located, *trained.scorer().predict(located.users, located.items))

    @property
    def _rater(self) -> TrainedRater:
        if self.trained.data != TrainedRater.data:
            raise InputError("This model learnt from interactions, so it has lists and no ratings.")
        return self.trained


@dataclass
class Recommender(Standalone[TrainedRater], Predicting):
    """The base of every built-in recommender. Its fields are its settings.

    A subclass defines `learn`, and inherits the rest.
    """

    fitted_errors_track: ClassVar[bool] = False
    """Whether its errors on the ratings that it has learnt rise and fall closely with those on
    unseen ones. A run on large data then trains fewer folds."""

    @abstractmethod
    def learn(self, training: Training) -> Predictor:
        """For subclasses: a Predictor that depends on `training` and the settings alone."""

    def check(self, training: Training) -> None:
        """For subclasses: refuse a `training` that cannot be learnt from, before any long work."""

    def fit(self, data: Dataset | Source, *, seed: int = 0) -> Self:
        """Train on all the ratings, with no fairness step.

        Args:
            data: A Dataset from `equirec.load`, or a file or frame of user, item and rating.
            seed: The same seed and data give the same model.

        Returns:
            This recommender, trained.

        Example:
            >>> import equirec
            >>> ratings = [("ana", "soup", 4), ("ana", "pie", 5), ("rui", "pie", 3)]
            >>> equirec.ALS().fit(ratings).recommend("rui")["item"].to_list()
            ['soup']
        """
        require_whole("seed", seed, 0, MAX_SEED)
        data = as_dataset(data)
        training = Training(data.ratings, data.tags, data.scale, seed)
        self.check(training)
        self._take(TrainedRater(Catalogue.of(data), learn_rater(self, training), seed=seed))
        return self

    def published(self) -> Self:
        """An untrained copy with `as_published` set. Only the book's five recommenders have one."""
        if not hasattr(self, "as_published"):
            raise InputError(
                f"as_published belongs to the book's five recommenders, not to '{self.name}'. "
                "Choose collaborative, content, weighted, mixed or cascade."
            )
        changes: dict[str, Any] = {"as_published": True}
        return replace(self, **changes)


def as_dataset(data: Dataset | Source) -> Dataset:
    dataset = data if isinstance(data, Dataset) else load(data)
    dataset.require_ratings("Predicting ratings")
    if not len(dataset.ratings):
        raise InputError("There are no ratings to learn from.")
    return dataset


@dataclass
class Baseline(Recommender):
    """The global mean plus a bias for the user and one for the item. A floor to compare with.

    Args:
        ridge: The L2 penalty on each bias, which acts like that many extra average ratings.

    Example:
        >>> import equirec
        >>> model = equirec.Baseline().fit(equirec.sample())
        >>> model.recommend("u1", n=3)["rank"].to_list()
        [1, 2, 3]
    """

    name: ClassVar[str] = "baseline"
    fitted_errors_track: ClassVar[bool] = True

    ridge: float = BIAS_RIDGE

    def __post_init__(self) -> None:
        require_number("ridge", self.ridge, 0.01)

    def learn(self, training: Training) -> Biases:
        return learn_biases(training.ratings, training.scale, self.ridge)
