"""Where a fair model's candidates come from: an outside ranker's lists, or a base of its own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.compiled import kernel
from equirec.compute.ranking.signals import OUTSIDE, SIGNALS
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.measures.exposure import position_discounts
from equirec.measures.losses import mean_by
from equirec.models.ranking.blend import CandidateRanker, ShortHistories
from equirec.models.ranking.candidates import Candidates
from equirec.models.ranking.parts import Parts
from equirec.models.ranking.ranker import Ranker
from equirec.pipeline.ordering import (
    best_first,
    entries_in,
    filtered,
    no_lists,
    permitted,
    places_of,
    rows_of,
    take_lists,
)
from equirec.pipeline.request import Allowed, Request
from equirec.pipeline.stages import Scored
from equirec.storable import storable


@storable("Offers")
class StoredLists(Ranker):
    """A row of items for every user, as in RankedLists. A newcomer has none."""

    starts: Annotated[Ints, "i8[users+1]"]
    items: Annotated[Ints, "i4[entries]"]
    scores: Annotated[Floats | None, "f8[entries]"] = None

    @classmethod
    def of(cls, lists: RankedLists) -> "StoredLists":
        scores = None if lists.scores is None else np.asarray(lists.scores, np.float64)
        return cls(lists.starts.astype(np.int64), lists.items.astype(np.int32), scores)

    def rows(self, users: Ints) -> RankedLists:
        return take_lists(RankedLists(self.starts, self.items, self.scores), users)

    def candidates(self, users: Ints, n: int, allowed: Allowed) -> RankedLists:
        lists = self.rows(users)
        return filtered(lists, permitted(lists, *allowed))

    def score(self, users: Ints, lists: RankedLists) -> Floats:
        """A stored score belongs to its place in a row, so other pairs have none."""
        return np.full(len(lists), np.nan)

    def fold_in(self, newcomers: Interactions) -> "StoredLists":
        return self.of(no_lists(newcomers.n_users))

    def keep_users(self, kept: Mask) -> "StoredLists":
        return self.of(self.rows(np.flatnonzero(kept)))


_NONE = np.empty(0)
_OFFERS_FOR_FLOORS = 20


def scaled_scores(lists: RankedLists, usual: Floats = _NONE) -> Floats:
    """Each score over its row's best, counted from 0 or from any lower score in the row.

    A row whose scores are missing, all equal or out of order gets `usual`, by rank. Past its end,
    that falls as the slots' worths do. Without it, such a row is NaN.
    """
    return _scaled(lists.starts, _scores_of(lists), usual)


def place_worths(lists: RankedLists) -> Floats:
    """The worth of each entry's place in its row."""
    return position_discounts(lists.lengths.max(initial=0))[places_of(lists)]


def outside_signals(lists: RankedLists) -> Floats:
    """2 / log₂(rank + 1), and the score on a scale from the row's lowest to its highest."""
    return _signals(lists.starts, _scores_of(lists))


def _scores_of(lists: RankedLists) -> Floats:
    if lists.scores is None:
        return np.full(len(lists), np.nan)
    # Halved, so that no difference of two can overflow.
    return np.multiply(lists.scores, 0.5, dtype=np.float64)


@kernel
def _scaled(starts: Ints, scores: Floats, usual: Floats) -> Floats:
    out = np.full(len(scores), np.nan)
    for row in range(len(starts) - 1):
        first, last = starts[row], starts[row + 1]
        if first == last:
            continue
        high, low = scores[first], min(scores[last - 1], 0.0)
        is_usable = high > scores[last - 1] and np.isfinite(high - low)
        for entry in range(first + 1, last):
            is_usable &= scores[entry] <= scores[entry - 1]
        for place in range(last - first):
            if is_usable:
                out[first + place] = (scores[first + place] - low) / (high - low)
            elif place < len(usual):
                out[first + place] = usual[place]
            elif len(usual):
                out[first + place] = usual[-1] * np.log2(len(usual) + 1) / np.log2(place + 2)
    return out


@kernel
def _signals(starts: Ints, scores: Floats) -> Floats:
    signals = np.zeros((len(scores), 2), np.float32)
    for row in range(len(starts) - 1):
        first, low, high = starts[row], np.inf, -np.inf
        own = scores[first : starts[row + 1]]
        for score in own:
            if np.isfinite(score):
                low, high = min(low, score), max(high, score)
        for place, score in enumerate(own):
            signals[first + place, 0] = 2 / np.log2(place + 2)
            if np.isfinite(score) and high > low:
                signals[first + place, 1] = (score - low) / (high - low)
    return signals


RANK_ALONE = np.zeros((3, len(SIGNALS)), np.float32)
"""The blend's weights that keep the outside order."""
RANK_ALONE[0, OUTSIDE] = 2


@storable("Rescored")
class OutsideLists(Ranker):
    """With `parts`, a score is the blend's chance; without, the outside score, scaled by user.

    `usual` is the mean scaled score at each rank, which stands in for scores that are not given.
    It is None if the first candidates had none.
    """

    needs_history = False

    offers: StoredLists
    usual: Annotated[Floats | None, "f8[ranks]"]
    parts: Parts | None = None
    weights: Annotated[Floats | None, "f4[3,lanes]"] = None

    @classmethod
    def of(cls, lists: RankedLists, parts: Parts | None) -> "OutsideLists":
        scaled = scaled_scores(lists)
        known = ~np.isnan(scaled)
        if 2 * known.sum() <= len(lists):
            return cls(StoredLists.of(replace(lists, scores=None)), None, parts)
        places = places_of(lists)[known]
        usual = np.minimum.accumulate(mean_by(places, scaled[known], places.max() + 1))
        # Strictly falling, so that it keeps the order that it is given.
        usual += 1e-3 * position_discounts(len(usual))
        return cls(StoredLists.of(lists), usual, parts)

    @property
    def keeps_given_order(self) -> bool:
        return self.weights is None

    def unblended(self) -> "OutsideLists":
        return replace(self, parts=None, weights=None)

    def with_history(self, history: Interactions, users: Ints) -> "OutsideLists":
        return replace(self.fold_in(history), offers=StoredLists.of(self.offers.rows(users)))

    def fixed_candidates(self, users: Ints) -> RankedLists:
        return self.offers.rows(users)

    def score_given(self, request: Request, lists: RankedLists) -> Scored:
        is_fallback = ~self.has_evidence(request.users, lists)
        return Scored(lists.scored(self.score(request.users, lists)), {"is_fallback": is_fallback})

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

    def fold_in(self, newcomers: Interactions) -> "OutsideLists":
        parts = self.parts and self.parts.fold_in(newcomers)
        return replace(self, offers=self.offers.fold_in(newcomers), parts=parts)

    def keep_users(self, kept: Mask) -> "OutsideLists":
        parts = self.parts and self.parts.keep_users(kept)
        return replace(self, offers=self.offers.keep_users(kept), parts=parts)

    def _describe(self, users: Ints, lists: RankedLists, known: Mask) -> Candidates:
        assert self.parts is not None
        given = filtered(lists, known)
        found, places = self.parts.describe(users, given)
        signals = found.signals.take(places, axis=0)
        signals[:, OUTSIDE : len(SIGNALS)] = outside_signals(lists.scored(self.values(lists)))[
            known
        ]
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


@storable("Widened")
class ExpandedBase(CandidateRanker):
    """A score is the blend's chance, in which the first `depth` of the base's list have a say.

    `offers` holds, for each user, the items of short providers that suit that user best. Those in
    `floor_items` are looked for anew for each list, so that a floor reaches visitors and new items.
    """

    base: Ranker
    depth: int
    parts: Parts
    offers: StoredLists
    weights: Annotated[Floats, "f4[3,lanes]"]
    floor_items: Annotated[Mask | None, "b1[items+1]"] = None
    short: ShortHistories | None = None

    def unblended(self) -> Ranker:
        return self.base

    def with_history(self, history: Interactions, users: Ints) -> "ExpandedBase":
        return replace(self.fold_in(history), offers=StoredLists.of(self.offers.rows(users)))

    def describe(self, users: Ints) -> Candidates:
        return self._describe(users, no_lists(len(users)))[0]

    def chances(
        self, found: Candidates, weightings: Sequence[Floats]
    ) -> tuple[RankedLists, list[Floats]]:
        """A user without a history has no candidates: they are served the popular list."""
        scores = [np.asarray(self._chances(found, each).scores) for each in weightings]
        if (has_history := self.parts.history.pairs.user_counts[found.users] > 0).all():
            return found.lists, scores
        known = has_history.repeat(found.lists.lengths)
        return filtered(found.lists, known), [each[known] for each in scores]

    def base_places(self, users: Ints, lists: RankedLists) -> Ints:
        ranked = self._ranked(users)
        found = entries_in(lists, ranked, self.parts.history.n_items)
        return np.append(places_of(ranked), -1)[found]

    def fold_in(self, newcomers: Interactions) -> "ExpandedBase":
        base, parts = self.base.fold_in(newcomers), self.parts.fold_in(newcomers)
        return replace(self, base=base, parts=parts, offers=self.offers.fold_in(newcomers))

    def keep_users(self, kept: Mask) -> "ExpandedBase":
        base, parts = self.base.keep_users(kept), self.parts.keep_users(kept)
        return replace(self, base=base, parts=parts, offers=self.offers.keep_users(kept))

    def _ranked(self, users: Ints) -> RankedLists:
        usual = Allowed.of(users, self.parts.history, self.parts.repeats)
        return best_first(self.base.candidates(users, self.depth, usual), self.depth)

    def _describe(self, users: Ints, given: RankedLists) -> tuple[Candidates, Ints]:
        ranked, offers = self._ranked(users), [self.offers.rows(users)]
        if self.floor_items is not None:
            barred = Allowed.of(users, self.parts.history, self.parts.repeats).barred
            floors = Allowed(barred, self.floor_items[:-1])
            offers.append(self.parts.likeliest(users, _OFFERS_FOR_FLOORS, floors))
        found, places = self.parts.describe(users, ranked, *offers, given)
        found.signals[places[: len(ranked)], OUTSIDE : len(SIGNALS)] = outside_signals(ranked)
        return found, places[len(places) - len(given) :]
