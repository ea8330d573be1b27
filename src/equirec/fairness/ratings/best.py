"""The auxiliary models from whose predictions method `calibrated` builds its best prediction."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.data.dataset import Scale
from equirec.data.ratings import Ratings
from equirec.models.ratings.bayes import Bayes
from equirec.models.ratings.predictor import Biases, Predictor, Training, learn_biases
from equirec.storable import storable

# A run trains `bayes` three to seven times. Small data needs more sweeps, and can afford them.
_FEWEST_SWEEPS, _MOST_SWEEPS, _RATINGS_SWEPT = 7, 14, 1_200_000


class Predictions(NamedTuple):
    """For some pairs: the base prediction p, the item's mean, and each auxiliary model's less p."""

    base: Floats
    item_means: Floats
    corrections: dict[str, Floats]

    def take(self, rows: slice | Ints) -> "Predictions":
        corrections = {name: values[rows] for name, values in self.corrections.items()}
        return Predictions(self.base[rows], self.item_means[rows], corrections)


@storable("Advisers")
class AuxiliaryModels:
    """`baseline`, and either `bayes` or, with no ratings to train that on, biases in p's errors."""

    baseline: Biases
    bayes: Predictor | None = None
    errors: Biases | None = None

    def predict(self, users: Ints, items: Ints, base: Floats) -> Predictions:
        baseline = self.baseline.guess(users, items)
        corrections: dict[str, Floats] = {"baseline": baseline - base}
        if self.bayes is not None:
            bayes = self.bayes.predict_known(users, items)
            corrections["bayes"] = np.where(np.isnan(bayes), baseline, bayes) - base
        if self.errors is not None:
            corrections["biases"] = self.errors.guess(users, items)
        return Predictions(base, self.baseline.item_means[items], corrections)

    def fold_in(self, newcomers: Ratings) -> "AuxiliaryModels":
        return AuxiliaryModels(
            self.baseline.fold_in(newcomers), self.bayes and self.bayes.fold_in(newcomers)
        )

    def keep_users(self, kept: Mask) -> "AuxiliaryModels":
        return AuxiliaryModels(
            self.baseline.keep_users(kept),
            self.bayes and self.bayes.keep_users(kept),
            self.errors and self.errors.keep_users(kept),
        )


def learn_auxiliary(training: Training, baseline: Biases | None = None) -> AuxiliaryModels:
    baseline = baseline or learn_biases(training.ratings, training.scale)
    sweeps = min(max(_RATINGS_SWEPT // len(training.ratings), _FEWEST_SWEEPS), _MOST_SWEEPS)
    bayes = Bayes(factors=30, sweeps=sweeps, burn_in=sweeps // 4, patterns=64)
    return AuxiliaryModels(baseline, bayes.learn(training))


def learn_from_errors(ratings: Ratings, base: Floats, scale: Scale) -> AuxiliaryModels:
    """The auxiliary models for one that is known only by its predictions for these ratings."""
    errors = replace(ratings, values=ratings.values - base)
    return AuxiliaryModels(
        learn_biases(ratings, scale), errors=learn_biases(errors, Scale(-scale.span, scale.span))
    )


def out_of_fold(folds: Ints, of_fold: Callable[[int], Predictions]) -> Predictions:
    """Predictions for all ratings, where `of_fold` predicts one fold without training on it."""
    parts = [of_fold(fold) for fold in range(folds.max() + 1)]
    places = [np.flatnonzero(folds == fold) for fold in range(len(parts))]

    def gather(columns: list[Floats]) -> Floats:
        whole = np.empty(len(folds))
        for rows, column in zip(places, columns, strict=True):
            whole[rows] = column
        return whole

    return Predictions(
        gather([part.base for part in parts]),
        gather([part.item_means for part in parts]),
        {name: gather([part.corrections[name] for part in parts]) for name in parts[0].corrections},
    )


# In units of the ratings' variance. Plain least squares blows up on small data.
_RIDGE = 20.0


@storable("Blend")
class BestPrediction:
    """q = clip(p + w · [deviation, p − centre, each correction])"""

    weights: dict[str, float]
    deviation: float
    centre: float
    scale: Scale

    def best(self, predictions: Predictions) -> Floats:
        base, stretch = predictions.base, self.weights["stretch"]
        best = (1 + stretch) * base + (
            self.weights["shift"] * self.deviation - stretch * self.centre
        )
        for name, correction in predictions.corrections.items():
            best += self.weights[name] * correction
        return self.scale.clip(best)


def fit_best(ratings: Floats, predictions: Predictions, scale: Scale) -> BestPrediction:
    """Ridge regression on r − p. The models that predicted must never have seen `ratings`."""
    base = predictions.base
    deviation, centre = float(ratings.std()) or scale.span or 1.0, float(base.mean())
    features = {
        "shift": np.broadcast_to(deviation, base.shape),
        "stretch": base - centre,
        **predictions.corrections,
    }
    # einsum rather than BLAS, whose sums depend on the number of threads.
    columns = [*features.values(), ratings - base]
    products = np.array(
        [[np.einsum("r,r", row, other) for other in columns] for row in columns[:-1]]
    )
    penalty = _RIDGE * deviation**2 * np.eye(len(features))
    weights = np.linalg.solve(products[:, :-1] + penalty, products[:, -1])
    return BestPrediction(
        dict(zip(features, weights.tolist(), strict=True)), deviation, centre, scale
    )
