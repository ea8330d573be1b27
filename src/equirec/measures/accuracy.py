"""How close predictions come to ratings.

To add a measure, write it and list it: in ERROR_MEASURES if it gives a value for each rating, and
it then shows by group with intervals; in ACCURACY if it gives one figure for all ratings.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compute.compiled import kernel

_FEW_LEVELS = 12


class Paired:
    """Ratings beside their predictions, with the work that several measures share."""

    def __init__(self, ratings: Floats, predictions: Floats) -> None:
        self.ratings = np.asarray(ratings, np.float64)
        self.predictions = np.asarray(predictions, np.float64)

    @cached_property
    def errors(self) -> Floats:
        return self.predictions - self.ratings

    @cached_property
    def rank_correlations(self) -> tuple[float, float]:
        """Spearman's and Kendall's, from one sort. Both are NaN if either side is constant."""
        values, counts = np.unique(self.ratings, return_counts=True)
        if len(values) < 2 or self.predictions.min() == self.predictions.max():
            return math.nan, math.nan
        ascending, levels = self._sorted(values, counts)
        # Twice each level's mid-rank, centred on 0.
        ranks = (2 * np.cumsum(counts) - counts - len(levels)).astype(np.float64)
        product, squares, score, untied = _walk_ranks(
            ascending, levels, ranks, np.zeros(len(values) + 1, np.int64)
        )
        sizes = counts.astype(np.float64)
        untied_ratings = (sizes.sum() ** 2 - np.sum(sizes**2)) / 2
        return (
            product / math.sqrt(squares * np.sum(sizes * ranks**2)),
            score / math.sqrt(untied * untied_ratings),
        )

    def _sorted(self, values: Floats, counts: Ints) -> tuple[Floats, Ints]:
        """The predictions in ascending order, and the position in `values` of each one's rating."""
        if len(values) > _FEW_LEVELS:
            order = np.argsort(self.predictions)
            levels = np.searchsorted(values, self.ratings).astype(np.int32)
            return self.predictions[order], levels[order]
        # Sorting values is far quicker than sorting positions, and a stable sort merges the runs.
        runs = np.concatenate(
            [np.sort(self.predictions.compress(self.ratings == v)) for v in values]
        )
        order = np.argsort(runs, kind="stable")
        return runs[order], np.arange(len(values), dtype=np.int32).repeat(counts)[order]


def squared_error(paired: Paired) -> Floats:
    return paired.errors**2


ERROR_MEASURES: dict[str, Callable[[Paired], Floats]] = {
    "loss": squared_error,
    "mean_error": lambda paired: paired.errors,
    "mae": lambda paired: np.abs(paired.errors),
}
"""Each gives one value a rating. A user's value is the mean over their ratings."""


def rmse(paired: Paired) -> float:
    """The root of the mean squared error."""
    return math.sqrt(np.mean(paired.errors**2))


def mae(paired: Paired) -> float:
    """The mean absolute error."""
    return float(np.abs(paired.errors).mean())


def pearson(paired: Paired) -> float:
    """The linear correlation, or NaN if either side is constant."""
    if not (np.ptp(paired.ratings) and np.ptp(paired.predictions)):
        return math.nan
    x, y = (side - side.mean() for side in (paired.ratings, paired.predictions))
    # einsum, since the order of a BLAS sum depends on the thread count.
    xy, xx, yy = (np.einsum("i,i", *sides) for sides in ((x, y), (x, x), (y, y)))
    return float(xy / math.sqrt(xx * yy))


def spearman(paired: Paired) -> float:
    """The correlation of ranks, where ties share their mean rank."""
    return paired.rank_correlations[0]


def kendall(paired: Paired) -> float:
    """Kendall's tau-b."""
    return paired.rank_correlations[1]


ACCURACY: dict[str, Callable[[Paired], float]] = {
    "rmse": rmse,
    "mae": mae,
    "pearson": pearson,
    "spearman": spearman,
    "kendall": kendall,
}


def accuracy(ratings: Floats, predictions: Floats) -> dict[str, float]:
    """Every measure in ACCURACY; NaN where it is not defined."""
    if not len(ratings):
        return dict.fromkeys(ACCURACY, math.nan)
    paired = Paired(ratings, predictions)
    return {name: measure(paired) for name, measure in ACCURACY.items()}


@kernel
def _walk_ranks(
    ascending: Floats, levels: Ints, level_ranks: Floats, tree: Ints
) -> tuple[float, float, float, float]:
    """Σ rank·rank, Σ rank² of predictions, concordant less discordant pairs, and untied pairs.

    `tree` is a Fenwick tree that counts, by rating level, the rows with a lower prediction.
    """
    count = len(ascending)
    product = squares = score = untied = 0.0
    start = 0
    while start < count:
        stop = start + 1
        while stop < count and ascending[stop] == ascending[start]:
            stop += 1
        rank = float(start + stop - count)
        squares += rank * rank * (stop - start)
        untied += start * (stop - start)
        for row in range(start, stop):
            product += rank * level_ranks[levels[row]]
            balance = -start
            for edge in (levels[row] + 0, levels[row] + 1):
                while edge > 0:
                    balance += tree[edge]
                    edge &= edge - 1
            score += balance
        for row in range(start, stop):
            node = levels[row] + 1
            while node < len(tree):
                tree[node] += 1
                node += node & -node
        start = stop
    return product, squares, score, untied
