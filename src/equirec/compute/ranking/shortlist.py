"""The largest few keys of each row, without sorting."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Mask, Rows
from equirec.compute.compiled import inner_kernel, kernel
from equirec.compute.simd import (
    LANES,
    count_lanes,
    first_lane,
    lanes_above,
    larger,
    load,
    splat,
    store,
)

_INFINITY_BITS = 0x7F800000
_KEYS_IN_CACHE = 160_000


class Barred(NamedTuple):
    """Row r may not hold `items[first[r]:last[r]]`. Positions in `items` are int32."""

    first: Ints
    last: Ints
    items: Ints

    @classmethod
    def of(cls, users: Ints, by_user: Rows) -> "Barred":
        """Each user's own row. An unknown user, at position -1, has an empty one."""
        starts = by_user.starts
        return cls(starts[np.maximum(users, 0)], starts[users + 1], by_user.columns)

    @classmethod
    def nothing(cls, n_rows: int) -> "Barred":
        return cls(np.zeros(n_rows, np.int64), np.zeros(n_rows, np.int64), np.empty(0, np.int32))

    def of_rows(self, rows: slice | Ints | Mask) -> "Barred":
        return Barred(self.first[rows], self.last[rows], self.items)

    def with_more(self, rows: Sequence[Ints]) -> "Barred":
        """With further items in each row."""
        if not any(map(len, rows)):
            return self
        own = zip(self.first.tolist(), self.last.tolist(), rows, strict=True)
        parts = [part for first, last, more in own for part in (self.items[first:last], more)]
        edges = np.array([0, *accumulate(map(len, parts))][::2])
        return Barred(edges[:-1], edges[1:], np.concatenate(parts))

    def trimmed(self) -> "Barred":
        """The same, without the parts of `items` before and after its rows."""
        start = self.first.min()
        return Barred(self.first - start, self.last - start, self.items[start : self.last.max()])


def shortlists(
    keys: Callable[[Ints], Floats],
    users: Ints,
    n_items: int,
    size: int,
    barred: Barred,
    closed: Ints,
) -> Ints:
    """A row for each user: the items of their `size` largest `keys`, padded with -1.

    `keys` is asked for a few users at a time, so that its table stays in the cache.
    """
    items = np.full((len(users), size), -1, np.int32)
    step, places = rows_at_once(n_items), np.empty(0, np.int32)
    for start in range(0, len(users), step):
        rows = slice(start, start + step)
        shortlist(keys(users[rows]), n_items, *barred.of_rows(rows), closed, places, items[rows])
    return items


def rows_at_once(n_keys: int) -> int:
    """How many rows of keys stay in the cache together."""
    return max(_KEYS_IN_CACHE // n_keys // 8 * 8, 32)


@kernel
def shortlist(
    keys: Floats,
    n_items: int,
    first: Ints,
    last: Ints,
    barred: Ints,
    closed: Ints,
    places_of_items: Ints,
    columns: Ints,
) -> None:
    """Fill each row of `columns` with the places of the largest keys, from left to right.

    `keys` is float32, padded to whole vectors, and is overwritten. Ties go to the left, and a row
    that runs out is left as it was from there on. Barred and closed items stand at their own
    positions, or else at `places_of_items`, which may lie beyond the keys.

    The keys are dealt into twice as many piles as there are places. A bar that enough piles' peaks
    clear leaves only a few keys too many, and a second bar among those is exact.
    """
    size, width = columns.shape[1], keys.shape[1]
    peaks = np.empty((1, min(width, pile_count(size))), np.float32)
    passed, places = np.empty((1, width + LANES), np.float32), np.empty(width, np.int32)
    for row in range(len(keys)):
        _close(keys[row], barred[first[row] : last[row]], places_of_items)
        _close(keys[row], closed, places_of_items)
        for column in range(n_items, width):
            keys[row, column] = -np.inf
        bar, count = first_bar(keys, row, width, size, peaks), 0
        for start in range(0, width, LANES):
            lanes = lanes_above(load(keys, row, start), bar)
            while lanes:
                column = start + first_lane(lanes)
                passed[0, count], places[count] = keys[row, column], column
                lanes, count = lanes & (lanes - 1), count + 1
        store(passed, 0, count, splat(-np.inf))
        low, high = bracket(passed, count, size)
        ties, filled = size - _count_above(passed, count, high), 0
        for entry in range(count):
            key = passed[0, entry]
            is_tie = (key > low) & (key <= high) & (ties > 0)
            places[filled] = places[entry]
            ties, filled = ties - is_tie, filled + (is_tie | (key > high))
        for place in range(filled):
            columns[row, place] = places[place]


@inner_kernel
def _close(keys: Floats, items: Ints, places_of_items: Ints) -> None:
    for item in items:
        place = places_of_items[item] if len(places_of_items) else item
        if place < len(keys):
            keys[place] = -np.inf


@inner_kernel
def pile_count(size: int) -> int:
    return (2 * size + LANES - 1) // LANES * LANES


@inner_kernel
def first_bar(keys: Floats, row: int, width: int, size: int, peaks: Floats) -> float:
    """A bar that a row's `size` largest keys are above, and few others: from the peaks of piles."""
    for pile in range(0, peaks.size, LANES):
        highest = splat(-np.inf)
        for start in range(pile, width, peaks.size):
            highest = larger(load(keys, row, start), highest)
        store(peaks, 0, pile, highest)
    return bracket(peaks, peaks.size, size)[0]


@inner_kernel
def bracket(values: Floats, count: int, size: int) -> tuple[float, float]:
    """(low, high], which holds the `size`-th largest value and no other; or an empty range that
    exactly `size` values are above. It bisects the floats' bits, which rank as the floats do."""
    low, high = -_INFINITY_BITS, _INFINITY_BITS
    while high - low > 1:
        middle = (low + high) // 2
        above = _count_above(values, count, _float_of(middle))
        low, high = (middle if above >= size else low), (middle if above <= size else high)
    return _float_of(low), _float_of(high)


@inner_kernel
def _float_of(rank: int) -> float:
    magnitude = np.int32(abs(rank)).view(np.float32)
    return -magnitude if rank < 0 else magnitude  # type: ignore[return-value]


@inner_kernel
def _count_above(values: Floats, count: int, bar: float) -> int:
    above = 0
    for start in range(0, count, LANES):
        above += count_lanes(lanes_above(load(values, 0, start), bar))
    return above
