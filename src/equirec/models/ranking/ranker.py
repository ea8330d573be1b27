"""What every ranker offers, and what a list may hold."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Self, TypeVar

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.parallel import map_blocks
from equirec.compute.ranking.shortlist import Barred
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.pipeline.ordering import best_first, stacked

Result = TypeVar("Result")

CANDIDATES = 200
USERS_IN_A_BLOCK = 128

_ENTRIES_IN_A_BLOCK = 100_000


def block_size(n: int) -> int:
    """How many users' lists of `n` to make at once. Long lists take fewer, to bound the memory."""
    return max(1, min(USERS_IN_A_BLOCK, _ENTRIES_IN_A_BLOCK // n))


def in_blocks(work: Callable[[Ints], Result], users: Ints) -> list[Result]:
    """Apply `work` to the users, a block at a time, on threads."""
    return map_blocks(lambda start, stop: work(users[start:stop]), len(users), USERS_IN_A_BLOCK)


class Allowed(NamedTuple):
    """A list may hold the items that are open, apart from those barred in its row."""

    barred: Barred
    is_open: Mask

    @classmethod
    def of(cls, users: Ints, history: Interactions, repeats: bool = False) -> "Allowed":
        """Every item; but without `repeats`, none that the user has had."""
        barred = Barred.nothing(len(users)) if repeats else Barred.of(users, history.pairs.by_user)
        return cls(barred, np.ones(history.n_items, np.bool_))

    def of_rows(self, rows: slice | Ints | Mask) -> "Allowed":
        return Allowed(self.barred.of_rows(rows), self.is_open)


class Ranker(ABC):
    """A trained model, addressed by positions. It never changes, so threads can share it.

    `users` are int32 positions, and row r of any lists belongs to `users[r]`. A row's result
    never depends on the other rows.
    """

    @abstractmethod
    def candidates(self, users: Ints, n: int, allowed: Allowed) -> RankedLists:
        """Allowed items in any order, with their scores. Each user's best `n` are among them."""

    @abstractmethod
    def score(self, users: Ints, lists: RankedLists) -> Floats:
        """A float64 for each entry of `lists`, and NaN where there is nothing to go on."""

    @abstractmethod
    def fold_in(self, newcomers: Interactions) -> Self:
        """A ranker whose users are those of `newcomers`, made without training again."""

    @abstractmethod
    def keep_users(self, kept: Mask) -> Self:
        """A ranker that holds nothing of the other users. Positions close up."""

    def shortlist(self, users: Ints, n: int, allowed: Allowed) -> RankedLists:
        """Enough candidates for a re-ranker to choose `n` from."""
        return self.candidates(users, max(2 * n, CANDIDATES), allowed)

    def top(self, users: Ints, n: int, allowed: Allowed) -> RankedLists:
        """Each user's best `n`, on threads. A list ends early if nothing more has a score."""

        def block(start: int, stop: int) -> RankedLists:
            rows = slice(start, stop)
            return best_first(self.candidates(users[rows], n, allowed.of_rows(rows)), n)

        return stacked(map_blocks(block, len(users), block_size(n)))
