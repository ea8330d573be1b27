"""The predictor of `collaborative` and `cascade`: a similarity-weighted mean of all ratings."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from equirec.arrays import Floats, Ints, Mask, Rows
from equirec.compute.parallel import map_blocks
from equirec.compute.ranking.similarity import BLOCK_USERS, similarities, weighted_means
from equirec.data.dataset import Tags
from equirec.data.ratings import Ratings
from equirec.predictors.predictor import Predictor, Training
from equirec.recommenders.book.profiles import profiles
from equirec.recommenders.book.shared import distance_unit, pairs_by_user, round_as_published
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
