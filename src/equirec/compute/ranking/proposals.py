"""The blend's candidates for each user, with those signals that are sums over the user's items."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Mask, Rows
from equirec.compute.compiled import inner_kernel, kernel
from equirec.compute.ranking.shortlist import Barred
from equirec.compute.ranking.signals import BROAD, CLOSE, OWN, Entries, Sources, Tastes
from equirec.compute.ranking.sparse import keep_largest
from equirec.compute.simd import (
    LANES,
    add_eight,
    aligned_zeros,
    larger,
    load,
    multiply,
    multiply_add,
    prefetch,
    splat,
    store,
)

CHANNELS = 8
"""Room for the signals before ALS, which are summed over a user's items."""

_NO_ITEMS = np.empty(0, np.int32)
_LANES = np.eye(CHANNELS, LANES, dtype=np.float32)
_thread = threading.local()
_MARK = np.float32(1e-30)
_POPULARITY_IN_THE_KEY = np.float32(0.3)
_OWN_IN_THE_KEY = np.float32(2)


def propose(
    users: Ints,
    tastes: Tastes,
    sources: Sources,
    size: int,
    barred: Barred,
    is_open: Mask,
    popular: Entries,
    offered: Sequence[Entries],
    proposed: int = 0,
    lanes: int = LANES,
) -> tuple[Entries, Floats, Ints, Ints]:
    """Each user's `size` likeliest items by a quick key, followed by their other `offered` ones.

    The likeliest are among the neighbours of the user's items and their row of `popular`. The
    first `proposed` sets of `offered` count among them.
    Also returns the entries' summed signals, where each row's likeliest end, and where each of
    `offered` stands.
    """
    given = _end_to_end(offered, len(users))
    most = len(users) * size + len(given.items)
    out = Entries(np.zeros(len(users) + 1, np.int64), np.empty(most, np.int32))
    signals = np.zeros((most, lanes), np.float32)
    ends, places = np.empty(len(users), np.int64), np.empty(len(given.items), np.int64)
    limits = size, barred, is_open, popular, given, proposed * len(users)
    _propose(users, tastes, sources, *limits, _room(len(is_open)), out, signals, ends, places)
    count = out.starts[-1]
    return Entries(out.starts, out.items[:count]), signals[:count], ends, places


def _end_to_end(sets: Sequence[Entries], n_rows: int) -> Entries:
    """The rows of one set after those of another."""
    starts = np.zeros(len(sets) * n_rows + 1, np.int64)
    for place, each in enumerate(sets):
        first = place * n_rows
        starts[first : first + n_rows + 1] = each.starts + starts[first]
    return Entries(starts, np.concatenate([_NO_ITEMS, *(each.items for each in sets)]))


class _Room(NamedTuple):
    """For one user's sums. Row 0 of `sums` stays empty, and row r belongs to `reached[r - 1]`.

    Where a user reaches only a part of the catalogue, rows are dealt out as items come, and `rows`
    finds them. That keeps the sums together in the cache. Otherwise item i has the row i + 1.
    `sums`, `rows` and `slots` are all zeros between users.
    """

    sums: Floats
    rows: Ints
    reached: Ints
    keys: Floats
    slots: Ints


def _room(n_items: int) -> _Room:
    """Each thread keeps its own, as clearing one for a large catalogue takes longer than a list."""
    if not hasattr(_thread, "room") or len(_thread.room.rows) <= n_items:
        rows, reached, slots = np.zeros((3, n_items + 1), np.int32)
        # A vector holds the next row too, so there is one to spare.
        sums, keys = aligned_zeros(n_items + 2, CHANNELS), aligned_zeros(1, n_items + LANES)
        _thread.room = _Room(sums, rows, reached, keys, slots)
    return _thread.room


@kernel
def _propose(
    users: Ints,
    tastes: Tastes,
    sources: Sources,
    size: int,
    barred: Barred,
    is_open: Mask,
    popular: Entries,
    given: Entries,
    proposed: int,
    room: _Room,
    out: Entries,
    signals: Floats,
    ends: Ints,
    places: Ints,
) -> None:
    (sums, rows, reached, keys, slots), is_free = room, is_open.copy()
    for row, user in enumerate(users):
        leaders = popular.items[popular.starts[row] : popular.starts[row + 1]]
        is_sparse = _count_terms(user, tastes.had, sources.broad.starts) < len(is_open)
        count = _add_up(user, tastes, sources, leaders, is_sparse, room)
        closed = barred.items[barred.first[row] : barred.last[row]]
        for item in closed:
            is_free[item] = False
        _quick_keys(sums, reached[:count], sources.popularity, is_free, keys)
        for item in closed:
            is_free[item] = is_open[item]
        chosen = reached[:count].copy()
        start, kept = out.starts[row], keep_largest(keys, chosen, count, size)
        for place in range(kept):
            out.items[start + place] = chosen[place]
        ends[row] = end = start + kept
        for other in range(row, len(given.starts) - 1, len(users)):
            end = _join(given, other, out.items, start, end, slots, places)
            ends[row] = end if other < proposed else ends[row]
        out.starts[row + 1] = end
        for entry in range(start, end):
            own = rows[out.items[entry]] if is_sparse else out.items[entry] + 1
            for channel in range(CHANNELS):
                signals[entry, channel] = sums[own, channel]
        for own in range(1, count + 1, 2):
            store(sums, own, 0, splat(0.0))
        for item in reached[: count * is_sparse]:
            rows[np.uint32(item)] = 0


@inner_kernel
def _count_terms(user: int, had: Rows, starts: Ints) -> int:
    terms = 0
    for item in had.columns[had.starts[max(user, 0)] : had.starts[user + 1]]:
        terms += starts[item + 1] - starts[item]
    return terms


@inner_kernel
def _add_up(
    user: int, tastes: Tastes, sources: Sources, leaders: Ints, is_sparse: bool, room: _Room
) -> int:
    """Sum the signals of the user's items, and count the rows in use.

    An item is reached once its first channel is above 0.
    """
    (starts, items, shares), habits, (sums, rows, reached, _, _) = tastes.had, tastes.habits, room
    (broad, in_broad, broad_roots), (close, in_close, close_roots) = sources.broad, sources.close
    first, last, of_root = starts[max(user, 0)], starts[user + 1], load(_LANES, BROAD, 0)
    mark, count = multiply(of_root, splat(_MARK)), np.uint32(0)
    if not is_sparse:
        count = np.uint32(len(broad) - 1)
        for item in range(count):
            reached[item] = item
    for item in leaders:
        own, count = _row_of(item, is_sparse, rows, reached, count)
        sums[own, 0] += _MARK
    for pair in range(first, last):
        item, share = items[pair], splat(shares[pair])
        # Rows are too short for the processor to learn to read ahead by itself.
        following = items[min(pair + 1, last - 1)]
        for step in range(0, broad[following + 1] - broad[following], LANES):
            prefetch(in_broad, broad[following] + step)
            prefetch(broad_roots, broad[following] + step)
            prefetch(in_close, close[following] + step)
            prefetch(close_roots, close[following] + step)
        of_square = multiply_add(share, load(_LANES, BROAD + 2, 0), load(_LANES, BROAD + 1, 0))
        for entry in range(np.uint64(broad[item]), np.uint64(broad[item + 1])):
            root = splat(broad_roots[entry])
            own, count = _row_of(in_broad[entry], is_sparse, rows, reached, count)
            add_eight(sums, own, multiply(root, multiply_add(root, of_square, of_root)))
        of_square = multiply_add(share, load(_LANES, CLOSE + 1, 0), load(_LANES, CLOSE, 0))
        for entry in range(np.uint64(close[item]), np.uint64(close[item + 1])):
            root = splat(close_roots[entry])
            own, count = _row_of(in_close[entry], is_sparse, rows, reached, count)
            add_eight(sums, own, multiply_add(root, multiply(root, of_square), mark))
        if len(habits):
            own, count = _row_of(item, is_sparse, rows, reached, count)
            sums[own, 0] += _MARK
            sums[own, OWN], sums[own, OWN + 1] = habits[pair, 0], habits[pair, 1]
    return np.int64(count)  # type: ignore[return-value]


@inner_kernel
def _row_of(
    item: int, is_sparse: bool, rows: Ints, reached: Ints, count: np.uint32
) -> tuple[np.uint32, np.uint32]:
    """The item's row of the sums, and the number of rows in use. A branch would often be missed."""
    at = np.uint32(item)
    if not is_sparse:
        return np.uint32(at + 1), count
    reached[count], held = at, np.uint32(rows[at])
    count = np.uint32(count + (held == 0))
    rows[at] = own = np.uint32(held | (count & -np.int32(held == 0)))
    return own, count


@inner_kernel
def _quick_keys(
    sums: Floats, reached: Ints, popularity: Floats, is_free: Mask, keys: Floats
) -> None:
    """A sum of five signals, each as a share of its largest among the free items."""
    peaks, liked, table = splat(_MARK), _MARK, np.zeros((1, LANES), np.float32)
    for place in range(np.uint64(len(reached))):
        item, own = np.uint32(reached[place]), place + np.uint64(1)
        keys[0, place] = free = np.float32(is_free[item] & (sums[own, 0] != 0))
        peaks = larger(multiply(load(sums, own, 0), splat(free)), peaks)
        liked = max(liked, free * popularity[item])
    store(table, 0, 0, peaks)
    one = np.float32(1)
    broad, late = one / max(table[0, BROAD], np.float32(1e-20)), one / table[0, BROAD + 2]
    close, habit = one / table[0, CLOSE], _OWN_IN_THE_KEY / table[0, OWN + 1]
    liked = _POPULARITY_IN_THE_KEY / liked
    for place in range(np.uint64(len(reached))):
        at = place + np.uint64(1)
        key = broad * sums[at, BROAD] + late * sums[at, BROAD + 2] + close * sums[at, CLOSE]
        key += habit * sums[at, OWN + 1] + liked * popularity[np.uint32(reached[place])] + _MARK
        keys[0, place] *= key


@inner_kernel
def _join(
    given: Entries, row: int, items: Ints, start: int, end: int, slots: Ints, places: Ints
) -> int:
    """Add to `items[start:end]` the row's given items that it lacks, and return its new end."""
    for entry in range(start, end):
        slots[items[entry]] = entry - start + 1
    for entry in range(given.starts[row], given.starts[row + 1]):
        item = given.items[entry]
        if not slots[item]:
            items[end], end = item, end + 1
            slots[item] = end - start
        places[entry] = start + slots[item] - 1
    for entry in range(start, end):
        slots[items[entry]] = 0
    return end
