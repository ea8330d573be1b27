"""Deletions of a project's rows, and of all that follows from them."""

from typing import Any

import polars as pl
import sqlalchemy as sa

from equirec.service.errors import NotFound
from equirec.service.store import impressions, tables
from equirec.service.store.bulk import insert_frame
from equirec.service.store.erased import mark_erased
from equirec.service.store.ids import stored_id
from equirec.service.store.models import erase_from_models
from equirec.service.store.paging import count
from equirec.service.store.projects import Kind, Project, lock_project
from equirec.service.store.reading import TABLES, matching
from equirec.service.store.reports import erase_from_reports
from equirec.service.store.runs import drop_errors
from equirec.service.store.scrubbing import ask_for_scrub
from equirec.service.store.tables import runs, users
from equirec.service.store.writing import count_added, stamp, upsert


def delete_rating(
    connection: sa.Connection, project_id: str, kind: Kind, user: str, **key: Any
) -> None:
    """Delete a rating or a feedback; or a pair's events, unless a `timestamp` picks one."""
    project = lock_project(connection, project_id)
    _delete(connection, project, kind, user=user, **key)
    upsert(connection, project, users, pl.DataFrame({"user": [stored_id(user)]}))


def delete_item(connection: sa.Connection, project_id: str, item: str) -> None:
    """Delete an item with its ratings and feedback."""
    project = lock_project(connection, project_id)
    _delete(connection, project, "items", item=item)
    for table in (TABLES[kind] for kind in project.tables if TABLES[kind] in tables.ACTIVITY):
        rated = table.delete().where(matching(table, project, item=item))
        raters = connection.scalars(rated.returning(table.c.user)).all()
        count_added(connection, project, table, -len(raters))
        upsert(connection, project, users, pl.Series("user", raters, pl.String).unique().to_frame())
    connection.execute(tables.deleted_items.insert(), project.stamps | {"item": stored_id(item)})
    stamp(connection, project, "items_version")


def delete_users(connection: sa.Connection, project_id: str, ids: list[str]) -> int:
    """Delete those who exist, from models and reports too, and count them. At most 1,000."""
    project = lock_project(connection, project_id)
    theirs = users.delete().where(matching(users, project), users.c.user.in_(map(stored_id, ids)))
    found = connection.execute(theirs.returning(*users.c["user", "first_rated"])).all()
    # A visitor can have been shown lists, and have no other row.
    shown = impressions.of_users(connection, project, [*filter(None, map(stored_id, ids))])
    if not (ids := [*{row.user for row in found} | impressions.remove(connection, project, shown)]):
        return 0
    mark_erased(connection, project, ids)
    for column in ("last_erasure", "items_version"):
        stamp(connection, project, column)
    ask_for_scrub(connection)
    for table in tables.ACTIVITY:
        _delete_where(connection, project, table, table.c.user.in_(ids))
    drop_errors(connection, project)
    # A file that waits to be confirmed may hold them too.
    _delete_where(connection, project, tables.staged_files)

    own_runs = sa.select(runs.c.id).filter_by(project=project.number)
    # A run in progress reads these notes before it stores anything.
    for run_id in connection.scalars(own_runs.filter_by(status="running")).all():
        notes = pl.DataFrame({"run": run_id, "user": ids})
        insert_frame(connection, tables.erasures, notes, on_conflict="DO NOTHING")
    if raters := {user: since for user, since in found if since is not None}:
        exposed = own_runs.where(runs.c.data_version >= min(raters.values()))
        erase_from_models(connection, exposed, list(raters))
        erase_from_reports(connection, exposed, list(raters))
    return len(ids)


def count_held(connection: sa.Connection, project: Project, user: str) -> dict[str, int]:
    """The user's rows in each table that has any, which are those that an erasure deletes."""
    own_runs = sa.select(runs.c.id).filter_by(project=project.number)
    counts = {}
    for table in (each for each in tables.metadata.tables.values() if "user" in each.c):
        own = matching(table, project) if "project" in table.c else table.c.run.in_(own_runs)
        if table is tables.impressions:
            own = impressions.of_users(connection, project, [user])
        counts[table.name] = count(connection, table.select().where(own).filter_by(user=user))
    return {name: n for name, n in counts.items() if n}


def _delete(connection: sa.Connection, project: Project, kind: Kind, **key: str) -> None:
    project.require(kind)
    table = TABLES[kind]
    if not _delete_where(connection, project, table, matching(table, project, **key)):
        raise NotFound(f"The project's {kind} have no such row.")


def _delete_where(connection: sa.Connection, project: Project, table: sa.Table, *which: Any) -> int:
    deleted = connection.execute(table.delete().where(matching(table, project), *which)).rowcount
    count_added(connection, project, table, -deleted)
    return deleted
