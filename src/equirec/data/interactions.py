"""Clicks, plays or purchases, addressed by the positions of users and items."""

from collections.abc import Iterable, Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.columns import compress
from equirec.compute.compiled import kernel
from equirec.data.ratings import Ratings
from equirec.errors import TooLargeError
from equirec.storable import storable

DAY = 86_400e6
"""In microseconds, as times are."""
MOST_TYPES = 30


def type_bits(types: Iterable[str], names: Sequence[str]) -> int:
    """Bit t stands for `names[t]`."""
    if len(names) > MOST_TYPES:
        raise TooLargeError(f"There are {len(names)} positive types. Keep {MOST_TYPES} at most.")
    return sum(1 << names.index(name) for name in {*types} & {*names})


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
    `types` has the `type_bits` of each row. `goal` names the types to predict, if not all.
    """

    blocked: Ratings | None = field(default=None, kw_only=True)
    """The pairs that were disliked, hidden or returned. It is first, for its `entries` differ."""
    users: Annotated[Ints, "i4[entries]"]
    items: Annotated[Ints, "i4[entries]"]
    counts: Annotated[Floats, "f8[entries]"]
    n_users: Annotated[int, "[users]"]
    n_items: Annotated[int, "[items]"]
    times: Annotated[Ints | None, "i8[entries]"] = None
    types: Annotated[Ints | None, "i4[entries]"] = None
    type_names: tuple[str, ...] = ()
    goal: tuple[str, ...] = ()

    @classmethod
    def one_each(cls, ratings: Ratings) -> "Interactions":
        """An interaction for each rating, whatever its value."""
        sizes = ratings.n_users, ratings.n_items
        return cls(ratings.users, ratings.items, np.ones(len(ratings)), *sizes, ratings.times)

    @classmethod
    def stacked(cls, each: Sequence["Interactions"]) -> "Interactions":
        """Histories of one user each, as the users 0, 1 and so on. All have the same columns."""
        if len(each) == 1:
            return each[0]
        users = np.arange(len(each), dtype=np.int32).repeat([len(one) for one in each])
        rows: dict[str, Any] = {
            name: np.concatenate([getattr(one, name) for one in each]) for name in each[0]._rows
        }
        rows["users"] = users
        return replace(each[0], **rows, n_users=len(each), blocked=None)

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

    @cached_property
    def pair_types(self) -> Ints:
        """The types of all of each pair's events."""
        if self.types is None or not len(self):
            return np.zeros(len(self.pair_starts), np.int32)
        return np.bitwise_or.reduceat(self.types, self.pair_starts)

    @property
    def goal_events(self) -> "Interactions":
        """Those that count as hits."""
        if self.types is None or not self.goal:
            return self
        return self.take(self.types & type_bits(self.goal, self.type_names) > 0)

    @cached_property
    def goal_pairs(self) -> Ratings:
        return self.goal_events.pairs

    @cached_property
    def closed(self) -> Ratings:
        """What lists without repeats leave out. An item that was only viewed may yet be bought."""
        return self.goal_pairs.joined(self.blocked)

    def take(self, chosen: Mask) -> "Interactions":
        """The chosen events, with every user and item at its old position."""
        columns: list[Any] = compress(chosen, list(self._rows.values()))
        return replace(self, **dict(zip(self._rows, columns, strict=True)))

    def of_user(self, user: int) -> "Interactions":
        """One user's events, as those of the user 0."""
        own = slice(*self.users.searchsorted(np.array([user, user + 1], np.int32)))
        rows: dict[str, Any] = {name: column[own] for name, column in self._rows.items()}
        rows["users"] = np.zeros_like(rows["users"])
        return replace(self, **rows, n_users=1, blocked=None)

    def keep_users(self, kept: Mask) -> "Interactions":
        """The events of the kept users, whose positions close up."""
        remaining, blocked = self.take(kept[self.users]), self.blocked
        users = (np.cumsum(kept, dtype=np.int32) - 1)[remaining.users]
        blocked = (blocked and blocked.keep_users(kept)) or None
        return replace(remaining, users=users, n_users=int(kept.sum()), blocked=blocked)

    def moved(self, users: Ints, items: Ints, n_users: int, n_items: int) -> "Interactions":
        """With each user and item at a new position, and in order. Items at -1 are left out."""

        def at(rows: Any) -> Any:
            rows = rows.take(items[rows.items] >= 0)
            placed = {"users": users[rows.users], "items": items[rows.items]}
            order = np.lexsort((placed["items"], placed["users"]))
            columns = {
                n: c[order] for n, c in (vars(rows) | placed).items() if type(c) is np.ndarray
            }
            return replace(rows, **columns, n_users=n_users, n_items=n_items)

        return replace(at(self), blocked=(self.blocked and at(self.blocked)) or None)

    def without_times(self) -> "Interactions":
        return self if self.times is None else self.summed()

    def summed(self) -> "Interactions":
        """Each pair once, with its summed count and all of its types."""
        pairs, types = self.pairs, None if self.types is None else self.pair_types
        rows: dict[str, Any] = {"users": pairs.users, "items": pairs.items, "counts": pairs.values}
        return replace(self, **rows, times=None, types=types)

    def merge(self, later: "Interactions") -> "Interactions":
        """The events of both, in order. Times are kept only if both have them.

        `later` may have further users.
        """
        parts = [part for part in (self, later) if len(part)] or [self]
        names, goal = tuple(sorted({*self.type_names, *later.type_names})), self.goal or later.goal
        shared = (name for name in parts[0]._rows if name in parts[-1]._rows)
        rows: dict[str, Any] = {
            name: np.concatenate([part._rows[name] for part in parts]) for name in shared
        }
        if names:
            rows["types"] = np.concatenate([part._types_among(names, goal) for part in parts])
        keys = rows["users"].astype(np.int64) * later.n_items + rows["items"]
        order = np.lexsort((rows.get("times", keys), keys))
        rows = {"times": None, "types": None} | {
            name: column[order] for name, column in rows.items()
        }
        blocked = self.blocked and replace(self.blocked, n_users=later.n_users)
        blocked = blocked and blocked.without(later.goal_pairs)
        blocked = (later.blocked.joined(blocked) if later.blocked else blocked) or None
        merged = replace(later, **rows, type_names=names, goal=goal, blocked=blocked)
        return merged.summed() if merged.times is None else merged

    def _types_among(self, names: tuple[str, ...], goal: tuple[str, ...]) -> Ints:
        """In a table without types, every row is of the goal."""
        if self.types is None:
            return np.full(len(self), type_bits(goal, names), np.int32)
        bits = (((self.types >> t) & 1) << names.index(n) for t, n in enumerate(self.type_names))
        return sum(bits, np.zeros_like(self.types))

    @property
    def _rows(self) -> dict[str, Any]:
        names = "users", "items", "counts", "times", "types"
        return {name: column for name in names if (column := getattr(self, name)) is not None}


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
