"""A low-pass filter on the graph of users and items (Shen et al. 2021, "GF-CF")."""

import numpy as np

from equirec.arrays import Floats
from equirec.compute.algebra.products import row_sums, widen
from equirec.compute.parallel import map_blocks, serial_blas
from equirec.data.ratings import Ratings

VECTORS = 256
ROUNDS = 4

_ROWS_IN_A_BLOCK = 4096


def learn_spectrum(pairs: Ratings, seed: int, count: int = VECTORS) -> Floats:
    """D^-½·V, strongest column first and padded to whole vectors.

    D holds n_i, and V the leading right singular vectors of R scaled by n_u^-½ and n_i^-½, from
    subspace iteration. Small data gets fewer, as all of them together would filter nothing.
    """
    sides = np.count_nonzero(pairs.user_counts), np.count_nonzero(pairs.item_counts)
    count = max(1, min(count, int(min(sides)) // 4))
    per_user, per_item = (
        np.maximum(counts, 1).astype(np.float32)[:, None] ** -0.5
        for counts in (pairs.user_counts, pairs.item_counts)
    )
    vectors = np.random.default_rng([seed, 3]).standard_normal((pairs.n_items, count), np.float32)
    for done in range(1, ROUNDS + 1):
        # Either side keeps the directions apart, and the shorter one costs less.
        is_users_side = pairs.n_users < pairs.n_items
        users = row_sums(pairs.by_user, vectors, per_item, per_user)
        users = _orthonormal(users) if is_users_side else users
        vectors = row_sums(pairs.by_item, users, per_user, per_item)
        if done == ROUNDS or not is_users_side:
            vectors = _orthonormal(vectors)
    vectors *= per_item
    return widen(vectors)


def _orthonormal(vectors: Floats) -> Floats:
    """The left singular vectors, in place. Directions lost to rounding become zeros."""

    def gram(start: int, stop: int) -> Floats:
        return (vectors[start:stop].T @ vectors[start:stop]).astype(np.float64)

    def rotate(start: int, stop: int) -> None:
        vectors[start:stop] = vectors[start:stop] @ turn

    with serial_blas():
        squares, rotation = np.linalg.eigh(sum(map_blocks(gram, len(vectors), _ROWS_IN_A_BLOCK)))
        squares[squares <= squares[-1] * 1e-6] = np.inf
        turn = np.ascontiguousarray((rotation / np.sqrt(squares))[:, ::-1], np.float32)
        map_blocks(rotate, len(vectors), _ROWS_IN_A_BLOCK)
    return vectors
