"""Parts of a product of sparse tables: each row's largest cells, or given ones.

Every term is above 0, so a sum of 0 marks a column that the row has not reached. The work is in
proportion to the terms, whatever the number of columns.
"""

from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Mask, Rows
from equirec.compute.compiled import inner_kernel, kernel
from equirec.compute.ranking.shortlist import Barred, bracket, first_bar, pile_count
from equirec.compute.simd import LANES, first_lane, lanes_above, load, splat, store


class Scratch(NamedTuple):
    """Room for one row of a product. `sums` is all zeros between rows."""

    sums: Floats
    reached: Ints
    keys: Floats

    @classmethod
    def of(cls, n_columns: int, channels: int = 1) -> "Scratch":
        keys = np.empty((1, n_columns + LANES), np.float32)
        sums = np.zeros(n_columns if channels == 1 else (n_columns, channels), np.float32)
        return cls(sums, np.empty(n_columns + 1, np.int32), keys)


def take_rows(rows: Rows, chosen: Ints) -> Rows:
    """The chosen rows, in the order given. Row -1 is empty."""
    starts, entries = row_entries(rows.starts, chosen)
    return Rows(starts, rows.columns[entries], rows.values[entries])


def largest_products(left: Rows, right: Rows, size: int, barred: Barred, is_open: Mask) -> Rows:
    """The `size` largest cells in each row of left · right, among open columns that are not barred.

    They come in no order, and ties go to the lower column. Values are float32.
    """
    n_rows, size = len(left.starts) - 1, min(size, len(is_open))
    starts = np.zeros(n_rows + 1, np.int64)
    out = Rows(starts, np.empty(n_rows * size, np.int32), np.empty(n_rows * size, np.float32))
    _largest_products(left, right, size, barred, is_open, Scratch.of(len(is_open)), out)
    return Rows(starts, out.columns[: starts[-1]].copy(), out.values[: starts[-1]].copy())


def given_products(left: Rows, right: Rows, n_columns: int, starts: Ints, columns: Ints) -> Floats:
    """The cells `columns[starts[r]:starts[r + 1]]` in each row r of left · right."""
    out = np.empty(len(columns), np.float32)
    _given_products(left, right, Scratch.of(n_columns), starts, columns, out)
    return out


@kernel
def column_sums(rows: Rows, n_columns: int) -> Floats:
    """As `np.bincount`, which would first copy both arrays at twice their size."""
    sums = np.zeros(n_columns)
    for entry in range(np.uint64(len(rows.columns))):
        sums[np.uint32(rows.columns[entry])] += rows.values[entry]
    return sums


@kernel
def row_entries(starts: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    """The starts of the chosen rows when they stand end to end, and their entries."""
    edges = np.zeros(len(chosen) + 1, np.int64)
    for place, row in enumerate(chosen):
        edges[place + 1] = edges[place] + starts[row + 1] - starts[max(row, 0)]
    entries = np.empty(edges[-1], np.int64)
    for place, row in enumerate(chosen):
        for step in range(edges[place + 1] - edges[place]):
            entries[edges[place] + step] = starts[row] + step
    return edges, entries


@kernel
def _largest_products(
    left: Rows, right: Rows, size: int, barred: Barred, is_open: Mask, scratch: Scratch, out: Rows
) -> None:
    sums, reached, keys = scratch
    for row in range(len(left.starts) - 1):
        count = _add_row(left, row, right, sums, reached)
        for entry in range(barred.first[row], barred.last[row]):
            sums[barred.items[entry]] = 0
        for place in range(np.uint64(count)):
            column = np.uint32(reached[place])
            keys[0, place], sums[column] = sums[column] * np.float32(is_open[column]), 0
        count, start = keep_largest(keys, reached, count, size), out.starts[row]
        for place in range(count):
            out.columns[start + place], out.values[start + place] = reached[place], keys[0, place]
        out.starts[row + 1] = start + count


@kernel
def _given_products(
    left: Rows, right: Rows, scratch: Scratch, starts: Ints, columns: Ints, out: Floats
) -> None:
    sums, reached, _ = scratch
    for row in range(len(starts) - 1):
        count = _add_row(left, row, right, sums, reached)
        for entry in range(starts[row], starts[row + 1]):
            out[entry] = sums[columns[entry]]
        for column in reached[:count]:
            sums[column] = 0


@inner_kernel
def _add_row(left: Rows, row: int, right: Rows, sums: Floats, reached: Ints) -> int:
    """sums += left[row] · right. Lists the columns that it reaches, and returns their number."""
    starts, columns, values = right
    count = np.uint64(0)
    for term in range(left.starts[row], left.starts[row + 1]):
        through, share = left.columns[term], left.values[term]
        for entry in range(np.uint64(starts[through]), np.uint64(starts[through + 1])):
            column = np.uint32(columns[entry])
            before = sums[column]
            reached[count] = column
            count += np.uint64(before == 0)
            sums[column] = before + share * values[entry]
    return np.int64(count)  # type: ignore[return-value]


@inner_kernel
def keep_largest(keys: Floats, columns: Ints, count: int, size: int) -> int:
    """Move the `size` largest of `keys[0, :count]` to the front with their columns, and count them.

    Keys of 0 are dropped, and ties go to the lower column. `keys` has a vector to spare. As in
    `shortlist`, the peaks of piles give a first bar that leaves only a few keys too many.
    """
    store(keys, 0, count, splat(0.0))
    piles, bar = pile_count(size), 0.0
    if count > 2 * piles:
        bar = max(bar, first_bar(keys, 0, count, size, np.empty((1, piles), np.float32)))
    count = _keep_above(keys, columns, count, bar)
    if count <= size:
        return count
    low, high = bracket(keys, count, size)
    count = _keep_above(keys, columns, count, low)
    if count > size:
        _drop_ties(keys, columns, count, high, count - size)
        count = _keep_above(keys, columns, count, low)
    return count


@inner_kernel
def _drop_ties(keys: Floats, columns: Ints, count: int, tie: float, excess: int) -> None:
    """Zero the `excess` keys of the highest columns among those at `tie`."""
    low, high = -1, 2**31 - 1
    while high - low > 1:
        middle, beyond = (low + high) // 2, 0
        for entry in range(np.uint64(count)):
            beyond += (keys[0, entry] <= tie) & (columns[entry] > np.int32(middle))
        low, high = (middle if beyond >= excess else low), (middle if beyond <= excess else high)
    for entry in range(count):
        if keys[0, entry] <= tie and columns[entry] > low:
            keys[0, entry] = 0


@inner_kernel
def _keep_above(keys: Floats, columns: Ints, count: int, bar: float) -> int:
    kept = np.uint64(0)
    for start in range(0, count, LANES):
        lanes = lanes_above(load(keys, 0, start), bar)
        while lanes:
            entry = np.uint64(start + first_lane(lanes))
            keys[0, kept], columns[kept] = keys[0, entry], columns[entry]
            lanes, kept = lanes & (lanes - 1), kept + np.uint64(1)
    store(keys, 0, kept, splat(0.0))
    return np.int64(kept)  # type: ignore[return-value]


@inner_kernel
def note_unreached(
    columns: Ints, first: int, last: int, sums: Floats, reached: Ints, count: np.uint64
) -> np.uint64:
    """Add to `reached[:count]` those of `columns[first:last]` whose first sum is still 0."""
    for entry in range(np.uint64(first), np.uint64(last)):
        reached[count] = column = np.uint32(columns[entry])
        count += np.uint64(sums[column, 0] == 0)
    return count


@inner_kernel
def list_reached(sums: Floats, reached: Ints) -> np.uint64:
    """List the columns whose first sum is not 0. With more terms than columns, that is quickest."""
    count = np.uint64(0)
    for column in range(np.uint64(len(sums))):
        reached[count] = column
        count += np.uint64(sums[column, 0] != 0)
    return count


@inner_kernel
def longest_row(starts: Ints) -> int:
    """A loop, as NumPy's `max` takes ten times as long to compile."""
    longest = 0
    for row in range(len(starts) - 1):
        longest = max(longest, starts[row + 1] - starts[row])
    return longest
