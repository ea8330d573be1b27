"""A trained model of ratings, and how it scores candidates: by relevance, or by the prediction."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.algebra.products import widen
from equirec.compute.compiled import kernel
from equirec.compute.ranking.shortlist import shortlists
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.data.ratings import Ratings
from equirec.models.ranking.als import Affinities, learn_affinities
from equirec.models.ratings.predictor import Rater, every_pair
from equirec.options import require_number
from equirec.pipeline.catalogue import Catalogue
from equirec.pipeline.ordering import best_first
from equirec.pipeline.recommending import ModelOfUsers, Update
from equirec.pipeline.request import Query, Request, require_model_of
from equirec.pipeline.stages import Pipeline, Scored, Scorer
from equirec.pipeline.view import Suggestion, UserView
from equirec.reading.values.numbers import LARGEST
from equirec.storable import storable

# An item is liked from 0.625 of the way up the scale, give or take 0.225 of it.
_LIKED, _DOUBT = 0.625, 0.225
# Above 0, so that predictions still order the items for which a user shows no affinity.
_LEAST_AFFINITY = 1e-9
_LEAST_SHORTLIST = 100
_PAIRS_AT_ONCE, _CELLS_AT_ONCE = 40_000, 500_000
_UNCHANGED = Update(None, np.empty(0), np.empty(0, np.int32))


class Adjustment(Protocol):
    """The correction that a fairness method applies to base predictions."""

    def apply(self, users: Ints, items: Ints, base: Floats) -> Floats: ...

    def fold_in(self, newcomers: Ratings, codes: Ints) -> Self | None: ...

    def keep_users(self, kept: Mask) -> Self: ...


def rated(
    query: Query, lists: RankedLists, base: Floats, fair: Floats, is_fallback: Mask
) -> Scored:
    """The scored `lists` with their predictions. Those below `min_rating` are not to be listed."""
    if query.min_rating is not None:
        lists = lists.scored(np.where(fair < query.min_rating, np.nan, np.asarray(lists.scores)))
    return Scored(lists, {"prediction": fair, "base": base, "is_fallback": is_fallback})


@dataclass(frozen=True)
class RatingScorer(Scorer):
    """A quick key picks a shortlist, and exact predictions put it in order.

    Relevance is max(affinity, 0) × Φ((prediction − liked) / doubt), over the top max(100, 10·n).
    The position -1 is an unknown user or item. `ranker` is needed only for relevance.
    """

    rater: Rater
    adjustment: Adjustment | None
    ranker: Affinities | None

    def predict(self, users: Ints, items: Ints) -> tuple[Floats, Floats, Mask]:
        """The base prediction, the adjusted one, and whether the base is a fallback."""
        base, is_fallback = self.rater.rate(users, items)
        adjusted = base if self.adjustment is None else self.adjustment.apply(users, items, base)
        return base, adjusted, is_fallback

    def relevance(self, users: Ints, items: Ints, predictions: Floats) -> Floats:
        """affinity · Φ((prediction − like) / s): wanted at all, and then liked."""
        assert self.ranker is not None
        scale = self.rater.baseline.scale
        scores = self.ranker.affinity(users, items)
        like, doubt = scale.low + _LIKED * scale.span, _DOUBT * (scale.span or 1)
        _weigh(scores, items, predictions, like, doubt)
        return scores

    def score_given(self, request: Request, lists: RankedLists) -> Scored:
        users = request.users.repeat(lists.lengths)
        base, fair, is_fallback = self.predict(users, lists.items)
        by_rating = request.query.rank_by == "rating"
        scores = fair.copy() if by_rating else self.relevance(users, lists.items, fair)
        return rated(request.query, lists.scored(scores), base, fair, is_fallback)

    def retrieve(self, request: Request) -> Scored:
        if request.query.rank_by != "rating":
            return self._scored(request, self._by_affinity(request, self._shortlist_size(request)))
        if len(sources := self.rater.list_sources()) == 1:
            return self._scored(request, self._by_key(request, self._predict_rows))
        turns = np.stack([self._source_list(request, source) for source in sources], axis=2)
        items = np.full(turns.shape[:2], -1, np.int32)
        for row, offered in zip(items, turns, strict=True):
            distinct = list(dict.fromkeys(offered[offered >= 0].tolist()))[: len(row)]
            row[: len(distinct)] = distinct
        lists, details = self._scored(request, items)
        return Scored(lists.scored(0 * np.asarray(lists.scores) - np.arange(len(lists))), details)

    def block_size(self, request: Request) -> int:
        return min(512, max(8, _PAIRS_AT_ONCE // self._shortlist_size(request)))

    def matrix_blocks(self, known: Ratings) -> Iterator[Floats]:
        """The users × items matrix, as the book uses it: known ratings, and else predictions."""
        starts, step = known.by_user.starts, max(1, _CELLS_AT_ONCE // known.n_items)
        for first in range(0, known.n_users, step):
            users = np.arange(first, min(first + step, known.n_users), dtype=np.int32)
            block = self.predict(*every_pair(users, known.n_items))[1].reshape(len(users), -1)
            own = slice(starts[first], starts[first + len(users)])
            block[known.users[own] - first, known.items[own]] = known.values[own]
            yield block

    def _shortlist_size(self, request: Request) -> int:
        by_rating = request.query.rank_by == "rating"
        return request.n if by_rating else max(_LEAST_SHORTLIST, 10 * request.n)

    def _scored(self, request: Request, items: Ints) -> Scored:
        """`items` has a row for each user, padded with -1."""
        starts = items.shape[1] * np.arange(len(items) + 1)
        found = self.score_given(request, RankedLists(starts, items.ravel()))
        np.asarray(found.lists.scores)[found.lists.items < 0] = np.nan
        return found

    def _best(self, request: Request, items: Ints) -> Ints:
        return best_first(self._scored(request, items).lists, request.n).top(request.n)

    def _by_affinity(self, request: Request, size: int) -> Ints:
        assert self.ranker is not None
        allowed, size = request.allowed, min(size, self._n_items)
        items = self.ranker.shortlists(request.users, size, allowed.barred, allowed.closed)
        if request.query.min_rating is None:
            return items
        # That can leave a list short, although items remain beyond its shortlist.
        best = self._best(request, items)
        short = np.flatnonzero((best[:, -1] < 0) & (items[:, -1] >= 0) & (size < self._n_items))
        for first in range(0, len(short), step := max(8, _PAIRS_AT_ONCE // (4 * size))):
            rows = short[first : first + step]
            best[rows] = self._by_affinity(request.of_rows(rows), 4 * size)
        return best

    def _by_key(self, request: Request, keys: Callable[[Ints], Floats]) -> Ints:
        limits = request.n, request.allowed.barred, request.allowed.closed
        return shortlists(lambda users: widen(keys(users)), request.users, self._n_items, *limits)

    def _source_list(self, request: Request, rater: Rater) -> Ints:
        """One of the lists to interleave. `min_rating` applies to the prediction that is shown."""
        source, least = replace(self, rater=rater), request.query.min_rating

        def keys(users: Ints) -> Floats:
            rows = source._predict_rows(users)
            if least is not None:
                rows[self._predict_rows(users) < least] = -np.inf
            return rows

        return source._best(request, self._by_key(request, keys))

    def _predict_rows(self, users: Ints) -> Floats:
        rows = self.rater.predict_rows(users, self._n_items)
        if self.adjustment is None:
            return rows
        adjusted = self.adjustment.apply(*every_pair(users, self._n_items), rows.ravel())
        return adjusted.reshape(rows.shape)

    @property
    def _n_items(self) -> int:
        return len(self.rater.baseline.items)


@storable("Trained")
class TrainedRater(ModelOfUsers):
    """A trained model of ratings with its ids. Without a `ranker`, it learns one when needed."""

    data, row, view = "ratings", Suggestion, UserView

    catalogue: Catalogue
    rater: Rater
    adjustment: Adjustment | None = None
    ranker: Affinities | None = None
    seed: int = 0

    def scorer(self, fair: bool = True, ranker: Affinities | None = None) -> RatingScorer:
        return RatingScorer(self.rater, self.adjustment if fair else None, ranker)

    def pipeline(self, query: Query) -> Pipeline:
        require_model_of("interactions", keep_order=query.keep_order)
        return Pipeline(
            self.scorer(query.fair, None if query.rank_by == "rating" else self._ranker)
        )

    def knows(self, user: int) -> bool:
        return user >= 0 and not np.isnan(self.rater.baseline.users[user])

    def history_of(self, user: int) -> Interactions:
        ratings = self.catalogue.rated
        sizes = ratings.n_users, ratings.n_items
        return Interactions(ratings.users, ratings.items, ratings.values, *sizes).of_user(user)

    def baskets(self, owners: Ints, items: Ints) -> Interactions:
        """Each item has the top rating."""
        sizes = int(owners.max(initial=-1)) + 1, len(self.catalogue.item_ids)
        return Interactions(owners, items, np.full(len(items), self.catalogue.scale.high), *sizes)

    def update(self, user: int, recent: Mapping[Any, float]) -> Update:
        catalogue, scale = self.catalogue, self.catalogue.scale
        given = {catalogue.item_positions[item]: value for item, value in dict(recent).items()}
        given.pop(-1, None)
        items = np.array(sorted(given), np.int32)
        if not given or self.knows(user):
            return _UNCHANGED._replace(barred=items)
        ends = (scale.low, scale.high) if scale.declared else (-LARGEST, LARGEST)
        for item, value in given.items():
            require_number(f"The rating of {catalogue.item_list[item]!r}", value, *ends)
        values = np.array([given[item] for item in items.tolist()], np.float64)
        history = Interactions(np.zeros_like(items), items, values, 1, len(catalogue.item_ids))
        return Update(history, values, items)

    def fold_in(self, history: Interactions, users: Ints, groups: Ints) -> "TrainedRater":
        ratings = Ratings(history.users, history.items, history.counts, len(users), history.n_items)
        adjustment = self.adjustment and self.adjustment.fold_in(ratings, groups)
        parts = self.rater.fold_in(ratings), adjustment, self._ranker.fold_in(ratings)
        return TrainedRater(self.catalogue, *parts)

    def keep_users(self, kept: Mask) -> "TrainedRater":
        adjustment = self.adjustment and self.adjustment.keep_users(kept)
        parts = self.rater.keep_users(kept), adjustment, self._ranker.keep_users(kept)
        return TrainedRater(self.catalogue.keep_users(kept), *parts, self.seed)

    @cached_property
    def _ranker(self) -> Affinities:
        return self.ranker or learn_affinities(self.catalogue.rated, self.seed)


@kernel
def _weigh(scores: Floats, items: Ints, predictions: Floats, like: float, doubt: float) -> None:
    for pair in range(len(scores)):
        affinity = max(scores[pair], _LEAST_AFFINITY) if items[pair] >= 0 else _LEAST_AFFINITY
        scores[pair] = affinity * math.erfc((like - predictions[pair]) / doubt * 0.5**0.5) / 2
