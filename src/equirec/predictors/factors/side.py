"""Side features from who rated what: a user's choice of items says much about their taste."""

from dataclasses import dataclass

import numpy as np

from equirec.arrays import Floats, Mask, Rows
from equirec.compute.algebra.products import row_sums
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
        sums = row_sums(by_user, self.per_item, after=_damping(by_user, _USER_DAMPING))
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
    """Three rounds of subspace iteration. A matrix of lower rank gives fewer than `count`."""
    user_damping = _damping(by_user, _USER_DAMPING)
    item_damping = _damping(by_item, _ITEM_DAMPING)

    def to_users(items: Floats) -> Floats:
        return row_sums(by_user, items, item_damping, user_damping)

    def to_items(users: Floats) -> Floats:
        return row_sums(by_item, users, user_damping, item_damping)

    # The vectors are kept apart on the shorter side, where that costs least.
    on_items = len(item_damping) <= len(user_damping)
    there, back = (to_users, to_items) if on_items else (to_items, to_users)
    shape = min(len(item_damping), len(user_damping)), count
    vectors = random.standard_normal(shape, np.float32)
    for _ in range(3):
        image = back(there(vectors)).astype(np.float64)
        vectors = (image @ _whitening(image.T @ image)).astype(np.float32)
    if not on_items:
        overlaps = vectors.T.astype(np.float64) @ to_users(to_items(vectors))
        vectors = to_items(vectors @ _whitening(overlaps, 1e-6))
    users = to_users(vectors)
    return Patterns(users, vectors * np.linalg.norm(users, axis=0), vectors * item_damping)


def _whitening(gram: Floats, least: float = 1e-11) -> Floats:
    """What makes columns with these inner products orthonormal, the strongest first."""
    squares, rotation = np.linalg.eigh(gram)
    present = np.flatnonzero(squares > squares[-1] * least)[::-1]
    return rotation[:, present] / np.sqrt(squares[present])


def log_counts(rows: Rows) -> Floats:
    return np.log1p(np.diff(rows.starts), dtype=np.float32)[:, None]


def _damping(rows: Rows, power: float) -> Floats:
    return np.maximum(np.diff(rows.starts), 1).astype(np.float32)[:, None] ** -power
