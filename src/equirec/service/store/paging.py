"""Pages that continue from the last key shown, so that writes never shift them."""

import base64
import json
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlakeyset import select_page

from equirec.service.errors import invalid_field

_BACKWARDS = "."


@dataclass(frozen=True)
class Page:
    data: list[Any]
    total: int
    next: str | None
    previous: str | None


def count(connection: sa.Connection, query: sa.Select[Any]) -> int:
    counting = query.with_only_columns(sa.func.count(), maintain_column_froms=True)
    return connection.execute(counting.order_by(None)).scalar_one()


def page_of(
    connection: sa.Connection,
    query: sa.Select[Any],
    key: tuple[type | range, ...],
    limit: int,
    cursor: str | None,
    make: Callable[..., Any],
    total: int | None = None,
) -> Page:
    """`make` of each row's columns. `query` is ordered by unique columns, each of a type or a
    range in `key`.
    """
    place = _decode(cursor.removeprefix(_BACKWARDS), key) if cursor else None
    is_backwards = (cursor or "").startswith(_BACKWARDS)
    rows = select_page(connection, query, limit, page=(place, is_backwards))
    paging = rows.paging
    return Page(
        [make(**row._asdict()) for row in rows],
        count(connection, query) if total is None else total,
        _encode(paging.next[0]) if paging.has_next else None,
        _BACKWARDS + _encode(paging.previous[0]) if paging.has_previous else None,
    )


def _encode(place: Any) -> str:
    return base64.urlsafe_b64encode(json.dumps(place).encode()).decode().strip("=")


def _decode(cursor: str, key: tuple[type | range, ...]) -> tuple[Any, ...]:
    with suppress(ValueError, TypeError, RecursionError):
        values = tuple(json.loads(base64.urlsafe_b64decode(cursor + "==")))
        if len(values) == len(key) and all(map(_is_storable, values, key)):
            return values
    raise invalid_field("cursor", "use the `next` of the previous page")


def _is_storable(value: Any, kind: type | range) -> bool:
    if kind is int or isinstance(kind, range):
        return type(value) is int and value in (kind if isinstance(kind, range) else range(2**31))
    if isinstance(value, float):
        return kind is float and math.isfinite(value)
    return kind is str and isinstance(value, str) and b"\0" not in value.encode()
