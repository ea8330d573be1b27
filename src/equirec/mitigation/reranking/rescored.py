"""An outside ranker's candidates, scored anew. No other item is ever added to them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.compiled import kernel
from equirec.compute.ranking.signals import OUTSIDE
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.measures.exposure import slot_worths
from equirec.measures.losses import mean_by
from equirec.mitigation.reranking.offers import Offers
from equirec.mitigation.reranking.outside import outside_signals, place_worths, scaled_scores
from equirec.rankers.candidates import USUAL_WEIGHTS, Candidates
from equirec.rankers.ordering import best_first, filtered, places_of, rows_of
from equirec.rankers.parts import Parts
from equirec.rankers.ranker import Allowed, Ranker
from equirec.storable import storable

RANK_ALONE = np.zeros_like(USUAL_WEIGHTS)
"""The blend's weights that keep the outside order."""
RANK_ALONE[0, OUTSIDE] = 2


@storable("Rescored")
class Rescored(Ranker):
    """With `parts`, a score is the blend's chance; without, the outside score, scaled by user.

    `usual` is the mean scaled score at each rank, which stands in for scores that are not given.
    It is None if the first candidates had none.
    """

    offers: Offers
    usual: Floats | None
    parts: Parts | None = None
    weights: Floats | None = None

    @classmethod
    def of(cls, lists: RankedLists, parts: Parts | None) -> "Rescored":
        scaled = scaled_scores(lists)
        known = ~np.isnan(scaled)
        if 2 * known.sum() <= len(lists):
            return cls(Offers.of(replace(lists, scores=None)), None, parts)
        places = places_of(lists)[known]
        usual = np.minimum.accumulate(mean_by(places, scaled[known], places.max() + 1))
        # Strictly falling, so that it keeps the order that it is given.
        usual += 1e-3 * slot_worths(len(usual))
        return cls(Offers.of(lists), usual, parts)

    @property
    def base(self) -> "Rescored":
        return replace(self, parts=None, weights=None)

    def candidates(self, users: Ints, n: int, allowed: Allowed) -> RankedLists:
        lists = self.offers.candidates(users, n, allowed)
        return lists.scored(self.score(users, lists))

    def score(self, users: Ints, lists: RankedLists) -> Floats:
        """`lists` are in the outside order, and may hold new items as -1."""
        if self.weights is None:
            return self.values(lists)
        known = self.has_evidence(users, lists)
        return _with_new(lists, known, self._describe(users, lists, known).chances(self.weights))

    def values(self, lists: RankedLists) -> Floats:
        """The outside scores from 0 to 1, or a function of the rank."""
        if self.usual is None:
            return scaled_scores(lists.scored(None), np.ones(1))
        return scaled_scores(lists, self.usual)

    def base_places(self, users: Ints, lists: RankedLists) -> Ints:
        return places_of(lists)

    def has_evidence(self, users: Ints, lists: RankedLists) -> Mask:
        """Which entries have a history of both their user and their item, where one is used."""
        if self.parts is None:
            return np.ones(len(lists), np.bool_)
        by_user = self.parts.history.pairs.by_user
        return _with_evidence(
            users, lists.starts, lists.items, by_user.starts, self.parts.user_counts
        )

    def describe(self, users: Ints) -> Candidates:
        lists = self.offers.rows(users)
        return self._describe(users, lists, self.has_evidence(users, lists))

    def chances(
        self, found: Candidates, weightings: Sequence[Floats]
    ) -> tuple[RankedLists, list[Floats]]:
        lists = self.offers.rows(found.users)
        known = self.has_evidence(found.users, lists)
        return lists, [_with_new(lists, known, found.chances(each)) for each in weightings]

    def fold_in(self, newcomers: Interactions) -> "Rescored":
        parts = self.parts and self.parts.fold_in(newcomers)
        return replace(self, offers=self.offers.fold_in(newcomers), parts=parts)

    def keep_users(self, kept: Mask) -> "Rescored":
        parts = self.parts and self.parts.keep_users(kept)
        return replace(self, offers=self.offers.keep_users(kept), parts=parts)

    def _describe(self, users: Ints, lists: RankedLists, known: Mask) -> Candidates:
        assert self.parts is not None
        given = filtered(lists, known)
        found, places = self.parts.describe(users, given)
        signals = found.signals.take(places, axis=0)
        signals[:, OUTSIDE:] = outside_signals(lists.scored(self.values(lists)))[known]
        return Candidates(users, given, given.starts[1:], signals, found.activity)


def _with_new(lists: RankedLists, known: Mask, chances: RankedLists) -> Floats:
    """A score for each entry. One that the blend knows nothing of keeps its outside place."""
    if known.all():
        return np.asarray(chances.scores)
    rows, worths = rows_of(lists), place_worths(lists)
    scores = np.exp(2 * RANK_ALONE[0, OUTSIDE] * worths)
    scores /= np.bincount(rows, scores)[rows]
    ordered = best_first(chances, int(chances.lengths.max()) or 1)
    beside = ~known & (ordered.lengths > 0)[rows]
    before, ends = (known.cumsum() - known)[beside], ordered.starts[1:][rows[beside]]
    # Just above the chance that takes its place; or, past the row's end, just below the last.
    nudges = 1 + 0.01 * (worths[beside] - (before >= ends))
    scores[beside] = np.asarray(ordered.scores)[np.minimum(before, ends - 1)] * nudges
    scores[known] = chances.scores
    return scores / np.bincount(rows, scores)[rows] ** np.bincount(rows, ~known).clip(max=1)[rows]


@kernel
def _with_evidence(users: Ints, starts: Ints, items: Ints, had: Ints, user_counts: Floats) -> Mask:
    known = np.zeros(len(items), np.bool_)
    for row, user in enumerate(users):
        if user >= 0 and had[user + 1] > had[user]:
            for entry in range(starts[row], starts[row + 1]):
                known[entry] = items[entry] >= 0 and user_counts[items[entry]] > 0
    return known
