"""The global mean plus a bias for the user and one for the item."""

from dataclasses import dataclass
from typing import ClassVar

from equirec.options import require_number
from equirec.predictors.biases import BIAS_RIDGE, Biases, learn_biases
from equirec.predictors.predictor import Training
from equirec.recommenders.base import Recommender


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
