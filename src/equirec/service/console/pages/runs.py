"""Starting runs, watching them, and reading their reports."""

from collections.abc import Iterable
from typing import Literal

from fastapi import APIRouter, Response

from equirec.errors import InputError, Option
from equirec.options import as_providers
from equirec.report.lists import rerank_page
from equirec.service.api.metrics import count_workers
from equirec.service.console.groupings import groupings, provider_columns
from equirec.service.console.rendering import download
from equirec.service.console.visit import PAGE_SIZE, Admin, Writer, go_to
from equirec.service.jobs import runs
from equirec.service.kinds import BASES, OPTIONS
from equirec.service.rows import NewRun
from equirec.service.store.reading import has_activity
from equirec.service.store.results.reports import read_report
from equirec.service.store.runs import Run, list_runs

router = APIRouter(prefix="/console/projects/{project}/runs")


@router.get("")
def show_runs(visit: Writer) -> Response:
    with visit.reading() as (connection, project):
        page = list_runs(connection, project, PAGE_SIZE, visit.fields.get("cursor"))
    return visit.show("runs", page=page, warnings=warnings_of(visit, page.data))


@router.get("/new")
def show_form(visit: Writer) -> Response:
    with visit.reading() as (connection, project):
        is_ready = has_activity(connection, project)
    return visit.show(
        "new_run",
        is_ready=is_ready,
        groupings=groupings(visit),
        chosen=_chosen(visit),
        recommenders=BASES[project.kind],
        defaults=OPTIONS[project.kind],
        providers=provider_columns(visit) if project.kind == "interactions" else [],
    )


@router.post("/new")
def start_run(visit: Writer) -> Response:
    with visit.keeping_refusal():
        specs = _chosen(visit)
        if not specs and visit.project.kind == "ratings":
            raise InputError("Tick a grouping, or type one under ", Option("group"), ".")
        given = {"providers": as_providers(visit.several("providers")), "floors": _floors(visit)}
        given = {name: each for name, each in given.items() if each}
        new = visit.parse(NewRun, group=specs, activate="hold" not in visit.fields, **given)
        run = runs.start_run(visit.service, visit.project_id, new)
        return go_to(visit.url(f"/runs/{run.id}"))
    return show_form(visit)


@router.get("/{run}")
def show_run(visit: Writer, run: str) -> Response:
    found, report = runs.get_run(visit.service, visit.project_id, run)
    with visit.service.database.read() as connection:
        workers = count_workers(visit.service, connection)
    return visit.show("run", run=found, report=report and report.page(), workers=workers)


@router.get("/{run}/report.{form}")
def save_report(visit: Writer, run: str, form: Literal["html", "json"]) -> Response:
    found, report = runs.get_reported_run(visit.service, visit.project_id, run)
    if form == "html":
        return download(report.to_html(), f"report-{found.id}.html", "text/html")
    return download(report.to_json(), f"report-{found.id}.json", "application/json")


@router.post("/{run}/cancel")
def cancel_run(visit: Writer, run: str) -> Response:
    with visit.keeping_refusal():
        runs.cancel_run(visit.service, visit.project_id, run)
        return go_to(visit.url(f"/runs/{run}"))
    return show_run(visit, run)


@router.post("/{run}/activate")
def activate_run(visit: Admin, run: str) -> Response:
    with visit.keeping_refusal():
        runs.activate_run(visit.service, visit.project_id, run)
        return go_to(visit.url(f"/runs/{run}", done="activated"))
    return show_run(visit, run)


def warnings_of(visit: Writer, listed: Iterable[Run]) -> dict[str, list[str]]:
    """For each run on interactions, the harm that its verdict leaves out."""
    if visit.project.kind != "interactions":
        return {}
    with visit.service.database.read() as connection:
        reports = {run.id: read_report(connection, run.id) for run in listed}
    return {run: rerank_page.warnings(each.document) for run, each in reports.items() if each}


def _floors(visit: Writer) -> dict[str, str]:
    parts = [text.rpartition(":") for text in visit.several("floors")]
    if not all(name for name, _, _ in parts):
        raise InputError("Write each of the ", Option("floors"), " like size=small:25%.")
    return {name.strip(): least.removesuffix("%").strip() for name, _, least in parts}


def _chosen(visit: Writer) -> list[str]:
    ticked = (spec for spec in visit.sent.getlist("group") if spec)
    return list(dict.fromkeys([*ticked, *visit.several("other_group")]))
