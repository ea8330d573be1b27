"""Bayesian matrix factorisation with side features, by Gibbs sampling."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from equirec.arrays import Floats, Mask, Rows
from equirec.compute.algebra.regression import (
    MAX_FACTORS,
    Prior,
    design_of,
    regress_rows,
    squared_errors,
)
from equirec.compute.compiled import kernel
from equirec.compute.parallel import serial_blas
from equirec.data.dataset import Tags
from equirec.models.patterns import find_patterns
from equirec.models.ratings.als import ALS
from equirec.models.ratings.factors import FactorModel, Problem, SideEffects, log_counts
from equirec.models.ratings.predictor import Training
from equirec.models.ratings.recommender import Recommender
from equirec.options import require_whole, use_plain_numbers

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
        per_item = np.zeros((len(problem.active_items), slopes.shape[1]), np.float32)
        per_item[problem.active_items] = patterns.basis @ slopes[:-1].astype(np.float32)
        side = SideEffects(per_item, slopes[-1], constant)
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


# Adler's over-relaxation: a draw lands on the far side of the mean from the last one. The
# posterior is the same, and the chain crosses it in fewer sweeps.
_RELAXATION = -0.6
# The priors' own priors, on standardised ratings.
_TYPICAL_RIDGE = 150.0
_MOST_SCATTER = 5.0
_RATINGS_TO_TRUST_OWN_NOISE = 100.0
_RATINGS_TO_QUARTER_DOUBT = 20
_WINDOWS = 50_000


class Chain:
    """The state of one side: vectors ~ N(features · slopes, covariance), each with its own noise.

    Averages are over conditional means rather than draws, which removes most sampling noise.
    """

    vectors: Floats

    def __init__(self, rows: Rows, columns: list[Floats], random: np.random.Generator) -> None:
        self._rows, self._random = rows, random
        self._counts = np.diff(rows.starts)
        features = np.hstack([*columns, np.ones((len(self._counts), 1), np.float32)])
        self._centre = features.mean(axis=0, dtype=np.float64)
        self._centre[-1] = 0
        features -= self._centre.astype(np.float32)
        self._spread = np.sqrt(np.einsum("rc,rc->c", features, features) / len(features))
        self._spread[self._spread < 1e-5] = np.inf  # a constant column says nothing
        features /= self._spread
        self.features = features
        self._gram = (features.T @ features).astype(np.float64)
        self._ridge = np.full(features.shape[1], _TYPICAL_RIDGE)
        self.weights = np.ones(len(self._counts))
        self._pool: Floats | None = None
        self._recorded = 0
        self._sums: list[Any] = [0.0, 0.0, 0.0]

    def start_near(self, estimates: Floats, stretch: float, doubt: float) -> None:
        """Start from stretched factors, plus noise that falls from `doubt` as ratings grow."""
        doubts = (doubt / (1 + self._counts / _RATINGS_TO_QUARTER_DOUBT) ** 2).astype(np.float32)
        self.vectors = np.ascontiguousarray(estimates)
        self.vectors[:, :-1] *= stretch
        self.vectors[:, :-1] += doubts[:, None] * self._noise()[:, :-1]

    def step(self, other: "Chain", noise_precision: float, record: bool) -> float:
        """Draw this side given the other, and return the new precision of the noise."""
        slopes, precision = self._draw_prior()
        prior = Prior(precision, pull=self.features @ (slopes @ precision).astype(np.float32))
        design = design_of(other.vectors, other.weights)
        means, draws = regress_rows(
            self._rows, design, prior, self.weights * noise_precision, self._noise()
        )
        errors = squared_errors(self._rows, design, draws)
        # One imagined rating of unit error keeps the precision finite when the fit is perfect.
        noise_precision = (len(self._rows.values) + 1) / (float(errors @ self.weights) + 1)
        trust = _RATINGS_TO_TRUST_OWN_NOISE
        self.weights = (trust + self._counts) / (trust + noise_precision * errors)
        _relax(self.vectors, means, draws)
        if record:
            self._recorded += 1
            for position, term in enumerate((means, slopes, precision)):
                self._sums[position] += term
        return noise_precision

    def average(self) -> Floats:
        return self._sums[0] / self._recorded

    def average_regression(self) -> tuple[Floats, Floats]:
        """Slopes on the features as they were given, and the constant."""
        slopes = self._sums[1] / self._recorded / self._spread[:, None]
        return slopes[:-1], slopes[-1] - self._centre @ slopes

    def average_precision(self) -> Floats:
        return self._sums[2] / self._recorded

    def _noise(self) -> Floats:
        """A random window on one pool of normal numbers: drawing them afresh takes a tenth of
        the sweep, and a row still meets new ones each time."""
        if self._pool is None:
            self._pool = self._random.standard_normal(self.vectors.size + _WINDOWS, np.float32)
        start = self._random.integers(_WINDOWS)
        return self._pool[start : start + self.vectors.size].reshape(self.vectors.shape)

    def _draw_prior(self) -> tuple[Floats, Floats]:
        """Ridge regression of the vectors on the features, with a ridge learnt for each feature."""
        count, width = self.vectors.shape
        cross = (self.features.T @ self.vectors).astype(np.float64)
        normal = self._gram + np.diag(self._ridge)
        shake = np.linalg.cholesky(normal) @ self._random.standard_normal(cross.shape)
        slopes, wobble = np.hsplit(np.linalg.solve(normal, np.hstack((cross, shake))), 2)
        scatter = self.vectors.T @ self.vectors - cross.T @ slopes
        imagined = min(_MOST_SCATTER, 0.3 + count / 100)
        covariance = (scatter + imagined * np.eye(width)) / (count + 1)
        precision = np.linalg.inv(covariance)
        slopes = slopes + wobble @ np.linalg.cholesky(covariance).T
        sizes = np.sum(slopes @ precision * slopes, axis=1)
        self._ridge = (width + 1) / (sizes + 1 / _TYPICAL_RIDGE)
        return slopes, precision


@kernel
def _relax(vectors: Floats, means: Floats, draws: Floats) -> None:
    """vector = mean + relaxation · (vector − mean) + √(1 − relaxation²) · (draw − mean)"""
    kept, fresh = np.float32(_RELAXATION), np.float32((1 - _RELAXATION**2) ** 0.5)
    for row in range(len(vectors)):
        for column in range(vectors.shape[1]):
            mean = means[row, column]
            last, draw = vectors[row, column] - mean, draws[row, column] - mean
            vectors[row, column] = mean + kept * last + fresh * draw
