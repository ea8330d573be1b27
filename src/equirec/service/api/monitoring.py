"""The routes for what was served: impressions, live fairness, experiments, and their metrics."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from functools import cache
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from fastapi import APIRouter, Body, Query, Request
from fastapi.responses import StreamingResponse
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from equirec.errors import EquirecError
from equirec.evaluation.figures import each_column
from equirec.service import access, experiments
from equirec.service.api import schemas
from equirec.service.api.callers import (
    Administered,
    Cursor,
    Limit,
    TheService,
    Writable,
    address_of,
    secret_of,
)
from equirec.service.data import impressions
from equirec.service.data.uploads import Written
from equirec.service.fairness import measure, of_lists, of_ratings
from equirec.service.rows import FairnessQuery, Id, ImpressionRow, Label, NewExperiment
from equirec.service.store.database import UNAVAILABLE
from equirec.service.store.tables import now, projects

router = APIRouter(prefix="/v1/projects/{project}", tags=["monitoring"])
_SCRAPED_DAYS = 7
_REST = 20
"""A project's gauges are kept for this many times as long as they took."""
_GAUGES = {
    "lists": "Lists shown.",
    "click_rate": "The mean of the users' click rates.",
    "gap_percent": "How much higher the best-served group's click rate is than the worst's.",
    "gap_detected": "1 if that gap is beyond chance.",
    "shortfall": "The share of exposure that would have to move for every provider's target.",
    "random_shortfall": "The same by chance alone.",
    "floor_share": "A floor's share of exposure.",
    "floor_asked": "The least share that it should get.",
}


@router.post("/impressions")
def write_impressions(
    service: TheService,
    project_id: Writable,
    rows: Annotated[
        list[ImpressionRow] | ImpressionRow,
        Body(examples=[[{"user": "7", "items": ["42", "43"], "timestamp": 1_790_000_000}]]),
    ],
) -> Written:
    """Lists that another ranker made. Those that this service makes are recorded already."""
    return impressions.add_impressions(
        service, project_id, rows if isinstance(rows, list) else [rows]
    )


@router.get(
    "/impressions",
    response_model=schemas.Page[schemas.Impression],
    responses={200: {"content": {"text/csv": {}}}},
)
def list_impressions(
    service: TheService,
    project_id: Writable,
    request: Request,
    user: Id | None = None,
    limit: Limit = 100,
    cursor: Cursor = None,
    format: Literal["json", "csv"] | None = None,
) -> Any:
    """A page; or with `format=csv`, a row for each place of every list."""
    if format == "csv" or (not format and request.headers.get("accept") == "text/csv"):
        headers = {"Content-Disposition": 'attachment; filename="impressions.csv"'}
        pieces = impressions.export_impressions(service, project_id, user)
        return StreamingResponse(pieces, 200, headers, "text/csv")
    return impressions.list_impressions(service, project_id, limit, cursor, user)


@router.get("/fairness")
def read_fairness(
    service: TheService, project_id: Writable, query: Annotated[FairnessQuery, Query()]
) -> of_ratings.Fairness | of_lists.ListFairness:
    """The lists that were shown against their clicks; or predictions against their feedback."""
    return measure(service, project_id, query)


@router.post("/experiments", status_code=201)
def start_experiment(
    service: TheService, project_id: Administered, new: NewExperiment
) -> experiments.Measured:
    """The first arm is the control. Shares are equal by default."""
    return experiments.start_experiment(service, project_id, new)


@router.get("/experiments", response_model=schemas.Page[experiments.Described])
def list_experiments(service: TheService, project_id: Writable) -> Any:
    """All of them, the newest first."""
    found = experiments.describe_experiments(service, project_id)
    return {"data": found, "total": len(found), "next": None}


@router.get("/experiments/{experiment}")
def read_experiment(
    service: TheService, project_id: Writable, experiment: str
) -> experiments.Measured:
    """Its intervals stay valid however often it is read."""
    return experiments.measure_experiment(service, project_id, experiment)


@router.post("/experiments/{experiment}/stop")
def stop_experiment(
    service: TheService,
    project_id: Administered,
    experiment: str,
    keep: Annotated[Label | None, Body(embed=True, description="The arm that goes live.")] = None,
) -> experiments.Measured:
    return experiments.stop_experiment(service, project_id, experiment, keep)


def fairness_metrics(request: Request) -> bytes:
    """The last week's figures of the projects of interactions that the request's key may read."""
    service, kept = request.app.state.service, request.app.state.gauges
    registry = CollectorRegistry()

    @cache
    def gauge(name: str, *labels: str) -> Gauge:
        return Gauge(f"equirec_{name}", _GAUGES[name], ["project", *labels], registry=registry)

    query = FairnessQuery.model_validate({"from": (now() - timedelta(_SCRAPED_DAYS - 1)).date()})
    with suppress(EquirecError, *UNAVAILABLE):
        key = service.logins.authenticate(secret_of(request), address_of(request))
        access.authorize(key, "write", key.project)
        with service.database.autocommit() as connection:
            ids = connection.scalars(sa.select(projects.c.id).filter_by(kind="interactions")).all()
        for project in (each for each in ids if key.project in (None, each)):
            if kept.get(project, (0,))[0] <= (began := time.monotonic()):
                values = []
                with suppress(EquirecError):
                    values = [*_gauges(measure(service, project, query, sliced=False).model_dump())]
                kept[project] = began + _REST * (time.monotonic() - began), values
            for name, labels, value in kept[project][1]:
                gauge(name, *labels).labels(project, *labels.values()).set(value)
    return generate_latest(registry)


def _gauges(block: Any) -> Iterator[tuple[str, dict[str, str], float]]:
    yield "lists", {}, block["lists"]
    for spec, part in block.get("groupings", {}).items():
        for name, group in part["groups"].items():
            if group["enough_data"]:
                yield "click_rate", {"grouping": spec, "group": name}, group["precision"]
        if gap := part["gap"]:
            yield (
                "gap_percent",
                {"grouping": spec},
                math.inf if gap["percent"] is None else gap["percent"],
            )
            yield "gap_detected", {"grouping": spec}, part["verdict"] == "gap"
    for each in each_column(block.get("providers")):
        for name in ("shortfall", "random_shortfall"):
            yield name, {"providers": each["spec"]}, each[name]
    for name, floor in block.get("floors", {}).items():
        yield "floor_share", {"floor": name}, floor["delivered"]
        yield "floor_asked", {"floor": name}, floor["asked"]
