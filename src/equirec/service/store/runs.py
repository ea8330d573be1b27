"""Runs, and the users who were deleted while one was in progress."""

import secrets
from dataclasses import asdict, dataclass, fields
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from equirec.errors import EquirecError
from equirec.options import as_specs
from equirec.service.errors import Conflict, NotFound
from equirec.service.settings import MAX_UNFINISHED_RUNS
from equirec.service.store.models import HAS_MODEL
from equirec.service.store.paging import Page, count, page_of
from equirec.service.store.projects import Project, lock_project
from equirec.service.store.scrubbing import ask_for_scrub
from equirec.service.store.tables import erasures, now, projects, runs

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED = ("queued", "running")

ON_DELETED_USER = EquirecError("Its message is gone, as it may have named a user who was deleted.")


@dataclass(frozen=True)
class Run:
    """`held` says why it did not go live by itself. `revision` rises as users leave its model."""

    number: int
    id: str
    project: str
    options: dict[str, Any]
    activate: bool
    status: Status
    stage: str | None
    progress: float
    attempt: int
    error: EquirecError | None
    held: str | None
    verdict: str | None
    ratings: int | None
    data_version: int | None
    revision: int
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    live: bool
    has_model: bool

    @property
    def specs(self) -> list[str]:
        """Its groupings."""
        return as_specs(self.options["group"]) if self.options["group"] else []

    @property
    def aims(self) -> dict[str, set[str]]:
        """Whom it is fair to, under the words that name each kind."""
        providers = self.options.get("providers") or []
        return {
            "grouping by": set(self.specs),
            "providers by": {providers} if isinstance(providers, str) else set(providers),
            "floor for": set(self.options.get("floors") or ()),
        }


_COLUMNS: dict[str, Any] = dict(runs.c.items()) | {
    "project": projects.c.id,
    "live": sa.func.coalesce(projects.c.live_run, "") == runs.c.id,
    "has_model": HAS_MODEL,
}
_RUNS = sa.select(*(_COLUMNS[field.name].label(field.name) for field in fields(Run)))
_RUNS = _RUNS.select_from(runs.join(projects))
_ONE = _RUNS.where(runs.c.id == sa.bindparam("wanted"))


def count_unfinished(connection: sa.Connection, project: Project) -> int:
    waiting = runs.select().where(runs.c.project == project.number, runs.c.status.in_(UNFINISHED))
    return count(connection, waiting)


def create_run(connection: sa.Connection, project: Project, options: Any, activate: bool) -> Run:
    if count_unfinished(connection, project) >= MAX_UNFINISHED_RUNS:
        raise Conflict(f"{MAX_UNFINISHED_RUNS} runs are unfinished. Wait for one, or cancel it.")
    run_id = secrets.token_hex(8)
    row = {"id": run_id, "project": project.number, "options": asdict(options)}
    connection.execute(
        runs.insert().values(**row, activate=activate, status="queued", created_at=now())
    )
    return get_run(connection, run_id)


def get_run(connection: sa.Connection, run_id: str, project_id: str | None = None) -> Run:
    row = connection.execute(_ONE, {"wanted": run_id}).one_or_none()
    if row is None or project_id not in (None, row.project):
        raise NotFound(f"There is no run {run_id!r}.")
    return Run(**row._asdict())


def lock_run(connection: sa.Connection, run_id: str, project_id: str | None = None) -> Run:
    """The run, as it is once its project's other writers are done."""
    lock_project(connection, project_id or get_run(connection, run_id).project)
    return get_run(connection, run_id, project_id)


def list_runs(
    connection: sa.Connection, project: Project, limit: int, cursor: str | None = None
) -> Page:
    """The newest first."""
    query = _RUNS.where(runs.c.project == project.number).order_by(runs.c.number.desc())
    return page_of(connection, query, (int,), limit, cursor, Run)


def update_run(connection: sa.Connection, run_id: str, **changes: Any) -> None:
    connection.execute(runs.update().where(runs.c.id == run_id).values(changes))


def hold_unfinished(connection: sa.Connection, project: Project, reason: str) -> None:
    unfinished = runs.c.project == project.number, runs.c.status.in_(UNFINISHED)
    connection.execute(runs.update().where(*unfinished).values(held=reason))


def note_progress(connection: sa.Connection, run_id: str, stage: str, done: float) -> None:
    running = runs.update().where(runs.c.id == run_id, runs.c.status == "running")
    connection.execute(running.values(stage=stage, progress=float(done)))


def end_run(connection: sa.Connection, run_id: str, status: Status, **changes: Any) -> None:
    ended = {"status": status, "stage": None, "held": None, "finished_at": now()}
    update_run(connection, run_id, **ended | changes)
    drop_erasures(connection, run_id)


def drop_errors(connection: sa.Connection, project: Project) -> None:
    """A message about bad data quotes it, in any form, so none outlives an erasure."""
    failed = runs.update().filter_by(project=project.number, status="failed")
    connection.execute(failed.where(runs.c.error != ON_DELETED_USER).values(error=ON_DELETED_USER))


def pending_erasures(connection: sa.Connection, run_id: str) -> set[str]:
    return set(connection.scalars(sa.select(erasures.c.user).where(erasures.c.run == run_id)))


def drop_erasures(connection: sa.Connection, run_id: str) -> None:
    if connection.execute(erasures.delete().where(erasures.c.run == run_id)).rowcount:
        ask_for_scrub(connection)
