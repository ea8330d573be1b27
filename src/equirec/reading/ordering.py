"""Rows in any order, perhaps repeated, as `Ratings`.

Each step writes over an array that an earlier one has finished with: on large data, fresh memory
costs more than the sort does.
"""

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.parallel import map_blocks
from equirec.data.ids import positions
from equirec.data.ratings import Ratings
from equirec.errors import InputError
from equirec.reading.entries import Entries
from equirec.reading.state import Reading
from equirec.reading.values.ids import BLOCK_ROWS

_KEY_BITS = 63
_OLDEST = -1e12


def to_ratings(
    entries: Entries, user_ids: pl.Series, item_ids: pl.Series, reading: Reading
) -> tuple[Ratings, Floats | None]:
    """The ratings, and any predictions in the same order. This uses `entries` up."""
    users, items, rows, spare = _sort(entries, user_ids, item_ids)
    if (repeats := (items[1:] == items[:-1]) & (users[1:] == users[:-1])).any():
        kept = _latest(entries, rows, repeats, reading)
        users, items, rows = users[kept], items[kept], rows[kept]
    if entries.time_fault:
        fault = entries.time_fault.worded(lambda option: f"the {option.name.replace('_', ' ')}")
        reading.notes.append(f"The timestamps were not used. {fault}")
    ordered = {}
    while entries.numbers:
        role, values = entries.numbers.popitem()
        ordered[role], spare = _gather(values, rows, spare[: len(rows)]), values
    times = (
        _microseconds(ordered["timestamp"], entries.label, reading)
        if "timestamp" in ordered
        else None
    )
    ratings = Ratings(users, items, ordered["rating"], len(user_ids), len(item_ids), times)
    return ratings, ordered.get("prediction")


def _sort(
    entries: Entries, user_ids: pl.Series, item_ids: pl.Series
) -> tuple[Ints, Ints, Ints, Floats]:
    """Users and items in a stable order, the row that each came from, and a spare array."""
    users, items = entries.users.codes.view(np.int32), entries.items.codes.view(np.int32)
    count, item_bits = len(users), len(item_ids).bit_length()
    # With the row in a key's low bits, NumPy's vectorised sort does the work of a slow argsort.
    row_bits = count.bit_length()
    if len(user_ids).bit_length() + item_bits + row_bits > _KEY_BITS:
        row_bits = 0
    user_keys = positions(entries.users.ids, user_ids).astype(np.int64) << item_bits + row_bits
    item_keys = positions(entries.items.ids, item_ids).astype(np.int64) << row_bits
    keys = np.empty(count, np.int64)

    def pack(start: int, stop: int) -> None:
        block = user_keys.take(users[start:stop], out=keys[start:stop], mode="clip")
        block |= item_keys.take(items[start:stop])
        block |= np.arange(start, stop) if row_bits else 0

    def unpack(start: int, stop: int) -> None:
        block = keys[start:stop]
        for target, bits in ((rows, row_bits), (items, item_bits)):
            if bits:
                np.bitwise_and(block, (1 << bits) - 1, out=target[start:stop], casting="unsafe")
                block >>= bits
        users[start:stop] = block

    map_blocks(pack, count, BLOCK_ROWS)
    rows: Ints = np.empty(count, np.uint32) if row_bits else np.argsort(keys, kind="stable")
    keys.sort()
    map_blocks(unpack, count, BLOCK_ROWS)
    return users, items, rows, keys.view(np.float64)


def _gather(values: Floats, rows: Ints, out: Floats) -> Floats:
    map_blocks(
        lambda a, b: values.take(rows[a:b], out=out[a:b], mode="clip"), len(rows), BLOCK_ROWS
    )
    return out


def _microseconds(seconds: Floats, label: str, reading: Reading) -> Ints | None:
    times = seconds.view(np.int64)

    def convert(start: int, stop: int) -> int:
        unknown = np.count_nonzero(np.isnan(seconds[start:stop]))
        block = np.fmax(seconds[start:stop], _OLDEST)
        times[start:stop] = np.rint(np.multiply(block, 1e6, out=block), out=block)
        return int(unknown)

    untimed = sum(map_blocks(convert, len(times), BLOCK_ROWS))
    if untimed == len(times):
        return None
    note = f"{label}: {untimed:,} rating(s) have no timestamp, and count as the oldest."
    reading.count("untimed", untimed, note)
    return times


def _latest(entries: Entries, rows: Ints, repeats: Mask, reading: Reading) -> Mask:
    """Mark, among the sorted rows, the latest of each pair: by timestamp, and then by row."""
    if entries.time_fault:
        raise InputError(*entries.time_fault.args, " Some pairs are rated twice, so order matters.")
    kept = np.append(~repeats, True)
    if is_timed := "timestamp" in entries.numbers:
        repeated = np.flatnonzero(~kept | np.insert(repeats, 0, False))
        is_last = kept[repeated]
        pairs = np.cumsum(is_last) - is_last
        times = np.fmax(entries.numbers["timestamp"][rows[repeated]], _OLDEST)
        kept[repeated[np.lexsort((times, pairs))]] = is_last
    dropped = int(np.count_nonzero(repeats))
    reading.count(
        "duplicates",
        dropped,
        f"{entries.label}: {dropped:,} duplicate rating(s) of a user and item were dropped. The "
        f"one {'with the latest timestamp' if is_timed else 'in the last row'} counts.",
    )
    return kept
