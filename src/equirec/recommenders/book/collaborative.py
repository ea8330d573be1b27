"""Collaborative filtering: users who rated the same items alike predict for each other."""

from dataclasses import dataclass
from typing import ClassVar

from equirec.predictors.predictor import Predictor, Training
from equirec.recommenders.book.neighbour_cost import check_time
from equirec.recommenders.book.neighbours import learn_neighbours
from equirec.recommenders.book.shared import BookRecommender


@dataclass
class Collaborative(BookRecommender):
    """The mean of an item's ratings, weighted by 1 / (1 + d) over the items both users rated."""

    name: ClassVar[str] = "collaborative"

    def check(self, training: Training) -> None:
        check_time(self.name, training.ratings, training.ratings.item_counts)

    def learn(self, training: Training) -> Predictor:
        self.check(training)
        return learn_neighbours(training, None, self.as_published)
