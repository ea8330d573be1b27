"""The blend's signals: what each of its parts says of each candidate, in one vector of 16 lanes."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Mask, Rows
from equirec.compute.compiled import kernel
from equirec.compute.ranking.shortlist import Barred
from equirec.compute.ranking.sparse import Scratch, keep_largest, list_reached, note_unreached
from equirec.compute.simd import (
    LANES,
    add,
    add_eight,
    larger,
    load,
    multiply,
    multiply_add,
    prefetch,
    splat,
    store,
    total,
)

SIGNALS = (
    "broad neighbours, roots",
    "broad neighbours",
    "broad neighbours, emphasised",
    "close neighbours",
    "close neighbours, emphasised",
    "own count",
    "own recent count",
    "implicit ALS",
    "spectrum",
    "spectrum, strongest quarter",
    "popularity",
    "log users",
    "log weight as a neighbour",
    "log activity of its users",
    "outside rank",
    "outside score",
)
BROAD, CLOSE, OWN, ALS, SPECTRUM, POPULARITY, LOG_USERS, OUTSIDE = 0, 3, 5, 7, 8, 10, 11, 14

CHANNELS = 8
"""Room for the signals before ALS, which are summed over a user's items."""

_NO_ITEMS = np.empty(0, np.int32)
_LANES = np.eye(CHANNELS, LANES, dtype=np.float32)
_thread = threading.local()
_MARK = np.float32(1e-30)
_POPULARITY_IN_THE_KEY = np.float32(0.3)
_OWN_IN_THE_KEY = np.float32(2)


class Sources(NamedTuple):
    """The parts, by item. `broad` and `close` hold the square roots of similarities."""

    broad: Rows
    close: Rows
    factors: Floats
    spectrum: Floats
    popularity: Floats
    user_counts: Floats
    traits: Floats


class Tastes(NamedTuple):
    """The users, by position: row u of `had` holds their items, with each one's emphasis.

    `habits` has a row for each entry of `had`, its count and its recent count; or no rows.
    """

    had: Rows
    habits: Floats
    factors: Floats


class Entries(NamedTuple):
    starts: Ints
    items: Ints


def propose(
    users: Ints,
    tastes: Tastes,
    sources: Sources,
    size: int,
    barred: Barred,
    is_open: Mask,
    popular: Entries,
    offered: Sequence[Entries],
) -> tuple[Entries, Floats, Ints, Ints]:
    """Each user's `size` likeliest items by a quick key, followed by their other `offered` ones.

    The likeliest are among the neighbours of the user's items and their row of `popular`.
    Also returns the entries' summed signals, where each row's likeliest end, and where each of
    `offered` stands.
    """
    given = _end_to_end(offered, len(users))
    room = len(users) * size + len(given.items)
    out = Entries(np.zeros(len(users) + 1, np.int64), np.empty(room, np.int32))
    signals = np.zeros((room, LANES), np.float32)
    ends, places = np.empty(len(users), np.int64), np.empty(len(given.items), np.int64)
    scratch = _scratch(len(is_open))
    limits = size, barred, is_open, popular, given
    _propose(users, tastes, sources, *limits, scratch, out, signals, ends, places)
    count = out.starts[-1]
    return Entries(out.starts, out.items[:count]), signals[:count], ends, places


def _end_to_end(sets: Sequence[Entries], n_rows: int) -> Entries:
    """The rows of one set after those of another."""
    starts = np.zeros(len(sets) * n_rows + 1, np.int64)
    for place, each in enumerate(sets):
        first = place * n_rows
        starts[first : first + n_rows + 1] = each.starts + starts[first]
    return Entries(starts, np.concatenate([_NO_ITEMS, *(each.items for each in sets)]))


def _scratch(n_items: int) -> Scratch:
    """Each thread keeps its own, as clearing one for a large catalogue takes longer than a list."""
    if not hasattr(_thread, "scratch") or len(_thread.scratch.sums) < n_items:
        _thread.scratch = Scratch.of(n_items, CHANNELS)
    return Scratch(_thread.scratch.sums[:n_items], *_thread.scratch[1:])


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
    scratch: Scratch,
    out: Entries,
    signals: Floats,
    ends: Ints,
    places: Ints,
) -> None:
    sums, reached, keys = scratch
    chosen, is_free = np.empty_like(reached), is_open.copy()
    slots = np.zeros(len(is_open) if len(given.items) else 0, np.int32)
    for row, user in enumerate(users):
        leaders = popular.items[popular.starts[row] : popular.starts[row + 1]]
        count = _add_up(user, tastes, sources, leaders, sums, reached)
        closed = barred.items[barred.first[row] : barred.last[row]]
        for item in closed:
            is_free[item] = False
        _quick_keys(sums, reached[:count], sources.popularity, is_free, keys, chosen)
        for item in closed:
            is_free[item] = is_open[item]
        start, kept = out.starts[row], keep_largest(keys, chosen, count, size)
        for place in range(kept):
            out.items[start + place] = chosen[place]
        ends[row] = end = start + kept
        for other in range(row, len(given.starts) - 1 if len(slots) else 0, len(users)):
            end = _join(given, other, out.items, start, end, slots, places)
        out.starts[row + 1] = end
        for entry in range(start, end):
            for channel in range(CHANNELS):
                signals[entry, channel] = sums[out.items[entry], channel]
        for item in reached[:count]:
            for channel in range(CHANNELS):
                sums[np.uint32(item), channel] = 0


@kernel
def _add_up(
    user: int, tastes: Tastes, sources: Sources, leaders: Ints, sums: Floats, reached: Ints
) -> int:
    """Sum the signals of the user's items. An item is reached once its first channel is above 0."""
    (starts, items, shares), habits, count, terms = tastes.had, tastes.habits, np.uint64(0), 0
    (broad, in_broad, broad_roots), (close, in_close, close_roots) = sources.broad, sources.close
    first, last = starts[max(user, 0)], starts[user + 1]
    for pair in range(first, last):
        terms += broad[items[pair] + 1] - broad[items[pair]]
    is_sparse, of_root = terms < len(sums), load(_LANES, BROAD, 0)
    mark = multiply(of_root, splat(_MARK))
    ahead = _column(in_broad), _column(broad_roots), _column(in_close), _column(close_roots)
    for item in leaders:
        count = _reach(item, sums, reached, count)
    for pair in range(first, last):
        item, share = items[pair], splat(shares[pair])
        # Rows are too short for the processor to learn to read ahead by itself.
        following = items[min(pair + 1, last - 1)]
        for step in range(0, broad[following + 1] - broad[following], LANES):
            prefetch(ahead[0], broad[following] + step)
            prefetch(ahead[1], broad[following] + step)
            prefetch(ahead[2], close[following] + step)
            prefetch(ahead[3], close[following] + step)
        if is_sparse:
            count = note_unreached(in_broad, broad[item], broad[item + 1], sums, reached, count)
        of_square = multiply_add(share, load(_LANES, BROAD + 2, 0), load(_LANES, BROAD + 1, 0))
        for entry in range(np.uint64(broad[item]), np.uint64(broad[item + 1])):
            root = splat(broad_roots[entry])
            added = multiply(root, multiply_add(root, of_square, of_root))
            add_eight(sums, np.uint32(in_broad[entry]), added)
        if is_sparse:
            count = note_unreached(in_close, close[item], close[item + 1], sums, reached, count)
        of_square = multiply_add(share, load(_LANES, CLOSE + 1, 0), load(_LANES, CLOSE, 0))
        for entry in range(np.uint64(close[item]), np.uint64(close[item + 1])):
            root = splat(close_roots[entry])
            added = multiply_add(root, multiply(root, of_square), mark)
            add_eight(sums, np.uint32(in_close[entry]), added)
        if len(habits):
            count = _reach(item, sums, reached, count)
            sums[item, OWN], sums[item, OWN + 1] = habits[pair, 0], habits[pair, 1]
    return np.int64(count if is_sparse else list_reached(sums, reached))  # type: ignore[return-value]


@kernel
def _column(cells: Floats | Ints) -> Floats:
    return cells.view(np.float32).reshape(len(cells), 1)


@kernel
def _reach(item: int, sums: Floats, reached: Ints, count: np.uint64) -> np.uint64:
    reached[count] = item
    is_new = sums[item, 0] == 0
    sums[item, 0] += _MARK
    return count + np.uint64(is_new)


@kernel
def _quick_keys(
    sums: Floats, reached: Ints, popularity: Floats, is_free: Mask, keys: Floats, items: Ints
) -> None:
    """A sum of five signals, each as a share of its largest among the free items."""
    # A vector holds the next row too, so `sums` has a row to spare.
    peaks, liked, table = splat(_MARK), _MARK, np.zeros((1, LANES), np.float32)
    for place in range(np.uint64(len(reached))):
        items[place] = item = np.uint32(reached[place])
        free = np.float32(is_free[item])
        peaks = larger(multiply(load(sums, item, 0), splat(free)), peaks)
        liked = max(liked, free * popularity[item])
    store(table, 0, 0, peaks)
    one = np.float32(1)
    broad, late = one / max(table[0, BROAD], np.float32(1e-20)), one / table[0, BROAD + 2]
    close, own = one / table[0, CLOSE], _OWN_IN_THE_KEY / table[0, OWN + 1]
    liked = _POPULARITY_IN_THE_KEY / liked
    for place in range(np.uint64(len(reached))):
        at = np.uint32(reached[place])
        key = broad * sums[at, BROAD] + late * sums[at, BROAD + 2] + close * sums[at, CLOSE]
        key += own * sums[at, OWN + 1] + liked * popularity[at] + _MARK
        keys[0, place] = key * np.float32(is_free[at])


@kernel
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


@kernel
def complete(
    users: Ints, tastes: Tastes, sources: Sources, entries: Entries, ends: Ints, signals: Floats
) -> None:
    """Add the other parts' signals, and bring every user's to one scale.

    A signal is clipped at 0, divided by its 4-norm over the row's entries up to `ends`, and
    replaced by its square root. That norm follows the best few, as a mean of the top ten would.
    """
    spectrum, had = sources.spectrum, tastes.had
    width = spectrum.shape[1]
    strong = (width // 4 + LANES - 1) // LANES * LANES
    taste, norms = np.empty((1, width), np.float32), np.empty((2, LANES), np.float32)
    for row, user in enumerate(users):
        taste[:] = 0
        for item in had.columns[had.starts[max(user, 0)] : had.starts[user + 1]]:
            for lane in range(0, width, LANES):
                store(taste, 0, lane, add(load(taste, 0, lane), load(spectrum, item, lane)))
        first, last = entries.starts[row], entries.starts[row + 1]
        owner = user if user >= 0 else len(tastes.factors) - 1
        for entry in range(first, last):
            item, following = entries.items[entry], entries.items[min(entry + 2, last - 1)]
            prefetch(spectrum, following)
            prefetch(sources.factors, following)
            leading = _product(taste, 0, spectrum, item, 0, strong)
            rest = _product(taste, 0, spectrum, item, strong, width)
            depth = sources.factors.shape[1]
            signals[entry, ALS] = _product(tastes.factors, owner, sources.factors, item, 0, depth)
            signals[entry, SPECTRUM] = (leading + rest) * sources.user_counts[item]
            signals[entry, SPECTRUM + 1] = leading * sources.user_counts[item]
            signals[entry, POPULARITY] = sources.popularity[item]
        _rescale(signals, first, ends[row], last, norms)
        for entry in range(first, last):
            for trait in range(OUTSIDE - LOG_USERS):
                signals[entry, LOG_USERS + trait] = sources.traits[entries.items[entry], trait]


@kernel
def _product(left: Floats, row: int, right: Floats, other: int, start: int, stop: int) -> float:
    sums = splat(0.0)
    for lane in range(start, stop, LANES):
        sums = multiply_add(load(left, row, lane), load(right, other, lane), sums)
    return total(sums)


@kernel
def _rescale(signals: Floats, first: int, end: int, last: int, norms: Floats) -> None:
    peaks = sums = splat(0.0)
    for entry in range(first, end):
        peaks = larger(load(signals, entry, 0), peaks)
    store(norms, 0, 0, peaks)
    for lane in range(LANES):
        norms[0, lane] = 1 / norms[0, lane] if norms[0, lane] > 1e-20 else 0
    for entry in range(first, end):
        share = larger(multiply(load(signals, entry, 0), load(norms, 0, 0)), splat(1e-8))
        square = multiply(share, share)
        sums = multiply_add(square, square, sums)
    store(norms, 1, 0, sums)
    for lane in range(LANES):
        norms[0, lane] *= (10 / max(norms[1, lane], 1)) ** 0.25
    for entry in range(np.uint64(first), np.uint64(last)):
        for lane in range(LANES):
            share = signals[entry, lane] * norms[0, lane]
            signals[entry, lane] = np.sqrt(min(max(share, np.float32(0)), np.float32(4)))
