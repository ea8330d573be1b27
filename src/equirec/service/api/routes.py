"""The routes of /v1, and those for operators: thin, over the operations of the service."""

import re
from functools import partial
from typing import Annotated, Any, Literal

import polars as pl
from anyio import to_thread
from fastapi import APIRouter, Body, Depends, HTTPException, Query, Request, Response, params
from fastapi.dependencies.utils import get_flat_params
from fastapi.responses import HTMLResponse, PlainTextResponse, StreamingResponse
from starlette.datastructures import UploadFile

from equirec import __version__
from equirec.data.events import EventTypes
from equirec.errors import InputError
from equirec.reading.loading import Upload
from equirec.service import access, answers, experiments, fairness, rows, runs
from equirec.service.api import fast_path, schemas
from equirec.service.api.callers import (
    Administered,
    Caller,
    Cursor,
    Limit,
    Listable,
    Readable,
    TheService,
    Uploadable,
    Writable,
    address_of,
    secret_of,
)
from equirec.service.api.edge import allow_upload
from equirec.service.api.problems import FULL
from equirec.service.api.schemas import Health, upload_body
from equirec.service.core import Service
from equirec.service.data import erasure, exports, impressions, uploads
from equirec.service.errors import NotFound
from equirec.service.fairness import of_lists, of_ratings
from equirec.service.rows import Id, ImpressionRow, Label, ListQuery, ListRequest, Pair
from equirec.service.settings import MAX_ERASED, MAX_PAIRS
from equirec.service.store import keys, projects, reading
from equirec.service.store import runs as stored
from equirec.service.store.ids import stored_id
from equirec.service.store.projects import Kind


async def _known_parameters(request: Request) -> None:
    """A misspelt or repeated one would be passed over, and the reply would look right."""
    if given := request.query_params:
        fields = get_flat_params(request.scope["route"].dependant)
        queried = (field for field in fields if not isinstance(field.field_info, params.Path))
        rows.require_once(given, {field.alias: field.field_info.annotation for field in queried})


_Router = partial(APIRouter, dependencies=[Depends(_known_parameters)])
_serving = _Router(tags=["serving"])
_projects = _Router(prefix="/v1/projects", tags=["projects"])
_data = _Router(prefix="/v1/projects/{project}", tags=["data"])
_runs = _Router(prefix="/v1/projects/{project}", tags=["runs"])
_keys = _Router(prefix="/v1/keys", tags=["keys"])
_monitoring = _Router(prefix="/v1/projects/{project}", tags=["monitoring"])
_operations = APIRouter(tags=["operations"])
ROUTERS = _serving, _projects, _data, _runs, _monitoring, _keys, _operations
_JSON_ROWS = re.compile(rb"\s*\[\s*[{\]]")
_OR_CSV: Any = {200: {"content": {"text/csv": {}}}}
_REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


# For the OpenAPI document: `FastPath` gives the same answer before a request gets here.
@_serving.get(fast_path.LIST_PATH, response_model=schemas.Recommendations)
async def read_recommendations(
    request: Request, project_id: Listable, user: str, query: Annotated[ListQuery, Query()]
) -> Response:
    """The user's list. It leaves out what they have had, and what is gone or unavailable."""
    return await fast_path.answer_list(request)


@_serving.post("/v1/projects/{project}/recommendations", response_model=schemas.Recommendations)
def recommend(
    service: TheService, project_id: Readable, key: Caller, asked: ListRequest
) -> Response:
    """A list for any page: for a user or a visitor, beside a product or a basket, with rules."""
    return _list(service, project_id, key, asked)


@_serving.get(
    "/v1/projects/{project}/items/{item:id}/similar", response_model=schemas.Recommendations
)
def read_similar(
    service: TheService,
    project_id: Readable,
    key: Caller,
    item: str,
    query: Annotated[ListQuery, Query()],
) -> Response:
    """The items that go with this one."""
    live = service.live_model(project_id)
    if live.model.trained.catalogue.item_positions[stored_id(item)] < 0:
        raise NotFound(f"The live model has no item {item!r}.")
    return _list(service, project_id, key, query.of(like=(item,)))


@_serving.post("/v1/projects/{project}/predictions", response_model=schemas.Predictions)
def predict(
    service: TheService,
    project_id: Readable,
    key: Caller,
    pairs: Annotated[
        list[Pair], Body(max_length=MAX_PAIRS, examples=[[{"user": "7", "item": "42"}]])
    ],
) -> Response:
    """One row for each pair, in order."""
    frame = pl.DataFrame(pairs, schema={"user": pl.String, "item": pl.String})
    reply = answers.predict(service, project_id, frame)
    return Response(reply.to_json(access.holds(key, "write")), media_type="application/json")


@_serving.post("/v1/projects/{project}/rerank", response_model=schemas.Recommendations)
def rerank(
    service: TheService, project_id: Readable, key: Caller, asked: rows.Candidates
) -> Response:
    """A user's candidates from your own ranker, in fair order. For a project of interactions.

    Only providers' prices move your ranking, unless you ask to `rescore`.
    """
    service.project(project_id).require("events")
    return _list(service, project_id, key, asked.in_full())


def _list(service: Service, project_id: str, key: keys.Key, asked: ListRequest) -> Response:
    content = answers.answer(service, project_id, asked, access.holds(key, "write"))
    return Response(content, media_type="application/json")


@_projects.post("", status_code=201, response_model=schemas.Project)
def create_project(service: TheService, key: Caller, new: rows.NewProject) -> Any:
    """Needs an admin key for all projects."""
    access.authorize(key, "admin", None)
    with service.database.write() as connection:
        return projects.create_project(connection, new.id, **new.model_dump(exclude={"id"}))


@_projects.get("", response_model=schemas.Page[schemas.Project])
def list_projects(
    service: TheService, key: Caller, limit: Limit = 100, cursor: Cursor = None
) -> Any:
    """Those that the key reaches."""
    access.authorize(key, "write", key.project)
    with service.database.read() as connection:
        return projects.list_projects(connection, limit, cursor, only=key.project)


@_projects.get("/{project}", response_model=schemas.CountedProject)
def read_project(service: TheService, project_id: Writable) -> Any:
    with service.reading(project_id) as (connection, project):
        counts = reading.count_rows(connection, project)
    return vars(project) | {"scale": project.scale, "counts": counts}


@_projects.patch("/{project}", response_model=schemas.Project)
def change_project(service: TheService, project_id: Administered, new: rows.EventSettings) -> Any:
    """What its types of event mean, and how long it keeps lists. A field left out stays."""
    changes = new.model_dump(exclude_unset=True)
    with service.writing(project_id, **changes) as (_, project):
        if changes.keys() - {"keep_days"}:
            project.require("events")
        EventTypes.of(project.positive, project.negative, project.goal)
    impressions.expire(service, project_id)
    return project


@_projects.delete("/{project}", status_code=204)
def delete_project(service: TheService, project_id: Administered) -> None:
    """With its rows, runs, models and keys."""
    erasure.delete_project(service, project_id)


async def _sent_rows(request: Request) -> bytes | Upload:
    """JSON, a form's file, or a file as the whole body."""
    allow_upload(request)
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type == "multipart/form-data":
        async with request.form(max_files=1, max_fields=10) as form:
            parts = [part for _, part in form.multi_items()]
            if len(parts) == 1 and isinstance(file := parts[0], UploadFile):
                return Upload(file.filename or "upload", await file.read())
        raise InputError(
            "The form must hold one file and nothing else: with curl, -F file=@ratings.csv. "
            "Reading options go in the query."
        )
    body = await request.body()
    # Unless told otherwise, curl calls every body a form.
    is_json = media_type == "application/json" or _JSON_ROWS.match(body)
    return body if is_json else Upload("upload", body)


async def _wants_csv(request: Request, format: Literal["json", "csv"] | None = None) -> bool:
    return format == "csv" if format else request.headers.get("accept") == "text/csv"


AsCsv = Annotated[bool, Depends(_wants_csv)]


def _saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


async def _no_filter() -> dict[str, str | None]:
    return {}


async def _pair_filter(user: str | None = None, item: str | None = None) -> dict[str, str | None]:
    return {"user": user, "item": item}


async def _user(user: str) -> dict[str, str]:
    return {"user": user}


async def _item(item: str) -> dict[str, str]:
    return {"item": item}


async def _pair(user: str, item: str) -> dict[str, str]:
    return {"user": user, "item": item}


def _add_routes(kind: Kind, row: Any, one: str, key_of: Any, filter_of: Any) -> None:
    Key = Annotated[dict[str, str], Depends(key_of)]
    page, singular = schemas.Page[row], kind.removesuffix("s")

    @_data.post(f"/{kind}", name=f"write_{kind}", openapi_extra=upload_body(kind))
    async def write(
        service: TheService,
        project_id: Uploadable,
        request: Request,
        options: Annotated[rows.ReadingQuery, Query()],  # type: ignore[valid-type]
    ) -> uploads.Written:
        """Upsert a JSON array or a file, all or nothing. The parameters apply to files."""
        source = await _sent_rows(request)
        given = rows.for_reader(options)
        upload = partial(uploads.upload, service, project_id, kind, source, **given)
        async with request.app.state.scheduler.slot(project_id, "writing"):
            return await to_thread.run_sync(upload)

    @_data.get(f"/{kind}", name=f"list_{kind}", response_model=page, responses=_OR_CSV)
    def list_all(
        service: TheService,
        project_id: Writable,
        as_csv: AsCsv,
        only: Annotated[dict[str, str | None], Depends(filter_of)],
        limit: Limit = 100,
        cursor: Cursor = None,
    ) -> Any:
        """A page; or every row as CSV, with `format=csv` or `Accept: text/csv`."""
        if as_csv:
            content = exports.export(service, project_id, kind, False, **only)
            return Response(content, 200, _saved_as(f"{kind}.csv"), "text/csv")
        with service.reading(project_id) as (connection, project):
            return reading.list_rows(connection, project, kind, limit, cursor, None, **only)

    def read(service: TheService, project_id: Writable, key: Key) -> Any:
        with service.reading(project_id) as (connection, project):
            return reading.get_row(connection, project, kind, **key)

    if kind != "events":  # A pair can have many, which the list's filters give.
        _data.get(f"/{kind}/{one}", name=f"read_{singular}", response_model=row)(read)

    effect = {"users": "With all their rows, and from every model.", "items": "With all its rows."}

    @_data.delete(
        f"/{kind}/{one}", name=f"delete_{singular}", status_code=204, description=effect.get(kind)
    )
    def delete(service: TheService, project_id: Writable, key: Key) -> None:
        erasure.delete_row(service, project_id, kind, **key)


@_data.post("/erasures")
def erase_users(
    service: TheService,
    project_id: Writable,
    users: Annotated[list[Id], Body(max_length=MAX_ERASED, examples=[["7", "8"]])],
) -> schemas.Erased:
    """Delete many users at once. Ids that name nobody are passed over."""
    return schemas.Erased(erased=erasure.delete_users(service, project_id, users))


_add_routes("users", schemas.User, "{user:id}", _user, _no_filter)
_add_routes("items", schemas.Item, "{item:id}", _item, _no_filter)
_add_routes("ratings", schemas.Rating, "{user:id}/{item:id}", _pair, _pair_filter)
_add_routes("feedback", schemas.Feedback, "{user:id}/{item:id}", _pair, _pair_filter)
_add_routes("events", schemas.Event, "{user:id}/{item:id}", _pair, _pair_filter)


@_runs.post("/runs", status_code=202, response_model=schemas.Run)
def start_run(
    service: TheService,
    project_id: Writable,
    new: rows.NewRun,  # type: ignore[valid-type]
    response: Response,
) -> Any:
    """Train in the background, on the rows that are there when it starts."""
    run = runs.start_run(service, project_id, new)
    response.headers["Location"] = f"/v1/projects/{project_id}/runs/{run.id}"
    return run


@_runs.get("/runs", response_model=schemas.Page[schemas.Run])
def list_runs(
    service: TheService, project_id: Writable, limit: Limit = 100, cursor: Cursor = None
) -> Any:
    """The newest first."""
    with service.reading(project_id) as (connection, project):
        return stored.list_runs(connection, project, limit, cursor)


@_runs.get("/runs/{run}", response_model=schemas.ReportedRun)
def read_run(service: TheService, project_id: Writable, run: str) -> Any:
    found, report = runs.get_run(service, project_id, run)
    return vars(found) | {"report": report and report.to_dict()}


@_runs.get("/runs/{run}/report", response_class=HTMLResponse)
def read_report(service: TheService, project_id: Writable, run: str) -> HTMLResponse:
    """The report as one page that needs no other file."""
    _, report = runs.get_reported_run(service, project_id, run)
    return HTMLResponse(report.to_html(), headers={"Content-Security-Policy": _REPORT_POLICY})


@_runs.post("/runs/{run}/cancel", response_model=schemas.Run)
def cancel_run(service: TheService, project_id: Writable, run: str) -> Any:
    return runs.cancel_run(service, project_id, run)


@_runs.post("/runs/{run}/activate", response_model=schemas.Run)
def activate_run(service: TheService, project_id: Administered, run: str) -> Any:
    """Make a held run live, or go back to an earlier one."""
    return runs.activate_run(service, project_id, run)


@_runs.put("/schedule", response_model=schemas.Schedule)
def set_schedule(
    service: TheService,
    project_id: Writable,
    cron: Annotated[Label, Body(embed=True, examples=["0 3 * * *"])],
) -> Any:
    """Repeat the live run's options at these times, in UTC."""
    return runs.set_schedule(service, project_id, cron)


@_runs.get("/schedule", response_model=schemas.Schedule)
def read_schedule(service: TheService, project_id: Writable) -> Any:
    return service.project(project_id)


@_runs.delete("/schedule", status_code=204)
def end_schedule(service: TheService, project_id: Writable) -> None:
    runs.set_schedule(service, project_id, None)


@_monitoring.post("/impressions")
def write_impressions(
    service: TheService,
    project_id: Writable,
    rows: Annotated[
        list[ImpressionRow] | ImpressionRow,
        Body(examples=[[{"user": "7", "items": ["42", "43"], "timestamp": 1_790_000_000}]]),
    ],
) -> uploads.Written:
    """Lists that another ranker made. Those that this service makes are recorded already."""
    lists = rows if isinstance(rows, list) else [rows]
    return impressions.add_impressions(service, project_id, lists)


@_monitoring.get("/impressions", response_model=schemas.Page[schemas.Impression], responses=_OR_CSV)
def list_impressions(
    service: TheService,
    project_id: Writable,
    as_csv: AsCsv,
    user: Id | None = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Any:
    """A page; or with `format=csv`, a row for each place of every list."""
    if as_csv:
        pieces = impressions.export_impressions(service, project_id, user)
        return StreamingResponse(pieces, 200, _saved_as("impressions.csv"), "text/csv")
    return impressions.list_impressions(service, project_id, limit, cursor, user)


@_monitoring.get("/fairness")
def read_fairness(
    service: TheService, project_id: Writable, query: Annotated[rows.FairnessQuery, Query()]
) -> of_ratings.Fairness | of_lists.ListFairness:
    """The lists that were shown against their clicks; or predictions against their feedback."""
    return fairness.measure(service, project_id, query)


@_monitoring.post("/experiments", status_code=201)
def start_experiment(
    service: TheService, project_id: Administered, new: rows.NewExperiment
) -> experiments.Measured:
    """The first arm is the control. Shares are equal by default."""
    return experiments.start_experiment(service, project_id, new)


@_monitoring.get("/experiments", response_model=schemas.Page[experiments.Described])
def list_experiments(service: TheService, project_id: Writable) -> Any:
    """All of them, the newest first."""
    found = experiments.describe_experiments(service, project_id)
    return {"data": found, "total": len(found), "next": None}


@_monitoring.get("/experiments/{experiment}")
def read_experiment(
    service: TheService, project_id: Writable, experiment: str
) -> experiments.Measured:
    """Its intervals stay valid however often it is read."""
    return experiments.measure_experiment(service, project_id, experiment)


@_monitoring.post("/experiments/{experiment}/stop")
def stop_experiment(
    service: TheService,
    project_id: Administered,
    experiment: str,
    keep: Annotated[Label | None, Body(embed=True, description="The arm that goes live.")] = None,
) -> experiments.Measured:
    return experiments.stop_experiment(service, project_id, experiment, keep)


@_keys.post("", status_code=201, response_model=schemas.CreatedKey)
def create_key(service: TheService, caller: Caller, new: rows.NewKey) -> Any:
    access.authorize(caller, "admin", new.project)
    with service.database.write() as connection:
        key, secret = keys.create_key(connection, new.project, new.role, new.name)
    return vars(key) | {"key": secret}


@_keys.get("", response_model=schemas.Page[keys.Key])
def list_keys(
    service: TheService, caller: Caller, limit: Limit = 100, cursor: Cursor = None
) -> Any:
    access.authorize(caller, "admin", caller.project)
    with service.database.read() as connection:
        return keys.list_keys(connection, limit, cursor, only=caller.project)


@_keys.delete("/{key}", status_code=204)
def revoke_key(service: TheService, caller: Caller, key: str) -> None:
    """By its `id`. It stops working at once, in every process."""
    access.authorize(caller, "admin", caller.project)
    with service.database.write() as connection:
        keys.revoke_key(connection, key, only=caller.project)


@_operations.get("/health")
async def read_health(request: Request, service: TheService) -> Health:
    """200 while lists can be looked up and rows written, and 503 while they cannot."""
    await request.app.state.lookups.versions(("", "", ""))
    return await to_thread.run_sync(_health, service)


def _health(service: Service) -> Health:
    if service.database.lacks_space():
        raise HTTPException(503, FULL, {"Retry-After": "2"})
    with service.database.read() as connection:
        service.database.require_writable(connection)
    return Health(status="ok", version=__version__, workers=service.count_workers())


@_operations.get("/metrics", response_class=PlainTextResponse)
def read_metrics(request: Request) -> PlainTextResponse:
    """In Prometheus's text format. A `write` key adds the fairness of the projects it reaches."""
    text = request.app.state.metrics.render(secret_of(request), address_of(request))
    return PlainTextResponse(text, media_type="text/plain; version=0.0.4")
