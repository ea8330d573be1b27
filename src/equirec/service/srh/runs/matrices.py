"""Storing a run's matrices, and reading them back."""

import polars as pl
import sqlalchemy as sa

from equirec.service.core import Service
from equirec.service.srh.envelopes import Record, local_time
from equirec.service.srh.resources.catalogue import WITHDRAWN
from equirec.service.srh.runs.algorithms import ALGORITHMS, Matrix
from equirec.service.srh.runs.grid import Grid
from equirec.service.srh.tables import matrices, recommendations, take_ids
from equirec.service.srh.transaction import require_open, writing
from equirec.service.store.bulk import insert_frame, read_frame
from equirec.service.store.tables import now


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
    query = (
        matrices.select().filter_by(project_id=project_id).order_by(matrices.c.id.desc()).limit(1)
    )
    parts = ALGORITHMS[algorithm_id].lists if algorithm_id in ALGORITHMS else ()
    found = [
        row for part in parts for row in connection.execute(query.filter_by(algorithm_id=part))
    ]
    return found if len(found) == len(parts) else []


def lists(
    connection: sa.Connection, matrix: sa.Row, members: list[int], least: float
) -> dict[int, list[Record]]:
    """The recommendations of these members, who are in ascending order, from the weight `least`."""
    query = sa.select(
        *recommendations.c["id", "weight", "evaluator_id", "item_id", "fallback"]
    ).where(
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
    for number, weight, member, item, fallback in (
        read_frame(connection, query).sort("id").iter_rows()
    ):
        own = {"id": number, "weight": weight, "evaluatorId": member, "itemId": item}
        listed[member].append({**own, "fallback": fallback, **shared})
    return listed
