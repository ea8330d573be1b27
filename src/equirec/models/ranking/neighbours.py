"""Item neighbourhoods: an item scores by how often it goes with those that the user has had."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Mask, Rows
from equirec.compute.ranking.cooccurrence import shared_users
from equirec.compute.ranking.sparse import given_products, largest_products, take_rows
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.data.ratings import Ratings
from equirec.models.ranking.ranker import Ranker
from equirec.models.ranking.recency import emphasis
from equirec.pipeline.request import Allowed
from equirec.storable import storable

# A user costs the square of their number of items, so a crawler's are sampled down to this.
MOST_ITEMS_OF_A_USER = 5_000


class Damping(NamedTuple):
    """The powers of n_i, n_j and n_u in S_ij = Σ_u R_ui · R_uj / (n_i^a · n_j^b · n_u^c)."""

    source: float
    target: float
    user: float


@storable("Similarities")
class Similarities:
    """Item i's neighbours are `items[starts[i]:starts[i + 1]]`. Every value is above 0."""

    starts: Annotated[Ints, "i8[items+1]"]
    items: Annotated[Ints, "i4[n]"]
    values: Annotated[Floats, "f4[n]"]

    @property
    def rows(self) -> Rows:
        return Rows(self.starts, self.items, self.values)


def learn_similarities(
    pairs: Ratings, sizes: Mapping[Damping, int], partners: int = MOST_ITEMS_OF_A_USER
) -> list[Similarities]:
    """The largest cells in each row of S but the diagonal, for one damping or two.

    Each item of a user is paired with a sample of about `partners` of their others.
    """

    def damped(counts: Ints, side: int) -> Floats:
        powers = [-float(damping[side]) for damping in sizes]
        return (np.maximum(counts, 1)[:, None] ** powers).astype(np.float32)

    per_source, per_target = damped(pairs.item_counts, 0), damped(pairs.item_counts, 1)
    per_user, pairs = damped(pairs.user_counts, 2), _sampled(pairs, MOST_ITEMS_OF_A_USER)
    others, counts = _sampled(pairs, partners).by_user, np.array([*sizes.values()], np.int64)
    found = shared_users(pairs.by_item, others, per_user, per_target, counts)
    for (starts, _, values), scales in zip(found, per_source.T, strict=True):
        values *= scales.repeat(np.diff(starts))
    return [Similarities(*rows) for rows in found]


def _sampled(pairs: Ratings, most: int) -> Ratings:
    if pairs.user_counts.max(initial=0) <= most:
        return pairs
    draws = np.random.default_rng(0).random(len(pairs), np.float32)
    chances = (most / pairs.user_counts.clip(1)).astype(np.float32)
    return pairs.take(draws < chances.repeat(pairs.user_counts))


@storable("NeighbourRanker")
class NeighbourRanker(Ranker):
    """The scores are R·S. With `recency`, R holds each pair's `emphasis` in place of 1."""

    similarities: Similarities
    history: Interactions
    recency: bool

    def candidates(self, users: Ints, n: int, allowed: Allowed) -> RankedLists:
        best = largest_products(take_rows(self._had, users), self.similarities.rows, n, *allowed)
        return RankedLists(best.starts, best.columns, best.values.astype(np.float64))

    def score(self, users: Ints, lists: RankedLists) -> Floats:
        had, n_items = take_rows(self._had, users), self.history.n_items
        sums = given_products(had, self.similarities.rows, n_items, lists.starts, lists.items)
        return np.where(sums > 0, sums.astype(np.float64), np.nan)

    def fold_in(self, newcomers: Interactions) -> "NeighbourRanker":
        return replace(self, history=newcomers)

    def keep_users(self, kept: Mask) -> "NeighbourRanker":
        return replace(self, history=self.history.keep_users(kept))

    @cached_property
    def _had(self) -> Rows:
        pairs = self.history.pairs
        if self.recency and pairs.times is not None:
            return pairs.by_user._replace(values=emphasis(self.history))
        return pairs.by_user._replace(values=np.ones(len(pairs), np.float32))
