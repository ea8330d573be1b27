"""Giving the protocol's ids to the users, items and tags that reached a project through /v1."""

import json

import polars as pl
import sqlalchemy as sa

from equirec.service.settings import MAX_ID
from equirec.service.store import tables as core
from equirec.service.store.bulk import insert_frame, read_frame
from equirec.srh.tables import (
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

PROJECTS = projects.join(core.projects)
BEHIND = (
    sa.select(projects.c.id)
    .select_from(PROJECTS)
    .where(projects.c.adopted_version != core.projects.c.version)
)
"""The projects that were written to since the adapter last saw them."""


def adopt(connection: sa.Connection, project: sa.Row) -> None:
    """The project must be locked."""
    _adopt_users(connection, project)
    if project.items_version > project.adopted_version:
        strays = read_frame(connection, _strays(core.items.c.item, items, project))
        strays = strays.with_columns(
            id=take_ids(connection, items, len(strays)) + pl.int_range(pl.len())
        )
        insert_frame(connection, items, strays, constants={"project_id": project.id})
        _adopt_tags(connection, project)
    rated = sa.exists().where(
        items.c.id == skips.c.item_id,
        items.c.project_id == project.id,
        raters.c.project_id == project.id,
        raters.c.evaluator_id == skips.c.evaluator_id,
        core.ratings.c.project == project.number,
        core.ratings.c.user == raters.c.user,
        core.ratings.c.item == items.c.item,
    )
    connection.execute(skips.delete().where(rated))


def _strays(key: sa.Column[str], ours: sa.Table, project: sa.Row) -> sa.Select:
    """The service's rows that `ours` lacks, in an order that puts "2" before "10"."""
    lacking = ~sa.exists().where(same_row(ours, key.table))
    query = sa.select(key.table.c.project, key).where(
        key.table.c.project == project.number, lacking
    )
    return query.order_by(sa.func.length(key), key)


def _adopt_users(connection: sa.Connection, project: sa.Row) -> None:
    # Always a new evaluator: a user called "7" need not be the person who signed up as number 7.
    strays = _strays(core.users.c.user, raters, project)
    connection.execute(evaluators.insert().from_select(["project", "user"], strays))
    members = sa.select(evaluators.c["id", "project", "user"], sa.literal(project.id), sa.true())
    members = members.where(
        evaluators.c.project == project.number,
        ~sa.exists().where(
            raters.c.project_id == project.id, raters.c.evaluator_id == evaluators.c.id
        ),
    )
    columns = ["evaluator_id", "project", "user", "project_id", "member"]
    connection.execute(raters.insert().from_select(columns, members))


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
