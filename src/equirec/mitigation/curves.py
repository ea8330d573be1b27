"""Each user's loss as a function of their step.

A step t from 0 to 1 predicts p + t·(q − p), from the base prediction p to the best one, q. A step
below 0 predicts p + |t|·(item's mean − p), which is worse on purpose.
"""

from dataclasses import dataclass

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.data.ratings import Ratings
from equirec.measures.losses import mean_by
from equirec.mitigation.auxiliary import Predictions


@dataclass(frozen=True)
class Curves:
    """Each user's loss is base + slope·|t| + bend·t², with one pair of terms for each direction."""

    base: Floats
    to_best: tuple[Floats, Floats]
    to_mean: tuple[Floats, Floats]
    counts: Ints

    @classmethod
    def of(cls, ratings: Ratings, predictions: Predictions, best: Floats) -> "Curves":
        errors = predictions.base - ratings.values

        def by_user(values: Floats) -> Floats:
            return mean_by(ratings.users, values, ratings.n_users)

        def terms(goal: Floats) -> tuple[Floats, Floats]:
            move = goal - predictions.base
            return 2 * by_user(errors * move), by_user(move * move)

        return cls(
            by_user(errors**2), terms(best), terms(predictions.item_means), ratings.user_counts
        )

    def at(self, steps: Floats) -> Floats:
        """Each user's loss under their own step."""
        slope, bend = np.where(steps < 0, self.to_mean, self.to_best)
        return self.base + slope * np.abs(steps) + bend * steps**2


def user_steps(steps: Floats, codes: Ints) -> Floats:
    """Each user's step: their combination's, or 1 for a user with no group."""
    return np.append(steps, 1.0)[codes]
