"""Rows in any order, perhaps repeated, as `Ratings`."""

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints
from equirec.data.entries import Entries
from equirec.data.ids import positions
from equirec.data.ratings import Ratings
from equirec.data.reading import Reading
from equirec.errors import InputError
from equirec.parallel import map_blocks

_BLOCK = 2**18
_UNKNOWN_TIME = -1e12


def to_ratings(
    entries: Entries, user_ids: pl.Series, item_ids: pl.Series, reading: Reading
) -> tuple[Ratings, Floats | None]:
    """The ratings, and any predictions in the same order. This empties `entries.numbers`."""
    numbers = entries.numbers
    item_bits = len(item_ids).bit_length()
    user_keys = positions(entries.users.ids, user_ids).astype(np.int64) << item_bits
    item_keys = positions(entries.items.ids, item_ids)
    keys = np.empty(len(entries.users.codes), dtype=np.int64)

    def key(start: int, stop: int) -> None:
        users, items = entries.users.codes[start:stop], entries.items.codes[start:stop]
        np.add(user_keys.take(users), item_keys.take(items), out=keys[start:stop])

    map_blocks(key, len(keys), _BLOCK)
    rows = _sort(keys, len(user_ids).bit_length() + item_bits)
    if (repeats := keys[1:] == keys[:-1]).any():
        kept = _winners(entries, rows, repeats)
        keys, rows = keys[kept], rows[kept]
    rule = "with the latest timestamp" if "timestamp" in numbers else "in the last row"
    dropped = len(entries.users.codes) - len(keys)
    reading.count(
        "duplicates",
        dropped,
        f"{entries.label}: {dropped:,} duplicate rating(s) of a user and item were dropped. "
        f"The one {rule} counts.",
    )
    users, items = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
    np.right_shift(keys, item_bits, out=users, casting="unsafe")
    np.bitwise_and(keys, (1 << item_bits) - 1, out=items, casting="unsafe")
    times = _times(entries, rows, keys, reading)
    values = _gather(numbers.pop("rating"), rows)
    predictions = _gather(numbers.pop("prediction"), rows) if numbers else None
    return Ratings(users, items, values, len(user_ids), len(item_ids), times), predictions


def _sort(keys: Ints, key_bits: int) -> Ints:
    """Sort in place, stably, and return the row that each key came from."""
    row_bits = len(keys).bit_length()
    if key_bits + row_bits > 63:
        order = np.argsort(keys, kind="stable")
        keys[:] = keys[order]
        return order
    # With the row in a key's low bits, NumPy's vectorised sort does the work of a slow argsort.
    rows = np.arange(len(keys), dtype=np.uint32)
    keys <<= row_bits
    keys |= rows
    keys.sort()
    np.bitwise_and(keys, (1 << row_bits) - 1, out=rows, casting="unsafe")
    keys >>= row_bits
    return rows


def _winners(entries: Entries, rows: Ints, repeats: np.ndarray) -> np.ndarray:
    """Mark, among the sorted rows, the latest of each pair: by timestamp, and then by row."""
    kept = np.append(~repeats, True)
    if entries.time_fault:
        raise InputError(f"{entries.time_fault} Some pairs are rated twice, so the order matters.")
    if "timestamp" in entries.numbers:
        repeated = np.flatnonzero(~kept | np.insert(repeats, 0, False))
        is_last = kept[repeated]
        pairs = np.cumsum(is_last) - is_last
        times = np.nan_to_num(entries.numbers["timestamp"][rows[repeated]], nan=_UNKNOWN_TIME)
        kept[repeated[np.lexsort((times, pairs))]] = is_last
    return kept


def _times(entries: Entries, rows: Ints, spare: Ints, reading: Reading) -> Ints | None:
    """Microseconds, written over `spare`. A rating without a time counts as the oldest."""
    if entries.time_fault:
        reading.notes.append(f"The timestamps were not used. {entries.time_fault}")
    if (seconds := entries.numbers.pop("timestamp", None)) is None:
        return None

    def convert(start: int, stop: int) -> int:
        block = seconds.take(rows[start:stop])
        unknown = np.isnan(block)
        block[unknown] = _UNKNOWN_TIME
        spare[start:stop] = np.rint(block * 1e6)
        return int(unknown.sum())

    unknown = sum(map_blocks(convert, len(rows), _BLOCK))
    if unknown == len(rows):
        return None
    note = f"{entries.label}: {unknown:,} rating(s) have no timestamp, and count as the oldest."
    reading.count("untimed", unknown, note)
    return spare


def _gather(values: Floats, rows: Ints) -> Floats:
    ordered = np.empty(len(rows))
    map_blocks(
        lambda a, b: values.take(rows[a:b], out=ordered[a:b], mode="clip"), len(rows), _BLOCK
    )
    return ordered
