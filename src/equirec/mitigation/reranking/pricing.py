"""The step that makes lists fair when they are served."""

from dataclasses import replace
from functools import cached_property
from typing import Protocol

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.data.ranked import RankedLists
from equirec.data.ratings import Ratings
from equirec.groups.combinations import renumbered
from equirec.rankers.ordering import rows_of
from equirec.storable import storable

_ITEMS_THAT_DOUBLE, _POWER = 20, 0.8


def eases_of(history: Ratings) -> Floats:
    """What multiplies each user's strength.

    A user who chooses more items has more hits at stake in the same chance. Under one strength,
    the most active would pay for nearly all the exposure, and pay dearly.
    """
    return (1 + history.user_counts / _ITEMS_THAT_DOUBLE) ** -_POWER


def anchored(scores: Floats, anchors: Floats, worths: Floats) -> Floats:
    """In float32, as the prices are solved on those, and many stand just at a tie."""
    scores, anchors, worths = (np.asarray(each, np.float32) for each in (scores, anchors, worths))
    return scores + anchors * worths


class Anchorable(Protocol):
    def base_worths(self, users: Ints, lists: RankedLists) -> Floats:
        """For each entry, the worth of its place in the base's order; 0 if it has none."""


@storable("Pricing")
class Pricing:
    """score + the user's anchor × the worth of the item's place in the base's order
    + the user's strength × their ease × the item's price.

    Each combination of groups has a strength and an anchor, and the last are for users in no group.
    The last of `prices` is for new items. `eases` is None where the scores are no chances, and
    `anchors` where no group has one.
    """

    strengths: Floats
    codes: Ints
    prices: Floats
    eases: Floats | None = None
    anchors: Floats | None = None

    def rescore(self, ranker: Anchorable, users: Ints, lists: RankedLists) -> Floats:
        owners = users[rows_of(lists)] if len(self.codes) else -1
        scores = np.asarray(lists.scores, np.float32)
        if self.anchors is not None and (anchors := self.anchors[self._codes[owners]]).any():
            scores = anchored(scores, anchors, ranker.base_worths(users, lists))
        return scores + self._by_user[owners] * self.prices[lists.items]

    def of_one(self, user: int, code: int) -> "Pricing":
        """Serves every position as this user, in this combination of groups."""
        ease = 1.0 if self.eases is None or user < 0 else self.eases[user]
        anchors = None if self.anchors is None else self.anchors[[code]]
        return Pricing(self.strengths[[code]] * ease, self.codes[:0], self.prices, None, anchors)

    def fold_in(self, newcomers: Ratings, codes: Ints) -> "Pricing":
        return replace(self, codes=codes, eases=None if self.eases is None else eases_of(newcomers))

    def keep_users(self, kept: Mask) -> "Pricing":
        codes, used = renumbered(self.codes[kept])
        eases, used = None if self.eases is None else self.eases[kept], np.append(used, -1)
        anchors = None if self.anchors is None else self.anchors[used]
        return Pricing(self.strengths[used], codes, self.prices, eases, anchors)

    @cached_property
    def _codes(self) -> Ints:
        """The last is that of an unknown user."""
        return np.concatenate((self.codes, [-1]))

    @cached_property
    def _by_user(self) -> Floats:
        eases = 1.0 if self.eases is None else np.append(self.eases, 1.0)
        return self.strengths[self._codes] * eases
