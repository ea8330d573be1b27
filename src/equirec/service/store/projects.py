"""Projects. Writers to one project take turns, by locking its row."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from equirec.service.errors import Conflict, NotFound
from equirec.service.store import tables
from equirec.service.store.paging import Page, page_of
from equirec.service.store.tables import projects


@dataclass(frozen=True)
class Project:
    """`number` is never reused, so it tells a project from an earlier one of the same id."""

    number: int
    id: str
    name: str | None
    low: float | None
    high: float | None
    created_at: datetime
    version: int
    items_version: int
    live_run: str | None
    synthetic: bool | None
    """Whether it was loaded with the sample."""
    items_deleted: int
    previous_run: str | None

    @property
    def scale(self) -> tuple[float, float] | None:
        return None if self.low is None or self.high is None else (self.low, self.high)


def create_project(
    connection: sa.Connection,
    project_id: str,
    scale: Sequence[float] | None = None,
    name: str | None = None,
) -> Project:
    low, high = scale or (None, None)
    values = {"id": project_id, "name": name, "low": low, "high": high, "created_at": tables.now()}
    try:
        return _one(connection, projects.insert().values(values).returning(projects), project_id)
    except sa.exc.IntegrityError:
        raise Conflict(f"The project {project_id!r} exists already.") from None


def get_project(connection: sa.Connection, project_id: str) -> Project:
    return _one(connection, projects.select().where(projects.c.id == project_id), project_id)


def lock_project(connection: sa.Connection, project_id: str, **changes: Any) -> Project:
    """Wait for the project's other writers, raise its version, and set the columns `changes`."""
    update = projects.update().where(projects.c.id == project_id)
    update = update.values(version=projects.c.version + 1, **changes)
    return _one(connection, update.returning(projects), project_id)


def make_live(connection: sa.Connection, project: Project, run_id: str) -> Project:
    """The project must be locked."""
    previous = project.previous_run if project.live_run == run_id else project.live_run
    return lock_project(connection, project.id, live_run=run_id, previous_run=previous)


def list_projects(
    connection: sa.Connection, limit: int, cursor: str | None = None, *, only: str | None = None
) -> Page:
    query = projects.select() if only is None else projects.select().where(projects.c.id == only)
    return page_of(connection, query.order_by(projects.c.id), (str,), limit, cursor, Project)


def delete_project(connection: sa.Connection, project_id: str) -> int:
    """Delete it with its rows, runs, models and keys, and return its number."""
    number = lock_project(connection, project_id).number
    for table in (tables.ratings, tables.feedback):
        connection.execute(table.delete().where(table.c.project == number))
    connection.execute(projects.delete().where(projects.c.number == number))
    return number


def empty_project(connection: sa.Connection, project_id: str) -> int:
    """Delete its rows, runs and models, and return its number."""
    unset = dict.fromkeys(("live_run", "previous_run", "synthetic"))
    number = lock_project(connection, project_id, **unset).number
    for name in (
        "ratings",
        "feedback",
        "users",
        "items",
        "runs",
        "deleted_users",
        "staged_uploads",
    ):
        connection.execute(tables.metadata.tables[name].delete().filter_by(project=number))
    return number


def no_project(project_id: str) -> NotFound:
    return NotFound(f"There is no project {project_id!r}.")


def _one(connection: sa.Connection, statement: sa.Executable, project_id: str) -> Project:
    row = connection.execute(statement).one_or_none()
    if row is None:
        raise no_project(project_id)
    return Project(**row._asdict())
