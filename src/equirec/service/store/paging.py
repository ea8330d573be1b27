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
    key: tuple[type, ...],
    limit: int,
    cursor: str | None,
    make: Callable[..., Any],
    total: int | None = None,
) -> Page:
    """`make` of each row's columns. `query` is ordered by unique columns of the types `key`."""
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


def _decode(cursor: str, key: tuple[type, ...]) -> tuple[Any, ...]:
    with suppress(ValueError, TypeError, RecursionError):
        values = tuple(json.loads(base64.urlsafe_b64decode(cursor + "==")))
        if tuple(map(type, values)) == key and all(map(_is_storable, values)):
            return values
    raise invalid_field("cursor", "use the `next` of the previous page")


def _is_storable(value: float | str) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return 0 <= value < 2**31 if isinstance(value, int) else b"\0" not in value.encode()
