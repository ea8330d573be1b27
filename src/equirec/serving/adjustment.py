"""What serving asks of a fairness method."""

from typing import Protocol, Self

from equirec.arrays import Floats, Ints, Mask
from equirec.data.ratings import Ratings


class Adjustment(Protocol):
    """The correction that a fairness method applies to base predictions or scores."""

    def apply(self, users: Ints, items: Ints, base: Floats) -> Floats: ...

    def fold_in(self, newcomers: Ratings, codes: Ints) -> Self | None: ...

    def keep_users(self, kept: Mask) -> Self: ...
