"""Upserts of a project's rows, from the frames that `service.data.frames` builds."""

from collections import Counter
from collections.abc import Iterable
from functools import cache, partial
from itertools import repeat
from typing import Any

import polars as pl
import sqlalchemy as sa

from equirec.service.errors import Conflict, invalid_field
from equirec.service.settings import MAX_COUNT
from equirec.service.store import attributes, bulk, tables
from equirec.service.store.erased import admitted, readmit
from equirec.service.store.ids import ROLES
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
    name: _TOUCH.values({name: projects.c.version})
    for name in ("items_version", "last_deletion", "last_erasure", "last_spelling")
}
_COUNTERS = {
    table: _TOUCH.values({f"n_{table.name}": projects.c[f"n_{table.name}"] + sa.bindparam("added")})
    for table in tables.ACTIVITY
}
_DEFAULTS = {"tags": "[]", "available": True}
_SMALL_COUNT = 1e6

FEW_ROWS = 500
"""A frame of up to this many rows can hold several requests, numbered in a column `request`."""

Outcomes = Counter[tuple[int, str]]
"""Rows by request and outcome: `new`, `changed`, `ignored` as the same or older, or `erased`."""


def put_rows(
    connection: sa.Connection,
    project: Project,
    kind: Kind,
    frame: pl.DataFrame,
    read_at: int | None = None,
) -> Outcomes:
    """Upsert rows, each key once, into a project that `lock_project` has just given.

    A null in a user or item keeps what is stored, and ratings create what they name.
    `read_at` is as for `admitted`.
    """
    project.require(kind)
    kept = admitted(connection, project, frame, read_at)
    if any(name.endswith("_spelling") for name in kept.columns):
        stamp(connection, project, "last_spelling")
    outcomes = _put(connection, project, kind, kept)
    if kind == "users":
        outcomes.update((n, "back") for n in requests_of(readmit(connection, project, kept)))
    if kind == "events" and kept["count"].to_numpy().max(initial=0) > _SMALL_COUNT:
        _require_readable_counts(connection, project, kept.filter(pl.col("count") > _SMALL_COUNT))
    if len(kept) < len(frame):
        left_out = Counter(requests_of(frame)) - Counter(requests_of(kept))
        outcomes.update({(request, "erased"): n for request, n in left_out.items()})
    return outcomes


def _require_readable_counts(
    connection: sa.Connection, project: Project, written: pl.DataFrame
) -> None:
    events = tables.events
    pairs = sa.select(*events.c[ROLES]).where(matching(events, project)).group_by(*events.c[ROLES])
    over = pairs.having(sa.func.sum(events.c["count"]) > MAX_COUNT)
    for user, item in bulk.rows_among(connection, over, events.c.user, [*set(written["user"])]):
        raise invalid_field("count", f"those of {user!r} for {item!r} add up to over {MAX_COUNT:g}")


def requests_of(frame: pl.DataFrame) -> Iterable[int]:
    return frame["request"] if "request" in frame.columns else repeat(0, len(frame))


def _put(connection: sa.Connection, project: Project, kind: Kind, frame: pl.DataFrame) -> Outcomes:
    table = TABLES[kind]
    rows = frame[[name for name in frame.columns if name in table.c]]
    if kind in ("users", "items"):
        spellings = frame.get_column(f"{rows.columns[0]}_spelling", default=None)
        spelling = pl.lit(spellings, pl.String).alias("spelling")
        outcomes = _put_members(connection, project, table, rows.with_columns(spelling))
    else:
        _add_members(connection, project, frame)
        if len(rows) > FEW_ROWS:
            return _put_many(connection, project, table, rows)
        outcomes = _put_few(connection, project, table, rows)
    return Counter(zip(requests_of(frame), outcomes, strict=True))


def count_merged(connection: sa.Connection, project: Project, frame: pl.DataFrame) -> Outcomes:
    """Before they are written: rows with an id that is taken for another which looks the same."""
    if not project.last_spelling and not any(n.endswith("_spelling") for n in frame.columns):
        return Counter()
    is_merged = frame.get_column("is_respelt", default=pl.repeat(False, len(frame), eager=True))
    for ids in (frame[role] for role in ROLES if role in frame.columns):
        query = _stored_members(tables.metadata.tables[f"{ids.name}s"], ids.name, "spelling")
        rows = bulk.for_ids(connection, query, ids.unique().to_list(), number=project.number)
        stored = {key: spelling or key for key, spelling in rows}
        sent = frame.get_column(f"{ids.name}_spelling", default=ids).fill_null(ids)
        is_merged |= sent != ids.replace_strict(stored, default=sent, return_dtype=pl.String)
    return Counter((request, "merged") for request in requests_of(frame.filter(is_merged)))


def _put_members(
    connection: sa.Connection, project: Project, table: sa.Table, frame: pl.DataFrame
) -> list[str]:
    """Write the users or items that are new or changed, and give each row's outcome."""
    ids, query = frame.to_series().to_list(), _stored_members(table, *frame.columns)
    rows = bulk.for_ids(connection, query, ids, number=project.number)
    # The garbage collector, which stops every thread, soon learns to pass over plain tuples.
    stored = {row[0]: tuple(row) for row in rows}
    is_stored = pl.Series([key in stored for key in ids], dtype=pl.Boolean)
    given = frame.filter(is_stored).iter_rows(named=True)
    updates = (_updated(stored[row[frame.columns[0]]], row) for row in given)
    changed = {row[0]: row for row in updates if row != stored[row[0]]}
    rewritten = pl.DataFrame(list(changed.values()), frame.schema, orient="row")
    upsert(connection, project, table, frame.filter(~is_stored).vstack(rewritten))
    return ["changed" if key in changed else "ignored" if key in stored else "new" for key in ids]


def _add_members(connection: sa.Connection, project: Project, frame: pl.DataFrame) -> None:
    """Create the users and items that these ratings or events name, and stamp the users."""
    raters, rated = (_distinct(frame, role) for role in ROLES)
    stamps = project.stamps | {"first_rated": project.version}
    bulk.insert_frame(connection, users, raters, constants=stamps, on_conflict=_RATED)
    if bulk.insert_frame(connection, items, rated, project.stamps, "DO NOTHING"):
        stamp(connection, project, "items_version")


def _distinct(frame: pl.DataFrame, role: str) -> pl.DataFrame:
    if (spelling := f"{role}_spelling") in frame.columns:
        return frame.select(role, spelling=spelling).unique(role).sort(role)
    return frame[role].unique().sort().to_frame()


def _put_few(
    connection: sa.Connection, project: Project, table: sa.Table, rows: pl.DataFrame
) -> list[str]:
    """The database names the rows that it wrote, which gives each one's outcome."""
    key = [name for name in rows.columns if table.c[name].primary_key]
    keys = rows[key].rows()
    insert = partial(bulk.insert_returning, connection, table, rows, project.stamps, returned=key)
    new, changed = insert("DO NOTHING"), set()
    if len(new) < len(rows) and table is not tables.events:
        changed = insert(_on_conflict(table))
    count_added(connection, project, table, len(new))
    return ["new" if key in new else "changed" if key in changed else "ignored" for key in keys]


def _put_many(
    connection: sa.Connection, project: Project, table: sa.Table, rows: pl.DataFrame
) -> Outcomes:
    """Naming each row would double the time, so the users' rows are counted before and after."""
    counting: Any = sa.select(table.c.user, sa.func.count()).where(matching(table, project))
    count = partial(bulk.rows_among, connection, counting.group_by(table.c.user), table.c.user)
    before: dict[str, int] = dict(count(rows["user"].unique().to_list()))
    rows, stamps = rows.sort(ROLES), project.stamps
    # Rows of a user who has none cannot conflict, so they can be copied straight in.
    may_conflict = rows["user"].is_in(list(before))
    copied = bulk.insert_frame(connection, table, rows.filter(~may_conflict), constants=stamps)
    rest, latest = rows.filter(may_conflict), _on_conflict(table)
    written = bulk.insert_frame(connection, table, rest, constants=stamps, on_conflict=latest)
    added = sum(n - before[user] for user, n in count(list(before)))
    count_added(connection, project, table, copied + added)
    counts = {"new": copied + added, "changed": written - added, "ignored": len(rest) - written}
    return Counter({(0, outcome): n for outcome, n in counts.items()})


def _on_conflict(table: sa.Table) -> str:
    return "DO NOTHING" if table is tables.events else _LATEST.format(old=table.name)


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


@cache
def _stored_members(table: sa.Table, *columns: str) -> sa.Select[Any]:
    """The first of these columns holds the ids."""
    own = table.c.project == sa.bindparam("number")
    return sa.select(*table.c[columns]).where(own, bulk.is_asked(table.c[columns[0]]))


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
    described = sa.select(table.c.attributes).where(matching(table, project))
    texts = frame.get_column("attributes", default=())
    has_new_name = attributes.has_new_name(connection, described, texts)
    update = "DO UPDATE SET " + ", ".join(f'"{n}" = excluded."{n}"' for n in (*others, "version"))
    bulk.insert_frame(connection, table, frame.sort(key), project.stamps, update)
    if has_new_name:
        attributes.require_few_names(connection.scalars(described), table.name)
    if table is items:
        stamp(connection, project, "items_version")


def stamp(connection: sa.Connection, project: Project, column: str) -> None:
    connection.execute(_STAMPS[column], {"touched": project.number})
