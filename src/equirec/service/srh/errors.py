"""The protocol's three shapes of error."""

import time
from collections.abc import Mapping
from http import HTTPStatus

import sqlalchemy as sa
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from equirec.errors import EquirecError
from equirec.service.api.problems import problem_for
from equirec.service.errors import Refusal, TooManyAttempts
from equirec.service.logs import log_failure
from equirec.service.store.database import UNAVAILABLE


class WrongType(Refusal):
    """A value that the original's framework would have refused before its code saw it."""


class BrokenRules(Refusal):
    def __init__(self, faults: list[tuple[str, str]]) -> None:
        super().__init__("; ".join(f"{field} {message}" for field, message in faults))
        self.faults = faults


def reply_to(error: Exception, path: str) -> JSONResponse:
    if isinstance(error, BrokenRules):
        # The clients rely on these two keys being swapped.
        return JSONResponse([{"error": field, "field": text} for field, text in error.faults], 422)
    if isinstance(error, WrongType):
        return _framework(400, str(error), path)
    if isinstance(error, TooManyAttempts):
        wait = f"Muitas tentativas. Tente de novo em {error.seconds} segundos."
        return _plain(429, wait, {"Retry-After": str(error.seconds)})
    if isinstance(error, (EquirecError, *UNAVAILABLE)):
        status, message, headers, _ = problem_for(error)
        return _plain(400 if status == 422 else status, message, headers)
    if isinstance(error, HTTPException):
        if error.status_code == 405:
            return _plain(404, "This path does not take that method.")
        return _framework(error.status_code, error.detail, path)
    if isinstance(error, sa.exc.IntegrityError):
        return _plain(409, "Another request changed these records meanwhile. Try again.")
    log_failure("An SRH request", error)
    return _framework(500, "The service failed. Its log has more.", path)


def _plain(status: int, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": message, "cause": HTTPStatus(status).phrase}, status, headers)


def _framework(status: int, message: str, path: str) -> JSONResponse:
    body = {"timestamp": int(time.time() * 1000), "status": status}
    body_text = {"error": HTTPStatus(status).phrase, "message": message, "path": path}
    return JSONResponse(body | body_text, status)
