"""Rows in any order, as each user's list."""

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.compiled import kernel
from equirec.data.ranked import RankedLists
from equirec.errors import InputError
from equirec.reading.arranging.roster import Roster
from equirec.reading.columns.kinds import CANDIDATES
from equirec.reading.entries import Entries
from equirec.reading.state import Reading
from equirec.reading.table import shown

_RANKS_CHECKED = 10_000
"""Enough to show that a column holds scores."""


def to_lists(entries: Entries, users: Roster, items: Roster, reading: Reading) -> RankedLists:
    """Rank beats score, and ties break by item id. With neither, the rows are in order."""
    owners = users.found[entries].take(entries.users.codes)
    listed = items.found[entries].take(entries.items.codes)
    ranks, scores = entries.numbers.get("rank"), entries.numbers.get("score")
    if ranks is not None:
        _require_ranks(entries, ranks)
        keys = ranks
    else:
        keys = np.arange(0.0, len(listed)) if scores is None else -scores
    starts = np.zeros(len(users.ids) + 1, dtype=np.int64)
    np.cumsum(np.bincount(owners, minlength=len(users.ids)), out=starts[1:])
    rows, is_repeat = np.empty(len(listed), np.uint32), np.zeros(len(listed), np.bool_)
    _order(owners, listed, keys, starts, starts.copy(), rows)
    ties = _mark_repeats(listed, keys, starts, rows, np.full(len(items.ids), -1), is_repeat)
    assert entries.place is not None
    if is_repeat.any():
        row = int(rows[is_repeat].min())
        if entries.kind != CANDIDATES:
            item, user = shown(items.ids[int(listed[row])]), shown(users.ids[int(owners[row])])
            raise InputError(
                f"{entries.place(row)}: the item {item} stands twice in the list of {user}. Give "
                "each user one list, with each item once."
            )
        repeats = int(is_repeat.sum())
        note = f"{entries.label}: {repeats:,} candidate(s) stood twice. The better place counts."
        reading.count("repeated_candidates", repeats, note)
        rows, starts = rows[~is_repeat], starts - np.append(0, np.cumsum(is_repeat))[starts]
    if ranks is not None and ties:
        _count_ties(entries, ties, owners[rows], ranks[rows], rows, reading)
    if ranks is not None and entries.kind != CANDIDATES:
        lengths = np.diff(starts)
        last = ranks[rows[starts[1:][lengths > 0] - 1]] + (ranks.min() == 0)
        gapped = np.count_nonzero(last > lengths[lengths > 0])
        note = f"{entries.label}: the ranks of {gapped:,} list(s) skip places. Only order counts."
        reading.count("gapped_lists", gapped, note)
    if scores is not None and (unscored := np.count_nonzero(np.isnan(scores))):
        scores = None
        reading.notes.append(
            f"{entries.label}: {unscored:,} row(s) have no score, so only ranks count."
        )
    return RankedLists(starts, listed.take(rows), None if scores is None else scores.take(rows))


def _require_ranks(entries: Entries, ranks: Floats) -> None:
    """pandas gives tied items the mean of their ranks, so halves are ranks too."""
    assert entries.place is not None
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
    assert entries.place is not None
    if 3 * ties > len(rows) and entries.kind != CANDIDATES:
        at = int(((owners[1:] == owners[:-1]) & (ranks[1:] == ranks[:-1])).argmax())
        raise InputError(
            f"{entries.place(int(rows[at : at + 2].max()))}: this user already has an item of rank "
            f"{ranks[at]:g}, and {ties:,} of the {len(rows):,} rows repeat a rank. Give each user "
            "one list."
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
