"""A model, stored as one shared file and a row for each user."""

import io
from typing import NamedTuple, cast

import numpy as np
import polars as pl
import sqlalchemy as sa

from equirec.api.fair import FairRecommender
from equirec.api.rerank import Reranker
from equirec.api.saving import put_together, take_apart
from equirec.arrays import Ints
from equirec.service.store.bulk import ROWS_A_STEP, insert_frame, insert_parts, read_frame
from equirec.service.store.experiments import running_experiment
from equirec.service.store.ids import in_stored_form
from equirec.service.store.projects import Project
from equirec.service.store.reports import read_report
from equirec.service.store.tables import model_gaps, model_users, models, moved_prices, runs

Model = FairRecommender | Reranker

HAS_MODEL = sa.exists().where(models.c.run == runs.c.id)
_DROPPED = " Newer runs finished meanwhile, so its model is no longer kept."


class SplitModel(NamedTuple):
    shared: bytes
    users: pl.DataFrame


def split_model(model: Model) -> SplitModel:
    shared, records = take_apart(model)
    ids = in_stored_form(model.trained.catalogue.user_ids)
    users = pl.DataFrame({"user": ids, "content": pl.Series(records, dtype=pl.Binary)})
    return SplitModel(shared, users.with_row_index("position").sort("user"))


def write_model(connection: sa.Connection, run_id: str, model: SplitModel) -> None:
    connection.execute(models.delete().filter_by(run=run_id))
    insert_parts(connection, models, model.shared, run=run_id)
    insert_frame(connection, model_users, model.users.with_columns(run=pl.lit(run_id)))


def read_file(connection: sa.Connection, run_id: str) -> bytes:
    """In short steps, during each of which the driver holds the GIL."""
    parts = sa.select(models.c.content).filter_by(run=run_id).order_by(models.c.part)
    file = io.BytesIO()
    for part in connection.scalars(parts.execution_options(yield_per=2)):
        file.write(part)
    return file.getvalue()


def read_model(connection: sa.Connection, run_id: str) -> Model:
    """Of a run that has one: as it was trained, after `without_users` of those erased since."""
    shared, report = read_file(connection, run_id), read_report(connection, run_id)
    assert report
    own = sa.select(*model_users.c["position", "content"]).filter_by(run=run_id)
    own = own.execution_options(yield_per=ROWS_A_STEP)
    records = {row.position: row.content for row in connection.execute(own)}
    model = cast(Model, put_together(shared, [records[n] for n in sorted(records)], report))
    # Erasing nobody drops the groups that have lost their last member.
    return model.without_users([]) if len(read_erased(connection, run_id)) else model


def read_erased(connection: sa.Connection, run_id: str) -> Ints:
    """The positions that its erased users had when the model was stored."""
    query = sa.select(model_gaps.c.position).filter_by(run=run_id)
    return read_frame(connection, query)["position"].to_numpy()


def without_erased(model: Model, earlier: Ints, erased: Ints) -> Model:
    """A model that was read when the `earlier` positions were erased, as it would be read now."""
    ids = model.trained.catalogue.user_ids
    positions = np.delete(np.arange(len(ids) + len(earlier)), earlier)
    return model.without_users(ids.filter(np.isin(positions, erased)))


def erase_from_models(
    connection: sa.Connection, exposed: sa.Select[tuple[str]], users: list[str]
) -> None:
    """`exposed` selects the ids of the runs that may hold these users."""
    kept = connection.scalars(exposed.where(HAS_MODEL)).all()
    theirs = model_users.delete().where(model_users.c.run.in_(kept), model_users.c.user.in_(users))
    erased = read_frame(connection, theirs.returning(*model_users.c["run", "position"]))
    if insert_frame(connection, model_gaps, erased):
        changed = runs.update().where(runs.c.id.in_(set(erased["run"])))
        connection.execute(changed.values(revision=runs.c.revision + 1))


def drop_old_models(connection: sa.Connection, project: Project, keep: int) -> None:
    """Keep the newest `keep` models, the live one, the one before it and an experiment's."""
    kept = sa.select(runs.c.id).where(runs.c.project == project.number, HAS_MODEL)
    old = set(connection.scalars(kept.order_by(runs.c.finished_at.desc()).offset(keep)))
    old -= {project.live_run, project.previous_run}
    if experiment := running_experiment(connection, project):
        old -= {arm["run"] for arm in experiment.arms}
    for table in (models, model_users, model_gaps, moved_prices):
        connection.execute(table.delete().where(table.c.run.in_(old)))
    waiting = runs.update().where(runs.c.id.in_(old), runs.c.held.is_not(None))
    connection.execute(waiting.values(held=runs.c.held + _DROPPED))
