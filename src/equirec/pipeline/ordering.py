"""Putting lists in order, cutting them and joining them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.compiled import kernel
from equirec.compute.ranking.shortlist import Barred
from equirec.compute.ranking.sparse import row_entries
from equirec.data.ranked import RankedLists

# Up to this length, inserting each entry in its place is quicker than sorting.
_LONGEST_INSERTED = 400


def no_lists(n_rows: int) -> RankedLists:
    return RankedLists(np.zeros(n_rows + 1, np.int64), np.empty(0, np.int32), np.empty(0))


def rows_of(lists: RankedLists) -> Ints:
    """The row of each entry."""
    return np.arange(len(lists.starts) - 1, dtype=np.int32).repeat(lists.lengths)


def places_of(lists: RankedLists) -> Ints:
    """The place of each entry within its row, from 0."""
    return np.arange(len(lists)) - lists.starts[:-1].repeat(lists.lengths)


def best_entries(lists: RankedLists, n: int) -> tuple[Ints, Ints]:
    """The starts of new rows, and their entries in `lists`: each row's `n` best, best first.

    Ties go to the lower item, and a score of NaN is left out.
    """
    scores = np.asarray(lists.scores, np.float64)
    if n <= _LONGEST_INSERTED:
        return _insert_best(lists.starts, lists.items, scores, n)
    order = np.lexsort((lists.items, -scores, rows_of(lists)))
    kept = (places_of(lists) < n) & ~np.isnan(scores[order])
    return kept.nonzero()[0].searchsorted(lists.starts), order[kept]


def best_first(lists: RankedLists, n: int) -> RankedLists:
    """Each row's `n` best, in order."""
    return _gathered(lists, *best_entries(lists, n))


def moved_up(before: Sequence[Any], after: Sequence[Any]) -> Mask:
    """Which entries stand higher when sorted by the keys `after`. The last key counts first."""
    return np.lexsort(after).argsort() < np.lexsort(before).argsort()


def filtered(lists: RankedLists, kept: Mask) -> RankedLists:
    entries = kept.nonzero()[0]
    if len(entries) == len(kept):
        return lists
    return _gathered(lists, entries.searchsorted(lists.starts), entries)


def take_lists(lists: RankedLists, rows: Ints) -> RankedLists:
    """The chosen rows, in the order given. Row -1 is empty."""
    return _gathered(lists, *row_entries(lists.starts, rows))


def stacked(blocks: Sequence[RankedLists]) -> RankedLists:
    """The rows of one block after those of another."""
    if len(blocks) < 2:
        return blocks[0] if blocks else no_lists(0)
    starts = np.concatenate([[0], *(block.lengths for block in blocks)]).cumsum()
    scores = [block.scores for block in blocks if block.scores is not None]
    items = np.concatenate([block.items for block in blocks])
    return RankedLists(starts, items, np.concatenate(scores) if scores else None)


def joined(first: RankedLists, second: RankedLists) -> tuple[RankedLists, Mask]:
    """Each row of `first`, followed by that of `second`; and which entries are from `second`."""
    is_second = np.zeros(len(first) + len(second), np.bool_)
    is_second[np.arange(len(second)) + first.starts[1:].repeat(second.lengths)] = True
    items, scores = np.empty(len(is_second), np.int32), np.full(len(is_second), np.nan)
    for part, places in ((first, ~is_second), (second, is_second)):
        items[places] = part.items
        if part.scores is not None:
            scores[places] = part.scores
    return RankedLists(first.starts + second.starts, items, scores), is_second


def permitted(lists: RankedLists, barred: Barred, is_open: Mask) -> Mask:
    """Which entries are open, and not barred in their row."""
    return _permitted(lists.starts, lists.items, barred, is_open)


def entries_in(lists: RankedLists, other: RankedLists, n_items: int) -> Ints:
    """For each entry, the entry of `other` with the same row and item, or -1."""
    return _entries_in(lists.starts, lists.items, other.starts, other.items, n_items)


def _gathered(lists: RankedLists, starts: Ints, entries: Ints) -> RankedLists:
    scores = None if lists.scores is None else lists.scores[entries]
    return RankedLists(starts, lists.items[entries], scores)


@kernel
def _insert_best(starts: Ints, items: Ints, scores: Floats, n: int) -> tuple[Ints, Ints]:
    edges = np.zeros(len(starts), np.int64)
    best = np.empty(min(len(items), n * (len(starts) - 1)) + 1, np.int64)
    keys, one = np.empty(n + 1), np.uint64(1)
    for row in range(len(starts) - 1):
        first, count = np.uint64(edges[row]), 0
        for entry in range(starts[row], starts[row + 1]):
            score, place = scores[entry], np.uint64(count)
            if np.isnan(score):
                continue
            while place and keys[place - one] <= score:
                above = best[first + place - one]
                if keys[place - one] == score and items[above] < items[entry]:
                    break
                best[first + place], keys[place], place = above, keys[place - one], place - one
            best[first + place], keys[place], count = entry, score, min(count + 1, n)
        edges[row + 1] = edges[row] + count
    return edges, best[: edges[-1]]


@kernel
def _permitted(starts: Ints, items: Ints, barred: Barred, is_open: Mask) -> Mask:
    is_free, kept = is_open.copy(), np.empty(len(items), np.bool_)
    for row in range(len(starts) - 1):
        for item in barred.items[barred.first[row] : barred.last[row]]:
            is_free[item] = False
        for entry in range(starts[row], starts[row + 1]):
            kept[entry] = is_free[items[entry]]
        for item in barred.items[barred.first[row] : barred.last[row]]:
            is_free[item] = is_open[item]
    return kept


@kernel
def _entries_in(starts: Ints, items: Ints, edges: Ints, others: Ints, n_items: int) -> Ints:
    found, after = np.empty(len(items), np.int64), np.zeros(n_items, np.int64)
    for row in range(len(starts) - 1):
        for entry in range(edges[row], edges[row + 1]):
            after[others[entry]] = entry + 1
        for entry in range(starts[row], starts[row + 1]):
            # What an earlier row has left is no entry of this one.
            found[entry] = after[items[entry]] - 1 if after[items[entry]] > edges[row] else -1
    return found
