"""The largest few keys of each row, without sorting."""

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compute.compiled import kernel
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


@kernel
def shortlist(
    keys: Floats, n_items: int, first: Ints, last: Ints, barred: Ints, closed: Ints, columns: Ints
) -> None:
    """Fill each row of `columns` with the places of the largest keys, from left to right.

    `keys` is float32, padded to whole vectors, and is overwritten. Ties go to the left, and a row
    that runs out is left as it was from there on.

    The keys are dealt into twice as many piles as there are places. A bar that enough piles' peaks
    clear leaves only a few keys too many, and a second bar among those is exact.
    """
    size, width = columns.shape[1], keys.shape[1]
    peaks = np.empty((1, min(width, (2 * size + LANES - 1) // LANES * LANES)), np.float32)
    passed, places = np.empty((1, width + LANES), np.float32), np.empty(width, np.int32)
    for row in range(len(keys)):
        for entry in range(first[row], last[row]):
            keys[row, barred[entry]] = -np.inf
        for column in closed:
            keys[row, column] = -np.inf
        for column in range(n_items, width):
            keys[row, column] = -np.inf
        for pile in range(0, peaks.size, LANES):
            highest = splat(-np.inf)
            for start in range(pile, width, peaks.size):
                highest = larger(load(keys, row, start), highest)
            store(peaks, 0, pile, highest)
        bar, count = _bracket(peaks, peaks.size, size)[0], 0
        for start in range(0, width, LANES):
            lanes = lanes_above(load(keys, row, start), bar)
            while lanes:
                column = start + first_lane(lanes)
                passed[0, count], places[count] = keys[row, column], column
                lanes, count = lanes & (lanes - 1), count + 1
        store(passed, 0, count, splat(-np.inf))
        low, high = _bracket(passed, count, size)
        ties, filled = size - _count_above(passed, count, high), 0
        for entry in range(count):
            key = passed[0, entry]
            is_tie = (key > low) & (key <= high) & (ties > 0)
            places[filled] = places[entry]
            ties, filled = ties - is_tie, filled + (is_tie | (key > high))
        for place in range(filled):
            columns[row, place] = places[place]


@kernel
def _bracket(values: Floats, count: int, size: int) -> tuple[float, float]:
    """(low, high], which holds the `size`-th largest value and no other; or an empty range that
    exactly `size` values are above. It bisects the floats' bits, which rank as the floats do."""
    low, high = -_INFINITY_BITS, _INFINITY_BITS
    while high - low > 1:
        middle = (low + high) // 2
        above = _count_above(values, count, _float_of(middle))
        low, high = (middle if above >= size else low), (middle if above <= size else high)
    return _float_of(low), _float_of(high)


@kernel
def _float_of(rank: int) -> float:
    magnitude = np.int32(abs(rank)).view(np.float32)
    return -magnitude if rank < 0 else magnitude  # type: ignore[return-value]


@kernel
def _count_above(values: Floats, count: int, bar: float) -> int:
    above = 0
    for start in range(0, count, LANES):
        above += count_lanes(lanes_above(load(values, 0, start), bar))
    return above
