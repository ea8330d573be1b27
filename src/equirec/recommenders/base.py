"""What every recommender offers: `fit`, `predict` and `recommend`, on the user's own ids."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from equirec.data.dataset import Dataset
from equirec.errors import InputError
from equirec.options import MAX_SEED, require_whole
from equirec.predictors.predictor import Predictor, Training
from equirec.predictors.rater import learn_rater
from equirec.reading.loading import load
from equirec.serving.catalogue import Catalogue
from equirec.serving.trained import Serving, Trained


@dataclass
class Recommender(Serving, ABC):
    """A recommender's settings. A subclass says how to `learn`, and inherits the rest."""

    name: ClassVar[str]

    @abstractmethod
    def learn(self, training: Training) -> Predictor:
        """Train on positions. The result must depend on `training` and the settings alone."""

    def check(self, training: Training) -> None:
        """Refuse, before any long work, data that this recommender cannot learn from."""

    def fit(self, data: Any, *, seed: int = 0) -> Self:
        """Train on a Dataset, or on any ratings that `equirec.load` reads."""
        require_whole("seed", seed, 0, MAX_SEED)
        data = as_dataset(data)
        training = Training(data.ratings, data.tags, data.scale, seed)
        self.check(training)
        self._take(Trained(Catalogue.of(data), learn_rater(self, training), seed=seed))
        return self

    def published(self) -> Self:
        """This recommender with the flaws of the book's own service."""
        if not hasattr(self, "as_published"):
            raise InputError(
                f"as_published belongs to the book's five recommenders, not to '{self.name}'. "
                "Choose collaborative, content, weighted, mixed or cascade."
            )
        changes: dict[str, Any] = {"as_published": True}
        return replace(self, **changes)


def as_dataset(data: Any) -> Dataset:
    dataset = data if isinstance(data, Dataset) else load(data)
    if not len(dataset.ratings):
        raise InputError("There are no ratings to learn from.")
    return dataset
