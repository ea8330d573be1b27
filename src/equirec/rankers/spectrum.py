"""A low-pass filter on the graph of users and items (Shen et al. 2021, "GF-CF")."""

import numpy as np

from equirec.arrays import Floats
from equirec.compute.algebra.products import padded_table
from equirec.compute.algebra.subspace import damping, leading_vectors
from equirec.data.ratings import Ratings

VECTORS = 256
ROUNDS = 4


def learn_spectrum(pairs: Ratings, seed: int, count: int = VECTORS) -> Floats:
    """D^-½·V, strongest column first and padded to whole vectors.

    D holds n_i, and V the leading right singular vectors of R scaled by n_u^-½ and n_i^-½. Small
    data gets fewer, as all of them together would filter nothing.
    """
    sides = np.count_nonzero(pairs.user_counts), np.count_nonzero(pairs.item_counts)
    count, random = max(1, min(count, int(min(sides)) // 4)), np.random.default_rng([seed, 3])
    per_user, per_item = damping(pairs.by_user, 0.5), damping(pairs.by_item, 0.5)
    table = pairs.by_user, pairs.by_item, per_user, per_item
    vectors = leading_vectors(*table, count, random, ROUNDS)
    vectors *= per_item
    return padded_table(vectors)
