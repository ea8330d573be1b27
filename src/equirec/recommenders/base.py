"""What every recommender offers: `fit`, `predict` and `recommend`, on the user's own ids."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from equirec.recommenders.predictor import Predictor, Training


@dataclass
class Recommender(ABC):
    """A recommender's settings. A subclass says how to `learn`, and inherits the rest."""

    name: ClassVar[str]

    @abstractmethod
    def learn(self, training: Training) -> Predictor:
        """Train on positions. The result must depend on `training` and the settings alone."""

    def check(self, training: Training) -> None:  # noqa: B027
        """Refuse, before any long work, data that this recommender cannot learn from."""
