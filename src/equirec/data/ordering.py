"""Rows in any order, perhaps repeated, as `Ratings`."""

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints, Mask
from equirec.data.entries import Entries
from equirec.data.id_columns import BLOCK_ROWS
from equirec.data.ids import positions
from equirec.data.ratings import Ratings
from equirec.data.reading import Reading
from equirec.errors import InputError
from equirec.parallel import map_blocks

_KEY_BITS = 63
_OLDEST = -1e12


def to_ratings(
    entries: Entries, user_ids: pl.Series, item_ids: pl.Series, reading: Reading
) -> tuple[Ratings, Floats | None]:
    """The ratings, and any predictions in the same order. This empties `entries.numbers`."""
    item_bits = len(item_ids).bit_length()
    keys, rows = _sorted_keys(entries, user_ids, item_ids, item_bits)
    if (repeats := keys[1:] == keys[:-1]).any():
        kept = _latest(entries, rows, repeats, reading)
        keys, rows = keys[kept], rows[kept]
    if entries.time_fault:
        reading.notes.append(f"The timestamps were not used. {entries.time_fault}")
    seconds = entries.numbers.pop("timestamp", None)
    users, items = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
    ordered = {role: np.empty(len(keys)) for role in entries.numbers}

    def unpack(start: int, stop: int) -> int:
        """Times, in microseconds, take the place of the keys. Returns how many are unknown."""
        block, sources = slice(start, stop), rows[start:stop].astype(np.intp)
        users[block], items[block] = keys[block] >> item_bits, keys[block] & (1 << item_bits) - 1
        for role, values in entries.numbers.items():
            values.take(sources, out=ordered[role][block], mode="clip")
        if seconds is None:
            return len(sources)
        times = seconds.take(sources)
        keys[block] = np.rint(np.fmax(times, _OLDEST) * 1e6)
        return int(np.count_nonzero(np.isnan(times)))

    untimed = sum(map_blocks(unpack, len(keys), BLOCK_ROWS))
    entries.numbers.clear()
    if is_timed := untimed < len(keys):
        note = f"{entries.label}: {untimed:,} rating(s) have no timestamp, and count as the oldest."
        reading.count("untimed", untimed, note)
    shape = len(user_ids), len(item_ids)
    ratings = Ratings(users, items, ordered["rating"], *shape, keys if is_timed else None)
    return ratings, ordered.get("prediction")


def _sorted_keys(
    entries: Entries, user_ids: pl.Series, item_ids: pl.Series, item_bits: int
) -> tuple[Ints, Ints]:
    """One number for each row's pair, in a stable order, and the row that each came from."""
    count = len(entries.users.codes)
    # With the row in a key's low bits, NumPy's vectorised sort does the work of a slow argsort.
    row_bits = count.bit_length()
    if len(user_ids).bit_length() + item_bits + row_bits > _KEY_BITS:
        row_bits = 0
    user_keys = positions(entries.users.ids, user_ids).astype(np.int64) << item_bits + row_bits
    item_keys = positions(entries.items.ids, item_ids).astype(np.int64) << row_bits
    keys, rows = np.empty(count, np.int64), np.empty(count, np.uint32)

    def pack(start: int, stop: int) -> None:
        block = user_keys.take(entries.users.codes[start:stop], out=keys[start:stop], mode="clip")
        block |= item_keys.take(entries.items.codes[start:stop])
        block |= np.arange(start, stop) if row_bits else 0

    def split(start: int, stop: int) -> None:
        rows[start:stop] = keys[start:stop] & (1 << row_bits) - 1
        keys[start:stop] >>= row_bits

    map_blocks(pack, count, BLOCK_ROWS)
    if not row_bits:
        order = np.argsort(keys, kind="stable")
        return keys[order], order
    keys.sort()
    map_blocks(split, count, BLOCK_ROWS)
    return keys, rows


def _latest(entries: Entries, rows: Ints, repeats: Mask, reading: Reading) -> Mask:
    """Mark, among the sorted rows, the latest of each pair: by timestamp, and then by row."""
    if entries.time_fault:
        raise InputError(f"{entries.time_fault} Some pairs are rated twice, so the order matters.")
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
