"""NumPy's steps on long arrays, spread over threads."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.compiled import kernel
from equirec.compute.parallel import map_blocks, map_threads, thread_count

BLOCK_ROWS = 2**17
"""Few enough that a block's temporary arrays stay in the cache."""

Array = TypeVar("Array", bound=NDArray[Any])


def extremes(values: Floats) -> tuple[float, float]:
    """The lowest and the highest value but for NaN. With none: infinity, and minus infinity."""

    def of_block(start: int, stop: int) -> tuple[float, float]:
        block = values[start:stop]
        return np.fmin.reduce(block, initial=np.inf), np.fmax.reduce(block, initial=-np.inf)

    lows, highs = zip((np.inf, -np.inf), *map_blocks(of_block, len(values), 2**19), strict=True)
    return float(min(lows)), float(max(highs))


def gather(values: Array, rows: Ints, out: Array | None = None) -> Array:
    """`values[rows]`, for rows that exist."""
    found = np.empty_like(values, shape=len(rows)) if out is None else out
    map_blocks(lambda a, b: _gather(values, rows[a:b], found[a:b]), len(rows), 8 * BLOCK_ROWS)
    return found


def compress(kept: Mask, columns: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """`column[kept]` for each column."""
    sizes = map_blocks(lambda a, b: int(np.count_nonzero(kept[a:b])), len(kept), BLOCK_ROWS)
    ends = list(accumulate(sizes, initial=0))
    found = [np.empty(ends[-1], column.dtype) for column in columns]

    def copy(start: int, stop: int) -> None:
        rows, first = np.flatnonzero(kept[start:stop]), ends[start // BLOCK_ROWS]
        for column, out in zip(columns, found, strict=True):
            column[start:stop].take(rows, out=out[first : first + len(rows)], mode="clip")

    map_blocks(copy, len(kept), BLOCK_ROWS)
    return found


def sort(keys: Ints) -> None:
    """In place: halve the keys at their median until each thread has a part, and sort those."""
    parts = [keys]
    while len(parts) < thread_count() and len(parts[0]) > BLOCK_ROWS:
        map_threads(lambda part: part.partition(len(part) // 2), parts)
        parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
    map_threads(lambda part: part.sort(), parts)


@kernel
def _gather(values: Floats, rows: Ints, out: Floats) -> None:
    for place in range(len(rows)):
        out[place] = values[rows[place]]
