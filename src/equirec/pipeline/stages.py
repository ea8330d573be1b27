"""The stages from a request to its lists, and what a model plugs into them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.parallel import map_blocks
from equirec.compute.ranking.sparse import row_entries
from equirec.compute.workers import Workers
from equirec.data.ranked import RankedLists
from equirec.errors import TooLargeError
from equirec.pipeline.ordering import (
    best_entries,
    entries_in,
    filtered,
    joined,
    moved_up,
    permitted,
    places_of,
    rows_of,
    stacked,
)
from equirec.pipeline.request import Allowed, Request

MAX_LIST_ROWS = 200_000_000
USERS_IN_A_BLOCK = 128

_ENTRIES_IN_A_BLOCK = 100_000
_USERS_IN_A_TASK = 20_000
_USERS_SAY, _LEAST_SCORE = 0.3, 1e-6


class Scored(NamedTuple):
    """Items with their scores: candidates in any order, or finished lists, best first.

    A score of NaN is never listed. Each of `details` has a value for every entry: `is_fallback`
    where a scorer has no evidence, `entry` for the place among a request's candidates, and what
    else a scorer keeps, such as a prediction or the blend's signals.
    """

    lists: RankedLists
    details: Mapping[str, Any] = {}

    @classmethod
    def stacked(cls, blocks: Sequence["Scored"]) -> "Scored":
        if len(blocks) == 1:
            return blocks[0]
        details = {
            key: np.concatenate([b.details[key] for b in blocks]) for key in blocks[0].details
        }
        return cls(stacked([block.lists for block in blocks]), details)

    def take(self, starts: Ints, entries: Ints) -> "Scored":
        items, scores = self.lists.items[entries], np.asarray(self.lists.scores)[entries]
        details = {name: values[entries] for name, values in self.details.items()}
        return Scored(RankedLists(starts, items, scores), details)

    def of_rows(self, rows: Ints) -> "Scored":
        return self.take(*row_entries(self.lists.starts, rows))

    def with_details(self, **more: Any) -> "Scored":
        return Scored(self.lists, {**self.details, **more})

    def spread(self, lists: RankedLists, is_own: Mask) -> "Scored":
        """Among the entries of longer `lists`. The others have no evidence, and details of 0."""
        details = {"is_fallback": ~is_own}
        for name, values in self.details.items():
            details.setdefault(name, np.zeros((len(lists), *values.shape[1:]), values.dtype))
            details[name][is_own] = values
        return Scored(lists, details)


class Scorer(ABC):
    """Finds and scores candidates. A row's result never depends on the other rows."""

    @abstractmethod
    def retrieve(self, request: Request) -> Scored:
        """Allowed items in any order. Each row's best `n` are among them."""

    @abstractmethod
    def score_given(self, request: Request, lists: RankedLists) -> Scored:
        """These very entries, with the score NaN where there is nothing to go on."""

    def fixed_candidates(self, users: Ints) -> RankedLists | None:
        """Those that take the place of retrieval, for a scorer that adds no item of its own."""
        return None

    def block_size(self, request: Request) -> int:
        return block_size(request.n)


@dataclass(frozen=True)
class SuitingUser(Scorer):
    """What goes with a basket, with a lean towards what its one `user` wants.

    The score is a weighted geometric mean, so neither scorer's scale changes the order.
    """

    of_basket: Any
    of_user: Scorer
    user: Ints

    def retrieve(self, request: Request) -> Scored:
        return self._suited(request, self.of_basket.retrieve(request))

    def score_given(self, request: Request, lists: RankedLists) -> Scored:
        return self._suited(request, self.of_basket.score_given(request, lists))

    def fixed_candidates(self, users: Ints) -> RankedLists | None:
        return self.of_basket.fixed_candidates(users)

    def base_places(self, users: Ints, lists: RankedLists) -> Ints:
        return self.of_basket.base_places(users, lists)

    def _suited(self, request: Request, found: Scored) -> Scored:
        own = self.of_user.score_given(request._replace(users=self.user), found.lists)
        wants, goes = np.asarray(own.lists.scores), np.asarray(found.lists.scores)
        # Under a pass mark, an item without a score has failed it.
        wants = (np.fmax if request.query.min_rating is None else np.maximum)(wants, _LEAST_SCORE)
        scores = np.maximum(goes, _LEAST_SCORE) ** (1 - _USERS_SAY) * wants**_USERS_SAY
        return Scored(found.lists.scored(scores), {**found.details, **own.details})


def block_size(n: int) -> int:
    """How many users' lists of `n` to make at once. Long lists take fewer, to bound the memory."""
    return max(1, min(USERS_IN_A_BLOCK, _ENTRIES_IN_A_BLOCK // n))


class Policy(Protocol):
    def rescore(self, scorer: Any, request: Request, lists: RankedLists) -> Floats:
        """The scores that make the lists fair."""

    def prices_alone(self) -> "Policy": ...


class Popular(Protocol):
    @property
    def shares(self) -> Floats: ...

    def candidates(self, users: Ints, n: int, allowed: Allowed) -> RankedLists: ...


class Fallback(NamedTuple):
    """What has no score follows the rest by popularity, and never shows a higher score.

    Only the users in `has_history` are scored at all. Its last entry is for the position -1.
    """

    popular: Popular
    has_history: Mask

    def filled(self, request: Request, found: Scored) -> Scored:
        """Add popular items to the short lists. A row's `n` most popular are enough for that."""
        lists, n_items = found.lists, len(request.allowed.is_open)
        popular = self.popular.candidates(request.users, request.n, request.allowed)
        popular = filtered(popular, entries_in(popular, lists, n_items) < 0)
        has_room = places_of(popular) + lists.lengths[rows_of(popular)] < request.n
        popular = filtered(popular, has_room)
        longer, is_added = joined(lists, popular.scored(self._shown(popular, lists)))
        return found.spread(longer, ~is_added)

    def behind(self, lists: RankedLists) -> tuple[Floats, Floats]:
        """For each entry, a key to sort by and the score to show."""
        scores, shares = np.asarray(lists.scores), self._shares(lists)
        last = np.fmin.reduce(scores, initial=0) - 2 + shares
        is_missing = np.isnan(scores)
        return np.where(is_missing, [last, self._shown(lists, lists)], scores)  # type: ignore[return-value]

    def _shown(self, unscored: RankedLists, scored: RankedLists) -> Floats:
        lowest = np.full(len(scored.lengths), np.inf)
        np.fmin.at(lowest, rows_of(scored), np.asarray(scored.scores, np.float64))
        return np.minimum(self._shares(unscored), lowest[rows_of(unscored)])

    def _shares(self, lists: RankedLists) -> Floats:
        return np.where(lists.items < 0, 0, self.popular.shares[lists.items])


@dataclass(frozen=True)
class Pipeline:
    """Makes the lists of any request. It never changes, so threads and workers can share it."""

    scorer: Scorer
    policy: Policy | None = None
    fallback: Fallback | None = None

    def run(self, request: Request, workers: Workers | None = None) -> Scored:
        """On threads; and many users' lists as tasks for the `workers`."""
        count = len(request.users)
        if request.candidates is None:
            request = request._replace(candidates=self.scorer.fixed_candidates(request.users))
        if request.candidates is None and (rows := count * request.n) > MAX_LIST_ROWS:
            raise TooLargeError(
                f"These lists would hold {rows:,} rows, and the limit is {MAX_LIST_ROWS:,}. "
                "Ask for fewer users at a time, or a smaller n."
            )
        if workers and count > (_USERS_IN_A_TASK if workers.client is None else 0):
            blocks = np.array_split(np.arange(count), min(count, count // _USERS_IN_A_TASK + 2))
            tasks = [request.of_rows(rows) for rows in blocks]
            tasks = [
                t._replace(allowed=t.allowed._replace(barred=t.allowed.barred.trimmed()))
                for t in tasks
            ]
            return self._joined(request, list(workers.map(Pipeline.run, self, tasks)))
        if count <= (size := self.scorer.block_size(request)):
            return self._lists(request)
        found = map_blocks(lambda *rows: self._lists(request.of_rows(slice(*rows))), count, size)
        return self._joined(request, found)

    def scores(self, request: Request, lists: RankedLists) -> Floats:
        """The fair scores of these very entries. A new item's is NaN."""
        known = lists.items >= 0
        scores, asked = np.full(len(lists), np.nan), filtered(lists, known)
        scores[known] = self._fair(request, self.scorer.score_given(request, asked)).lists.scores
        return scores

    def _lists(self, request: Request) -> Scored:
        if request.rules is None:
            return self._ranked(request)
        return request.rules.apply(self._ranked, request, self.fallback is not None)

    def _ranked(self, request: Request) -> Scored:
        if request.candidates is not None:
            return self._of_given(request, request.candidates)
        known = None if self.fallback is None else self.fallback.has_history[request.users]
        asked = request if known is None or known.all() else request.of_rows(known)
        found = self._fair(asked, self.scorer.retrieve(asked))
        starts, best = best_entries(found.lists, request.n)
        if known is not None and asked is not request:
            starts = starts[np.append(0, known.cumsum())]
        found = found.take(starts, best)
        if self.fallback is not None and len(best) < request.n * len(request.users):
            return self.fallback.filled(request, found)
        return Scored(found.lists, {"is_fallback": np.zeros(len(best), np.bool_), **found.details})

    def _of_given(self, request: Request, given: RankedLists) -> Scored:
        # Closed items go only after scoring, so closing one moves no other.
        is_open = np.append(request.allowed.is_open, request.admits_new)
        is_free = permitted(given, request.allowed.barred, np.ones_like(is_open))
        lists = filtered(given, is_free)
        if self.fallback is None:
            found = self._fair(request, self.scorer.score_given(request, lists))
            keys = np.asarray(found.lists.scores)
        else:
            known = self.fallback.has_history[request.users][rows_of(lists)] & (lists.items >= 0)
            found = self._fair(request, self.scorer.score_given(request, filtered(lists, known)))
            scores = np.full(len(lists), np.nan)
            scores[known] = found.lists.scores
            keys, shown = self.fallback.behind(lists.scored(scores))
            found = found.spread(lists.scored(shown), known)
            found.details["is_fallback"][:] = np.isnan(scores)
        keys, places = (
            np.where(is_open[lists.items], keys, np.nan),
            np.arange(len(lists), dtype=np.int32),
        )
        found = found.with_details(entry=is_free.nonzero()[0])
        return found.take(*best_entries(RankedLists(lists.starts, places, keys), request.n))

    def _fair(self, request: Request, found: Scored) -> Scored:
        if self.policy is None:
            return found
        scores = self.policy.rescore(self.scorer, request, found.lists)
        if request.query.explain:
            lists, rows = found.lists.scored(np.zeros(len(scores))), rows_of(found.lists)
            prices = self.policy.prices_alone().rescore(self.scorer, request, lists)
            found = found.with_details(by_price=moved_up((prices - scores, rows), (-scores, rows)))
        return Scored(found.lists.scored(scores), found.details)

    @staticmethod
    def _joined(request: Request, blocks: Sequence[Scored]) -> Scored:
        """Each block counts its `entry` from its own first candidate."""
        found = Scored.stacked(blocks)
        if request.candidates is not None:
            sizes = [len(block.lists.lengths) for block in blocks]
            firsts = request.candidates.starts[np.cumsum([0, *sizes[:-1]])]
            found.details["entry"][:] += firsts.repeat([len(block.lists) for block in blocks])
        return found
