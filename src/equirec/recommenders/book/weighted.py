"""The weighted hybrid: a mean of the collaborative and the content prediction."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from equirec.arrays import Floats
from equirec.options import require_number
from equirec.predictors.predictor import Predictor, Training
from equirec.recommenders.book.hybrid import Combination, Hybrid
from equirec.storable import storable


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
