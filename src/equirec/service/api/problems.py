"""Errors as RFC 9457 problem details."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from equirec.errors import EquirecError
from equirec.service.errors import InvalidFields, TooManyAttempts, status_of
from equirec.service.rows import invalid
from equirec.service.store.database import UNAVAILABLE

MEDIA_TYPE = "application/problem+json"


def problem(
    status: int, detail: str, headers: Mapping[str, str] | None = None, **members: Any
) -> JSONResponse:
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status}
    detail = detail.encode(errors="replace").decode()
    return JSONResponse(body | {"detail": detail} | members, status, headers, MEDIA_TYPE)


def problem_for(error: BaseException) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        if isinstance(error.body, bytes):
            return problem(422, "Send the body as JSON, with Content-Type: application/json.")
        error = invalid([fault | {"loc": _place(fault)} for fault in error.errors()[:100]])
    if isinstance(error, InvalidFields):
        return problem(422, str(error), errors=error.faults)
    if isinstance(error, TooManyAttempts):
        return problem(error.status, str(error), {"Retry-After": str(error.seconds)})
    if isinstance(error, EquirecError):
        status = status_of(error)
        return problem(
            status, str(error), {"WWW-Authenticate": "Bearer"} if status == 401 else None
        )
    if isinstance(error, HTTPException):
        return problem(error.status_code, str(error.detail), error.headers)
    if isinstance(error, UNAVAILABLE):
        return problem(503, "The database is unavailable. Try again.", {"Retry-After": "2"})
    return problem(500, "The service failed. Its log has more, under this X-Request-ID.")


async def _answer(request: Request, error: Exception) -> JSONResponse:
    return problem_for(error)


HANDLERS: dict[Any, Any] = dict.fromkeys(
    (EquirecError, RequestValidationError, HTTPException, *UNAVAILABLE), _answer
)


def _place(fault: dict[str, Any]) -> tuple[Any, ...]:
    return () if fault["type"] == "json_invalid" else fault["loc"][1:]
