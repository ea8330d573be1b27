"""The shapes of replies, and the OpenAPI document. Whatever is not named here is never sent."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, BeforeValidator, Field

from equirec.evaluation.figures import Verdict
from equirec.service.api.problems import MEDIA_TYPE, as_field
from equirec.service.data.frames import ROWS
from equirec.service.errors import Fault
from equirec.service.rows import example
from equirec.service.store.keys import Key
from equirec.service.store.projects import Kind, ProjectKind
from equirec.service.store.runs import Status

Row = TypeVar("Row")
_Types = Annotated[list[str], BeforeValidator(lambda words: words.split(",") if words else [])]

_FOR_WRITERS = "The prediction before the fair step. Never sent to a `read` key."
_COMPONENT = "#/components/schemas/{model}"
_RATINGS = [{"user": "7", "item": "42", "rating": 4}]
_EXAMPLES = {
    "users": [{"user": "7", "attributes": {"gender": "F", "age": 31}}],
    "items": [{"item": "42", "name": "Blue in Green", "tags": ["jazz"], "available": True}],
    "ratings": _RATINGS,
    "feedback": _RATINGS,
    "events": [{"user": "7", "item": "42", "timestamp": 1_790_000_000}],
}
_REFUSALS = {
    "400": "The request cannot be parsed, or its URL is over 64 KiB.",
    "401": "No key, or one that is unknown or revoked.",
    "403": "The key has too low a role, or is for another project.",
    "404": "No such project, row, run or key.",
    "408": "The body stopped coming.",
    "409": "Not in the present state, such as with no live model.",
    "413": "The body is too large.",
    "422": "A row, field or parameter is invalid. Nothing was changed.",
    "429": "Too many failed log-ins.",
    "503": "The database is unavailable or full, or too many uploads are in progress.",
}


class Problem(BaseModel):
    """RFC 9457 problem details."""

    model_config = example(
        type="about:blank",
        title="Unprocessable Entity",
        status=422,
        detail="Row 2, field 'rating': 7.0 is outside the scale 1 to 5.",
        errors=[{"row": 2, "field": "rating", "message": "7.0 is outside the scale 1 to 5"}],
    )

    type: str
    title: str
    status: int
    detail: str
    errors: list[Fault] = []


class Page(BaseModel, Generic[Row]):
    data: list[Row]
    total: int
    next: str | None = Field(description="The `cursor` of the next page; null on the last.")


class Project(BaseModel):
    id: str
    name: str | None
    kind: ProjectKind
    scale: list[float] | None
    live_run: str | None
    variant: Literal["fair", "base"] = Field(description="Which of its lists are served.")
    keep_days: int
    created_at: datetime
    positive: _Types
    negative: _Types
    goal: _Types
    min_rating: float | None


class CountedProject(Project):
    counts: dict[str, int] = Field(description="Its rows, by table.")


class Erased(BaseModel):
    erased: int


class User(BaseModel):
    user: str
    attributes: dict[str, Any]


class Item(BaseModel):
    item: str
    name: str | None
    tags: list[str]
    attributes: dict[str, Any]
    available: bool


class Rating(BaseModel):
    user: str
    item: str
    rating: float
    timestamp: float | None


class Feedback(Rating):
    """With the predictions that were live when the pair first came; null if none was."""

    received: datetime | None
    run: str | None
    base: float | None
    prediction: float | None
    unseen: bool | None = Field(description="Whether the predictions were made without its rating.")


class Event(BaseModel):
    user: str
    item: str
    timestamp: float
    type: str
    count: float
    list: str | None = Field(description="The list that it named.")


class Impression(BaseModel):
    user: str | None
    items: list[str]
    timestamp: float
    placement: str | None
    run: str | None
    variant: Literal["fair", "base"] | None
    experiment: str | None
    arm: str | None
    groups: Annotated[dict[str, str | None], BeforeValidator(json.loads)]
    list: str


class Schedule(BaseModel):
    cron: str | None
    next_run: datetime | None


class Run(BaseModel):
    id: str
    status: Status
    stage: str | None
    progress: float = Field(description="From 0 to 1.")
    options: dict[str, Any]
    error: Annotated[str | None, BeforeValidator(lambda error: error and error.worded(as_field))]
    verdict: Verdict | None
    ratings: int | None = Field(description="How many pairs of user and item it saw.")
    live: bool
    held: str | None = Field(description="Why it waits for a person to activate it.")
    has_model: bool
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class ReportedRun(Run):
    report: dict[str, Any] | None = Field(description="As `report.json`, once it has succeeded.")


class _Predicted(BaseModel):
    item: str
    prediction: float
    base: float | None = Field(None, description=_FOR_WRITERS)
    source: Literal["model", "fallback"]


class Because(BaseModel):
    """With `explain`: the user's items that count most, and the tags that it shares with them."""

    items: list[str]
    tags: list[str]
    lifted_by: list[Literal["price", "boost", "pin"]]


class Suggestion(_Predicted):
    name: str | None
    because: Because | None = None


class ScoredSuggestion(BaseModel):
    """In a project of interactions. A score compares items for one user."""

    item: str
    name: str | None
    score: float
    source: Literal["model", "fallback"]
    because: Because | None = None


class Recommendations(BaseModel):
    model_config = example(
        data=[{"item": "42", "name": "Blue in Green", "prediction": 4.4, "source": "model"}],
        run="5f1c0a9be2d47733",
    )

    data: list[Suggestion] | list[ScoredSuggestion]
    run: str
    arm: str | None = Field(None, description="The user's, while an experiment runs.")
    list: str | None = Field(
        None, description="Its id, for events and `after`. A preview has none."
    )


class Prediction(_Predicted):
    user: str


class Predictions(BaseModel):
    data: list[Prediction]
    run: str


@dataclass(frozen=True)
class CreatedKey(Key):
    key: Annotated[str, Field(description="Shown this once.")]


class Health(BaseModel):
    status: Literal["ok"]
    version: str
    workers: int


def upload_body(kind: Kind) -> dict[str, Any]:
    rows = ROWS[kind].json_schema(ref_template=_COMPONENT)
    del rows["$defs"]
    file = {"type": "string", "format": "binary"}
    form = {"type": "object", "properties": {"file": file}, "required": ["file"]}
    content = {
        "application/json": {"schema": rows, "example": _EXAMPLES[kind]},
        "multipart/form-data": {"schema": form},
        "text/csv": {"schema": {"type": "string"}},
    }
    return {"requestBody": {"required": True, "content": content}}


def document(app: FastAPI) -> dict[str, Any]:
    spec = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    schemas = spec["components"]["schemas"]
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    problem = Problem.model_json_schema(ref_template=_COMPONENT)
    schemas |= problem.pop("$defs") | {"Problem": problem}
    for adapter in ROWS.values():
        schemas |= adapter.json_schema(ref_template=_COMPONENT)["$defs"]
    content = {MEDIA_TYPE: {"schema": {"$ref": _COMPONENT.format(model="Problem")}}}
    for operations in spec["paths"].values():
        for operation in operations.values():
            for status in _REFUSALS if "security" in operation else ("400", "422", "503"):
                refusal = {"description": _REFUSALS[status], "content": content}
                operation["responses"][status] = refusal
            # The HTTP server itself refuses these, in plain text.
            operation["responses"]["400"]["content"] = content | {"text/plain": {}}
    return spec
