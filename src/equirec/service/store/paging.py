"""Pages that continue from the last key shown, so that writes never shift them."""

import base64
import json
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from equirec.service.errors import invalid_field


@dataclass(frozen=True)
class Page:
    data: list[Any]
    total: int
    next: str | None


def page_of(
    connection: sa.Connection,
    query: sa.Select[Any],
    order: list[sa.Column[Any]],
    limit: int,
    cursor: str | None,
    *,
    descending: bool = False,
) -> Page:
    """The rows of `query`, as dicts, by the unique columns `order`, which it must select."""
    counting = query.with_only_columns(sa.func.count(), maintain_column_froms=True)
    total = connection.execute(counting).scalar_one()
    if cursor:
        key, last = sa.tuple_(*order), sa.tuple_(*_decode(cursor, order))
        query = query.where(key < last if descending else key > last)
    query = query.order_by(*(column.desc() if descending else column for column in order))
    rows = [row._asdict() for row in connection.execute(query.limit(limit + 1))]
    if len(rows) <= limit:
        return Page(rows, total, None)
    position = json.dumps([rows[limit - 1][column.name] for column in order])
    return Page(
        rows[:limit], total, base64.urlsafe_b64encode(position.encode()).decode().strip("=")
    )


def _decode(cursor: str, order: list[sa.Column[Any]]) -> list[Any]:
    try:
        values = json.loads(base64.urlsafe_b64decode(cursor + "=="))
        if all(_fits(value, column) for value, column in zip(values, order, strict=True)):
            return list(values)
    except (ValueError, TypeError, RecursionError):
        pass
    message = "use the `next` of the previous page"
    raise invalid_field("cursor", message)


def _fits(value: Any, column: sa.Column[Any]) -> bool:
    if column.type.python_type is int:
        return type(value) is int and 0 <= value < 2**31
    return isinstance(value, str) and b"\0" not in value.encode()
