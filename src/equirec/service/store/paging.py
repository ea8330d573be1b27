"""Pages that continue from the last key shown, so that writes never shift them."""

import base64
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlakeyset import select_page

from equirec.service.errors import invalid_field


@dataclass(frozen=True)
class Page:
    data: list[Any]
    total: int
    next: str | None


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
) -> Page:
    """`make` of each row's columns. `query` is ordered by unique columns of the types `key`."""
    rows = select_page(connection, query, limit, after=_decode(cursor, key) if cursor else None)
    last = base64.urlsafe_b64encode(json.dumps(rows.paging.last).encode()).decode().strip("=")
    data = [make(**row._asdict()) for row in rows]
    return Page(data, count(connection, query), last if rows.paging.has_next else None)


def _decode(cursor: str, key: tuple[type, ...]) -> tuple[Any, ...]:
    with suppress(ValueError, TypeError, RecursionError):
        values = tuple(json.loads(base64.urlsafe_b64decode(cursor + "==")))
        if tuple(map(type, values)) == key and all(map(_is_storable, values)):
            return values
    raise invalid_field("cursor", "use the `next` of the previous page")


def _is_storable(value: int | str) -> bool:
    return 0 <= value < 2**31 if isinstance(value, int) else b"\0" not in value.encode()
