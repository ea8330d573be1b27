"""Upserts and deletions of users, items, ratings and feedback.

Frames have a table's own columns, and each key once; `service.frames` builds them.
"""

import polars as pl
import sqlalchemy as sa

from equirec.service.errors import NotFound
from equirec.service.store import tables
from equirec.service.store.bulk import insert_frame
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


def put_rows(connection: sa.Connection, project_id: str, kind: Kind, frame: pl.DataFrame) -> None:
    """Upsert rows. A null in a user or item keeps what is stored; ratings create what they name."""
    project = lock_project(connection, project_id)
    if kind == "users":
        _put_users(connection, project, frame)
    elif kind == "items":
        _put_items(connection, project, frame)
    else:
        _put_ratings(connection, project, TABLES[kind], frame)


def delete_rating(
    connection: sa.Connection, project_id: str, kind: Kind, user: str, item: str
) -> None:
    project = lock_project(connection, project_id)
    _delete(connection, project, kind, user=user, item=item)
    _put_users(connection, project, pl.DataFrame({"user": [user]}))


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
    _touch_items(connection, project)


def delete_user(connection: sa.Connection, project_id: str, user: str) -> None:
    """Delete a user's rows, and note each run that must forget them.

    `service.erasure.scrub_runs` acts on those notes: at once if the caller asks, else in a worker.
    """
    project = lock_project(connection, project_id)
    _delete(connection, project, "users", user=user)
    for table in (tables.ratings, tables.feedback):
        connection.execute(table.delete().where(matching(table, project, user=user)))
    drop_errors_naming(connection, project, user)
    exposed = sa.select(runs.c.id).where(
        runs.c.project == project.number, runs.c.status.in_(("running", "succeeded"))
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


def _put_users(connection: sa.Connection, project: Project, frame: pl.DataFrame) -> None:
    constants = {"project": project.number, "version": project.version}
    merge = _merge(users, [*frame.drop("user").columns, "version"])
    insert_frame(connection, users, frame.sort("user"), constants=constants, on_conflict=merge)


def _put_items(connection: sa.Connection, project: Project, frame: pl.DataFrame) -> None:
    merge = _merge(items, frame.drop("item").columns)
    constants = {"project": project.number}
    insert_frame(connection, items, frame.sort("item"), constants=constants, on_conflict=merge)
    _touch_items(connection, project)


def _touch_items(connection: sa.Connection, project: Project) -> None:
    touch = projects.update().where(projects.c.number == project.number)
    connection.execute(touch.values(items_version=project.version))


def _merge(table: sa.Table, columns: list[str]) -> str:
    kept = [f'"{name}" = coalesce(excluded."{name}", {table.name}."{name}")' for name in columns]
    return f"DO UPDATE SET {', '.join(kept)}" if kept else "DO NOTHING"


def _put_ratings(
    connection: sa.Connection, project: Project, table: sa.Table, frame: pl.DataFrame
) -> None:
    raters, rated = frame["user"].unique(), frame["item"].unique()
    new_users = _absent(connection, project, users.c.user, raters)
    new_items = _absent(connection, project, items.c.item, rated)
    _put_users(connection, project, raters.to_frame())
    if len(new_items):
        _put_items(connection, project, new_items.to_frame())

    latest = _LATEST.format(old=table.name)
    constants = {"project": project.number, "version": project.version}
    frame = frame.sort("user", "item")
    is_new = frame["user"].is_in(new_users.implode()) | frame["item"].is_in(new_items.implode())
    # Rows of a new user or item cannot conflict, so they can be copied straight in.
    insert_frame(connection, table, frame.filter(is_new), constants=constants)
    insert_frame(connection, table, frame.filter(~is_new), constants=constants, on_conflict=latest)


def _absent(
    connection: sa.Connection, project: Project, column: sa.Column[str], ids: pl.Series
) -> pl.Series:
    query = sa.select(column).where(matching(column.table, project))
    stored = [row[0] for row in rows_among(connection, query, column, ids.to_list())]
    return ids.filter(~ids.is_in(pl.Series(stored, dtype=pl.String).implode()))
