"""Errors as RFC 9457 problem details, with each option as a caller of the API sends it."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import urlencode

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from equirec.errors import EquirecError, Option
from equirec.service.errors import Fault, InvalidFields, TooManyAttempts, status_of
from equirec.service.rows import OPTIONS, invalid
from equirec.service.store.connections import to_json
from equirec.service.store.database import UNAVAILABLE, is_full

MEDIA_TYPE = "application/problem+json"
FULL = "The database's disk is full, so nothing can be written."
RUN_FIELDS = frozenset(field.name for kind in OPTIONS.values() for field in fields(kind))


def as_field(option: Option) -> str:
    """A run's option as a field of its body, such as `"split": "random"`; else a parameter."""
    if option.name in RUN_FIELDS and option.value is not None:
        return f'"{option.name}": {to_json(option.value)}'
    return as_parameter(option)


def as_parameter(option: Option) -> str:
    """Such as `?missing=rating=0`, quoted so that a URL takes it as it stands."""
    if option.value is None:
        return of_project(option) or f"'{option.name}'"
    query = f"?{urlencode(flattened(option), safe='=:,')}"
    return of_project(option) or query + " in the upload's URL" * (option.name not in RUN_FIELDS)


def of_project(option: Option) -> str | None:
    """Words for what the library takes as an option, and the service from the project."""
    match option:
        case ("users" | "items" | "ratings" | "feedback", _):
            return f"the project's {option.name}"
        case ("history", _):
            return "the project's events"
        case ("implicit", _):
            return "a project of the other kind"
        case ("new_project", scale):
            return f"a new project with the scale {scale}, since a project's scale is fixed"
    return None


def flattened(option: Option) -> list[tuple[str, Any]]:
    """The names and values that a query or a form sends for an option."""
    match option:
        case ("columns", dict(headers)):
            return [(f"{role}_column", header) for role, header in headers.items()]
        case (name, dict(given)):
            lists = {key: each if isinstance(each, list) else [each] for key, each in given.items()}
            return [(name, f"{column}={code}") for column in lists for code in lists[column]]
    return [option]


class Problem(NamedTuple):
    status: int
    detail: str
    headers: Mapping[str, str] | None = None
    faults: list[Fault] | None = None

    def response(self) -> JSONResponse:
        body = {
            "type": "about:blank",
            "title": HTTPStatus(self.status).phrase,
            "status": self.status,
            "detail": self.detail.encode(errors="replace").decode(),
        }
        faults = {"errors": self.faults} if self.faults else {}
        return JSONResponse(body | faults, self.status, self.headers, MEDIA_TYPE)


def problem_for(error: BaseException, word: Callable[[Option], str] = as_parameter) -> Problem:
    """What to tell the caller of any error, with the options that it names as `word` puts them."""
    if isinstance(error, RequestValidationError):
        if isinstance(error.body, bytes):
            return Problem(422, "Send the body as JSON, with Content-Type: application/json.")
        error = invalid([fault | {"loc": _place(fault)} for fault in error.errors()[:100]])
    if isinstance(error, InvalidFields):
        return Problem(422, error.worded(word), faults=error.faults)
    if isinstance(error, TooManyAttempts):
        return Problem(error.status, str(error), {"Retry-After": str(error.seconds)})
    if isinstance(error, EquirecError):
        challenge = {"WWW-Authenticate": "Bearer"} if status_of(error) == 401 else None
        return Problem(status_of(error), error.worded(word), challenge)
    if isinstance(error, HTTPException):
        return Problem(error.status_code, str(error.detail), error.headers)
    if isinstance(error, UNAVAILABLE):
        detail = FULL if is_full(error) else "The database is unavailable. Try again."
        return Problem(503, detail, {"Retry-After": "2"})
    return Problem(500, "The service failed. Its log has more, under this X-Request-ID.")


async def _answer(request: Request, error: Exception) -> JSONResponse:
    return problem_for(error, as_parameter if request.method == "GET" else as_field).response()


HANDLERS: dict[Any, Any] = dict.fromkeys(
    (EquirecError, RequestValidationError, HTTPException, *UNAVAILABLE), _answer
)


def _place(fault: dict[str, Any]) -> tuple[Any, ...]:
    return () if fault["type"] == "json_invalid" else fault["loc"][1:]
