"""Content filtering: an item is worth what its tags have been worth to the user."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.compiled import kernel
from equirec.compute.parallel import map_blocks, map_rows
from equirec.data.dataset import Tags
from equirec.data.ratings import Ratings
from equirec.predictors.predictor import Predictor, Training
from equirec.recommenders.book.profiles import fill_profile
from equirec.recommenders.book.shared import (
    BookRecommender,
    distance_unit,
    pairs_by_user,
    round_as_published,
)
from equirec.storable import storable

_PAIRS_IN_CACHE = 30_000


@dataclass
class Content(BookRecommender):
    """The mean value of the item's tags, each valued from the user's own ratings alone."""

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
    """Values a user's tags when asked: that is quick, and users × tags may not fit in memory."""

    ratings: Ratings
    tags: Tags
    unit: float
    as_published: bool

    def predict(self, users: Ints, items: Ints) -> Floats:
        asked, items = pairs_by_user(users), np.array(items, np.int32)
        rows, tags, n_tags = self.ratings.by_user, self.tags, len(self.tags.names)
        predictions = np.empty(len(users))

        def predict_users(start: int, stop: int) -> None:
            block = asked.users[start:stop], asked.starts[start : stop + 1], asked.order, items
            model = rows.starts, rows.columns, rows.values, tags.starts, tags.codes
            scratch = np.zeros((3, n_tags)), np.zeros((2, n_tags), np.int32)
            settings = self.unit, self.as_published
            arguments = *block, *model, *settings, *scratch
            _predict_from_tags(*arguments, predictions)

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
    users: Ints,
    pair_starts: Ints,
    pairs: Ints,
    asked_items: Ints,
    starts: Ints,
    items: Ints,
    values: Floats,
    tag_starts: Ints,
    tag_codes: Ints,
    unit: float,
    as_published: bool,
    sums: Floats,
    marks: Ints,
    predictions: Floats,
) -> None:
    """The mean over the item's tags t of Σ s_j r_j / Σ s_j, over the rated items j with t.

    s_j = 1 / (1 + d), where d² = Σ (r_j − profile_t)² over j's tags.
    """
    profile, shifts, weights, counts, seen = sums[0], sums[1], sums[2], marks[0], marks[1]
    for row in range(len(users)):
        own = slice(starts[users[row]], starts[users[row] + 1])
        found = fill_profile(
            items[own], values[own], tag_starts, tag_codes, as_published, profile, counts, seen
        )
        for entry in range(own.start, own.stop):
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
        for pair in pairs[pair_starts[row] : pair_starts[row + 1]]:
            total, counted = 0.0, 0.0
            for slot in range(tag_starts[asked_items[pair]], tag_starts[asked_items[pair] + 1]):
                tag = tag_codes[slot]
                if weights[tag] > 0:
                    total += profile[tag] + shifts[tag] / weights[tag]
                counted += weights[tag] > 0 or as_published
            predictions[pair] = total / counted
        for tag in seen[:found]:
            shifts[tag] = weights[tag] = 0
