"""Bayesian matrix factorisation with side features, by Gibbs sampling."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from equirec.arrays import Floats, Mask
from equirec.compute.algebra.regression import MAX_FACTORS, Prior
from equirec.compute.parallel import serial_blas
from equirec.data.dataset import Tags
from equirec.options import require_whole, use_plain_numbers
from equirec.predictors.factors.gibbs import Chain
from equirec.predictors.factors.model import FactorModel, Problem
from equirec.predictors.factors.side import find_patterns, log_counts
from equirec.predictors.predictor import Training
from equirec.recommenders.als import ALS
from equirec.recommenders.base import Recommender

_MOST_TAGS = 128
_ROWS_PER_FACTOR = 8
_SWEEPS_TO_WIDEN = 14


@dataclass
class Bayes(Recommender):
    """Bayesian matrix factorisation, by Gibbs sampling. The most accurate recommender here.

    It learns its own priors, so it needs no tuning, but trains more slowly than `ALS`. Each
    vector's prior mean is a regression on who rated what, the log count of ratings and, for items,
    the commonest tags. Small data gets fewer factors and patterns.

    Args:
        factors: The length of each user's and item's vector, from 1 to 510.
        sweeps: How many times all vectors are sampled.
        burn_in: How many of the first sweeps are left out of the average.
        patterns: How many singular vectors of who rated what inform the priors.

    Example:
        >>> import equirec
        >>> model = equirec.Bayes(factors=6, sweeps=10, burn_in=2).fit(equirec.sample())
        >>> model.recommend("u1", n=3)["rank"].to_list()
        [1, 2, 3]
    """

    name: ClassVar[str] = "bayes"
    fitted_errors_track: ClassVar[bool] = True

    factors: int = 46
    sweeps: int = 36
    burn_in: int = 8
    patterns: int = 128

    def __post_init__(self) -> None:
        use_plain_numbers(self)
        require_whole("factors", self.factors, 1, MAX_FACTORS)
        require_whole("sweeps", self.sweeps, 1)
        require_whole("burn_in", self.burn_in, 0, self.sweeps - 1)
        require_whole("patterns", self.patterns, 1, 1024)

    def learn(self, training: Training) -> FactorModel:
        with serial_blas():
            return self._sample(Problem.of(training.ratings), training)

    def _sample(self, problem: Problem, training: Training) -> FactorModel:
        random = np.random.default_rng(training.seed)
        shorter_side = int(min(problem.active_users.sum(), problem.active_items.sum()))
        count = min(self.patterns, shorter_side // 2 + 1)
        patterns = find_patterns(problem.by_user, problem.by_item, count, random)
        # Halfway to unit length: a rare item's direction counts, without its noise taking over.
        lengths = np.linalg.norm(patterns.items, axis=1, keepdims=True)
        directions = patterns.items / np.sqrt(np.maximum(lengths, 1e-9))
        tags = _tag_features(training.tags, problem.active_items)
        users = Chain(problem.by_user, [patterns.users, log_counts(problem.by_user)], random)
        items = Chain(problem.by_item, [directions, log_counts(problem.by_item), tags], random)

        # The first pattern is popularity; the next ones are a good first guess at taste.
        factors = min(self.factors, shorter_side // _ROWS_PER_FACTOR + 2)
        start = random.normal(0, 0.2, (len(directions), factors))
        tastes = items.features[:, : directions.shape[1]][:, 1 : factors + 1]
        start[:, : tastes.shape[1]] = 0.2 * tastes
        # From a ridge's shrunken estimates, the priors take a dozen sweeps to widen. So the
        # shorter a chain is, the wider it starts.
        haste = min(max(_SWEEPS_TO_WIDEN / self.sweeps - 1, 0), 1)
        first = ALS(factors, 1, 8 - 2 * haste, 0.03 - 0.02 * haste).alternate(problem, start)
        users.start_near(first[0], 1 + 0.4 * haste, doubt=0.35)
        items.start_near(first[1], 1 + 0.4 * haste, doubt=0.1)

        precision = 1.5
        for sweep in range(self.sweeps):
            precision = users.step(items, precision, record=sweep >= self.burn_in)
            precision = items.step(users, precision, record=sweep >= self.burn_in)

        slopes, constant = users.average_regression()
        side = patterns.side_effects(slopes[:-1], slopes[-1], constant, problem.active_items)
        prior = Prior(users.average_precision() / precision)
        return FactorModel.assemble(
            problem, users.average(), items.average(), training.scale, prior, side
        )


def _tag_features(tags: Tags, active_items: Mask) -> Floats:
    """A column of 0 and 1 for each of the commonest tags."""
    owners = np.repeat(np.arange(len(tags.starts) - 1), np.diff(tags.starts))
    counts = np.bincount(tags.codes[active_items[owners]], minlength=len(tags.names))
    commonest = np.argsort(-counts, kind="stable")[: min(_MOST_TAGS, np.sum(counts > 1))]
    column = np.full(len(counts), -1)
    column[commonest] = np.arange(len(commonest))
    used = column[tags.codes] >= 0
    features = np.zeros((len(active_items), len(commonest)), np.float32)
    features[owners[used], column[tags.codes[used]]] = 1
    return features[active_items]
