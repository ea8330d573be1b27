"""Each user's items in order: the lists or the candidates of any ranker."""

from dataclasses import dataclass

import numpy as np

from equirec.arrays import Floats, Ints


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
        return np.diff(self.starts)

    def top(self, n: int) -> Ints:
        """A row for each user, with the first `n` items. A shorter list is padded with -1."""
        places = self.starts[:-1, None] + np.arange(n)
        padded = np.append(self.items, np.int32(-1))
        return padded[np.where(places < self.starts[1:, None], places, -1)]
