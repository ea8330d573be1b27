"""The leading singular vectors of the table of who has had what, by subspace iteration."""

import numpy as np

from equirec.arrays import Floats, Rows
from equirec.compute.algebra.products import row_sums
from equirec.compute.parallel import map_blocks, serial_blas
from equirec.compute.simd import aligned_zeros

_ROWS_IN_A_BLOCK = 4096


def damping(rows: Rows, power: float) -> Floats:
    """A column of each row's number of entries, to the minus `power`."""
    return np.maximum(np.diff(rows.starts), 1).astype(np.float32)[:, None] ** -power


def leading_vectors(
    by_user: Rows,
    by_item: Rows,
    per_user: Floats,
    per_item: Floats,
    count: int,
    random: np.random.Generator,
    rounds: int = 3,
) -> Floats:
    """A row for each item, with orthonormal columns, the strongest first.

    The table's ones are scaled by `per_user` and `per_item`. If its rank is below `count`, there
    are fewer columns.
    """

    def to_users(items: Floats) -> Floats:
        return row_sums(by_user, items, per_user, per_item)

    def to_items(users: Floats) -> Floats:
        return row_sums(by_item, users, per_item, per_user)

    # The vectors are kept apart on the shorter side, where that costs least.
    on_items = len(per_item) <= len(per_user)
    there, back = (to_users, to_items) if on_items else (to_items, to_users)
    vectors = random.standard_normal((min(len(per_item), len(per_user)), count), np.float32)
    with serial_blas():
        for _ in range(rounds):
            image = back(there(vectors))
            vectors = _whitened(image, image, least=1e-11)
        if on_items:
            return vectors
        return to_items(_whitened(vectors, back(there(vectors)), least=1e-6))


def _whitened(vectors: Floats, duals: Floats, least: float) -> Floats:
    """Combinations of the columns that are orthonormal under the inner products vectorsᵀ · duals.

    Directions whose square is under `least` times the strongest's are lost to rounding.
    """

    def products(start: int, stop: int) -> Floats:
        block = vectors[start:stop].astype(np.float64)
        return block.T @ (block if duals is vectors else duals[start:stop])

    def rotate(start: int, stop: int) -> None:
        np.matmul(vectors[start:stop], turn, out=whitened[start:stop])

    squares, rotation = np.linalg.eigh(sum(map_blocks(products, len(vectors), _ROWS_IN_A_BLOCK)))
    present = np.flatnonzero(squares > squares[-1] * least)[::-1]
    turn = (rotation[:, present] / np.sqrt(squares[present])).astype(np.float32)
    whitened = aligned_zeros(len(vectors), len(present))
    map_blocks(rotate, len(vectors), _ROWS_IN_A_BLOCK)
    return whitened
