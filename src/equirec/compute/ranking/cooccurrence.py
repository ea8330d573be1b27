"""Which items share the most users. Two weightings are summed in one pass, at the cost of one."""

import numpy as np

from equirec.arrays import Floats, Ints, Rows
from equirec.compute.algebra.products import widen
from equirec.compute.compiled import inner_kernel, kernel
from equirec.compute.parallel import map_rows
from equirec.compute.ranking.sparse import Scratch, keep_largest, list_reached, note_unreached
from equirec.compute.simd import add_two, load


def shared_users(
    by_item: Rows, by_user: Rows, per_user: Floats, per_item: Floats, sizes: Ints
) -> list[Rows]:
    """For each item i, the others j with the largest per_item[j] · Σ per_user[u].

    The sum is over the users of both. The weights are float32 and above 0, and each of their one or
    two columns gives one result, with rows of at most its size. Neighbours come in no order, and
    ties go to the lower item.
    """
    n_items, kinds = per_item.shape
    size, shares = min(sizes.max(), n_items), widen(per_user)

    def block(start: int, stop: int) -> list[tuple[Ints, Ints, Floats]]:
        lengths = np.empty((kinds, stop - start), np.int64)
        items = np.empty((kinds, stop - start, size), np.int32)
        out = lengths, items, np.empty(items.shape, np.float32)
        _neighbours(by_item, by_user, shares, per_item, start, sizes, Scratch.of(n_items, 2), out)
        is_used = np.arange(size) < lengths[:, :, None]
        return [(lengths[k], items[k][is_used[k]], out[2][k][is_used[k]]) for k in range(kinds)]

    found = []
    for blocks in zip(*map_rows(block, by_item.starts, row_cost=20), strict=True):
        lengths, items, values = map(np.concatenate, zip(*blocks, strict=True))
        found.append(Rows(np.append(0, lengths.cumsum()), items, values))
    return found


@kernel
def _neighbours(
    by_item: Rows,
    by_user: Rows,
    shares: Floats,
    per_item: Floats,
    first: int,
    sizes: Ints,
    scratch: Scratch,
    out: tuple[Ints, Ints, Floats],
) -> None:
    (sums, reached, keys), (lengths, items, values) = scratch, out
    chosen = np.empty_like(reached)
    for row in range(lengths.shape[1]):
        item = first + row
        users = by_item.columns[by_item.starts[item] : by_item.starts[item + 1]]
        count = _add_users(users, by_user, shares, sums, reached)
        sums[item] = 0
        for kind in range(len(lengths)):
            for place in range(np.uint64(count)):
                chosen[place] = other = np.uint32(reached[place])
                keys[0, place] = sums[other, np.uint64(kind)] * per_item[other, np.uint64(kind)]
            lengths[kind, row] = kept = keep_largest(keys, chosen, count, sizes[kind])
            for place in range(kept):
                items[kind, row, place], values[kind, row, place] = chosen[place], keys[0, place]
        for other in reached[:count]:
            sums[np.uint32(other), 0] = sums[np.uint32(other), 1] = 0


@inner_kernel
def _add_users(users: Ints, by_user: Rows, shares: Floats, sums: Floats, reached: Ints) -> int:
    """Add each user's shares to their items' sums. Lists the items reached, and counts them."""
    (starts, items, _), count, terms = by_user, np.uint64(0), 0
    for user in users:
        terms += starts[user + 1] - starts[user]
    is_sparse = terms < len(sums)
    for user in users:
        share, first, last = load(shares, user, 0), starts[user], starts[user + 1]
        if is_sparse:
            count = note_unreached(items, first, last, sums, reached, count)
        for entry in range(np.uint64(first), np.uint64(last)):
            add_two(sums, np.uint32(items[entry]), share)
    return np.int64(count if is_sparse else list_reached(sums, reached))  # type: ignore[return-value]
