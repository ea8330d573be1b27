"""The reader's steps on a file's bytes and on long columns, spread over threads."""

import ctypes
import io
import mmap
import os
import sys
import threading
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.compiled import kernel
from equirec.compute.parallel import map_blocks, map_threads, thread_count

BLOCK_ROWS = 2**17
"""Few enough that a block's temporary arrays stay in the cache."""

Array = TypeVar("Array", bound=NDArray[Any])
_BLOCK = 2**23
_MADV_HUGEPAGE = 14
_NUMBER_BITS = np.uint64(2**32 - 1)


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


class Census(NamedTuple):
    """What some bytes hold. `quotes` has those of `"` and `'` that occur."""

    line_feeds: int
    is_ascii: bool
    has_nul: bool
    quotes: str


def take_census(content: bytes) -> Census:
    """In one pass over memory, where a search for each kind of byte would take one."""
    data = np.frombuffer(content, np.uint8)
    blocks = map_blocks(lambda a, b: _count(data[a:b]), len(data), _BLOCK)
    line_feeds, high, nul, double, single = map(sum, zip((0,) * 5, *blocks, strict=True))
    return Census(line_feeds, not high, bool(nul), '"' * bool(double) + "'" * bool(single))


def has_padded_numbers(content: bytes, delimiter: str) -> bool:
    """Whether any cell starts as `007`, `+7` or ` 7` do, which an integer would not remember."""
    data, mark = np.frombuffer(content, np.uint8), ord(delimiter)
    found = map_blocks(lambda a, b: _has_padding(data[a : b + 2], mark), len(data), _BLOCK)
    return content[:1] in b"0+ \t" or any(found)


def read_bytes(path: Path) -> bytes:
    """As `Path.read_bytes`, which spends most of its time on getting small pages of memory."""
    if (size := path.stat().st_size) <= _BLOCK or sys.platform != "linux":
        return path.read_bytes()
    # A BytesIO that alone holds its bytes lends them, and gives them back, without a copy.
    held = io.BytesIO(bytes(size))
    with path.open("rb") as file, held.getbuffer() as buffer:
        _ask_for_large_pages(buffer)
        sizes = map_blocks(lambda a, b: os.preadv(file.fileno(), [buffer[a:b]], a), size, _BLOCK)
    # A file that was cut meanwhile would end in zeros.
    return held.getvalue() if sum(sizes) == size else path.read_bytes()


def _ask_for_large_pages(buffer: memoryview) -> None:
    """As NumPy does for its arrays. It is advice, which the system may ignore."""
    start = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
    page = ctypes.c_void_p(start - start % mmap.PAGESIZE)
    ctypes.CDLL(None).madvise(page, ctypes.c_size_t(len(buffer)), _MADV_HUGEPAGE)


@kernel
def _count(data: Ints) -> tuple[int, bool, bool, bool, bool]:
    """The line feeds, and whether there is a byte beyond ASCII, a NUL, a `"` and a `'`."""
    line_feeds, high, nul, double, single = 0, False, False, False, False
    for start in range(0, len(data), 2**14):
        # Sums of 16 bits take few vector lanes.
        some, piece = np.uint16(0), data[start : start + 2**14]
        for place in range(len(piece)):
            byte = piece[place]
            some = np.uint16(some + np.uint16(byte == 10))
            high, nul = high | (byte > 127), nul | (byte == 0)
            double, single = double | (byte == 34), single | (byte == 39)
        line_feeds += int(some)
    return line_feeds, high, nul, double, single


@kernel
def _has_padding(data: Ints, delimiter: int) -> bool:
    """It has no branch, so that it vectorises."""
    found, mark = False, np.uint8(delimiter)
    for place in range(len(data) - 2):
        before, first, second = data[place], data[place + 1], data[place + 2]
        is_zero = (first == 48) & (second >= 48) & (second <= 57)
        is_sign = ((first == 43) | (first == 32) | (first == 9)) & (first != mark)
        found |= ((before == mark) | (before == 10)) & (is_zero | is_sign)
    return found


# Polars finishes importing NumPy at its first use, which fails if two threads get there together.
pl.Series(np.zeros(1))


class Numbering:
    """Numbers for a column's distinct values, given while Polars streams it.

    They go from 0, in no fixed order, and null is a value like any other. A value is known by 96
    bits of its hashes, so a look-up reads one slot and no text. That is three times as quick as a
    categorical. Among a billion values, two share them once in 10^11 tables.
    """

    def __init__(self) -> None:
        self._slots = np.zeros((1, 2), np.uint64)
        self._count = 0
        self._values: list[pl.Series] = []
        self._lock = threading.Lock()

    def of(self, column: pl.Expr) -> pl.Expr:
        """The number of each value."""
        parts = column, column.hash(1), column.hash(2)
        return pl.map_batches(parts, self._number, pl.UInt32, is_elementwise=True)

    def values(self, dtype: pl.DataType) -> pl.Series:
        """The values that were met, by number."""
        return pl.concat([pl.Series(dtype=dtype), *self._values], rechunk=True)

    def _number(self, batch: Sequence[pl.Series]) -> pl.Series:
        values, (first, second) = batch[0], (hashes.to_numpy(writable=True) for hashes in batch[1:])
        numbers, new_rows = (np.empty(len(values), np.uint32) for _ in range(2))
        with self._lock:
            self._make_room(len(values))
            new = _look_up(first, second, self._slots, self._count, numbers, new_rows)
            if new:
                self._values.append(values[new_rows[:new]])
                self._count += new
        return pl.Series(numbers)

    def _make_room(self, more: int) -> None:
        if (needed := 2 * (self._count + more)) > len(self._slots):
            old, self._slots = self._slots, np.zeros((1 << needed.bit_length(), 2), np.uint64)
            _move(old, self._slots)


@kernel
def _look_up(
    first: Ints, second: Ints, slots: Ints, count: int, numbers: Ints, new_rows: Ints
) -> int:
    """Linear probing. A slot holds the first hash, and half of the second above 1 + the number."""
    last, new = np.uint64(len(slots) - 1), 0
    for row in range(len(first)):
        slot, check = first[row] & last, second[row] & ~_NUMBER_BITS
        while slots[slot, 1] and (
            slots[slot, 0] != first[row] or slots[slot, 1] & ~_NUMBER_BITS != check
        ):
            slot = (slot + np.uint64(1)) & last
        if not slots[slot, 1]:
            new_rows[new] = row
            new += 1
            slots[slot, 0], slots[slot, 1] = first[row], check | np.uint64(count + new)
        numbers[row] = (slots[slot, 1] & _NUMBER_BITS) - np.uint64(1)
    return new


@kernel
def _move(old: Ints, slots: Ints) -> None:
    last = np.uint64(len(slots) - 1)
    for entry in range(len(old)):
        if old[entry, 1]:
            slot = old[entry, 0] & last
            while slots[slot, 1]:
                slot = (slot + np.uint64(1)) & last
            slots[slot, 0], slots[slot, 1] = old[entry, 0], old[entry, 1]
