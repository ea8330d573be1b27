"""Starting, cancelling and activating runs."""

from pydantic import BaseModel

from equirec.report.result import Report
from equirec.service.core import Service
from equirec.service.errors import Conflict
from equirec.service.rows import options_for
from equirec.service.store import runs
from equirec.service.store.projects import get_project, lock_project, make_live
from equirec.service.store.reports import read_report
from equirec.service.store.runs import Run


def start_run(service: Service, project_id: str, new: BaseModel) -> Run:
    """`new` is a `NewRun`."""
    given = new.model_dump(exclude_unset=True)
    activate = given.pop("activate", True)
    with service.database.write() as connection:
        project = lock_project(connection, project_id)
        options = options_for(project.kind, given)
        if not project.has_activity:
            raise Conflict(
                f"The project {project_id!r} has no {project.tables[0]} yet. Upload some first."
            )
        run = runs.create_run(connection, project, options, activate)
        service.queue.add(connection, run.id)
    return run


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
    with service.database.write() as connection:
        run = runs.lock_run(connection, run_id, project_id)
        if run.status != "succeeded":
            raise Conflict(f"The run's status is {run.status!r}, so it has no model.")
        if not run.has_model:
            raise Conflict("This run's model is no longer kept. Start a run with its options.")
        project = make_live(connection, get_project(connection, project_id), run_id)
        runs.hold_unfinished(connection, project, "An admin made another run live meanwhile.")
        runs.update_run(connection, run_id, held=None)
        return runs.get_run(connection, run_id)


def get_run(service: Service, project_id: str, run_id: str) -> tuple[Run, Report | None]:
    """A run, and its report once it has succeeded."""
    with service.database.read() as connection:
        return runs.get_run(connection, run_id, project_id), read_report(connection, run_id)


def get_reported_run(service: Service, project_id: str, run_id: str) -> tuple[Run, Report]:
    run, report = get_run(service, project_id, run_id)
    if report is None:
        raise Conflict(f"The run's status is {run.status!r}, so it has no report.")
    return run, report
