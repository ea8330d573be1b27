"""What `weighted` and `mixed` share: each combines `collaborative` with `content`."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

from equirec.arrays import Floats, Ints, Mask
from equirec.data.ratings import Ratings
from equirec.predictors.predictor import Predictor, Training
from equirec.recommenders.book.collaborative import Collaborative
from equirec.recommenders.book.content import Content
from equirec.recommenders.book.neighbour_cost import check_time
from equirec.recommenders.book.shared import BookRecommender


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
