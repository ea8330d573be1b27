"""Starting runs, watching them, reading their reports, and comparing them."""

from collections.abc import Iterable
from functools import partial
from typing import Any, Literal

import polars as pl
from fastapi import APIRouter, Response

from equirec.errors import InputError, Option
from equirec.evaluation.figures import Figures
from equirec.groups.specs import spec_for
from equirec.options import as_providers
from equirec.report.documents import by_grouping
from equirec.report.layout import Axis, Chart, Estimate, Headline, Intervals, Page, RowChart
from equirec.report.lists import rerank_page
from equirec.report.result import Report
from equirec.service import runs
from equirec.service.console.rendering import FIELDS, download
from equirec.service.console.visit import PAGE_SIZE, Admin, Visit, Writer, go_to
from equirec.service.rows import BASES, OPTIONS, NewRun
from equirec.service.settings import MAX_PAGE
from equirec.service.store.attributes import as_table
from equirec.service.store.reading import all_rows, list_rows
from equirec.service.store.reports import read_report
from equirec.service.store.runs import Run, list_runs

router = APIRouter(prefix="/console/projects/{project}")
_MOST_OFFERED = 12
_MOST_READ = 10_000
_WITHOUT_ATTRIBUTES = {
    "95-5": "The most active 5% against the rest",
    "clusters:4": "Four clusters of habits",
}
MAX_COMPARED = 6


@router.get("/runs")
def show_runs(visit: Writer) -> Response:
    with visit.reading() as (connection, project):
        page = list_runs(connection, project, PAGE_SIZE, visit.fields.get("cursor"))
    return visit.show("runs", page=page, warnings=warnings_of(visit, page.data))


@router.post("/runs")
def save_schedule(visit: Writer) -> Response:
    with visit.keeping_refusal():
        runs.set_schedule(visit.service, visit.project_id, visit.fields.get("cron"))
        return go_to(visit.url("/runs"))
    return show_runs(visit)


@router.get("/runs/new")
def show_form(visit: Writer) -> Response:
    project = visit.project
    return visit.show(
        "new_run",
        is_ready=project.has_activity,
        groupings=groupings(visit),
        chosen=_chosen(visit),
        recommenders=BASES[project.kind],
        defaults=OPTIONS[project.kind],
        providers=provider_columns(visit) if project.kind == "interactions" else [],
    )


@router.post("/runs/new")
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


@router.get("/runs/{run}")
def show_run(visit: Writer, run: str) -> Response:
    found, report = runs.get_run(visit.service, visit.project_id, run)
    workers = visit.service.count_workers()
    return visit.show("run", run=found, report=report and report.page(), workers=workers)


@router.get("/runs/{run}/report.{form}")
def save_report(visit: Writer, run: str, form: Literal["html", "json"]) -> Response:
    found, report = runs.get_reported_run(visit.service, visit.project_id, run)
    if form == "html":
        return download(report.to_html(), f"report-{found.id}.html", "text/html")
    return download(report.to_json(), f"report-{found.id}.json", "application/json")


@router.post("/runs/{run}/cancel")
def cancel_run(visit: Writer, run: str) -> Response:
    with visit.keeping_refusal():
        runs.cancel_run(visit.service, visit.project_id, run)
        return go_to(visit.url(f"/runs/{run}"))
    return show_run(visit, run)


@router.post("/runs/{run}/activate")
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


def groupings(visit: Visit) -> dict[str, str]:
    """Each grouping, with a few words on its groups: the users' attributes come first."""
    with visit.reading() as (connection, project):
        stored = all_rows(connection, project, "users")
    described = stored.drop_nulls("attributes")
    if len(described) > _MOST_READ:
        described = described.sample(_MOST_READ, seed=0)
    offered = {}
    for column in as_table(described).drop("user"):
        if column.drop_nulls().n_unique() > 1 and (spec := spec_for(column)):
            offered[spec] = (
                _values(column) if spec == column.name else "Cut into ranges of about equal size"
            )
    return dict(list(offered.items())[:_MOST_OFFERED]) | _WITHOUT_ATTRIBUTES


def provider_columns(visit: Visit) -> list[str]:
    """The attributes that the first items have, any of which may name their providers."""
    with visit.reading() as (connection, project):
        rows = list_rows(connection, project, "items", MAX_PAGE).data
    return list(dict.fromkeys(name for row in rows for name in row["attributes"]))[:_MOST_OFFERED]


def _values(column: pl.Series) -> str:
    values = column.drop_nulls().unique().sort()
    return ", ".join(values.head(4)) + (f" and {len(values) - 4} more" if len(values) > 4 else "")


@router.get("/compare")
def compare_runs(visit: Writer) -> Response:
    with visit.keeping_refusal():
        chosen = dict.fromkeys(visit.request.query_params.getlist("run"))
        if not 2 <= len(chosen) <= MAX_COMPARED:
            raise InputError(f"Tick from 2 to {MAX_COMPARED} finished runs to compare them.")
        found = [runs.get_run(visit.service, visit.project_id, run_id) for run_id in chosen]
        compared = [(run, report.document) for run, report in found if report]
        if len(compared) < len(found):
            raise InputError("Only runs that have succeeded can be compared.")
        compared.sort(key=lambda pair: pair[0].number)
        differing = _differing(compared)
        show = partial(visit.show, "comparison", compared=compared, differing=differing)
        if visit.project.kind == "interactions":
            pages = [(run, Report(document).page()) for run, document in compared]
            tiles = {run.id: _tiles(run, page, differing) for run, page in pages}
            return show(pages=pages, tiles=tiles)
        specs = dict.fromkeys(spec for run, _ in compared for spec in run.specs)
        return show(groupings={spec: _grouping(spec, compared) for spec in specs})
    return show_runs(visit)


def _differing(compared: list[tuple[Run, Figures]]) -> list[str]:
    """The options on which the runs disagree; and `data`, if they saw different rows."""
    facts = [run.options | {"data": document["data"]} for run, document in compared]
    names = dict.fromkeys(name for fact in facts for name in fact)
    return [name for name in names if any(fact.get(name) != facts[0].get(name) for fact in facts)]


def _tiles(run: Run, page: Page, differing: list[str]) -> dict[str, Headline]:
    """Its figures, under labels that two runs share only if they measure the same thing."""
    providers = run.options.get("providers") or "item"
    tiles = {}
    for tile in page.headlines:
        is_count = tile.label.endswith(("below target", "Never shown"))
        terms = [f"by {providers if isinstance(providers, str) else providers[0]}"] * is_count
        if "target" in differing and (is_count or tile.label.startswith("Shortfall")):
            terms.append(f"due {FIELDS['target']['choices'][run.options['target']]}")
        terms += [f"in lists of {run.options['n']}"] * ("n" in differing)
        tiles[", ".join([tile.label, *terms])] = tile
    return tiles


def _grouping(spec: str, compared: list[tuple[Run, Figures]]) -> dict[str, Any]:
    """The runs that have this grouping, each with its part of its report."""
    parts = [(run, by_grouping(document)[spec]) for run, document in compared if spec in run.specs]
    sizes = [_sizes(part) for _, part in parts]
    is_regrouped = any(each != sizes[0] for each in sizes)
    return {"parts": parts, "is_regrouped": is_regrouped, "charts": _charts(parts)}


def _sizes(part: Figures) -> dict[str, int]:
    """In sample, which has nearly every user whichever ratings were held out."""
    return {name: group["users"] for name, group in part["in_sample"]["base"]["groups"].items()}


def _charts(compared: list[tuple[Run, Figures]]) -> list[Chart]:
    names = [f"{run.id[:8]} {run.options['recommender']}" for run, _ in compared]
    gaps: dict[str, list[Estimate]] = {}
    errors: dict[str, list[Estimate]] = {}
    for variant in ("base", "fair"):
        blocks = [part["held_out"][variant] for _, part in compared]
        found = (block["gap"] or {} for block in blocks)
        gaps[variant] = [(gap.get("percent"), gap.get("interval")) for gap in found]
        errors[variant] = [(block["rmse"], [block["rmse"]] * 2) for block in blocks]
    of_gaps = Intervals(Axis("Gap between groups", unit="%"), gaps, 0)
    return [
        RowChart(names, [of_gaps], "Left is more equal. The lines are 95% intervals."),
        RowChart(names, [Intervals(Axis("Overall error, RMSE"), errors)], "Left is more accurate."),
    ]
