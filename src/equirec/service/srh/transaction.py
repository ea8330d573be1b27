"""One write, across the adapter's tables and the service's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import polars as pl
import sqlalchemy as sa

from equirec.service.core import Service
from equirec.service.data import frames
from equirec.service.data.uploads import with_predictions
from equirec.service.errors import NotFound, Refusal
from equirec.service.srh.adoption import BEHIND, PROJECTS, adopt
from equirec.service.srh.tables import projects
from equirec.service.store import tables as core
from equirec.service.store.projects import Kind, lock_project
from equirec.service.store.writing import put_rows

_PROJECT = sa.select(
    *projects.c["id", "situation", "visible", "adopted_version"],
    *core.projects.c["number", "version", "items_version"],
    core.projects.c.id.label("key"),
).select_from(PROJECTS)
_ADOPTION_LOCK = int.from_bytes(b"srh")


@dataclass
class Transaction:
    service: Service
    connection: sa.Connection
    afterwards: list[Callable[[], object]] = field(default_factory=list)
    """What to do once it is committed."""
    locked: dict[int, sa.Row] = field(default_factory=dict)

    def lock(self, project_id: int) -> sa.Row:
        """Wait for the project's other writers, and catch up with what they wrote."""
        if project_id in self.locked:
            return self.locked[project_id]
        self._hold(projects.c.id == project_id)
        project = find_project(self.connection, project_id)
        if project.version != project.adopted_version:
            if not self.service.database.is_sqlite:
                # Two projects could bring the same new tag.
                self.connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADOPTION_LOCK)))
            adopt(self.connection, project)
        self.locked[project_id] = project
        return project

    def lock_all(self) -> None:
        """For a change to something that projects share."""
        for project_id in self._hold(sa.true()):
            self.lock(project_id)

    def put(self, project: sa.Row, kind: Kind, rows: list[dict[str, Any]], **served: Any) -> None:
        """`served` holds the columns by which feedback is judged, if not by the live model."""
        frame = frames.from_rows(kind, rows)
        frame = frame.with_columns(pl.lit(value).alias(name) for name, value in served.items())
        if kind == "feedback":
            frame = with_predictions(self.service, project.key, frame)
        put_rows(self.connection, lock_project(self.connection, project.key), kind, frame)

    def _hold(self, which: sa.ColumnElement[bool]) -> list[int]:
        held = sa.select(projects.c.id).select_from(PROJECTS).where(which).order_by(projects.c.id)
        return list(self.connection.scalars(held.with_for_update(of=core.projects, key_share=True)))


@contextmanager
def writing(service: Service) -> Iterator[Transaction]:
    with service.database.write() as connection:
        yield (transaction := Transaction(service, connection))
        if transaction.locked:
            version = sa.select(core.projects.c.version)
            version = version.where(core.projects.c.number == projects.c.project)
            caught_up = projects.update().values(adopted_version=version.scalar_subquery())
            connection.execute(caught_up.where(projects.c.id.in_(transaction.locked)))
    for step in transaction.afterwards:
        step()


def catch_up(service: Service) -> None:
    """Number the users, items and tags that were written through /v1."""
    with service.database.read() as connection:
        behind = connection.scalars(BEHIND).all()
    for project_id in behind:
        with suppress(NotFound), writing(service) as transaction:
            transaction.lock(project_id)


def find_project(connection: sa.Connection, project_id: int) -> sa.Row:
    """`id` is the protocol's, `key` the one under /v1, and `number` the store's."""
    project = connection.execute(_PROJECT.where(projects.c.id == project_id)).one_or_none()
    if project is None:
        raise NotFound(f"There is no project {project_id}.")
    return project


def require_open(project: sa.Row) -> None:
    if project.situation == "CLOSED":
        raise Refusal(f"O projeto {project.id} está encerrado.")


def require_writable(project: sa.Row) -> None:
    require_open(project)
    if not project.visible:
        raise Refusal(f"Project {project.id} must be visible before its items can change.")


def free_key(
    connection: sa.Connection, column: sa.Column[str], wanted: str, *scope: sa.ColumnElement[bool]
) -> str:
    """An id for a new row of the service's, which never takes over one that /v1 made."""
    key, attempt = wanted, 1
    while connection.scalar(sa.select(column).where(column == key, *scope)) is not None:
        attempt += 1
        key = f"{wanted}-{attempt}"
    return key
