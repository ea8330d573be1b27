"""The protocol's messages: its three shapes of error, its bodies, paging and envelopes."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from http import HTTPStatus
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import urlencode

import sqlalchemy as sa
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
)
from pydantic.alias_generators import to_camel, to_pascal
from pydantic_core import PydanticKnownError, from_json, to_json
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from equirec.errors import EquirecError
from equirec.options import MAX_CANDIDATES, MAX_SEED
from equirec.service.api.problems import problem_for
from equirec.service.errors import Refusal, TooManyAttempts, log_failure
from equirec.service.rows import NO_NUL, Label
from equirec.service.settings import MAX_ID, MAX_TEXT
from equirec.service.store.database import UNAVAILABLE

DEFAULT_PAGE = 5
MAX_PAGE = 2_000
SCALE = (0.0, 5.0)
"""Wider than the clients' one to five stars, because scripts post scores such as 0.5."""
Parsed = TypeVar("Parsed", bound=BaseModel)
_EMAIL = r"^[^@\s\x00]+@[^@\s\x00]+$"
# The clients show these to the people who sign up and rate, on screens in Portuguese.
_RULES = {
    _EMAIL: "deve ser um endereço de e-mail",
    NO_NUL: "não pode conter o caractere nulo",
    "missing": "deve ser preenchido",
    "string_too_short": "deve ter pelo menos {min_length} caractere(s)",
    "string_too_long": "deve ter no máximo {max_length} caracteres",
    "greater_than_equal": "deve ser no mínimo {ge}",
    "less_than_equal": "deve ser no máximo {le}",
}
Login = Annotated[str, StringConstraints(min_length=3, max_length=MAX_ID, pattern=NO_NUL)]
Password = Annotated[str, StringConstraints(min_length=6, max_length=MAX_ID)]
Text = Annotated[str, StringConstraints(min_length=3, max_length=MAX_TEXT, pattern=NO_NUL)]
Record = dict[str, Any]
_HAL = "application/hal+json"
_UNSORTED = {"sorted": False, "unsorted": True, "empty": True}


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


def _no_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise PydanticKnownError("float_type")
    return value


_NOT_EMPTY = Field(min_length=1, fail_fast=True)
_NUMERIC = BeforeValidator(_no_flag)
Id = Annotated[int, Field(gt=-(10**18), lt=10**18), _NUMERIC]
Score = Annotated[float, Field(ge=SCALE[0], le=SCALE[1], allow_inf_nan=False), _NUMERIC]


class Body(BaseModel):
    """Other fields are ignored, because clients send whole replies back."""

    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)


class Credentials(Body):
    login: Login
    password: Password


class Account(Credentials):
    name: Text
    email: Annotated[str, StringConstraints(max_length=MAX_ID, pattern=_EMAIL)]
    old_password: Annotated[str, StringConstraints(max_length=MAX_ID)] | None = None


class ApiUser(Account):
    is_admin: bool


class Project(Body):
    name: Text
    description: Text
    admin_id: Id
    situation: Literal["OPEN", "CLOSED"]
    visible: bool


class Item(Body):
    name: Text
    description: Text
    project_id: Id
    type_item_id: Id | None = None


class Named(Body):
    name: Label


class Attribute(Named):
    value: Annotated[str, StringConstraints(max_length=MAX_TEXT, pattern=NO_NUL)]
    type: Literal["TEXT", "NUMBER", "DATE"]


class Algorithm(Named):
    type_recommendation: Literal["COLLABORATIVE", "CONTENT", "HYBRID"]


class ItemRating(Body):
    score: Score
    evaluator_id: Id
    item_id: Id


class RecommendationRating(Body):
    score: Score
    evaluator_id: Id
    recommendation_id: Id


class Run(Body):
    algorithm_id: Id
    project_id: Id
    passing_score: Score
    decimal_precision: Annotated[int, Field(ge=0, le=5), _NUMERIC] = 2
    as_published: bool = False


class Grouping(BaseModel):
    model_config = ConfigDict(alias_generator=to_pascal)

    project_id: Id
    algorithm_id: Id
    groups: Annotated[list[Annotated[list[Id], _NOT_EMPTY]], _NOT_EMPTY]


class Adjustment(Grouping):
    list_number: Annotated[int, Field(ge=1, le=MAX_CANDIDATES), _NUMERIC]
    seed: Annotated[int, Field(ge=0, le=MAX_SEED), _NUMERIC] = 0


def parse(model: type[Parsed], content: bytes) -> Parsed:
    if not content.strip():
        raise WrongType("The request needs a body.")
    try:
        sent = from_json(content, allow_inf_nan=False)
    except ValueError as error:
        raise Refusal(f"The body is not JSON: {error}.") from None
    if not isinstance(sent, dict):
        raise WrongType("The body must be a JSON object.")
    return validate(model, sent)


def validate(model: type[Parsed], sent: dict[str, Any]) -> Parsed:
    """A null counts as a field left out, and so does the empty text of a form's blank input."""
    try:
        return model.model_validate({k: v for k, v in sent.items() if v not in (None, "")})
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            field, message = str(fault["loc"][0]), fault["msg"]
            if fault["type"] == "literal_error":
                raise Refusal(f"{field}: {message}.") from None
            if fault["type"].endswith(("_type", "_parsing", "_from_float")):
                raise WrongType(f"{field}: {message}.") from None
            bounds = fault.get("ctx", {})
            rule = _RULES.get(bounds.get("pattern", fault["type"]), "tem um valor inválido")
            faults.append((field, rule.format_map(bounds)))
        raise BrokenRules(faults) from None


@dataclass(frozen=True)
class Paging:
    number: int
    size: int
    sort: list[str]

    @classmethod
    def of(cls, query: QueryParams) -> "Paging":
        """A value that cannot be used falls back to its default."""
        page, size = (query.get(name, "") for name in ("page", "size"))
        number, count = (int(n) if re.fullmatch("[0-9]{1,10}", n) else 0 for n in (page, size))
        return cls(number, min(count, MAX_PAGE) or DEFAULT_PAGE, query.getlist("sort"))

    @property
    def offset(self) -> int:
        return self.number * self.size

    def pages(self, total: int) -> int:
        return -(-total // self.size)

    def summary(self, total: int) -> Record:
        counts = {"totalElements": total, "totalPages": self.pages(total)}
        return {"size": self.size, **counts, "number": self.number}

    def require_within(self, total: int) -> None:
        if self.offset > total:
            raise Refusal(f"Page {self.number} is past the end of this list of {total}.")


def bare(value: Any, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(value, inf_nan_mode="strings"), 200, headers, "application/json")


def one(record: Record, links: Mapping[str, list[str]], *, created: bool = False) -> Response:
    hrefs = {
        relation: [{"href": url} for url in urls] if len(urls) > 1 else {"href": urls[0]}
        for relation, urls in links.items()
        if urls
    }
    body = to_json(_with_local_time(record) | {"_links": hrefs})
    if created:
        return Response(body, 201, {"Location": links["self"][0]}, _HAL)
    return Response(body, media_type=_HAL)


def hal(key: str, records: list[Record], total: int, paging: Paging, url: str) -> Response:
    pages, number = paging.pages(total), paging.number
    targets = {
        "first": 0 if pages > 1 else None,
        "prev": number - 1 if 0 < number <= pages else None,
        "self": number,
        "next": number + 1 if number + 1 < pages else None,
        "last": pages - 1 if pages > 1 else None,
    }
    rest = urlencode({"size": paging.size, "sort": paging.sort}, doseq=True)
    body = {
        # The original leaves this out of an empty page, which breaks most of the clients' screens.
        "_embedded": {key: [_with_local_time(record) for record in records]},
        "_links": {
            relation: {"href": f"{url}?page={page}&{rest}"}
            for relation, page in targets.items()
            if page is not None
        },
        "page": paging.summary(total),
    }
    return Response(to_json(body), media_type=_HAL)


def page(records: list[Record], total: int, paging: Paging) -> Response:
    pageable = {"offset": paging.offset, "pageNumber": paging.number, "pageSize": paging.size}
    body = {
        "content": [_with_local_time(record) for record in records],
        "pageable": pageable | {"sort": _UNSORTED, "paged": True, "unpaged": False},
        **paging.summary(total),
        "numberOfElements": len(records),
        "first": paging.number == 0,
        "last": paging.number + 1 >= paging.pages(total),
        "empty": not records,
        "sort": _UNSORTED,
    }
    return bare(body)


def local_time(instant: datetime) -> str:
    return instant.astimezone().replace(tzinfo=None).isoformat(timespec="milliseconds")


def _with_local_time(record: Record) -> Record:
    date = record.get("date")
    return record | {"date": local_time(date)} if isinstance(date, datetime) else record
