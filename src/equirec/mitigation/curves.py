"""Each user's loss as a function of their step.

A step t from 0 to 1 predicts p + t·(q − p), from the base prediction p to the best one, q. A step
below 0 predicts p + |t|·(item's mean − p), which is worse on purpose.
"""

from dataclasses import dataclass

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compute.parallel import map_rows
from equirec.data.ratings import Ratings
from equirec.mitigation.auxiliary import Predictions

_TERMS = 5


@dataclass(frozen=True)
class Curves:
    """Each user's loss is base + slope·|t| + bend·t², with one pair of terms for each direction."""

    base: Floats
    to_best: tuple[Floats, Floats]
    to_mean: tuple[Floats, Floats]
    counts: Ints

    @classmethod
    def of(cls, ratings: Ratings, predictions: Predictions, best: Floats) -> "Curves":
        starts, counts = ratings.by_user.starts, ratings.user_counts
        table = np.full((_TERMS, ratings.n_users), np.nan)

        def average(first: int, last: int) -> None:
            users, rows = first + np.flatnonzero(counts[first:last]), slice(*starts[[first, last]])
            if len(users):
                terms = rating_terms(ratings.values[rows], predictions.take(rows), best[rows])
                sums = np.add.reduceat(terms, starts[users] - rows.start, axis=1)
                table[:, users] = sums / counts[users]

        map_rows(average, starts)
        return cls.from_table(table, counts)

    @classmethod
    def from_table(cls, table: Floats, counts: Ints) -> "Curves":
        return cls(table[0], (table[1], table[2]), (table[3], table[4]), counts)

    @property
    def table(self) -> Floats:
        """A row for each of the five terms."""
        return np.array([self.base, *self.to_best, *self.to_mean])

    def at(self, steps: Floats) -> Floats:
        """Each user's loss under their own step."""
        slope, bend = np.where(steps < 0, self.to_mean, self.to_best)
        return self.base + slope * np.abs(steps) + bend * steps**2


def rating_terms(ratings: Floats, predictions: Predictions, best: Floats) -> Floats:
    """The rows of `Curves.table`, with a column for each rating."""
    errors = predictions.base - ratings
    gain, harm = best - predictions.base, predictions.item_means - predictions.base
    return np.array([errors**2, 2 * errors * gain, gain**2, 2 * errors * harm, harm**2])


def user_steps(steps: Floats, codes: Ints) -> Floats:
    """Each user's step: their combination's, or 1 for a user with no group."""
    return np.append(steps, 1.0)[codes]
