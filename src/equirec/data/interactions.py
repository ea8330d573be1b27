"""Clicks, plays or purchases, addressed by the positions of users and items."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.data.ratings import Ratings


@dataclass(frozen=True, eq=False)
class Interactions:
    """One row an event, sorted by user, item and time. Without times, each pair has one row.

    Positions are int32, counts float64 and above 0, and times int64 microseconds since 1970.
    """

    users: Ints
    items: Ints
    counts: Floats
    n_users: int
    n_items: int
    times: Ints | None = None

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def pair_starts(self) -> Ints:
        """The first row of each (user, item)."""
        is_new = (self.users[1:] != self.users[:-1]) | (self.items[1:] != self.items[:-1])
        return np.flatnonzero(np.append(True, is_new)[: len(self)])

    @cached_property
    def pairs(self) -> Ratings:
        """Each (user, item) once, with its summed count as the value, and its latest time."""
        sizes = self.n_users, self.n_items
        if len(starts := self.pair_starts) == len(self):
            return Ratings(self.users, self.items, self.counts, *sizes, self.times)
        times = None if self.times is None else np.maximum.reduceat(self.times, starts)
        counts = np.add.reduceat(self.counts, starts)
        return Ratings(self.users[starts], self.items[starts], counts, *sizes, times)

    def take(self, chosen: Mask) -> "Interactions":
        """The chosen events, with every user and item at its old position."""
        rows = np.flatnonzero(chosen)
        times = None if self.times is None else self.times[rows]
        return Interactions(
            self.users[rows], self.items[rows], self.counts[rows], self.n_users, self.n_items, times
        )
