"""Giving the protocol's ids to the users, items and tags that reached a project through /v1."""

import json

import polars as pl
import sqlalchemy as sa

from equirec.service.settings import MAX_ID
from equirec.service.srh.tables import (
    evaluators,
    item_tags,
    items,
    projects,
    raters,
    same_row,
    skips,
    tags,
    take_ids,
)
from equirec.service.store import tables as core
from equirec.service.store.bulk import insert_frame, read_frame

_MANY = 200

PROJECTS = projects.join(core.projects)
BEHIND = (
    sa.select(projects.c.id)
    .select_from(PROJECTS)
    .where(projects.c.adopted_version != core.projects.c.version)
)
"""The projects that were written to since the adapter last saw them."""


def adopt(connection: sa.Connection, project: sa.Row) -> None:
    """The project must be locked."""
    adopted = _adopt_users(connection, project)
    if project.items_version > project.adopted_version:
        adopted += _adopt_items(connection, project)
        _adopt_tags(connection, project)
    if adopted > _MANY and connection.dialect.name == "postgresql":
        # Until it knows these tables' sizes, it joins every user to every item.
        connection.exec_driver_sql("ANALYZE (SKIP_LOCKED) ratings, srh_raters, srh_items")
    _drop_rated_skips(connection, project)


def _unnumbered(key: sa.Column[str], ours: sa.Table, project: sa.Row) -> sa.Select:
    """The service's rows that `ours` lacks, in an order that puts "2" before "10"."""
    lacking = ~sa.exists().where(same_row(ours, key.table))
    query = sa.select(key.table.c.project, key).where(
        key.table.c.project == project.number, lacking
    )
    return query.order_by(sa.func.length(key), key)


def _adopt_users(connection: sa.Connection, project: sa.Row) -> int:
    # Always a new evaluator: a user called "7" need not be the person who signed up as number 7.
    unnumbered = _unnumbered(core.users.c.user, raters, project)
    added = evaluators.insert().from_select(["project", "user"], unnumbered)
    members = pl.DataFrame(
        [(*row, True) for row in connection.execute(added.returning(*evaluators.c["id", "user"]))],
        schema=["evaluator_id", "user", "member"],
        orient="row",
    )
    constants = {"project_id": project.id, "project": project.number}
    insert_frame(connection, raters, members, constants=constants)
    return len(members)


def _adopt_items(connection: sa.Connection, project: sa.Row) -> int:
    unnumbered = read_frame(connection, _unnumbered(core.items.c.item, items, project))
    ids = take_ids(connection, items, len(unnumbered)) + pl.int_range(pl.len())
    insert_frame(
        connection, items, unnumbered.with_columns(id=ids), constants={"project_id": project.id}
    )
    return len(unnumbered)


def _adopt_tags(connection: sa.Connection, project: sa.Row) -> None:
    ours = items.c.project_id == project.id
    stored = connection.execute(
        sa.select(items.c.id, core.items.c.tags).join(core.items).where(ours)
    )
    links = pl.DataFrame(
        [(item, name[:MAX_ID]) for item, names in stored for name in json.loads(names or "[]")],
        schema={"item_id": pl.Int64, "name": pl.String},
        orient="row",
    ).unique()
    known = read_frame(connection, tags.select())
    new = links.select("name").unique().join(known, on="name", how="anti").sort("name")
    insert_frame(connection, tags, new)
    links = links.join(read_frame(connection, tags.select()), on="name")
    own_items = sa.select(items.c.id).where(ours)
    connection.execute(item_tags.delete().where(item_tags.c.item_id.in_(own_items)))
    insert_frame(connection, item_tags, links.select("item_id", tag_id="id"))


def _drop_rated_skips(connection: sa.Connection, project: sa.Row) -> None:
    user, item = (
        sa.select(key)
        .filter_by(project_id=project.id)
        .where(own)
        .correlate(skips)
        .scalar_subquery()
        for key, own in (
            (raters.c.user, raters.c.evaluator_id == skips.c.evaluator_id),
            (items.c.item, items.c.id == skips.c.item_id),
        )
    )
    rating = sa.select(core.ratings.c.rating).filter_by(
        project=project.number, user=user, item=item
    )
    connection.execute(skips.delete().where(rating.scalar_subquery().is_not(None)))
