"""Ratings in sparse form, addressed by the positions of users and items."""

from dataclasses import replace
from functools import cached_property
from typing import Annotated

import numpy as np

from equirec.arrays import Floats, Ints, Mask, Rows
from equirec.compute.columns import compress
from equirec.compute.compiled import kernel
from equirec.storable import storable


@storable("Ratings")
class Ratings:
    """Each (user, item) at most once, sorted by user and then by item.

    Positions are int32, values float64, and times int64 where they are known.
    """

    users: Annotated[Ints, "i4[entries]"]
    items: Annotated[Ints, "i4[entries]"]
    values: Annotated[Floats, "f8[entries]"]
    n_users: Annotated[int, "[users]"]
    n_items: Annotated[int, "[items]"]
    times: Annotated[Ints | None, "i8[entries]"] = None

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def user_counts(self) -> Ints:
        starts = self.by_user.starts
        return starts[1:] - starts[:-1]

    @cached_property
    def item_counts(self) -> Ints:
        return np.bincount(self.items, minlength=self.n_items)

    @cached_property
    def by_user(self) -> Rows:
        starts = self.users.searchsorted(np.arange(self.n_users + 1, dtype=self.users.dtype))
        return Rows(starts, self.items, self.values)

    @cached_property
    def by_item(self) -> Rows:
        starts = np.concatenate(([0], np.cumsum(self.item_counts)))
        flipped = Rows(starts, np.empty_like(self.users), np.empty_like(self.values))
        _transpose(self.users, self.items, self.values, starts.copy(), *flipped[1:])
        return flipped

    def take(self, chosen: Mask) -> "Ratings":
        """The chosen ratings, with every user and item at its old position."""
        columns = self.users, self.items, self.values, self.times
        users, items, values, *times = compress(chosen, [c for c in columns if c is not None])
        return Ratings(
            users, items, values, self.n_users, self.n_items, times[0] if times else None
        )

    def keep_users(self, kept: Mask) -> "Ratings":
        """The ratings of the kept users, whose positions close up."""
        remaining = self.take(kept[self.users])
        positions = np.cumsum(kept, dtype=np.int32) - 1
        return replace(remaining, users=positions[remaining.users], n_users=int(kept.sum()))

    def keys(self) -> Ints:
        """One ascending number for each (user, item)."""
        return self.users.astype(np.int64) * self.n_items + self.items

    def holds(self, users: Ints, items: Ints) -> Mask:
        """Which of these pairs are rated. The position -1 never is."""
        found = np.zeros(len(users), np.bool_)
        users, items = (np.require(positions, np.int32, ["C", "W"]) for positions in (users, items))
        _find(self.by_user.starts, self.items, users, items, found)
        return found

    def without(self, other: "Ratings") -> "Ratings":
        """Those whose pair `other` does not hold."""
        return self.take(~other.holds(self.users, self.items))

    def joined(self, other: "Ratings | None") -> "Ratings":
        """With the pairs that only `other` holds."""
        return self.merge(other.without(self)) if other else self

    def merge(self, other: "Ratings") -> "Ratings":
        """These ratings and `other`'s, which must share no pair with them. Times are dropped."""
        order = np.argsort(np.concatenate((self.keys(), other.keys())), kind="stable")
        return Ratings(
            np.concatenate((self.users, other.users))[order],
            np.concatenate((self.items, other.items))[order],
            np.concatenate((self.values, other.values))[order],
            self.n_users,
            self.n_items,
        )


@kernel
def _transpose(
    users: Ints, items: Ints, values: Floats, next_slot: Ints, raters: Ints, ratings: Floats
) -> None:
    """A counting sort by item, which keeps each item's users in order."""
    for entry in range(len(users)):
        item = np.uint32(items[entry])
        slot = np.uint64(next_slot[item])
        next_slot[item] += 1
        raters[slot] = users[entry]
        ratings[slot] = values[entry]


@kernel
def _find(starts: Ints, rated: Ints, users: Ints, items: Ints, found: Mask) -> None:
    """A binary search for each pair's item among its user's."""
    for pair in range(len(users)):
        low, high = starts[max(users[pair], 0)], starts[users[pair] + 1]
        while low < high:
            middle = (low + high) // 2
            found[pair] |= rated[middle] == items[pair]
            low, high = (middle + 1, high) if rated[middle] < items[pair] else (low, middle)
