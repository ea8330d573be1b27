"""The step that makes lists fair when they are served: a multiplication and an addition."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.data.ratings import Ratings
from equirec.groups.combinations import renumbered
from equirec.groups.providers import Providers
from equirec.storable import storable


@storable("Pricing")
class Pricing:
    """score + the strength of the user's combination of groups × the item's price.

    The last of `strengths` is for users in no group, and the last of `prices` for new items.
    """

    strengths: Floats
    codes: Ints
    prices: Floats

    @classmethod
    def of(cls, strengths: Floats, codes: Ints, prices: Floats, providers: Providers) -> "Pricing":
        """`prices` are a solution's. A new item gets the mean price, which favours it over none."""
        usual = (prices[:-1] * providers.targets).sum()
        return cls(strengths, codes, np.append(prices[providers.codes], usual))

    def apply(self, users: Ints, items: Ints, base: Floats) -> Floats:
        strengths = self._by_user[users] if len(self.strengths) > 1 else self.strengths
        # The prices were solved on float32 scores, and many stand just at a tie.
        return base.astype(np.float32) + strengths * self.prices[items]

    def for_all(self, code: int) -> "Pricing":
        """Serves any position as a member of this combination."""
        return replace(self, strengths=self.strengths[[code]])

    def fold_in(self, newcomers: Ratings, codes: Ints) -> "Pricing":
        return replace(self, codes=codes)

    def keep_users(self, kept: Mask) -> "Pricing":
        codes, used = renumbered(self.codes[kept])
        return replace(self, strengths=self.strengths[np.append(used, -1)], codes=codes)

    @cached_property
    def _by_user(self) -> Floats:
        return self.strengths[np.append(self.codes, -1)]
