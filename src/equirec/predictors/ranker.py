"""How likely each user is to want each item at all: implicit ALS on who rated what."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from equirec.arrays import Floats, Ints, Mask, Rows
from equirec.compute.parallel import serial_blas
from equirec.compute.products import all_products, as_columns, pair_products, widen
from equirec.compute.regression import Evidence, Prior, regress_rows
from equirec.data.ratings import Ratings
from equirec.predictors.factors.side import find_patterns
from equirec.storable import storable

FACTORS = 63
SWEEPS = 2


@storable("Ranker")
class Ranker:
    """Affinity is x_u · y_i. The last row of `users` is the average, for unknown users."""

    users: Floats
    items: Floats
    precision: Floats

    def affinity_rows(self, users: Ints) -> Floats:
        """Every item's affinity for a block of users, padded to whole vectors."""
        return all_products(self.users[users], self._item_columns)

    def affinity(self, users: Ints, items: Ints) -> Floats:
        return pair_products(self.users, self.items, users % np.int32(len(self.users)), items)

    def fold_in(self, newcomers: Ratings) -> "Ranker":
        rated, columns = np.unique(newcomers.items, return_inverse=True)
        rows = _as_ones(newcomers.by_user)._replace(columns=columns.astype(np.int32))
        vectors = _solve(rows, self.items[rated, : len(self.precision)], self.precision)
        return self._with_users(_with_average(vectors, self.users[-1, : vectors.shape[1]]))

    def keep_users(self, kept: Mask) -> "Ranker":
        return self._with_users(self.users[np.append(kept, True)])

    def _with_users(self, users: Floats) -> "Ranker":
        ranker = replace(self, users=users)
        # The items are the same, and transposing them costs more than serving a list.
        ranker.__dict__["_item_columns"] = self._item_columns
        return ranker

    @cached_property
    def _item_columns(self) -> Floats:
        return as_columns(self.items)


def learn_ranker(ratings: Ratings, seed: int = 0) -> Ranker:
    """Minimise Σ weight · (rated − x_u · y_i)² + ridge, with weight 2 on rated cells, else 1.

    Exact half-sweeps from the matrix's singular vectors settle in two rounds.
    """
    by_user, by_item = _as_ones(ratings.by_user), _as_ones(ratings.by_item)
    sides = np.count_nonzero(ratings.user_counts), np.count_nonzero(ratings.item_counts)
    ridge = 1.5 * sum(np.sqrt(len(ratings) / side) for side in sides)
    with serial_blas():
        start = find_patterns(by_user, by_item, FACTORS, np.random.default_rng(seed))
        items = start.items * np.float32(ratings.item_counts[:, None] ** 0.25)
        penalty = ridge * np.eye(items.shape[1])
        for _ in range(SWEEPS):
            users = _solve(by_user, items, items.T @ items + penalty)
            items = _solve(by_item, users, users.T @ users + penalty)
        precision = items.T @ items + penalty
    users = _solve(by_user, items, precision)
    return Ranker(_with_average(users, users.sum(axis=0) / sides[0]), widen(items), precision)


def _as_ones(rows: Rows) -> Rows:
    """Only who rated what counts here, not how."""
    return rows._replace(values=np.ones(len(rows.columns), np.float32))


def _solve(rows: Rows, others: Floats, precision: Floats) -> Floats:
    """(YᵀY + ridge + Σ y·yᵀ) x = 2 Σ y over rated cells: a regression whose target is 2."""
    evidence = Evidence(others, np.full(len(others), 2.0), np.zeros(len(others)))
    return regress_rows(rows, evidence, Prior(precision)).means


def _with_average(users: Floats, average: Floats) -> Floats:
    table = np.vstack((users, average))
    table[~table.any(axis=1)] = average
    return widen(table)
