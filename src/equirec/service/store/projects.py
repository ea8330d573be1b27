"""Projects. Writers to one project take turns, by locking its row."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from equirec.service.errors import Conflict, NotFound
from equirec.service.store import tables
from equirec.service.store.paging import Page, page_of
from equirec.service.store.scrubbing import ask_for_scrub
from equirec.service.store.tables import projects

Kind = Literal["users", "items", "ratings", "feedback", "events"]
ProjectKind = Literal["ratings", "interactions"]

# Built once, since every request runs one of them.
_WANTED = projects.c.id == sa.bindparam("wanted")
_SELECT = projects.select().where(_WANTED)
_LOCK = projects.update().where(_WANTED).values(version=projects.c.version + 1).returning(projects)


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
    is_synthetic: bool | None
    """Whether it was loaded with the sample."""
    last_deletion: int
    previous_run: str | None
    kind: ProjectKind
    n_ratings: int
    n_feedback: int
    n_events: int
    last_erasure: int
    last_spelling: int
    positive: str | None
    negative: str | None
    goal: str | None
    min_rating: float | None
    variant: Literal["fair", "base"]
    keep_days: int
    lost_lists: int
    cron: str | None
    next_run: datetime | None

    @property
    def tables(self) -> tuple[Kind, ...]:
        """The kinds of row that it holds, with what it learns from first."""
        if self.kind == "ratings":
            return "ratings", "users", "items", "feedback"
        return "events", "users", "items"

    @property
    def has_activity(self) -> bool:
        return bool(self.n_ratings or self.n_feedback or self.n_events)

    def require(self, kind: Kind) -> None:
        if kind not in self.tables:
            raise Conflict(
                f"The project {self.id!r} is one of {self.kind}, so it has {self.tables[0]} and "
                f"no {kind}."
            )

    @property
    def stamps(self) -> dict[str, int]:
        """The columns that every row of a write has, once the project is locked."""
        return {"project": self.number, "version": self.version}

    @property
    def scale(self) -> tuple[float, float] | None:
        return None if self.low is None or self.high is None else (self.low, self.high)


def create_project(
    connection: sa.Connection,
    project_id: str,
    scale: Sequence[float] | None = None,
    name: str | None = None,
    kind: ProjectKind = "ratings",
    **settings: Any,
) -> Project:
    low, high = scale or (None, None)
    values = {"id": project_id, "name": name, "low": low, "high": high, "created_at": tables.now()}
    try:
        connection.execute(projects.insert().values(**values, **settings, kind=kind))
    except sa.exc.IntegrityError:
        raise Conflict(f"The project {project_id!r} exists already.") from None
    return get_project(connection, project_id)


def get_project(connection: sa.Connection, project_id: str) -> Project:
    return _one(connection, _SELECT, project_id)


def lock_project(connection: sa.Connection, project_id: str, **changes: Any) -> Project:
    """Wait for the project's other writers, raise its version, and set the columns `changes`."""
    return _one(connection, _LOCK.values(changes) if changes else _LOCK, project_id)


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
    for table in (*tables.ACTIVITY, *tables.LOG):
        connection.execute(table.delete().where(table.c.project == number))
    connection.execute(projects.delete().where(projects.c.number == number))
    ask_for_scrub(connection)
    return number


def empty_project(connection: sa.Connection, project_id: str) -> int:
    """Delete its rows, runs and models, and return its number."""
    unset: Any = dict.fromkeys(("live_run", "previous_run", "is_synthetic", "cron", "next_run"))
    unset |= {"variant": "fair", "lost_lists": 0}
    unset |= {f"n_{table.name}": 0 for table in tables.ACTIVITY}
    number = lock_project(connection, project_id, **unset).number
    for table in reversed(tables.metadata.sorted_tables):
        if "project" in table.c and table is not tables.keys:
            connection.execute(table.delete().filter_by(project=number))
    ask_for_scrub(connection)
    return number


def no_project(project_id: str) -> NotFound:
    return NotFound(f"There is no project {project_id!r}.")


def _one(connection: sa.Connection, statement: sa.Executable, project_id: str) -> Project:
    row = connection.execute(statement, {"wanted": project_id}).one_or_none()
    if row is None:
        raise no_project(project_id)
    return Project(**row._asdict())
