"""One side, users or items, of the Gibbs sampler behind `bayes`."""

from typing import Any

import numpy as np

from equirec.arrays import Floats, Rows
from equirec.compute.algebra.regression import Prior, design_of, regress_rows, squared_errors
from equirec.compute.compiled import kernel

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
