"""A project's rows, read as pages of dicts or as whole frames."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, get_args

import polars as pl
import sqlalchemy as sa

from equirec.data.events import Effect, EventTypes
from equirec.service.errors import NotFound
from equirec.service.store import attributes, tables
from equirec.service.store.bulk import is_among, read_frame, rows_among
from equirec.service.store.ids import ROLES, spelt, stored_id
from equirec.service.store.paging import Page, count, page_of
from equirec.service.store.projects import Kind, Project

TABLES: dict[Kind, sa.Table] = {kind: tables.metadata.tables[kind] for kind in get_args(Kind)}
IS_POSITIVE = tables.events.c.effect <= Effect.CHOICE.value

_MOST_CASED = 20
_INTERNAL = ("project", "version", "first_rated", "groups", "spelling", "effect")
_DECODERS = {
    "attributes": attributes.decoded,
    "tags": lambda text: json.loads(text or "[]"),
    "available": lambda flag: flag is not False,
    "received": lambda seconds: seconds and datetime.fromtimestamp(seconds, UTC),
}


def matching(table: sa.Table, project: Project, **key: Any) -> sa.ColumnElement[bool]:
    """The project's rows of `table` with these values, None aside. Ids may have any spelling."""
    wanted = (
        table.c[name] == (stored_id(value) if name in ROLES else value)
        for name, value in key.items()
        if value is not None
    )
    found = sa.and_(table.c.project == project.number, *wanted)
    if table in tables.ACTIVITY and key.get("item") is not None and key.get("user") is None:
        # No index starts with the item. A look-up for each user is far less than a scan.
        everyone = sa.select(tables.users.c.user).where(matching(tables.users, project))
        return found & is_among(table.c.user, everyone)
    return found


def is_hit(project: Project) -> sa.ColumnElement[bool]:
    """Whether an event is positive, and of the project's goal if it has one."""
    label, goal = "|" + tables.events.c.type + "|", EventTypes.of(goal=project.goal).goal
    is_goal = (label.contains(f"|{name}|", autoescape=True) for name in goal)
    return IS_POSITIVE & (sa.or_(*is_goal) if project.goal else sa.true())


def get_row(connection: sa.Connection, project: Project, kind: Kind, **key: str) -> dict[str, Any]:
    row = connection.execute(_select(project, kind, key)).one_or_none()
    if row is None:
        raise NotFound(f"The project's {kind} have no such row.")
    return _respelt(connection, project, [_decoded(**row._asdict())])[0]


def list_rows(
    connection: sa.Connection,
    project: Project,
    kind: Kind,
    limit: int,
    cursor: str | None = None,
    search: str | None = None,
    **key: str | None,
) -> Page:
    """`search` keeps the rows that have it in an id or a name."""
    order = key_columns(kind)
    query = _select(project, kind, key).order_by(*order)
    if search := spelt(search or ""):
        sought = dict.fromkeys(ROLES, stored_id(search)) | {"name": search}
        texts = (column for column in TABLES[kind].c if column.name in sought)
        query = query.where(sa.or_(*(_contains(column, sought[column.name]) for column in texts)))
    is_whole = not search and all(value is None for value in key.values())
    total = row_count(connection, project, kind) if is_whole else None
    types = tuple(column.type.python_type for column in order)
    page = page_of(connection, query, types, limit, cursor, _decoded, total)
    return replace(page, data=_respelt(connection, project, page.data))


def _contains(column: sa.ColumnElement[str], text: str) -> sa.ColumnElement[bool]:
    """In any case. The databases know the cases of ASCII alone, so they are told the others."""
    cased = {letter for letter in text.lower() if not letter.isascii() and letter.islower()}
    for letter in sorted(cased)[:_MOST_CASED]:
        if len(letter.upper()) == 1:
            column = sa.func.replace(column, letter.upper(), letter, type_=sa.Text)
    return column.icontains(text.lower(), autoescape=True)


def all_rows(
    connection: sa.Connection, project: Project, kind: Kind, **key: str | None
) -> pl.DataFrame:
    """Every row as it is stored, with `attributes` and `tags` as JSON text."""
    rows = read_frame(connection, _select(project, kind, key))
    return rows.sort(column.name for column in key_columns(kind))


def stored_types(connection: sa.Connection, project: Project) -> dict[str, int]:
    """The effect of each type that its events have. If one has had several, the highest."""
    events = tables.events
    query = sa.select(events.c.type, sa.func.max(events.c.effect)).where(matching(events, project))
    return dict(connection.execute(query.group_by(events.c.type)).all())


def count_rows(connection: sa.Connection, project: Project) -> dict[str, int]:
    return {kind: row_count(connection, project, kind) for kind in project.tables}


def row_count(connection: sa.Connection, project: Project, kind: Kind) -> int:
    if TABLES[kind] in tables.ACTIVITY:
        return getattr(project, f"n_{kind}")
    return count(connection, _select(project, kind, {}))


def known_ratings(connection: sa.Connection, project: Project) -> pl.DataFrame:
    """Ratings and feedback together, in the order of their `version`. A pair can be in both."""
    columns = "user", "item", "rating", "timestamp", "version"
    both = (
        sa.select(*table.c[columns]).where(matching(table, project))
        for table in (tables.ratings, tables.feedback)
    )
    return read_frame(connection, sa.union_all(*both)).sort("version")


def judged_feedback(connection: sa.Connection, project: Project) -> pl.DataFrame:
    """The feedback whose predictions were made without its rating."""
    query = tables.feedback.select().filter_by(project=project.number)
    return read_frame(connection, query.where(tables.feedback.c.unseen))


def stored_ids(connection: sa.Connection, project: Project, role: str) -> pl.Series:
    """Of the project's users, or of its items."""
    table = tables.metadata.tables[f"{role}s"]
    return read_frame(connection, sa.select(table.c[role]).where(matching(table, project)))[role]


def _select(project: Project, kind: Kind, key: dict[str, Any]) -> sa.Select[Any]:
    project.require(kind)
    table = TABLES[kind]
    shown = (column for column in table.c if column.name not in _INTERNAL)
    return sa.select(*shown).where(matching(table, project, **key))


def spellings(
    connection: sa.Connection, project: Project, role: str, ids: list[str]
) -> dict[str, str]:
    """The caller's spelling of those of these stored ids that have another."""
    table = tables.metadata.tables[f"{role}s"]
    query = sa.select(table.c[role], table.c.spelling)
    query = query.where(matching(table, project), table.c.spelling.is_not(None))
    return {row[0]: row.spelling for row in rows_among(connection, query, table.c[role], ids)}


def _respelt(
    connection: sa.Connection, project: Project, rows: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    for role in set(ROLES).intersection(rows[0] if rows else ()):
        found = spellings(connection, project, role, list({row[role] for row in rows}))
        rows = [row | {role: found.get(row[role], row[role])} for row in rows]
    return rows


def key_columns(kind: Kind) -> list[sa.Column[Any]]:
    return list(TABLES[kind].primary_key.columns)[1:]


def _decoded(**row: Any) -> dict[str, Any]:
    return row | {name: decode(row[name]) for name, decode in _DECODERS.items() if name in row}
