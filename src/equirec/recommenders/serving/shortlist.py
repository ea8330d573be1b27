"""The largest few keys of each row, in one pass."""

from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compiled import kernel
from equirec.data.ratings import Ratings
from equirec.simd import LANES, first_lane, lanes_above, load


class Barred(NamedTuple):
    """Row r may not hold `items[first[r]:last[r]]`. Positions in `items` are int32."""

    first: Ints
    last: Ints
    items: Ints

    @classmethod
    def rated_by(cls, users: Ints, rated: Ratings) -> "Barred":
        """What each user has rated. A stranger, at position -1, has rated nothing."""
        starts = rated.by_user.starts
        return cls(starts[np.maximum(users, 0)], starts[users + 1], rated.items)

    def of_rows(self, rows: slice | Ints) -> "Barred":
        return Barred(self.first[rows], self.last[rows], self.items)

    def trimmed(self) -> "Barred":
        """The same, without the parts of `items` before and after its rows."""
        start = self.first.min()
        return Barred(self.first - start, self.last - start, self.items[start : self.last.max()])


@kernel
def shortlist(
    keys: Floats,
    n_items: int,
    first: Ints,
    last: Ints,
    barred: Ints,
    closed: Ints,
    columns: Ints,
    best: Floats,
) -> None:
    """Put each row's largest keys in `best`, which starts as -inf, and their places in `columns`.

    `keys` is float32, padded to whole vectors, and is overwritten. Ties go to the first column.
    Each row of `best` is a heap with its worst on top, and most vectors hold nothing to beat that.
    """
    size = best.shape[1]
    for row in range(len(keys)):
        for entry in range(first[row], last[row]):
            keys[row, barred[entry]] = -np.inf
        for column in closed:
            keys[row, column] = -np.inf
        for column in range(n_items, keys.shape[1]):
            keys[row, column] = -np.inf
        heap, owners = best[row], columns[row]
        for start in range(0, keys.shape[1], LANES):
            lanes = lanes_above(load(keys, row, start), heap[0])
            while lanes:
                column = start + first_lane(lanes)
                lanes &= lanes - 1
                key = keys[row, column]
                if key <= heap[0]:
                    continue
                slot, child = 0, 1
                while child < size:
                    other = min(child + 1, size - 1)
                    tied = (heap[other] == heap[child]) & (owners[other] > owners[child])
                    child += (heap[other] < heap[child]) | tied
                    if heap[child] >= key:
                        break
                    heap[slot], owners[slot] = heap[child], owners[child]
                    slot, child = child, 2 * child + 1
                heap[slot], owners[slot] = key, column
