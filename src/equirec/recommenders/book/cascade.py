"""The cascade hybrid: profiles over tags decide who a user's neighbours are."""

from dataclasses import dataclass
from typing import ClassVar

from equirec.predictors.predictor import Predictor, Training
from equirec.recommenders.book.neighbour_cost import check_profiles, check_time
from equirec.recommenders.book.neighbours import learn_neighbours
from equirec.recommenders.book.profiles import most_holders
from equirec.recommenders.book.shared import BookRecommender


@dataclass
class Cascade(BookRecommender):
    """As `Collaborative`, but d runs between two users' profiles, over the tags both have."""

    name: ClassVar[str] = "cascade"

    def check(self, training: Training) -> None:
        self._require_tags(training)
        holders = most_holders(training.ratings, training.tags)
        check_profiles(self.name, holders)
        check_time(self.name, training.ratings, holders)

    def learn(self, training: Training) -> Predictor:
        self.check(training)
        return learn_neighbours(training, training.tags, self.as_published)
