"""The same order for everyone: the items that the most users have had."""

from functools import cached_property
from typing import Annotated

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.ranking.leaders import first_allowed
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.models.ranking.ranker import Ranker
from equirec.models.ranking.recency import Clock
from equirec.pipeline.request import Allowed
from equirec.storable import storable

# However old, an interaction still counts for more than none.
_LEAST_WEIGHT = 1e-6


@storable("Popularity")
class Popularity(Ranker):
    """Each item's number of users, in which a user may count for less the longer ago it was."""

    scores: Annotated[Floats, "f8[items]"]

    def candidates(self, users: Ints, n: int, allowed: Allowed) -> RankedLists:
        starts, items = first_allowed(self.order, min(n, len(self.order)), *allowed)
        return RankedLists(starts, items, self.scores[items])

    def score(self, users: Ints, lists: RankedLists) -> Floats:
        return self.scores[lists.items]

    def fold_in(self, newcomers: Interactions) -> "Popularity":
        return self

    def keep_users(self, kept: Mask) -> "Popularity":
        return self

    @cached_property
    def order(self) -> Ints:
        """Every item, the most popular first."""
        return np.argsort(-self.scores, kind="stable").astype(np.int32)

    @cached_property
    def shares(self) -> Floats:
        return self.scores / (self.scores.sum() or 1)


def learn_popularity(history: Interactions, clock: Clock | None) -> Popularity:
    pairs, weights = history.pairs, None
    if clock is not None and pairs.times is not None:
        weights = clock.fading(pairs.times).clip(_LEAST_WEIGHT)
    return Popularity(np.bincount(pairs.items, weights, pairs.n_items).astype(np.float64))
