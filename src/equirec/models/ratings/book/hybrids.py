"""`weighted` and `mixed`: each combines `collaborative` with `content`."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.data.ratings import Ratings
from equirec.models.ratings.book.content import Content
from equirec.models.ratings.book.neighbours import Collaborative, check_time
from equirec.models.ratings.book.shared import BookRecommender
from equirec.models.ratings.predictor import Predictor, Training
from equirec.options import require_number
from equirec.storable import storable


@dataclass
class Hybrid(BookRecommender):
    """A recommender that trains both `Collaborative` and `Content`."""

    def check(self, training: Training) -> None:
        self._require_tags(training)
        check_time(self.name, training.ratings, training.ratings.item_counts)

    def _learn_parts(self, training: Training) -> tuple[Predictor, Predictor]:
        self.check(training)
        return (
            Collaborative(as_published=self.as_published).learn(training),
            Content(as_published=self.as_published).learn(training),
        )


@dataclass(frozen=True, eq=False)
class Combination(Predictor):
    collaborative: Predictor
    content: Predictor

    @abstractmethod
    def combine(self, collaborative: Floats, content: Floats) -> Floats:
        """One prediction from the two, either of which may be NaN."""

    def predict(self, users: Ints, items: Ints) -> Floats:
        parts = self.collaborative, self.content
        return self.combine(*(part.predict(users, items) for part in parts))

    def predict_rows(self, users: Ints, n_items: int) -> Floats:
        parts = self.collaborative, self.content
        return self.combine(*(part.predict_rows(users, n_items) for part in parts))

    def fold_in(self, newcomers: Ratings) -> Predictor:
        return self._with_each(lambda part: part.fold_in(newcomers))

    def keep_users(self, kept: Mask) -> Predictor:
        return self._with_each(lambda part: part.keep_users(kept))

    def _with_each(self, change: Callable[[Predictor], Predictor]) -> Predictor:
        return replace(self, collaborative=change(self.collaborative), content=change(self.content))


@dataclass
class Weighted(Hybrid):
    """The weighted hybrid of Massolari & Santos (2024): a mean of `Collaborative` and `Content`.

    Where only one of them has a prediction, it gives that one. Use it for small data with item
    tags, or to compare with the book.

    Args:
        weight: The share of the collaborative prediction, from 0 to 1.
        as_published: Compute what the service of Massolari & Santos (2024) does, flaws included.

    Example:
        >>> import equirec
        >>> model = equirec.Weighted(weight=0.7).fit(equirec.sample())
        >>> model.recommend("u1", n=3)["rank"].to_list()
        [1, 2, 3]
    """

    name: ClassVar[str] = "weighted"

    weight: float = 0.5

    def __post_init__(self) -> None:
        require_number("weight", self.weight, 0, 1)

    def learn(self, training: Training) -> Predictor:
        return WeightedMean(*self._learn_parts(training), float(self.weight), self.as_published)


@storable("WeightedMean")
class WeightedMean(Combination):
    weight: float
    as_published: bool

    def combine(self, collaborative: Floats, content: Floats) -> Floats:
        if self.as_published:
            # The authors round the mean's shortest decimal form, so a hair below a half goes down.
            mean = self.weight * collaborative + (1 - self.weight) * content
            cents = np.floor(np.abs(mean) * 100)
            return np.copysign(cents + (np.abs(mean) >= (2 * cents + 1) / 200), mean) / 100
        mean = content + self.weight * (collaborative - content)
        if self.weight > 0:
            mean = np.where(np.isnan(content), collaborative, mean)
        if self.weight < 1:
            mean = np.where(np.isnan(collaborative), content, mean)
        return mean


@dataclass
class Mixed(Hybrid):
    """The mixed hybrid of Massolari & Santos (2024): `Collaborative` and `Content` take turns.

    A list by rating interleaves their two lists, and a prediction is the lower of their two. Use it
    for small data with item tags, or to compare with the book.

    Args:
        as_published: Compute what the service of Massolari & Santos (2024) does, flaws included.

    Example:
        >>> import equirec
        >>> model = equirec.Mixed().fit(equirec.sample())
        >>> model.recommend("u1", n=3)["rank"].to_list()
        [1, 2, 3]
    """

    name: ClassVar[str] = "mixed"

    def learn(self, training: Training) -> Predictor:
        return LowerOfTwo(*self._learn_parts(training))


@storable("LowerOfTwo")
class LowerOfTwo(Combination):
    def combine(self, collaborative: Floats, content: Floats) -> Floats:
        return np.fmin(collaborative, content)

    def list_sources(self) -> tuple[Predictor, ...]:
        return self.collaborative, self.content
