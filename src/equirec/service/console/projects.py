"""The list of projects, and each one's overview."""

from urllib.parse import quote

from fastapi import APIRouter, Response

from equirec.errors import InputError, Option
from equirec.service import access, runs
from equirec.service.console import sample
from equirec.service.console.runs import warnings_of
from equirec.service.console.visit import PAGE_SIZE, Admin, Reader, Writer, go_to
from equirec.service.data import erasure
from equirec.service.errors import Conflict
from equirec.service.rows import NewProject
from equirec.service.store import projects
from equirec.service.store.reading import count_rows
from equirec.service.store.runs import list_runs

router = APIRouter(prefix="/console/projects")


@router.get("")
def show_projects(visit: Reader) -> Response:
    if wanted := visit.caller.project or visit.fields.get("open"):
        return go_to(f"/console/projects/{quote(wanted, safe='')}")
    if not visit.holds("write"):
        return visit.show("open_project")
    with visit.service.database.read() as connection:
        page = projects.list_projects(connection, PAGE_SIZE, visit.fields.get("cursor"))
    return visit.show("projects", page=page)


@router.post("")
def create_project(visit: Admin) -> Response:
    access.authorize(visit.caller, "admin", None)
    with visit.keeping_refusal():
        scale = [visit.fields[end] for end in ("low", "high") if end in visit.fields]
        if len(scale) == 1:
            raise InputError("Give both ", Option("low"), " and ", Option("high"), ", or neither.")
        new = visit.parse(NewProject, scale=scale or None)
        with visit.service.database.write() as connection:
            projects.create_project(connection, new.id, **new.model_dump(exclude={"id"}))
        return go_to(f"/console/projects/{new.id}")
    return show_projects(visit)


@router.get("/{project}")
def show_overview(visit: Reader) -> Response:
    if not visit.holds("write"):
        return go_to(visit.url("/lists"))
    with visit.reading() as (connection, project):
        counts = count_rows(connection, project)
        recent = list_runs(connection, project, 5)
    live = report = None
    if project.live_run:
        live, report = runs.get_run(visit.service, project.id, project.live_run)
    return visit.show(
        "overview",
        project=project,
        counts=counts,
        recent=recent,
        warnings=warnings_of(visit, recent.data),
        live=live,
        report=report and report.page(),
    )


@router.post("/{project}/sample")
def load_sample(visit: Writer) -> Response:
    with visit.keeping_refusal():
        sample.load_sample(visit.service, visit.project_id)
        return go_to(visit.url(done="sample"))
    return show_overview(visit)


@router.post("/{project}/empty")
def empty_project(visit: Admin) -> Response:
    return _delete(visit, visit.url(done="emptied"), keep_empty=True)


@router.post("/{project}/delete")
def delete_project(visit: Admin) -> Response:
    return _delete(visit, "/console/projects?done=deleted", keep_empty=False)


def _delete(visit: Admin, then: str, keep_empty: bool) -> Response:
    with visit.keeping_refusal():
        if visit.fields.get("confirmation") != visit.project_id:
            raise Conflict(f"Nothing was deleted. To confirm, type {visit.project_id!r}.")
        erasure.delete_project(visit.service, visit.project_id, keep_empty=keep_empty)
        return go_to(then)
    return show_overview(visit)
