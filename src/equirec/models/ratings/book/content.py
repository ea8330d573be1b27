"""Content filtering: an item is worth what its tags have been worth to the user."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from equirec.arrays import Floats, Ints, Mask, Rows
from equirec.compute.compiled import kernel
from equirec.compute.parallel import map_blocks, map_rows
from equirec.data.dataset import Tags
from equirec.data.ratings import Ratings
from equirec.models.ratings.book.shared import (
    BookRecommender,
    PairsByUser,
    Scratch,
    TagRows,
    distance_unit,
    fill_profile,
    new_scratch,
    pairs_by_user,
    round_as_published,
)
from equirec.models.ratings.predictor import Predictor, Training
from equirec.storable import storable

_PAIRS_IN_CACHE = 30_000


@dataclass
class Content(BookRecommender):
    """Content-based filtering over item tags, as in Massolari & Santos (2024).

    It values each tag from the user's own ratings, and predicts the mean value of an item's tags.
    Use it where items have tags but few ratings.

    Args:
        as_published: Compute what the service of Massolari & Santos (2024) does, flaws included.

    Example:
        >>> import equirec
        >>> model = equirec.Content().fit(equirec.sample())
        >>> model.recommend("u1", n=3)["rank"].to_list()
        [1, 2, 3]
    """

    name: ClassVar[str] = "content"

    def check(self, training: Training) -> None:
        self._require_tags(training)

    def learn(self, training: Training) -> Predictor:
        self.check(training)
        unit = distance_unit(training.scale, self.as_published)
        ratings = replace(training.ratings, times=None)
        return TagValues(ratings, training.tags, unit, self.as_published)


@storable("TagValues")
class TagValues(Predictor):
    """The predictor of `content`. Tags are valued on demand, as users × tags may not fit in RAM."""

    ratings: Ratings
    tags: Tags
    unit: float
    as_published: bool

    def predict(self, users: Ints, items: Ints) -> Floats:
        asked, items = pairs_by_user(users), np.array(items, np.int32)
        rows, n_tags = self.ratings.by_user, len(self.tags.names)
        model = rows, (self.tags.starts, self.tags.codes), self.unit, self.as_published
        predictions = np.empty(len(users))

        def predict_users(start: int, stop: int) -> None:
            block = PairsByUser(asked.users[start:stop], asked.starts[start:], asked.order)
            scratch = new_scratch(n_tags), np.zeros((2, n_tags))
            _predict_from_tags(block, items, *model, *scratch, predictions)

        map_rows(predict_users, asked.starts, row_cost=len(self.ratings) // len(rows.starts))
        return round_as_published(predictions) if self.as_published else predictions

    def predict_rows(self, users: Ints, n_items: int) -> Floats:
        rows = np.empty((len(users), n_items))

        def predict_users(start: int, stop: int) -> None:
            rows[start:stop] = Predictor.predict_rows(self, users[start:stop], n_items)

        map_blocks(predict_users, len(users), 1 + _PAIRS_IN_CACHE // (n_items + 1))
        return rows

    def fold_in(self, newcomers: Ratings) -> Predictor:
        return replace(self, ratings=newcomers)

    def keep_users(self, kept: Mask) -> Predictor:
        return replace(self, ratings=self.ratings.keep_users(kept))


@kernel
def _predict_from_tags(
    asked: PairsByUser,
    asked_items: Ints,
    rated: Rows,
    tags: TagRows,
    unit: float,
    as_published: bool,
    scratch: Scratch,
    sums: Floats,
    predictions: Floats,
) -> None:
    """The mean over the item's tags t of Σ s_j r_j / Σ s_j, over the rated items j with t.

    s_j = 1 / (1 + d), where d² = Σ (r_j − profile_t)² over j's tags.
    """
    (starts, items, values), (tag_starts, tag_codes) = rated, tags
    (profile, _, seen), shifts, weights = scratch, sums[0], sums[1]
    for row, user in enumerate(asked.users):
        found = fill_profile(rated, user, tags, as_published, scratch)
        for entry in range(starts[user], starts[user + 1]):
            rating = values[entry]
            if as_published and rating == 0:
                continue
            first, last = tag_starts[items[entry]], tag_starts[items[entry] + 1]
            square = 0.0
            for slot in range(first, last):
                if not (as_published and profile[tag_codes[slot]] == 0):
                    square += (rating - profile[tag_codes[slot]]) ** 2
            similarity = 1 / (1 + np.sqrt(square) / unit)
            for slot in range(first, last):
                # Summed as shifts from the profile, so that equal ratings come back exactly.
                shifts[tag_codes[slot]] += similarity * (rating - profile[tag_codes[slot]])
                weights[tag_codes[slot]] += similarity
        for pair in asked.order[asked.starts[row] : asked.starts[row + 1]]:
            total, counted = 0.0, 0.0
            for slot in range(tag_starts[asked_items[pair]], tag_starts[asked_items[pair] + 1]):
                tag = tag_codes[slot]
                if weights[tag] > 0:
                    total += profile[tag] + shifts[tag] / weights[tag]
                counted += weights[tag] > 0 or as_published
            predictions[pair] = total / counted
        for tag in seen[:found]:
            shifts[tag] = weights[tag] = 0
