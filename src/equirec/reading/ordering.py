"""Rows in any order, perhaps repeated, as `Ratings` or `Interactions`.

Each step writes over an array that an earlier one has finished with: on large data, fresh memory
costs more than the sort does.
"""

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.parallel import map_blocks
from equirec.data.interactions import Interactions
from equirec.data.ratings import Ratings
from equirec.errors import InputError
from equirec.reading.entries import Entries
from equirec.reading.roster import Roster
from equirec.reading.state import Reading
from equirec.reading.values.ids import BLOCK_ROWS

_KEY_BITS = 63
_OLDEST = -1e12


def to_ratings(
    entries: Entries, all_users: Roster, all_items: Roster, reading: Reading
) -> tuple[Ratings, Floats | None]:
    """The ratings, and any predictions in the same order. This uses `entries` up."""
    users, items, rows, spare = _sort(entries, all_users, all_items)
    if (repeats := _repeats(users, items)).any():
        kept = _latest(entries, rows, repeats, reading)
        users, items, rows = users[kept], items[kept], rows[kept]
    numbers, times = _numbers(entries, rows, spare, reading)
    sizes = len(all_users.ids), len(all_items.ids)
    return Ratings(users, items, numbers["rating"], *sizes, times), numbers.get("prediction")


def to_interactions(
    entries: Entries, all_users: Roster, all_items: Roster, reading: Reading
) -> Interactions:
    """Rows of one pair add up, or stay in the order of their times. This uses `entries` up."""
    users, items, rows, spare = _sort(entries, all_users, all_items)
    repeats = _repeats(users, items)
    merged = np.count_nonzero(repeats)
    note = f"{entries.label}: {merged:,} row(s) repeat a user and item. Their counts add up."
    reading.count("merged", merged, note)
    if merged and "timestamp" in entries.numbers:
        repeated, by_time = _by_time(entries, rows, repeats)
        rows[repeated] = rows[by_time]
    numbers, times = _numbers(entries, rows, spare, reading)
    counts = numbers.get("count")
    if merged and times is None:
        is_first, later = np.append(True, ~repeats), np.flatnonzero(repeats) + 1
        users, items = users[is_first], items[is_first]
        more, counts = (
            (1.0, np.ones(len(users))) if counts is None else (counts[later], counts[is_first])
        )
        np.add.at(counts, later - np.arange(1, len(later) + 1), more)
    counts = np.ones(len(users)) if counts is None else counts
    return Interactions(users, items, counts, len(all_users.ids), len(all_items.ids), times)


def _repeats(users: Ints, items: Ints) -> Mask:
    """For each sorted row but the last, whether the next is of the same pair."""
    return (items[1:] == items[:-1]) & (users[1:] == users[:-1])


def _numbers(
    entries: Entries, rows: Ints, spare: Floats, reading: Reading
) -> tuple[dict[str, Floats], Ints | None]:
    """Each role's numbers in the order of `rows`, and any times."""
    if entries.time_fault:
        fault = entries.time_fault.worded(lambda option: f"the {option.name.replace('_', ' ')}")
        reading.notes.append(f"The timestamps were not used. {fault}")
    ordered = {}
    while entries.numbers:
        role, values = entries.numbers.popitem()
        ordered[role], spare = _gather(values, rows, spare[: len(rows)]), values
    if "timestamp" not in ordered:
        return ordered, None
    return ordered, _microseconds(ordered["timestamp"], entries, reading)


def _sort(
    entries: Entries, all_users: Roster, all_items: Roster
) -> tuple[Ints, Ints, Ints, Floats]:
    """Users and items in a stable order, the row of each one's numbers, and a spare array."""
    users, items = entries.users.codes.view(np.int32), entries.items.codes.view(np.int32)
    count, item_bits = len(users), len(all_items.ids).bit_length()
    # With the row in a key's low bits, NumPy's vectorised sort does the work of a slow argsort.
    row_bits = count.bit_length()
    is_too_wide = len(all_users.ids).bit_length() + item_bits + row_bits > _KEY_BITS
    if is_too_wide or not entries.numbers:
        row_bits = 0
    user_keys = all_users.found[entries].astype(np.int64) << item_bits + row_bits
    item_keys = all_items.found[entries].astype(np.int64) << row_bits
    keys = np.empty(count, np.int64)

    def pack(start: int, stop: int) -> None:
        block = user_keys.take(users[start:stop], out=keys[start:stop], mode="clip")
        block |= item_keys.take(items[start:stop])
        if row_bits:
            block |= np.arange(start, stop)

    def unpack(start: int, stop: int) -> None:
        block = keys[start:stop]
        for target, bits in ((rows, row_bits), (items, item_bits)):
            if bits:
                np.bitwise_and(block, (1 << bits) - 1, out=target[start:stop], casting="unsafe")
                block >>= bits
        users[start:stop] = block

    map_blocks(pack, count, BLOCK_ROWS)
    rows: Ints = np.argsort(keys, kind="stable") if is_too_wide else np.empty(count, np.uint32)
    keys.sort()
    map_blocks(unpack, count, BLOCK_ROWS)
    return users, items, rows, keys.view(np.float64)


def _gather(values: Floats, rows: Ints, out: Floats) -> Floats:
    map_blocks(
        lambda a, b: values.take(rows[a:b], out=out[a:b], mode="clip"), len(rows), BLOCK_ROWS
    )
    return out


def _microseconds(seconds: Floats, entries: Entries, reading: Reading) -> Ints | None:
    times = seconds.view(np.int64)

    def convert(start: int, stop: int) -> int:
        unknown = np.count_nonzero(np.isnan(seconds[start:stop]))
        block = np.fmax(seconds[start:stop], _OLDEST)
        times[start:stop] = np.rint(np.multiply(block, 1e6, out=block), out=block)
        return int(unknown)

    untimed = sum(map_blocks(convert, len(times), BLOCK_ROWS))
    if untimed == len(times):
        return None
    what = "interaction" if entries.kind.is_interactions else "rating"
    note = f"{entries.label}: {untimed:,} {what}(s) have no timestamp, and count as the oldest."
    reading.count("untimed", untimed, note)
    return times


def _by_time(entries: Entries, rows: Ints, repeats: Mask) -> tuple[Ints, Ints]:
    """The places of repeated pairs among the sorted rows; and the same, each pair's by time."""
    is_first = np.append(True, ~repeats)
    repeated = np.flatnonzero(~is_first | np.append(repeats, False))
    times = np.fmax(entries.numbers["timestamp"][rows[repeated]], _OLDEST)
    return repeated, repeated[np.lexsort((times, np.cumsum(is_first[repeated])))]


def _latest(entries: Entries, rows: Ints, repeats: Mask, reading: Reading) -> Mask:
    """Mark, among the sorted rows, the latest of each pair: by timestamp, and then by row."""
    if entries.time_fault:
        raise InputError(*entries.time_fault.args, " Some pairs are rated twice, so order matters.")
    kept = np.append(~repeats, True)
    if is_timed := "timestamp" in entries.numbers:
        repeated, by_time = _by_time(entries, rows, repeats)
        kept[by_time] = kept[repeated]
    dropped = int(np.count_nonzero(repeats))
    reading.count(
        "duplicates",
        dropped,
        f"{entries.label}: {dropped:,} duplicate rating(s) of a user and item were dropped. The "
        f"one {'with the latest timestamp' if is_timed else 'in the last row'} counts.",
    )
    return kept
