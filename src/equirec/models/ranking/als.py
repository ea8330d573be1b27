"""Implicit ALS: how likely each user is to want each item at all, from who has had what."""

from functools import cached_property
from typing import Annotated

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.algebra.conjugate import Solver
from equirec.compute.algebra.products import pair_products, widen
from equirec.compute.parallel import serial_blas
from equirec.compute.ranking.long_tail import ByLength
from equirec.compute.ranking.shortlist import Barred
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.data.ratings import Ratings
from equirec.models.patterns import find_patterns
from equirec.models.ranking.ranker import Ranker
from equirec.pipeline.ordering import rows_of
from equirec.pipeline.request import Allowed
from equirec.storable import storable

FACTORS = 63
SWEEPS = 2
WEIGHT = 2.0

# The residual that a solve may leave: while the vectors still move, and for those that are kept.
_ROUGH, _EXACT = 0.04, 1e-5


@storable("Ranker")
class Affinities(Ranker):
    """Affinity is x_u · y_i. The last row of `users` is the average, for unknown users."""

    users: Annotated[Floats, "f4[users+1,width]"]
    items: Annotated[Floats, "f4[items,width]"]
    precision: Annotated[Floats, "f8[k,k]"]
    weight: float = WEIGHT

    def shortlists(self, users: Ints, size: int, barred: Barred, closed: Ints) -> Ints:
        """A row for each user: the `size` items of most affinity, by position, padded with -1."""
        return self._by_length.shortlists(self.users[users], size, barred, closed)

    def affinity(self, users: Ints, items: Ints) -> Floats:
        return pair_products(self.users, self.items, users % np.int32(len(self.users)), items)

    def candidates(self, users: Ints, n: int, allowed: Allowed) -> RankedLists:
        items = self.shortlists(users, min(n, len(self.items)), allowed.barred, allowed.closed)
        entries = (items.ravel() >= 0).nonzero()[0]
        starts = entries.searchsorted(items.shape[1] * np.arange(len(users) + 1))
        lists = RankedLists(starts, items.take(entries))
        return lists.scored(self.score(users, lists))

    def score(self, users: Ints, lists: RankedLists) -> Floats:
        return self.affinity(users[rows_of(lists)], lists.items)

    def fold_in(self, newcomers: Interactions | Ratings) -> "Affinities":
        pairs = newcomers.pairs if isinstance(newcomers, Interactions) else newcomers
        vectors = self._solver.solve(pairs.by_user, _EXACT)
        return self._with_users(_with_average(vectors, self.users[-1, : vectors.shape[1]]))

    def keep_users(self, kept: Mask) -> "Affinities":
        return self._with_users(self.users[np.append(kept, True)])

    def _with_users(self, users: Floats) -> "Affinities":
        ranker = Affinities(users, self.items, self.precision, self.weight)
        # The items are the same, and ordering them costs more than serving a list.
        ranker.__dict__.update(_by_length=self._by_length, _solver=self._solver)
        return ranker

    @cached_property
    def _solver(self) -> "Solver":
        return Solver.of(self.items, self.precision, self.weight)

    @cached_property
    def _by_length(self) -> ByLength:
        return ByLength.of(self.items)


def learn_affinities(
    pairs: Ratings,
    seed: int = 0,
    *,
    factors: int = FACTORS,
    sweeps: int = SWEEPS,
    ridge: float | None = None,
    weight: float = WEIGHT,
) -> Affinities:
    """Minimise Σ w · (had − x_u · y_i)² + ridge, where w is `weight` on the pairs, else 1.

    From the matrix's singular vectors, the sweeps settle in two rounds. An earlier model is a worse
    start: on sparse data, the sweeps keep to its directions and lose 3 to 5% of the NDCG.
    """
    by_user, by_item = pairs.by_user, pairs.by_item
    sides = np.count_nonzero(pairs.user_counts), np.count_nonzero(pairs.item_counts)
    if ridge is None:
        ridge = 1.5 * sum(np.sqrt(len(pairs) / side) for side in sides)

    def precision(vectors: Floats) -> Floats:
        return vectors.T @ vectors + ridge * np.eye(vectors.shape[1])

    # The error of an answer can be `weight` times its residual.
    rough = _ROUGH / weight
    with serial_blas():
        start = find_patterns(by_user, by_item, factors, np.random.default_rng(seed))
        items = start.items * np.float32(pairs.item_counts[:, None] ** 0.25)
        for _ in range(sweeps):
            users = Solver.of(items, precision(items), weight).solve(by_user, rough)
            items = Solver.of(users, precision(users), weight).solve(by_item, rough)
        last = precision(items)
    items = widen(items)
    users = Solver.of(items, last, weight).solve(by_user, _EXACT)
    return Affinities(_with_average(users, users.sum(axis=0) / sides[0]), items, last, weight)


def _with_average(users: Floats, average: Floats) -> Floats:
    table = np.concatenate((users, average[None]))
    table[~table.any(axis=1)] = average
    return widen(table)
