"""The step that makes lists fair when they are served."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, Protocol

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.parallel import map_threads
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.data.ratings import Ratings
from equirec.fairness.lists.allocation import split_prices
from equirec.groups.combinations import renumbered
from equirec.measures.exposure import position_discounts
from equirec.models.ranking.candidates import Candidates
from equirec.models.ranking.ranker import chances_at
from equirec.pipeline.ordering import best_first, places_of
from equirec.pipeline.request import Request
from equirec.storable import replace_keeping, storable

_ITEMS_THAT_DOUBLE, _POWER = 20, 0.8
_PLACES_KEPT, _BLOCKS_THAT_SUFFICE = 50, 8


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

    blocks = blocks[:: -(-len(blocks) // _BLOCKS_THAT_SUFFICE)]
    sums = np.sum(map_threads(summed, blocks), axis=0)
    return sums[sums > 0] / sum(len(block.users) for block in blocks)


def stepped(scores: Any, steps: Floats, base_chances: Any, places: Any) -> Floats:
    """step × the score + (1 − step) × the typical chance at the item's place in the base's order.

    The sum is in float32, as the prices are solved on those, and many stand just at a tie.
    """
    scores, steps = np.asarray(scores, np.float32), np.asarray(steps, np.float32)
    return steps * scores + (1 - steps) * chances_at(places, base_chances)


class HasBaseOrder(Protocol):
    def base_places(self, users: Ints, lists: RankedLists) -> Ints:
        """Each entry's place in the base's order, from 0; or -1."""


@storable("PricedSets")
class PricedSets:
    """The providers and floors behind the items' prices, by which those can follow the traffic.

    Each of the first `columns` of providers, and then each floor, divides the items into sets.
    `members` has each item's set in each division, and `shares` the exposure that a set is due.
    """

    members: Annotated[Ints, "i4[divisions,items+1]"]
    starts: Annotated[Ints, "i8[divisions+1]"]
    prices: Annotated[Floats, "f8[sets]"]
    shares: Annotated[Floats, "f8[sets]"]
    columns: int
    target: str
    floor_strength: float
    added: int = 0
    """How many of the items came after training."""


@storable("Pricing")
class Pricing:
    """The stepped score + the user's ease × √visits × (their strength × price + floors' price).

    Each combination of groups has a strength and a step, and the last are for users in no group.
    The last of each kind of price is for new items, and `split_prices` moves a part of the floors'
    to the providers'. `eases` is None where the scores are no chances, and `steps` where all are 1.
    Models of 0.2.0 have `anchors` in place of steps: those multiply the discount of the item's
    place in the base's order, and add that to the score.
    """

    strengths: Annotated[Floats, "f8[groups+1]"]
    codes: Annotated[Ints, "i4[users]"]
    prices: Annotated[Floats, "f8[items+1]"]
    eases: Annotated[Floats | None, "f8[users]"] = None
    anchors: Annotated[Floats | None, "f8[groups+1]"] = None
    steps: Annotated[Floats | None, "f8[groups+1]"] = None
    base_chances: Annotated[Floats | None, "f8[places]"] = None
    floor_prices: Annotated[Floats | None, "f8[items+1]"] = None
    visits: Annotated[Floats | None, "f8[users]"] = None
    sets: PricedSets | None = None

    @property
    def tells_groups_apart(self) -> bool:
        return self.anchors is not None or self.steps is not None or bool(np.ptp(self.strengths))

    def rescore(self, scorer: HasBaseOrder, request: Request, lists: RankedLists) -> Floats:
        users, lengths = request.users, lists.lengths
        codes = self._codes[users] if request.groups is None else request.groups
        scores: Floats = np.asarray(lists.scores, np.float32)
        pulls = self._pulls[users]
        if self.steps is not None and (self.steps[codes] < 1).any():
            steps, places = self.steps[codes].repeat(lengths), scorer.base_places(users, lists)
            scores = stepped(scores, steps, self.base_chances, places)
        if self.anchors is not None and self.anchors[codes].any():
            anchors, places = (
                self.anchors[codes].astype(np.float32),
                scorer.base_places(users, lists),
            )
            discounts = np.append(position_discounts(places.max(initial=0) + 1), 0).astype(
                np.float32
            )
            scores = scores + anchors.repeat(lengths) * discounts[places]
        prices = self.prices[lists.items]
        if self.floor_prices is not None and self.sets is not None:
            limits = self.strengths.max(), self.sets.columns
            prices, bonuses = split_prices(prices, self.floor_prices[lists.items], *limits)
            scores = scores + pulls.repeat(lengths) * bonuses
        return scores + (self.strengths[codes] * pulls).repeat(lengths) * prices

    def at_prices(self, prices: Floats) -> "Pricing":
        """With these prices of the `sets`. A new item of no known provider keeps the mean."""
        sets = self.sets
        assert sets is not None
        by_item, of_floors = (
            each.sum(axis=0) for each in np.split(prices[sets.members], [sets.columns])
        )
        providers = sets.members[: sets.columns, (new := slice(-1 - sets.added, None))]
        by_item[new][(providers == providers[:, -1:]).all(axis=0)] = self.prices[-1]
        floor_prices = None if self.floor_prices is None else sets.floor_strength * of_floors
        return replace_keeping(
            self, ("_codes", "_pulls"), prices=by_item, floor_prices=floor_prices
        )

    def prices_alone(self) -> "Pricing":
        return replace_keeping(self, ("_codes", "_pulls"), steps=None, anchors=None)

    def priced_like(self, first: int, twins: Sequence[Ints]) -> "Pricing":
        """In each division, the items from `first` on join the set of their twin."""
        if (sets := self.sets) is None:
            return self
        members = sets.members.copy()
        for division, twin in zip(members, twins, strict=True):
            division[first:-1] = division[twin[first:]]
        sets = replace(sets, members=members, added=sets.added + len(self.prices) - 1 - first)
        return replace(self, sets=sets).at_prices(sets.prices)

    def fold_in(self, history: Interactions, users: Ints, groups: Ints) -> "Pricing":
        """A user keeps their visits, and a new one has the mean."""
        eases = None if self.eases is None else eases_of(history.pairs)
        visits = None if self.visits is None else np.where(users < 0, 1.0, self.visits[users])
        return replace(self, codes=groups, eases=eases, visits=visits)

    def keep_users(self, kept: Mask) -> "Pricing":
        codes, used = renumbered(self.codes[kept])
        used = np.append(used, -1)
        rows = {"strengths": used, "steps": used, "anchors": used, "eases": kept, "visits": kept}
        present = {name: at for name, at in rows.items() if getattr(self, name) is not None}
        return replace(self, codes=codes, **{n: getattr(self, n)[at] for n, at in present.items()})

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
                pulls[:-1] *= factors**power
        return pulls
