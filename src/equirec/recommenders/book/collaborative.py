"""Collaborative filtering: users who rated the same items alike predict for each other."""

from dataclasses import dataclass
from typing import ClassVar

from equirec.predictors.predictor import Predictor, Training
from equirec.recommenders.book.neighbour_cost import check_time
from equirec.recommenders.book.neighbours import learn_neighbours
from equirec.recommenders.book.shared import BookRecommender


@dataclass
class Collaborative(BookRecommender):
    """User-based collaborative filtering, as in Massolari & Santos (2024).

    It predicts the mean of an item's ratings, each weighted by its rater's similarity to the user:
    1 / (1 + Euclidean distance) over the items that both rated. Its time grows with the square of
    the number of users, so use it for small data, or to compare with the book.

    Args:
        as_published: Compute what the service of Massolari & Santos (2024) does, flaws included.

    Example:
        >>> import equirec
        >>> model = equirec.Collaborative().fit(equirec.sample())
        >>> model.recommend("u1", n=3)["rank"].to_list()
        [1, 2, 3]
    """

    name: ClassVar[str] = "collaborative"

    def check(self, training: Training) -> None:
        check_time(self.name, training.ratings, training.ratings.item_counts)

    def learn(self, training: Training) -> Predictor:
        self.check(training)
        return learn_neighbours(training, None, self.as_published)
