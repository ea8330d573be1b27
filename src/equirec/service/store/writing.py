"""Upserts of a project's rows.

Frames have a table's own columns, and each key once, in the caller's spelling;
`service.data.frames` builds them.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sa

from equirec.service.errors import Conflict
from equirec.service.store import attributes, tables
from equirec.service.store.among import for_ids, is_asked, rows_among
from equirec.service.store.bulk import Rows, insert_frame, insert_rows
from equirec.service.store.ids import ROLES, in_stored_form, spelling_of, stored_id, with_spellings
from equirec.service.store.projects import Kind, Project, lock_project
from equirec.service.store.reading import TABLES, matching
from equirec.service.store.tables import items, projects, users

# A pair that comes again changes its rating alone, so feedback keeps its first prediction.
# An older row is not written, nor is the same one: files are often sent again whole.
_LATEST = """
DO UPDATE SET rating = excluded.rating, "timestamp" = excluded."timestamp",
    version = excluded.version
WHERE (excluded."timestamp" < {old}."timestamp") IS NOT TRUE
    AND (excluded.rating, coalesce(excluded."timestamp", -1))
        <> ({old}.rating, coalesce({old}."timestamp", -1))
"""
_RATED = """
DO UPDATE SET version = excluded.version,
    first_rated = coalesce(users.first_rated, excluded.first_rated)
"""
# Built once, since most small writes run them.
_TOUCH = projects.update().where(projects.c.number == sa.bindparam("touched"))
_STAMPS = {
    name: _TOUCH.values({name: projects.c.version}) for name in ("items_version", "last_deletion")
}
_COUNTERS = {
    table: _TOUCH.values({f"n_{table.name}": projects.c[f"n_{table.name}"] + sa.bindparam("added")})
    for table in tables.ACTIVITY
}
_DEFAULTS = {"tags": "[]", "available": True}


class Counts(NamedTuple):
    """An ignored row is the same as the stored one, or older."""

    new: int
    changed: int
    ignored: int

    @classmethod
    def of(cls, outcomes: list[str]) -> "Counts":
        return cls(*map(outcomes.count, cls._fields))


def put_rows(
    connection: sa.Connection, project: Project, kind: Kind, frame: pl.DataFrame
) -> Counts:
    """Upsert rows into a project that `lock_project` has just given.

    A null in a user or item keeps what is stored, and ratings create what they name.
    """
    project.require(kind)
    put = _put_members if kind in ("users", "items") else _put_ratings
    new, changed = put(connection, project, TABLES[kind], frame)
    count_added(connection, project, TABLES[kind], new)
    return Counts(new, changed, len(frame) - new - changed)


def put_each(
    connection: sa.Connection, project: Project, kind: Kind, rows: list[dict[str, Any]]
) -> list[str]:
    """`put_rows` for a few rows in order, without frames. Each is new, changed or ignored."""
    project.require(kind)
    table = TABLES[kind]
    if kind in ("users", "items"):
        return [_put_member(connection, project, table, row) for row in rows]
    outcomes = []
    for keyed in _statements(project, table, rows):
        outcomes += _put_few(connection, project, table, keyed)
    count_added(connection, project, table, outcomes.count("new"))
    return outcomes


def _statements(
    project: Project, table: sa.Table, rows: list[dict[str, Any]]
) -> Iterator[dict[Any, dict[str, Any]]]:
    """Consecutive rows by key, as one statement takes them: with the same fields, each key once."""
    for _, alike in groupby(rows, tuple):
        keyed: dict[Any, dict[str, Any]] = {}
        for row in alike:
            stored = _as_stored(project, row)
            if (key := tuple(stored[column.name] for column in table.primary_key)) in keyed:
                yield keyed
                keyed = {}
            keyed[key] = row
        yield keyed


def _put_few(
    connection: sa.Connection, project: Project, table: sa.Table, keyed: dict[Any, dict[str, Any]]
) -> list[str]:
    raters, rated = (_members(project, role, list(keyed.values())) for role in ROLES)
    rows = {key: _as_stored(project, row) for key, row in keyed.items()}
    _, new_items, new = insert_rows(
        connection,
        Rows(users, [user | {"first_rated": project.version} for user in raters], _RATED),
        Rows(items, rated, "DO NOTHING"),
        Rows(table, list(rows.values()), "DO NOTHING"),
    )
    if new_items:
        stamp(connection, project, "items_version")
    changed: set[Any] = set()
    if stored := [row for key, row in rows.items() if key not in new]:
        (changed,) = insert_rows(connection, Rows(table, stored, _again(table)))
    return ["new" if key in new else "changed" if key in changed else "ignored" for key in rows]


def _members(project: Project, role: str, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """`with_spellings`, for the distinct users or items of a few rows."""
    first = {stored_id(row[role]): row[role] for row in reversed(rows)}
    return [
        _as_stored(project, {role: own, "spelling": spelling_of(own)}) for own in first.values()
    ]


def _as_stored(project: Project, row: dict[str, Any]) -> dict[str, Any]:
    ids = {role: stored_id(row[role]) for role in ROLES if role in row}
    return row | ids | {"project": project.number, "version": project.version}


def put_live_lists(connection: sa.Connection, project: Project, lists: pl.DataFrame) -> None:
    """Keep the lists beside the events that this version of the project has just stored."""
    constants = {"project": project.number, "version": project.version}
    insert_frame(connection, tables.live_lists, lists, constants=constants)


def declare_scale(connection: sa.Connection, project: Project, low: float, high: float) -> None:
    """Give a scale to a locked project that has none."""
    for table in (tables.ratings, tables.feedback):
        outside = matching(table, project) & ~table.c.rating.between(low, high)
        rating = connection.scalar(sa.select(table.c.rating).where(outside).limit(1))
        if rating is not None:
            raise Conflict(f"The project holds the rating {rating:g}, outside {low:g} to {high:g}.")
    lock_project(connection, project.id, low=low, high=high)


def count_added(connection: sa.Connection, project: Project, table: sa.Table, added: int) -> None:
    if added and table in _COUNTERS:
        connection.execute(_COUNTERS[table], {"touched": project.number, "added": added})
        if added < 0:
            stamp(connection, project, "last_deletion")


def _put_members(
    connection: sa.Connection, project: Project, table: sa.Table, frame: pl.DataFrame
) -> tuple[int, int]:
    """Write the users or items that are new or changed, and count both."""
    frame = frame.with_columns(with_spellings(frame.to_series()))
    ids, query = frame.to_series(), _stored_members(table, *frame.columns)
    found = for_ids(connection, query, ids.to_list(), number=project.number)
    # The garbage collector, which stops every thread, soon learns to pass over plain tuples.
    stored = {row[0]: tuple(row) for row in found}
    is_stored = ids.is_in(list(stored))
    given = frame.filter(is_stored).iter_rows(named=True)
    updates = (_updated(stored[row[ids.name]], row) for row in given)
    changed = [row for row in updates if row != stored[row[0]]]
    rows = pl.concat([frame.filter(~is_stored), pl.DataFrame(changed, frame.schema, orient="row")])
    upsert(connection, project, table, rows)
    return len(frame) - len(stored), len(changed)


def _put_member(
    connection: sa.Connection, project: Project, table: sa.Table, row: dict[str, Any]
) -> str:
    key = next(iter(row))
    row = row | {key: stored_id(row[key]), "spelling": spelling_of(row[key])}
    found = list(
        for_ids(connection, _stored_members(table, *row), [row[key]], number=project.number)
    )
    for stored in found:
        row = dict(zip(row, _updated(stored, row), strict=True))
        if row == stored._asdict():
            return "ignored"
    with _changing(connection, project, table, [row["attributes"]]):
        insert_rows(connection, Rows(table, [_as_stored(project, row)], _overwriting([*row][1:])))
    return "changed" if found else "new"


@cache
def _stored_members(table: sa.Table, *columns: str) -> sa.Select[Any]:
    """The first of these columns holds the ids."""
    own = table.c.project == sa.bindparam("number")
    return sa.select(*table.c[columns]).where(own, is_asked(table.c[columns[0]]))


@contextmanager
def _changing(
    connection: sa.Connection, project: Project, table: sa.Table, texts: Iterable[str | None]
) -> Iterator[None]:
    """Around a write of users or items with these attributes, which may bring too many names."""
    described = sa.select(table.c.attributes).where(matching(table, project))
    has_new_name = attributes.has_new_name(connection, described, texts)
    yield
    if has_new_name:
        attributes.require_few_names(connection.scalars(described), table.name)
    if table is items:
        stamp(connection, project, "items_version")


def _overwriting(columns: list[str]) -> str:
    return "DO UPDATE SET " + ", ".join(f'"{n}" = excluded."{n}"' for n in (*columns, "version"))


def _again(table: sa.Table) -> str:
    """What to do with a row whose key is stored."""
    return "DO NOTHING" if table is tables.events else _LATEST.format(old=table.name)


def _updated(stored: Iterable[Any], update: dict[str, Any]) -> tuple[Any, ...]:
    """`stored` has the columns of `update`, in its order."""
    kept = dict(zip(update, stored, strict=True))
    given = update | {"attributes": attributes.merged(kept["attributes"], update["attributes"])}
    # A null reads as its default, so sending that default changes nothing.
    updated = {
        name: old if new is None or (old is None and new == _DEFAULTS.get(name)) else new
        for (name, new), old in zip(given.items(), kept.values(), strict=True)
    }
    return tuple((updated | {"spelling": given["spelling"]}).values())


def upsert(
    connection: sa.Connection, project: Project, table: sa.Table, frame: pl.DataFrame
) -> None:
    """Write these columns of users or items, stamped with the project's version."""
    if frame.is_empty():
        return
    key, *others = frame.columns
    constants = {"project": project.number, "version": project.version}
    with _changing(connection, project, table, frame.get_column("attributes", default=())):
        update = _overwriting(others)
        insert_frame(connection, table, frame.sort(key), constants=constants, on_conflict=update)


def stamp(connection: sa.Connection, project: Project, column: str) -> None:
    connection.execute(_STAMPS[column], {"touched": project.number})


def _put_ratings(
    connection: sa.Connection, project: Project, table: sa.Table, frame: pl.DataFrame
) -> tuple[int, int]:
    """Write the ratings or feedback that are new or changed, and count both."""
    raters, rated = (with_spellings(frame[role].unique()) for role in ROLES)
    new_users = _absent(connection, project, users.c.user, raters["user"])
    new_items = _absent(connection, project, items.c.item, rated["item"])
    constants = {"project": project.number, "version": project.version}
    stamps = constants | {"first_rated": project.version}
    insert_frame(connection, users, raters.sort("user"), constants=stamps, on_conflict=_RATED)
    upsert(connection, project, items, rated.filter(rated["item"].is_in(new_items.implode())))

    frame = frame.with_columns(in_stored_form(frame[role]) for role in ROLES).sort(ROLES)
    is_new = frame["user"].is_in(new_users.implode()) | frame["item"].is_in(new_items.implode())
    # Rows of a new user or item cannot conflict, so they can be copied straight in.
    copied = insert_frame(connection, table, frame.filter(is_new), constants=constants)

    rest, latest = frame.filter(~is_new), _again(table)
    counting = sa.select(sa.func.count()).where(matching(table, project))
    theirs = counting, table.c.user, rest["user"].unique().to_list()
    before = sum(row[0] for row in rows_among(connection, *theirs))
    written = insert_frame(connection, table, rest, constants=constants, on_conflict=latest)
    added = sum(row[0] for row in rows_among(connection, *theirs)) - before
    return copied + added, written - added


def _absent(
    connection: sa.Connection, project: Project, column: sa.Column[str], ids: pl.Series
) -> pl.Series:
    query = sa.select(column).where(matching(column.table, project))
    stored = [row[0] for row in rows_among(connection, query, column, ids.to_list())]
    return ids.filter(~ids.is_in(pl.Series(stored, dtype=pl.String).implode()))
