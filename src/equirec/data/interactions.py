"""Clicks, plays or purchases, addressed by the positions of users and items."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.columns import compress
from equirec.compute.compiled import kernel
from equirec.data.ratings import Ratings
from equirec.storable import storable

DAY = 86_400e6
"""In microseconds, as times are."""


def ends_pair(users: Ints, items: Ints) -> Mask:
    """For each of the sorted rows, whether it is the last of its user and item."""
    is_last = np.ones(len(users), np.bool_)
    np.not_equal(items[1:], items[:-1], out=is_last[:-1])
    is_last[:-1] |= users[1:] != users[:-1]
    return is_last


def merge_pairs(events: list[Any], pairs: list[Any]) -> list[Any]:
    """Of sorted users, items, counts and any times: each pair's summed count and last time.

    They are written to `pairs`, which may be `events` itself.
    """
    no_times = [np.empty(0, np.int64)] * (len(events) == 3)
    count = _merge_pairs(*events, *no_times, *pairs, *no_times)
    return [column[:count] for column in pairs]


@storable("Interactions")
class Interactions:
    """One row an event, sorted by user, item and time. Without times, each pair has one row.

    Positions are int32, counts float64 and above 0, and times int64 microseconds since 1970.
    """

    users: Annotated[Ints, "i4[entries]"]
    items: Annotated[Ints, "i4[entries]"]
    counts: Annotated[Floats, "f8[entries]"]
    n_users: Annotated[int, "[users]"]
    n_items: Annotated[int, "[items]"]
    times: Annotated[Ints | None, "i8[entries]"] = None

    @classmethod
    def one_each(cls, ratings: Ratings) -> "Interactions":
        """An interaction for each rating, whatever its value."""
        sizes = ratings.n_users, ratings.n_items
        return cls(ratings.users, ratings.items, np.ones(len(ratings)), *sizes, ratings.times)

    @classmethod
    def stacked(cls, each: Sequence["Interactions"]) -> "Interactions":
        """Histories of one user each, as the users 0, 1 and so on. All have times, or none has."""
        if len(each) == 1:
            return each[0]
        users = np.arange(len(each), dtype=np.int32).repeat([len(one) for one in each])
        columns = zip(*((one.items, one.counts, one.times) for one in each), strict=True)
        items, counts, *times = (np.concatenate(c) for c in columns if c[0] is not None)
        return cls(users, items, counts, len(each), each[0].n_items, *times)

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def pair_starts(self) -> Ints:
        """The first row of each (user, item)."""
        return np.roll(ends_pair(self.users, self.items), 1).nonzero()[0]

    @cached_property
    def pairs(self) -> Ratings:
        """Each (user, item) once, with its summed count as the value, and its latest time."""
        sizes = self.n_users, self.n_items
        count = int(np.count_nonzero(ends_pair(self.users, self.items)))
        if count == len(self):
            return Ratings(self.users, self.items, self.counts, *sizes, self.times)
        timed = [] if self.times is None else [self.times]
        events = [self.users, self.items, self.counts, *timed]
        users, items, counts, *times = merge_pairs(
            events, [np.empty(count, c.dtype) for c in events]
        )
        return Ratings(users, items, counts, *sizes, *times)

    def take(self, chosen: Mask) -> "Interactions":
        """The chosen events, with every user and item at its old position."""
        columns = self.users, self.items, self.counts, self.times
        users, items, counts, *times = compress(chosen, [c for c in columns if c is not None])
        return Interactions(users, items, counts, self.n_users, self.n_items, *times)

    def keep_users(self, kept: Mask) -> "Interactions":
        """The events of the kept users, whose positions close up."""
        remaining = self.take(kept[self.users])
        positions = np.cumsum(kept, dtype=np.int32) - 1
        return replace(remaining, users=positions[remaining.users], n_users=int(kept.sum()))

    def without_times(self) -> "Interactions":
        """Each pair once, with its summed count."""
        if self.times is None:
            return self
        pairs = self.pairs
        return Interactions(pairs.users, pairs.items, pairs.values, self.n_users, self.n_items)

    def merge(self, other: "Interactions") -> "Interactions":
        """The events of both, in order. Times are kept only if both have them."""
        parts = [part for part in (self, other) if len(part)] or [self]
        users, items, counts = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("users", "items", "counts")
        )
        timed = [part.times for part in parts if part.times is not None]
        times = (
            np.concatenate(timed) if len(timed) == len(parts) else np.zeros(len(users), np.int64)
        )
        order = np.lexsort((times, users.astype(np.int64) * self.n_items + items))
        sizes = self.n_users, self.n_items
        merged = Interactions(users[order], items[order], counts[order], *sizes, times[order])
        return merged if len(timed) == len(parts) else merged.without_times()


@kernel
def _merge_pairs(
    users: Ints,
    items: Ints,
    counts: Floats,
    times: Ints,
    pair_users: Ints,
    pair_items: Ints,
    sums: Floats,
    latest: Ints,
) -> int:
    """`times` is empty if there are none. It returns the number of pairs."""
    pair, total = 0, 0.0
    for row in range(len(users)):
        before = max(row - 1, 0)
        is_new = (users[row] != users[before]) | (items[row] != items[before])
        pair += is_new
        total = total * (not is_new) + counts[row]
        pair_users[pair], pair_items[pair], sums[pair] = users[row], items[row], total
        if len(times):
            latest[pair] = times[row]
    return min(pair + 1, len(users))
