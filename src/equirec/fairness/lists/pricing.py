"""The step that makes lists fair when they are served."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.parallel import map_threads
from equirec.data.ranked import RankedLists
from equirec.data.ratings import Ratings
from equirec.groups.combinations import renumbered
from equirec.measures.exposure import position_discounts
from equirec.models.ranking.candidates import Candidates
from equirec.pipeline.ordering import best_first, places_of, rows_of
from equirec.storable import storable

_ITEMS_THAT_DOUBLE, _POWER = 20, 0.8
_PLACES_KEPT = 50
# For models of 0.2.0, which keep none: about those of a hundred candidates.
_USUAL_CHANCES = 0.4 / np.arange(10, 10 + _PLACES_KEPT)


def eases_of(history: Ratings) -> Floats:
    """What multiplies each user's strength.

    A user who chooses more items has more hits at stake in the same chance. Under one strength,
    the most active would pay for nearly all the exposure, and pay dearly.
    """
    return (1 + history.user_counts / _ITEMS_THAT_DOUBLE) ** -_POWER


def typical_chances(blocks: Sequence[Candidates], weights: Floats) -> Floats:
    """The mean over users of their best chance, of their second best, and so on."""

    def summed(block: Candidates) -> Floats:
        best = best_first(block.chances(weights), _PLACES_KEPT)
        return np.bincount(places_of(best), best.scores, _PLACES_KEPT).astype(np.float64)

    sums = np.sum(map_threads(summed, blocks), axis=0)
    return sums[sums > 0] / sum(len(block.users) for block in blocks)


def stepped(scores: Any, steps: Floats, base_chances: Any, places: Any) -> Floats:
    """step × the score + (1 − step) × the typical chance at the item's place in the base's order.

    Past the last typical chance they fall as 1 / place, and an item with no place has 0. The sum is
    in float32, as the prices are solved on those, and many stand just at a tie.
    """
    beyond = np.arange(len(base_chances), places.max(initial=0) + 1) + 1
    table = np.concatenate((base_chances, base_chances[-1] * len(base_chances) / beyond, [0]))
    scores, steps, table = (np.asarray(each, np.float32) for each in (scores, steps, table))
    return steps * scores + (1 - steps) * table[places]


class HasBaseOrder(Protocol):
    def base_places(self, users: Ints, lists: RankedLists) -> Ints:
        """Each entry's place in the base's order, from 0; or -1."""


@storable("Pricing")
class Pricing:
    """The stepped score + the user's ease × √visits × (their strength × price + floors' price).

    Each combination of groups has a strength and a step, and the last are for users in no group.
    The last of each kind of price is for new items. `eases` is None where the scores are no
    chances, and `steps` where all are 1. Models of 0.2.0 have `anchors` in place of steps: those
    multiply the discount of the item's place in the base's order, and add that to the score.
    """

    strengths: Floats
    codes: Ints
    prices: Floats
    eases: Floats | None = None
    anchors: Floats | None = None
    steps: Floats | None = None
    base_chances: Floats | None = None
    floor_prices: Floats | None = None
    visits: Floats | None = None

    @property
    def tells_groups_apart(self) -> bool:
        return self.anchors is not None or self.steps is not None or bool(np.ptp(self.strengths))

    def rescore(self, ranker: HasBaseOrder, users: Ints, lists: RankedLists) -> Floats:
        owners = users[rows_of(lists)] if len(self.codes) else -1
        scores, codes = np.asarray(lists.scores, np.float32), self._codes[owners]
        if self.steps is not None and (self.steps[codes] < 1).any():
            places = ranker.base_places(users, lists)
            scores = stepped(scores, self.steps[codes], self.base_chances, places)
        if self.anchors is not None and self.anchors[codes].any():
            places = ranker.base_places(users, lists)
            discounts = np.append(position_discounts(places.max(initial=0) + 1), 0).astype(
                np.float32
            )
            scores = scores + np.asarray(self.anchors[codes], np.float32) * discounts[places]
        return self._priced(scores, owners, lists.items)

    def keep_order(self, users: Ints, lists: RankedLists) -> Floats:
        """Scores at step 0, where the base's order is that of `lists`."""
        chances = _USUAL_CHANCES if self.base_chances is None else self.base_chances
        scores = stepped(0, np.zeros(1), chances, places_of(lists))
        return self._priced(scores, users[rows_of(lists)] if len(self.codes) else -1, lists.items)

    def of_one(self, user: int, code: int) -> "Pricing":
        """Serves every position as this user, in this combination of groups."""
        return self._of(self.codes[:0], np.array([code]), self._pulls[[user]], None)

    def fold_in(self, newcomers: Ratings, codes: Ints) -> "Pricing":
        eases = None if self.eases is None else eases_of(newcomers)
        return replace(self, codes=codes, eases=eases, visits=None)

    def visits_of(self, users: Ints) -> Floats | None:
        """An unknown user has the mean."""
        return None if self.visits is None else np.where(users < 0, 1.0, self.visits[users])

    def keep_users(self, kept: Mask) -> "Pricing":
        codes, used = renumbered(self.codes[kept])
        by_user = (None if each is None else each[kept] for each in (self.eases, self.visits))
        return self._of(codes, np.append(used, -1), next(by_user), next(by_user))

    def _of(self, codes: Ints, used: Ints, eases: Any, visits: Any) -> "Pricing":
        anchors, steps = (None if s is None else s[used] for s in (self.anchors, self.steps))
        by_group = self.strengths[used], codes, self.prices, eases, anchors, steps
        return Pricing(*by_group, self.base_chances, self.floor_prices, visits)

    def _priced(self, scores: Floats, owners: Ints | int, items: Ints) -> Floats:
        pulls = self._pulls[owners]
        scores = scores + self.strengths[self._codes[owners]] * pulls * self.prices[items]
        return scores if self.floor_prices is None else scores + pulls * self.floor_prices[items]

    @cached_property
    def _codes(self) -> Ints:
        """The last is that of an unknown user."""
        return np.concatenate((self.codes, [-1]))

    @cached_property
    def _pulls(self) -> Floats:
        """Each user's ease × √visits; the last is an unknown user's."""
        pulls = np.ones(len(self._codes))
        for factors, power in ((self.eases, 1), (self.visits, 0.5)):
            if factors is not None:
                pulls[: len(factors)] *= factors**power
        return pulls
