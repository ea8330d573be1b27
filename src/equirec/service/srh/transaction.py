"""One write, across the adapter's tables and the service's.

It first gives the protocol's ids to the users, items and tags that came through /v1.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import polars as pl
import sqlalchemy as sa

from equirec.service.core import Service
from equirec.service.data import frames
from equirec.service.data.uploads import with_predictions
from equirec.service.errors import NotFound, Refusal
from equirec.service.rows import parse
from equirec.service.settings import MAX_ID
from equirec.service.srh import tables
from equirec.service.srh.tables import evaluators, item_tags, items, projects, raters, skips, tags
from equirec.service.store import tables as core
from equirec.service.store.bulk import insert_frame, read_frame
from equirec.service.store.projects import Kind, lock_project
from equirec.service.store.writing import put_rows

JOINED_PROJECTS = projects.join(core.projects)
_PROJECT = sa.select(
    *projects.c["id", "situation", "visible", "adopted_version"],
    *core.projects.c["number", "version", "items_version"],
    core.projects.c.id.label("key"),
).select_from(JOINED_PROJECTS)
_ADOPTION_LOCK = int.from_bytes(b"srh")
_MANY = 200
_IDS = sa.select(projects.c.id).select_from(JOINED_PROJECTS).order_by(projects.c.id)
_BEHIND = _IDS.where(projects.c.adopted_version != core.projects.c.version)
"""The projects that were written to since the adapter last saw them."""


@dataclass
class Transaction:
    service: Service
    connection: sa.Connection
    afterwards: list[Callable[[], object]] = field(default_factory=list)
    """What to do once it is committed."""
    locked: dict[int, sa.Row] = field(default_factory=dict)

    def lock(self, project_id: int) -> sa.Row:
        """Wait for the project's other writers, and catch up with what they wrote."""
        if project_id in self.locked:
            return self.locked[project_id]
        self._hold(projects.c.id == project_id)
        project = find_project(self.connection, project_id)
        if project.version != project.adopted_version:
            if not self.service.database.is_sqlite:
                # Two projects could bring the same new tag.
                self.connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADOPTION_LOCK)))
            adopt(self.connection, project)
        self.locked[project_id] = project
        return project

    def lock_all(self) -> None:
        """For a change to something that projects share."""
        for project_id in self._hold(sa.true()):
            self.lock(project_id)

    def put(self, project: sa.Row, kind: Kind, rows: list[dict[str, Any]], **served: Any) -> None:
        """`served` holds the columns by which feedback is judged, if not by the live model."""
        frame = frames.from_rows(kind, parse(frames.ROWS[kind], rows))
        frame = frame.with_columns(pl.lit(value).alias(name) for name, value in served.items())
        if kind == "feedback":
            with self.service.reading(project.key) as (connection, stored):
                frame = with_predictions(self.service, connection, stored, frame, stored.scale)
        put_rows(self.connection, lock_project(self.connection, project.key), kind, frame)

    def _hold(self, which: sa.ColumnElement[bool]) -> list[int]:
        held = _IDS.where(which).with_for_update(of=core.projects, key_share=True)
        return list(self.connection.scalars(held))


@contextmanager
def writing(service: Service) -> Iterator[Transaction]:
    with service.database.write() as connection:
        yield (transaction := Transaction(service, connection))
        if transaction.locked:
            version = sa.select(core.projects.c.version)
            version = version.where(core.projects.c.number == projects.c.project)
            caught_up = projects.update().values(adopted_version=version.scalar_subquery())
            connection.execute(caught_up.where(projects.c.id.in_(transaction.locked)))
    for step in transaction.afterwards:
        step()


def catch_up(service: Service) -> None:
    """Number the users, items and tags that were written through /v1."""
    with service.database.read() as connection:
        behind = connection.scalars(_BEHIND).all()
    for project_id in behind:
        with suppress(NotFound), writing(service) as transaction:
            transaction.lock(project_id)


def find_project(connection: sa.Connection, project_id: int) -> sa.Row:
    """`id` is the protocol's, `key` the one under /v1, and `number` the store's."""
    project = connection.execute(_PROJECT.where(projects.c.id == project_id)).one_or_none()
    if project is None:
        raise NotFound(f"There is no project {project_id}.")
    return project


def require_open(project: sa.Row) -> None:
    if project.situation == "CLOSED":
        raise Refusal(f"O projeto {project.id} está encerrado.")


def require_writable(project: sa.Row) -> None:
    require_open(project)
    if not project.visible:
        raise Refusal(f"Project {project.id} must be visible before its items can change.")


def free_key(
    connection: sa.Connection, column: sa.Column[str], wanted: str, *scope: sa.ColumnElement[bool]
) -> str:
    """An id for a new row of the service's, which never takes over one that /v1 made."""
    key, attempt = wanted, 1
    while connection.scalar(sa.select(column).where(column == key, *scope)) is not None:
        attempt += 1
        key = f"{wanted}-{attempt}"
    return key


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
    numbered = (ours.c[column.name] == column for column in key.table.primary_key)
    query = sa.select(key.table.c.project, key).filter_by(project=project.number)
    return query.where(~sa.exists().where(*numbered)).order_by(sa.func.length(key), key)


def _adopt_users(connection: sa.Connection, project: sa.Row) -> int:
    # Always a new evaluator: a user called "7" need not be the person who signed up as number 7.
    unnumbered = _unnumbered(core.users.c.user, raters, project)
    added = evaluators.insert().from_select(["project", "user"], unnumbered)
    members = read_frame(connection, added.returning(*evaluators.c["id", "user"]))
    members = members.rename({"id": "evaluator_id"}).with_columns(member=True)
    constants = {"project_id": project.id, "project": project.number}
    return insert_frame(connection, raters, members, constants)


def _adopt_items(connection: sa.Connection, project: sa.Row) -> int:
    unnumbered = read_frame(connection, _unnumbered(core.items.c.item, items, project))
    ids = tables.take_ids(connection, items, len(unnumbered)) + pl.int_range(pl.len())
    numbered = unnumbered.with_columns(id=ids)
    return insert_frame(connection, items, numbered, {"project_id": project.id})


def _adopt_tags(connection: sa.Connection, project: sa.Row) -> None:
    ours = items.c.project_id == project.id
    tagged = sa.select(items.c.id, core.items.c.tags).join(core.items).where(ours)
    stored = connection.execute(tagged)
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
    def stored_id(key: sa.Column[str], is_own: sa.ColumnElement[bool]) -> Any:
        query = sa.select(key).filter_by(project_id=project.id).where(is_own)
        return query.correlate(skips).scalar_subquery()

    user = stored_id(raters.c.user, raters.c.evaluator_id == skips.c.evaluator_id)
    item = stored_id(items.c.item, items.c.id == skips.c.item_id)
    rating = sa.select(core.ratings.c.rating).filter_by(project=project.number)
    rating = rating.filter_by(user=user, item=item)
    connection.execute(skips.delete().where(rating.scalar_subquery().is_not(None)))
