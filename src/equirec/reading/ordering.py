"""Rows in any order, perhaps repeated, as `Ratings`, `Interactions` or `RankedLists`.

Each step writes over an array that an earlier one has finished with: on large data, fresh memory
costs more than the sort does.
"""

from dataclasses import replace

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.columns import BLOCK_ROWS, compress, gather, sort
from equirec.compute.compiled import kernel
from equirec.compute.parallel import map_blocks
from equirec.data.events import settle
from equirec.data.interactions import Interactions, ends_pair, merge_pairs
from equirec.data.ranked import RankedLists
from equirec.data.ratings import Ratings
from equirec.errors import InputError
from equirec.reading.columns.kinds import CANDIDATES
from equirec.reading.entries import Entries
from equirec.reading.id_map import IdMap
from equirec.reading.state import Reading
from equirec.reading.table import shown

_KEY_BITS = 63
_OLDEST = -1e12
_RANKS_CHECKED = 10_000
"""Enough to show that a column holds scores."""


def to_ratings(
    entries: Entries, all_users: IdMap, all_items: IdMap, reading: Reading
) -> tuple[Ratings, Floats | None]:
    """The ratings, and any predictions in the same order. This uses `entries` up."""
    users, items, rows, spare = _sort(entries, all_users, all_items)
    if not (is_last := ends_pair(users, items)).all():
        _keep_latest(entries, rows, is_last, reading)
        users, items, rows = compress(is_last, (users, items, rows))
    numbers, times, _ = _numbers(entries, rows, spare, reading)
    sizes = len(all_users.ids), len(all_items.ids)
    return Ratings(users, items, numbers["rating"], *sizes, times), numbers.get("prediction")


def to_interactions(
    entries: Entries, all_users: IdMap, all_items: IdMap, reading: Reading
) -> Interactions:
    """Rows of one pair add up, or stay in the order of their times. This uses `entries` up."""
    users, items, rows, spare = _sort(entries, all_users, all_items)
    is_last = ends_pair(users, items)
    merged = len(users) - np.count_nonzero(is_last)
    note = f"{entries.label}: {merged:,} row(s) repeat a user and item. Their counts add up."
    reading.count("merged", merged, note)
    if merged and "timestamp" in entries.numbers:
        _order_by_time(rows, is_last, entries.numbers["timestamp"])
    numbers, times, spare = _numbers(entries, rows, spare, reading)
    if (counts := numbers.get("count")) is None:
        (counts := spare).fill(1.0)
    if merged and times is None and not entries.types:
        users, items, counts = merge_pairs([users, items, counts], [users, items, counts])
    events = Interactions(users, items, counts, len(all_users.ids), len(all_items.ids), times)
    if not entries.types:
        return events
    effects = [reading.types.effect(label) or 0 for label in entries.types]
    events, undone = settle(events, numbers["type"].astype(np.int32), entries.types, effects)
    negative = len(users) - len(events) - undone
    note = f"{entries.label}: {negative:,} negative row(s) undid {undone:,} earlier one(s)."
    reading.count("negative", negative, note)
    reading.counts["undone"] = undone
    return replace(events.summed() if times is None else events, goal=reading.types.goal)


def _numbers(
    entries: Entries, rows: Ints, spare: Floats, reading: Reading
) -> tuple[dict[str, Floats], Ints | None, Floats]:
    """Each role's numbers in the order of `rows`, any times, and the array that is spare then."""
    if entries.time_fault:
        fault = entries.time_fault.worded(lambda option: f"the {option.name.replace('_', ' ')}")
        reading.notes.append(f"The timestamps were not used. {fault.partition(' It starts:')[0]}")
    ordered = {}
    while entries.numbers:
        role, values = entries.numbers.popitem()
        ordered[role], spare = gather(values, rows, spare[: len(rows)]), values
    seconds = ordered.get("timestamp")
    return ordered, None if seconds is None else _microseconds(seconds, entries, reading), spare


def _sort(entries: Entries, all_users: IdMap, all_items: IdMap) -> tuple[Ints, Ints, Ints, Floats]:
    """Users and items in a stable order, the row of each one's numbers, and a spare array."""
    users, items = entries.users.codes.view(np.int32), entries.items.codes.view(np.int32)
    by_user, by_item = (users, all_users.found[entries]), (items, all_items.found[entries])
    user_bits, item_bits = len(all_users.ids).bit_length(), len(all_items.ids).bit_length()
    spare, row_bits = np.empty(len(users)), len(users).bit_length() * bool(entries.numbers)
    bits = user_bits + item_bits + row_bits
    # Keys of half the size sort twice as fast.
    keys: Ints = spare.view("i4" if bits <= _KEY_BITS // 2 else "i8")[: len(users)]
    if bits <= _KEY_BITS:
        rows = _sort_packed(keys, row_bits, (*by_item, item_bits), (*by_user, user_bits))
    else:
        # Two stable sorts, each with one id in its keys.
        row_bits = len(users).bit_length()
        first = _sort_packed(keys, row_bits, (*by_item, item_bits))
        users = gather(users, first)
        then = _sort_packed(keys, row_bits, (users, by_user[1], user_bits))
        items, rows = gather(items, then), gather(first, then)
    return users, items, rows, spare


def _sort_packed(keys: Ints, row_bits: int, *fields: tuple[Ints, Ints, int]) -> Ints:
    """Sort by the last field first, and return the old row of each new one.

    A field is codes, the position that each code stands for, and the bits of a position. Its codes
    become the sorted positions. With the row in a key's low bits, NumPy's vectorised sort does the
    work of a slow argsort.
    """
    rows = np.empty(len(keys), np.uint32)
    shifts = np.cumsum([row_bits, *(bits for *_, bits in fields)]).tolist()
    parts = [
        (codes, positions.astype(keys.dtype) << shift)
        for (codes, positions, _), shift in zip(fields, shifts, strict=False)
    ]

    def pack(start: int, stop: int) -> None:
        block = keys[start:stop]
        block[:] = np.arange(start, stop) if row_bits else 0
        for codes, shifted in parts:
            block |= shifted.take(codes[start:stop], mode="clip")

    def unpack(start: int, stop: int) -> None:
        block = keys[start:stop]
        for target, _, bits in [(rows, None, row_bits)] * bool(row_bits) + list(fields):
            np.bitwise_and(block, (1 << bits) - 1, out=target[start:stop], casting="unsafe")
            block >>= bits

    map_blocks(pack, len(keys), BLOCK_ROWS)
    sort(keys)
    map_blocks(unpack, len(keys), BLOCK_ROWS)
    return rows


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


def _order_by_time(rows: Ints, is_last: Mask, seconds: Floats) -> None:
    """Reorder the rows of each repeated pair by time. Equal times keep their order."""

    def end_of_pair(place: int) -> int:
        return place and place + int(is_last[place - 1 :].argmax())

    def order(start: int, stop: int) -> None:
        block = slice(end_of_pair(start), end_of_pair(stop))
        is_first = np.roll(is_last[block], 1)
        places = np.flatnonzero(~(is_first & is_last[block]))
        repeated = rows[block][places]
        # Complex numbers sort by their two parts in turn, and a merge sort uses the pairs' order.
        keys = np.cumsum(is_first[places]).astype(complex)
        keys.imag = np.fmax(seconds.take(repeated), _OLDEST)
        rows[block][places] = repeated[keys.argsort(kind="stable")]

    map_blocks(order, len(rows), BLOCK_ROWS)


def _keep_latest(entries: Entries, rows: Ints, is_last: Mask, reading: Reading) -> None:
    """Put each pair's latest rating last, by timestamp and then by row, and count the others."""
    if entries.time_fault:
        raise InputError(*entries.time_fault.args, " Some pairs are rated twice, so order matters.")
    if is_timed := "timestamp" in entries.numbers:
        _order_by_time(rows, is_last, entries.numbers["timestamp"])
    dropped = len(rows) - int(np.count_nonzero(is_last))
    reading.count(
        "duplicates",
        dropped,
        f"{entries.label}: {dropped:,} duplicate rating(s) of a user and item were dropped. The "
        f"one {'with the latest timestamp' if is_timed else 'in the last row'} counts.",
    )


def to_lists(
    entries: Entries, users: IdMap, items: IdMap, reading: Reading, in_log: Ints | None = None
) -> RankedLists:
    """Rank beats score, and ties break by item id. With neither, the rows are in order.

    There is a list for each user; or in a log, for each of the rows that the entries are `in_log`.
    """
    of_users = users.positions(entries)
    owners, count = (of_users, len(users.ids)) if in_log is None else (in_log, in_log.max() + 1)
    listed = items.positions(entries)
    ranks, scores = entries.numbers.get("rank"), entries.numbers.get("score")
    if ranks is not None:
        _require_ranks(entries, ranks)
        keys = ranks
    else:
        keys = np.arange(0.0, len(listed)) if scores is None else -scores
    starts = np.zeros(count + 1, dtype=np.int64)
    np.cumsum(np.bincount(owners, minlength=count), out=starts[1:])
    rows, is_repeat = np.empty(len(listed), np.uint32), np.zeros(len(listed), np.bool_)
    _order(owners, listed, keys, starts, starts.copy(), rows)
    ties = _mark_repeats(listed, keys, starts, rows, np.full(len(items.ids), -1), is_repeat)
    if is_repeat.any():
        row = int(rows[is_repeat].min())
        if entries.kind != CANDIDATES:
            item, user = shown(items.ids[int(listed[row])]), shown(users.ids[int(of_users[row])])
            raise InputError(
                f"{entries.place(row)}: the item {item} stands twice in the list of {user}. Give "
                "each user one list, with each item once; or each list its timestamp."
            )
        repeats = int(is_repeat.sum())
        note = f"{entries.label}: {repeats:,} candidate(s) stood twice. The better place counts."
        reading.count("repeated_candidates", repeats, note)
        rows, starts = rows[~is_repeat], starts - np.append(0, np.cumsum(is_repeat))[starts]
    if ranks is not None and ties:
        _count_ties(entries, ties, owners[rows], ranks[rows], rows, reading)
    elif scores is not None:
        note = f"{entries.label}: {ties:,} row(s) repeat a score in their list, and go by item id."
        reading.count("tied_scores", ties, note)
    if ranks is not None and entries.kind != CANDIDATES:
        lengths = np.diff(starts)
        last = ranks[rows[starts[1:][lengths > 0] - 1]] + (ranks.min() == 0)
        gapped = np.count_nonzero(last > lengths[lengths > 0])
        note = f"{entries.label}: the ranks of {gapped:,} list(s) skip places. Only order counts."
        reading.count("gapped_lists", gapped, note)
    if scores is not None and (unscored := np.count_nonzero(np.isnan(scores))):
        scores = None
        note = f"{entries.label}: {unscored:,} row(s) have no score, so only ranks count."
        reading.notes.append(note)
    return RankedLists(starts, listed.take(rows), None if scores is None else scores.take(rows))


def _require_ranks(entries: Entries, ranks: Floats) -> None:
    """pandas gives tied items the mean of their ranks, so halves are ranks too."""
    start = ranks[:_RANKS_CHECKED]
    for row in np.flatnonzero((start < 0) | (2 * start % 1 > 0))[:1].tolist():
        raise InputError(
            f"{entries.place(row)}: the rank {ranks[row]:g} is no place in a list. If higher is "
            "better in that column, give it the header 'score'."
        )


def _count_ties(
    entries: Entries, ties: int, owners: Ints, ranks: Floats, rows: Ints, reading: Reading
) -> None:
    """A few are ties. Many are two lists for each user, as of two days or two models."""
    if 3 * ties > len(rows) and entries.kind != CANDIDATES:
        at = int(((owners[1:] == owners[:-1]) & (ranks[1:] == ranks[:-1])).argmax())
        raise InputError(
            f"{entries.place(int(rows[at : at + 2].max()))}: this user already has an item of rank "
            f"{ranks[at]:g}, and {ties:,} of the {len(rows):,} rows repeat a rank. Give each user "
            "one list, or each list its timestamp."
        )
    note = f"{entries.label}: {ties:,} row(s) repeat a rank in their list, and go by item id."
    reading.count("tied_ranks", ties, note)


@kernel
def _order(users: Ints, items: Ints, keys: Floats, starts: Ints, slots: Ints, rows: Ints) -> None:
    """Fill `rows` in the order of user, key and item: a counting sort, then Shell's by list."""
    for row in range(len(users)):
        rows[slots[users[row]]] = row
        slots[users[row]] += 1
    for user in range(len(starts) - 1):
        start, stop, gap = starts[user], starts[user + 1], 1
        while 9 * gap < stop - start - 8:
            gap = 3 * gap + 1
        while gap:
            for place in range(start + gap, stop):
                row, slot = rows[place], place
                while slot - gap >= start:
                    other = rows[slot - gap]
                    if (keys[other], items[other]) <= (keys[row], items[row]):
                        break
                    rows[slot] = other
                    slot -= gap
                rows[slot] = row
            gap //= 3


@kernel
def _mark_repeats(
    items: Ints, keys: Floats, starts: Ints, rows: Ints, last_user: Ints, is_repeat: Mask
) -> int:
    """Mark the places whose item stands higher in the same list, and count the tied keys."""
    ties = 0
    for user in range(len(starts) - 1):
        for place in range(starts[user], starts[user + 1]):
            item = items[rows[place]]
            is_repeat[place] = last_user[item] == user
            last_user[item] = user
            if place > starts[user] and not is_repeat[place]:
                ties += keys[rows[place]] == keys[rows[place - 1]]
    return ties
