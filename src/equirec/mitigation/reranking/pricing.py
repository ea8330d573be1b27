"""The step that makes lists fair when they are served: a multiplication and an addition."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.data.ratings import Ratings
from equirec.groups.combinations import renumbered
from equirec.storable import storable

_ITEMS_THAT_DOUBLE, _POWER = 20, 0.8


def eases_of(history: Ratings) -> Floats:
    """What multiplies each user's strength.

    A user who chooses more items has more hits at stake in the same chance. Under one strength,
    the most active would pay for nearly all the exposure, and pay dearly.
    """
    return (1 + history.user_counts / _ITEMS_THAT_DOUBLE) ** -_POWER


@storable("Pricing")
class Pricing:
    """score + the strength of the user's combination of groups × their ease × the item's price.

    The last of `strengths` is for users in no group, and the last of `prices` for new items.
    `eases` is None where the scores are no chances.
    """

    strengths: Floats
    codes: Ints
    prices: Floats
    eases: Floats | None = None

    def apply(self, users: Ints, items: Ints, base: Floats) -> Floats:
        strengths = self._by_user[users] if len(self.codes) else self.strengths[-1]
        # The prices were solved on float32 scores, and many stand just at a tie.
        return base.astype(np.float32) + strengths * self.prices[items]

    def of_one(self, user: int, code: int) -> "Pricing":
        """Serves every position as this user, in this combination of groups."""
        ease = 1.0 if self.eases is None or user < 0 else self.eases[user]
        return Pricing(self.strengths[[code]] * ease, self.codes[:0], self.prices)

    def fold_in(self, newcomers: Ratings, codes: Ints) -> "Pricing":
        return replace(self, codes=codes, eases=None if self.eases is None else eases_of(newcomers))

    def keep_users(self, kept: Mask) -> "Pricing":
        codes, used = renumbered(self.codes[kept])
        eases = None if self.eases is None else self.eases[kept]
        return Pricing(self.strengths[np.append(used, -1)], codes, self.prices, eases)

    @cached_property
    def _by_user(self) -> Floats:
        eases = 1.0 if self.eases is None else np.append(self.eases, 1.0)
        return self.strengths[np.append(self.codes, -1)] * eases
