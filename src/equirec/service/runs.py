"""Starting, scheduling, cancelling and activating runs."""

from contextlib import suppress
from datetime import datetime

import sqlalchemy as sa
from croniter import CroniterError, croniter
from pydantic import BaseModel

from equirec.errors import EquirecError
from equirec.report.result import Report
from equirec.service.core import Service
from equirec.service.errors import Conflict, NotFound, invalid_field, log
from equirec.service.rows import options_for
from equirec.service.store import runs
from equirec.service.store.projects import Project, lock_project, make_live
from equirec.service.store.reports import read_report
from equirec.service.store.runs import Run
from equirec.service.store.tables import now, projects
from equirec.service.store.writing import stamp


def start_run(service: Service, project_id: str, new: BaseModel) -> Run:
    """`new` is a `NewRun`."""
    with service.writing(project_id) as (connection, project):
        return _enqueue(service, connection, project, new.model_dump(exclude_unset=True))


def _enqueue(service: Service, connection: sa.Connection, project: Project, given: dict) -> Run:
    """`given` has the fields of a `NewRun` that were set."""
    activate = given.pop("activate", True)
    if given.pop("repeat", None):
        if project.live_run is None:
            raise Conflict(f"The project {project.id!r} has no live run to repeat.")
        given = runs.get_run(connection, project.live_run).options | given
    options = options_for(project.kind, given)
    if not project.has_activity:
        lacking = project.tables[0]
        raise Conflict(f"The project {project.id!r} has no {lacking} yet. Upload some first.")
    run = runs.create_run(connection, project, options, activate)
    service.queue.add(connection, run.id)
    return run


def set_schedule(service: Service, project_id: str, cron: str | None) -> Project:
    """None ends it."""
    try:
        next_run = None if cron is None else _next_time(cron)
    except CroniterError:
        remedy = "write five fields, such as `0 3 * * *` for 03:00 UTC"
        raise invalid_field("cron", remedy) from None
    with service.database.write() as connection:
        return lock_project(connection, project_id, cron=cron, next_run=next_run)


def start_due_runs(service: Service) -> None:
    """Any worker may: one takes each time. Times that were missed, or find a run unfinished,
    do not pile up.
    """
    with service.database.autocommit() as connection:
        due = connection.scalars(sa.select(projects.c.id).where(projects.c.next_run <= now())).all()
    for project_id in due:
        with suppress(NotFound), service.writing(project_id) as (connection, project):
            if project.cron and project.next_run and project.next_run <= now():
                lock_project(connection, project_id, next_run=_next_time(project.cron))
                try:
                    if not runs.count_unfinished(connection, project):
                        _enqueue(service, connection, project, {"repeat": "live"})
                except EquirecError as error:
                    log.warning("project=%s skipped its schedule: %s", project_id, error)


def _next_time(cron: str) -> datetime:
    return croniter(cron, now(), second_at_beginning=True).get_next(datetime)


def cancel_run(service: Service, project_id: str, run_id: str) -> Run:
    """It is cancelled at once; its worker lets go at the next report of progress."""
    with service.database.write() as connection:
        run = runs.lock_run(connection, run_id, project_id)
        if run.status in runs.UNFINISHED:
            runs.end_run(connection, run_id, "cancelled")
        elif run.status != "cancelled":
            raise Conflict(f"The run has {run.status} already.")
        return runs.get_run(connection, run_id)


def activate_run(service: Service, project_id: str, run_id: str) -> Run:
    """Serve from this run's model, and let no run that is under way replace it."""
    with service.writing(project_id) as (connection, project):
        require_model(runs.get_run(connection, run_id, project_id))
        go_live(connection, project, run_id)
        return runs.get_run(connection, run_id)


def require_model(run: Run) -> Run:
    if run.status != "succeeded":
        raise Conflict(f"The run's status is {run.status!r}, so it has no model.")
    if not run.has_model:
        raise Conflict("This run's model is no longer kept. Start a run with its options.")
    return run


def go_live(
    connection: sa.Connection, project: Project, run_id: str, variant: str = "fair"
) -> None:
    """At an admin's word, in a locked project."""
    make_live(connection, project, run_id)
    stamp(connection, lock_project(connection, project.id, variant=variant), "items_version")
    runs.hold_unfinished(connection, project, "An admin made another run live meanwhile.")
    runs.update_run(connection, run_id, held=None)


def get_run(service: Service, project_id: str, run_id: str) -> tuple[Run, Report | None]:
    """A run, and its report once it has succeeded."""
    with service.database.read() as connection:
        return runs.get_run(connection, run_id, project_id), read_report(connection, run_id)


def get_reported_run(service: Service, project_id: str, run_id: str) -> tuple[Run, Report]:
    run, report = get_run(service, project_id, run_id)
    if report is None:
        raise Conflict(f"The run's status is {run.status!r}, so it has no report.")
    return run, report
