"""The weighted hybrid: a mean of the collaborative and the content prediction."""

from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

import numpy as np

from equirec.arrays import Floats
from equirec.errors import InputError
from equirec.predictors.predictor import Predictor, Training
from equirec.recommenders.book.hybrid import Combination, Hybrid
from equirec.storable import storable


@dataclass
class Weighted(Hybrid):
    """`weight` · collaborative + (1 − `weight`) · content, or the one that has a prediction."""

    name: ClassVar[str] = "weighted"

    weight: float = 0.5

    def __post_init__(self) -> None:
        if not isinstance(self.weight, Real) or not 0 <= self.weight <= 1:
            raise InputError(
                "weight is the collaborative prediction's share, a number from 0 to 1, "
                f"not {self.weight!r}."
            )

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
