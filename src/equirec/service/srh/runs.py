"""Runs: the library's recommender for each algorithm, the matrices stored, and the replies."""

import time
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa
from starlette.responses import Response

from equirec.arrays import Floats
from equirec.data.ratings import Ratings
from equirec.fairness.ratings.perturb import BOOK_SCALE
from equirec.models.ratings import create
from equirec.models.ratings.predictor import Training, learn_rater
from equirec.service.answers import as_served
from equirec.service.core import Service
from equirec.service.errors import Refusal
from equirec.service.srh.access import Call
from equirec.service.srh.grid import Grid
from equirec.service.srh.messages import Record, Run, hal, local_time, parse
from equirec.service.srh.resources.accounts import MEMBERS
from equirec.service.srh.resources.catalogue import WITHDRAWN
from equirec.service.srh.tables import matrices, recommendations, take_ids
from equirec.service.srh.transaction import require_open, writing
from equirec.service.store.bulk import insert_frame, read_frame
from equirec.service.store.tables import now

LIVE = 6
"""The algorithm that serves the project's live run under /v1."""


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


def store(service: Service, grid: Grid, computed: list[Matrix], as_published: bool) -> list[sa.Row]:
    count = sum(len(matrix.rows) for matrix in computed)
    with writing(service) as transaction:
        connection = transaction.connection
        first_matrix = take_ids(connection, matrices, len(computed))
        start = first_id = take_ids(connection, recommendations, count)
        records = []
        for matrix_id, matrix in enumerate(computed, first_matrix):
            last_id = first_id + len(matrix.rows) - 1
            rows = matrix.rows.with_columns(id=pl.int_range(first_id, last_id + 1))
            insert_frame(connection, recommendations, rows, constants={"matrix_id": matrix_id})
            made = {"algorithm_id": matrix.algorithm_id, "milliseconds": matrix.milliseconds}
            held = {"first_id": first_id, "last_id": last_id, "run": matrix.run}
            records.append({"id": matrix_id, **held, **made})
            first_id = last_id + 1

        # The project is locked only now, so its other writers have not had to wait. They may have
        # deleted members or items, whose rows must not outlive them.
        require_open(transaction.lock(grid.project.id))
        current = Grid.read(connection, grid.project.id)
        for column, before, after in (
            (recommendations.c.evaluator_id, grid.members, current.members),
            (recommendations.c.item_id, grid.items, current.items),
        ):
            for gone in set(before.tolist()) - set(after.tolist()):
                stale = column == gone, recommendations.c.id >= start
                connection.execute(recommendations.delete().where(*stale))
        shared = {"project_id": grid.project.id, "as_published": as_published, "date": now()}
        added = matrices.insert().values([record | shared for record in records])
        return sorted(connection.execute(added.returning(matrices)))


def newest(connection: sa.Connection, project_id: int, algorithm_id: int) -> list[sa.Row]:
    """The matrices that are the algorithm's latest result in the project."""
    query = matrices.select().filter_by(project_id=project_id).order_by(matrices.c.id.desc())
    parts = ALGORITHMS[algorithm_id].lists if algorithm_id in ALGORITHMS else ()
    latest = (query.filter_by(algorithm_id=part).limit(1) for part in parts)
    found = [row for each in latest for row in connection.execute(each)]
    return found if len(found) == len(parts) else []


def _recommendations(
    connection: sa.Connection, matrix: sa.Row, members: list[int], least: float
) -> dict[int, list[Record]]:
    """The recommendations of these members, who are in ascending order, from the weight `least`."""
    columns = recommendations.c["id", "weight", "evaluator_id", "item_id", "fallback"]
    query = sa.select(*columns).where(
        recommendations.c.id.between(matrix.first_id, matrix.last_id),
        recommendations.c.evaluator_id.in_(members),
        recommendations.c.weight >= least,
        recommendations.c.item_id.not_in(WITHDRAWN),
    )
    shared = {
        "date": local_time(matrix.date),
        "runtimeInMiliSeconds": matrix.milliseconds,
        "algorithmId": matrix.algorithm_id,
        "matrixId": matrix.id,
    }
    listed: dict[int, list[Record]] = {member: [] for member in members}
    for number, weight, member, item, fallback in read_frame(connection, query).sort("id").rows():
        own = {"id": number, "weight": weight, "evaluatorId": member, "itemId": item}
        listed[member].append({**own, "fallback": fallback, **shared})
    return listed


def run_algorithm(highest_id: int, call: Call) -> Response:
    run = parse(Run, call.content)
    with call.service.database.read() as connection:
        grid = Grid.read(connection, run.project_id)
        if not 1 <= run.algorithm_id <= highest_id:
            raise Refusal(f"This route runs the algorithms 1 to {highest_id}.")
        algorithm = ALGORITHMS[run.algorithm_id]
        require_open(grid.project)
        grid.require_fits(len(algorithm.stores))
        call.paging.require_within(len(grid.members) * len(algorithm.lists))
        ratings = grid.ratings(connection, with_skips=run.as_published)
        training = Training(ratings, grid.tags(connection), BOOK_SCALE)
    if run.algorithm_id == LIVE:
        computed = [serve_live(call.service, run, grid, ratings)]
    else:
        computed = [compute(part, run, grid, training) for part in algorithm.stores]
    stored = store(call.service, grid, computed, run.as_published)
    listed = [matrix for matrix in stored if matrix.algorithm_id in algorithm.lists]
    with call.service.database.read() as connection:
        entries, total = _entries(call, connection, run.project_id, listed, run.passing_score)
    return hal("recommendations", entries, total, call.paging, call.url())


def read_newest(call: Call) -> Response:
    run = parse(Run, call.content)
    with call.service.database.read() as connection:
        listed = newest(connection, run.project_id, run.algorithm_id)
        entries, total = _entries(call, connection, run.project_id, listed, 0)
    call.paging.require_within(total)
    entries = [entry | {"matrixId": None} for entry in entries]
    return hal("recommendations", entries, total, call.paging, call.url())


def _entries(
    call: Call, connection: sa.Connection, project_id: int, listed: list[sa.Row], least: float
) -> tuple[list[Record], int]:
    """The page's share of one entry for each matrix and member, and how many there are in all."""
    members = sorted(connection.scalars(MEMBERS.targets(project_id)))
    sources: list[sa.Row | None] = [*listed] or [None]
    places, paging = [(matrix, member) for matrix in sources for member in members], call.paging
    entries = []
    for matrix, group in groupby(places[paging.offset :][: paging.size], lambda place: place[0]):
        shown = [member for _, member in group]
        lists = _recommendations(connection, matrix, shown, least) if matrix else {}
        entry = {"matrixId": matrix and matrix.id}
        entries += [{"evaluatorId": m, **entry, "recommendations": lists.get(m, [])} for m in shown]
    return entries, len(places)
