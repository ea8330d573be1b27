"""The algorithms: which of the library's recommenders each is, and which rows it stores."""

import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from equirec.arrays import Floats
from equirec.data.ratings import Ratings
from equirec.models.ratings import create
from equirec.models.ratings.predictor import Training, learn_rater
from equirec.service.core import Service
from equirec.service.errors import Refusal
from equirec.service.serving.answers import as_served
from equirec.service.srh.bodies import Run
from equirec.service.srh.runs.grid import Grid


class Algorithm(NamedTuple):
    recommender: str
    stores: tuple[int, ...]
    """The algorithms of which a run stores a matrix each."""
    lists: tuple[int, ...]
    """Those whose matrices are its result."""
    stores_failing: bool = False
    rounds: bool = True


LIVE = 6
"""The algorithm that serves the project's live run under /v1."""

ALGORITHMS = {
    1: Algorithm("collaborative", stores=(1,), lists=(1,), stores_failing=True),
    2: Algorithm("content", stores=(2,), lists=(2,)),
    3: Algorithm("weighted", stores=(1, 2, 3), lists=(3,)),
    4: Algorithm("mixed", stores=(1, 2), lists=(1, 2)),
    5: Algorithm("cascade", stores=(5,), lists=(5,), stores_failing=True, rounds=False),
    LIVE: Algorithm("", stores=(LIVE,), lists=(LIVE,), stores_failing=True, rounds=False),
}


@dataclass(frozen=True, eq=False)
class Matrix:
    algorithm_id: int
    rows: pl.DataFrame
    milliseconds: int
    run: str | None = None


def compute(algorithm_id: int, run: Run, grid: Grid, training: Training) -> Matrix:
    """A weight for each unrated pair; none at all while nothing is rated."""
    started = time.perf_counter()
    users, items = grid.open_pairs(training.ratings)
    weights: Floats = np.empty(0)
    fallback = np.empty(0, np.bool_)
    if not len(training.ratings):
        users = items = users[:0]
    if len(users):
        if algorithm_id != 1 and not len(training.tags.codes):
            raise Refusal(f"Algorithm {run.algorithm_id} needs tags, and no item here has any.")
        recommender = create(ALGORITHMS[algorithm_id].recommender, as_published=run.as_published)
        weights, fallback = learn_rater(recommender, training).rate(users, items)
    pairs = {"evaluator_id": grid.members[users], "item_id": grid.items[items]}
    rows = pl.DataFrame(pairs | {"weight": weights, "fallback": fallback})
    return _matrix(algorithm_id, run, rows, started)


def serve_live(service: Service, run: Run, grid: Grid, rated: Ratings) -> Matrix:
    """The live model's fair prediction for each pair whose rating it has not seen."""
    started = time.perf_counter()
    users, items = grid.open_pairs(rated)
    with service.reading(grid.project.key) as (connection, project):
        if project.live_run is None:
            raise Refusal(
                f"Algorithm {LIVE} serves the live fair run, and there is none. Start one in the "
                f"console, or with POST /v1/projects/{project.id}/runs."
            )
        live = service.live.current(connection, project)
        ids = pl.DataFrame({"evaluator_id": grid.members[users], "item_id": grid.items[items]})
        pairs = grid.with_keys(connection, ids)
        rows = pairs.hstack(as_served(connection, live, pairs)).filter("unseen")
    is_fallback = pl.col("source") == "fallback"
    rows = rows.select(*ids.columns, "base", "groups", weight="prediction", fallback=is_fallback)
    return replace(_matrix(LIVE, run, rows, started), run=live.run.id)


def _matrix(algorithm_id: int, run: Run, rows: pl.DataFrame, started: float) -> Matrix:
    algorithm = ALGORITHMS[algorithm_id]
    if algorithm.rounds:
        # Half up, once the noise that would put 2.675 below the half is gone.
        unit = 10**run.decimal_precision
        weights = np.floor(np.round(rows["weight"].to_numpy() * unit, 6) + 0.5) / unit
        rows = rows.with_columns(weight=weights)
    if not algorithm.stores_failing:
        rows = rows.filter(pl.col("weight") >= run.passing_score)
    return Matrix(algorithm_id, rows, round((time.perf_counter() - started) * 1000))
