"""Mean + user bias + item bias: the `baseline` recommender, and every other one's fallback."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from equirec.arrays import Floats, Ints, Mask, Rows
from equirec.compute.compiled import fast_kernel
from equirec.data.dataset import Scale
from equirec.data.ratings import Ratings
from equirec.predictors.predictor import Predictor
from equirec.storable import storable

BIAS_RIDGE = 5.0
_MOST_SWEEPS = 50


@storable("Biases")
class Biases(Predictor):
    """The bias of a user or item without ratings is NaN."""

    mean: float
    users: Floats
    items: Floats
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
