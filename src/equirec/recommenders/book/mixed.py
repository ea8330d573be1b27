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
