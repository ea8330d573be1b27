"""Each user's items in order: the lists or the candidates of any ranker."""

from dataclasses import dataclass

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compute.compiled import kernel


@dataclass(frozen=True, eq=False)
class RankedLists:
    """User u's list is `items[starts[u]:starts[u + 1]]`, best first, and holds no item twice.

    `starts` is int64 and `items` int32. `scores` are the ranker's own, if it gave any.
    """

    starts: Ints
    items: Ints
    scores: Floats | None = None

    def __len__(self) -> int:
        return len(self.items)

    @property
    def lengths(self) -> Ints:
        return self.starts[1:] - self.starts[:-1]

    def scored(self, scores: Floats | None) -> "RankedLists":
        """The same lists, with these scores."""
        return RankedLists(self.starts, self.items, scores)

    def top(self, n: int) -> Ints:
        """A row for each user, with the first `n` items. A shorter list is padded with -1."""
        rows = np.empty((len(self.starts) - 1, n), np.int32)
        _fill_rows(self.starts, self.items, rows)
        return rows


@kernel
def _fill_rows(starts: Ints, items: Ints, rows: Ints) -> None:
    for user in range(len(rows)):
        for rank in range(rows.shape[1]):
            place = starts[user] + rank
            rows[user, rank] = items[place] if place < starts[user + 1] else -1
