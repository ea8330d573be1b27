"""Each user's largest products with the items' vectors, without trying most of a long tail.

x · y ≤ |x| · |y|, and a rarely chosen item has a short vector. So items are tried from the longest,
and only as far as one could still beat the last of a user's shortlist. The result is exact.
"""

from dataclasses import dataclass

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compute.algebra.products import all_products, as_columns
from equirec.compute.compiled import kernel
from equirec.compute.ranking.shortlist import Barred, rows_at_once, shortlist
from equirec.compute.simd import dot, padded

_FIRST_REACH, _GROWTH = 2048, 4
# More than rounding can add to a product.
_SLACK = 1.0001


@dataclass(frozen=True, eq=False)
class ByLength:
    """Item vectors, the longest first. `order` gives their items, and `ranks` is its inverse."""

    vectors: Floats
    order: Ints
    ranks: Ints
    lengths: Floats
    columns: Floats

    @classmethod
    def of(cls, vectors: Floats) -> "ByLength":
        lengths = np.sqrt(np.einsum("if,if->i", vectors, vectors))
        order = np.argsort(-lengths, kind="stable").astype(np.int32)
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        return cls(vectors, order, ranks, lengths[order], as_columns(vectors[order]))

    def shortlists(self, users: Floats, size: int, barred: Barred, closed: Ints) -> Ints:
        """As `shortlist.shortlists`, for keys that are products with the vectors `users`."""
        found = np.empty((len(users), size), np.int32)
        limit = max(_FIRST_REACH, 8 * size)
        # A second round would cost a small catalogue more than the first saves.
        limit = len(self.order) if len(self.order) <= 2 * limit else limit
        rows, reaches = np.arange(len(users)), np.full(len(users), limit)
        while len(rows):
            start, is_open = 0, np.empty(len(rows), np.bool_)
            while start < len(rows):
                reach = min(reaches[start], limit)
                part = slice(start, start + rows_at_once(reach))
                some = rows[part]
                found[some], reaches[part] = self._within(
                    reach, users[some], size, barred.of_rows(some), closed
                )
                start, is_open[part] = part.stop, reaches[part] > reach
            furthest_first = np.flatnonzero(is_open)[np.argsort(-reaches[is_open])]
            rows, reaches, limit = rows[furthest_first], reaches[furthest_first], limit * _GROWTH
        return found

    def _within(
        self, reach: int, users: Floats, size: int, barred: Barred, closed: Ints
    ) -> tuple[Ints, Ints]:
        """The shortlists among the first `reach` items, and how far each would have to reach."""
        keys = all_products(users, self.columns, padded(reach))
        items, needed = np.full((len(users), size), -1, np.int32), np.empty(len(users), np.int64)
        shortlist(keys, reach, *barred, closed, self.ranks, items)
        _name_and_bound(users, self.vectors, self.order, self.lengths, items, needed)
        return np.sort(items.view(np.uint32)).view(np.int32), needed


@kernel
def _name_and_bound(
    users: Floats, vectors: Floats, order: Ints, lengths: Floats, found: Ints, needed: Ints
) -> None:
    """Turn ranks into items, and count the items long enough to match each row's weakest."""
    for row in range(len(users)):
        weakest = np.inf
        for place in range(found.shape[1]):
            if found[row, place] < 0:
                weakest = -np.inf
                break
            found[row, place] = order[found[row, place]]
            weakest = min(weakest, dot(users, row, vectors, found[row, place]))
        own, low, high = _SLACK * np.sqrt(dot(users, row, users, row)), 0, len(order)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if own * lengths[middle] >= weakest else (low, middle)
        needed[row] = low
