"""The steps of an upgrade that come before and after the schema's migrations.

Afterwards each run has a transaction of its own, so a start that is cut short loses nothing.
"""

import os
from collections.abc import Callable
from pathlib import Path
from tempfile import mkstemp
from typing import Any, cast

import polars as pl
import sqlalchemy as sa

from equirec.api.saving import Saveable
from equirec.errors import InputError
from equirec.service.errors import log
from equirec.service.live_models import groups_of
from equirec.service.store import models, reports, runs, tables
from equirec.service.store.bulk import insert_frame, read_frame
from equirec.service.store.database import Database
from equirec.service.store.ids import ROLES, in_stored_form
from equirec.service.store.projects import get_project
from equirec.service.store.queue import RunQueue
from equirec.service.store.reading import TABLES, matching
from equirec.service.store.tables import feedback

_IDS_IN_PLAIN_FORM = "0009"
_UNGROUPED = feedback.c.groups.is_(None) & feedback.c.run.is_not(None)


def keep_merged_rows(connection: sa.Connection, revision: str) -> None:
    """Save the rows that become one, once ids that look alike are one id."""
    if revision >= _IDS_IN_PLAIN_FORM:
        return
    (schema := sa.MetaData()).reflect(connection)
    stored = (schema.tables[name] for name in TABLES if name in schema.tables)
    if not (found := [rows for table in stored if len(rows := _colliding(connection, table))]):
        return
    url = connection.engine.url
    folder = Path(str(url.database)).parent if url.get_backend_name() == "sqlite" else Path.cwd()
    try:
        handle, name = mkstemp(".jsonl", "equirec-merged-", folder)
        with os.fdopen(handle, "w", encoding="utf-8") as file:
            file.writelines(rows.write_ndjson() for rows in found)
            file.flush()
            os.fsync(handle)
    except OSError as error:
        raise InputError(
            f"The upgrade merges rows whose ids look alike, and cannot save them in {folder}: "
            f"{error.strerror}. Nothing was changed."
        ) from None
    counts = (f"{len(r):,} {r['table'][0]} into {r['merged_as'].n_unique():,}" for r in found)
    log.warning(
        "Ids that look alike are now one id, which merges %s. The rows as they were are in %s. "
        "No erasure reaches that file, so delete it once you have checked it.",
        *(", ".join(counts), name),
    )


def _colliding(connection: sa.Connection, table: sa.Table) -> pl.DataFrame:
    """The rows that share their key with another. Only projects with an odd id are read."""
    roles = [role for role in ROLES if role in table.c]
    projects: set[int] = set()
    for role in roles:
        members = table.metadata.tables[f"{role}s"]
        ids = read_frame(connection, sa.select(*members.c["project", role]))
        projects.update(ids["project"].filter(in_stored_form(ids[role]) != ids[role]).unique())
    rows = read_frame(connection, table.select().where(table.c.project.in_(projects)))
    plain = rows.with_columns(in_stored_form(rows[role]) for role in roles)
    key = plain.select(table.primary_key.columns.keys()).to_struct("merged_as")
    return rows.select(pl.lit(table.name).alias("table"), "*", key).filter(key.is_duplicated())


def finish_upgrade(database: Database, queue: RunQueue) -> None:
    with database.write() as connection:
        unfinished = sa.select(tables.runs.c.id).where(tables.runs.c.status.in_(runs.UNFINISHED))
        for run_id in connection.scalars(unfinished.order_by(tables.runs.c.number)).all():
            queue.add(connection, run_id)
    _for_each(database, sa.select(tables.reports.c.run).filter_by(is_split=False), _split)
    kept = feedback.c.run.in_(sa.select(tables.models.c.run))
    _for_each(database, sa.select(feedback.c.run).where(_UNGROUPED, kept), _record_groups)


def _for_each(
    database: Database, waiting: sa.Select[Any], step: Callable[[sa.Connection, runs.Run], None]
) -> None:
    with database.read() as connection:
        run_ids = connection.scalars(waiting.distinct()).all()
    for run_id in run_ids:
        with database.write() as connection:
            run = runs.lock_run(connection, run_id)
            # Another process may be starting too.
            if connection.scalar(waiting.filter_by(run=run_id).limit(1)):
                step(connection, run)


def _split(connection: sa.Connection, run: runs.Run) -> None:
    """Take apart a report and a model that were stored whole, less any erasure that was due."""
    erased = runs.pending_erasures(connection, run.id)
    report = reports.read_report(connection, run.id)
    assert report
    reports.write_report(connection, run.id, reports.split_report(report.without_users(erased)))
    if run.has_model:
        model = cast(models.Model, Saveable.from_bytes(models.read_file(connection, run.id)))
        model = model.without_users(sorted(erased)) if erased else model
        models.write_model(connection, run.id, models.split_model(model))
    runs.drop_erasures(connection, run.id)


def _record_groups(connection: sa.Connection, run: runs.Run) -> None:
    """Give feedback from before groups were kept those of its run."""
    project = get_project(connection, run.project)
    query = sa.select(*feedback.c["user", "item", "rating"]).filter_by(run=run.id)
    rows = read_frame(connection, query.where(matching(feedback, project), _UNGROUPED))
    groups = groups_of(connection, project, models.read_model(connection, run.id), rows)
    own, update = {"project": project.number}, 'DO UPDATE SET "groups" = excluded."groups"'
    insert_frame(connection, feedback, rows.with_columns(groups), own, update)
