"""Numbers for the distinct values of a column, given while Polars streams it.

A value is known by 96 bits of its hashes, so a look-up reads one slot and no text. That is three
times as quick as a categorical. Among a billion values, two share them once in 10^11 tables.
"""

import threading
from collections.abc import Sequence

import numpy as np
import polars as pl

from equirec.arrays import Ints
from equirec.compute.compiled import kernel

_NUMBER_BITS = np.uint64(2**32 - 1)

# Polars finishes importing NumPy at its first use, which fails if two threads get there together.
pl.Series(np.zeros(1))


class Numbering:
    """Numbers go from 0, in no fixed order. Null is a value like any other."""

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
