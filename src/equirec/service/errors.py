"""Refusals, each with the HTTP status that it stands for; and the log of failures.

Logs must hold no keys, ids of users, or attributes.
"""

import logging
import traceback

from polars.exceptions import PanicException
from typing_extensions import TypedDict

from equirec.errors import EquirecError, InputError, Option

FAILURES = (Exception, PanicException)
"""Whatever work can end in. A panic in Polars is no Exception."""
log = logging.getLogger("equirec.service")


class Refusal(EquirecError):
    status = 400


class Unauthorized(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


class Outdated(Refusal):
    status = 503


class TooManyAttempts(Refusal):
    status = 429

    def __init__(self, seconds: int) -> None:
        super().__init__(f"Too many attempts. Try again in {seconds} seconds.")
        self.seconds = seconds


class Fault(TypedDict):
    """One thing wrong with a request. Rows count from 1."""

    row: int | None
    field: str
    message: str


class InvalidFields(InputError):
    """Names the first fault in its message, and lists the first twenty.

    `where` is the place of that fault in a file.
    """

    def __init__(self, faults: list[Fault], where: str = "") -> None:
        row, field, message = faults[0]["row"], faults[0]["field"], faults[0]["message"]
        where = where or f"Row {row}" * bool(row)
        in_row = [where + f", field '{field}'" * bool(field)]
        place = in_row if where else ["Field ", Option(field)] if field else ["The request"]
        super().__init__(*place, f": {message.rstrip('.')}.")
        self.faults = faults[:20]


def invalid_field(field: str, message: str, row: int | None = None) -> InvalidFields:
    return InvalidFields([{"row": row, "field": field, "message": message}])


def status_of(error: EquirecError) -> int:
    return error.status if isinstance(error, Refusal) else 422


def configure_logs() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    # The library's notices describe the data, and can quote it. They go into reports instead.
    logging.getLogger("equirec").setLevel(logging.ERROR)
    log.setLevel(logging.INFO)


def log_failure(context: str, error: BaseException) -> None:
    """Where it happened, without the error's message, which can quote a row."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s failed with %s\n%s", context, type(error).__name__, frames.rstrip())
