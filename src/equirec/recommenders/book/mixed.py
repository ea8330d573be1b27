"""The mixed hybrid: the collaborative and the content list, taking turns."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from equirec.arrays import Floats
from equirec.predictors.predictor import Predictor, Training
from equirec.recommenders.book.hybrid import Combination, Hybrid
from equirec.storable import storable


@dataclass
class Mixed(Hybrid):
    """Its list by rating interleaves the two lists; its prediction is the lower of the two."""

    name: ClassVar[str] = "mixed"

    def learn(self, training: Training) -> Predictor:
        return LowerOfTwo(*self._learn_parts(training))


@storable("LowerOfTwo")
class LowerOfTwo(Combination):
    def combine(self, collaborative: Floats, content: Floats) -> Floats:
        return np.fmin(collaborative, content)

    def list_sources(self) -> tuple[Predictor, ...]:
        return self.collaborative, self.content
