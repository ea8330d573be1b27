"""Errors as RFC 9457 problem details."""

from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import Any, NamedTuple

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from equirec.errors import EquirecError, Option
from equirec.service.errors import Fault, InvalidFields, TooManyAttempts, status_of
from equirec.service.rows import invalid
from equirec.service.store.database import UNAVAILABLE, is_full
from equirec.service.wording import as_field, as_parameter

MEDIA_TYPE = "application/problem+json"
FULL = "The database's disk is full, so nothing can be written."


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
        return Problem(
            503,
            FULL if is_full(error) else "The database is unavailable. Try again.",
            {"Retry-After": "2"},
        )
    return Problem(500, "The service failed. Its log has more, under this X-Request-ID.")


async def _answer(request: Request, error: Exception) -> JSONResponse:
    return problem_for(error, as_parameter if request.method == "GET" else as_field).response()


HANDLERS: dict[Any, Any] = dict.fromkeys(
    (EquirecError, RequestValidationError, HTTPException, *UNAVAILABLE), _answer
)


def _place(fault: dict[str, Any]) -> tuple[Any, ...]:
    return () if fault["type"] == "json_invalid" else fault["loc"][1:]
