"""Top-N lists, by position: a quick key picks a shortlist, and exact scores put it in order."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.algebra.products import widen
from equirec.compute.parallel import map_blocks
from equirec.compute.ranking.shortlist import Barred, shortlists
from equirec.compute.workers import Workers
from equirec.pipeline.query import Query
from equirec.pipeline.ratings.scorer import Scorer
from equirec.pipeline.tasks import in_tasks

_LEAST_SHORTLIST = 100
_PAIRS_AT_ONCE = 40_000


class Lists(NamedTuple):
    """One row a user, best first. A short list ends in items of -1."""

    items: Ints
    base: Floats
    predictions: Floats
    is_fallback: Mask


@dataclass(frozen=True)
class Lister:
    """Answers one query for any users. No list holds a `closed` item."""

    scorer: Scorer
    query: Query
    closed: Ints

    def top(self, users: Ints, barred: Barred) -> Lists:
        if self.query.rank_by == "rating":
            return self._in_blocks(self._by_rating, users, barred, self._length)
        size = max(_LEAST_SHORTLIST, 10 * self._length)
        return self._in_blocks(self._by_relevance, users, barred, size)

    def top_on(self, workers: Workers, users: Ints, barred: Barred) -> Lists:
        """As `top`, with blocks of users as tasks."""
        return _join(in_tasks(workers, self, users, barred))

    @property
    def _length(self) -> int:
        return min(self.query.n, self.scorer.n_items)

    def _in_blocks(
        self, rank: Callable[[Ints, Barred, int], Lists], users: Ints, barred: Barred, size: int
    ) -> Lists:
        size = min(size, self.scorer.n_items)
        step = min(512, max(8, _PAIRS_AT_ONCE // size))
        if len(users) <= step:
            return rank(users, barred, size)
        return _join(
            map_blocks(
                lambda start, stop: rank(
                    users[start:stop], barred.of_rows(slice(start, stop)), size
                ),
                len(users),
                step,
            )
        )

    def _by_relevance(self, users: Ints, barred: Barred, size: int) -> Lists:
        assert self.scorer.ranker is not None
        items = self.scorer.ranker.shortlists(users, size, barred, self.closed)
        lists = self._order(self.scorer, users, items, self.scorer.relevance)
        # `min_rating` can leave a list short, although items remain beyond its shortlist.
        short = np.flatnonzero((lists.items[:, -1] < 0) & (items[:, -1] >= 0))
        if len(short) and size < self.scorer.n_items:
            again = self._in_blocks(
                self._by_relevance, users[short], barred.of_rows(short), 4 * size
            )
            for column, better in zip(lists, again, strict=True):
                column[short] = better
        return lists

    def _by_rating(self, users: Ints, barred: Barred, size: int) -> Lists:
        sources = self.scorer.rater.list_sources()
        if len(sources) == 1:
            items = self._shortlist(self._rating_keys, users, barred, size)
            return self._order(self.scorer, users, items, _by_prediction)
        parts = [replace(self.scorer, rater=source) for source in sources]
        turns = np.stack([self._source_list(part, users, barred, size) for part in parts], axis=2)
        items = np.full((len(users), size), -1, np.int32)
        for row, offered in zip(items, turns, strict=True):
            distinct = list(dict.fromkeys(offered[offered >= 0].tolist()))[:size]
            row[: len(distinct)] = distinct
        return self._order(self.scorer, users, items, _as_given)

    def _rating_keys(self, users: Ints) -> Floats:
        return widen(self.scorer.predict_rows(users))

    def _source_list(self, source: Scorer, users: Ints, barred: Barred, size: int) -> Ints:
        """One of the lists to interleave. `min_rating` applies to the prediction that is shown."""

        def keys(block: Ints) -> Floats:
            rows = source.predict_rows(block)
            if self.query.min_rating is not None:
                rows[self.scorer.predict_rows(block) < self.query.min_rating] = -np.inf
            return widen(rows)

        items = self._shortlist(keys, users, barred, size)
        return self._order(source, users, items, _by_prediction).items

    def _shortlist(
        self, keys: Callable[[Ints], Floats], users: Ints, barred: Barred, size: int
    ) -> Ints:
        return shortlists(keys, users, self.scorer.n_items, size, barred, self.closed)

    def _order(
        self, scorer: Scorer, users: Ints, items: Ints, score: Callable[..., Floats]
    ) -> Lists:
        """The best of each row of `items`."""
        pair_users, pair_items = users.repeat(items.shape[1]), items.ravel()
        base, predictions, is_fallback = scorer.predict(pair_users, pair_items)
        scores = score(pair_users, pair_items, predictions)
        scores[pair_items < 0] = -np.inf
        if self.query.min_rating is not None:
            scores[predictions < self.query.min_rating] = -np.inf
        order = (-scores).reshape(items.shape).argsort(kind="stable")[:, : self._length]
        order += np.arange(0, items.size, items.shape[1])[:, None]
        listed = np.where(scores[order] > -np.inf, pair_items[order], -1)
        return Lists(listed, base[order], predictions[order], is_fallback[order])


def _by_prediction(users: Ints, items: Ints, predictions: Floats) -> Floats:
    return predictions.copy()


def _as_given(users: Ints, items: Ints, predictions: Floats) -> Floats:
    return np.zeros(len(items))


def _join(blocks: list[Lists]) -> Lists:
    if len(blocks) == 1:
        return blocks[0]
    return Lists(*map(np.concatenate, zip(*blocks, strict=True)))
