"""A model with a fallback: where the model predicts NaN, the baseline answers."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.data.ratings import Ratings
from equirec.predictors.biases import Biases, learn_biases
from equirec.predictors.predictor import Learner, Predictor, Training
from equirec.storable import storable


@storable("Rater")
class Rater(Predictor):
    """Predicts for every pair, including those with an unknown user or item (position -1)."""

    model: Predictor
    baseline: Biases

    def rate(self, users: Ints, items: Ints) -> tuple[Floats, Mask]:
        """The predictions, and which of them are fallbacks."""
        values = self.model.predict_known(users, items)
        missing = np.isnan(values)
        if len(rows := missing.nonzero()[0]):
            values[rows] = self.baseline.guess(users[rows], items[rows])
        return values, missing

    def predict(self, users: Ints, items: Ints) -> Floats:
        return self.rate(users, items)[0]

    def predict_rows(self, users: Ints, n_items: int) -> Floats:
        if (known := users >= 0).all():
            rows = self.model.predict_rows(users, n_items)
        else:
            rows = np.full((len(users), n_items), np.nan)
            if known.any():
                rows[known] = self.model.predict_rows(users[known], n_items)
        gaps = np.flatnonzero(np.isnan(rows.max(axis=0)))
        part = rows[:, gaps]
        rows[:, gaps] = np.where(np.isnan(part), self.baseline.guess(users[:, None], gaps), part)
        return rows

    def fold_in(self, newcomers: Ratings) -> "Rater":
        return Rater(self.model.fold_in(newcomers), self.baseline.fold_in(newcomers))

    def keep_users(self, kept: Mask) -> "Rater":
        return Rater(self.model.keep_users(kept), self.baseline.keep_users(kept))

    def list_sources(self) -> tuple["Rater", ...]:
        return tuple(Rater(source, self.baseline) for source in self.model.list_sources())


def learn_rater(recommender: Learner, training: Training) -> Rater:
    """Train the recommender, and its fallback on another thread."""
    with ThreadPoolExecutor(1) as spare:
        baseline = spare.submit(learn_biases, training.ratings, training.scale)
        return Rater(recommender.learn(training), baseline.result())
