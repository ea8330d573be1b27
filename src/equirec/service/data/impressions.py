"""The log for callers: other rankers' lists in, pages and exports out, and expiry."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any
from zlib import crc32

import polars as pl
import sqlalchemy as sa

from equirec.data.ids import as_text
from equirec.data.writing import csv_pieces
from equirec.evaluation.intervals import MIN_MEMBERS
from equirec.evaluation.lists.log import DAY, by_user
from equirec.service.core import Service
from equirec.service.data.uploads import Written
from equirec.service.live_models import groups_of
from equirec.service.rows import ImpressionRow
from equirec.service.store import impressions as log
from equirec.service.store.bulk import insert_frame
from equirec.service.store.connections import to_json
from equirec.service.store.ids import stored_id
from equirec.service.store.paging import Page, page_of
from equirec.service.store.projects import Project
from equirec.service.store.reading import spellings
from equirec.service.store.tables import daily_groups, impressions


def add_impressions(service: Service, project_id: str, rows: list[ImpressionRow]) -> Written:
    """One with the same user, items, placement and timestamp is stored once."""
    now = time.time()

    def stored(at: int, row: ImpressionRow) -> tuple[Any, ...]:
        items = [*dict.fromkeys(map(stored_id, row["items"]))]
        placement, seconds = row.get("placement"), row.get("timestamp")
        serial = crc32(to_json([items, placement, seconds, seconds is None and at]).encode())
        number = log.list_id(now if seconds is None else seconds, serial)
        return number, stored_id(row["user"]), items, placement, None

    frame = log.as_frame([stored(*each) for each in enumerate(rows)], log.Source())
    with service.reading(project_id) as (connection, known):
        known.require("events")
        if known.live_run and rows:
            model = service.live.current(connection, known).model
            frame = frame.with_columns(groups_of(connection, known, model, frame))
    with service.writing(project_id) as (connection, project):
        new, erased = log.put_impressions(connection, project, frame, known.version)
    counts = {(0, "new"): new, (0, "erased"): erased, (0, "ignored"): len(rows) - new - erased}
    return Written.of(Counter(counts), 0, len(rows), None)


def list_impressions(
    service: Service, project_id: str, limit: int, cursor: str | None, user: str | None = None
) -> Page:
    """The latest day first. Within a day, each user's lists stand together, from the latest."""
    service.recorder.catch_up(project_id)
    with service.reading(project_id) as (connection, project):
        which, total = impressions.c.project == project.number, None
        if user is None:
            total = int(log.count_logged(connection, project)["logged"].sum())
        else:
            which = log.of_users(connection, project, [stored_id(user)])
        latest = map(sa.desc, impressions.c["day", "hash", "list"])
        query = sa.select(*[*impressions.c][1:]).where(which).order_by(*latest)
        key = int, range(-1, log.HASHES), range(2**63)
        if not (page := page_of(connection, query, key, limit, cursor, dict, total)).data:
            return page
        rows = _described(connection, project, pl.DataFrame(page.data))
        return replace(page, data=rows.to_dicts())


def export_impressions(
    service: Service, project_id: str, user: str | None = None
) -> Iterator[bytes]:
    """CSV with a row for each place, which `audit-lists` reads. It is read a piece at a time."""
    service.recorder.catch_up(project_id)
    with service.reading(project_id) as (connection, project):
        days = log.count_logged(connection, project)
        steps = [each for day, n in days.rows() for each in log.in_steps(project, [day], n)]
        steps = steps if user is None else [log.of_users(connection, project, [stored_id(user)])]

    def places(which: Any) -> pl.DataFrame:
        with service.database.read() as connection:
            rows = _described(connection, project, log.read_impressions(connection, which))
        rank = pl.int_ranges(1, pl.col("items").list.len() + 1)
        rows = rows.with_columns(as_text(rows["timestamp"]), rank=rank, item="items")
        columns = "list", "user", "timestamp", "rank", "item", "placement", "run", "arm"
        return rows.filter(pl.col("items").list.len() > 0)[columns].explode("rank", "item")

    return csv_pieces(map(places, steps or [sa.false()]))


def _described(connection: sa.Connection, project: Project, rows: pl.DataFrame) -> pl.DataFrame:
    """Stored rows as callers know them."""
    numbers, lengths = log.unpacked(rows["items"])
    texts = log.read_labels(connection, project, set(numbers.tolist()))
    items = pl.Series(numbers).replace_strict(*texts, return_dtype=pl.String)
    items, users = (
        ids.replace(spellings(connection, project, role, ids.unique().to_list()))
        for role, ids in (("item", items), ("user", rows["user"]))
    )
    listed, ends = items.to_list(), lengths.cumsum().tolist()
    return log.with_sources(connection, project, rows).with_columns(
        user=users.replace(log.NOBODY, None),
        items=pl.Series([listed[a:b] for a, b in pairwise([0, *ends])], dtype=pl.List(pl.String)),
        timestamp=(log.TIME / 1e6).round(3),
        list=pl.Series([f"{number:016x}" for number in rows["list"]], dtype=pl.String),
    )


def expire(service: Service, project_id: str) -> None:
    """Delete the lists that are older than `keep_days`, and keep their groups' daily sums."""
    with service.reading(project_id) as (connection, project):
        days = log.count_logged(connection, project)
    is_old = pl.col("day") < time.time() * 1e6 // DAY - project.keep_days
    # Oldest first, since an event may belong to a list of the next day.
    for day, lists in days.filter(is_old).rows():
        for which in log.in_steps(project, [day, day + 1], 2 * lists):
            with service.writing(project_id) as (connection, project):
                tally, keys = log.read_tally(connection, project, which), ("day", "source")
                members = by_user(tally.filter(day=day), *keys, "groups")
                # No erasure reaches these sums, so they name no group that could be one person.
                is_large = pl.len().over(*keys, "groups") >= MIN_MEMBERS
                groups = pl.when(is_large).then("groups").otherwise(pl.lit("{}"))
                sums = members.group_by(*keys, groups).agg(
                    pl.sum("lists", "clicks"), users=pl.len(), rates=pl.sum("rate")
                )
                insert_frame(connection, daily_groups, sums, constants=project.stamps)
                log.remove(connection, project, which & (impressions.c.day == day), is_erased=False)
