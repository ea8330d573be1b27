"""The marks that erased users leave, and the one check that every write about a user passes.

A mark has a digest in place of the id. That is no secret from someone who can guess the id.
"""

import hashlib
import sys
import time
from collections.abc import Iterable

import polars as pl
import sqlalchemy as sa

from equirec.service.store.bulk import for_ids, insert_frame, is_asked
from equirec.service.store.ids import spelt, stored_id
from equirec.service.store.lookups import Lookups
from equirec.service.store.projects import Project
from equirec.service.store.tables import ACTIVITY, deleted_users

_MARKS = sa.select(*deleted_users.c["digest", "version", "until"]).where(
    deleted_users.c.project == sa.bindparam("number"), is_asked(deleted_users.c.digest)
)
_NOW = sys.float_info.max
_REPLACE = 'DO UPDATE SET version = excluded.version, "until" = excluded."until"'


def admitted(
    connection: sa.Connection, project: Project, rows: pl.DataFrame, read_at: int | None = None
) -> pl.DataFrame:
    """The rows that may be written, in the transaction whose `lock_project` gave `project`.

    An erased user's row is left out if it was made from the project as it was before the erasure
    (`read_at` is that version), or if it is dated before the erasure. A column `dated` takes the
    place of `timestamp`, and a null is now.
    """
    if not project.last_erasure or "user" not in rows.columns:
        return rows
    digests = _digests(project, _named_in(rows))
    cutoffs = {
        stored_id(digests[digest]): until if read_at is None or version <= read_at else float("inf")
        for digest, version, until in _marks(connection, project, digests)
    }
    if not cutoffs:
        return rows
    cutoff = pl.col("user").replace_strict(cutoffs, default=None, return_dtype=pl.Float64)
    dates = (name for name in ("dated", "timestamp") if name in rows.columns)
    return rows.remove(pl.coalesce(*dates, _NOW) <= cutoff)


def mark_erased(connection: sa.Connection, project: Project, users: list[str]) -> None:
    """Before their rows go: one from a clock that is ahead must not come back with a retry."""
    until = dict.fromkeys(users, now := time.time())
    for table in ACTIVITY:
        ahead = sa.select(*table.c["user", "timestamp"]).filter_by(project=project.number)
        ahead = ahead.where(table.c.user.in_(users), table.c.timestamp > now)
        for user, timestamp in connection.execute(ahead):
            until[user] = max(until[user], timestamp)
    digests = _digests(project, users)
    marks = pl.DataFrame({"digest": list(digests), "until": [until[u] for u in digests.values()]})
    insert_frame(connection, deleted_users, marks, constants=project.stamps, on_conflict=_REPLACE)


def readmit(connection: sa.Connection, project: Project, rows: pl.DataFrame) -> pl.DataFrame:
    """Take these users' rows again, whatever their dates. Gives those of them who were erased."""
    if not project.last_erasure:
        return rows.head(0)
    digests = _digests(project, _named_in(rows))
    found = [m.digest for m in _marks(connection, project, digests) if m.until is not None]
    marks, lift = pl.DataFrame({"digest": found}), 'DO UPDATE SET "until" = NULL'
    insert_frame(connection, deleted_users, marks, constants=project.stamps, on_conflict=lift)
    return rows.filter(rows["user"].is_in([stored_id(digests[digest]) for digest in found]))


def any_deleted(connection: sa.Connection, project: Project, absent: list[str]) -> str | None:
    """One of these users who was deleted."""
    digests = _digests(project, absent)
    return next((digests[mark.digest] for mark in _marks(connection, project, digests)), None)


async def is_deleted(lookups: Lookups, project: Project, absent: str) -> bool:
    digests = list(_digests(project, [absent]))
    return bool(await lookups.rows(_MARKS, digests, number=project.number))


def _marks(connection: sa.Connection, project: Project, digests: Iterable[str]) -> list[sa.Row]:
    """The latest last."""
    found = for_ids(connection, _MARKS, list(digests), number=project.number)
    return sorted(found, key=lambda mark: mark.version)


def _named_in(rows: pl.DataFrame) -> set[str]:
    columns = (rows[name] for name in ("user", "user_spelling") if name in rows.columns)
    return {user for ids in columns for user in ids.unique().to_list() if user is not None}


def _digests(project: Project, users: Iterable[str]) -> dict[str, str]:
    # An earlier version took the digest of the spelling, which nothing can convert.
    salt = project.created_at.isoformat()
    return {
        hashlib.sha256(f"{salt} {form}".encode()).hexdigest(): user
        for user in users
        for form in {stored_id(user), spelt(user)}
    }
