"""Deleting rows and projects. A user leaves stored models and reports too."""

from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from equirec.report.result import Report
from equirec.service.core import Service
from equirec.service.errors import NotFound
from equirec.service.models import open_model
from equirec.service.store import projects, runs, tables, writing
from equirec.service.store.projects import Kind
from equirec.service.store.reading import batches, stored_users


def delete_row(service: Service, project_id: str, kind: Kind, **key: Any) -> None:
    if kind == "users":
        delete_user(service, project_id, **key)
        return
    with service.database.write() as connection:
        if kind == "items":
            writing.delete_item(connection, project_id, **key)
        else:
            writing.delete_rating(connection, project_id, kind, **key)


def delete_user(service: Service, project_id: str, user: str) -> None:
    """On return, nothing stored holds the user. After a crash midway, a worker finishes it."""
    if not delete_users(service, project_id, [user]):
        raise NotFound("The project's users have no such row.")


def delete_users(service: Service, project_id: str, users: list[str]) -> int:
    """Delete those who exist, and count them. Each model is rewritten once for all of them."""
    with service.database.write() as connection:
        found = stored_users(connection, projects.lock_project(connection, project_id), users)
        for user in found:
            writing.delete_user(connection, project_id, user)
    # Also for nobody, so that a retry finishes what an earlier request left.
    scrub_runs(service, project_id)
    service.database.flush_deleted()
    return len(found)


def delete_project(service: Service, project_id: str, *, keep_empty: bool = False) -> None:
    """With `keep_empty`, its rows, runs and models go, and the project and its keys stay."""
    delete = projects.empty_project if keep_empty else projects.delete_project
    with service.database.write() as connection:
        number = delete(connection, project_id)
    service.live.forget(number)
    service.database.flush_deleted()


def scrub_runs(service: Service, project_id: str | None = None) -> bool:
    """Take deleted users out of finished runs, and say if there were any.

    A run in flight does so itself, before it stores anything.
    """
    waiting = sa.select(tables.runs.c.id, tables.projects.c.id).join(tables.projects)
    waiting = waiting.where(
        tables.runs.c.status == "succeeded", tables.runs.c.id.in_(sa.select(tables.erasures.c.run))
    )
    if project_id is not None:
        waiting = waiting.where(tables.projects.c.id == project_id)
    with service.database.read() as connection:
        found = connection.execute(waiting).all()
    untouched: dict[str, list[str]] = {}
    for run_id, owner in found:
        # One at a time in a project, so that deletions that arrive together share the work.
        with service.scrubbing[owner], suppress(NotFound):
            while not _scrub(service, run_id, untouched):
                pass
    if untouched:
        with service.database.write() as connection:
            for run_id, users in untouched.items():
                _drop_notes(connection, run_id, users)
    return bool(found)


def _scrub(service: Service, run_id: str, untouched: dict[str, list[str]]) -> bool:
    """The work is done outside the lock; it is false if another process got there first.

    A run that holds nothing of these users is not written, but added to `untouched`.
    """
    with service.database.read() as connection:
        users = sorted(runs.pending_erasures(connection, run_id))
        if not users:
            return True
        revision = runs.get_run(connection, run_id).revision
        document: Any = runs.read_report(connection, run_id)
        content = runs.read_model(connection, run_id)
    stored, document = document, Report(document).without_users(users).document
    if not content and document == stored:
        untouched[run_id] = users
        return True
    content = content and open_model(content).without_users(users).to_bytes()
    with service.database.write() as connection:
        run = runs.lock_run(connection, run_id)
        if run.revision != revision:
            return False
        if run.has_model:
            runs.write_model(connection, run_id, content)
        runs.update_run(connection, run_id, report=document, revision=revision + 1)
        _drop_notes(connection, run_id, users)
    return True


def _drop_notes(connection: sa.Connection, run_id: str, users: list[str]) -> None:
    notes = tables.erasures
    for batch in batches(users):
        connection.execute(notes.delete().where(notes.c.run == run_id, notes.c.user.in_(batch)))
