"""The steps of an upgrade that need the library, and so follow the schema's migrations.

Each run has a transaction of its own, so a start that is cut short loses nothing.
"""

from collections.abc import Callable
from typing import Any, cast

import sqlalchemy as sa

from equirec.api.saving import Saveable
from equirec.service.live_models import groups_of
from equirec.service.store import models, reports, runs
from equirec.service.store.bulk import insert_frame, read_frame
from equirec.service.store.database import Database
from equirec.service.store.projects import get_project
from equirec.service.store.reading import matching
from equirec.service.store.tables import feedback
from equirec.service.store.tables import models as model_files
from equirec.service.store.tables import reports as report_rows

_UNGROUPED = feedback.c.groups.is_(None) & feedback.c.run.is_not(None)


def finish_upgrade(database: Database) -> None:
    _for_each(database, sa.select(report_rows.c.run).where(~report_rows.c.is_split), _split)
    kept = feedback.c.run.in_(sa.select(model_files.c.run))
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
    erased, report = (
        runs.pending_erasures(connection, run.id),
        reports.read_report(connection, run.id),
    )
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
    insert_frame(
        connection,
        feedback,
        rows.with_columns(groups),
        constants={"project": project.number},
        on_conflict='DO UPDATE SET "groups" = excluded."groups"',
    )
