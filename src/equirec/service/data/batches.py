"""Small writes that arrive together, in one transaction: each is acknowledged once it commits."""

from typing import Any

from equirec.errors import EquirecError
from equirec.service.core import Service
from equirec.service.data import frames, uploads
from equirec.service.data.uploads import Written
from equirec.service.serving.live_lists import live_lists
from equirec.service.store.ids import ROLES, stored_id
from equirec.service.store.projects import Kind, Project, lock_project
from equirec.service.store.writing import Counts, put_each, put_live_lists

Outcome = Written | EquirecError


def write_together(
    service: Service, project_id: str, kind: Kind, bodies: list[list[Any]]
) -> list[Outcome]:
    """Each request's outcome, as if it had been written alone and in this order.

    `bodies` hold rows that `frames.ROWS[kind]` has parsed.
    """
    try:
        if not any(map(_repeats_a_key, bodies)):
            return [*_write(service, project_id, kind, bodies)]
        if len(bodies) == 1:  # An upload knows how to merge its rows.
            return [uploads.upload(service, project_id, kind, bodies[0])]
    except EquirecError as error:
        if len(bodies) == 1:
            return [error]
    # Nothing was written. Halving finds the requests at fault, and spares the others.
    halves = bodies[: len(bodies) // 2], bodies[len(bodies) // 2 :]
    return [each for half in halves for each in write_together(service, project_id, kind, half)]


def _write(service: Service, project_id: str, kind: Kind, bodies: list[list[Any]]) -> list[Written]:
    # The live model is asked before the project is locked, which its other writers would wait for.
    known = service.project(project_id) if kind in ("feedback", "events") else None
    requests = lists = None
    if known:
        known.require(kind)
        requests = [_prepared(service, known, kind, body) for body in bodies]
        if kind == "events":
            users = [stored_id(row["user"]) for rows in requests for row in rows]
            lists = live_lists(service, project_id, users)
    with service.database.write() as connection:
        project = (
            uploads.lock_unchanged(connection, known)
            if known
            else lock_project(connection, project_id)
        )
        project.require(kind)
        requests = requests or [frames.as_stored_rows(kind, body, project.scale) for body in bodies]
        outcomes = put_each(connection, project, kind, [row for rows in requests for row in rows])
        if lists is not None and "new" in outcomes:
            put_live_lists(connection, project, lists)
    remaining = iter(outcomes)
    return [Written.of(Counts.of([next(remaining) for _ in rows])) for rows in requests]


def _prepared(
    service: Service, project: Project, kind: Kind, rows: list[Any]
) -> list[dict[str, Any]]:
    if kind != "feedback":
        return frames.as_stored_rows(kind, rows, project.scale)
    frame = frames.from_rows("feedback", rows, project.scale)
    return uploads.with_predictions(service, project.id, frame, bool(project.scale)).to_dicts()


def _repeats_a_key(rows: list[Any]) -> bool:
    keys = {tuple(stored_id(row.get(name, "")) for name in ROLES) for row in rows}
    return len(keys) < len(rows)
