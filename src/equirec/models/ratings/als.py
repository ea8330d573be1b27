"""Biased matrix factorisation by alternating least squares."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from equirec.arrays import Floats
from equirec.compute.algebra.regression import MAX_FACTORS, Prior, design_of, regress_rows
from equirec.models.ratings.factors import FactorModel, Problem
from equirec.models.ratings.predictor import BIAS_RIDGE, Training
from equirec.models.ratings.recommender import Recommender
from equirec.options import require_number, require_whole, use_plain_numbers


@dataclass
class ALS(Recommender):
    """Matrix factorisation with biases, by alternating least squares. The default recommender.

    It is quick and accurate, and its time grows only with the number of ratings.

    Args:
        factors: The length of each user's and item's vector, from 1 to 510.
        sweeps: How many times all users, and then all items, are solved for.
        ridge: The L2 penalty on each vector, with ratings standardised.
        ridge_per_rating: What each rating of a user or item adds to their penalty.

    Example:
        >>> import equirec
        >>> model = equirec.ALS(factors=14).fit(equirec.sample())
        >>> model.recommend("u1", n=3)["rank"].to_list()
        [1, 2, 3]
    """

    name: ClassVar[str] = "als"
    fitted_errors_track: ClassVar[bool] = True

    factors: int = 30
    sweeps: int = 6
    ridge: float = 8.0
    ridge_per_rating: float = 0.03

    def __post_init__(self) -> None:
        use_plain_numbers(self)
        require_whole("factors", self.factors, 1, MAX_FACTORS)
        require_whole("sweeps", self.sweeps, 1)
        require_number("ridge", self.ridge, 0.01)
        require_number("ridge_per_rating", self.ridge_per_rating, 0)

    def learn(self, training: Training) -> FactorModel:
        problem = Problem.of(training.ratings)
        shape = (problem.active_items.sum(), self.factors)
        start = np.random.default_rng(training.seed).normal(0, 0.03, shape)
        return FactorModel.assemble(
            problem, *self.alternate(problem, start), training.scale, self._prior()
        )

    def alternate(self, problem: Problem, item_factors: Floats) -> tuple[Floats, Floats]:
        """For `Bayes`: the users' and items' vectors for `problem`, starting at `item_factors`."""
        prior = self._prior()
        items = np.pad(item_factors, ((0, 0), (0, 1))).astype(np.float32)
        for _ in range(self.sweeps):
            users = regress_rows(problem.by_user, design_of(items), prior).means
            items = regress_rows(problem.by_item, design_of(users), prior).means
        return users, items

    def _prior(self) -> Prior:
        return Prior(
            np.diag([self.ridge] * self.factors + [BIAS_RIDGE]),
            np.array([self.ridge_per_rating] * self.factors + [0.0]),
        )
