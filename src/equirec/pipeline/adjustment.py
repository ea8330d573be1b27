"""What serving asks of a fairness method."""

from typing import Any, Protocol, Self

from equirec.arrays import Floats, Ints, Mask
from equirec.data.ranked import RankedLists
from equirec.data.ratings import Ratings


class Adjustment(Protocol):
    """The correction that a fairness method applies to base predictions."""

    def apply(self, users: Ints, items: Ints, base: Floats) -> Floats: ...

    def fold_in(self, newcomers: Ratings, codes: Ints) -> Self | None: ...

    def keep_users(self, kept: Mask) -> Self: ...


class ListAdjustment(Protocol):
    """The same for a ranker's scores. Row r of `lists` belongs to `users[r]`."""

    def rescore(self, ranker: Any, users: Ints, lists: RankedLists) -> Floats: ...

    def fold_in(self, newcomers: Ratings, codes: Ints) -> Self: ...

    def keep_users(self, kept: Mask) -> Self: ...
