"""`collaborative` and `cascade`: a similarity-weighted mean of all ratings."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from equirec.arrays import Floats, Ints, Mask, Rows
from equirec.compute.parallel import map_blocks, thread_count
from equirec.compute.ranking.similarity import BLOCK_USERS, similarities, weighted_means
from equirec.data.dataset import Tags
from equirec.data.ratings import Ratings
from equirec.errors import Option, TooLargeError
from equirec.models.ratings.book.shared import (
    BookRecommender,
    distance_unit,
    most_holders,
    pairs_by_user,
    profiles,
    round_as_published,
)
from equirec.models.ratings.predictor import Predictor, Training
from equirec.storable import storable


def learn_neighbours(training: Training, tags: Tags | None, as_published: bool) -> Predictor:
    """Compare users by their profiles over `tags` or, without them, by their ratings."""
    unit = distance_unit(training.scale, as_published)
    ratings = training.ratings
    if ratings.times is not None:
        ratings = replace(ratings, times=None)
    return Neighbours(Community(ratings, tags, unit, as_published))


@storable("Community")
class Community:
    """The users whose ratings are averaged. Folded-in users share it and its cached tables."""

    ratings: Ratings
    tags: Tags | None
    unit: float
    as_published: bool

    def describe(self, ratings: Ratings) -> Ratings:
        """The vectors by which users are compared: their ratings, or their profiles."""
        return ratings if self.tags is None else profiles(ratings, self.tags, self.as_published)

    @cached_property
    def traits(self) -> Ratings:
        return self.describe(self.ratings)

    @cached_property
    def _tables(self) -> tuple[Rows, Rows, Floats]:
        """Traits and ratings by column. Ratings are centred, so equal ones come back exactly."""
        # The published rounding turns on the ninth place, which float32 does not have.
        kind: type[np.floating] = np.float64 if self.as_published else np.float32
        traits, rated = self.traits.by_item, self.ratings.by_item
        counts = self.ratings.item_counts
        means = np.bincount(self.ratings.items, self.ratings.values, len(counts)) / counts.clip(1)
        centred = rated.values - np.repeat(means, counts)
        return (
            Rows(traits.starts, traits.columns, (traits.values / self.unit).astype(kind)[None]),
            Rows(rated.starts, rated.columns, (centred / self.unit).astype(kind)[None]),
            means,
        )

    def predict_block(self, traits: Ratings, block: Ints, items: Ints) -> Floats:
        """items × block: predictions for up to BLOCK_USERS of the users in `traits`."""
        everyone, centred, means = self._tables
        weights = similarities(block, traits.by_user, self.unit, everyone, self.ratings.n_users)
        if self.as_published:
            weights[weights == 0] = 1
            if self.tags is not None:
                weights = round_as_published(weights)
        shifts = weighted_means(weights, centred, items)[:, : len(block)]
        predictions = means[items, None] + np.multiply(self.unit, shifts, dtype=np.float64)
        if not self.as_published:
            return predictions
        return round_as_published(predictions) if self.tags is None else np.nan_to_num(predictions)


@storable("Neighbours")
class Neighbours(Predictor):
    """Predicts for the community's own users, or for `newcomers`, who are not used as neighbours.

    Similarities are worked out when asked, since users × users of them would not fit in memory.
    """

    community: Community
    newcomers: Ratings | None = None

    @cached_property
    def _traits(self) -> Ratings:
        if self.newcomers is None:
            return self.community.traits
        return self.community.describe(self.newcomers)

    def predict(self, users: Ints, items: Ints) -> Floats:
        asked = pairs_by_user(users)
        traits, predictions = self._traits, np.empty(len(users))

        def predict_block(start: int, stop: int) -> None:
            edges = asked.starts[start : stop + 1]
            pairs = asked.order[edges[0] : edges[-1]]
            distinct, rows = np.unique(items[pairs], return_inverse=True)
            table = self.community.predict_block(traits, asked.users[start:stop], distinct)
            predictions[pairs] = table[rows, np.repeat(np.arange(stop - start), np.diff(edges))]

        map_blocks(predict_block, len(asked.users), BLOCK_USERS)
        return predictions

    def predict_rows(self, users: Ints, n_items: int) -> Floats:
        traits, items = self._traits, np.arange(n_items, dtype=np.int32)
        predictions = np.empty((len(users), n_items))

        def predict_block(start: int, stop: int) -> None:
            table = self.community.predict_block(traits, users[start:stop], items)
            predictions[start:stop] = table.T

        map_blocks(predict_block, len(users), BLOCK_USERS)
        return predictions

    def fold_in(self, newcomers: Ratings) -> Predictor:
        return Neighbours(self.community, newcomers)

    def keep_users(self, kept: Mask) -> Predictor:
        if self.newcomers is not None:
            return self.fold_in(self.newcomers.keep_users(kept))
        return Neighbours(replace(self.community, ratings=self.community.ratings.keep_users(kept)))


MAX_STEPS = 1e12
MAX_PROFILE_VALUES = 100_000_000

_STEPS_A_SECOND = 1e9
_BYTES_A_PROFILE_VALUE = 50


def steps_to_predict(ratings: Ratings, holders: Ints | Floats) -> float:
    """Vector steps to predict for every user, when column c is held by `holders[c]` users.

    A block of users visits the holders of each column that one of them has, then every user,
    then the raters of each item asked for; those are taken to be like the items that it rated.
    """
    users = max(ratings.n_users, 1)

    def visited(counts: Ints | Floats) -> float:
        return float(np.sum(counts * (1 - (1 - counts / users) ** BLOCK_USERS)))

    return users / BLOCK_USERS * (visited(holders) + 4 * users + visited(ratings.item_counts))


def check_time(name: str, ratings: Ratings, holders: Ints | Floats) -> None:
    steps = steps_to_predict(ratings, holders)
    if steps > MAX_STEPS:
        minutes = steps / _STEPS_A_SECOND / thread_count() / 60
        raise TooLargeError(
            f"The {name} recommender compares every user with every other. For "
            f"{ratings.n_users:,} users and {len(ratings):,} ratings, predicting once for everyone "
            f"would take about {minutes:,.0f} minutes here ({steps:.1e} steps; the limit is "
            f"{MAX_STEPS:.0e}), and a run does that several times. Use ",
            Option("recommender", "als"),
            ", whose time grows only with the number of ratings.",
        )


def check_profiles(name: str, holders: Floats) -> None:
    values = holders.sum()
    if values > MAX_PROFILE_VALUES:
        raise TooLargeError(
            f"The {name} recommender would hold up to {values:,.0f} profile values over "
            f"{len(holders):,} tags, about {values * _BYTES_A_PROFILE_VALUE / 1e9:,.0f} GB; the "
            f"limit is {MAX_PROFILE_VALUES:,}. Keep fewer tags, or use ",
            Option("recommender", "als"),
            ".",
        )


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
