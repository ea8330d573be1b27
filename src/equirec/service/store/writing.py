"""Upserts and deletions of users, items, ratings and feedback.

Frames have a table's own columns, and each key once; `service.frames` builds them.
"""

from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sa

from equirec.service.errors import Conflict, NotFound
from equirec.service.store import attributes, tables
from equirec.service.store.bulk import insert_frame, read_frame
from equirec.service.store.projects import Project, lock_project
from equirec.service.store.reading import TABLES, Kind, matching, rows_among, user_digest
from equirec.service.store.runs import drop_errors_naming
from equirec.service.store.tables import items, projects, runs, users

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
_DEFAULTS = {"tags": "[]", "available": True}


class Counts(NamedTuple):
    """An ignored row is the same as the stored one, or older."""

    new: int
    changed: int
    ignored: int


def put_rows(connection: sa.Connection, project_id: str, kind: Kind, frame: pl.DataFrame) -> Counts:
    """Upsert rows. A null in a user or item keeps what is stored; ratings create what they name."""
    put = _put_members if kind in ("users", "items") else _put_ratings
    new, changed = put(connection, lock_project(connection, project_id), TABLES[kind], frame)
    return Counts(new, changed, len(frame) - new - changed)


def declare_scale(connection: sa.Connection, project: Project, low: float, high: float) -> None:
    """Give a scale to a locked project that has none."""
    for table in (tables.ratings, tables.feedback):
        outside = matching(table, project) & ~table.c.rating.between(low, high)
        if (
            rating := connection.scalar(sa.select(table.c.rating).where(outside).limit(1))
        ) is not None:
            raise Conflict(f"The project holds the rating {rating:g}, outside {low:g} to {high:g}.")
    lock_project(connection, project.id, low=low, high=high)


def delete_rating(
    connection: sa.Connection, project_id: str, kind: Kind, user: str, item: str
) -> None:
    project = lock_project(connection, project_id)
    _delete(connection, project, kind, user=user, item=item)
    _upsert(connection, project, users, pl.DataFrame({"user": [user]}))


def delete_item(connection: sa.Connection, project_id: str, item: str) -> None:
    """Delete an item with its ratings and feedback."""
    project = lock_project(connection, project_id)
    _delete(connection, project, "items", item=item)
    for table in (tables.ratings, tables.feedback):
        rated = matching(table, project, item=item)
        raters = users.c.user.in_(sa.select(table.c.user).where(rated))
        touch = users.update().where(matching(users, project), raters)
        connection.execute(touch.values(version=project.version))
        connection.execute(table.delete().where(rated))
    _stamp(connection, project, "items_version", "items_deleted")


def delete_user(connection: sa.Connection, project_id: str, user: str) -> None:
    """Delete a user's rows, and note each run that must forget them.

    `service.erasure.scrub_runs` acts on those notes: at once if the caller asks, else in a worker.
    """
    project = lock_project(connection, project_id)
    own = sa.select(users.c.first_rated).where(matching(users, project, user=user))
    first_rated = connection.scalar(own)
    _delete(connection, project, "users", user=user)
    for table in (tables.ratings, tables.feedback):
        connection.execute(table.delete().where(matching(table, project, user=user)))
    drop_errors_naming(connection, project, user)
    # A file that waits to be confirmed may hold them too.
    staged = tables.staged_uploads
    connection.execute(staged.delete().where(matching(staged, project)))
    has_read = sa.false() if first_rated is None else runs.c.data_version >= first_rated
    exposed = sa.select(runs.c.id).where(
        runs.c.project == project.number, (runs.c.status == "running") | has_read
    )
    run_ids = pl.Series("run", connection.scalars(exposed).all(), dtype=pl.String)
    notes = run_ids.to_frame().with_columns(user=pl.lit(user))
    insert_frame(connection, tables.erasures, notes, on_conflict="DO NOTHING")
    mark = pl.DataFrame({"project": [project.number], "digest": [user_digest(project, user)]})
    insert_frame(connection, tables.deleted_users, mark, on_conflict="DO NOTHING")


def _delete(connection: sa.Connection, project: Project, kind: Kind, **key: str) -> None:
    table = TABLES[kind]
    if not connection.execute(table.delete().where(matching(table, project, **key))).rowcount:
        raise NotFound(f"The project's {kind} have no such row.")


def _put_members(
    connection: sa.Connection, project: Project, table: sa.Table, frame: pl.DataFrame
) -> tuple[int, int]:
    """Write the users or items that are new or changed, and count both."""
    ids, own = frame.to_series(), matching(table, project)
    query = sa.select(*table.c[tuple(frame.columns)]).where(own)
    stored = {
        row[0]: row for row in rows_among(connection, query, table.c[ids.name], ids.to_list())
    }
    is_stored = ids.is_in(list(stored))
    updates = (_updated(stored[row[0]], row) for row in frame.filter(is_stored).iter_rows())
    changed = [row for row in updates if row != tuple(stored[row[0]])]
    rows = pl.concat([frame.filter(~is_stored), pl.DataFrame(changed, frame.schema, orient="row")])

    described = sa.select(table.c.attributes).where(own)
    has_new_name = attributes.has_new_name(connection, described, rows["attributes"])
    _upsert(connection, project, table, rows)
    if has_new_name:
        attributes.require_few_names(read_frame(connection, described).to_series(), table.name)
    return len(frame) - len(stored), len(changed)


def _updated(stored: sa.Row[Any], update: tuple[Any, ...]) -> tuple[Any, ...]:
    given = dict(zip(stored._fields, update, strict=True))
    given["attributes"] = attributes.merged(stored.attributes, given["attributes"])
    # A null reads as its default, so sending that default changes nothing.
    return tuple(
        old if new is None or (old is None and new == _DEFAULTS.get(name)) else new
        for (name, new), old in zip(given.items(), stored, strict=True)
    )


def _upsert(
    connection: sa.Connection, project: Project, table: sa.Table, frame: pl.DataFrame
) -> None:
    """Write these columns of users or items, stamped with the project's version."""
    key, *others = frame.columns
    columns = ", ".join(f'"{name}" = excluded."{name}"' for name in (*others, "version"))
    constants = {"project": project.number, "version": project.version}
    update = f"DO UPDATE SET {columns}"
    insert_frame(connection, table, frame.sort(key), constants=constants, on_conflict=update)
    if table is items and len(frame):
        _stamp(connection, project, "items_version")


def _stamp(connection: sa.Connection, project: Project, *columns: str) -> None:
    touch = projects.update().where(projects.c.number == project.number)
    connection.execute(touch.values(dict.fromkeys(columns, project.version)))


def _put_ratings(
    connection: sa.Connection, project: Project, table: sa.Table, frame: pl.DataFrame
) -> tuple[int, int]:
    """Write the ratings or feedback that are new or changed, and count both."""
    raters, rated = frame["user"].unique(), frame["item"].unique()
    new_users = _absent(connection, project, users.c.user, raters)
    new_items = _absent(connection, project, items.c.item, rated)
    stamps = dict.fromkeys(("version", "first_rated"), project.version) | {
        "project": project.number
    }
    insert_frame(connection, users, raters.sort().to_frame(), constants=stamps, on_conflict=_RATED)
    _upsert(connection, project, items, new_items.to_frame())

    constants = {"project": project.number, "version": project.version}
    frame = frame.sort("user", "item")
    is_new = frame["user"].is_in(new_users.implode()) | frame["item"].is_in(new_items.implode())
    # Rows of a new user or item cannot conflict, so they can be copied straight in.
    copied = insert_frame(connection, table, frame.filter(is_new), constants=constants)

    rest, latest = frame.filter(~is_new), _LATEST.format(old=table.name)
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
