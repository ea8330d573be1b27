"""A report, stored without what erasures take from it, and the patches that put that back."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sa

from equirec.report.result import Report
from equirec.service.store.bulk import insert_frame
from equirec.service.store.connections import to_json
from equirec.service.store.ids import stored_id
from equirec.service.store.tables import report_patches as patches
from equirec.service.store.tables import reports, runs

# No user has this id. Erasing it takes just the small groups, as erasing anyone does.
_SMALL_GROUPS = ""


class _Edit(NamedTuple):
    """Set `key` in the object at `path`. A new key has a `place`; the place -1 removes one."""

    path: list[Any]
    key: Any
    place: int | None
    value: Any


class SplitReport(NamedTuple):
    bare: Any
    patches: pl.DataFrame


def split_report(report: Report) -> SplitReport:
    """The library decides what an erasure takes. The differences that it makes are the patches."""
    full = json.loads(json.dumps(report.document))
    named = Report(full).without_users([_SMALL_GROUPS]).document
    bare = Report(named).without_users(_keys(named)).document
    by_user: dict[str, list[_Edit]] = defaultdict(list)
    for edit in _edits(bare, named, []):
        by_user[stored_id(edit.key)].append(edit)
    if small := list(_edits(named, full, [])):
        by_user[_SMALL_GROUPS] = small
    contents = [zlib.compress(to_json(edits).encode()) for edits in by_user.values()]
    users = pl.Series("user", list(by_user), pl.String)
    return SplitReport(bare, pl.DataFrame([users, pl.Series("content", contents, pl.Binary)]))


def write_report(connection: sa.Connection, run_id: str, report: SplitReport) -> None:
    connection.execute(reports.delete().filter_by(run=run_id))
    connection.execute(reports.insert().values(run=run_id, is_split=True, content=report.bare))
    insert_frame(connection, patches, report.patches.with_columns(run=pl.lit(run_id)))


def read_report(connection: sa.Connection, run_id: str) -> Report | None:
    document = connection.scalar(sa.select(reports.c.content).filter_by(run=run_id))
    if document is None:
        return None
    rows = connection.execute(sa.select(*patches.c["user", "content"]).filter_by(run=run_id))
    stored = {user: json.loads(zlib.decompress(content)) for user, content in rows}
    small = stored.pop(_SMALL_GROUPS, [])
    _apply(document, (edit for edits in stored.values() for edit in edits))
    _apply(document, small)
    return Report(document)


def erase_from_reports(
    connection: sa.Connection, exposed: sa.Select[Any], users: list[str]
) -> None:
    """`exposed` selects the ids of the runs that may hold these users."""
    small = patches.c.run.in_(exposed), patches.c.user == _SMALL_GROUPS
    connection.execute(patches.delete().where(*small))
    naming = exposed.where(sa.exists().where(patches.c.run == runs.c.id))
    if run_ids := connection.scalars(naming).all():
        theirs = patches.c.run.in_(run_ids), patches.c.user.in_(users)
        connection.execute(patches.delete().where(*theirs))


def _keys(value: Any) -> Iterator[str]:
    """A report names a user only as a key."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield key
            yield from _keys(each)


def _edits(old: Any, new: Any, path: list[Any]) -> Iterator[_Edit]:
    """What turns one object into another, or one array into another as long."""
    old, new = (each if isinstance(each, dict) else dict(enumerate(each)) for each in (old, new))
    yield from (_Edit(path, key, -1, None) for key in old if key not in new)
    for place, (key, value) in enumerate(new.items()):
        if key not in old:
            yield _Edit(path, key, place, value)
        elif old[key] != value:
            match old[key], value:
                case dict(), dict():
                    yield from _edits(old[key], value, [*path, key])
                case list(), list() if len(old[key]) == len(value):
                    yield from _edits(old[key], value, [*path, key])
                case _:
                    yield _Edit(path, key, None, value)


def _apply(document: Any, edits: Iterable[Any]) -> None:
    added: dict[tuple[Any, ...], list[Any]] = defaultdict(list)
    for path, key, place, value in edits:
        if place is None:
            reduce(getitem, path, document)[key] = value
        elif place < 0:
            del reduce(getitem, path, document)[key]
        else:
            added[tuple(path)].append((place, key, value))
    for path, entries in added.items():
        target = reduce(getitem, path, document)
        items = list(target.items())
        for place, key, value in sorted(entries):
            items.insert(place, (key, value))
        target.clear()
        target.update(items)
