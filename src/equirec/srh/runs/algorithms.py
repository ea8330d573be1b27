"""Algorithms 1 to 5: which of the library's recommenders each is, and which rows it stores."""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from equirec.arrays import Floats
from equirec.predictors.predictor import Training
from equirec.predictors.rater import learn_rater
from equirec.recommenders import create
from equirec.service.errors import Refusal
from equirec.srh.bodies import Run
from equirec.srh.runs.grid import Grid


class Algorithm(NamedTuple):
    recommender: str
    stores: tuple[int, ...]
    """The algorithms of which a run stores a matrix each."""
    lists: tuple[int, ...]
    """Those whose matrices are its result."""
    stores_failing: bool = False
    rounds: bool = True


ALGORITHMS = {
    1: Algorithm("collaborative", stores=(1,), lists=(1,), stores_failing=True),
    2: Algorithm("content", stores=(2,), lists=(2,)),
    3: Algorithm("weighted", stores=(1, 2, 3), lists=(3,)),
    4: Algorithm("mixed", stores=(1, 2), lists=(1, 2)),
    5: Algorithm("cascade", stores=(5,), lists=(5,), stores_failing=True, rounds=False),
}


@dataclass(frozen=True, eq=False)
class Matrix:
    algorithm_id: int
    rows: pl.DataFrame
    milliseconds: int


def compute(algorithm_id: int, run: Run, grid: Grid, training: Training) -> Matrix:
    """A weight for each unrated pair; none at all while nothing is rated."""
    started, algorithm, rated = time.perf_counter(), ALGORITHMS[algorithm_id], training.ratings
    unrated = np.full(grid.shape, len(rated) > 0)
    unrated[rated.users, rated.items] = False
    users, items = (axis.astype(np.int32) for axis in np.nonzero(unrated))
    weights: Floats = np.empty(0)
    fallback = np.empty(0, np.bool_)
    if len(users):
        if algorithm_id != 1 and not len(training.tags.codes):
            raise Refusal(f"Algorithm {run.algorithm_id} needs tags, and no item here has any.")
        recommender = create(algorithm.recommender, as_published=run.as_published)
        weights, fallback = learn_rater(recommender, training).rate(users, items)
    if algorithm.rounds:
        # Half up, once the noise that would put 2.675 below the half is gone.
        unit = 10**run.decimal_precision
        weights = np.floor(np.round(weights * unit, 6) + 0.5) / unit
    pairs = {"evaluator_id": grid.members[users], "item_id": grid.items[items]}
    rows = pl.DataFrame(pairs | {"weight": weights, "fallback": fallback})
    if not algorithm.stores_failing:
        rows = rows.filter(pl.col("weight") >= run.passing_score)
    return Matrix(algorithm_id, rows, round((time.perf_counter() - started) * 1000))
