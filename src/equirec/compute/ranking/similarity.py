"""Similarities between a block of users and everyone, and the means that they weigh.

A block is LANES users, one to a lane, so that a rating is read once for all of them. Lanes never
mix, and a user's result does not depend on who shares the block.

`everyone` and `ratings` have a row for each item or tag, which holds users and their values. Those
values have the shape (1, entries), and their type, float32 or float64, is that of all arithmetic.
"""

import numpy as np

from equirec.arrays import Floats, Ints, Rows
from equirec.compute.compiled import kernel
from equirec.compute.simd import (
    LANES,
    add,
    aligned_zeros,
    load,
    load_one,
    multiply_add,
    store,
    subtract,
)

BLOCK_USERS = LANES

# Added to every square, so that a sum of 0 means "nothing shared" and not "full agreement".
_SHARED = 1e-30
# One long float32 sum would lose digits, so short ones are added up.
_RATERS_A_SUM = 512


def similarities(block: Ints, rows: Rows, unit: float, everyone: Rows, n_users: int) -> Floats:
    """n_users × LANES: 1 / (1 + d) over the columns that both users have, or 0 if there is none."""
    kind = everyone.values.dtype.type
    table = aligned_zeros(n_users, LANES, kind)
    lanes = aligned_zeros(3, LANES, kind)
    lanes[2] = _SHARED
    cursors, ends = rows.starts[block], rows.starts[block + 1]
    _add_squares(cursors, ends, rows, unit, everyone, lanes, table)
    _to_similarities(table.reshape(-1), kind(1))
    return table


def weighted_means(weights: Floats, ratings: Rows, items: Ints) -> Floats:
    """items × LANES: Σ weight · rating / Σ weight over each item's raters, or NaN."""
    sums = aligned_zeros(len(items), 2 * LANES, weights.dtype.type)
    _add_weighted(items, *ratings, weights, sums)
    with np.errstate(invalid="ignore"):
        return sums[:, :LANES] / sums[:, LANES:]


@kernel
def _add_squares(
    cursors: Ints,
    ends: Ints,
    block: Rows,
    unit: float,
    everyone: Rows,
    lanes: Floats,
    squares: Floats,
) -> None:
    """squares[v, lane] += (own value − v's value)², merging the block's rows column by column."""
    (_, own_columns, own_values), (starts, users, values) = block, everyone
    past_last = len(starts) - 1
    column = -1
    while column < past_last:
        following = past_last
        for lane in range(len(cursors)):
            held = cursors[lane] < ends[lane] and own_columns[cursors[lane]] == column
            lanes[1, lane] = held
            if held:
                lanes[0, lane] = own_values[cursors[lane]] / unit
                cursors[lane] += 1
            if cursors[lane] < ends[lane]:
                following = min(following, own_columns[cursors[lane]])
        if column >= 0:
            own, holds, shared = load(lanes, 0, 0), load(lanes, 1, 0), load(lanes, 2, 0)
            for entry in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
                gap = subtract(own, load_one(values, 0, entry))
                square = multiply_add(gap, gap, shared)
                user = users[entry]
                store(squares, user, 0, multiply_add(holds, square, load(squares, user, 0)))
        column = following


@kernel
def _to_similarities(squares: Floats, one: np.floating) -> None:
    for cell in range(len(squares)):
        similarity = one / (one + np.sqrt(squares[cell]))
        squares[cell] = similarity if squares[cell] > 0 else squares[cell]


@kernel
def _add_weighted(
    items: Ints, starts: Ints, users: Ints, values: Floats, weights: Floats, sums: Floats
) -> None:
    """Each row of `sums`, zero at first, gets Σ weight · value and, beside it, Σ weight."""
    for row in range(len(items)):
        last, zero = starts[items[row] + 1], load(sums, row, 0)
        for first in range(starts[items[row]], last, _RATERS_A_SUM):
            # Two chains of sums take turns, so that neither waits for its last addition.
            weighted = other_weighted = total = zero
            for entry in range(np.uint64(first), np.uint64(min(first + _RATERS_A_SUM, last))):
                weight = load(weights, users[entry], 0)
                grown = multiply_add(weight, load_one(values, 0, entry), weighted)
                weighted, other_weighted = other_weighted, grown
                total = add(total, weight)
            store(sums, row, 0, add(load(sums, row, 0), add(weighted, other_weighted)))
            store(sums, row, LANES, add(load(sums, row, LANES), total))
