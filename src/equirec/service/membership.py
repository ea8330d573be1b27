"""The groups that a run gave a pair. Feedback keeps them, so that its figures never move."""

import numpy as np
import polars as pl
import sqlalchemy as sa

from equirec.data.ids import composed
from equirec.groups.forming import Groups
from equirec.model.fair import FairRecommender
from equirec.service.store import attributes, runs, tables
from equirec.service.store.bulk import insert_frame, read_frame
from equirec.service.store.database import to_json
from equirec.service.store.projects import Project, get_project
from equirec.service.store.reading import matching, ratings_of, stored_users


def groups_of(
    connection: sa.Connection, project: Project, model: FairRecommender, pairs: pl.DataFrame
) -> pl.Series:
    """For each pair, JSON text: its group, or null, by each of the model's groupings."""
    by_spec = {
        groups.spec: _names(connection, project, model, groups, pairs) for groups in model.groupings
    }
    rows = zip(*by_spec.values(), strict=True)
    texts = [to_json(dict(zip(by_spec, names, strict=True))) for names in rows]
    return pl.Series("groups", texts, pl.String)


def record_earlier_groups(connection: sa.Connection) -> None:
    """Give feedback from before groups were kept those of its run, if that model is still here."""
    feedback = tables.feedback
    lacking = feedback.c.groups.is_(None) & feedback.c.run.is_not(None)
    kept = sa.select(feedback.c.run).where(
        lacking, feedback.c.run.in_(sa.select(tables.models.c.run))
    )
    for run_id in connection.scalars(kept.distinct()).all():
        project = get_project(connection, runs.lock_run(connection, run_id).project)
        if not (content := runs.read_model(connection, run_id)):
            continue
        query = sa.select(*feedback.c["user", "item", "rating"]).filter_by(run=run_id)
        rows = read_frame(connection, query.where(matching(feedback, project), lacking))
        groups = groups_of(connection, project, FairRecommender.from_bytes(content), rows)
        insert_frame(
            connection,
            feedback,
            rows.with_columns(groups),
            constants={"project": project.number},
            on_conflict='DO UPDATE SET "groups" = excluded."groups"',
        )


def _names(
    connection: sa.Connection,
    project: Project,
    model: FairRecommender,
    groups: Groups,
    pairs: pl.DataFrame,
) -> list[str | None]:
    catalogue = model.trained.catalogue
    ids = composed(pairs["item" if groups.of_items else "user"]).to_list()
    if groups.individual:
        return ids
    positions = catalogue.item_positions if groups.of_items else catalogue.user_positions
    codes = {key: groups.codes[positions[key]] for key in set(ids) if positions[key] >= 0}
    if not groups.of_items:
        newcomers = [user for user in set(ids) if not model.knows(user)]
        rated = ratings_of(connection, project, newcomers)
        for user, row in stored_users(connection, project, newcomers).items():
            given = rated.get(user, {}).items()
            values = np.array([v for item, v in given if catalogue.item_positions[item] >= 0])
            codes[user] = groups.place(user, attributes.as_texts(row.attributes), values)
    return [groups.names[codes[key]] if codes.get(key, -1) >= 0 else None for key in ids]
