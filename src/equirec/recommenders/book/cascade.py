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
    """The cascade hybrid of Massolari & Santos (2024): neighbours are found by item tags.

    It predicts as `Collaborative` does, but compares two users by their mean rating of each tag.
    Use it where users share tags but few items, or to compare with the book.

    Args:
        as_published: Compute what the service of Massolari & Santos (2024) does, flaws included.

    Example:
        >>> import equirec
        >>> model = equirec.Cascade().fit(equirec.sample())
        >>> model.recommend("u1", n=3)["rank"].to_list()
        [1, 2, 3]
    """

    name: ClassVar[str] = "cascade"

    def check(self, training: Training) -> None:
        self._require_tags(training)
        holders = most_holders(training.ratings, training.tags)
        check_profiles(self.name, holders)
        check_time(self.name, training.ratings, holders)

    def learn(self, training: Training) -> Predictor:
        self.check(training)
        return learn_neighbours(training, training.tags, self.as_published)
