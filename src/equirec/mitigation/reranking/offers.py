"""Candidates that a model keeps for each of its users."""

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.rankers.ordering import filtered, no_lists, permitted, take_lists
from equirec.rankers.ranker import Allowed, Ranker
from equirec.storable import storable


@storable("Offers")
class Offers(Ranker):
    """A row of items for every user, as in RankedLists. A newcomer has none."""

    starts: Ints
    items: Ints
    scores: Floats | None = None

    @classmethod
    def of(cls, lists: RankedLists) -> "Offers":
        scores = None if lists.scores is None else np.asarray(lists.scores, np.float64)
        return cls(lists.starts.astype(np.int64), lists.items.astype(np.int32), scores)

    def rows(self, users: Ints) -> RankedLists:
        return take_lists(RankedLists(self.starts, self.items, self.scores), users)

    def candidates(self, users: Ints, n: int, allowed: Allowed) -> RankedLists:
        lists = self.rows(users)
        return filtered(lists, permitted(lists, *allowed))

    def score(self, users: Ints, lists: RankedLists) -> Floats:
        """A stored score belongs to its place in a row, so other pairs have none."""
        return np.full(len(lists), np.nan)

    def fold_in(self, newcomers: Interactions) -> "Offers":
        return self.of(no_lists(newcomers.n_users))

    def keep_users(self, kept: Mask) -> "Offers":
        return self.of(self.rows(np.flatnonzero(kept)))
