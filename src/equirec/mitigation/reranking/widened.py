"""A base ranker's lists, joined by the blend's candidates and by short providers' best users."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.ranking.signals import OUTSIDE
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.measures.exposure import slot_worths
from equirec.mitigation.reranking.allocation import ItemSets
from equirec.mitigation.reranking.offers import Offers
from equirec.mitigation.reranking.outside import outside_signals
from equirec.rankers.blend import CandidateRanker
from equirec.rankers.candidates import Candidates
from equirec.rankers.ordering import best_first, entries_in, filtered, joined, no_lists, places_of
from equirec.rankers.parts import Parts
from equirec.rankers.ranker import Allowed, Ranker
from equirec.serving.top_n.trained import Served
from equirec.storable import storable

_USERS_FOR_A_SLOT = 3
_LEAST_SLOTS = 0.1


@storable("Widened")
class Widened(CandidateRanker):
    """A score is the blend's chance, in which the first `depth` of the base's list have a say.

    `offers` holds, for each user, the items of short providers that suit that user best.
    """

    base: Ranker
    depth: int
    parts: Parts
    offers: Offers
    weights: Floats

    @cached_property
    def solved(self) -> Served | None:
        """Everyone's fair list, where a run has set it after solving the prices.

        It is no field, so no changed copy and no file keeps it.
        """
        return None

    def describe(self, users: Ints) -> Candidates:
        return self._describe(users, no_lists(len(users)))[0]

    def chances(
        self, found: Candidates, weightings: Sequence[Floats]
    ) -> tuple[RankedLists, list[Floats]]:
        """A user without a history has no candidates: they are served the popular list."""
        scores = [np.asarray(found.chances(each).scores) for each in weightings]
        if (has_history := self.parts.history.pairs.user_counts[found.users] > 0).all():
            return found.lists, scores
        known = has_history.repeat(found.lists.lengths)
        return filtered(found.lists, known), [each[known] for each in scores]

    def base_places(self, users: Ints, lists: RankedLists) -> Ints:
        ranked = self._ranked(users)
        found = entries_in(lists, ranked, self.parts.history.n_items)
        return np.append(places_of(ranked), -1)[found]

    def fold_in(self, newcomers: Interactions) -> "Widened":
        base, parts = self.base.fold_in(newcomers), self.parts.fold_in(newcomers)
        return replace(self, base=base, parts=parts, offers=self.offers.fold_in(newcomers))

    def keep_users(self, kept: Mask) -> "Widened":
        base, parts = self.base.keep_users(kept), self.parts.keep_users(kept)
        return replace(self, base=base, parts=parts, offers=self.offers.keep_users(kept))

    def _ranked(self, users: Ints) -> RankedLists:
        usual = Allowed.of(users, self.parts.history, self.parts.repeats)
        return best_first(self.base.candidates(users, self.depth, usual), self.depth)

    def _describe(self, users: Ints, given: RankedLists) -> tuple[Candidates, Ints]:
        ranked = self._ranked(users)
        found, places = self.parts.describe(users, ranked, self.offers.rows(users), given)
        found.signals[places[: len(ranked)], OUTSIDE:] = outside_signals(ranked)
        return found, places[len(places) - len(given) :]


def best_users(parts: Parts, sets: ItemSets, lists: Ints) -> Offers:
    """Offer each item of a set that is short in `lists` to several times the users it needs.

    A set's target exposure is divided among its items by their popularity.
    """
    discounts = slot_worths(lists.shape[1])
    due = sets.due(shown := sets.exposure(lists, discounts))
    counts, of_items = parts.user_counts.astype(np.float64), sets.of_class[:, sets.classes[:-1]]
    totals = np.bincount(of_items.ravel(), np.tile(counts, len(of_items)), len(due))
    slots = np.where(shown < due, due / discounts.mean(), 0)
    needed = (slots / totals.clip(1))[of_items].max(axis=0) * counts
    sizes = np.ceil(np.log2((_USERS_FOR_A_SLOT * needed).clip(2, len(lists))))
    offers = no_lists(len(lists))
    for power in np.unique(sizes[needed >= _LEAST_SLOTS]).tolist():
        items = np.flatnonzero((sizes == power) & (needed >= _LEAST_SLOTS)).astype(np.int32)
        offers = joined(offers, parts.best_users(items, 2 ** int(power)))[0]
    return Offers.of(replace(offers, scores=None))
