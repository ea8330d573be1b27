"""The input of training, and the interface of a trained model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.data.dataset import Scale, Tags
from equirec.data.ratings import Ratings


@dataclass(frozen=True, eq=False)
class Training:
    """All that a recommender may see. User attributes are not among it."""

    ratings: Ratings
    tags: Tags
    scale: Scale
    seed: int = 0


def every_pair(users: Ints, n_items: int) -> tuple[Ints, Ints]:
    """Each of these users with every item, row by row."""
    return users.repeat(n_items), np.tile(np.arange(n_items, dtype=np.int32), len(users))


class Predictor(ABC):
    """A trained model, addressed by positions. It never changes, so threads can share it."""

    @abstractmethod
    def predict(self, users: Ints, items: Ints) -> Floats:
        """One float64 for each pair of int32 positions, and NaN where there is nothing to go on."""

    @abstractmethod
    def fold_in(self, newcomers: Ratings) -> "Predictor":
        """A predictor whose users are those of `newcomers`, made without training again."""

    @abstractmethod
    def keep_users(self, kept: Mask) -> "Predictor":
        """A predictor that holds nothing of the other users. Users are renumbered."""

    def predict_known(self, users: Ints, items: Ints) -> Floats:
        """As `predict`, but the position -1 (an unknown user or item) gives NaN."""
        known = (users | items) >= 0
        if len(known) and known.all():
            return self.predict(users, items)
        values = np.full(len(users), np.nan)
        if known.any():
            values[known] = self.predict(users[known], items[known])
        return values

    def predict_rows(self, users: Ints, n_items: int) -> Floats:
        """Every item's prediction for a block of users."""
        return self.predict(*every_pair(users, n_items)).reshape(len(users), n_items)

    def list_sources(self) -> tuple["Predictor", ...]:
        """The predictors whose lists are interleaved in a list by rating."""
        return (self,)


class Learner(Protocol):
    """Anything that trains a Predictor, as every recommender does."""

    def learn(self, training: Training) -> Predictor: ...
