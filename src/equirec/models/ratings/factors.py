"""What the factor models of ratings share: the problem, side effects and the predictor."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from equirec.arrays import Floats, Ints, Mask, Rows
from equirec.compute.algebra.products import (
    all_products,
    as_columns,
    pair_products,
    row_sums,
    widen,
)
from equirec.compute.algebra.regression import Prior, design_of, regress_rows
from equirec.compute.algebra.subspace import damping
from equirec.compute.parallel import map_threads
from equirec.data.dataset import Scale
from equirec.data.ratings import Ratings
from equirec.models.patterns import USER_DAMPING
from equirec.models.ratings.predictor import Predictor
from equirec.storable import replace_keeping, storable


@storable("SideEffects")
class SideEffects:
    """A user's prior mean: Σ of `per_item` over their items, damped, + log count · `activity`."""

    per_item: Annotated[Floats, "f4[items,k+1]"]
    activity: Annotated[Floats, "f8[k+1]"]
    constant: Annotated[Floats, "f8[k+1]"]

    def prior_means(self, by_user: Rows) -> Floats:
        sums = row_sums(by_user, self.per_item, damping(by_user, USER_DAMPING))
        return sums + log_counts(by_user) * self.activity + self.constant


def log_counts(rows: Rows) -> Floats:
    return np.log1p(np.diff(rows.starts), dtype=np.float32)[:, None]


@dataclass(frozen=True)
class Problem:
    """Standardised ratings of just the users and items that have any."""

    by_user: Rows
    by_item: Rows
    active_users: Mask
    active_items: Mask
    mean: float
    deviation: float

    @classmethod
    def of(cls, ratings: Ratings) -> "Problem":
        mean, deviation = float(ratings.values.mean()), float(ratings.values.std())
        users, items = ratings.user_counts > 0, ratings.item_counts > 0

        def compact(flipped: bool) -> Rows:
            rows = ratings.by_item if flipped else ratings.by_user
            rated, active = (items, users) if flipped else (users, items)
            columns = rows.columns
            if not active.all():
                columns = (np.cumsum(active, dtype=np.int32) - 1).take(columns)
            return Rows(
                rows.starts[np.append(True, rated)],
                columns,
                standardise(rows.values, mean, deviation),
            )

        by_user, by_item = map_threads(compact, (False, True))
        return cls(by_user, by_item, users, items, mean, deviation)


def standardise(values: Floats, mean: float, deviation: float) -> Floats:
    centred = np.subtract(values, mean, out=np.empty(len(values), np.float32))
    return np.divide(centred, deviation or 1.0, out=centred)


@storable("FactorModel")
class FactorModel(Predictor):
    """Users are (factors, bias, 1) and items (factors, 1, bias), so one product adds it all up.

    A user or item without ratings has NaN throughout. The prior is the one for a new user.
    """

    users: Annotated[Floats, "f4[users,width]"]
    items: Annotated[Floats, "f4[items,width]"]
    mean: float
    deviation: float
    scale: Scale
    factors: Annotated[int, "[k]"]
    prior: Prior
    side: SideEffects | None

    @classmethod
    def assemble(
        cls,
        problem: Problem,
        users: Floats,
        items: Floats,
        scale: Scale,
        prior: Prior,
        side: SideEffects | None = None,
    ) -> "FactorModel":
        factors = users.shape[1] - 1
        return cls(
            _stored(users, problem.active_users, one_at=factors + 1),
            _stored(items, problem.active_items, one_at=factors),
            problem.mean,
            problem.deviation,
            scale,
            factors,
            prior,
            side,
        )

    def predict(self, users: Ints, items: Ints) -> Floats:
        products = pair_products(self.users, self.items, users, items)
        products *= self.deviation
        products += self.mean
        return products.clip(self.scale.low, self.scale.high, out=products)

    def predict_known(self, users: Ints, items: Ints) -> Floats:
        return self.predict(users, items)

    def predict_rows(self, users: Ints, n_items: int) -> Floats:
        rows = all_products(self.users[users], self._item_columns)
        return np.clip(rows, self.scale.low, self.scale.high, out=rows)[:, :n_items]

    def fold_in(self, newcomers: Ratings) -> "FactorModel":
        usable = newcomers.take(~np.isnan(self.items[newcomers.items, 0]))
        rated, columns = np.unique(usable.items, return_inverse=True)
        values = standardise(usable.values, self.mean, self.deviation)
        rows = Rows(usable.by_user.starts, columns.astype(np.int32), values)
        items = np.delete(self.items[rated, : self.factors + 2], self.factors, axis=1)
        prior = self.prior
        if self.side is not None:
            prior = replace(prior, pull=self.side.prior_means(usable.by_user) @ prior.precision)
        active = usable.user_counts > 0
        vectors = regress_rows(rows, design_of(items), prior).means[active]
        return replace(self, users=_stored(vectors, active, one_at=self.factors + 1))

    def keep_users(self, kept: Mask) -> "FactorModel":
        return replace_keeping(self, ("_item_columns",), users=self.users[kept])

    @cached_property
    def _item_columns(self) -> Floats:
        """Items on the rating scale, so that rows need no further pass."""
        items = self.items * self.deviation
        items[:, self.factors + 1] += self.mean
        return as_columns(items)


def _stored(vectors: Floats, active: Mask, one_at: int) -> Floats:
    table = np.full((len(active), vectors.shape[1] + 1), np.nan, np.float32)
    table[active] = np.insert(vectors, one_at, 1, axis=1)
    return widen(table)
