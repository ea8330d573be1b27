"""The OpenAPI document: what FastAPI cannot tell from the routes' signatures."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from equirec.service.api.problems import MEDIA_TYPE
from equirec.service.api.replies import Problem
from equirec.service.data.frames import ROWS
from equirec.service.store.projects import Kind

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
                operation["responses"][status] = {
                    "description": _REFUSALS[status],
                    "content": content,
                }
            # The HTTP server itself refuses these, in plain text.
            operation["responses"]["400"]["content"] = content | {"text/plain": {}}
    return spec
