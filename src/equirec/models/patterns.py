"""The strongest patterns in who has what: where both kinds of factor model start from."""

from dataclasses import dataclass

import numpy as np

from equirec.arrays import Floats, Rows
from equirec.compute.algebra.products import row_sums
from equirec.compute.algebra.subspace import damping, leading_vectors

# Rows and columns are damped by these powers of their counts, so that the busiest do not rule.
USER_DAMPING = 0.3
_ITEM_DAMPING = 0.25


@dataclass(frozen=True)
class Patterns:
    """Leading singular vectors of the damped who-rated-what matrix, strongest first.

    `users` is the damped sum of `basis` over each user's items; `items` is scaled by strength.
    """

    users: Floats
    items: Floats
    basis: Floats


def find_patterns(
    by_user: Rows, by_item: Rows, count: int, random: np.random.Generator
) -> Patterns:
    """A matrix of lower rank gives fewer than `count`."""
    per_user, per_item = damping(by_user, USER_DAMPING), damping(by_item, _ITEM_DAMPING)
    vectors = leading_vectors(by_user, by_item, per_user, per_item, count, random)
    users = row_sums(by_user, vectors, per_user, per_item)
    return Patterns(users, vectors * np.linalg.norm(users, axis=0), vectors * per_item)
