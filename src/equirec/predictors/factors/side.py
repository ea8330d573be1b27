"""Side features from who rated what: a user's choice of items says much about their taste."""

from dataclasses import dataclass

import numpy as np

from equirec.arrays import Floats, Mask, Rows
from equirec.compute.algebra.products import row_sums
from equirec.compute.algebra.subspace import damping, leading_vectors
from equirec.storable import storable

# Rows and columns are damped by these powers of their counts, so that the busiest do not rule.
_USER_DAMPING = 0.3
_ITEM_DAMPING = 0.25


@storable("SideEffects")
class SideEffects:
    """A user's prior mean: Σ of `per_item` over their items, damped, + log count · `activity`."""

    per_item: Floats
    activity: Floats
    constant: Floats

    def prior_means(self, by_user: Rows) -> Floats:
        sums = row_sums(by_user, self.per_item, after=damping(by_user, _USER_DAMPING))
        return sums + log_counts(by_user) * self.activity + self.constant


@dataclass(frozen=True)
class Patterns:
    """Leading singular vectors of the damped who-rated-what matrix, strongest first.

    `users` is the damped sum of `basis` over each user's items; `items` is scaled by strength.
    """

    users: Floats
    items: Floats
    basis: Floats

    def side_effects(
        self, slopes: Floats, activity: Floats, constant: Floats, active_items: Mask
    ) -> SideEffects:
        per_item = np.zeros((len(active_items), slopes.shape[1]), np.float32)
        per_item[active_items] = self.basis @ slopes.astype(np.float32)
        return SideEffects(per_item, activity, constant)


def find_patterns(
    by_user: Rows, by_item: Rows, count: int, random: np.random.Generator
) -> Patterns:
    """A matrix of lower rank gives fewer than `count`."""
    per_user, per_item = damping(by_user, _USER_DAMPING), damping(by_item, _ITEM_DAMPING)
    vectors = leading_vectors(by_user, by_item, per_user, per_item, count, random)
    users = row_sums(by_user, vectors, per_item, per_user)
    return Patterns(users, vectors * np.linalg.norm(users, axis=0), vectors * per_item)


def log_counts(rows: Rows) -> Floats:
    return np.log1p(np.diff(rows.starts), dtype=np.float32)[:, None]
