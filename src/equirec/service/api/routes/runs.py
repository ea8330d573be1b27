"""Routes for runs, and for fairness on the feedback that came in."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse

from equirec.service.api import replies
from equirec.service.api.callers import Administered, Cursor, Limit, TheService, Writable
from equirec.service.fairness import of_lists, of_ratings
from equirec.service.fairness.measuring import measure
from equirec.service.fairness.slices import Period
from equirec.service.jobs import runs
from equirec.service.rows import NewRun, Specs
from equirec.service.store import runs as stored

REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"

router = APIRouter(prefix="/v1/projects/{project}", tags=["runs"])


@router.post("/runs", status_code=202, response_model=replies.Run)
def start_run(
    service: TheService,
    project_id: Writable,
    new: NewRun,  # type: ignore[valid-type]
    response: Response,
) -> Any:
    """Train in the background, on the rows that are there when it starts."""
    run = runs.start_run(service, project_id, new)
    response.headers["Location"] = f"/v1/projects/{project_id}/runs/{run.id}"
    return run


@router.get("/runs", response_model=replies.Page[replies.Run])
def list_runs(
    service: TheService, project_id: Writable, limit: Limit = 100, cursor: Cursor = None
) -> Any:
    """The newest first."""
    with service.reading(project_id) as (connection, project):
        return stored.list_runs(connection, project, limit, cursor)


@router.get("/runs/{run}", response_model=replies.ReportedRun)
def read_run(service: TheService, project_id: Writable, run: str) -> Any:
    found, report = runs.get_run(service, project_id, run)
    return vars(found) | {"report": report and report.to_dict()}


@router.get("/runs/{run}/report", response_class=HTMLResponse)
def read_report(service: TheService, project_id: Writable, run: str) -> HTMLResponse:
    """The report as one page that needs no other file."""
    _, report = runs.get_reported_run(service, project_id, run)
    return HTMLResponse(report.to_html(), headers={"Content-Security-Policy": REPORT_POLICY})


@router.post("/runs/{run}/cancel", response_model=replies.Run)
def cancel_run(service: TheService, project_id: Writable, run: str) -> Any:
    return runs.cancel_run(service, project_id, run)


@router.post("/runs/{run}/activate", response_model=replies.Run)
def activate_run(service: TheService, project_id: Administered, run: str) -> Any:
    """Make a held run live, or go back to an earlier one."""
    return runs.activate_run(service, project_id, run)


@router.get("/fairness")
def read_fairness(
    service: TheService,
    project_id: Writable,
    group: Annotated[
        Specs,
        Query(default_factory=list, description="Can be repeated. By default, the live run's."),
    ],
    period: Period = "day",
) -> of_ratings.Fairness | of_lists.ListFairness:
    """The predictions, or the lists, that were live when each feedback or event came."""
    return measure(service, project_id, group, period)
