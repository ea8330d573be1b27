"""The input of training, and the interface of a trained model."""

from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Protocol

import numpy as np

from equirec.arrays import Floats, Ints, Mask, Rows
from equirec.compute.compiled import fast_kernel
from equirec.data.dataset import Scale, Tags
from equirec.data.ratings import Ratings
from equirec.storable import storable


@dataclass(frozen=True, eq=False)
class Training:
    """All that a recommender may see. User attributes are not among it."""

    ratings: Ratings
    tags: Tags
    scale: Scale
    seed: int = 0


def every_pair(users: Ints, n_items: int) -> tuple[Ints, Ints]:
    """Each of these users with every item, row by row."""
    return users.repeat(n_items), np.tile(np.arange(n_items, dtype=np.int32), len(users))


class Predictor(ABC):
    """A trained model, addressed by positions. It never changes, so threads can share it."""

    @abstractmethod
    def predict(self, users: Ints, items: Ints) -> Floats:
        """One float64 for each pair of int32 positions, and NaN where there is nothing to go on."""

    @abstractmethod
    def fold_in(self, newcomers: Ratings) -> "Predictor":
        """A predictor whose users are those of `newcomers`, made without training again."""

    @abstractmethod
    def keep_users(self, kept: Mask) -> "Predictor":
        """A predictor that holds nothing of the other users. Users are renumbered."""

    def predict_known(self, users: Ints, items: Ints) -> Floats:
        """As `predict`, but the position -1 (an unknown user or item) gives NaN."""
        known = (users | items) >= 0
        if len(known) and known.all():
            return self.predict(users, items)
        values = np.full(len(users), np.nan)
        if known.any():
            values[known] = self.predict(users[known], items[known])
        return values

    def predict_rows(self, users: Ints, n_items: int) -> Floats:
        """Every item's prediction for a block of users."""
        return self.predict(*every_pair(users, n_items)).reshape(len(users), n_items)

    def list_sources(self) -> tuple["Predictor", ...]:
        """The predictors whose lists are interleaved in a list by rating."""
        return (self,)


class Learner(Protocol):
    """Anything that trains a Predictor, as every recommender does."""

    def learn(self, training: Training) -> Predictor: ...


BIAS_RIDGE = 5.0
_MOST_SWEEPS = 50


@storable("Biases")
class Biases(Predictor):
    """The bias of a user or item without ratings is NaN."""

    mean: float
    users: Annotated[Floats, "f8[users]"]
    items: Annotated[Floats, "f8[items]"]
    ridge: float
    scale: Scale

    def predict(self, users: Ints, items: Ints) -> Floats:
        return self.scale.clip(self.mean + self.users[users] + self.items[items])

    def predict_rows(self, users: Ints, n_items: int) -> Floats:
        return self.scale.clip(self.mean + self.users[users, None] + self.items)

    def guess(self, users: Ints, items: Ints) -> Floats:
        """As `predict`, from whichever biases exist. Position -1 is an unknown user or item."""
        return self.scale.clip(self._user_terms[users] + self._item_terms[items])

    def fold_in(self, newcomers: Ratings) -> "Biases":
        residuals = newcomers.values - self._item_terms[newcomers.items]
        counts = newcomers.user_counts
        biases = np.bincount(newcomers.users, residuals, len(counts)) / (counts + self.ridge)
        return replace(self, users=np.where(counts > 0, biases, np.nan))

    def keep_users(self, kept: Mask) -> "Biases":
        return replace(self, users=self.users[kept])

    @cached_property
    def item_means(self) -> Floats:
        """An average user's rating of each item, and last of an unknown one."""
        return self.scale.clip(self._item_terms)

    # One more entry at the end gives the position -1, an unknown user or item, a bias of 0.
    @cached_property
    def _user_terms(self) -> Floats:
        return np.append(np.where(np.isnan(self.users), 0.0, self.users), 0.0)

    @cached_property
    def _item_terms(self) -> Floats:
        return self.mean + np.append(np.where(np.isnan(self.items), 0.0, self.items), 0.0)


def learn_biases(ratings: Ratings, scale: Scale, ridge: float = BIAS_RIDGE) -> Biases:
    """Minimise Σ (r − mean − b_u − b_i)² + ridge · Σ b², one side at a time."""
    mean, ridge = float(ratings.values.mean()), float(ridge)
    rated_users, rated_items = ratings.user_counts > 0, ratings.item_counts > 0
    users, items = np.zeros(ratings.n_users), np.zeros(ratings.n_items)
    for _ in range(_MOST_SWEEPS):
        before, residuals = items, np.zeros(ratings.n_items)
        _sweep_users(ratings.by_user, mean, ridge, items, users, residuals)
        items = residuals / (ratings.item_counts + ridge)
        # Moving an amount from one side to the other changes no prediction, so sweeps alone would
        # take hundreds of rounds to find the amount with the least penalty.
        shift = (users.sum() - items.sum()) / (rated_users.sum() + rated_items.sum())
        users -= shift * rated_users
        items += shift * rated_items
        if np.abs(items - before).max() <= 1e-4 * np.abs(items).max():
            break
    users[~rated_users] = items[~rated_items] = np.nan
    return Biases(mean, users, items, ridge, scale)


@fast_kernel
def _sweep_users(
    rated: Rows, mean: float, ridge: float, items: Floats, users: Floats, residuals: Floats
) -> None:
    """b_u = Σ (r − mean − b_i) / (count + ridge); then add r − mean − b_u to each item's sum."""
    starts, columns, values = rated
    for user in range(len(users)):
        # Unsigned, which spares Numba a check for negative positions at every step.
        first, last = np.uint64(starts[user]), np.uint64(starts[user + 1])
        total = 0.0
        for entry in range(first, last):
            total += values[entry] - mean - items[np.uint32(columns[entry])]
        users[user] = bias = total / (last - first + ridge)
        for entry in range(first, last):
            residuals[np.uint32(columns[entry])] += values[entry] - mean - bias


@storable("Rater")
class Rater(Predictor):
    """Predicts for every pair, including those with an unknown user or item (position -1)."""

    model: Predictor
    baseline: Biases

    def rate(self, users: Ints, items: Ints) -> tuple[Floats, Mask]:
        """The predictions, and which of them are fallbacks."""
        values = self.model.predict_known(users, items)
        missing = np.isnan(values)
        if len(rows := missing.nonzero()[0]):
            values[rows] = self.baseline.guess(users[rows], items[rows])
        return values, missing

    def predict(self, users: Ints, items: Ints) -> Floats:
        return self.rate(users, items)[0]

    def predict_rows(self, users: Ints, n_items: int) -> Floats:
        if (known := users >= 0).all():
            rows = self.model.predict_rows(users, n_items)
        else:
            rows = np.full((len(users), n_items), np.nan)
            if known.any():
                rows[known] = self.model.predict_rows(users[known], n_items)
        gaps = np.flatnonzero(np.isnan(rows.max(axis=0)))
        part = rows[:, gaps]
        rows[:, gaps] = np.where(np.isnan(part), self.baseline.guess(users[:, None], gaps), part)
        return rows

    def fold_in(self, newcomers: Ratings) -> "Rater":
        return Rater(self.model.fold_in(newcomers), self.baseline.fold_in(newcomers))

    def keep_users(self, kept: Mask) -> "Rater":
        return Rater(self.model.keep_users(kept), self.baseline.keep_users(kept))

    def list_sources(self) -> tuple["Rater", ...]:
        return tuple(Rater(source, self.baseline) for source in self.model.list_sources())


def learn_rater(recommender: Learner, training: Training) -> Rater:
    """Train the recommender, and its fallback on another thread."""
    with ThreadPoolExecutor(1) as spare:
        baseline = spare.submit(learn_biases, training.ratings, training.scale)
        return Rater(recommender.learn(training), baseline.result())
